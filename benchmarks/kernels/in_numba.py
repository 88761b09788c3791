"""Numba's kernels. A bare float is f64 in Numba, so every constant and scalar is made f32."""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from benchmarks.kernels import Launch

f32 = np.float32
Floats = NDArray[np.float32]
parallel = njit(parallel=True, fastmath=True)


@parallel
def mandelbrot(limit: int, steps: NDArray[np.int32]) -> None:
    spacing = f32(3.0 / steps.shape[0])
    for row in prange(steps.shape[0]):
        cy = f32(row) * spacing - f32(1.5)
        for column in range(steps.shape[1]):
            cx = f32(column) * spacing - f32(2.0)
            x = y = f32(0.0)
            count = 0
            while count < limit and x * x + y * y <= f32(4.0):
                x, y = x * x - y * y + cx, f32(2.0) * x * y + cy
                count += 1
            steps[row, column] = count


@njit(fastmath=True, error_model="numpy", inline="always")
def pull(dx: f32, dy: f32, dz: f32, mass: f32, softening: f32) -> tuple[f32, f32, f32]:
    inverse = f32(1.0) / np.sqrt(dx * dx + dy * dy + dz * dz + softening)
    weight = mass * inverse * inverse * inverse
    return dx * weight, dy * weight, dz * weight


@parallel
def nbody(position: Floats, mass: Floats, softening: float, acceleration: Floats) -> None:
    for i in prange(len(mass)):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        ax = ay = az = f32(0.0)
        for j in range(len(mass)):
            dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
            px, py, pz = pull(dx, dy, dz, mass[j], f32(softening))
            ax += px
            ay += py
            az += pz
        acceleration[i, 0], acceleration[i, 1], acceleration[i, 2] = ax, ay, az


@parallel
def nbody_planar(position: Floats, mass: Floats, softening: float, acceleration: Floats) -> None:
    for i in prange(len(mass)):
        x, y, z = position[0, i], position[1, i], position[2, i]
        ax = ay = az = f32(0.0)
        for j in range(len(mass)):
            dx, dy, dz = position[0, j] - x, position[1, j] - y, position[2, j] - z
            px, py, pz = pull(dx, dy, dz, mass[j], f32(softening))
            ax += px
            ay += py
            az += pz
        acceleration[0, i], acceleration[1, i], acceleration[2, i] = ax, ay, az


@parallel
def math_map(x: Floats, y: Floats) -> None:
    for i in prange(len(x)):
        value = x[i]
        y[i] = np.exp(-value) * np.sin(value) + np.log(value + f32(1.0))


# Serial, since Numba's parallel launch costs far more than a loop this short.
@njit(fastmath=True)
def launch(a: float, x: Floats, y: Floats) -> None:
    for i in range(len(x)):
        y[i] += f32(a) * x[i]


def bind(kernel: Any, arguments: tuple[Any, ...]) -> Launch:
    return Launch(kernel, arguments, arguments[-1].copy)


def sync() -> None:
    """A Numba call is finished when it returns."""
