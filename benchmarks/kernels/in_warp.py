"""Warp's kernels. On a CPU, Warp runs a launch on one thread, where an atomic is a plain add."""

from collections.abc import Callable
from typing import Any

import numpy as np
import warp as wp

from benchmarks.kernels import Launch, element_shape
from benchmarks.programs import MANY_IN_WARP, MEMBERS, TICK_IN_WARP, load_many, load_tick

wp.config.enable_backward = False
wp.set_device("cpu")
sync = wp.synchronize
kernel = wp.kernel(module="unique")  # or the first launch would compile every kernel of this file

Floats, Ints, Vectors = wp.array[float], wp.array[int], wp.array[wp.vec3]
Matrices, Plane, Volume = wp.array[wp.mat33], wp.array2d[float], wp.array3d[float]
ELEMENTS = {(2,): wp.vec2, (3,): wp.vec3, (2, 2): wp.mat22, (3, 3): wp.mat33}


@kernel
def saxpy(a: float, x: Floats, y: Floats) -> None:
    i = wp.tid()
    y[i] = y[i] + a * x[i]


launch = saxpy


def bind_total(*arguments: Any) -> Launch:
    return bind_steps(lambda x, result: wp.utils.array_sum(x, out=result), arguments)


@kernel
def stencil3d(u: Volume, result: Volume) -> None:
    a, b, c = wp.tid()
    i, j, k = a + 1, b + 1, c + 1
    around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
    around += u[i, j, k - 1] + u[i, j, k + 1]
    result[i, j, k] = u[i, j, k] + 0.1 * (around - 6.0 * u[i, j, k])


def bind_stencil3d(u: Any, result: Any) -> Launch:
    return bind(stencil3d, u, result, dim=[length - 2 for length in u.shape])


@kernel
def mandelbrot(limit: int, steps: wp.array2d[int]) -> None:
    row, column = wp.tid()
    spacing = 3.0 / float(steps.shape[0])
    c = wp.vec2(float(column) * spacing - 2.0, float(row) * spacing - 1.5)
    z = wp.vec2(0.0)
    count = int(0)  # noqa: UP018  (Warp's way to declare a variable)
    while count < limit and wp.length_sq(z) <= 4.0:
        z = wp.vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c
        count += 1
    steps[row, column] = count


@kernel
def nbody(position: Vectors, mass: Floats, softening: float, acceleration: Vectors) -> None:
    i = wp.tid()
    here = position[i]
    pull = wp.vec3(0.0)
    for j in range(mass.shape[0]):
        offset = position[j] - here
        inverse = 1.0 / wp.sqrt(wp.length_sq(offset) + softening)
        pull += offset * (mass[j] * inverse * inverse * inverse)
    acceleration[i] = pull


@kernel
def math_map(x: Floats, y: Floats) -> None:
    i = wp.tid()
    y[i] = wp.exp(-x[i]) * wp.sin(x[i]) + wp.log(x[i] + 1.0)


