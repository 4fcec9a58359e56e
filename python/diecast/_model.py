"""A built model, called through its C interface."""

import ctypes
import functools
import json
import mmap
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from . import _abi
from ._compiler import Error, run_compiler
from ._images import run_on_images, to_image_list
from ._runner import Runner, Stream
from ._signature import Signature, bind_arguments, resolve_shape

_OMP_PAUSE_SOFT = 1
_CUDA_ALIGNMENT = 16


@functools.cache
def _load_library(path: str, target: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    if target == "cpu":
        # A forked process would deadlock waiting for OpenMP's threads, which it does not inherit.
        os.register_at_fork(before=functools.partial(library.omp_pause_resource_all, _OMP_PAUSE_SOFT))
    return library


def _generate_source(stack: str, target: str, precision: str) -> dict[str, str]:
    """Returns the text of each generated file, by relative path."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        file, directory = Path(temporary_directory) / "model.json", Path(temporary_directory) / "source"
        file.write_text(stack, "utf-8")
        run_compiler("compile", file, "--target", target, "--precision", precision, "-o", directory)
        return {
            str(path.relative_to(directory)): path.read_text("utf-8")
            for path in directory.rglob("*")
            if path.is_file()
        }


def _build_source(source: dict[str, str], target: str) -> _abi.Api:
    with tempfile.TemporaryDirectory() as directory:
        for name, text in source.items():
            path = Path(directory) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        built = json.loads(run_compiler("build", directory, "--target", target))
    entry = _load_library(built["library"], target)[built["entry"]]
    entry.restype = ctypes.POINTER(_abi.Api)
    api: _abi.Api = entry().contents
    return api


@functools.cache
def _get_dtype_name(dtype: Any) -> str:
    """Cached, because NumPy's `dtype.name` takes longer than a small model's run."""
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


class Model:
    """Created by `diecast.compile`. Any number of threads may call it at once.

    A pickle holds the generated source and the packed weights. The source is built again, through the cache,
    for the machine that unpickles it.
    """

    def __init__(
        self,
        stack: str,
        target: str,
        precision: str,
        threads: int,
        packed: mmap.mmap | bytes,
        source: dict[str, str] | None = None,
    ) -> None:
        self._build_arguments = stack, target, precision, threads
        self._source = source or _generate_source(stack, target, precision)
        self._api = _build_source(self._source, target)
        self.labels = [label.decode() for label in self._api.labels[: self._api.label_count]]
        self._on_cuda = target == "cuda"
        self.signature = Signature(self._api)
        self._image_inputs = {
            each["name"] for each in json.loads(stack)["inputs"] if each.get("type") == "image"
        }
        if isinstance(packed, bytes):  # weights must be aligned, as a mapping is
            contents, packed = packed, mmap.mmap(-1, len(packed))
            packed.write(contents)
        self._packed = packed
        self._runner = Runner(self._api, threads, packed)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (*self._build_arguments, self._packed[:], self._source)

    def __call__(self, *positional: Any, **named: Any) -> Any:
        """Returns the output, or a dict of several. They are torch tensors if the first input is one.

        A contiguous input of the right type is used in place, and any other is converted. An image input
        also takes an image path, a PIL image, or a list of any length of those.
        """
        arguments = bind_arguments([spec.name for spec in self.signature.inputs], positional, named)
        torch = sys.modules.get("torch")
        if images := to_image_list(arguments[0]):
            outputs = run_on_images(self._api, self.signature, images, self._run_arrays)
        elif torch and isinstance(arguments[0], torch.Tensor):
            outputs = self._run_tensors(torch, arguments)
        else:
            outputs = self._run_arrays(arguments)
        if len(outputs) == 1:
            return outputs[0]
        return {spec.name: output for spec, output in zip(self.signature.outputs, outputs, strict=True)}

    def _check_dtypes(self, inputs: list[Any]) -> None:
        """Rejects the dtypes that the command line rejects: converting them would change their meaning."""
        for spec, x in zip(self.signature.inputs, inputs, strict=True):
            dtype = _get_dtype_name(x.dtype)
            if not dtype.startswith(("float", "bfloat", "int", "uint", "bool")):
                raise Error(f'input "{spec.name}" has dtype {dtype}; expected a real dtype')
            if dtype == "uint8" and spec.name in self._image_inputs:
                raise Error(
                    f'input "{spec.name}" has dtype uint8; expected floats, normalized as in training'
                )
            if spec.dtype == "int64" and "float" in dtype:
                is_integer = (x == x.round()) & (abs(x) <= 2**53)
                if not is_integer.all():
                    raise Error(
                        f'index input "{spec.name}" contains {float(x[~is_integer][0])}; expected integers'
                    )

    def _run_arrays(self, arguments: list[Any]) -> list[Any]:
        inputs = [np.asarray(x) for x in arguments]
        self._check_dtypes(inputs)
        pairs = zip(self.signature.inputs, inputs, strict=True)
        inputs = [x.astype(spec.dtype, order="C", copy=False) for spec, x in pairs]
        dimensions = self.signature.infer_dimensions(inputs)
        outputs = [np.empty(resolve_shape(spec, dimensions), np.float32) for spec in self.signature.outputs]
        self._run([x.ctypes.data for x in inputs], [y.ctypes.data for y in outputs], dimensions)
        return outputs

    def _run_tensors(self, torch: Any, arguments: list[Any]) -> list[Any]:
        device = arguments[0].device
        if device.type == "cpu":
            return self._run_on_device(torch, device, arguments)
        if device.type != "cuda" or not self._on_cuda:
            raise Error(f"input is on {device}; expected the CPU, or a CUDA device with target='cuda'")
        with torch.cuda.device(device):
            stream = Stream(torch.cuda.current_stream().cuda_stream, torch.cuda.is_current_stream_capturing())
            return self._run_on_device(torch, device, arguments, stream)

    def _run_on_device(
        self, torch: Any, device: Any, arguments: list[Any], stream: Stream | None = None
    ) -> list[Any]:
        inputs = [torch.as_tensor(x) for x in arguments]
        self._check_dtypes(inputs)
        pairs = zip(self.signature.inputs, inputs, strict=True)
        inputs = [x.to(device, getattr(torch, spec.dtype)).contiguous() for spec, x in pairs]
        if stream and stream.is_capturing:  # kernels then read the tensors themselves
            inputs = [x.clone() if x.data_ptr() % _CUDA_ALIGNMENT else x for x in inputs]
        dimensions = self.signature.infer_dimensions(inputs)
        shapes = [resolve_shape(spec, dimensions) for spec in self.signature.outputs]
        outputs = [torch.empty(shape, dtype=torch.float32, device=device) for shape in shapes]
        self._run([x.data_ptr() for x in inputs], [y.data_ptr() for y in outputs], dimensions, stream)
        return outputs

    def _run(
        self, inputs: list[int], outputs: list[int], dimensions: dict[str, int], stream: Stream | None = None
    ) -> None:
        self._runner.run(inputs, outputs, [dimensions[name] for name in self.signature.bounds], stream)
