"""A gingham cloth, made of masses and springs, falls over a ball."""

from typing import Any

import emberjit as ti
from emberjit.math import clamp, mix, normalize, vec2, vec3
from picture import command_line, save

options = command_line(__doc__, steps=6000)
ti.init(arch=ti.cpu)

KNOTS = 72  # along each side of the cloth
SPACING = 1.45 / (KNOTS - 1)
TIME_STEP = 2e-4
STIFFNESS, DRAG, FRICTION = 2e5, 2.5, 0.02
RADIUS = 0.36
BALL = vec3(0, 0.45, 0)  # its centre
SPRINGS = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
EYE, SUN = normalize(vec3(0.55, 0.5, 1)), normalize(vec3(-0.6, 1, 0.55))  # directions to them

position, velocity, normal = (vec3.field((KNOTS, KNOTS)) for _ in range(3))
light = vec3.field((options.size, options.size))
eye_depth, sun_depth = (ti.field(float, light.shape) for _ in range(2))
DOTS = 2 * options.size  # along each side of the cloth, enough to leave no pixel uncovered


@ti.kernel
def start() -> None:
    for knot in ti.grouped(position):
        x, z = (knot - (KNOTS - 1) / 2) * SPACING
        position[knot] = vec3(x + 0.04, BALL.y + RADIUS + 0.05 + 0.002 * ti.random(), z)


@ti.kernel
def step() -> None:
    for knot in ti.grouped(position):
        force = vec3(0, -9.8, 0) - DRAG * velocity[knot]
        for offset in ti.static(SPRINGS):
            other = knot + offset
            if all(0 <= other < KNOTS):
                span = position[other] - position[knot]
                stretch = span.norm() - SPACING * vec2(offset).norm()
                # Threads resist stretching far more than the weave resists shearing.
                stiffness = STIFFNESS * (0.025 if all(offset) else 1)
                force += stiffness * stretch * normalize(span)
        velocity[knot] += TIME_STEP * force
    for knot in ti.grouped(position):
        p, v = position[knot], velocity[knot]
        if (p - BALL).norm() < RADIUS:
            outward = normalize(p - BALL)
            v = (1 - FRICTION) * (v - min(v.dot(outward), 0) * outward)
        if p.y < 0.01:
            v = (1 - FRICTION) * vec3(v.x, max(v.y, 0), v.z)
        position[knot], velocity[knot] = p + TIME_STEP * v, v


@ti.func
def camera(towards: Any) -> Any:
    """The matrix that takes a point to its place across and up a view, and its nearness."""
    across = normalize(vec3(0, 1, 0).cross(towards))
    return ti.Matrix.rows([across, towards.cross(across), towards])


@ti.func
def project(point: Any, towards: Any) -> Any:
    """The pixel that shows a point, and the point's nearness."""
    seen = camera(towards) @ (point - [0, 0.33, 0])
    return clamp(int((seen.xy / 1.6 + 0.5) * options.size), 0, options.size - 1), seen.z


@ti.func
def on_cloth(grid: Any, dot: Any) -> Any:
    """Interpolates between the four knots around a dot."""
    place = dot / DOTS * (KNOTS - 1)
    i, j = ti.floor(place, int)
    u, v = place - [i, j]
    return mix(mix(grid[i, j], grid[i + 1, j], u), mix(grid[i, j + 1], grid[i + 1, j + 1], u), v)


@ti.func
def shade(colour: Any, point: Any, facing: Any) -> Any:
    pixel, nearness = project(point + 0.01 * facing, SUN)
    sunlit = 0.0
    for offset in ti.grouped(ti.ndrange((-2, 3), (-2, 3))):
        sunlit += (sun_depth[clamp(pixel + offset, 0, options.size - 1)] < nearness + 0.01) / 25
    sky = (0.7 + 0.3 * facing.y) * vec3(0.2, 0.23, 0.3)
    return colour * (sky + sunlit * max(facing.dot(SUN), 0) * vec3(0.95, 0.87, 0.72))


@ti.kernel
def draw() -> None:
    for i, j in normal:
        along_i = position[min(i + 1, KNOTS - 1), j] - position[max(i - 1, 0), j]
        along_j = position[i, min(j + 1, KNOTS - 1)] - position[i, max(j - 1, 0)]
        normal[i, j] = normalize(along_j.cross(along_i))
    for dot in ti.grouped(ti.ndrange(DOTS, DOTS)):
        for depth, towards in ti.static([(eye_depth, EYE), (sun_depth, SUN)]):
            pixel, nearness = project(on_cloth(position, dot), towards)
            ti.atomic_max(depth[pixel], nearness)
    for pixel in ti.grouped(light):  # the floor
        point = vec3(((pixel + 0.5) / options.size - 0.5) * 1.6, 0) @ camera(EYE) + [0, 0.33, 0]
        light[pixel] = shade(vec3(0.3, 0.42, 0.45), point - point.y / EYE.y * EYE, vec3(0, 1, 0))
    for dot in ti.grouped(ti.ndrange(DOTS, DOTS)):
        point, facing = on_cloth(position, dot), normalize(on_cloth(normal, dot))
        pixel, nearness = project(point, EYE)
        if nearness > eye_depth[pixel] - 1e-5:
            dyed_threads = (dot * 25 // DOTS % 2).sum()
            colour = 0.9 * vec3(0.85, 0.2, 0.2) ** dyed_threads
            light[pixel] = shade(colour, point, facing if facing.dot(EYE) > 0 else -facing)


start()
for _ in range(options.steps):
    step()
eye_depth.fill(-ti.math.inf)
sun_depth.fill(-ti.math.inf)
draw()
save(light, options.output)
