"""The kernels of emberjit, and of gstaichi and Quadrants, which are imported under its name.

Where iterations share a location, they use `atomic_add`: in Quadrants, `+=` is not atomic.
"""

import dataclasses
from typing import Any

import numpy as np

import emberjit as ti
from benchmarks.kernels import Launch, element_shape
from benchmarks.programs import MANY_IN_TI, MEMBERS, load_many
from benchmarks.systems import current

FIELDS = current().fields
sync = ti.sync
kernel = ti.kernel(fastcache=not FIELDS)  # the peers' fastcache refuses fields


def restart(**options: Any) -> None:
    """The peers free their fields only here."""
    ti.init(arch=ti.cuda if current().on_gpu else ti.cpu, enable_fallback=False, **options)


def array_of(*element_and_axes: Any) -> Any:
    return ti.template() if FIELDS else ti.types.ndarray(*element_and_axes)


restart()
vec3, ivec3 = ti.types.vector(3, ti.f32), ti.types.vector(3, ti.i32)
Floats, Ints, Vectors = array_of(ti.f32, 1), array_of(ti.i32, 1), array_of(vec3, 1)
Matrices = array_of(ti.types.matrix(3, 3, ti.f32), 1)
Plane, IntPlane, Volume = array_of(ti.f32, 2), array_of(ti.i32, 2), array_of(ti.f32, 3)
AnyArray = array_of()


@kernel
def saxpy(a: ti.f32, x: Floats, y: Floats) -> None:
    for i in x:
        y[i] += a * x[i]


launch = saxpy


@kernel
def total(x: Floats, result: Floats) -> None:
    partial = 0.0
    for i in x:
        ti.atomic_add(partial, x[i])
    result[0] = partial


@kernel
def stencil2d(u: Plane, result: Plane) -> None:
    for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        result[i, j] = u[i, j] + 0.1 * (around - 4 * u[i, j])


@kernel
def stencil3d(u: Volume, result: Volume) -> None:
    for i, j, k in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1), (1, u.shape[2] - 1)):
        around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        around += u[i, j, k - 1] + u[i, j, k + 1]
        result[i, j, k] = u[i, j, k] + 0.1 * (around - 6 * u[i, j, k])


@kernel
def mandelbrot(limit: ti.i32, steps: IntPlane) -> None:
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


@kernel
def nbody(position: Vectors, mass: Floats, softening: ti.f32, acceleration: Vectors) -> None:
    for i in mass:
        here = position[i]
        pull = vec3(0.0)
        for j in range(mass.shape[0]):
            offset = position[j] - here
            inverse = ti.rsqrt(offset.norm_sqr() + softening)
            pull += offset * (mass[j] * inverse * inverse * inverse)
        acceleration[i] = pull


@kernel
def math_map(x: Floats, y: Floats) -> None:
    for i in x:
        y[i] = ti.exp(-x[i]) * ti.sin(x[i]) + ti.log(x[i] + 1.0)


@ti.func
def locate(place):  # type: ignore[no-untyped-def]  # the peers refuse Any
    """The first node near a place, the way from it, and the weights of three nodes by axis."""
    base = int(place - 0.5)
    f = place - base
    return (
        base,
        f,
        ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]),
    )


@kernel
def mpm(
    dt: ti.f32,
    x: AnyArray,
    v: AnyArray,
    c: AnyArray,
    j: Floats,
    grid_v: AnyArray,
    grid_m: AnyArray,
    new_x: AnyArray,
    new_v: AnyArray,
    new_c: AnyArray,
    new_j: Floats,
) -> None:
    dim = ti.static(len(grid_m.shape))
    cells = grid_m.shape[0]
    dx = 1.0 / cells
    for I in ti.grouped(grid_m):
        grid_v[I] = ti.Vector.zero(ti.f32, dim)
        grid_m[I] = 0.0
    for p in x:
        base, f, w = locate(x[p] * cells)
        stress = -dt * 4 * 400 * (j[p] - 1) * cells * cells
        affine = ti.Matrix.identity(ti.f32, dim) * stress + c[p]
        velocity = v[p]
        for offset in ti.static(ti.grouped(ti.ndrange(*[3] * dim))):
            weight = 1.0
            for axis in ti.static(range(dim)):
                weight *= w[offset[axis], axis]
            momentum = velocity + affine @ ((offset - f) * dx)
            ti.atomic_add(grid_v[base + offset], weight * momentum)
            ti.atomic_add(grid_m[base + offset], weight)
    for I in ti.grouped(grid_m):
        speed = grid_v[I]
        if grid_m[I] > 0:
            speed /= grid_m[I]
        speed[1] -= dt * 9.8
        for axis in ti.static(range(dim)):
            if (I[axis] < 3 and speed[axis] < 0) or (I[axis] > cells - 3 and speed[axis] > 0):
                speed[axis] = 0.0
        grid_v[I] = speed
    for p in x:
        base, f, w = locate(x[p] * cells)
        velocity = ti.Vector.zero(ti.f32, dim)
        gradient = ti.Matrix.zero(ti.f32, dim, dim)
        for offset in ti.static(ti.grouped(ti.ndrange(*[3] * dim))):
            weight = 1.0
            for axis in ti.static(range(dim)):
                weight *= w[offset[axis], axis]
            share = weight * grid_v[base + offset]
            velocity += share
            gradient += share.outer_product(offset - f)
        gradient *= 4 * cells
        new_x[p] = x[p] + dt * velocity
        new_v[p] = velocity
        new_c[p] = gradient
        new_j[p] = j[p] * (1 + dt * gradient.trace())


