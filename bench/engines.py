"""Wraps each engine as a function from input arrays to an output array, configured for minimum latency.

Engines are imported lazily, so that one engine's memory and threads do not count against another.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import nn

Arrays = dict[str, NDArray[Any]]
Run = Callable[[Arrays], NDArray[Any]]

BASELINES = {
    "openvino": ("f32", "bf16", "int8"),
    "onnxruntime": ("f32", "int8"),
    "torch": ("f32", "bf16"),
    "torch.compile": ("f32", "bf16"),
}


class EngineConfig(NamedTuple):
    engine: str
    precision: str

    def __str__(self) -> str:
        return f"{self.engine} {self.precision}"


def list_engine_configs(precisions: list[str], baselines: list[str]) -> list[EngineConfig]:
    # No baseline supports int16, so it is compared with their f32.
    baseline_precisions = dict.fromkeys(
        "f32" if precision == "int16" else precision for precision in precisions
    )
    diecast_configs = [EngineConfig("diecast", precision) for precision in precisions]
    return diecast_configs + [
        EngineConfig(baseline, precision)
        for precision in baseline_precisions
        for baseline in baselines
        if precision in BASELINES[baseline]
    ]


def get_first_output(result: Any) -> Any:
    """Every engine computes all of a model's outputs, and the first is checked."""
    if isinstance(result, dict):
        return next(iter(result.values()))
    return result[0] if isinstance(result, tuple) else result


def load_diecast(model: Path, weights: Path | None, precision: str, threads: int) -> Run:
    import diecast

    compiled = diecast.compile(model, weights, precision=precision, threads=threads)
    return lambda inputs: get_first_output(compiled(**inputs))


def load_openvino(directory: Path, precision: str, threads: int) -> Run:
    import openvino

    # By default, OpenVINO computes an f32 model in bf16 wherever the CPU has it.
    floats = {"INFERENCE_PRECISION_HINT": precision} if precision != "int8" else {}
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
    file = directory / ("int8.xml" if precision == "int8" else "f32.xml")
    request = openvino.Core().compile_model(file, "CPU", config | floats).create_infer_request()
    return lambda inputs: request.infer(list(inputs.values()), share_inputs=True, share_outputs=True)[0]


def load_onnxruntime(directory: Path, precision: str, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(directory / f"{precision}.onnx", options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)[0]


def load_torch(model: "nn.Module", engine_config: EngineConfig, threads: int) -> Run:
    import torch

    torch.set_num_threads(threads)
    dtype = torch.bfloat16 if engine_config.precision == "bf16" else torch.float32
    for parameter in model.parameters():
        parameter.data = parameter.data.to(dtype)
    for name, buffer in model.named_buffers():
        if buffer.is_floating_point() and not name.endswith(
            "div_term"
        ):  # angles of hundreds of radians need f32
            buffer.data = buffer.data.to(dtype)
    if engine_config.engine == "torch.compile":
        for method in getattr(model, "compiled_methods", ["forward"]):
            # Freezing lets Inductor pack the weights ahead of time, as the other engines do.
            setattr(model, method, torch.compile(getattr(model, method), options={"freezing": True}))

    def run(inputs: Arrays) -> NDArray[Any]:
        tensors = (torch.from_numpy(array) for array in inputs.values())
        with torch.no_grad():
            result: torch.Tensor = get_first_output(
                model(*(x.to(dtype) if x.is_floating_point() else x for x in tensors))
            )
        return result.float().numpy()

    return run


def load(engine_config: EngineConfig, directory: Path, threads: int) -> Run:
    """`directory` comes from prepare.prepare_case."""
    if engine_config.engine == "diecast":
        return load_diecast(
            directory / "config.json", directory / "model.safetensors", engine_config.precision, threads
        )
    if engine_config.engine == "openvino":
        return load_openvino(directory, engine_config.precision, threads)
    if engine_config.engine == "onnxruntime":
        return load_onnxruntime(directory, engine_config.precision, threads)
    from prepare import seeded_model

    return load_torch(
        seeded_model(json.loads((directory / "config.json").read_text())), engine_config, threads
    )


def compute_relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    return float((((actual - expected) ** 2).sum() / (expected**2).sum()) ** 0.5)
