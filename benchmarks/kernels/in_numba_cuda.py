"""Numba-CUDA's kernels: one thread for each element, on arrays that stay on the device."""

from typing import Any

import numpy as np
from numba import cuda
from numba.cuda import libdevice

from benchmarks.kernels import Launch
from benchmarks.kernels.numba_shared import ONE, TWO, ZERO, f32, helpers, particle_steps
from benchmarks.references import Array

# Numba-CUDA 0.30 looks this alias up at its first compile, and NumPy 2.5 no longer has it.
vars(np).setdefault("row_stack", np.vstack)

i32 = np.int32
sync = cuda.synchronize
kernel = cuda.jit(fastmath=True)
inline = cuda.jit(device=True, fastmath=True)
dot, mix, _ = helpers(inline)
BLOCKS = {1: (256,), 2: (32, 8)}  # by the number of axes, the last axis first


@kernel
def saxpy(a: f32, x: Array, y: Array) -> None:
    i = cuda.grid(1)
    if i < len(x):
        y[i] += a * x[i]


launch = saxpy


@kernel
def clear(values: Array) -> None:
    i = cuda.grid(1)
    if i < len(values):
        values[i] = ZERO


@kernel
def add_up(x: Array, result: Array) -> None:
    partials = cuda.shared.array(256, f32)
    thread, partial = cuda.threadIdx.x, ZERO
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        partial += x[i]
    partials[thread] = partial
    for half in (128, 64, 32, 16, 8, 4, 2, 1):
        cuda.syncthreads()
        if thread < half:
            partials[thread] += partials[thread + half]
    if thread == 0:
        cuda.atomic.add(result, 0, partials[0])


def bind_total(*arguments: Array) -> Launch:
    x, result = map(to_own, arguments)
    return in_turn(
        [(over(clear, 1), result), (over(add_up, min(x.size, 1 << 20)), x, result)], result
    )


@kernel
def stencil2d(u: Array, result: Array) -> None:
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        result[i, j] = u[i, j] + f32(0.1) * (around - f32(4) * u[i, j])


@kernel
def mandelbrot(limit: i32, steps: Array) -> None:
    column, row = cuda.grid(2)
    if row < steps.shape[0] and column < steps.shape[1]:
        spacing = f32(3) / f32(steps.shape[0])
        cx, cy = f32(column) * spacing - TWO, f32(row) * spacing - f32(1.5)
        x = y = ZERO
        count = i32(0)
        while count < limit and x * x + y * y <= f32(4):
            x, y = x * x - y * y + cx, TWO * x * y + cy
            count = i32(count + 1)
        steps[row, column] = count


@kernel
def nbody(position: Array, mass: Array, softening: f32, acceleration: Array) -> None:
    i = cuda.grid(1)
    if i < len(mass):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        pull = ZERO, ZERO, ZERO
        for j in range(len(mass)):
            offset = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
            inverse = libdevice.rsqrtf(dot(offset, offset) + softening)
            pull = mix(ONE, pull, mass[j] * inverse * inverse * inverse, offset)
        acceleration[i, 0], acceleration[i, 1], acceleration[i, 2] = pull


def bind_nbody(position: Array, mass: Array, *rest: Any) -> Launch:
    return bind(nbody, position, mass, *rest, shape=mass.shape)


@inline
def add(grid: Array, node: int, column: int, amount: f32) -> None:
    cuda.atomic.add(grid, (np.int64(node), column), amount)


scatter_particle, gather_particle = particle_steps(inline, add)


@kernel
def scatter(dt: f32, cells: i32, x: Array, v: Array, c: Array, j: Array, grid: Array) -> None:
    p = cuda.grid(1)
    if p < len(x):
        scatter_particle(p, dt, cells, x, v, c, j, grid)


@kernel
def update(dt: f32, cells: i32, grid: Array) -> None:
    node = cuda.grid(1)
    if node >= len(grid):
        return
    mass, place = grid[node, 3], (node // cells // cells, node // cells % cells, node % cells)
    for axis in range(3):
        speed = grid[node, axis] / mass if mass > ZERO else grid[node, axis]
        speed -= dt * f32(9.8) if axis == 1 else ZERO
        stops = (place[axis] < 3 and speed < ZERO) or (place[axis] > cells - 3 and speed > ZERO)
        grid[node, axis] = ZERO if stops else speed


@kernel
def gather(
    dt: f32, cells: i32, x: Array, j: Array, grid: Array,
    new_x: Array, new_v: Array, new_c: Array, new_j: Array,
) -> None:  # fmt: skip
    p = cuda.grid(1)
    if p < len(x):
        gather_particle(p, dt, cells, x, j, grid, new_x, new_v, new_c, new_j)


def bind_mpm3d(*arguments: Any) -> Launch:
    dt, x, v, c, j, *new = map(to_own, arguments[:5] + arguments[7:])
    mass, count = arguments[6], j.size
    cells, flat = i32(len(mass)), to_own(np.zeros(4 * mass.size, f32))
    grid = flat.reshape(mass.size, 4)
    steps = [
        (over(clear, flat.size), flat),
        (over(scatter, count), dt, cells, x, v, c, j, grid),
        (over(update, mass.size), dt, cells, grid),
        (over(gather, count), dt, cells, x, j, grid, *new),
    ]
    return in_turn(steps, *new)


def over(function: Any, *shape: int) -> Any:
    """The kernel, configured with a thread for each element of a shape."""
    block = BLOCKS[len(shape)]
    return function[tuple(-(-length // n) for length, n in zip(reversed(shape), block)), block]


def to_own(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return cuda.to_device(value)
    return f32(value) if isinstance(value, float) else i32(value)


def read(array: Any) -> Any:
    return array.copy_to_host()


def in_turn(steps: list[Any], *outputs: Any) -> Launch:
    def run() -> None:
        for function, *arguments in steps:
            function(*arguments)

    return Launch(run, (), outputs, read)


def bind(function: Any, *arguments: Any, shape: tuple[int, ...] = ()) -> Launch:
    own = tuple(map(to_own, arguments))
    return Launch(over(function, *(shape or own[-1].shape)), own, own, read)
