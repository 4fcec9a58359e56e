"""The callable that replaces a module's method, and chooses between compiled code and PyTorch."""

import functools
import inspect
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from .._compiler import Error
from ._adapter import Adapter, Outputs, UnsupportedError
from ._builder import BuildOptions
from ._compiled_state import CompilationError, CompiledState
from ._interception import InstalledMethod, find_interception, has_global_hooks
from ._mapped_tensors import mark_unpickled
from ._traversal import find_tensors


class FallbackWarning(UserWarning):
    """A call ran in PyTorch, because compiled code would not give the same result."""


class MethodGroup:
    """The state that the methods from one call of `replace` share."""

    def __init__(self, options: BuildOptions) -> None:
        self.options = options
        self.method_count = 0
        self.has_compiled = False
        self.failures: dict[str, str] = {}  # the compilation error of each method that has one
        self.warning_keys: set[str] = set()


def _is_transformed() -> bool:
    """Tracers and transforms must see every operator."""
    return (
        torch._C._get_tracing_state() is not None
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or is_in_torch_dispatch_mode()
    )


class CompiledMethod(InstalledMethod):
    def __init__(self, module: nn.Module, path: str, adapter: Adapter, group: MethodGroup) -> None:
        self.__self__ = module
        self.name = self.__name__ = adapter.method_name
        self.status, self.reason = "pending", ""
        self._path = path
        self._adapter = adapter
        self._group = group
        self._state: CompiledState | None = None
        self._lock = threading.Lock()
        group.method_count += 1
        # A second reference, which remains when a library wraps the method.
        vars(module)[f"_diecast_{self.name}"] = self

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_state": None, "_lock": None, "status": "pending", "reason": ""}
        return state | {"tensors": find_tensors(self.__self__)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        mark_unpickled(state.pop("tensors"))
        vars(self).update(state, _lock=threading.Lock())

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._get_original())

    @property
    def __code__(self) -> Any:
        """torch.export reads it."""
        return self._get_original().__code__

    @property
    def __func__(self) -> Callable[..., Any]:
        """As for a bound method. Accelerate wraps this function and binds it again."""
        function, key = getattr(type(self.__self__), self.name), f"_diecast_{self.name}"

        @functools.wraps(function)
        def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            method = vars(module).get(key)
            return method(*args, **kwargs) if method else function(module, *args, **kwargs)

        return call

    def _get_original(self) -> Any:
        return getattr(type(self.__self__), self.name).__get__(self.__self__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_exporting():
            return self._get_original()(*args, **kwargs)
        return self._dispatch(args, kwargs)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            if _is_transformed():
                raise UnsupportedError("a tracer, function transform or dispatch mode is active")
            result = self._adapter.call(self.__self__, self._run_compiled, args, kwargs)
            self.status, self.reason = "compiled", ""
            return result
        except UnsupportedError as error:
            reason, is_compilation_error = str(error), isinstance(error, CompilationError)
        self.status, self.reason = "fallback", reason
        group = self._group
        qualified_name = f"{self._path or type(self.__self__).__name__}.{self.name}"
        if is_compilation_error:
            group.failures[qualified_name] = reason
        # The original runs first, so that an invalid call raises PyTorch's own exception.
        result = self._get_original()(*args, **kwargs)
        if is_compilation_error and not group.has_compiled and len(group.failures) == group.method_count:
            raise Error(f"cannot compile {qualified_name}: {reason}")
        # Nested methods that fail to compile have one cause, although their messages differ.
        warning_key = "compilation" if is_compilation_error else reason
        if warning_key not in group.warning_keys:
            group.warning_keys.add(warning_key)
            warnings.warn(f"{qualified_name} runs in PyTorch: {reason}", FallbackWarning, stacklevel=2)
        return result

    def _run_compiled(self, *inputs: Any, **options: Any) -> Outputs:
        if has_global_hooks():
            raise UnsupportedError("a global module hook is registered")
        state = self._state
        if state is None or not state.snapshot.is_current():
            del state
            state = self._update_state()
        outputs = state.run(inputs, options)
        self._group.has_compiled = True
        return outputs

    def _update_state(self) -> CompiledState:
        # The previous state outlives an interception: it is valid again after eval() or a hook's removal.
        excluded_children = self._adapter.get_excluded_children(self.__self__)
        if reason := find_interception(self.__self__, self._path, excluded_children):
            raise UnsupportedError(reason)
        with self._lock:
            if not (self._state and self._state.snapshot.is_current()):
                self._state = None  # frees the packed weights first
                self._state = CompiledState(self.__self__, self._adapter, self._group.options)
            return self._state
