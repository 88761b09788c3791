"""The differentiated simulations, for Warp."""

from collections.abc import Callable
from typing import Any

import warp as wp

from benchmarks.gradients import (
    CELLS,
    GRAVITY,
    MPM_DT,
    MPM_STEPS,
    STIFFNESS,
    SWING_DT,
    SWING_STEPS,
    WALL,
    WAVE_STEPS,
)
from benchmarks.kernels import Launch
from benchmarks.kernels.in_warp import Floats, Plane, Volume, to_own
from benchmarks.references import Array

# Warp's gradients are right through a loop that carries state only if it is unrolled.
wp.set_module_options({"enable_backward": True, "max_unroll": SWING_STEPS})

Points, Track, Strains = wp.array[wp.vec2], wp.array2d[wp.vec2], wp.array2d[wp.mat22]
Grids, Weights = wp.array3d[wp.vec2], wp.types.matrix((3, 2), float)
SCALE, PUSH = float(CELLS), 4 * MPM_DT * CELLS**2 * STIFFNESS


def with_gradient(element: Any, *shape: int) -> Any:
    return wp.zeros(shape, dtype=element, requires_grad=True)


def taped(forward: Callable[[], object], loss: Any, arrays: Any, totals: Any = ()) -> Launch:
    def run() -> None:
        for array in (loss, *totals, *(array.grad for array in arrays)):
            array.zero_()
        with wp.Tape() as tape:
            forward()
        tape.backward(loss)

    return Launch(run, (), (arrays[0].grad,), wp.array.numpy)


@wp.func
def spline(f: wp.vec2) -> Weights:
    a, b, c = wp.vec2(1.5) - f, f - wp.vec2(1.0), f - wp.vec2(0.5)
    middle = wp.vec2(0.75) - wp.cw_mul(b, b)
    return wp.matrix_from_rows(0.5 * wp.cw_mul(a, a), middle, 0.5 * wp.cw_mul(c, c))


@wp.kernel
def mpm_start(places: Points, toss: Points, x: Track, v: Track, F: Strains) -> None:
    p = wp.tid()
    x[0, p] = places[p]
    v[0, p] = wp.cw_mul(toss[0], wp.vec2(places[p][1], places[p][0]))
    F[0, p] = wp.identity(2, float)


@wp.kernel
def to_grid(
    t: int, x: Track, v: Track, F: Strains, C: Strains, momentum: Grids, mass: Volume
) -> None:
    p = wp.tid()
    place = x[t, p] * SCALE
    a, b = int(place[0] - 0.5), int(place[1] - 0.5)
    f = place - wp.vec2(float(a), float(b))
    w, strain = spline(f), F[t, p] + MPM_DT * C[t, p] @ F[t, p]
    F[t + 1, p] = strain
    turn = wp.normalize(wp.vec2(strain[0, 0] + strain[1, 1], strain[1, 0] - strain[0, 1]))
    R, J = wp.mat22(turn[0], -turn[1], turn[1], turn[0]), wp.determinant(strain)
    stress = 2.0 * (strain - R) @ wp.transpose(strain) + wp.identity(2, float) * (J * (J - 1.0))
    affine, velocity = C[t, p] - PUSH * stress, v[t, p]
    for i in range(3):
        for j in range(3):
            weight, d = w[i, 0] * w[j, 1], wp.vec2(float(i), float(j)) - f
            wp.atomic_add(momentum, t, a + i, b + j, weight * (velocity + affine @ d / SCALE))
            wp.atomic_add(mass, t, a + i, b + j, weight)


@wp.func
def held(cell: int, speed: float) -> float:
    leaves = (cell < WALL and speed < 0.0) or (cell >= CELLS - WALL and speed > 0.0)
    return wp.where(leaves, 0.0, speed)


@wp.kernel
def on_grid(t: int, momentum: Grids, mass: Volume, flow: Grids) -> None:
    i, j = wp.tid()
    u = momentum[t, i, j] / (mass[t, i, j] + 1e-10) - wp.vec2(0.0, MPM_DT * GRAVITY)
    flow[t, i, j] = wp.vec2(held(i, u[0]), held(j, u[1]))


