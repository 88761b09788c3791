"""What each kernel is given and what it must produce, in NumPy alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arguments = tuple[Any, ...]


@dataclass(frozen=True)
class Workload:
    arguments: Callable[[int], Arguments]  # for a size; the kernel writes the last one
    reference: Callable[..., Array]  # from the arguments, what the last one holds after one call
    outliers: float = 0.0  # the share of elements that may differ from the reference


def check(result: Array, expected: Array, outliers: float = 0.0) -> None:
    """Raises unless the result is within f32 rounding of what was expected."""
    if result.shape != expected.shape:
        raise ValueError(f"the result has shape {result.shape}, but NumPy's has {expected.shape}")
    wrong = ~np.isclose(result, expected, rtol=1e-4, atol=1e-4 * np.abs(expected).mean())
    if wrong.mean() > outliers:
        raise ValueError(f"{wrong.sum()} of {wrong.size} elements differ from NumPy's")


def uniform(low: float, high: float, *shape: int) -> Array:
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def mandelbrot(limit: int, steps: Array) -> Array:
    axis = np.arange(len(steps), dtype=np.float32) * np.float32(3 / len(steps))
    c = ((axis - 2) + 1j * (axis[:, None] - 1.5)).ravel()
    z = np.zeros_like(c)
    counts = np.zeros(c.size, np.int32)
    live = np.arange(c.size)
    for _ in range(limit):
        z = z * z + c
        counts[live] += 1
        stays = z.real**2 + z.imag**2 <= 4
        z, c, live = z[stays], c[stays], live[stays]
    return counts.reshape(steps.shape)


def bodies(count: int) -> Arguments:
    position = uniform(-1, 1, count, 3)
    return position, uniform(0.5, 1.5, count), 0.01, np.zeros_like(position)


def planar_bodies(count: int) -> Arguments:
    position, mass, softening, acceleration = bodies(count)
    return position.T.copy(), mass, softening, acceleration.T.copy()


def nbody_planar(position: Array, mass: Array, softening: float, _: Array) -> Array:
    exact = np.ascontiguousarray(position, np.float64)
    acceleration = np.empty_like(exact)
    for i in range(len(mass)):
        offset = exact - exact[:, i, None]
        square = (offset * offset).sum(axis=0) + softening
        acceleration[:, i] = offset @ (mass / (square * np.sqrt(square)))
    return acceleration


WORKLOADS = {
    # Rounding decides when a point near the edge of the set escapes.
    "mandelbrot": Workload(lambda n: (256, np.zeros((n, n), np.int32)), mandelbrot, outliers=0.005),
    "nbody": Workload(bodies, lambda position, *rest: nbody_planar(position.T, *rest).T),
    "nbody_planar": Workload(planar_bodies, nbody_planar),
    "math_map": Workload(
        lambda n: (uniform(0, 10, n), np.zeros(n, np.float32)),
        lambda x, _: np.exp(-x) * np.sin(x) + np.log(x + 1),
    ),
    "launch": Workload(
        lambda n: (0.5, uniform(0, 1, n), np.ones(n, np.float32)), lambda a, x, y: y + a * x
    ),
}
