"""Compiles a module, and validates the result against PyTorch on a test input."""

import contextlib
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import compile
from .._compiler import Error, write_state_dict
from .._model import Model
from ._adapter import Adapter, Candidate, Outputs, UnsupportedError
from ._copy import copy_without_hooks
from ._mapped_tensors import copy_to_file
from ._structure_snapshot import StructureSnapshot
from ._traversal import find_tensors, traverse
from ._weight_folding import fold_weights

PRECISIONS = {"cpu": ("f32", "bf16", "int16", "int8"), "cuda": ("f32", "f16", "bf16")}
# Relative L2 error. As in `diecast verify`, an ill-conditioned model may reach a multiple of f32's own error.
_TOLERANCE = 1e-5
_ROUNDING_ERROR_FACTOR = 4
_MAX_TOLERANCE = 1e-4
TEST_DIMENSION_SIZE = 5  # of every dynamic dimension except the batch


class BuildOptions(NamedTuple):
    precision: str
    threads: int


class BuildRequest(NamedTuple):
    test_inputs: list[Tensor]
    call_options: dict[str, Any]
    bounds: dict[str, int]
    target: str


class Executable(NamedTuple):
    model: Model
    adapter: Adapter
    output_names: dict[str, str]
    result_type: type

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        result = self.model(*inputs)
        outputs = (
            result[name] if isinstance(result, dict) else result for name in self.output_names.values()
        )
        return list(map(self.adapter.convert_output, outputs))