mpm2d = mpm3d = mpm


@kernel
def svd(matrices: Matrices, singular: Vectors, rotation: Matrices) -> None:
    for i in matrices:
        u, sigma, v = ti.svd(matrices[i])
        singular[i] = vec3(sigma[0, 0], sigma[1, 1], sigma[2, 2])
        rotation[i] = u @ v.transpose()


@ti.func
def scene_distance(p: vec3) -> ti.f32:
    ball = (p - vec3(-1.1, 0.0, 4.0)).norm() - 1.0
    ring = ti.Vector([ti.Vector([p.x - 1.2, p.y]).norm() - 0.7, p.z - 3.5]).norm() - 0.25
    ground = p.y + 1.0 + 0.1 * ti.sin(2 * p.x) * ti.sin(2 * p.z)
    return ti.min(ball, ring, ground)


@kernel
def ray_march(limit: ti.i32, image: Plane) -> None:
    side = image.shape[0]
    for row, column in image:
        ray = vec3((column + 0.5) / side - 0.5, 0.5 - (row + 0.5) / side, 0.8).normalized()
        t = 0.0
        for _ in range(limit):
            step = scene_distance(ray * t)
            t += step
            if step < 1e-3 or t > 20:
                break
        shade = 0.0
        if t <= 20:
            point = ray * t
            normal = vec3(
                scene_distance(point + vec3(0.01, 0.0, 0.0)),
                scene_distance(point + vec3(0.0, 0.01, 0.0)),
                scene_distance(point + vec3(0.0, 0.0, 0.01)),
            ) - scene_distance(point)
            shade = 0.1 + ti.max(normal.normalized().dot(vec3(0.48, 0.8, -0.36)), 0.0)
        image[row, column] = shade


@kernel
def histogram(x: Floats, bins: Ints) -> None:
    for b in bins:
        bins[b] = 0
    for i in x:
        ti.atomic_add(bins[int(x[i] * bins.shape[0])], 1)


@kernel
def csr(start: Ints, column: Ints, value: Floats, x: Floats, y: Floats) -> None:
    for row in y:
        dot = 0.0
        for k in range(start[row], start[row + 1]):
            dot += value[k] * x[column[k]]
        y[row] = dot


@ti.func
def cell_number(cell: ivec3, cells: ti.i32) -> ti.i32:
    return (cell[0] * cells + cell[1]) * cells + cell[2]


@kernel
def neighbours(
    cells: ti.i32, position: Vectors, start: Ints, cursor: Ints, order: Ints, found: Ints
) -> None:
    for c in cursor:
        cursor[c] = 0
    for p in position:
        ti.atomic_add(cursor[cell_number(int(position[p] * cells), cells)], 1)
    ti.loop_config(serialize=True)
    for c in range(cursor.shape[0]):
        start[c + 1] = start[c] + cursor[c]
        cursor[c] = start[c]
    for p in position:
        order[ti.atomic_add(cursor[cell_number(int(position[p] * cells), cells)], 1)] = p
    for p in position:
        here = position[p]
        low = ti.max(int(here * cells) - 1, 0)
        high = ti.min(int(here * cells) + 2, cells)
        count = 0
        for i in range(low[0], high[0]):
            for j in range(low[1], high[1]):
                row = (i * cells + j) * cells
                for slot in range(start[row + low[2]], start[row + high[2]]):
                    if (position[order[slot]] - here).norm_sqr() < 1.0 / (cells * cells):
                        count += 1
        found[p] = count


@kernel
def matmul(a: Plane, b: Plane, c: Plane) -> None:
    for i, j in c:
        dot = 0.0
        for k in range(a.shape[1]):
            dot += a[i, k] * b[k, j]
        c[i, j] = dot


@ti.data_oriented
class Members:
    pass


def bind_launch_many(*arrays: Any) -> Launch:
    own = dict(zip(MEMBERS, map(to_own, arrays)))
    annotation: Any = ti.template()
    if FIELDS:  # the peers take fields as the members of a data-oriented object
        state = Members()
        vars(state).update(own)
    else:
        annotation = dataclasses.make_dataclass("State", [(x, Floats) for x in own], frozen=True)
        state = annotation(**own)
    function = load_many(MANY_IN_TI, kernel=kernel, State=annotation)
    return Launch(function, (state,), tuple(own.values()), read)


def create(element: Any, shape: Any) -> Any:
    return (ti.field if FIELDS else ti.ndarray)(element, shape)


def to_own(values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    element: Any = getattr(ti, values.dtype.name)
    if inner := element_shape(values):
        compound: Any = ti.types.vector if len(inner) == 1 else ti.types.matrix
        element = compound(*inner, element)
    array = create(element, values.shape[: values.ndim - len(inner)])
    array.from_numpy(values)
    return array


def read(array: Any) -> Any:
    return array.to_numpy()


def bind(function: Any, *arguments: Any) -> Launch:
    own = tuple(map(to_own, arguments))
    return Launch(function, own, own, read)
