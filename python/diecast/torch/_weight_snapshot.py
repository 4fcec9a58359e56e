"""Detects writes to tensors, including those that bypass PyTorch's version counters."""

import functools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ._mapped_tensors import Mapping, find_extent, find_written_pages, is_unwritten

_CHECKSUM_ROW_SIZE = 256
_CHECKSUM_GROUP_SIZE = 1 << 24  # elements; bounds the temporary memory


@functools.cache
def _get_coefficients(device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return (1 + torch.rand(_CHECKSUM_ROW_SIZE, generator=generator, dtype=torch.float32, device="cpu")).to(
        device
    )


def _compute_checksum(tensors: Sequence[Tensor]) -> Tensor:
    """A random projection of each row of the concatenated values. It takes few kernel launches on a GPU."""
    coefficients = _get_coefficients(tensors[0].device)
    padding = coefficients[: -sum(map(Tensor.numel, tensors)) % _CHECKSUM_ROW_SIZE]
    with torch.no_grad(), torch.autocast(coefficients.device.type, enabled=False):
        values = torch.cat([*map(Tensor.flatten, tensors), padding])
        return torch.mv(values.view(-1, _CHECKSUM_ROW_SIZE), coefficients.to(values.dtype))


def _partition(tensors: Sequence[Tensor]) -> list[list[Tensor]]:
    groups: defaultdict[tuple[torch.device, int], list[Tensor]] = defaultdict(list)
    offset = 0
    for tensor in tensors:
        groups[tensor.device, offset // _CHECKSUM_GROUP_SIZE].append(tensor)
        offset += tensor.numel()
    return list(groups.values())


class _PageSnapshot:
    """The tensors of one mapping that equal their file."""

    def __init__(self, mapping: Mapping, tensors: Sequence[Tensor]) -> None:
        pages = np.concatenate([extent.pages for extent in map(find_extent, tensors) if extent])
        self._mapping, self._tensors = mapping, tensors
        self._addresses = list(map(Tensor.data_ptr, tensors))
        self._span = range(int(pages.min()), int(pages.max()) + 1)
        self._page_offsets = pages - self._span.start
        self._verified_state: tuple[int, bytes] | None = None

    def is_current(self) -> bool:
        state = self._mapping.free_count, self._mapping.read_page_table(self._span)
        if state != self._verified_state:
            has_moved = list(map(Tensor.data_ptr, self._tensors)) != self._addresses
            if has_moved or find_written_pages(state[1])[self._page_offsets].any():
                return False
            self._verified_state = state
        return True


class WeightSnapshot:
    """Checks file-mapped tensors through the page table, and all others by checksum."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = tensors
        self._layouts = self._get_layouts()
        mapped: defaultdict[Mapping, list[Tensor]] = defaultdict(list)
        unmapped = []
        for tensor in tensors:
            extent = find_extent(tensor)
            if extent and is_unwritten(extent):
                mapped[extent.mapping].append(tensor)
            elif tensor.numel():
                unmapped.append(tensor)
        self._page_snapshots = [_PageSnapshot(mapping, group) for mapping, group in mapped.items()]
        self._checksums = [(group, _compute_checksum(group)) for group in _partition(unmapped)]

    def _get_layouts(self) -> list[object]:
        tensors = self._tensors
        return [*map(Tensor.data_ptr, tensors), *map(Tensor.stride, tensors), *map(Tensor.numel, tensors)]

    def has_same_layouts(self) -> bool:
        return self._get_layouts() == self._layouts

    def has_same_values(self) -> bool:
        for group, checksum in self._checksums:
            # A comparison synchronizes, which is an error during graph capture.
            is_capturing = checksum.is_cuda and torch.cuda.is_current_stream_capturing()
            if not is_capturing and not torch.equal(_compute_checksum(group), checksum):
                return False
        return all(map(_PageSnapshot.is_current, self._page_snapshots))
