"""CuPy's cheapest launch: a RawKernel, with its arguments already converted."""

import cupy
import numpy as np

from benchmarks.kernels import Launch
from benchmarks.references import Array

SOURCE = """
extern "C" __global__ void saxpy(float a, const float *x, float *y, int length) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < length) y[i] += a * x[i];
}
"""
sync = cupy.cuda.runtime.deviceSynchronize


def bind_launch(a: float, x: Array, y: Array) -> Launch:
    arrays = cupy.asarray(x), cupy.asarray(y)
    arguments = (-(-len(x) // 256),), (256,), (np.float32(a), *arrays, np.int32(len(x)))
    return Launch(cupy.RawKernel(SOURCE, "saxpy"), arguments, arrays, cupy.asnumpy)
