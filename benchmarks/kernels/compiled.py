"""Builds the C and CUDA files of this folder, and binds their functions."""

import ctypes
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.kernels import BURST, Launch
from benchmarks.references import Array

HERE = Path(__file__).parent


def build(compiler: str, source: str, *flags: object) -> tuple[ctypes.CDLL, str]:
    """The library, and the compiler's version."""
    output = Path(os.environ["BENCHMARK_FOLDER"], "kernels.so")
    command = [compiler, "-O3", "-shared", "-o", output, HERE / source, *flags]
    subprocess.run(
        [*map(str, command), *os.environ.get("BENCHMARK_CFLAGS", "").split()], check=True
    )
    lines = subprocess.check_output([compiler, "--version"], text=True).splitlines()
    return ctypes.CDLL(str(output)), next((x for x in lines if "release" in x), lines[0])


def aligned_copy(values: Array) -> tuple[int, Array]:
    memory = np.empty(values.nbytes + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64 :][: values.nbytes].view(values.dtype)
    copy[:] = values.ravel()
    return copy.ctypes.data, copy.reshape(values.shape)


def bind(
    function: Any,
    *arguments: Any,
    place: Callable[[Array], tuple[int, Any]] = aligned_copy,
    read: Callable[[Any], Array] = np.asarray,
) -> Launch:
    """The function takes the arguments, then the length of the first array.

    `place` gives the address of a copy of an array, and the object that `read` takes.
    """
    own: list[Any] = []
    outputs = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            address, copy = place(argument)
            own.append(ctypes.c_void_p(address))
            outputs.append(copy)
        else:
            own.append(ctypes.c_float(argument) if isinstance(argument, float) else argument)
    length = next(len(argument) for argument in arguments if isinstance(argument, np.ndarray))
    return Launch(function, (*own, length), tuple(outputs), read)


def repeated(launch: Launch) -> Launch:
    """For a function whose last parameter is a number of launches, which hides Python's call."""
    return launch._replace(arguments=(*launch.arguments, BURST), repeats=BURST)
