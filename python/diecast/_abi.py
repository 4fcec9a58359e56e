"""runtime/c_api.h, for ctypes."""

from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p

from ._compiler import Error


class Status(Structure):
    _fields_ = [("code", c_int), ("message", c_char_p)]

    def check(self) -> None:
        if self.code:
            raise Error(self.message.decode())


class Count(Structure):
    _fields_ = [("name", c_char_p), ("bound", c_int)]


class Tensor(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("rank", c_int),
        ("shape", c_int64 * 8),
        ("count", c_int * 8),
    ]


class Threads(Structure):
    _fields_ = [("count", c_int), ("launch", c_void_p), ("pool", c_void_p), ("after_step", c_void_p)]


class Api(Structure):
    """Calls through CFUNCTYPE release the GIL."""

    _fields_ = [
        ("version", c_int),
        ("name", c_char_p),
        ("target", c_char_p),
        ("precision", c_char_p),
        ("input_count", c_int),
        ("output_count", c_int),
        ("count_count", c_int),
        ("inputs", POINTER(Tensor)),
        ("outputs", POINTER(Tensor)),
        ("counts", POINTER(Count)),
        ("load_weights", CFUNCTYPE(Status, c_char_p, c_int, c_void_p)),
        ("view_weights", CFUNCTYPE(Status, c_void_p, c_size_t, c_int, c_void_p)),
        ("free_weights", CFUNCTYPE(None, c_void_p)),
        ("workspace_bytes", CFUNCTYPE(c_size_t, c_int)),
        ("make_workspace", CFUNCTYPE(Status, Threads, c_void_p, c_size_t, c_void_p)),
        ("free_workspace", CFUNCTYPE(None, c_void_p)),
        ("run", CFUNCTYPE(Status, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("enqueue", CFUNCTYPE(Status, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("wait", CFUNCTYPE(Status, c_void_p, c_void_p)),
        ("label_count", c_int),
        ("labels", POINTER(c_char_p)),
        ("preprocess", CFUNCTYPE(Status, c_void_p, c_int, c_int, c_void_p)),
        ("replay", CFUNCTYPE(Status, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("current_device", CFUNCTYPE(Status, c_void_p)),
    ]
