"""The controls of the driver's test double, and a stand-in for another library's device array."""

import collections
import contextlib
import ctypes
import math
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint64, c_void_p

import numpy as np

LEGACY_STREAM = 1


class DriverError(Exception):
    def __init__(self, function, code):
        super().__init__(f"{function} gave {code}")
        self.code = code


class Double:
    """Loads the double. After that, any `dlopen("libcuda.so.1")` in this process finds it."""

    def __init__(self, path):
        self.library = library = ctypes.CDLL(str(path))
        library.cuda_double_variable.restype = POINTER(c_int64)
        library.cuda_double_calls.restype = c_int64
        library.cuda_double_live.restype = c_char_p
        library.cuda_double_take_violations.restype = c_char_p

    def _variable(self, name):
        if not (found := self.library.cuda_double_variable(name.encode())):
            raise KeyError(name)
        return found.contents

    def __getitem__(self, name):
        return self._variable(name).value

    def __setitem__(self, name, value):
        self._variable(name).value = value

    @contextlib.contextmanager
    def configured(self, **settings):
        before = {name: self[name] for name in settings}
        for name, value in settings.items():
            self[name] = value
        try:
            yield
        finally:
            for name, value in before.items():
                self[name] = value

    def fail(self, function, code, nth=1):
        """Makes the `nth` call from now give `code`."""
        self.library.cuda_double_fail(function.encode(), c_int64(nth), code)

    def calls(self, function):
        return self.library.cuda_double_calls(function.encode())

    def live(self):
        """Counts what has not been released, by kind."""
        return collections.Counter(self.library.cuda_double_live().decode().split()[::2])

    def take_violations(self):
        return self.library.cuda_double_take_violations().decode(errors="replace").splitlines()

    def recover(self):
        """Runs all queued work, then clears sticky errors and failures not yet injected."""
        self.library.cuda_double_recover()

    def call(self, function, *arguments):
        """Calls the driver. Python's integers are passed at 64 bits."""
        wide = [c_uint64(each) if isinstance(each, int) else each for each in arguments]
        if code := getattr(self.library, function)(*wide):
            raise DriverError(function, code)

    def create(self, function, *arguments):
        """Calls a function whose first parameter receives a handle or an address."""
        made = c_uint64()
        self.call(function, byref(made), *arguments)
        return made.value

    @contextlib.contextmanager
    def context(self, device=0):
        """Makes the primary context current for a while. Someone else must keep it retained."""
        self.call("cuCtxPushCurrent_v2", self.create("cuDevicePrimaryCtxRetain", device))
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent_v2", None)
            self.call("cuDevicePrimaryCtxRelease_v2", device)


class _Managed(ctypes.Structure):
    """DLManagedTensor, flattened."""

    _fields_ = (
        ("data", c_void_p),
        ("device", c_int * 2),
        ("ndim", c_int),
        ("dtype", c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_size_t),
        ("manager", c_void_p),
        ("deleter", c_void_p),
    )


_exported = {}
_delete = ctypes.CFUNCTYPE(None, c_void_p)(lambda address: _exported.pop(address) and None)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_is_named = ctypes.PYFUNCTYPE(c_int, c_void_p, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, c_void_p, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_CAPSULE_NAME = b"dltensor"


@ctypes.PYFUNCTYPE(None, c_void_p)
def _destroy_capsule(capsule):
    if _is_named(capsule, _CAPSULE_NAME):  # else a consumer took it, and calls the deleter
        _delete(_pointer_of(capsule, _CAPSULE_NAME))


class DeviceArray:
    """A row-major array whose work is queued on a non-blocking stream of its own.

    Its upload is still queued when it is made, so a consumer that does not join the stream reads
    garbage. `get` waits for that stream alone.
    """

    def __init__(self, double, values, device=0):
        values = np.asarray(values, order="C")
        self.double, self.device = double, device
        self.shape, self.dtype, self.nbytes = values.shape, values.dtype, values.nbytes
        double.call("cuInit", 0)
        double.create("cuDevicePrimaryCtxRetain", device)
        with double.context(device):
            self.stream = double.create("cuStreamCreate", 1)
            self.pointer = double.create("cuMemAlloc_v2", self.nbytes) if self.nbytes else 0
        self.set(values)

    def __del__(self):
        with contextlib.suppress(DriverError), self.double.context(self.device):
            self.double.call("cuMemFree_v2", self.pointer)
            self.double.call("cuStreamDestroy_v2", self.stream)
        self.double.library.cuDevicePrimaryCtxRelease_v2(self.device)

    def _copy(self, to, source):
        with self.double.context(self.device):
            self.double.call("cuMemcpyAsync", to, source, self.nbytes, self.stream)

    def set(self, values):
        values = np.array(np.broadcast_to(values, self.shape), self.dtype, order="C")
        self._copy(self.pointer, values.ctypes.data)

    def get(self):
        values = np.empty(self.shape, self.dtype)
        self._copy(values.ctypes.data, self.pointer)
        return values

    @property
    def exports(self):
        """How many of its DLPack tensors have not had their deleter called."""
        return sum(owner is self for owner, _ in _exported.values())

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.pointer, False),
            "strides": None,
            "stream": self.stream,
        }

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if stream == 0:
            raise ValueError("DLPack does not allow stream 0")
        if stream != -1:
            with self.double.context(self.device):
                event = self.double.create("cuEventCreate", 2)
                self.double.call("cuEventRecord", event, self.stream)
                self.double.call("cuStreamWaitEvent", stream or LEGACY_STREAM, event, 0)
                self.double.call("cuEventDestroy_v2", event)
        ndim = len(self.shape)
        managed = _Managed(
            self.pointer,
            self.__dlpack_device__(),
            ndim,
            ({"i": 0, "u": 1, "f": 2, "b": 6}[self.dtype.kind], 8 * self.dtype.itemsize, 1, 0),
            (c_int64 * ndim)(*self.shape),
            (c_int64 * ndim)(*(math.prod(self.shape[axis + 1 :]) for axis in range(ndim))),
            deleter=ctypes.cast(_delete, c_void_p),
        )
        _exported[ctypes.addressof(managed)] = self, managed
        return _new_capsule(ctypes.addressof(managed), _CAPSULE_NAME, _destroy_capsule)