@wp.kernel
def from_grid(t: int, x: Track, v: Track, C: Strains, flow: Grids) -> None:
    p = wp.tid()
    place = x[t, p] * SCALE
    a, b = int(place[0] - 0.5), int(place[1] - 0.5)
    f = place - wp.vec2(float(a), float(b))
    w, velocity, slope = spline(f), wp.vec2(), wp.mat22()
    for i in range(3):
        for j in range(3):
            part = w[i, 0] * w[j, 1] * flow[t, a + i, b + j]
            velocity = velocity + part
            slope = slope + 4.0 * SCALE * wp.outer(part, wp.vec2(float(i), float(j)) - f)
    x[t + 1, p] = x[t, p] + MPM_DT * velocity
    v[t + 1, p] = velocity
    C[t + 1, p] = slope


@wp.kernel
def mpm_score(x: Track, v: Track, loss: Floats) -> None:
    p = wp.tid()
    square = wp.length_sq(x[MPM_STEPS, p]) + wp.length_sq(v[MPM_STEPS, p])
    wp.atomic_add(loss, 0, square / float(x.shape[1]))


def bind_mpm_gradient(places: Array, first: Array, _: Array) -> Launch:
    own, loss, count = to_own(places), with_gradient(float, 1), len(places)
    toss = wp.array(first, dtype=wp.vec2, requires_grad=True)
    kinds = wp.vec2, wp.vec2, wp.mat22, wp.mat22
    x, v, F, C = (with_gradient(k, MPM_STEPS + 1, count) for k in kinds)
    grids = [with_gradient(k, MPM_STEPS, CELLS, CELLS) for k in (wp.vec2, float, wp.vec2)]

    def forward() -> None:
        wp.launch(mpm_start, count, [own, toss, x, v, F])
        for t in range(MPM_STEPS):
            wp.launch(to_grid, count, [t, x, v, F, C, *grids[:2]])
            wp.launch(on_grid, (CELLS, CELLS), [t, *grids])
            wp.launch(from_grid, count, [t, x, v, C, grids[2]])
        wp.launch(mpm_score, count, [x, v, loss])

    return taped(forward, loss, [toss, x, v, F, C, *grids], grids[:2])


@wp.kernel
def wave_start(first: Plane, u: Volume) -> None:
    i, j = wp.tid()
    u[0, i, j] = first[i, j]
    u[1, i, j] = first[i, j]


@wp.kernel
def wave_step(t: int, u: Volume, speed: Plane) -> None:
    a, b = wp.tid()
    i, j = a + 1, b + 1
    here = u[t, i, j]
    around = u[t, i - 1, j] + u[t, i + 1, j] + u[t, i, j - 1] + u[t, i, j + 1]
    u[t + 1, i, j] = 2.0 * here - u[t - 1, i, j] + speed[i, j] * (around - 4.0 * here)


@wp.kernel
def wave_score(u: Volume, loss: Floats) -> None:
    i, j = wp.tid()
    height = u[WAVE_STEPS + 1, i, j]
    wp.atomic_add(loss, 0, height * height)


def bind_wave_gradient(first: Array, speeds: Array, _: Array) -> Launch:
    own, speed, loss = to_own(first), wp.array(speeds, requires_grad=True), with_gradient(float, 1)
    u = with_gradient(float, WAVE_STEPS + 2, *first.shape)

    def forward() -> None:
        wp.launch(wave_start, first.shape, [own, u])
        for t in range(1, WAVE_STEPS + 1):
            wp.launch(wave_step, [side - 2 for side in first.shape], [t, u, speed])
        wp.launch(wave_score, first.shape, [u, loss])

    return taped(forward, loss, [speed, u])


@wp.kernel
def swing(angles: Floats, loss: Floats) -> None:
    angle, rate = float(angles[wp.tid()]), 0.0
    for _ in range(SWING_STEPS):
        rate = rate - SWING_DT * (wp.sin(angle) + 0.1 * rate)
        angle = angle + SWING_DT * rate
    wp.atomic_add(loss, 0, angle * angle)


def bind_swing_gradient(first: Array, _: Array) -> Launch:
    angles, loss = wp.array(first, requires_grad=True), with_gradient(float, 1)
    return taped(lambda: wp.launch(swing, len(first), [angles, loss]), loss, [angles])
