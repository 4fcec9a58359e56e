"""The interface between `replace` and one family of PyTorch modules."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from torch import Tensor

# Adapters read modules by attribute, so the libraries that define them are never imported.
Module = Any
Description = dict[str, Any]
Outputs = Mapping[str, Tensor]


class UnsupportedError(Exception):
    """Compiled code cannot reproduce this module or call. The message is the reason."""


class RunCompiled(Protocol):
    def __call__(self, *inputs: Any, **options: Any) -> Outputs:
        """Equivalent to `Adapter.run_reference`. Raises `UnsupportedError`."""


class Candidate(NamedTuple):
    """A description to validate against the module."""

    description: Description | Path
    output_names: dict[str, str]  # the compiled model's output for each key of `Outputs`
    settings: Description = {}


class Adapter(ABC):
    """Stateless. The caller handles validation, caching, modifications, gradients and fallback."""

    method_name = "forward"
    # For each input, the description key of each dynamic axis, or None for an axis of fixed size.
    input_axes: tuple[tuple[str | None, ...], ...] = (("batch", None, None, None),)
    index_inputs: tuple[int, ...] = ()  # positions of the inputs that hold integers

    @abstractmethod
    def matches(self, module: Module) -> bool:
        """Whether `module` belongs to this family."""

    def get_excluded_children(self, module: Module) -> tuple[str, ...]:
        """Names the children that the compiled code does not compute, whose state it therefore ignores."""
        return ()

    def check_supported(self, module: Module) -> None:  # noqa: B027 (overriding is optional)
        """Raises `UnsupportedError` if that is evident without reading weights or running `module`."""

    @abstractmethod
    def describe(
        self, module: Module, checkpoint: Path, inputs: Sequence[Tensor], expected: Outputs
    ) -> list[Candidate]:
        """Omits the dynamic dimensions. `expected` is the result of `run_reference` on `inputs`."""

    def run_reference(self, module: Module, *inputs: Tensor, **options: Any) -> Outputs:
        """Computes in PyTorch what the compiled code must compute. `module` is a private copy."""
        return {"output": getattr(module, self.method_name)(*inputs)}

    def convert_output(self, output: Tensor) -> Tensor:
        """Converts an output of the compiled model to the layout of `run_reference`."""
        return output

    def call(self, module: Module, run: RunCompiled, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Implements the method with `run`. Raises `UnsupportedError` to run the original method instead."""
        return run(*self.bind_inputs(module, args, kwargs))["output"]

    def bind_inputs(self, module: Module, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """Returns the method's leading arguments. All others must have their default values."""
        input_count = len(self.input_axes)
        if len(args) == input_count and not kwargs:
            return list(args)
        defaults = get_parameter_defaults(getattr(type(module), self.method_name))
        arguments = dict(zip(defaults, args, strict=False)) | kwargs
        input_names = list(defaults)[:input_count]
        if (
            len(arguments) != len(args) + len(kwargs)
            or sum(map(arguments.__contains__, input_names)) < input_count
        ):
            raise UnsupportedError(f"the arguments do not match the parameters {list(defaults)}")
        for name, value in arguments.items():
            if name not in input_names and value is not defaults.get(name):
                raise UnsupportedError(f'the argument "{name}" does not have its default value')
        return [arguments[name] for name in input_names]


@functools.cache
def get_parameter_defaults(method: Callable[..., Any]) -> dict[str, Any]:
    """Omits `self`, `*args` and `**kwargs`."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return {
        each.name: each.default
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def find_library_class(module: Module, package: str) -> type | None:
    """Returns the most derived class of `module` that `package` defines."""
    return next((base for base in type(module).__mro__ if base.__module__.partition(".")[0] == package), None)


def has_attributes(module: Module, *names: str) -> bool:
    """Bypasses `__getattr__`, with which wrappers such as PeftModel forward to the module inside."""
    tables = vars(module), module._modules, module._parameters
    return all(any(name in table for table in tables) for name in names)
