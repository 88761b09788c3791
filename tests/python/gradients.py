"""Arrays and kernels that the tests of gradients share."""

import numpy as np

import emberjit as ti
from support import AnyArray


def real(values, dtype=ti.f64):
    values = np.asarray(values, float)
    array = ti.ndarray(dtype, values.shape, needs_grad=True)
    array.from_numpy(values)
    return array


@ti.kernel
def square(x: AnyArray, y: AnyArray):
    for i in x:
        y[i] = x[i] * x[i]


@ti.kernel
def total(x: AnyArray, loss: AnyArray):
    for i in x:
        loss[None] += x[i]


@ti.kernel
def scale(x: AnyArray, y: AnyArray, factor: ti.f64):
    for i in x:
        y[i] = factor * x[i]
