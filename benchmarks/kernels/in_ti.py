"""The kernels of emberjit and of gstaichi, which the worker imports under emberjit's name."""

from typing import Any

import numpy as np

import emberjit as ti
from benchmarks.kernels import Launch

ti.init(arch=ti.cpu)
sync = ti.sync

vec3 = ti.types.vector(3, ti.f32)
Floats = ti.types.NDArray[ti.f32, 1]
Planes = ti.types.NDArray[ti.f32, 2]
Vectors = ti.types.NDArray[vec3, 1]


@ti.kernel
def mandelbrot(limit: ti.i32, steps: ti.types.NDArray[ti.i32, 2]) -> None:
    spacing = 3.0 / steps.shape[0]
    for row, column in steps:
        cx = column * spacing - 2.0
        cy = row * spacing - 1.5
        x = 0.0
        y = 0.0
        count = 0
        while count < limit and x * x + y * y <= 4.0:
            x, y = x * x - y * y + cx, 2.0 * x * y + cy
            count += 1
        steps[row, column] = count


@ti.func
def pull(offset: vec3, mass: ti.f32, softening: ti.f32) -> vec3:
    inverse = ti.rsqrt(offset.norm_sqr() + softening)
    return offset * (mass * inverse * inverse * inverse)


@ti.kernel
def nbody(position: Vectors, mass: Floats, softening: ti.f32, acceleration: Vectors) -> None:
    for i in mass:
        here = position[i]
        total = vec3(0.0)
        for j in range(mass.shape[0]):
            total += pull(position[j] - here, mass[j], softening)
        acceleration[i] = total


@ti.kernel
def nbody_planar(position: Planes, mass: Floats, softening: ti.f32, acceleration: Planes) -> None:
    for i in mass:
        here = vec3(position[0, i], position[1, i], position[2, i])
        total = vec3(0.0)
        for j in range(mass.shape[0]):
            there = vec3(position[0, j], position[1, j], position[2, j])
            total += pull(there - here, mass[j], softening)
        for axis in ti.static(range(3)):
            acceleration[axis, i] = total[axis]


@ti.kernel
def math_map(x: Floats, y: Floats) -> None:
    for i in x:
        value = x[i]
        y[i] = ti.exp(-value) * ti.sin(value) + ti.log(value + 1.0)


@ti.kernel
def launch(a: ti.f32, x: Floats, y: Floats) -> None:
    for i in x:
        y[i] += a * x[i]


def to_ndarray(values: Any) -> Any:
    """Copies a NumPy array. A last axis of length 3 becomes a vector element."""
    if values.shape[-1] == 3:
        array = ti.ndarray(vec3, values.shape[:-1])
    else:
        array = ti.ndarray({"float32": ti.f32, "int32": ti.i32}[values.dtype.name], values.shape)
    array.from_numpy(values)
    return array


def bind(kernel: Any, arguments: tuple[Any, ...]) -> Launch:
    own = tuple(to_ndarray(a) if isinstance(a, np.ndarray) else a for a in arguments)
    return Launch(kernel, own, own[-1].to_numpy)
