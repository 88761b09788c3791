"""Numba's kernels.

Numba has no atomics on a CPU, so each thread scatters into its own copy.
"""

from collections import namedtuple
from typing import Any

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.kernels import Launch
from benchmarks.kernels.numba_shared import HALF, ONE, TWO, ZERO, f32, helpers, particle_steps
from benchmarks.programs import MANY_IN_NUMBA, MEMBERS, load_many
from benchmarks.references import Array

THREADS = get_num_threads()
parallel = njit(parallel=True, fastmath=True, error_model="numpy")
serial = njit(fastmath=True, error_model="numpy")
inline = njit(fastmath=True, error_model="numpy", forceinline=True)
dot, mix, locate = helpers(inline)


@parallel
def saxpy(a: float, x: Array, y: Array) -> None:
    for i in prange(len(x)):
        y[i] += f32(a) * x[i]


# Serial, since Numba's parallel launch costs far more than a loop this short.
launch = serial(saxpy.py_func)


@parallel
def total(x: Array, result: Array) -> None:
    partial = ZERO
    for i in prange(len(x)):
        partial += x[i]
    result[0] = partial


@parallel
def stencil3d(u: Array, result: Array) -> None:
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            for k in range(1, u.shape[2] - 1):
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                around += u[i, j, k - 1] + u[i, j, k + 1]
                result[i, j, k] = u[i, j, k] + f32(0.1) * (around - f32(6) * u[i, j, k])


@parallel
def mandelbrot(limit: int, steps: Array) -> None:
    spacing = f32(3 / len(steps))
    for thread in prange(THREADS):  # alternate rows, as their costs differ
        for row in range(thread, len(steps), THREADS):
            cy = f32(row) * spacing - f32(1.5)
            for column in range(steps.shape[1]):
                cx = f32(column) * spacing - TWO
                x = y = ZERO
                count = 0
                while count < limit and x * x + y * y <= f32(4):
                    x, y = x * x - y * y + cx, TWO * x * y + cy
                    count += 1
                steps[row, column] = count


@parallel
def nbody(position: Array, mass: Array, softening: float, acceleration: Array) -> None:
    """The positions are stored 3 by n, since only then is the inner loop vectorised."""
    for i in prange(len(mass)):
        x, y, z = position[0, i], position[1, i], position[2, i]
        ax = ay = az = ZERO
        for j in range(len(mass)):
            dx, dy, dz = position[0, j] - x, position[1, j] - y, position[2, j] - z
            inverse = ONE / np.sqrt(dx * dx + dy * dy + dz * dz + f32(softening))
            weight = mass[j] * inverse * inverse * inverse
            ax += dx * weight
            ay += dy * weight
            az += dz * weight
        acceleration[i, 0], acceleration[i, 1], acceleration[i, 2] = ax, ay, az


def bind_nbody(position: Array, *rest: Any) -> Launch:
    return bind(nbody, position.T, *rest)


@parallel
def math_map(x: Array, y: Array) -> None:
    for i in prange(len(x)):
        y[i] = np.exp(-x[i]) * np.sin(x[i]) + np.log(x[i] + ONE)


@inline
def get(a: Array) -> Any:
    return a[0], a[1], a[2]


@inline
def put(a: Array, value: Any) -> None:
    a[0], a[1], a[2] = value


