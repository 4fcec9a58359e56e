"""The Python package's CUDA path, with the simulator's two devices behind a mock of PyTorch."""

import contextlib
import ctypes
import json
import os
import sys
import types
import unittest
from unittest import mock

import numpy as np

import diecast
from diecast import _compiler

# The simulator's functions are part of the model's library, which hides them unless told otherwise.
os.environ["CXXFLAGS"] = "-O1 -fvisibility=default"

DESCRIPTION = {
    "architecture": "template_embedding",
    **{"templates": 2, "residues": {"max": 9}, "d_templ": 16, "n_att_head": 2},
}
RELAXED = 2  # a mode of capture that lets this test allocate, as PyTorch's own allocator can
Handle = ctypes.c_void_p
cuda = None  # the simulator


def make_inputs(residues, scale=1.0):
    random = np.random.default_rng(residues)
    return [
        random.standard_normal((1, 2, residues, 3), np.float32),
        np.float32(scale) * random.standard_normal((1, 2, residues, residues, 10), np.float32),
        np.arange(residues)[None],
    ]


def device(index):
    return types.SimpleNamespace(type="cuda", index=index)


class Tensor:
    """A tensor in the simulator's host-readable memory, which is never freed."""

    def __init__(self, values, on, offset=0):
        address = Handle()
        with Torch.cuda.device(on):
            assert cuda.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(offset + values.nbytes)) == 0
        memory = (ctypes.c_char * values.nbytes).from_address(address.value + offset)
        self.values = np.frombuffer(memory, values.dtype).reshape(values.shape)
        self.values[...] = values
        self.device, self.dtype, self.shape = on, values.dtype, values.shape

    def to(self, on, dtype):
        return self if (on, dtype) == (self.device, self.dtype) else Tensor(self.values.astype(dtype), on)

    def contiguous(self):
        return self

    def clone(self):
        return Tensor(self.values, self.device)

    def data_ptr(self):
        return self.values.ctypes.data


class Cuda:
    captured_stream = None

    @contextlib.contextmanager
    def device(self, on):
        before = ctypes.c_int()
        cuda.cudaGetDevice(ctypes.byref(before))
        assert cuda.cudaSetDevice(on.index) == 0
        try:
            yield
        finally:
            cuda.cudaSetDevice(before)

    def current_stream(self):
        return types.SimpleNamespace(cuda_stream=self.captured_stream or 0)

    def is_current_stream_capturing(self):
        return self.captured_stream is not None

    @contextlib.contextmanager
    def graph(self):
        """Yields a function that replays what is captured."""
        stream, graph, executable = Handle(), Handle(), Handle()
        cuda.cudaStreamCreateWithFlags(ctypes.byref(stream), 1)
        assert cuda.cudaStreamBeginCapture(stream, RELAXED) == 0
        self.captured_stream = stream.value
        try:
            yield lambda: cuda.cudaGraphLaunch(executable, None)
        finally:
            self.captured_stream = None
            assert cuda.cudaStreamEndCapture(stream, ctypes.byref(graph)) == 0
            cuda.cudaGraphInstantiateWithFlags(ctypes.byref(executable), graph, ctypes.c_ulonglong())


Torch = types.SimpleNamespace(
    Tensor=Tensor,
    cuda=Cuda(),
    float32=np.float32,
    int64=np.int64,
    as_tensor=lambda x: x,
    empty=lambda shape, dtype, device: Tensor(np.full(shape, np.nan, dtype), device),
)


def compile_for_simulator():
    """Returns the model, and sets `cuda` to its shared library."""
    global cuda
    printed = []

    def run_compiler(*arguments):
        printed.append(_compiler.run_compiler(*arguments))
        return printed[-1]

    with mock.patch("diecast._model.run_compiler", run_compiler):
        model = diecast.compile(DESCRIPTION, seed=1, target="cuda-sim", precision="f16")
    cuda = ctypes.CDLL(json.loads(printed[-1])["library"])
    model._on_cuda = True
    return model


@mock.patch.dict(sys.modules, torch=Torch)
class OnTheSimulator(unittest.TestCase):
    def setUp(self):
        self.model = compile_for_simulator()

    def test_runs_on_the_device_of_its_input_for_varying_sizes(self):
        for residues in (4, 4, 4, 9, 4, 4, 4, 9, 9):
            expected = self.model(*make_inputs(residues))
            actual = self.model(*(Tensor(x, device(1), offset=8) for x in make_inputs(residues)))
            self.assertEqual(actual.device, device(1))
            np.testing.assert_array_equal(actual.values, expected)
        self.assertEqual(set(self.model._runner._weights), {0, 1})
        self.assertFalse(np.array_equal(self.model(*make_inputs(9, 2)), expected))

    def test_reports_an_overflow_from_a_replay(self):
        for scale in (1, 1, 1e9, 1):
            with self.assertRaisesRegex(diecast.Error, "f16") if scale > 1 else contextlib.nullcontext():
                self.model(*(Tensor(x, device(0)) for x in make_inputs(5, scale)))

    def test_can_be_captured_after_one_call(self):
        inputs = [Tensor(x, device(0), offset=8 * (x.dtype == np.int64)) for x in make_inputs(5)]
        with self.assertRaisesRegex(diecast.Error, "call the model once"), Torch.cuda.graph():
            self.model(*inputs)
        self.model(*inputs)
        with Torch.cuda.graph() as replay:
            result = self.model(*inputs)
        self.assertTrue(np.isnan(result.values).all())
        inputs[1].values[...] *= 2
        self.assertEqual(replay(), 0)
        np.testing.assert_array_equal(result.values, self.model(*make_inputs(5, 2)))


if __name__ == "__main__":
    unittest.main()
