"""Finds what makes a module's call differ from its class's code: hooks, overrides and training mode."""

from collections.abc import Iterator
from types import FunctionType
from typing import Any

from torch import nn
from torch.nn.modules import module as module_globals
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.weight_norm import WeightNorm

CALL_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_MODE_INDEPENDENT_TYPES = (
    nn.Linear,
    nn.Conv2d,
    nn.LayerNorm,
    nn.Identity,
    nn.GELU,
    nn.ReLU,
    nn.Sequential,
    nn.ModuleList,
)
_GLOBAL_HOOKS = [getattr(module_globals, f"_global{name}") for name in CALL_HOOKS]


class InstalledMethod:
    """Base of the callables that `replace` sets on modules. A copy made by `copy_module` has none."""

    @classmethod
    def get_installed(cls, module: nn.Module) -> dict[str, Any]:
        """By method name. It includes methods that another library has wrapped since."""
        return {value.name: value for value in vars(module).values() if isinstance(value, cls)}

    name: str


def has_global_hooks() -> bool:
    return any(_GLOBAL_HOOKS)


def is_weight_hook(hook: object) -> bool:
    """Such a hook computes the layer's weight, so it is part of the model."""
    return isinstance(hook, BasePruningMethod | WeightNorm)


def _is_user_hook(hook: object) -> bool:
    # transformers leaves these installed. They do nothing unless the call requests extra outputs.
    is_inactive = getattr(hook, "__module__", None) == "transformers.utils.output_capturing"
    return not is_inactive and not is_weight_hook(hook)


def find_override(module: nn.Module, name: str) -> Any:
    """Returns the instance attribute that shadows the method `name`, or None."""
    value, function = vars(module).get(name), getattr(type(module), name, None)
    if not callable(value) or isinstance(value, InstalledMethod) or not isinstance(function, FunctionType):
        return None
    is_same_method = getattr(value, "__func__", None) is function and value.__self__ is module
    return None if is_same_method else value


def _ignores_training_mode(module: nn.Module) -> bool:
    """A layer that was assigned after eval() is in training mode, as is an unpickled layer of einops."""
    return type(module) in _MODE_INDEPENDENT_TYPES or type(module).__module__.startswith("einops.")


def _iterate_submodules(
    root: nn.Module, path: str, excluded: tuple[str, ...]
) -> Iterator[tuple[str, nn.Module]]:
    yield path, root
    for name, child in root.named_children():
        if name not in excluded:
            yield from child.named_modules(prefix=f"{path}.{name}".lstrip("."))


def find_interception(root: nn.Module, path: str, excluded: tuple[str, ...]) -> str | None:
    """Describes the first one in `root`, whose name is `path`, ignoring the children in `excluded`."""
    for name, module in _iterate_submodules(root, path, excluded):
        if module.training and not _ignores_training_mode(module):
            return "a module is in training mode; call eval()"
        # Hooks on the root and wrappers of its forward() run around the compiled code.
        if module is not root and any(
            _is_user_hook(hook) for key in CALL_HOOKS for hook in vars(module)[key].values()
        ):
            return f'module "{name}" has a hook'
        for key, value in vars(module).items():
            if callable(value) and find_override(module, key) and not (module is root and key == "forward"):
                return f'method "{name}.{key}" is overridden on the instance'
    return None
