"""A path tracer: a spiral of glass, metal and painted marbles in hazy sunlight."""

import colorsys
import math
from typing import Any

import emberjit as ti
from emberjit.math import inf, mix, normalize, reflect, refract, smoothstep, vec2, vec3
from picture import command_line, save

options = command_line(__doc__, steps=400)
ti.init(arch=ti.cpu)

PAINT, METAL, GLASS = range(3)
MARBLES = 24
BOUNCES = 8
GLASS_INDEX = 1.5
EYE, TARGET = vec3(0.2, 6.2, 7), vec3(0.2, 0.2, 0.3)
APERTURE = 0.05
SUN = normalize(vec3(-1, 0.8, 0.3))

Sphere = ti.types.struct(centre=vec3, radius=float, colour=vec3, material=int)
spheres = Sphere.field(shape=MARBLES + 1)
light = vec3.field((options.size, options.size))


@ti.func
def first_hit(origin: Any, direction: Any) -> Any:
    """The distance to the nearest sphere along a ray, or infinity, and that sphere's index."""
    nearest, index = inf, 0
    for k in range(MARBLES + 1):
        offset = spheres[k].centre - origin
        middle = offset.dot(direction)
        square = spheres[k].radius ** 2 - (offset - middle * direction).norm_sqr()
        if square > 0:
            half_chord = ti.sqrt(square)
            distance = middle - half_chord if middle > half_chord else middle + half_chord
            if 0 < distance < nearest:
                nearest, index = distance, k
    return nearest, index


@ti.func
def any_direction() -> Any:
    return normalize(vec3(ti.randn(), ti.randn(), ti.randn()))


@ti.func
def scatter(sphere: Any, direction: Any, outward: Any) -> Any:
    """Where a ray goes from a surface, and the share of each colour that goes with it."""
    is_entering = direction.dot(outward) < 0
    normal = outward if is_entering else -outward
    mirrored = reflect(direction, normal)
    if sphere.material == METAL:
        return normalize(mirrored + 0.05 * any_direction()), sphere.colour
    if ti.random() < mix(0.04, 1.0, (1 + direction.dot(normal)) ** 5):  # Schlick's reflectance
        return mirrored, vec3(1)
    if sphere.material == PAINT:
        return normalize(normal + 0.999 * any_direction()), sphere.colour
    bent = refract(direction, normal, 1 / GLASS_INDEX if is_entering else GLASS_INDEX)
    return normalize(bent) if any(bent != 0) else mirrored, sphere.colour


@ti.func
def sky(direction: Any) -> Any:
    sun = smoothstep(0.8, 0.9, direction.dot(SUN)) * vec3(4.4, 3.6, 2.5)
    return sun + mix(vec3(0.5, 0.48, 0.46), vec3(0.12, 0.22, 0.45), max(direction.y, 0))


@ti.kernel
def expose(share: float) -> None:
    """Follows one more ray for each pixel."""
    for pixel in ti.grouped(light):
        forward = TARGET - EYE
        across = normalize(forward.cross(vec3(0, 1, 0)))
        up = normalize(across.cross(forward))
        u, v = 6 * ((pixel + vec2(ti.random(), ti.random())) / options.size - 0.5)
        origin = EYE + APERTURE * (ti.randn() * across + ti.randn() * up)
        direction = normalize(TARGET + u * across + v * up - origin)
        carried = vec3(share)
        for _ in range(BOUNCES):
            distance, k = first_hit(origin, direction)
            if distance == inf:
                light[pixel] += carried * sky(direction)
                break
            origin += distance * direction
            outward = normalize(origin - spheres[k].centre)
            direction, tint = scatter(spheres[k], direction, outward)
            origin += 1e-3 * ti.math.sign(direction.dot(outward)) * outward
            carried *= tint


spheres[MARBLES] = Sphere(vec3(0, -200, 0), 200, vec3(0.55), PAINT)  # the ground
spheres[0] = Sphere(vec3(0, 0.9, 0), 0.9, vec3(0.97), GLASS)
for k in range(1, MARBLES):
    radius, angle, reach = 0.5 - 0.012 * k, 0.9 * k**0.8 + 2.6, 1.4 + 0.062 * k
    centre = vec3(reach * math.cos(angle), radius - reach**2 / 400, reach * math.sin(angle))
    colour = vec3(colorsys.hsv_to_rgb(k / MARBLES, (0.95, 0.6, 0.4)[k % 3], 0.9))
    spheres[k] = Sphere(centre, radius, colour, k % 3)
for _ in range(options.steps):
    expose(1 / options.steps)
save(light, options.output)