def bind_mpm2d(dt: float, *arrays: Any) -> Launch:
    """The kernels are made for the dimension, and see the grid as one row of nodes."""
    cells, dim = len(arrays[5]), arrays[5].ndim
    vector, matrix = ELEMENTS[dim,], ELEMENTS[dim, dim]
    vectors, matrices, near = wp.array[vector], wp.array[matrix], 3**dim

    @wp.func
    def nearby(place: vector, k: int) -> tuple[int, float, vector]:
        """The kth node near a place, its weight, and the way to it."""
        node, weight, way, digits = 0, 1.0, vector(), k
        for axis in range(dim):
            cell = int(place[axis] - 0.5) + digits % 3
            way[axis] = float(cell) - place[axis]
            gap = wp.abs(way[axis])
            weight *= wp.where(digits % 3 == 1, 0.75 - gap * gap, 0.5 * (1.5 - gap) * (1.5 - gap))
            node = node * cells + cell
            digits = digits // 3
        return node, weight, way

    @kernel
    def scatter(
        x: vectors, v: vectors, c: matrices, j: Floats, grid_v: vectors, grid_m: Floats
    ) -> None:
        p = wp.tid()
        stress = -dt * 4.0 * 400.0 * (j[p] - 1.0) * float(cells * cells)
        affine = (wp.identity(dim, dtype=float) * stress + c[p]) / float(cells)
        place, velocity = x[p] * float(cells), v[p]
        for k in range(wp.static(near)):
            node, weight, way = nearby(place, k)
            wp.atomic_add(grid_v, node, weight * (velocity + affine * way))
            wp.atomic_add(grid_m, node, weight)

    @kernel
    def update(grid_v: vectors, grid_m: Floats) -> None:
        node = wp.tid()
        speed = grid_v[node]
        if grid_m[node] > 0.0:
            speed = speed / grid_m[node]
        speed[1] = speed[1] - dt * 9.8
        for axis in range(dim):
            cell = node // wp.static(cells ** (dim - 1 - axis)) % cells
            if (cell < 3 and speed[axis] < 0.0) or (cell > cells - 3 and speed[axis] > 0.0):
                speed[axis] = 0.0
        grid_v[node] = speed

    @kernel
    def gather(
        x: vectors, j: Floats, grid_v: vectors,
        new_x: vectors, new_v: vectors, new_c: matrices, new_j: Floats,
    ) -> None:  # fmt: skip
        p = wp.tid()
        place, velocity, gradient = x[p] * float(cells), vector(), matrix()
        for k in range(wp.static(near)):
            node, weight, way = nearby(place, k)
            share = weight * grid_v[node]
            velocity += share
            gradient += wp.outer(share, way)
        gradient = gradient * float(4 * cells)
        new_x[p] = x[p] + dt * velocity
        new_v[p] = velocity
        new_c[p] = gradient
        new_j[p] = j[p] * (1.0 + dt * wp.trace(gradient))

    def step(x: Any, v: Any, c: Any, j: Any, grid_v: Any, grid_m: Any, *new: Any) -> None:
        grid_v.zero_()
        grid_m.zero_()
        wp.launch(scatter, x.shape, [x, v, c, j, grid_v, grid_m])
        wp.launch(update, grid_m.shape, [grid_v, grid_m])
        wp.launch(gather, x.shape, [x, j, grid_v, *new])

    grid = arrays[4].reshape(-1, dim), arrays[5].ravel()
    return bind_steps(step, (*arrays[:4], *grid, *arrays[6:]))


bind_mpm3d = bind_mpm2d


@kernel
def svd(matrices: Matrices, singular: Vectors, rotation: Matrices) -> None:
    i = wp.tid()
    u, sigma, v = wp.svd3(matrices[i])
    singular[i] = sigma
    rotation[i] = u * wp.transpose(v)


@wp.func
def scene_distance(p: wp.vec3) -> float:
    ball = wp.length(p - wp.vec3(-1.1, 0.0, 4.0)) - 1.0
    ring = wp.length(wp.vec2(wp.length(wp.vec2(p.x - 1.2, p.y)) - 0.7, p.z - 3.5)) - 0.25
    ground = p.y + 1.0 + 0.1 * wp.sin(2.0 * p.x) * wp.sin(2.0 * p.z)
    return wp.min(wp.min(ball, ring), ground)


