"""Times Diecast and the baseline engines in alternation, on the same weights, inputs and thread count.

Columns: the median time; the speedup over the fastest baseline at each precision; the model's FLOP/s as
a fraction of the measured instruction peak (over 100% if an engine needs fewer FLOPs); peak resident memory
while running, minus the idle interpreter's; and the relative L2 error against float64.
"""

import argparse
import contextlib
import hashlib
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

from cases import GROUPS, ROOT, Description, describe
from engines import BASELINES, EngineConfig, list_engine_configs
from worker import Worker

CACHE = ROOT / "build" / "bench"
PACKAGES = ("torch", "openvino", "nncf", "onnxruntime", "timm")
NAMES = [*GROUPS, *GROUPS["all"]]
PRECISIONS = ("f32", "bf16", "int16", "int8")
AVX2_FLAGS = "-march=haswell -maes"
AVX2_ENVIRONMENT = {
    "CXXFLAGS": f"{AVX2_FLAGS} -DHWY_COMPILE_ONLY_STATIC",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}

Row = dict[str, Any]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench/run", description=__doc__)
    parser.add_argument("cases", nargs="*", default=["headline"], metavar="CASE", help=", ".join(NAMES))
    parser.add_argument("--precision", nargs="+", action="extend", choices=PRECISIONS, help="default: f32")
    parser.add_argument("--peers", dest="baselines", nargs="*", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--avx2", action="store_true", help="restrict engines to AVX2; OpenVINO complies only partly"
    )
    parser.add_argument("--rounds", type=int, default=7, help="timing rounds per engine")
    parser.add_argument("--seconds", type=float, default=0.4, help="duration of each engine's round")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    for name in set(options.cases) - set(NAMES):
        parser.error(f"unknown case '{name}'; expected one of {', '.join(NAMES)}")
    options.cases = list(dict.fromkeys(case for name in options.cases for case in GROUPS.get(name, [name])))
    options.baselines = [
        baseline for baseline in options.baselines if not (options.avx2 and baseline == "onnxruntime")
    ]
    return options


def measure_peaks(threads: int, avx2: bool) -> dict[str, float]:
    flags = (AVX2_FLAGS if avx2 else "-march=native").split()
    flags += ["-std=c++23", "-O2", "-fopenmp", "-DHWY_COMPILE_ONLY_STATIC", f"-I{ROOT}"]
    sources = ROOT / "bench/peak.cpp", ROOT / "compiler/tools/timer/peak.cpp"
    subprocess.run(["c++", *flags, *sources, "-o", CACHE / "peak"], check=True)
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "spread"}
    return dict(json.loads(subprocess.check_output(CACHE / "peak", env=environment)))


def get_case_directory(case: str, description: Description) -> Path:
    sources = [
        (ROOT / "bench" / name).read_text() for name in ("vit.py", "axial.py", "stacks.py", "prepare.py")
    ]
    key = json.dumps([description, sources, [metadata.version(package) for package in PACKAGES]])
    return CACHE / f"{case}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def prepare(directory: Path, description: Description, engine_configs: list[EngineConfig]) -> None:
    from prepare import prepare_case  # runs in a subprocess, so PyTorch's threads exit with it

    prepare_case(directory, description, engine_configs)


def time_case(case: str, peaks: dict[str, float], options: argparse.Namespace) -> list[Row]:
    description, engine_configs = (
        describe(case),
        list_engine_configs(options.precision or ["f32"], options.baselines),
    )
    directory = get_case_directory(case, description)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(prepare, directory, description, engine_configs).result()
    workers: list[Worker] = []
    with contextlib.ExitStack() as stack:
        for engine_config in engine_configs:
            try:
                workers.append(
                    stack.enter_context(contextlib.closing(Worker(engine_config, directory, options.threads)))
                )
            except EOFError:
                sys.exit(
                    f"{engine_config} failed on {case}, with the error above; --peers selects the baselines"
                )
        for _ in range(options.rounds):
            for worker in workers:
                worker.run_round(options.seconds)

    flops = int((directory / "flops.txt").read_text())
    medians = {worker.engine_config: statistics.median(worker.seconds) for worker in workers}
    fastest: dict[str, float] = {}
    for (engine, precision), seconds in medians.items():
        if engine != "diecast":
            fastest[precision] = min(seconds, fastest.get(precision, seconds))
    return [
        {
            **worker.engine_config._asdict(),
            "median_ms": 1e3 * seconds,
            "runs": len(worker.seconds),
            "speed_over_fastest_peer": {precision: best / seconds for precision, best in fastest.items()},
            "share_of_peak": flops / seconds / peaks[worker.engine_config.precision],
            "peak_bytes": worker.peak_bytes,
            "error": worker.error,
        }
        for worker, seconds in zip(workers, medians.values(), strict=True)
    ]


def print_table(case: str, rows: list[Row]) -> None:
    ratio_headings = "".join(f"{'vs ' + precision:>9}" for precision in rows[0]["speed_over_fastest_peer"])
    print(f"\n{case:<22}{'ms':>10}{ratio_headings}{'of peak':>9}{'MiB':>7}{'error':>9}")
    for row in rows:
        ratios = "".join(f"{ratio:>8.2f}x" for ratio in row["speed_over_fastest_peer"].values())
        rest = f"{row['share_of_peak']:>9.0%}{row['peak_bytes'] >> 20:>7}{row['error']:>9.1e}"
        print(
            f"  {row['engine']:<14}{row['precision']:<6}{row['median_ms']:>10.2f}{ratios}{rest}", flush=True
        )


def main() -> None:
    options = parse_options()
    CACHE.mkdir(parents=True, exist_ok=True)
    os.environ.update(AVX2_ENVIRONMENT if options.avx2 else {})
    # Inductor's compile workers would keep running while their parent is stopped.
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(CACHE / "inductor"), TORCHINDUCTOR_COMPILE_THREADS="1")
    peaks = measure_peaks(options.threads, options.avx2)
    report: dict[str, Any] = {
        "cpu": re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0],
        "threads": options.threads,
        "avx2": options.avx2,
        "versions": {package: metadata.version(package) for package in PACKAGES},
        "peak_operations_per_second": peaks,
        "cases": {},
    }
    rates = ", ".join(f"{precision} {rate / 1e9:.0f}" for precision, rate in peaks.items())
    print(f"{report['cpu']}, {options.threads} threads{', AVX2' * options.avx2}; peak Gop/s: {rates}")
    for case in options.cases:
        report["cases"][case] = time_case(case, peaks, options)
        print_table(case, report["cases"][case])
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
