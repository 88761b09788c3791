"""What the longer workloads must produce, in NumPy alone.

Each function takes the rows to check, then the workload's arguments, and gives those rows of its
outputs.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def diffuse(rows: Array, u: Array, _: Array) -> Array:
    """One explicit step of the heat equation, in any dimension. The border stays zero."""
    here = u[rows]
    around = u[rows - 1] + u[(rows + 1) % len(u)]
    for axis in range(1, u.ndim):
        around += np.roll(here, 1, axis) + np.roll(here, -1, axis)
    inner = (slice(None), *[slice(1, -1)] * (u.ndim - 1))
    result = np.zeros_like(here)
    result[inner] = (here + 0.1 * (around - 2 * u.ndim * here))[inner]
    result[(rows == 0) | (rows == len(u) - 1)] = 0
    return result


def mandelbrot(rows: Array, limit: int, steps: Array) -> Array:
    axis = np.arange(len(steps), dtype=np.float32) * np.float32(3 / len(steps))
    c = ((axis - 2) + 1j * (axis[rows, None] - 1.5)).ravel()
    z = np.zeros_like(c)
    counts = np.zeros(c.size, np.int32)
    live = np.arange(c.size)
    for _ in range(limit):
        z = z * z + c
        counts[live] += 1
        stays = z.real**2 + z.imag**2 <= 4
        z, c, live = z[stays], c[stays], live[stays]
    return counts.reshape(len(rows), -1)


def nbody(rows: Array, position: Array, mass: Array, softening: float, _: Array) -> Array:
    exact = position.T.astype(np.float64, order="C")

    def acceleration(i: int) -> Any:
        offset = exact - exact[:, i, None]
        square = (offset * offset).sum(axis=0) + softening
        return offset @ (mass / (square * np.sqrt(square)))

    return np.array([acceleration(i) for i in rows])


def mpm(
    rows: Array, dt: float, x: Array, v: Array, c: Array, j: Array, _: Array, mass: Array, *__: Any
) -> tuple[Array, ...]:
    """A step of MLS-MPM for a fluid in the unit box, with particles of unit mass."""
    cells, dim = len(mass), mass.ndim
    place = x.T.astype(np.float64, order="C") * cells
    base = (place - 0.5).astype(int)
    f = place - base
    spline = np.array([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])

    def nodes(which: Any) -> Any:
        """For each node near these particles: its index, its weight and the way to it."""
        for offset in itertools.product(range(3), repeat=dim):
            step = np.array(offset)[:, None]
            weight = np.prod([spline[o, axis, which] for axis, o in enumerate(offset)], axis=0)
            index = np.ravel_multi_index(tuple(base[:, which] + step), mass.shape)
            yield index, weight, (step - f[:, which]) / cells

    stress = -dt * 4 * 400 * (j - 1.0) * cells**2
    affine = np.ascontiguousarray(c.transpose(1, 2, 0)) + np.eye(dim)[..., None] * stress
    grid = np.zeros((dim + 1, mass.size))
    for index, weight, way in nodes(slice(None)):
        momentum = v.T + np.einsum("abp,bp->ap", affine, way)
        for plane, amount in zip(grid, [*momentum, 1]):
            plane += np.bincount(index, weight * amount, mass.size)

    speed = grid[:dim] / np.where(grid[dim] > 0, grid[dim], 1)
    speed[1] -= dt * 9.8
    cell = np.indices(mass.shape).reshape(dim, -1)
    speed[((cell < 3) & (speed < 0)) | ((cell > cells - 3) & (speed > 0))] = 0

    new_v, new_c = np.zeros((len(rows), dim)), np.zeros((len(rows), dim, dim))
    for index, weight, way in nodes(rows):
        share = speed[:, index] * weight
        new_v += share.T
        new_c += 4 * cells**2 * np.einsum("ap,bp->pab", share, way)
    return x[rows] + dt * new_v, new_v, new_c, j[rows] * (1 + dt * np.einsum("paa->p", new_c))


def svd(rows: Array, matrices: Array, *_: Array) -> tuple[Array, Array]:
    """The singular values and the nearest rotation, which no choice of signs affects."""
    u, sigma, vt = np.linalg.svd(matrices[rows].astype(np.float64))
    return sigma, u @ vt


def ray_march(rows: Array, limit: int, image: Array) -> Array:
    def distance(x: Array, y: Array, z: Array) -> Any:
        ball = np.sqrt((x + 1.1) ** 2 + y**2 + (z - 4) ** 2) - 1
        ring = np.hypot(np.hypot(x - 1.2, y) - 0.7, z - 3.5) - 0.25
        return np.minimum(np.minimum(ball, ring), y + 1 + 0.1 * np.sin(2 * x) * np.sin(2 * z))

    axis = (np.arange(len(image)) + 0.5) / len(image) - 0.5
    ray = np.array(np.broadcast_arrays(axis, -axis[rows, None], 0.8)).reshape(3, -1)
    ray /= np.linalg.norm(ray, axis=0)
    t = np.zeros(ray.shape[1])
    live = np.arange(t.size)
    for _ in range(limit):
        step = distance(*(ray[:, live] * t[live]))
        t[live] += step
        live = live[(step >= 1e-3) & (t[live] <= 20)]
    point = ray * t
    normal = np.array([distance(*(point + 0.01 * e[:, None])) for e in np.eye(3)])
    normal -= distance(*point)
    light = np.array([0.48, 0.8, -0.36]) @ normal / np.linalg.norm(normal, axis=0)
    return np.where(t <= 20, 0.1 + np.maximum(light, 0), 0).reshape(len(rows), -1)


def csr(rows: Array, start: Array, column: Array, value: Array, x: Array, _: Array) -> Array:
    spans = (slice(start[row], start[row + 1]) for row in rows)
    return np.array([value[span] @ x[column[span]] for span in spans])


def neighbours(rows: Array, cells: int, position: Array, *_: Array) -> Array:
    """How many particles lie within a cell's width of each, itself included."""
    planes = np.ascontiguousarray(position.T)
    squares = (((planes - planes[:, i, None]) ** 2).sum(axis=0) for i in rows)
    return np.array([np.count_nonzero(square < cells**-2) for square in squares])
