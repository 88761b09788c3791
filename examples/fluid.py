"""Marbling: vortices stir stripes of paint in a square tray."""

from typing import Any

import numpy as np

import emberjit as ti
from emberjit.math import clamp, fract, mix, smoothstep, vec2, vec3
from picture import command_line, save

options = command_line(__doc__, steps=120)
ti.init(arch=ti.cpu)

CELLS = 96  # along each side of the tray, which is the unit square
TIME_STEP = 0.01
STRIPES = 15
PAINTS = [(0.004, 0.02, 0.09), (0.01, 0.25, 0.33), (0.9, 0.82, 0.65), (0.85, 0.3, 0.02)]

vorticity, next_vorticity, stream = (ti.field(float, (CELLS, CELLS)) for _ in range(3))
velocity = vec2.field((CELLS, CELLS))
# Carrying where each pixel's paint came from, rather than its colour, keeps the edges sharp.
origin, next_origin = (vec2.field((options.size, options.size)) for _ in range(2))
light = vec3.field(origin.shape)
paints = vec3.field(len(PAINTS))


@ti.func
def centre(grid: Any, cell: Any) -> Any:
    return (cell + 0.5) / grid.shape[0]


@ti.func
def at(grid: Any, cell: Any) -> Any:
    return grid[clamp(cell, 0, grid.shape[0] - 1)]


@ti.func
def sample(grid: Any, point: Any) -> Any:
    """Interpolates between the four nearest cells."""
    place = point * grid.shape[0] - 0.5
    cell, weight = ti.floor(place, int), fract(place)
    below = mix(at(grid, cell), at(grid, cell + [1, 0]), weight.x)
    above = mix(at(grid, cell + [0, 1]), at(grid, cell + [1, 1]), weight.x)
    return mix(below, above, weight.y)


@ti.func
def walled(grid: Any, cell: Any) -> Any:
    """Mirrors a grid beyond the tray, so that it is zero on the walls and nothing crosses them."""
    return at(grid, cell) * (1 if all(0 <= cell < CELLS) else -1)


@ti.kernel
def start() -> None:
    for cell in ti.grouped(origin):
        origin[cell] = centre(origin, cell)


@ti.kernel
def add_vortex(x: float, y: float, spin: float) -> None:
    for cell in ti.grouped(vorticity):
        vorticity[cell] += spin * ti.exp(-(centre(vorticity, cell) - [x, y]).norm_sqr() / 0.06**2)


@ti.kernel
def minus_laplacian(grid: ti.Template, result: ti.Template) -> None:
    for cell in ti.grouped(grid):
        total = 4 * grid[cell]
        for offset in ti.static([(1, 0), (-1, 0), (0, 1), (0, -1)]):
            total -= walled(grid, cell + offset)
        result[cell] = total * CELLS**2


@ti.func
def carry(grid: Any, scratch: Any) -> None:
    """Gives each cell the value that was one time step upstream of it."""
    for cell in ti.grouped(grid):
        point = centre(grid, cell)
        halfway = point - TIME_STEP / 2 * sample(velocity, point)
        scratch[cell] = sample(grid, point - TIME_STEP * sample(velocity, halfway))
    for cell in ti.grouped(grid):
        grid[cell] = scratch[cell]


@ti.kernel
def flow() -> None:
    for cell in ti.grouped(velocity):
        along_x = walled(stream, cell + [1, 0]) - walled(stream, cell - [1, 0])
        along_y = walled(stream, cell + [0, 1]) - walled(stream, cell - [0, 1])
        velocity[cell] = vec2(along_y, -along_x) * CELLS / 2
    carry(vorticity, next_vorticity)
    carry(origin, next_origin)


@ti.kernel
def draw() -> None:
    for cell in ti.grouped(light):
        place = origin[cell].y * STRIPES
        this, following = paints[int(place) % len(PAINTS)], paints[int(place + 1) % len(PAINTS)]
        light[cell] = mix(this, following, smoothstep(0.8, 1.0, fract(place)))


paints.from_numpy(np.array(PAINTS))
start()
for k, (x, y) in enumerate(np.random.default_rng(3).uniform(0.12, 0.88, (14, 2))):
    add_vortex(x, y, 25 * (-1) ** k)
for _ in range(options.steps):
    # The stream function's contours are the lines of flow. It solves Poisson's equation.
    ti.linalg.MatrixFreeCG(ti.linalg.LinearOperator(minus_laplacian), vorticity, stream, tol=0.1)
    flow()
draw()
save(light, options.output)
