"""Writes the files that the engines load: weights, inputs, the float64 result and converted models.

Existing files are reused, so each directory must belong to one model.
"""

import contextlib
import json
import logging
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from axial import AxialEncoder, TemplateEmbedding
from cases import Description
from engines import EngineConfig, get_first_output
from stacks import MsaBlock, PerformerViT
from trunk import Block, Distances, TwoTrack
from vit import ViT

Inputs = dict[str, Tensor]


class Timm(nn.Module):
    def __init__(self, config: Description) -> None:
        super().__init__()
        self.image_shape = (1, *config["pretrained_cfg"]["input_size"])
        self.net = timm.create_model(config["architecture"], **config["model_args"])
        if isinstance(self.net.head, nn.Linear):
            self.net.head.reset_parameters()  # timm's is nearly zero, which would hide any error

    def random_inputs(self) -> Inputs:
        return {"image": torch.randn(self.image_shape)}

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self.net(image)
        return result


Model = ViT | AxialEncoder | TemplateEmbedding | PerformerViT | MsaBlock | Block | Distances | TwoTrack | Timm

ARCHITECTURES: dict[str, type[Model]] = {
    "vit": ViT,
    "axial_encoder": AxialEncoder,
    "template_embedding": TemplateEmbedding,
    "rosettafold_block": Block,
    "rosettafold_distances": Distances,
    "rosettafold_2track": TwoTrack,
}
STACKS: dict[str, type[Model]] = {"image": PerformerViT, "msa": MsaBlock}  # by the name of their input
CALIBRATION_SAMPLES = 4


def new_model(description: Description) -> Model:
    if description["architecture"] == "stack":
        return STACKS[description["inputs"][0]["name"]](description)
    return ARCHITECTURES.get(description["architecture"], Timm)(description)


def seeded_model(description: Description) -> Model:
    torch.manual_seed(0)
    model = new_model(description).eval().requires_grad_(False)
    # An engine could fold unit norm scales and zero biases, which trained weights do not allow.
    for parameter in model.parameters():
        if parameter.ndim == 1 or not parameter.any():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model


def create_once(path: Path, write: Callable[[Path], object]) -> Path:
    """Creates `path` if missing. `write` may add sidecar files; `path` is moved last, to mark success."""
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch, contextlib.redirect_stdout(sys.stderr):
            write(Path(scratch) / path.name)
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == path.name):
                file.rename(path.parent / file.name)
    return path


def convert_for_onnxruntime(directory: Path, model: nn.Module, samples: list[Inputs], int8: bool) -> None:
    def export(path: Path) -> None:
        torch.onnx.export(
            model, tuple(samples[0].values()), path, input_names=list(samples[0]), verbose=False
        )

    def quantize(path: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(f32_path, path, per_channel=True, op_types_to_quantize=["MatMul"])

    f32_path = create_once(directory / "f32.onnx", export)
    if int8:
        create_once(directory / "int8.onnx", quantize)


def convert_for_openvino(directory: Path, model: nn.Module, samples: list[Inputs], int8: bool) -> None:
    import openvino

    def export(path: Path) -> None:
        # Straight from PyTorch, which keeps attention as the one operation that OpenVINO has a kernel for.
        program = torch.export.export(model, tuple(samples[0].values()))
        converted = openvino.convert_model(program, input=[list(x.shape) for x in samples[0].values()])
        openvino.save_model(converted, path, compress_to_fp16=False)

    def quantize(path: Path) -> None:
        import nncf

        data = nncf.Dataset([[x.numpy() for x in sample.values()] for sample in samples])
        source = openvino.Core().read_model(f32_path)
        quantized = nncf.quantize(
            source, data, model_type=nncf.ModelType.TRANSFORMER, subset_size=len(samples)
        )
        openvino.save_model(quantized, path, compress_to_fp16=False)

    f32_path = create_once(directory / "f32.xml", export)
    if int8:
        create_once(directory / "int8.xml", quantize)


def convert(
    directory: Path, model: nn.Module, samples: list[Inputs], engine_configs: list[EngineConfig]
) -> None:
    """The first sample gives the shapes, and all of them calibrate static quantization."""
    logging.disable(logging.WARNING)
    converters = {"onnxruntime": convert_for_onnxruntime, "openvino": convert_for_openvino}
    for engine, precision in engine_configs:
        if engine in converters:
            converters[engine](directory, model, samples, precision == "int8")


def count_flops(description: Description) -> int:
    """Counts the matmul FLOPs of the model as written. An engine may need fewer."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        model = new_model(description)
        model(**model.random_inputs())
    return int(counter.get_total_flops())


def prepare_case(directory: Path, description: Description, engine_configs: list[EngineConfig]) -> None:
    model = seeded_model(description)
    inputs = model.random_inputs()

    def write_expected(path: Path) -> None:
        exact = {name: x.double() if x.is_floating_point() else x for name, x in inputs.items()}
        np.save(path, get_first_output(seeded_model(description).double()(**exact)).numpy())

    directory.mkdir(parents=True, exist_ok=True)
    create_once(directory / "config.json", lambda path: path.write_text(json.dumps(description)))
    create_once(directory / "flops.txt", lambda path: path.write_text(str(count_flops(description))))
    create_once(
        directory / "model.safetensors", lambda path: safetensors.torch.save_file(model.state_dict(), path)
    )
    arrays: dict[str, Any] = {name: x.numpy() for name, x in inputs.items()}
    create_once(directory / "inputs.npz", lambda path: np.savez(path, **arrays))
    create_once(directory / "expected.npy", write_expected)
    calibrates = EngineConfig("openvino", "int8") in engine_configs
    samples = [model.random_inputs() for _ in range(CALIBRATION_SAMPLES if calibrates else 1)]
    convert(directory, model, samples, engine_configs)
