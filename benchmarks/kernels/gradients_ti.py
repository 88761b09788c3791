"""The differentiated simulations, for emberjit and the peers that share its language."""

from collections.abc import Callable
from typing import Any

import emberjit as ti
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
from benchmarks.kernels.in_ti import FIELDS, AnyArray, read, restart, to_own
from benchmarks.references import Array
from benchmarks.systems import OURS, current

vec2, mat2 = ti.types.vector(2, ti.f32), ti.types.matrix(2, 2, ti.f32)
IS_OURS = current().package == OURS


def with_gradient(element: Any, *shape: int) -> Any:
    return (ti.field if FIELDS else ti.ndarray)(element, shape, needs_grad=True)


def taped(forward: Callable[[], None], loss: Any, arrays: Any, totals: Any = ()) -> Launch:
    """The result is the gradient of the first of `arrays`. `totals` start from zero."""
    # The peers' tapes clear only the gradients of fields.
    zeroed = [*totals, *(() if FIELDS or IS_OURS else (array.grad for array in arrays))]

    def run() -> None:
        for array in zeroed:
            array.fill(0)
        with ti.ad.Tape(loss):
            forward()

    return Launch(run, (), (arrays[0].grad,), read)


@ti.func
def stencil(position):  # type: ignore[no-untyped-def]  # the peers refuse Any
    base = ti.cast(position * CELLS - 0.5, ti.i32)
    f = position * CELLS - base
    return (
        base,
        f,
        ti.Matrix.rows([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]),
    )


@ti.kernel
def mpm_start(places: AnyArray, throw: AnyArray, x: AnyArray, v: AnyArray, F: AnyArray) -> None:
    for p in range(x.shape[1]):
        x[0, p] = places[p]
        v[0, p] = throw[0] * ti.Vector([places[p][1], places[p][0]])
        F[0, p] = ti.Matrix.identity(ti.f32, 2)


@ti.kernel
def mpm_step(
    t: ti.i32,
    x: AnyArray,
    v: AnyArray,
    F: AnyArray,
    C: AnyArray,
    momentum: AnyArray,
    mass: AnyArray,
    flow: AnyArray,
) -> None:
    for p in range(x.shape[1]):
        base, f, w = stencil(x[t, p])
        strain = F[t, p] + MPM_DT * C[t, p] @ F[t, p]
        F[t + 1, p] = strain
        turn = ti.Vector([strain[0, 0] + strain[1, 1], strain[1, 0] - strain[0, 1]]).normalized()
        R, J = ti.Matrix([[turn[0], -turn[1]], [turn[1], turn[0]]]), strain.determinant()
        stress = 2 * (strain - R) @ strain.transpose() + ti.Matrix.identity(ti.f32, 2) * J * (J - 1)
        affine = C[t, p] - 4 * MPM_DT * CELLS**2 * STIFFNESS * stress
        for i, j in ti.static(ti.ndrange(3, 3)):
            weight, d = w[i, 0] * w[j, 1], ti.Vector([i, j]) - f
            push = weight * (v[t, p] + affine @ d / CELLS)
            ti.atomic_add(momentum[t, base[0] + i, base[1] + j], push)
            ti.atomic_add(mass[t, base[0] + i, base[1] + j], weight)
    for i, j in ti.ndrange(CELLS, CELLS):
        u = momentum[t, i, j] / (mass[t, i, j] + 1e-10) - ti.Vector([0, MPM_DT * GRAVITY])
        cell = ti.Vector([i, j])
        flow[t, i, j] = ti.select((cell < WALL) & (u < 0) | (cell >= CELLS - WALL) & (u > 0), 0, u)
    for p in range(x.shape[1]):
        base, f, w = stencil(x[t, p])
        velocity, slope = ti.Vector.zero(ti.f32, 2), ti.Matrix.zero(ti.f32, 2, 2)
        for i, j in ti.static(ti.ndrange(3, 3)):
            part = w[i, 0] * w[j, 1] * flow[t, base[0] + i, base[1] + j]
            velocity += part
            slope += 4 * CELLS * part.outer_product(ti.Vector([i, j]) - f)
        x[t + 1, p] = x[t, p] + MPM_DT * velocity
        v[t + 1, p] = velocity
        C[t + 1, p] = slope


