"""Enumerates the Python objects that make up a module's state."""

import dataclasses
import functools
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from torch import Tensor, nn

CONTAINERS = dict, list, tuple, set


class ObjectGraph(NamedTuple):
    owned: list[Any]  # modules, their configs, and containers
    tensors: list[Tensor]
    external: list[Any]  # everything else that those refer to


def _is_config(value: object) -> bool:
    is_record = dataclasses.is_dataclass(value) or any(
        base.__name__.endswith(("Config", "Namespace")) for base in type(value).__mro__
    )
    return is_record and hasattr(value, "__dict__") and not isinstance(value, type)


def traverse(root: nn.Module, excluded_children: tuple[str, ...] = ()) -> ObjectGraph:
    children = (child for name, child in root.named_children() if name not in excluded_children)
    module_ids = {id(root)} | {id(module) for child in children for module in child.modules()}
    graph = ObjectGraph([], [], [])
    visited = set()
    pending: list[Any] = [root]
    while pending:
        value = pending.pop()
        if value is None or isinstance(value, int | float | str) or id(value) in visited:
            continue
        visited.add(id(value))
        references: Iterable[Any]
        if isinstance(value, Tensor):
            graph.tensors.append(value)
            continue
        if isinstance(value, CONTAINERS):
            references = value.values() if isinstance(value, dict) else value
        elif isinstance(value, MethodType):
            references = [value.__self__]
        elif isinstance(value, functools.partial):
            references = [value.func, value.args, value.keywords]
        elif id(value) in module_ids or (
            not isinstance(value, nn.Module | FunctionType) and _is_config(value)
        ):
            references = vars(value).values()
        else:
            graph.external.append(value)
            continue
        graph.owned.append(value)
        pending.extend(reversed(list(references)))
    return graph


def find_tensors(root: nn.Module, excluded_children: tuple[str, ...] = ()) -> list[Tensor]:
    """Returns parameters, buffers and tensors in other attributes, each once."""
    return traverse(root, excluded_children).tensors
