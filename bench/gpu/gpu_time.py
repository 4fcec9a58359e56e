"""Times one of the bundle's full-size models, and prints JSON: its steps or, with --compare, its speedup.

Diecast is called through its Python package, and its outputs must be close to PyTorch's in f32. Several of
these processes can compile at once; each then has the GPU to itself while it measures.
"""

import argparse
import contextlib
import fcntl
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import diecast
from prepare import Inputs, Model, seeded_model

HERE = Path(__file__).resolve().parent
WARM_UP_RUNS, RUNS, TURNS = 5, 30, 5
TOLERANCES = {"f16": 3e-3, "f32": 1e-5}

Run = Callable[[], Any]


def measure_median_ms(run: Run) -> float:
    times = []
    for _ in range(WARM_UP_RUNS + RUNS):
        events: list[Any] = [torch.Event("cuda", enable_timing=True) for _ in range(2)]
        events[0].record()
        run()
        events[1].record()
        events[1].synchronize()
        times.append(float(events[0].elapsed_time(events[1])))
    return statistics.median(times[WARM_UP_RUNS:])


def capture_graph(run: Run) -> Run:
    for _ in range(WARM_UP_RUNS):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()

    # The default argument keeps alive the tensors that the graph reads.
    def replay(_owner: Run = run) -> Any:
        graph.replay()
        return result

    return replay


def to_tensor_list(result: Any) -> list[torch.Tensor]:
    if isinstance(result, dict):
        return list(result.values())
    return list(result) if isinstance(result, tuple) else [result]


def compute_max_error(actual: Any, expected: Any) -> float:
    pairs = zip(to_tensor_list(actual), to_tensor_list(expected), strict=True)
    return float(torch.stack([(x - y).norm() / y.norm() for x, y in pairs]).nan_to_num(1).max())


@contextlib.contextmanager
def lock_gpu(mode: int) -> Iterator[None]:
    with open(HERE / "gpu.lock", "w") as lock:
        fcntl.flock(lock, mode)
        yield
        torch.cuda.synchronize()


def compile_module(config: Path, module: Model, precision: str) -> diecast.Model:
    with tempfile.TemporaryDirectory() as scratch:
        weights = Path(scratch) / "model.safetensors"
        safetensors.torch.save_file(module.state_dict(), weights)
        return diecast.compile(config, weights, target="cuda", precision=precision)


def capture_baseline(module: Model, inputs: Inputs, precision: str) -> Run:
    """Returns eager PyTorch in f32, and torch.compile in f16."""
    if precision == "f16":
        module = module.half()
        inputs = {key: x.half() if x.is_floating_point() else x for key, x in inputs.items()}
        for method in getattr(module, "compiled_methods", ("forward",)):
            setattr(module, method, torch.compile(getattr(module, method)))
    return capture_graph(lambda: module(**inputs))


def measure_kernels_us(replay: Run) -> list[float]:
    """Returns each launch's time. Dependent launches overlap, so it is the interval between their ends."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        replay()
        torch.cuda.synchronize()
    kernels = [e for e in profile.events() if e.device_type.name == "CUDA" and not e.name.startswith("Mem")]
    kernels.sort(key=lambda kernel: kernel.time_range.end)
    times: list[float] = []
    previous_end = kernels[0].time_range.start
    for kernel in kernels:
        if "splitKreduce" not in kernel.name:  # which is the second kernel of a cuBLASLt call
            times.append(0)
        times[-1] += kernel.time_range.end - previous_end
        previous_end = kernel.time_range.end
    return times


def profile_steps(config: Path, precision: str, replay: Run) -> list[dict[str, Any]]:
    command = [
        os.environ["DIECAST"],
        "explain",
        str(config),
        "--target",
        "cuda",
        "--precision",
        precision,
        "--json",
    ]
    plan = json.loads(subprocess.check_output(command))
    launches = [
        (index, phase) for index in plan["order"] for phase in range(plan["steps"][index]["launches"])
    ]
    times: dict[tuple[int, int], list[float]] = {}
    # Any other launches come first, and check the index inputs.
    for launch, time in zip(reversed(launches), reversed(measure_kernels_us(replay)), strict=False):
        times.setdefault(launch, []).append(time)
    return [
        {"purpose": plan["steps"][index]["purpose"], "runs": len(runs), "us": statistics.median(runs)}
        for (index, _), runs in sorted(times.items())
    ]


def compare_in_turns(replay: Run, baseline: Run) -> dict[str, Any]:
    turns = [(measure_median_ms(replay), measure_median_ms(baseline)) for _ in range(TURNS)]
    speedups = sorted(theirs / ours for ours, theirs in turns)
    return {
        "median_ms": statistics.median(ours for ours, _ in turns),
        "baseline_ms": statistics.median(theirs for _, theirs in turns),
        "speedups": [speedups[0], statistics.median(speedups), speedups[-1]],
    }


def time_case(directory: Path, compares: bool) -> dict[str, Any]:
    config, precision = directory / "config.json", directory.suffix[1:]
    torch.backends.cudnn.allow_tf32 = False
    with lock_gpu(fcntl.LOCK_SH):
        module = seeded_model(json.loads(config.read_text()))
        inputs = {key: x.cuda() for key, x in module.random_inputs().items()}
        model = compile_module(config, module, precision)
        expected = module.cuda()(**inputs)
        replay = capture_graph(lambda: model(**inputs))
        error = max(compute_max_error(actual, expected) for actual in (model(**inputs), replay()))
        baseline = capture_baseline(module, inputs, precision) if compares else None
    results = {"error": error, "ok": error <= TOLERANCES[precision]}
    with lock_gpu(fcntl.LOCK_EX):
        if baseline:
            name = "torch.compile" if precision == "f16" else "eager PyTorch"
            return results | compare_in_turns(replay, baseline) | {"baseline": name}
        return results | {
            "called_ms": measure_median_ms(lambda: model(**inputs)),
            "median_ms": measure_median_ms(replay),
            "steps": profile_steps(config, precision, replay),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a directory of timed/")
    parser.add_argument("--compare", action="store_true", help="time it in alternating turns with PyTorch")
    options = parser.parse_args()
    with torch.no_grad():
        results = time_case(HERE / "timed" / options.name, options.compare)
    print(json.dumps(results | {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}))
