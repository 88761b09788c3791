"""Learns how to throw a soft block at a target, by gradient descent through an MPM simulation."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import emberjit as ti
from emberjit.math import mat2, vec2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--side", type=int, default=48, help="of the block, in particles")
parser.add_argument("--iterations", type=int, default=30)
parser.add_argument("--output", type=Path, default=Path("soft_throw.png"))
options = parser.parse_args()
if min(options.side, options.iterations) < 2:
    parser.error("--side and --iterations need 2 or more")
ti.init(arch=ti.cpu)

CELLS, STEPS, TIME_STEP = 48, 500, 8e-4
STIFFNESS, GRAVITY, WALL = 60.0, 9.8, 3
TARGET, LEARNING_RATE = vec2(0.7, 0.22), 4.0
PARTICLES = options.side**2

# A gradient reads again what its kernel read, so each step has a row of its own.
x, v = (vec2.field((STEPS + 1, PARTICLES), needs_grad=True) for _ in range(2))
C, F = (mat2.field((STEPS + 1, PARTICLES), needs_grad=True) for _ in range(2))
momentum, flow = (vec2.field((STEPS, CELLS, CELLS), needs_grad=True) for _ in range(2))
mass = ti.field(float, (STEPS, CELLS, CELLS), needs_grad=True)
throw, centre = (vec2.field((), needs_grad=True) for _ in range(2))
loss = ti.field(float, (), needs_grad=True)


@ti.kernel
def start() -> None:
    for p in range(PARTICLES):
        x[0, p] = vec2(0.12, 0.3) + 0.16 * vec2(p // options.side, p % options.side) / options.side
        v[0, p], F[0, p] = throw[None], ti.Matrix.identity(float, 2)


@ti.func
def stencil(position: Any) -> Any:
    """The first of the 3x3 nodes around a position, the offset from that, and their weights."""
    base = int(position * CELLS - 0.5)
    f = position * CELLS - base
    return base, f, [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]


@ti.kernel
def step(t: int) -> None:
    for p in range(PARTICLES):
        base, f, w = stencil(x[t, p])
        strain = F[t, p] + TIME_STEP * C[t, p] @ F[t, p]
        F[t + 1, p] = strain
        J, (R, _) = strain.determinant(), ti.polar_decompose(strain)
        stress = 2 * (strain - R) @ strain.transpose() + ti.Matrix.diag(2, J * (J - 1))
        affine = C[t, p] - 4 * TIME_STEP * CELLS**2 * STIFFNESS * stress
        for i, j in ti.static(ti.ndrange(3, 3)):
            node, weight = base + [i, j], w[i].x * w[j].y
            momentum[t, node] += weight * (v[t, p] + affine @ (vec2(i, j) - f) / CELLS)
            mass[t, node] += weight
    for cell in ti.grouped(ti.ndrange(CELLS, CELLS)):
        u = momentum[t, cell] / (mass[t, cell] + 1e-10) - vec2(0, TIME_STEP * GRAVITY)
        leaves = (cell < WALL) & (u < 0) | (cell >= CELLS - WALL) & (u > 0)
        flow[t, cell] = ti.select(leaves, 0, u)
    for p in range(PARTICLES):
        base, f, w = stencil(x[t, p])
        velocity, slope = vec2(0), mat2(0)
        for i, j in ti.static(ti.ndrange(3, 3)):
            part = w[i].x * w[j].y * flow[t, base + [i, j]]
            velocity += part
            slope += 4 * CELLS * part.outer_product(vec2(i, j) - f)
        x[t + 1, p], v[t + 1, p], C[t + 1, p] = x[t, p] + TIME_STEP * velocity, velocity, slope


@ti.kernel
def score() -> None:
    for p in range(PARTICLES):
        centre[None] += x[STEPS, p] / PARTICLES
    loss[None] = (centre[None] - TARGET).norm_sqr() / 2


def plot(losses: list[float], side: int = 480) -> Image.Image:
    """The last throw on the left, and the loss on the right."""
    picture = Image.new("RGB", (2 * side, side), "white")
    draw = ImageDraw.Draw(picture)
    for t, frame in list(enumerate(x.to_numpy()))[:: STEPS // 4]:
        shade = 200 - 200 * t // STEPS
        draw.point([(a * side, (1 - b) * side) for a, b in frame], (shade, shade, 255))
    a, b = TARGET.x * side, (1 - TARGET.y) * side
    draw.ellipse((a - 5, b - 5, a + 5, b + 5), "red")

    levels = np.log10(np.maximum(losses, 1e-12))
    low, high = int(np.floor(levels.min())), int(np.floor(levels.max())) + 1
    left, right, top, bottom = side + 50, 2 * side - 20, 30, side - 30
    for level in range(low, high + 1):
        y = float(np.interp(level, (low, high), (bottom, top)))
        draw.line((left, y, right, y), "lightgrey")
        draw.text((side + 10, y - 6), f"1e{level}", "black")
    across = np.linspace(left, right, len(losses))
    draw.line(list(zip(across, np.interp(levels, (low, high), (bottom, top)))), "red", 2)
    draw.text((left, bottom + 8), f"The loss, in iterations 1 to {len(losses)}", "black")
    return picture


losses = []
for iteration in range(1, options.iterations + 1):
    for total in (momentum, mass, centre):
        total.fill(0)
    with ti.ad.Tape(loss):
        start()
        for t in range(STEPS):
            step(t)
        score()
    losses.append(loss[None])
    print(f"{iteration:3}  loss {loss[None]:.3e}  throw {throw[None].x:.3f} {throw[None].y:.3f}")
    throw[None] -= LEARNING_RATE * throw.grad[None]
plot(losses).save(options.output)
print(f"The picture is in {options.output}")
