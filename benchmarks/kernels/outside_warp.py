"""The programs outside the suite, for Warp."""

from typing import Any

import warp as wp

from benchmarks.kernels import Launch
from benchmarks.kernels.in_warp import Floats, Ints, Vectors, bind, bind_steps, kernel
from benchmarks.outside import (
    CLOTH_ITERATIONS,
    GRAVITY,
    LONGEST_QUERY,
    OPPOSITE,
    RELAXATION,
    STEPS,
    WEIGHTS,
)
from benchmarks.references import Array

vec9, Row = wp.types.vector(9, float), wp.types.vector(LONGEST_QUERY + 1, int)
Lattice, Table = wp.array2d[vec9], wp.array2d[wp.float64]
Text, Image = wp.array[wp.uint8], wp.array2d[wp.vec3ub]


@kernel
def lattice_boltzmann(omega: float, solid: wp.array2d[int], f: Lattice, new_f: Lattice) -> None:
    i, j = wp.tid()
    if solid[i, j] != 0:
        return
    arrived, u, density = vec9(), wp.vec2(), 0.0
    for k in range(9):
        ex, ey = wp.static(STEPS[k][0]), wp.static(STEPS[k][1])
        if solid[i - ex, j - ey] == 0:
            arrived[k] = f[i - ex, j - ey][k]
        else:
            arrived[k] = f[i, j][wp.static(OPPOSITE[k])]
        u += wp.vec2(float(ex), float(ey)) * arrived[k]
        density += arrived[k]
    u = u / density
    for k in range(9):
        along = u.x * float(wp.static(STEPS[k][0])) + u.y * float(wp.static(STEPS[k][1]))
        shape = 1.0 + 3.0 * along + 4.5 * along * along - 1.5 * wp.length_sq(u)
        arrived[k] = arrived[k] + omega * (wp.static(WEIGHTS[k]) * density * shape - arrived[k])
    new_f[i, j] = arrived


def bind_lattice_boltzmann(omega: float, solid: Array, *lattices: Array) -> Launch:
    return bind(lattice_boltzmann, omega, solid, *(wp.array(f, dtype=vec9) for f in lattices))


@kernel
def predict(dt: float, w: Floats, x: Vectors, v: Vectors, p: Vectors) -> None:
    i = wp.tid()
    place = x[i]
    if w[i] > 0.0:
        place += dt * (v[i] + dt * wp.vec3(0.0, GRAVITY, 0.0))
    p[i] = place


@kernel
def solve_edges(
    edges: wp.array[wp.vec2i], rest: Floats, w: Floats, p: Vectors, delta: Vectors
) -> None:
    e = wp.tid()
    a, b = edges[e][0], edges[e][1]
    total = w[a] + w[b]
    if total > 0.0:
        way = p[b] - p[a]
        length = wp.length(way)
        pull = way * ((length - rest[e]) / (length * total))
        wp.atomic_add(delta, a, w[a] * pull)
        wp.atomic_sub(delta, b, w[b] * pull)


@kernel
def apply_deltas(delta: Vectors, p: Vectors) -> None:
    i = wp.tid()
    p[i] = p[i] + RELAXATION * delta[i]
    delta[i] = wp.vec3()


@kernel
def update_velocity(dt: float, x: Vectors, p: Vectors, v: Vectors) -> None:
    i = wp.tid()
    v[i] = (p[i] - x[i]) / dt


def bind_cloth(dt: float, pairs: Array, *arrays: Array) -> Launch:
    edges = wp.array(pairs, dtype=wp.vec2i)

    def step(rest: Any, w: Any, x: Any, v: Any, delta: Any, p: Any, new_v: Any) -> None:
        wp.launch(predict, x.shape, [dt, w, x, v, p])
        for _ in range(CLOTH_ITERATIONS):
            wp.launch(solve_edges, edges.shape, [edges, rest, w, p, delta])
            wp.launch(apply_deltas, x.shape, [delta, p])
        wp.launch(update_velocity, x.shape, [dt, x, p, new_v])

    return bind_steps(step, arrays)


@kernel
def assign(points: Table, centres: Table, labels: Ints, members: Ints, sums: Table) -> None:
    i = wp.tid()
    nearest = int(0)  # noqa: UP018  (Warp's way to declare a variable)
    least = wp.float64(1e30)
    for k in range(centres.shape[0]):
        distance = wp.float64(0.0)
        for d in range(points.shape[1]):
            gap = points[i, d] - centres[k, d]
            distance += gap * gap
        if distance < least:
            nearest = k
            least = distance
    labels[i] = nearest
    wp.atomic_add(members, nearest, 1)
    for d in range(points.shape[1]):
        wp.atomic_add(sums, nearest, d, points[i, d])


@kernel
def average(members: Ints, means: Table) -> None:
    k, d = wp.tid()
    means[k, d] = means[k, d] / wp.float64(wp.max(members[k], 1))


def bind_kmeans(*arrays: Array) -> Launch:
    def step(points: Any, centres: Any, labels: Any, members: Any, means: Any) -> None:
        members.zero_()
        means.zero_()
        wp.launch(assign, labels.shape, [points, centres, labels, members, means])
        wp.launch(average, means.shape, [members, means])

    return bind_steps(step, arrays)


@kernel
def edit_distance(query: Text, text: Text, start: Ints, distance: Ints) -> None:
    word = wp.tid()
    row = Row()
    for j in range(query.shape[0] + 1):
        row[j] = j
    for i in range(start[word], start[word + 1]):
        diagonal = row[0]
        row[0] = diagonal + 1
        for j in range(query.shape[0]):
            cost = wp.where(text[i] == query[j], 0, 1)
            best = wp.min(wp.min(row[j], row[j + 1]) + 1, diagonal + cost)
            diagonal = row[j + 1]
            row[j + 1] = best
    distance[word] = row[query.shape[0]]


@kernel
def bilateral(
    radius: int, sigma_space: float, sigma_colour: float, image: Image, result: Image
) -> None:
    i, j = wp.tid()
    here, total = wp.vec3(image[i, j]), wp.vec3()
    weights = float(0.0)  # noqa: UP018
    for di in range(-radius, radius + 1):
        a = wp.clamp(i + di, 0, image.shape[0] - 1)
        for dj in range(-radius, radius + 1):
            other = wp.vec3(image[a, wp.clamp(j + dj, 0, image.shape[1] - 1)])
            space = float(di * di + dj * dj) / (sigma_space * sigma_space)
            colour = wp.length_sq(other - here) / (sigma_colour * sigma_colour)
            weight = wp.exp(-0.5 * (space + colour))
            total += weight * other
            weights += weight
    result[i, j] = wp.vec3ub(total / weights + wp.vec3(0.5))


def bind_bilateral(radius: int, sigma_space: float, sigma_colour: float, *images: Array) -> Launch:
    own = (wp.array(image, dtype=wp.vec3ub) for image in images)
    return bind(bilateral, radius, sigma_space, sigma_colour, *own)
