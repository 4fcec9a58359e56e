"""The compiled code for one state of a module: its attributes and weights at one time."""

import functools
import operator
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._compiler import Error
from ._adapter import Adapter, Outputs, UnsupportedError
from ._builder import (
    PRECISIONS,
    TEST_DIMENSION_SIZE,
    BuildOptions,
    BuildRequest,
    Executable,
    build_executable,
    create_test_inputs,
)
from ._copy import copy_module, copy_without_hooks
from ._gradients import RecomputeGradients
from ._mapped_tensors import is_dense, move_to_file, release_memory
from ._snapshot import Snapshot
from ._traversal import traverse

_MAX_CACHED_BUILDS = 3  # each holds its own packed weights
_REQUIRES_GRAD = operator.attrgetter("requires_grad")


class CompilationError(UnsupportedError):
    """The module cannot be compiled for these input sizes."""


class _Build(NamedTuple):
    executable: Executable
    output_dtypes: dict[tuple[Any, ...], list[torch.dtype]]  # by autocast dtype and input dtypes


class _Call(NamedTuple):
    """How to run inputs of one shape, dtype and device."""

    key: object
    executable: Executable
    output_dtypes: list[torch.dtype] | None  # None if all are float32

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        try:
            outputs = self.executable.run(inputs)
        except Error as error:
            raise UnsupportedError(str(error)) from None
        return list(map(Tensor.to, outputs, self.output_dtypes)) if self.output_dtypes else outputs


def _get_dimensions(adapter: Adapter, inputs: Sequence[Any]) -> tuple[dict[str, int], list[int]]:
    """Returns the sizes of the dynamic axes by name, and the sizes of the fixed axes."""
    dimensions, fixed_sizes = {}, []
    for axes, tensor in zip(adapter.input_axes, inputs, strict=True):
        if tensor.device.type not in PRECISIONS:
            raise UnsupportedError(f"an input is on {tensor.device}; expected the CPU or a CUDA device")
        if tensor.dtype == torch.float64 or tensor.is_complex():
            raise UnsupportedError(f"an input has dtype {tensor.dtype}; expected at most float32")
        if tensor.ndim != len(axes) or not tensor.numel():
            raise UnsupportedError(
                f"an input has shape {list(tensor.shape)}; expected {len(axes)} non-empty axes"
            )
        for axis, size in zip(axes, tensor.shape, strict=True):
            if axis is None:
                fixed_sizes.append(size)
            else:
                dimensions[axis] = size
    return dimensions, fixed_sizes


def _get_autocast_dtype(device_type: str) -> torch.dtype | None:
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else None


def _get_call_key(inputs: Sequence[Any], options: dict[str, Any]) -> tuple[object, torch.dtype | None]:
    """Returns all that `_Call` depends on, and the autocast dtype."""
    key: list[object] = [options]
    for x in inputs:
        is_tensor = isinstance(x, Tensor) and type(x).__torch_dispatch__ is Tensor.__torch_dispatch__
        if not is_tensor or x.is_nested or x.layout != torch.strided:
            raise UnsupportedError(f"an input is a {type(x).__name__} that is not a dense tensor")
        key += x.shape, x.dtype, x.device
    autocast_dtype = _get_autocast_dtype("cuda" if inputs[0].is_cuda else "cpu")
    return (key, autocast_dtype), autocast_dtype


