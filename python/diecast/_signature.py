"""The names, types and shapes of a model's tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _abi
from ._compiler import Error


class TensorSpec(NamedTuple):
    name: str
    dtype: str  # as NumPy and PyTorch name it
    shape: tuple[int | str, ...]  # a size, or the name of a dynamic dimension


class Signature:
    def __init__(self, api: _abi.Api) -> None:
        self.bounds: dict[str, int] = {
            each.name.decode(): each.bound for each in api.counts[: api.count_count]
        }
        self.inputs = [self._read_spec(tensor) for tensor in api.inputs[: api.input_count]]
        self.outputs = [self._read_spec(tensor) for tensor in api.outputs[: api.output_count]]

    def _read_spec(self, tensor: _abi.Tensor) -> TensorSpec:
        axes = zip(tensor.shape[: tensor.rank], tensor.count, strict=False)
        shape = tuple(size if index < 0 else list(self.bounds)[index] for size, index in axes)
        return TensorSpec(tensor.name.decode(), {b"F32": "float32", b"I64": "int64"}[tensor.dtype], shape)

    def infer_dimensions(self, arrays: Sequence[Any]) -> dict[str, int]:
        """Returns each dynamic dimension's size. Validates all shapes: generated code sees only pointers."""
        dimensions: dict[str, int] = {}
        for spec, array in zip(self.inputs, arrays, strict=True):
            for axis, size in zip(spec.shape, array.shape, strict=False):
                if isinstance(axis, str):
                    dimensions.setdefault(axis, size)
            if array.shape != resolve_shape(spec, dimensions):
                raise Error(
                    f'input "{spec.name}" has shape {list(array.shape)}; expected '
                    f"{list(resolve_shape(spec, dimensions))}. Reshape it, or compile for that shape"
                )
        for name, bound in self.bounds.items():
            if not 1 <= dimensions[name] <= bound:
                raise Error(
                    f'dimension "{name}" is {dimensions[name]}; expected 1 to {bound}, '
                    'its "max" in the description'
                )
        return dimensions


def bind_arguments(names: list[str], positional: Sequence[Any], named: dict[str, Any]) -> list[Any]:
    remaining_names = names[len(positional) :]
    if len(positional) > len(names) or named.keys() != set(remaining_names):
        raise TypeError(
            f"expected the inputs {names}, each once; "
            f"got {len(positional)} positional and the keywords {list(named)}"
        )
    return [*positional, *(named[name] for name in remaining_names)]


def resolve_shape(spec: TensorSpec, dimensions: dict[str, int]) -> tuple[Any, ...]:
    return tuple([dimensions.get(axis, axis) if isinstance(axis, str) else axis for axis in spec.shape])