def create_test_inputs(adapter: Adapter, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Returns seeded CPU tensors with the fixed sizes of `inputs`."""
    generator = torch.Generator().manual_seed(0)
    results = []
    for position, (axes, tensor) in enumerate(zip(adapter.input_axes, inputs, strict=True)):
        sizes = zip(axes, tensor.shape, strict=True)
        shape = [
            size if axis is None else 1 if axis == "batch" else TEST_DIMENSION_SIZE for axis, size in sizes
        ]
        values = torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
        results.append((30 * values).abs().long() if position in adapter.index_inputs else values)
    return results


@contextlib.contextmanager
def translate_errors() -> Iterator[Path]:
    """Yields a temporary directory, and converts a failure to describe a module into `UnsupportedError`."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            yield Path(directory)
        except Error as error:
            # Temporary paths and command-line hints mean nothing to a caller of replace().
            message = re.sub(re.escape(directory) + r"[^\s:]*(:\d+)*(: )?", "", str(error))
            clauses = re.split(r"; |\n", message.removeprefix("description: "))
            hint = re.compile(r"(^|\s)--[a-z]")
            relevant = [clauses[0], *(clause for clause in clauses[1:] if not hint.search(clause))]
            raise UnsupportedError(re.sub(r"--set \S+ ?", "", "; ".join(relevant))) from None
        except (AttributeError, LookupError, StopIteration, TypeError) as error:
            raise UnsupportedError(f"its structure is not recognized ({error!r})") from None


def _compute_error(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Returns the largest relative L2 error of any output."""
    errors = [0.0]
    for actual_output, expected_output in zip(actual, expected, strict=True):
        if actual_output.shape != expected_output.shape:
            return math.inf
        difference = (actual_output.double() - expected_output).norm()
        if difference != 0:
            errors.append(float((difference / expected_output.double().norm()).nan_to_num(math.inf)))
    return max(errors)


class _Builder:
    def __init__(
        self, module: nn.Module, adapter: Adapter, request: BuildRequest, options: BuildOptions
    ) -> None:
        self._module, self._adapter, self._request, self._options = module, adapter, request, options

    def _copy_module(self, dtype: torch.dtype) -> nn.Module:
        """The copy has its own tensors, because a forward pass may write to them."""
        return copy_without_hooks(self._module, copy_to_file(find_tensors(self._module), dtype), ())

    def _run_reference(self, module: nn.Module, dtype: torch.dtype) -> Outputs:
        inputs = [x.to(dtype, copy=True) if x.is_floating_point() else x for x in self._request.test_inputs]
        try:
            return self._adapter.run_reference(module, *inputs, **self._request.call_options)
        except UnsupportedError:
            raise
        except Exception as error:
            raise UnsupportedError(f"it raises {error!r} on a test input") from None

    def _describe(self, checkpoint: Path) -> tuple[Outputs, list[Candidate]]:
        """Also writes `checkpoint`. The copy of the weights is freed on return, before they are packed."""
        module = self._copy_module(torch.float32)
        state_check = _snapshot_user_classes(module, self._adapter)
        expected = self._run_reference(module, torch.float32)
        if not all(isinstance(value, Tensor) for value in expected.values()):
            types = {key: type(value).__name__ for key, value in expected.items()}
            raise UnsupportedError(f"it returns {types}; expected tensors")
        if not state_check.is_current():
            raise UnsupportedError("it modifies its attributes when it runs")
        fold_weights(module)
        write_state_dict(checkpoint, module.state_dict())
        return expected, self._adapter.describe(module, checkpoint, self._request.test_inputs, expected)

    def _compile(
        self, candidate: Candidate, checkpoint: Path, precision: str, result_type: type
    ) -> Executable:
        bounds = self._request.bounds
        if precision != self._options.precision:  # only for validation, so one build serves all sizes
            bounds = {name: 1 if name == "batch" else TEST_DIMENSION_SIZE for name in bounds}
        model = compile(
            candidate.description,
            checkpoint,
            settings=candidate.settings | {name: {"max": bound} for name, bound in bounds.items()},
            target=self._request.target,
            precision=precision,
            threads=self._options.threads,
        )
        return Executable(model, self._adapter, candidate.output_names, result_type)

    def _measure_error(self, executable: Executable, expected: list[Tensor]) -> tuple[float, float]:
        """Returns the error of an f32 build, and its tolerance."""
        actual = executable.run(self._request.test_inputs)
        error = _compute_error(actual, expected)
        if not _TOLERANCE < error <= _MAX_TOLERANCE:
            return error, _TOLERANCE
        exact = list(self._run_reference(self._copy_module(torch.float64), torch.float64).values())
        return _compute_error(actual, exact), max(
            _TOLERANCE, _ROUNDING_ERROR_FACTOR * _compute_error(expected, exact)
        )

    def build(self, directory: Path) -> Executable:
        checkpoint = directory / "weights.npz"
        expected, candidates = self._describe(checkpoint)
        errors = []
        for candidate in candidates:
            executable = self._compile(candidate, checkpoint, "f32", type(expected))
            error, tolerance = self._measure_error(executable, list(expected.values()))
            if error <= tolerance and self._options.precision == "f32":
                return executable
            del executable  # frees the packed weights
            if error <= tolerance:
                return self._compile(candidate, checkpoint, self._options.precision, type(expected))
            errors.append((error, tolerance))
        error, tolerance = min(errors)
        raise UnsupportedError(
            f"its description has a relative error of {error:.1e} on a test input; "
            f"expected at most {tolerance:.1e}"
        )


def _snapshot_user_classes(module: nn.Module, adapter: Adapter) -> StructureSnapshot:
    """A user's layer may store activations in its attributes. The libraries' own layers store only caches."""
    libraries = "torch", "timm", "transformers", "torchvision", "peft"
    graph = traverse(module, adapter.get_excluded_children(module))
    user_modules = [
        value
        for value in graph.owned
        if isinstance(value, nn.Module) and type(value).__module__.partition(".")[0] not in libraries
    ]
    attributes = [
        value for each in user_modules for value in vars(each).values() if isinstance(value, dict | list)
    ]
    return StructureSnapshot(graph._replace(owned=[*user_modules, *attributes], external=[]))


def build_executable(
    module: nn.Module, adapter: Adapter, request: BuildRequest, options: BuildOptions
) -> Executable:
    """`module` has no hooks, and is left unchanged. Raises `UnsupportedError`."""
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
        torch.device("cpu"),
        translate_errors() as directory,
    ):
        return _Builder(module, adapter, request, options).build(directory)