class CompiledState:
    def __init__(self, module: nn.Module, adapter: Adapter, options: BuildOptions) -> None:
        excluded_children = adapter.get_excluded_children(module)
        graph = traverse(module, excluded_children)
        for tensor in graph.tensors:
            if not is_dense(tensor) or tensor.device.type not in PRECISIONS:
                raise UnsupportedError(
                    f"a weight is a {type(tensor).__name__} on {tensor.device}; "
                    "expected a dense CPU or CUDA tensor"
                )
        move_to_file(graph.tensors)
        self.snapshot = Snapshot(graph)
        self._tensors = graph.tensors
        # Shares the tensors. A backward pass uses it, so later changes to hooks or attributes have no effect.
        self._reference = copy_without_hooks(module, {}, excluded_children)
        self._adapter = adapter
        self._options = options
        self._builds: dict[tuple[Any, ...], _Build] = {}
        self._failures: dict[tuple[Any, ...], str] = {}
        self._latest_call: _Call | None = None
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Any], options: dict[str, Any]) -> Outputs:
        key, autocast_dtype = _get_call_key(inputs, options)
        call = self._latest_call
        if call is None or call.key != key:
            call = self._latest_call = None  # lets a rebuild free the previous packed weights
            call = self._latest_call = self._prepare_call(key, inputs, options, autocast_dtype)
        trainable = list(filter(_REQUIRES_GRAD, self._tensors)) if torch.is_grad_enabled() else []
        if trainable or (torch.is_grad_enabled() and any(map(_REQUIRES_GRAD, inputs))):
            recompute = functools.partial(self._recompute, trainable, options, autocast_dtype)
            outputs = RecomputeGradients.apply(call.run, recompute, len(inputs), *inputs, *trainable)
        else:
            outputs = call.run(inputs)
        executable = call.executable
        result: Outputs = executable.result_type(**dict(zip(executable.output_names, outputs, strict=True)))
        return result

    def _prepare_call(
        self,
        call_key: object,
        inputs: Sequence[Tensor],
        options: dict[str, Any],
        autocast_dtype: torch.dtype | None,
    ) -> _Call:
        dimensions, fixed_sizes = _get_dimensions(self._adapter, inputs)
        key = inputs[0].device.type, *fixed_sizes, *options.items()
        build = self._find_build(key, dimensions) or self._create_build(key, dimensions, inputs, options)
        dtypes_key = autocast_dtype, *(x.dtype for x in inputs)
        if dtypes_key not in build.output_dtypes:
            build.output_dtypes[dtypes_key] = self._infer_output_dtypes(build.executable, inputs, options)
        dtypes = build.output_dtypes[dtypes_key]
        return _Call(call_key, build.executable, None if set(dtypes) == {torch.float32} else dtypes)

    def _recompute(
        self,
        trainable: Sequence[Tensor],
        options: dict[str, Any],
        autocast_dtype: torch.dtype | None,
        inputs: Sequence[Tensor],
        weights: Sequence[Tensor],
    ) -> list[Tensor]:
        """Runs the original on `inputs`, with `weights` substituted for `trainable`."""
        if not self.snapshot.has_same_weights():
            raise RuntimeError("a weight was modified between the forward and backward passes")
        module = copy_module(self._reference, dict(zip(map(id, trainable), weights, strict=True)))
        with torch.autocast(inputs[0].device.type, autocast_dtype, enabled=autocast_dtype is not None):
            return list(self._adapter.run_reference(module, *inputs, **options).values())

    def _find_build(self, key: tuple[Any, ...], dimensions: dict[str, int]) -> _Build | None:
        if key in self._failures:
            raise CompilationError(self._failures[key])
        build = self._builds.get(key)
        if build and all(
            dimensions[name] <= bound for name, bound in build.executable.model.signature.bounds.items()
        ):
            return build
        return None

    def _create_build(
        self,
        key: tuple[Any, ...],
        dimensions: dict[str, int],
        inputs: Sequence[Tensor],
        options: dict[str, Any],
    ) -> _Build:
        with self._lock:
            if build := self._find_build(key, dimensions):
                return build
            bounds = {name: 1 if name == "batch" else TEST_DIMENSION_SIZE for name in dimensions}
            if key in self._builds:
                bounds = self._builds.pop(key).executable.model.signature.bounds
            # Powers of two keep the number of builds small.
            bounds = {
                name: max(bounds[name], 1 << (size - 1).bit_length()) for name, size in dimensions.items()
            }
            self._builds = dict(list(self._builds.items())[1 - _MAX_CACHED_BUILDS :])
            target = inputs[0].device.type
            try:
                if self._options.precision not in PRECISIONS[target]:
                    raise UnsupportedError(
                        f"precision is {self._options.precision!r}; "
                        f"expected one of {PRECISIONS[target]} on {target}"
                    )
                request = BuildRequest(create_test_inputs(self._adapter, inputs), options, bounds, target)
                executable = build_executable(self._reference, self._adapter, request, self._options)
            except UnsupportedError as error:
                self._failures[key] = str(error)
                raise CompilationError(str(error)) from None
            build = self._builds[key] = _Build(executable, {})
            return build

    def _infer_output_dtypes(
        self, executable: Executable, inputs: Sequence[Tensor], options: dict[str, Any]
    ) -> list[torch.dtype]:
        """With autocast or reduced-precision tensors they depend on each operator, so PyTorch runs once."""
        dtypes = {x.dtype for x in (*inputs, *self._tensors) if x.is_floating_point()} | {inputs[0].dtype}
        if dtypes == {torch.float32} and _get_autocast_dtype(inputs[0].device.type) is None:
            return [torch.float32] * len(executable.output_names)
        test_inputs = zip(create_test_inputs(self._adapter, inputs), inputs, strict=True)
        try:
            with torch.no_grad():
                module = copy_module(self._reference, {})
                outputs = self._adapter.run_reference(
                    module, *(x.to(like) for x, like in test_inputs), **options
                )
        except Exception as error:
            raise UnsupportedError(f"it raises {error!r} on a test input") from None
        release_memory(self._tensors)
        return [output.dtype for output in outputs.values()]
