"""Numba-CUDA's kernels: one thread for each element, on arrays that stay on the device."""

from typing import Any

import numpy as np
from numba import cuda
from numba.cuda import libdevice

from benchmarks.kernels import Launch, tuples
from benchmarks.kernels.tuples import ONE, TWO, ZERO, f32
from benchmarks.references import Array

# Numba-CUDA 0.30 looks this alias up at its first compile, and NumPy 2.5 no longer has it.
vars(np).setdefault("row_stack", np.vstack)

i32 = np.int32
sync = cuda.synchronize
kernel = cuda.jit(fastmath=True)
dot, mix, locate = map(
    cuda.jit(device=True, fastmath=True), (tuples.dot, tuples.mix, tuples.locate)
)
BLOCKS = {1: (256,), 2: (32, 8), 3: (32, 4, 2)}  # by the number of axes, the last axis first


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
        [(over(clear, 1), result), (over(add_up, min(len(x), 1 << 20)), x, result)], result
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


@kernel
def scatter(dt: f32, x: Array, v: Array, c: Array, j: Array, grid: Array) -> None:
    """A node of the grid holds its momentum and then its mass."""
    p = cuda.grid(1)
    if p >= len(x):
        return
    scale = f32(len(grid))
    dx = ONE / scale
    bx, fx, wx = locate(x[p, 0] * scale)
    by, fy, wy = locate(x[p, 1] * scale)
    bz, fz, wz = locate(x[p, 2] * scale)
    stress = -dt * f32(4 * 400) * (j[p] - ONE) * scale * scale
    ax = c[p, 0, 0] + stress, c[p, 0, 1], c[p, 0, 2]
    ay = c[p, 1, 0], c[p, 1, 1] + stress, c[p, 1, 2]
    az = c[p, 2, 0], c[p, 2, 1], c[p, 2, 2] + stress
    vx, vy, vz = v[p, 0], v[p, 1], v[p, 2]
    for a in range(3):
        for b in range(3):
            for d in range(3):
                weight = wx[a] * wy[b] * wz[d]
                way = (f32(a) - fx) * dx, (f32(b) - fy) * dx, (f32(d) - fz) * dx
                cuda.atomic.add(grid, (bx + a, by + b, bz + d, 0), weight * (vx + dot(ax, way)))
                cuda.atomic.add(grid, (bx + a, by + b, bz + d, 1), weight * (vy + dot(ay, way)))
                cuda.atomic.add(grid, (bx + a, by + b, bz + d, 2), weight * (vz + dot(az, way)))
                cuda.atomic.add(grid, (bx + a, by + b, bz + d, 3), weight)


@kernel
def update(dt: f32, grid: Array) -> None:
    k, j, i = cuda.grid(3)
    if max(i, j, k) >= len(grid):
        return
    mass = grid[i, j, k, 3]
    for axis in range(3):
        speed, cell = grid[i, j, k, axis], (i, j, k)[axis]
        speed = speed / mass if mass > ZERO else speed
        speed -= dt * f32(9.8) if axis == 1 else ZERO
        stops = (cell < 3 and speed < ZERO) or (cell > len(grid) - 3 and speed > ZERO)
        grid[i, j, k, axis] = ZERO if stops else speed


@kernel
def gather(
    dt: f32, x: Array, j: Array, grid: Array, new_x: Array, new_v: Array, new_c: Array, new_j: Array
) -> None:
    p = cuda.grid(1)
    if p >= len(x):
        return
    scale = f32(len(grid))
    bx, fx, wx = locate(x[p, 0] * scale)
    by, fy, wy = locate(x[p, 1] * scale)
    bz, fz, wz = locate(x[p, 2] * scale)
    speed = gx = gy = gz = (ZERO, ZERO, ZERO)  # and the columns of its gradient
    for a in range(3):
        for b in range(3):
            for d in range(3):
                weight, node = wx[a] * wy[b] * wz[d], grid[bx + a, by + b, bz + d]
                there = node[0], node[1], node[2]
                speed = mix(ONE, speed, weight, there)
                gx = mix(ONE, gx, weight * (f32(a) - fx), there)
                gy = mix(ONE, gy, weight * (f32(b) - fy), there)
                gz = mix(ONE, gz, weight * (f32(d) - fz), there)
    k = f32(4) * scale
    for axis in range(3):
        new_x[p, axis], new_v[p, axis] = x[p, axis] + dt * speed[axis], speed[axis]
        new_c[p, axis, 0], new_c[p, axis, 1] = k * gx[axis], k * gy[axis]
        new_c[p, axis, 2] = k * gz[axis]
    new_j[p] = j[p] * (ONE + dt * k * (gx[0] + gy[1] + gz[2]))


def bind_mpm3d(*arguments: Any) -> Launch:
    dt, x, v, c, j, _, mass, *new = map(to_own, arguments)
    flat = to_own(np.zeros(4 * mass.size, f32))
    grid = flat.reshape(*mass.shape, 4)
    steps = [
        (over(clear, flat.size), flat),
        (over(scatter, len(x)), dt, x, v, c, j, grid),
        (over(update, *mass.shape), dt, grid),
        (over(gather, len(x)), dt, x, j, grid, *new),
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