@inline
def share(thread: int, count: int) -> range:
    return range(count * thread // THREADS, count * (thread + 1) // THREADS)


@inline
def update_node(copies: Array, node: int, cells: int, dt: Any, grid: Array) -> None:
    """Sums and clears the threads' momenta and masses at a node, and gives it its velocity."""
    dim = grid.shape[1]
    mass = ZERO
    for copy in range(THREADS):
        mass += copies[copy, node, dim]
        copies[copy, node, dim] = 0
    rest = np.uint32(node)
    for axis in range(dim - 1, -1, -1):
        rest, cell = np.uint32(rest // np.uint32(cells)), np.int32(rest % np.uint32(cells))
        speed = ZERO
        for copy in range(THREADS):
            speed += copies[copy, node, axis]
            copies[copy, node, axis] = 0
        speed = speed / mass if mass > 0 else speed
        speed -= dt * f32(9.8) if axis == 1 else ZERO
        stops = (cell < 3 and speed < 0) or (cell > cells - 3 and speed > 0)
        grid[node, axis] = ZERO if stops else speed


@parallel
def mpm2d(
    step: float, cells: int, x: Array, v: Array, c: Array, j: Array, copies: Array, grid: Array,
    new_x: Array, new_v: Array, new_c: Array, new_j: Array,
) -> None:  # fmt: skip
    dt, scale, dx = f32(step), f32(cells), f32(1 / cells)
    for thread in prange(THREADS):
        for p in share(thread, len(x)):
            bx, fx, wx = locate(x[p, 0] * scale)
            by, fy, wy = locate(x[p, 1] * scale)
            stress = -dt * f32(4 * 400) * (j[p] - ONE) * scale * scale
            xx, xy, yx, yy = c[p, 0, 0] + stress, c[p, 0, 1], c[p, 1, 0], c[p, 1, 1] + stress
            vx, vy = v[p, 0], v[p, 1]
            for a in range(3):
                for b in range(3):
                    weight, ox, oy = wx[a] * wy[b], (f32(a) - fx) * dx, (f32(b) - fy) * dx
                    near = np.uint64((bx + a) * cells + by + b)
                    copies[thread, near, 0] += weight * (vx + xx * ox + xy * oy)
                    copies[thread, near, 1] += weight * (vy + yx * ox + yy * oy)
                    copies[thread, near, 2] += weight
    for node in prange(len(grid)):
        update_node(copies, node, cells, dt, grid)
    for p in prange(len(x)):
        bx, fx, wx = locate(x[p, 0] * scale)
        by, fy, wy = locate(x[p, 1] * scale)
        gx = gy = (ZERO, ZERO, ZERO)  # a velocity's component, and a row of its gradient
        for a in range(3):
            for b in range(3):
                weight, way = wx[a] * wy[b], (ONE, f32(a) - fx, f32(b) - fy)
                near = np.uint64((bx + a) * cells + by + b)
                gx = mix(ONE, gx, weight * grid[near, 0], way)
                gy = mix(ONE, gy, weight * grid[near, 1], way)
        k = f32(4) * scale
        for axis in range(2):
            g = (gx, gy)[axis]
            new_x[p, axis], new_v[p, axis] = x[p, axis] + dt * g[0], g[0]
            new_c[p, axis, 0], new_c[p, axis, 1] = k * g[1], k * g[2]
        new_j[p] = j[p] * (ONE + dt * k * (gx[1] + gy[2]))


@inline
def add(grid: Array, node: int, column: int, amount: Any) -> None:
    grid[node, column] += amount


scatter, gather = particle_steps(inline, add)


@parallel
def mpm3d(
    step: float, cells: int, x: Array, v: Array, c: Array, j: Array, copies: Array, grid: Array,
    new_x: Array, new_v: Array, new_c: Array, new_j: Array,
) -> None:  # fmt: skip
    for thread in prange(THREADS):
        own = copies[thread]
        for p in share(thread, len(x)):
            scatter(p, f32(step), cells, x, v, c, j, own)
    for node in prange(len(grid)):
        update_node(copies, node, cells, f32(step), grid)
    for p in prange(len(x)):
        gather(p, f32(step), cells, x, j, grid, new_x, new_v, new_c, new_j)


def bind_mpm2d(dt: float, *arrays: Array) -> Launch:
    nodes, dim = arrays[5].size, arrays[5].ndim
    scratch = np.zeros((THREADS, nodes, dim + 1), f32), np.zeros((nodes, dim), f32)
    kernel = mpm2d if dim == 2 else mpm3d
    return bind(kernel, dt, len(arrays[5]), *arrays[:4], *scratch, *arrays[6:])


bind_mpm3d = bind_mpm2d


@inline
def rotate(a: Any, b: Any, p: Any, q: Any) -> Any:
    """Turns the columns a and b until they are orthogonal, and p and q with them."""
    gap, twice = dot(b, b) - dot(a, a), TWO * dot(a, b)
    tangent = twice / (gap + np.copysign(np.sqrt(gap * gap + twice * twice) + f32(1e-20), gap))
    tangent = tangent if abs(tangent) > f32(1e-8) else ZERO  # subnormals are slow
    c = ONE / np.sqrt(ONE + tangent * tangent)
    s = c * tangent
    return mix(c, a, -s, b), mix(s, a, c, b), mix(c, p, -s, q), mix(s, p, c, q)


@parallel
def svd(matrices: Array, singular: Array, rotation: Array) -> None:
    """One-sided Jacobi, which is several times faster than LAPACK at this size."""
    for i in prange(len(matrices)):
        a, b, c = get(matrices[i, :, 0]), get(matrices[i, :, 1]), get(matrices[i, :, 2])
        p, q, r = (ONE, ZERO, ZERO), (ZERO, ONE, ZERO), (ZERO, ZERO, ONE)
        for _ in range(4):
            a, b, p, q = rotate(a, b, p, q)
            a, c, p, r = rotate(a, c, p, r)
            b, c, q, r = rotate(b, c, q, r)
        x, y, z = np.sqrt(dot(a, a)), np.sqrt(dot(b, b)), np.sqrt(dot(c, c))
        put(singular[i], (max(x, y, z), max(min(x, y), min(max(x, y), z)), min(x, y, z)))
        for k in range(3):
            put(rotation[i, k], mix(ONE, mix(a[k] / x, p, b[k] / y, q), c[k] / z, r))


@inline
def scene_distance(x: Any, y: Any, z: Any) -> Any:
    ball = x + f32(1.1), y, z - f32(4)
    ring = np.sqrt((x - f32(1.2)) * (x - f32(1.2)) + y * y) - f32(0.7), z - f32(3.5), ZERO
    ground = y + ONE + f32(0.1) * np.sin(TWO * x) * np.sin(TWO * z)
    return min(np.sqrt(dot(ball, ball)) - ONE, np.sqrt(dot(ring, ring)) - f32(0.25), ground)


@parallel
def ray_march(limit: int, image: Array) -> None:
    side, e = f32(len(image)), f32(0.01)
    for thread in prange(THREADS):  # alternate rows, as their costs differ
        for row in range(thread, len(image), THREADS):
            for column in range(len(image)):
                ray = (f32(column) + HALF) / side - HALF, HALF - (f32(row) + HALF) / side, f32(0.8)
                rx, ry, rz = mix(ONE / np.sqrt(dot(ray, ray)), ray, ZERO, ray)
                t = shade = ZERO
                for _ in range(limit):
                    step = scene_distance(rx * t, ry * t, rz * t)
                    t += step
                    if step < f32(1e-3) or t > f32(20):
                        break
                if t <= f32(20):
                    x, y, z = rx * t, ry * t, rz * t
                    here = scene_distance(x, y, z)
                    normal = (
                        scene_distance(x + e, y, z) - here,
                        scene_distance(x, y + e, z) - here,
                        scene_distance(x, y, z + e) - here,
                    )
                    light = dot(normal, (f32(0.48), f32(0.8), f32(-0.36)))
                    shade = f32(0.1) + max(light / np.sqrt(dot(normal, normal)), ZERO)
                image[row, column] = shade


@parallel
def histogram(x: Array, copies: Array, bins: Array) -> None:
    for thread in prange(THREADS):
        own = copies[thread]
        for b in range(len(own)):
            own[b] = 0
        for i in share(thread, len(x)):
            own[np.uint32(x[i] * f32(len(own)))] += 1
    for b in range(len(bins)):
        bins[b] = 0
        for copy in range(THREADS):
            bins[b] += copies[copy, b]


def bind_histogram(x: Array, bins: Array) -> Launch:
    return bind(histogram, x, np.tile(bins, (THREADS, 1)), bins)


@parallel
def csr(start: Array, column: Array, value: Array, x: Array, y: Array) -> None:
    for row in prange(len(y)):
        product = ZERO
        for k in range(start[row], start[row + 1]):
            product += value[k] * x[column[k]]
        y[row] = product


def bind_csr(start: Array, column: Array, *rest: Array) -> Launch:
    """Unsigned indices spare Numba its test for negative ones."""
    return bind(csr, start.view(np.uint32), column.view(np.uint32), *rest)


@inline
def cell_of(position: Array, p: int, cells: int) -> Any:
    x, y, z = position[p, 0], position[p, 1], position[p, 2]
    return int(x * f32(cells)), int(y * f32(cells)), int(z * f32(cells))


@serial
def sort_by_cell(cells: int, position: Array, start: Array, cursor: Array, order: Array) -> None:
    cursor[:] = 0
    for p in range(len(position)):
        i, j, k = cell_of(position, p, cells)
        cursor[(i * cells + j) * cells + k] += 1
    for c in range(len(cursor)):
        start[c + 1] = start[c] + cursor[c]
        cursor[c] = start[c]
    for p in range(len(position)):
        i, j, k = cell_of(position, p, cells)
        order[cursor[(i * cells + j) * cells + k]] = p
        cursor[(i * cells + j) * cells + k] += 1


@parallel
def neighbours(
    cells: int, position: Array, start: Array, cursor: Array, order: Array, found: Array
) -> None:
    sort_by_cell(cells, position, start, cursor, order)
    for p in prange(len(position)):
        x, y, z = position[p, 0], position[p, 1], position[p, 2]
        ci, cj, ck = cell_of(position, p, cells)
        count = 0
        for i in range(max(ci - 1, 0), min(ci + 2, cells)):
            for j in range(max(cj - 1, 0), min(cj + 2, cells)):
                row = (i * cells + j) * cells
                for slot in range(start[row + max(ck - 1, 0)], start[row + min(ck + 2, cells)]):
                    q = np.uint32(order[slot])
                    offset = position[q, 0] - x, position[q, 1] - y, position[q, 2] - z
                    count += dot(offset, offset) < f32(1 / (cells * cells))
        found[p] = count


@parallel
def matmul(a: Array, b: Array, c: Array) -> None:
    """In the order i, k, j, since only then is the inner loop vectorised."""
    for i in prange(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] = 0
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(c.shape[1]):
                c[i, j] += factor * b[k, j]


def bind_launch_many(*arrays: Array) -> Launch:
    state = namedtuple("state", MEMBERS)(*map(np.copy, arrays))
    return Launch(load_many(MANY_IN_NUMBA, "", kernel=serial), (state,), state, np.asarray)


def bind(kernel: Any, *arguments: Any) -> Launch:
    own = tuple(a.copy() if isinstance(a, np.ndarray) else a for a in arguments)
    return Launch(kernel, own, own, np.asarray)


def sync() -> None:
    """A Numba call is finished when it returns."""
