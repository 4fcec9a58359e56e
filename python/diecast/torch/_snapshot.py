"""Detects any modification of a module."""

from ._header_guard import HeaderGuard, is_header_guard_supported
from ._structure_snapshot import StructureSnapshot
from ._traversal import ObjectGraph
from ._weight_snapshot import WeightSnapshot


class Snapshot:
    def __init__(self, graph: ObjectGraph) -> None:
        self._structure = StructureSnapshot(graph)
        self._weights = WeightSnapshot(graph.tensors)
        self._tensors = graph.tensors
        self._guard = self._create_guard()

    def _create_guard(self) -> HeaderGuard | None:
        if not is_header_guard_supported():
            return None
        return HeaderGuard(self._structure.dicts, self._structure.modules, self._tensors)

    def is_current(self) -> bool:
        if not (self._guard and self._guard.is_unchanged()):
            if not (self._structure.is_current() and self._weights.has_same_layouts()):
                return False
            self._guard = self._create_guard()  # the changes were harmless, or have been reverted
        return self._structure.has_same_sequences() and self._weights.has_same_values()

    def has_same_weights(self) -> bool:
        return self._weights.has_same_layouts() and self._weights.has_same_values()
