"""Copies a module's structure, with substituted tensors."""

import contextlib
import copy
from collections.abc import Mapping
from types import CellType, FunctionType
from typing import Any

from torch import Tensor, nn

from ._interception import CALL_HOOKS, InstalledMethod, find_override, is_weight_hook
from ._traversal import traverse


class ExcludedChild(nn.Module):
    """Replaces a child that is not compiled. Unlike an identity, it shows in the result if it is called."""

    def forward(self, x: Tensor) -> Tensor:
        return -x


def _get_cell_contents(cell: CellType) -> Any:
    with contextlib.suppress(ValueError):  # an unassigned variable
        return cell.cell_contents


def _rebind_closure(function: FunctionType, owned_ids: set[int], cells: list[tuple[CellType, Any]]) -> Any:
    """Copies a closure over the module's objects, such as a hook that stores features in `self`.

    Appends each new, empty cell to `cells`, with the object whose copy it must hold.
    """
    closure = []
    for cell in function.__closure__ or ():
        contents = _get_cell_contents(cell)
        if id(contents) in owned_ids or id(getattr(contents, "__self__", None)) in owned_ids:
            cell = CellType()
            cells.append((cell, contents))
        closure.append(cell)
    if all(old is new for old, new in zip(function.__closure__ or (), closure, strict=True)):
        return function
    result = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, tuple(closure)
    )
    result.__kwdefaults__ = function.__kwdefaults__
    vars(result).update(vars(function))
    return result


def copy_module(
    root: nn.Module, tensors: Mapping[int, Tensor], excluded_children: tuple[str, ...] = ()
) -> nn.Module:
    """`tensors` maps the id of a tensor to its substitute. Other tensors and external objects are shared."""
    graph = traverse(root, excluded_children)
    owned_ids = set(map(id, graph.owned)) - {id(())}
    cells: list[tuple[CellType, Any]] = []
    memo: dict[int, Any] = {id(tensor): tensors.get(id(tensor), tensor) for tensor in graph.tensors}
    for value in graph.external:
        memo[id(value)] = (
            _rebind_closure(value, owned_ids, cells) if isinstance(value, FunctionType) else value
        )
    result = copy.deepcopy(root, memo)
    for cell, contents in cells:
        cell.cell_contents = copy.deepcopy(contents, memo)
    for module in graph.owned:
        if isinstance(module, nn.Module) and id(module) in memo:
            attributes = vars(memo[id(module)])
            # A custom __getstate__, such as that of einops' layers, may omit these.
            for name in vars(module).keys() & {"training", *CALL_HOOKS}:
                attributes[name] = copy.deepcopy(vars(module)[name], memo)
            for name in [name for name, value in attributes.items() if isinstance(value, InstalledMethod)]:
                del attributes[name]
    return result


def copy_without_hooks(
    root: nn.Module, tensors: Mapping[int, Tensor], excluded_children: tuple[str, ...]
) -> nn.Module:
    """Returns a copy that no user hook or wrapper observes. `excluded_children` become placeholders."""
    result = copy_module(root, tensors, excluded_children)
    for name in excluded_children:
        if result._modules.get(name) is not None:
            result._modules[name] = ExcludedChild().eval()
    for module in result.modules():
        for name in (*CALL_HOOKS, "_state_dict_hooks", "_state_dict_pre_hooks"):
            hooks = vars(module)[name]
            for key in [key for key, hook in hooks.items() if not is_weight_hook(hook)]:
                del hooks[key]
        for name in [name for name in vars(module) if find_override(module, name)]:
            del vars(module)[name]
    return result