@kernel
def ray_march(limit: int, image: Plane) -> None:
    row, column = wp.tid()
    side = float(image.shape[0])
    x, y = (float(column) + 0.5) / side - 0.5, 0.5 - (float(row) + 0.5) / side
    ray = wp.normalize(wp.vec3(x, y, 0.8))
    t = float(0.0)  # noqa: UP018
    for _ in range(limit):
        step = scene_distance(ray * t)
        t += step
        if step < 1e-3 or t > 20.0:
            break
    shade = 0.0
    if t <= 20.0:
        point = ray * t
        normal = wp.vec3(
            scene_distance(point + wp.vec3(0.01, 0.0, 0.0)),
            scene_distance(point + wp.vec3(0.0, 0.01, 0.0)),
            scene_distance(point + wp.vec3(0.0, 0.0, 0.01)),
        ) - wp.vec3(scene_distance(point))
        shade = 0.1 + wp.max(wp.dot(wp.normalize(normal), wp.vec3(0.48, 0.8, -0.36)), 0.0)
    image[row, column] = shade


@kernel
def count_in_bins(x: Floats, bins: Ints) -> None:
    wp.atomic_add(bins, int(x[wp.tid()] * float(bins.shape[0])), 1)


def bind_histogram(*arguments: Any) -> Launch:
    def steps(x: Any, bins: Any) -> None:
        bins.zero_()
        wp.launch(count_in_bins, x.shape, [x, bins])

    return bind_steps(steps, arguments)


@kernel
def csr(start: Ints, column: Ints, value: Floats, x: Floats, y: Floats) -> None:
    row = wp.tid()
    dot = float(0.0)  # noqa: UP018
    for k in range(start[row], start[row + 1]):
        dot += value[k] * x[column[k]]
    y[row] = dot


@kernel
def count_neighbours(grid: wp.uint64, radius: float, position: Vectors, found: Ints) -> None:
    p = wp.hash_grid_point_id(grid, wp.tid())
    here = position[p]
    count = int(0)  # noqa: UP018
    for q in wp.hash_grid_query(grid, here, radius):
        if wp.length_sq(position[q] - here) < radius * radius:
            count += 1
    found[p] = count


def bind_neighbours(cells: int, position: Any, *scratch: Any) -> Launch:
    grid = wp.HashGrid(cells + 2, cells + 2, cells + 2)

    def steps(position: Any, found: Any) -> None:
        grid.build(position, 1 / cells)
        wp.launch(count_neighbours, found.shape, [grid.id, 1 / cells, position, found])

    return bind_steps(steps, (position, scratch[-1]))


@kernel
def matmul(a: Plane, b: Plane, c: Plane) -> None:
    i, j = wp.tid()
    dot = float(0.0)  # noqa: UP018
    for k in range(a.shape[1]):
        dot += a[i, k] * b[k, j]
    c[i, j] = dot


def bind_launch_many(*arrays: Any) -> Launch:
    holder = wp.struct(type("State", (), {"__annotations__": dict.fromkeys(MEMBERS, Floats)}))
    state, own = holder(), tuple(map(to_own, arrays))
    for name, array in zip(MEMBERS, own):
        setattr(state, name, array)
    function = load_many(MANY_IN_WARP, kernel=kernel, wp=wp, State=holder)
    return Launch(wp.launch, (function, own[-1].shape, [state]), own, wp.array.numpy)


def bind_tick(*arrays: Any) -> Launch:
    own, kernels = (
        tuple(map(to_own, arrays)),
        load_tick(TICK_IN_WARP, kernel=kernel, wp=wp, Floats=Floats),
    )
    for function in kernels:
        wp.load_module(function.module)
    with wp.ScopedCapture() as capture:
        for function in kernels:
            wp.launch(function, own[0].shape, own)
    return Launch(wp.capture_launch, (capture.graph,), own, wp.array.numpy)


def to_own(values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    inner = element_shape(values)
    return wp.array(values, dtype=ELEMENTS[inner]) if inner else wp.array(values)


def bind_steps(function: Callable[..., object], arguments: tuple[Any, ...]) -> Launch:
    own = tuple(map(to_own, arguments))
    return Launch(function, own, own, wp.array.numpy)


def bind(function: Any, *arguments: Any, dim: Any = None) -> Launch:
    own = tuple(map(to_own, arguments))
    return Launch(wp.launch, (function, dim or own[-1].shape, own), own, wp.array.numpy)
