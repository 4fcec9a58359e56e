"""Calls a built model on raw pointers, with the weights and a workspace of the current device."""

import ctypes
import mmap
import weakref
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from . import _abi
from ._compiler import Error

Handle = ctypes.c_void_p


class Stream(NamedTuple):
    handle: int  # a cudaStream_t
    is_capturing: bool


class _Workspaces:
    def __init__(self) -> None:
        self.idle: defaultdict[int, list[Handle]] = defaultdict(list)  # by device
        # A caller's graph may use its workspace at any time, so only captures on the same stream share it.
        self.captured: dict[tuple[int, int], Handle] = {}


# Models that differ only in their weights, as a network's blocks do, share a pool of workspaces.
_workspaces_by_build: weakref.WeakValueDictionary[tuple[Any, ...], _Workspaces] = (
    weakref.WeakValueDictionary()
)


def _create_handle(owner: object, create: Any, free: Any, *arguments: object) -> Handle:
    handle = Handle()
    create(*arguments, ctypes.byref(handle)).check()
    weakref.finalize(owner, free, handle).atexit = False  # a daemon thread may still be running then
    return handle


def _make_c_array(element_type: Any, values: list[int]) -> Any:
    return (element_type * len(values))(*values)


class Runner:
    def __init__(self, api: _abi.Api, threads: int, packed: mmap.mmap) -> None:
        self.threads = _abi.Threads(threads)
        self._api = api
        self._packed = packed
        self._has_devices = api.target != b"cpu"
        self._weights: dict[int, Handle] = {}  # by device
        self._workspaces = _workspaces_by_build.setdefault((ctypes.addressof(api), threads), _Workspaces())
        if not self._has_devices:
            self._get_weights(0)
        elif api.version < 3:
            raise Error(
                f"the pickled CUDA model has C API version {api.version}; expected 3 or later. "
                "Recompile it with diecast.compile"
            )

    def run(
        self, inputs: list[int], outputs: list[int], dimensions: list[int], stream: Stream | None = None
    ) -> None:
        """If `stream` is None, the pointers are in host memory."""
        device = self._get_current_device()
        tensors = (
            _make_c_array(Handle, inputs),
            _make_c_array(Handle, outputs),
            _make_c_array(ctypes.c_int, dimensions),
        )
        if stream and stream.is_capturing:
            workspace = self._get_capture_workspace(device, stream)
            self._api.enqueue(self._weights[device], workspace, *tensors, stream.handle).check()
            return
        weights = self._get_weights(device)
        workspace = self._acquire_workspace(device)
        try:
            if stream:
                self._api.replay(weights, workspace, *tensors, stream.handle).check()
            else:
                self._api.run(weights, workspace, *tensors).check()
        finally:
            self._workspaces.idle[device].append(workspace)

    def _get_current_device(self) -> int:
        if not self._has_devices:
            return 0
        device = ctypes.c_int()
        self._api.current_device(ctypes.byref(device)).check()
        return device.value

    def _get_weights(self, device: int) -> Handle:
        if device in self._weights:
            return self._weights[device]
        buffer = np.frombuffer(self._packed, np.uint8).ctypes.data, len(self._packed)
        try:
            weights = _create_handle(self, self._api.view_weights, self._api.free_weights, *buffer, False)
        except Error as error:
            raise Error(f"{error}. If the model was pickled, recompile it with diecast.compile") from None
        return self._weights.setdefault(device, weights)

    def _acquire_workspace(self, device: int) -> Handle:
        try:
            return self._workspaces.idle[device].pop()
        except IndexError:
            create, free = self._api.make_workspace, self._api.free_workspace
            return _create_handle(self._workspaces, create, free, self.threads, None, 0)

    def _get_capture_workspace(self, device: int, stream: Stream) -> Handle:
        key = device, stream.handle
        captured, idle = self._workspaces.captured, self._workspaces.idle[device]
        if device not in self._weights or not (key in captured or idle):
            raise Error("cannot allocate during CUDA graph capture; call the model once before the capture")
        if key not in captured:
            captured[key] = idle.pop()
        return captured[key]
