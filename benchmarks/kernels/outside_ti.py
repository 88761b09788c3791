"""The programs outside the suite, for emberjit and the peers that share its language."""

from typing import Any

import emberjit as ti
from benchmarks.kernels import Launch
from benchmarks.kernels.in_ti import (
    Floats,
    IntPlane,
    Ints,
    Vectors,
    array_of,
    bind,
    create,
    kernel,
    vec3,
)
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

vec9 = ti.types.vector(9, ti.f32)
Lattice, Edges = array_of(vec9, 2), array_of(ti.types.vector(2, ti.i32), 1)
Table, Text, Image = array_of(ti.f64, 2), array_of(ti.u8, 1), array_of(ti.types.vector(3, ti.u8), 2)


@kernel
def lattice_boltzmann(omega: ti.f32, solid: IntPlane, f: Lattice, new_f: Lattice) -> None:
    for i, j in solid:
        if solid[i, j] == 0:
            arrived = vec9(0.0)
            u = ti.Vector([0.0, 0.0])
            for k in ti.static(range(9)):
                a, b = i - STEPS[k][0], j - STEPS[k][1]
                if solid[a, b] == 0:
                    arrived[k] = f[a, b][k]
                else:
                    arrived[k] = f[i, j][OPPOSITE[k]]
                u += ti.Vector(STEPS[k]) * arrived[k]
            density = arrived.sum()
            u /= density
            for k in ti.static(range(9)):
                along = u.dot(ti.Vector(STEPS[k]))
                shape = 1 + 3 * along + 4.5 * along**2 - 1.5 * u.norm_sqr()
                new_f[i, j][k] = arrived[k] + omega * (WEIGHTS[k] * density * shape - arrived[k])


def bind_lattice_boltzmann(omega: float, solid: Array, f: Array, _: Array) -> Launch:
    old, new = create(vec9, solid.shape), create(vec9, solid.shape)
    old.from_numpy(f)
    return bind(lattice_boltzmann, omega, solid, old, new)


@kernel
def predict(dt: ti.f32, w: Floats, x: Vectors, v: Vectors, p: Vectors) -> None:
    for i in x:
        p[i] = x[i]
        if w[i] > 0:
            p[i] = x[i] + dt * (v[i] + dt * vec3(0.0, GRAVITY, 0.0))


@kernel
def solve_edges(edges: Edges, rest: Floats, w: Floats, delta: Vectors, p: Vectors) -> None:
    for e in edges:
        a, b = edges[e][0], edges[e][1]
        total = w[a] + w[b]
        if total > 0:
            way = p[b] - p[a]
            length = way.norm()
            pull = way * ((length - rest[e]) / (length * total))
            ti.atomic_add(delta[a], w[a] * pull)
            ti.atomic_sub(delta[b], w[b] * pull)
    for i in p:
        p[i] += RELAXATION * delta[i]
        delta[i] = vec3(0.0)


@kernel
def update_velocity(dt: ti.f32, x: Vectors, p: Vectors, v: Vectors) -> None:
    for i in x:
        v[i] = (p[i] - x[i]) / dt


def cloth(
    dt: float, edges: Any, rest: Any, w: Any, x: Any, v: Any, delta: Any, p: Any, new_v: Any
) -> None:
    predict(dt, w, x, v, p)
    for _ in range(CLOTH_ITERATIONS):
        solve_edges(edges, rest, w, delta, p)
    update_velocity(dt, x, p, new_v)


@kernel
def kmeans(points: Table, centres: Table, labels: Ints, members: Ints, means: Table) -> None:
    for k in members:
        members[k] = 0
    for k, d in means:
        means[k, d] = 0
    for i in labels:
        nearest = 0
        least = ti.f64(1e30)
        for k in range(centres.shape[0]):
            distance = ti.f64(0.0)
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[k, d]) ** 2
            if distance < least:
                nearest, least = k, distance
        labels[i] = nearest
        ti.atomic_add(members[nearest], 1)
        for d in range(points.shape[1]):
            ti.atomic_add(means[nearest, d], points[i, d])
    for k, d in means:
        means[k, d] /= ti.max(members[k], 1)


@kernel
def edit_distance(query: Text, text: Text, start: Ints, distance: Ints) -> None:
    for word in distance:
        row = ti.Vector([j for j in ti.static(range(LONGEST_QUERY + 1))])
        for i in range(start[word], start[word + 1]):
            diagonal = row[0]
            row[0] += 1
            for j in range(query.shape[0]):
                cost = 0 if text[i] == query[j] else 1
                best = ti.min(row[j] + 1, row[j + 1] + 1, diagonal + cost)
                diagonal = row[j + 1]
                row[j + 1] = best
        distance[word] = row[query.shape[0]]


@kernel
def bilateral(
    radius: ti.i32, sigma_space: ti.f32, sigma_colour: ti.f32, image: Image, result: Image
) -> None:
    for i, j in image:
        here = ti.cast(image[i, j], ti.f32)
        total = vec3(0.0)
        weights = 0.0
        for di, dj in ti.ndrange((-radius, radius + 1), (-radius, radius + 1)):
            a = ti.min(ti.max(i + di, 0), image.shape[0] - 1)
            b = ti.min(ti.max(j + dj, 0), image.shape[1] - 1)
            other = ti.cast(image[a, b], ti.f32)
            space = (di * di + dj * dj) / sigma_space**2
            colour = (other - here).norm_sqr() / sigma_colour**2
            weight = ti.exp(-0.5 * (space + colour))
            total += weight * other
            weights += weight
        result[i, j] = ti.cast(total / weights + 0.5, ti.u8)