@ti.kernel
def mpm_score(x: AnyArray, v: AnyArray, loss: AnyArray) -> None:
    for p in range(x.shape[1]):
        square = x[MPM_STEPS, p].norm_sqr() + v[MPM_STEPS, p].norm_sqr()
        ti.atomic_add(loss[None], square / x.shape[1])


def bind_mpm_gradient(places: Array, first: Array, _: Array) -> Launch:
    own, throw, loss = to_own(places), with_gradient(vec2, 1), with_gradient(ti.f32)
    x, v, F, C = (with_gradient(k, MPM_STEPS + 1, len(places)) for k in (vec2, vec2, mat2, mat2))
    grids = [with_gradient(k, MPM_STEPS, CELLS, CELLS) for k in (vec2, ti.f32, vec2)]
    throw.from_numpy(first)

    def forward() -> None:
        mpm_start(own, throw, x, v, F)
        for t in range(MPM_STEPS):
            mpm_step(t, x, v, F, C, *grids)
        mpm_score(x, v, loss)

    return taped(forward, loss, [throw, x, v, F, C, *grids], grids[:2])


@ti.kernel
def wave_start(first: AnyArray, u: AnyArray) -> None:
    for i, j in ti.ndrange(u.shape[1], u.shape[2]):
        u[0, i, j] = first[i, j]
        u[1, i, j] = first[i, j]


@ti.kernel
def wave_step(t: ti.i32, u: AnyArray, speed: AnyArray) -> None:
    for i, j in ti.ndrange((1, u.shape[1] - 1), (1, u.shape[2] - 1)):
        around = u[t, i - 1, j] + u[t, i + 1, j] + u[t, i, j - 1] + u[t, i, j + 1]
        u[t + 1, i, j] = 2 * u[t, i, j] - u[t - 1, i, j] + speed[i, j] * (around - 4 * u[t, i, j])


@ti.kernel
def wave_score(u: AnyArray, loss: AnyArray) -> None:
    for i, j in ti.ndrange(u.shape[1], u.shape[2]):
        ti.atomic_add(loss[None], u[WAVE_STEPS + 1, i, j] ** 2)


def bind_wave_gradient(first: Array, speeds: Array, _: Array) -> Launch:
    own, speed, loss = to_own(first), with_gradient(ti.f32, *first.shape), with_gradient(ti.f32)
    u = with_gradient(ti.f32, WAVE_STEPS + 2, *first.shape)
    speed.from_numpy(speeds)

    def forward() -> None:
        wave_start(own, u)
        for t in range(1, WAVE_STEPS + 1):
            wave_step(t, u, speed)
        wave_score(u, loss)

    return taped(forward, loss, [speed, u])


@ti.kernel
def swing(angles: AnyArray, loss: AnyArray) -> None:
    for i in range(angles.shape[0]):
        angle, rate = angles[i], 0.0
        for _ in range(SWING_STEPS):
            rate -= SWING_DT * (ti.sin(angle) + 0.1 * rate)
            angle += SWING_DT * rate
        ti.atomic_add(loss[None], angle * angle)


def bind_swing_gradient(first: Array, _: Array) -> Launch:
    if not IS_OURS:  # whose stacks must be turned on, and sized by hand
        restart(ad_stack_experimental_enabled=True, ad_stack_size=SWING_STEPS + 4)
    angles, loss = with_gradient(ti.f32, len(first)), with_gradient(ti.f32)
    angles.from_numpy(first)
    return taped(lambda: swing(angles, loss), loss, [angles])
