"""Detects changes to a module's attributes, submodules, hooks and config."""

import gc
import operator
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn

from ._interception import CALL_HOOKS, InstalledMethod
from ._traversal import ObjectGraph

_MODULE_INTERNALS = vars(nn.Module()).keys() - {"_modules", "_parameters", "_buffers"}


def _get_ignored_containers(graph: ObjectGraph) -> Iterable[Any]:
    """Yields the containers that cannot affect the compiled code. Skipping them shortens every call."""
    for value in graph.owned:
        if not isinstance(value, nn.Module):
            yield from (getattr(value, name, None) for name in ("id2label", "label2id"))
            continue
        for name, container in vars(value).items():
            is_inner_hook = name in CALL_HOOKS and value is not graph.owned[0]
            if name in _MODULE_INTERNALS and not is_inner_hook:
                yield container


class StructureSnapshot:
    """Compares shallow copies of all containers. The loops run in C, and match most values by identity."""

    def __init__(self, graph: ObjectGraph) -> None:
        ignored_ids = set(map(id, _get_ignored_containers(graph)))
        opaque_types = nn.Module | InstalledMethod | FunctionType | ModuleType | type
        objects = graph.owned + [value for value in graph.external if not isinstance(value, opaque_types)]
        candidates = [
            value if isinstance(value, dict | list | set) else getattr(value, "__dict__", None)
            for value in objects
            if id(value) not in ignored_ids
        ]
        containers: list[Any] = [each for each in candidates if isinstance(each, dict | list | set)]
        self._empty_containers = [each for each in containers if not each]
        self._containers: list[Any] = [each for each in containers if each]
        self._copies = [each.copy() for each in self._containers]

        # `==` would accept a different one-element tensor of the same value.
        self._scalar_slots = [
            (container, key, value)
            for container in self._containers
            if not isinstance(container, set)
            for key, value in (container.items() if isinstance(container, dict) else enumerate(container))
            if isinstance(value, Tensor) and value.numel() == 1
        ]
        self.modules = [value for value in graph.owned if isinstance(value, nn.Module)]
        self._types = list(map(type, self.modules))
        self._distinct_types = list(dict.fromkeys(self._types))
        self._forward_functions = self._get_forward_functions()

        # Every change alters one of `dicts`, the type of one of `modules`, or one of the sequences.
        classes = {base for each in self._distinct_types for base in each.__mro__}
        self.dicts = [each for each in containers if isinstance(each, dict)]
        self.dicts += gc.get_referents(*map(vars, classes))  # the dicts behind the read-only proxies
        self._sequences = [each for each in containers if not isinstance(each, dict)]
        self._sequence_ids = self._get_sequence_ids()

    def _get_sequence_ids(self) -> list[list[int]]:
        return [list(map(id, each)) for each in self._sequences]

    def has_same_sequences(self) -> bool:
        """Covers lists and sets. Their original elements are alive in the copies, so ids are unambiguous."""
        return self._get_sequence_ids() == self._sequence_ids

    def _get_forward_functions(self) -> list[Any]:
        return list(map(operator.attrgetter("forward"), self._distinct_types))

    def is_current(self) -> bool:
        try:
            return (
                not any(self._empty_containers)
                and self._containers == self._copies
                and all(container[key] is value for container, key, value in self._scalar_slots)
                and list(map(type, self.modules)) == self._types
                and self._get_forward_functions() == self._forward_functions
            )
        except (RuntimeError, ValueError):  # a tensor or an array was replaced, so `==` has no truth value
            return False
