"""Inputs and references of the workloads that run a simulation and then its gradient."""

from typing import Any

import numpy as np

from benchmarks.references import Array

CELLS, MPM_STEPS, MPM_DT, STIFFNESS, GRAVITY, WALL = 64, 32, 6e-4, 60.0, 9.8, 3
WAVE_STEPS = 32
SWING_STEPS, SWING_DT = 64, 0.05


def block(particles: int) -> tuple[Array, Array, Array]:
    """Places, the two numbers that scale the first velocities, and their gradient."""
    side = round(particles**0.5)
    places = 0.2 + 0.5 * np.stack(np.divmod(np.arange(particles), side), 1) / side
    return places.astype(np.float32), np.array([[2, -3]], np.float32), np.zeros((1, 2), np.float32)


def _mpm_loss(x: Array, throw: Array) -> float:
    """The soft body of examples/soft_throw.py."""
    v, C, F = throw * x[:, ::-1], np.zeros((len(x), 2, 2)), np.eye(2)
    cells = np.stack(np.divmod(np.arange(CELLS**2), CELLS), 1)
    for _ in range(MPM_STEPS):
        base = (x * CELLS - 0.5).astype(int)
        f = x * CELLS - base
        w = 0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2
        F = F + MPM_DT * C @ F
        c, s = F[:, 0, 0] + F[:, 1, 1], F[:, 1, 0] - F[:, 0, 1]
        R = (np.array([[c, -s], [s, c]]) / np.hypot(c, s)).transpose(2, 0, 1)
        J = np.linalg.det(F)[:, None, None]
        stress = 2 * (F - R) @ F.transpose(0, 2, 1) + np.eye(2) * J * (J - 1)
        affine = C - 4 * MPM_DT * CELLS**2 * STIFFNESS * stress
        nodes = [
            ((base + (i, j)) @ (CELLS, 1), (w[i][:, 0] * w[j][:, 1])[:, None], (i, j) - f)
            for i in range(3)
            for j in range(3)
        ]
        momentum, mass = np.zeros((CELLS**2, 2)), np.zeros((CELLS**2, 1))
        for node, weight, d in nodes:
            np.add.at(momentum, node, weight * (v + (affine @ d[..., None])[..., 0] / CELLS))
            np.add.at(mass, node, weight)
        u = momentum / (mass + 1e-10) - (0, MPM_DT * GRAVITY)
        u[(cells < WALL) & (u < 0) | (cells >= CELLS - WALL) & (u > 0)] = 0
        v = np.sum([weight * u[node] for node, weight, _ in nodes], 0)
        C = np.sum([4 * CELLS * (k * u[n])[..., None] * d[:, None] for n, k, d in nodes], 0)
        x = x + MPM_DT * v
    return float((x**2 + v**2).sum() / len(x))


def mpm_gradient(rows: Array, x: Array, throw: Array, _: Array) -> Any:
    x, nudges = x.astype(np.float64), 1e-5 * np.eye(2)
    return np.array([[_mpm_loss(x, throw + n) - _mpm_loss(x, throw - n) for n in nudges]]) / 2e-5


def pond(side: int) -> tuple[Array, Array, Array]:
    """The first heights, the squared speed in each cell, and its gradient."""
    i, j = np.mgrid[:side, :side].astype(np.float32)
    return np.sin(i / 3) * np.cos(j / 4), 0.3 + 0.1 * np.sin(i / 7 + j / 5), np.zeros_like(i)


def wave_gradient(rows: Array, first: Array, speed: Array, _: Array) -> Any:
    inner = np.s_[1:-1, 1:-1]

    def laplacian(u: Array) -> Any:
        return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[inner]

    u = [first.astype(np.float64)] * 2
    for _step in range(WAVE_STEPS):
        u.append(np.pad((2 * u[-1] - u[-2])[inner] + speed[inner] * laplacian(u[-1]), 1))
    later, adjoint, total = np.zeros_like(u[0]), 2 * u[-1], np.zeros_like(u[0])
    for before in u[-2:0:-1]:
        total[inner] += adjoint[inner] * laplacian(before)
        spread = np.pad(laplacian(speed * adjoint), 1)
        later, adjoint = adjoint, 2 * adjoint - later + spread
    return total[rows]


def swing_gradient(rows: Array, angles: Array, _: Array) -> Any:
    """Of the sum of the squares of the last angles of damped pendulums."""
    angle = angles[rows].astype(np.float64)
    rate, d_angle, d_rate = np.zeros_like(angle), np.ones_like(angle), np.zeros_like(angle)
    for _step in range(SWING_STEPS):
        d_rate -= SWING_DT * (np.cos(angle) * d_angle + 0.1 * d_rate)
        rate -= SWING_DT * (np.sin(angle) + 0.1 * rate)
        angle, d_angle = angle + SWING_DT * rate, d_angle + SWING_DT * d_rate
    return 2 * angle * d_angle
