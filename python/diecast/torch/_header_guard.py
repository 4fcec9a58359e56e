"""Tells quickly that no dict, class or tensor layout has changed, by comparing the objects' raw headers.

A run evicts these objects from the CPU's caches. Visiting them one by one then takes over a millisecond for a
small ViT, whereas one gather overlaps the cache misses. A difference only triggers the full comparison.
"""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_WORD_SIZE = 8
# Word offsets.
_TYPE_POINTER = 1  # in a PyObject
_DICT_VERSION = 3  # in a PyDictObject (PEP 509)
_TENSOR_IMPL_POINTER = 2  # in a tensor's PyObject
_TENSOR_IMPL_FIELDS = range(2, 21)  # in a TensorImpl: storage, sizes, strides and offset, after the refcounts

# Index i is the word at address 8 * (i + 1). The array has no name, since printing it would crash.
_read_words = np.frombuffer(memoryview((ctypes.c_char * (1 << 57)).from_address(_WORD_SIZE)), np.int64).take


def _get_indices(addresses: Iterable[int], offsets: Sequence[int]) -> NDArray[np.int64]:
    return np.add.outer(np.fromiter(addresses, np.int64) // _WORD_SIZE - 1, offsets).ravel()


class HeaderGuard:
    def __init__(
        self, dicts: Sequence[dict[Any, Any]], instances: Sequence[object], tensors: Sequence[Tensor]
    ) -> None:
        self._referents = dicts, instances, tensors
        self._object_indices = np.concatenate(
            [
                _get_indices(map(id, dicts), [_DICT_VERSION]),
                _get_indices(map(id, instances), [_TYPE_POINTER]),
                _get_indices(map(id, tensors), [_TENSOR_IMPL_POINTER]),
            ]
        )
        self._impl_indices = _get_indices((tensor._cdata for tensor in tensors), _TENSOR_IMPL_FIELDS)
        self._object_words = _read_words(self._object_indices).tobytes()
        self._impl_words = _read_words(self._impl_indices).tobytes()

    def is_unchanged(self) -> bool:
        # The first comparison shows that each TensorImpl is still alive.
        return (
            _read_words(self._object_indices).tobytes() == self._object_words
            and _read_words(self._impl_indices).tobytes() == self._impl_words
        )


@functools.cache
def is_header_guard_supported() -> bool:
    """Checks the offsets against this interpreter and this PyTorch. Dict versions end with Python 3.12."""
    if sys.implementation.name != "cpython" or sys.version_info >= (3, 13):
        return False
    dictionary, tensor = {"key": 0}, torch.zeros(3, 3, 3, 3, device="cpu")
    if _read_words(_get_indices([id(tensor)], [_TENSOR_IMPL_POINTER]))[0] != tensor._cdata:
        return False
    modifications: tuple[Callable[[], None], ...] = (
        lambda: dictionary.update(key=1),
        lambda: setattr(tensor, "data", tensor.clone()),
        lambda: setattr(tensor, "data", tensor.transpose(2, 3)),
        lambda: setattr(tensor, "data", tensor[:2]),
        lambda: setattr(tensor, "data", tensor.as_strided(tensor.shape, tensor.stride(), 1)),
    )
    for modify in modifications:
        guard = HeaderGuard([dictionary], [], [tensor])
        modify()
        if guard.is_unchanged():
            return False
    return True
