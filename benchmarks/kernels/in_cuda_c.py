"""The same kernels in CUDA C, built by `nvcc -O3` for this device."""

import ctypes
import weakref
from typing import Any

import numpy as np

from benchmarks.kernels import Launch, compiled
from benchmarks.references import Array

library, VERSION = compiled.build("nvcc", "kernels.cu", "-arch=native", "-Xcompiler=-fPIC", "-ldl")
library.upload.restype = ctypes.c_void_p
sync = library.synchronize
copy, saxpy, total, stencil2d = library.copy, library.saxpy, library.total, library.stencil2d
mandelbrot, nbody = library.mandelbrot, library.nbody


class DeviceArray:
    def __init__(self, values: Array) -> None:
        self.shape, self.dtype = values.shape, values.dtype
        self.address = ctypes.c_void_p(library.upload(*span(np.ascontiguousarray(values))))
        weakref.finalize(self, library.release, self.address).atexit = False

    def read(self) -> Array:
        values = np.empty(self.shape, self.dtype)
        library.download(self.address, *span(values))
        return values


def span(values: Array) -> tuple[Any, ...]:
    return values.ctypes, ctypes.c_size_t(values.nbytes)


def place(values: Array) -> tuple[Any, DeviceArray]:
    array = DeviceArray(values)
    return array.address.value, array


def bind(function: Any, *arguments: Any) -> Launch:
    return compiled.bind(function, *arguments, place=place, read=DeviceArray.read)


def bind_mpm3d(dt: float, *arrays: Array) -> Launch:
    return bind(library.mpm3d, dt, len(arrays[5]), *arrays)


def bind_launch(*arguments: Any) -> Launch:
    return compiled.repeated(bind(library.launch, *arguments))
