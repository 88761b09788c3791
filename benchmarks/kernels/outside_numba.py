"""The programs outside the suite, for Numba."""

import numpy as np
from numba import prange

from benchmarks.kernels import Launch
from benchmarks.kernels.in_numba import THREADS, bind, parallel, share
from benchmarks.kernels.numba_shared import HALF, ONE, ZERO, f32
from benchmarks.outside import CLOTH_ITERATIONS, GRAVITY, OPPOSITE, RELAXATION, STEPS, WEIGHTS
from benchmarks.references import Array

STEP_X, STEP_Y = np.array(STEPS).T.copy()
WEIGHT, BACK = np.array(WEIGHTS, f32), np.array(OPPOSITE)


@parallel
def lattice_boltzmann(omega: float, solid: Array, f: Array, new_f: Array) -> None:
    """A plane for each direction and a row at a time, so that the inner loops are vectorised."""
    n = solid.shape[1] - 2
    for thread in prange(THREADS):
        arrived, moments = np.empty((9, n), f32), np.empty((3, n), f32)
        density, ux, uy = moments[0], moments[1], moments[2]
        for inner_row in share(thread, len(solid) - 2):
            i = inner_row + 1
            for j in range(n):
                density[j] = ux[j] = uy[j] = ZERO
            for k in range(9):
                a, b, ex, ey = i - STEP_X[k], 1 - STEP_Y[k], f32(STEP_X[k]), f32(STEP_Y[k])
                blocked, streamed, bounced = solid[a, b:], f[k, a, b:], f[BACK[k], i, 1:]
                for j in range(n):
                    ahead, back = streamed[j], bounced[j]
                    arrived[k, j] = back if blocked[j] else ahead
                for j in range(n):
                    value = arrived[k, j]
                    density[j] += value
                    ux[j] += ex * value
                    uy[j] += ey * value
            for j in range(n):
                ux[j] /= density[j]
                uy[j] /= density[j]
            for k in range(9):
                ex, ey, weight = f32(STEP_X[k]), f32(STEP_Y[k]), WEIGHT[k]
                for j in range(n):
                    along, square = ex * ux[j] + ey * uy[j], ux[j] * ux[j] + uy[j] * uy[j]
                    shape = ONE + f32(3) * along + f32(4.5) * along * along - f32(1.5) * square
                    value = arrived[k, j]
                    value += f32(omega) * (weight * density[j] * shape - value)
                    new_f[k, i, j + 1] = ZERO if solid[i, j + 1] else value


def bind_lattice_boltzmann(omega: float, solid: Array, *lattices: Array) -> Launch:
    launch = bind(lattice_boltzmann, omega, solid, *(np.moveaxis(f, 2, 0) for f in lattices))
    return launch._replace(read=lambda f: np.moveaxis(f, 0, 2))


@parallel
def cloth(
    step: float, edges: Array, rest: Array, w: Array, x: Array, v: Array,
    copies: Array, p: Array, new_v: Array,
) -> None:  # fmt: skip
    dt = f32(step)
    for i in prange(len(x)):
        for axis in range(3):
            speed = v[i, axis] + (dt * f32(GRAVITY) if axis == 1 else ZERO)
            p[i, axis] = x[i, axis] + (dt * speed if w[i] > 0 else ZERO)
    for _ in range(CLOTH_ITERATIONS):
        for thread in prange(THREADS):
            for e in share(thread, len(edges)):
                a, b = edges[e, 0], edges[e, 1]
                wa, wb = w[a], w[b]
                if wa + wb > 0:
                    way = p[b, 0] - p[a, 0], p[b, 1] - p[a, 1], p[b, 2] - p[a, 2]
                    length = np.sqrt(way[0] * way[0] + way[1] * way[1] + way[2] * way[2])
                    pull = (length - rest[e]) / (length * (wa + wb))
                    for axis in range(3):
                        copies[thread, a, axis] += wa * pull * way[axis]
                        copies[thread, b, axis] -= wb * pull * way[axis]
        for i in prange(len(x)):
            for copy in range(THREADS):
                for axis in range(3):
                    p[i, axis] += f32(RELAXATION) * copies[copy, i, axis]
                    copies[copy, i, axis] = 0
    for i in prange(len(x)):
        for axis in range(3):
            new_v[i, axis] = (p[i, axis] - x[i, axis]) / dt


def bind_cloth(dt: float, edges: Array, *arrays: Array) -> Launch:
    copies = np.tile(arrays[4], (THREADS, 1, 1))
    return bind(cloth, dt, edges.view(np.uint32), *arrays[:4], copies, *arrays[5:])


@parallel
def kmeans(points: Array, centres: Array, labels: Array, members: Array, means: Array) -> None:
    clusters, dimensions = centres.shape
    sums = np.empty((THREADS, clusters, dimensions + 1))  # the last column counts the points
    for thread in prange(THREADS):
        own = sums[thread]
        own[:] = 0
        for i in share(thread, len(points)):
            nearest, least = 0, 1e30
            for k in range(clusters):
                distance = 0.0
                for d in range(dimensions):
                    distance += (points[i, d] - centres[k, d]) ** 2
                if distance < least:
                    nearest, least = k, distance
            labels[i] = nearest
            own[nearest, dimensions] += 1
            for d in range(dimensions):
                own[nearest, d] += points[i, d]
    for k in range(clusters):
        for copy in range(1, THREADS):
            for d in range(dimensions + 1):
                sums[0, k, d] += sums[copy, k, d]
        members[k] = sums[0, k, dimensions]
        for d in range(dimensions):
            means[k, d] = sums[0, k, d] / max(members[k], 1)


@parallel
def edit_distance(query: Array, text: Array, start: Array, distance: Array) -> None:
    for thread in prange(THREADS):
        row = np.empty(len(query) + 1, np.int32)
        for word in share(thread, len(distance)):
            for j in range(len(row)):
                row[j] = j
            for i in range(start[word], start[word + 1]):
                letter, diagonal = text[i], row[0]
                left = row[0] = diagonal + 1
                for j in range(len(query)):
                    above = row[j + 1]
                    left = min(left + 1, above + 1, diagonal + (letter != query[j]))
                    row[j + 1], diagonal = left, above
            distance[word] = row[len(query)]


@parallel
def bilateral(
    radius: int, sigma_space: float, sigma_colour: float, image: Array, result: Array
) -> None:
    height, width = image.shape[:2]
    by_space, by_colour = f32(-0.5 / sigma_space**2), f32(-0.5 / sigma_colour**2)
    for i in prange(height):
        for j in range(width):
            r0, g0, b0 = f32(image[i, j, 0]), f32(image[i, j, 1]), f32(image[i, j, 2])
            red = green = blue = weights = ZERO
            for di in range(-radius, radius + 1):
                y = min(max(np.int64(i) + di, 0), height - 1)
                for dj in range(-radius, radius + 1):
                    x = min(max(j + dj, 0), width - 1)
                    r, g, b = f32(image[y, x, 0]), f32(image[y, x, 1]), f32(image[y, x, 2])
                    colour = (r - r0) * (r - r0) + (g - g0) * (g - g0) + (b - b0) * (b - b0)
                    weight = np.exp(f32(di * di + dj * dj) * by_space + colour * by_colour)
                    red += weight * r
                    green += weight * g
                    blue += weight * b
                    weights += weight
            result[i, j, 0] = np.uint8(red / weights + HALF)
            result[i, j, 1] = np.uint8(green / weights + HALF)
            result[i, j, 2] = np.uint8(blue / weights + HALF)
