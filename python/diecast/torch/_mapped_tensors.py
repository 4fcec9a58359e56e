"""CPU tensors in private mappings of temporary files.

Such a tensor occupies no memory until PyTorch reads it. A write by any route makes the kernel replace the
file's page with an anonymous one, which /proc/self/pagemap shows.
"""

import copy
import ctypes
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

# Flags in the most significant byte of a little-endian, 8-byte pagemap entry.
_PRESENT_OR_SWAPPED = 0xC0
_FILE_BACKED = 0x20


class Mapping(mmap.mmap):
    address: int
    free_count = 0  # of storages; `share_memory_` frees one while its tensor lives on

    def read_page_table(self, pages: range) -> bytes:
        """Where /proc/self/pagemap is unreadable, every page appears to have been written."""
        try:
            descriptor = os.open("/proc/self/pagemap", os.O_RDONLY)  # reopened, in case of a fork
        except OSError:
            return bytes([_PRESENT_OR_SWAPPED]) * 8 * len(pages)
        try:
            return os.pread(descriptor, 8 * len(pages), 8 * (self.address // mmap.PAGESIZE + pages.start))
        finally:
            os.close(descriptor)

    def release_pages(self, pages: range) -> None:
        """Frees the memory of `pages`, which revert to the file's contents."""
        self.madvise(mmap.MADV_DONTNEED, pages.start * mmap.PAGESIZE, len(pages) * mmap.PAGESIZE)


def find_written_pages(page_table: bytes) -> NDArray[np.bool_]:
    flags = np.frombuffer(page_table, np.uint8)[7::8]
    is_written: NDArray[np.bool_] = (flags & _PRESENT_OR_SWAPPED != 0) & (flags & _FILE_BACKED == 0)
    return is_written


class Extent(NamedTuple):
    mapping: Mapping
    pages: range


# By the address of a storage. An entry is removed when its storage is freed.
_extents: dict[int, Extent] = {}
_unpickled_storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def is_dense(tensor: Tensor) -> bool:
    """False for sparse, quantized, meta and lazy tensors, and for tensor subclasses."""
    is_base_class = type(tensor) in (Tensor, nn.Parameter)
    return is_base_class and tensor.layout == torch.strided and not tensor.is_quantized and not tensor.is_meta


def find_extent(tensor: Tensor) -> Extent | None:
    return _extents.get(tensor.untyped_storage().data_ptr()) if tensor.is_cpu else None


def _free_extent(address: int) -> None:
    mapping, pages = _extents.pop(address)
    mapping.release_pages(pages)
    mapping.free_count += 1


def _map_copies(tensors: Sequence[Tensor], dtype: torch.dtype | None) -> list[Tensor]:
    """Copies non-empty tensors into one file, each on its own pages. Preserves their memory format."""
    if not tensors:
        return []
    layouts = []
    with tempfile.TemporaryFile() as file:
        for tensor in tensors:
            new_dtype = dtype if dtype and tensor.is_floating_point() else tensor.dtype
            layout = torch.empty_like(tensor, device="meta", dtype=new_dtype)
            axes = sorted(range(tensor.ndim), key=layout.stride, reverse=True)
            data = (
                tensor.detach().permute(axes).to("cpu", new_dtype).resolve_conj().resolve_neg().contiguous()
            )
            layouts.append((file.tell(), layout))
            file.write((ctypes.c_char * data.nbytes).from_address(data.data_ptr()))
            file.write(bytes(-data.nbytes % mmap.PAGESIZE))
        file.flush()
        mapping = Mapping(file.fileno(), 0, access=mmap.ACCESS_COPY)
    release_memory(tensors)
    mapping.address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))

    copies = []
    for offset, layout in layouts:
        buffer = memoryview(mapping)[offset : offset + layout.nbytes]
        pages = range(offset // mmap.PAGESIZE, -(-(offset + layout.nbytes) // mmap.PAGESIZE))
        _extents[mapping.address + offset] = Extent(mapping, pages)
        weakref.finalize(buffer, _free_extent, mapping.address + offset).atexit = False
        storage = torch.frombuffer(buffer, dtype=torch.uint8).untyped_storage()
        empty = torch.empty(0, dtype=layout.dtype, device="cpu")
        copies.append(empty.set_(storage, 0, layout.shape, layout.stride()))
    return copies


@torch.inference_mode(False)
def copy_to_file(tensors: Sequence[Tensor], cpu_dtype: torch.dtype | None = None) -> dict[int, Tensor]:
    """Returns a copy of each tensor, by the tensor's id.

    With `cpu_dtype`, all copies are on the CPU, and floating-point ones have that dtype. Otherwise a tensor
    on another device is cloned there.
    """
    mappable = [each for each in tensors if is_dense(each) and each.numel() and (each.is_cpu or cpu_dtype)]
    mapped = dict(zip(map(id, mappable), _map_copies(mappable, cpu_dtype), strict=True))
    copies = {}
    for tensor in tensors:
        if not is_dense(tensor):
            copies[id(tensor)] = copy.deepcopy(tensor)
            continue
        data = (
            mapped[id(tensor)]
            if id(tensor) in mapped
            else tensor.detach().to("cpu" if cpu_dtype else None, copy=True)
        )
        if isinstance(tensor, nn.Parameter):
            data = nn.Parameter(data, tensor.requires_grad)
        vars(data).update(vars(tensor))
        copies[id(tensor)] = data
    return copies


def is_unwritten(extent: Extent | None) -> bool:
    return extent is not None and not find_written_pages(extent.mapping.read_page_table(extent.pages)).any()


def release_memory(tensors: Iterable[Tensor]) -> None:
    """Evicts the mapped tensors that still equal their file."""
    for extent in map(find_extent, tensors):
        if extent and is_unwritten(extent):
            extent.mapping.release_pages(extent.pages)


def mark_unpickled(tensors: Iterable[Tensor]) -> None:
    """Records that PyTorch owns their memory, although `torch.load` makes it non-resizable."""
    _unpickled_storages.update(tensor.untyped_storage() for tensor in tensors if is_dense(tensor))


def _has_aliases(tensor: Tensor) -> bool:
    storage = tensor.untyped_storage()
    # A storage that is not resizable may belong to another library, as with `torch.from_numpy`.
    is_owned = storage.resizable() or storage in _unpickled_storages or find_extent(tensor) is not None
    # `tensor` and `storage` each hold one reference.
    return not is_owned or storage.is_shared() or torch._C._storage_Use_Count(storage._cdata) > 2


def move_to_file(tensors: Sequence[Tensor]) -> None:
    """Moves new and modified CPU tensors into a mapping in place, unless an alias would be disconnected."""
    movable = [
        tensor
        for tensor in tensors
        if tensor.is_cpu
        and tensor.is_leaf
        and tensor.numel()
        and not is_unwritten(find_extent(tensor))
        and not _has_aliases(tensor)
    ]
    for is_inference in (False, True):
        group = [tensor for tensor in movable if tensor.is_inference() == is_inference]
        with torch.inference_mode(is_inference):
            for tensor, data in zip(group, _map_copies(group, None), strict=True):
                tensor.data = data
