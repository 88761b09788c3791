"""Two spiral galaxies collide. Every star pulls on every other, and a kernel draws the result.

Usage: python examples/particles.py [PICTURE.png]
"""

import sys
from dataclasses import dataclass
from typing import Any, Literal

import emberjit as ti
from galaxies import SOFTENING, STARS, STEPS, TIME_STEP, Galaxies, colliding_galaxies

WIDTH, HEIGHT = 1280, 720
VIEW_HEIGHT = 4.2  # in the simulation's units
GLOW_RADIUS = 20  # in pixels

vec3 = ti.types.Vector[ti.f32, Literal[3]]
rgb8 = ti.types.Vector[ti.u8, Literal[3]]


@dataclass(frozen=True)
class Stars:
    position: ti.Ndarray[vec3, Literal[1]]
    velocity: ti.Ndarray[vec3, Literal[1]]
    colour: ti.Ndarray[vec3, Literal[1]]
    mass: ti.Ndarray[ti.f32, Literal[1]]


@dataclass(frozen=True)
class Film:
    light: ti.Ndarray[vec3, Literal[2]]
    pixels: ti.Ndarray[rgb8, Literal[2]]


@dataclass(frozen=True)
class Universe:
    stars: Stars
    film: Film


@ti.func
def inverse_distance(offset: vec3) -> ti.f32:
    return ti.rsqrt(offset.norm_sqr() + SOFTENING**2)


@ti.kernel
def step(universe: Universe, dt: ti.f32) -> None:
    """Leapfrog: drift for half the step, kick, and drift again."""
    count = universe.stars.mass.shape[0]
    for i in range(count):
        universe.stars.position[i] += 0.5 * dt * universe.stars.velocity[i]
    for i in range(count):
        here = universe.stars.position[i]
        acceleration = vec3(0.0)
        for j in range(count):
            offset = universe.stars.position[j] - here
            acceleration += universe.stars.mass[j] * inverse_distance(offset) ** 3 * offset
        universe.stars.velocity[i] += dt * acceleration
    for i in range(count):
        universe.stars.position[i] += 0.5 * dt * universe.stars.velocity[i]


@ti.kernel
def energy(stars: Stars) -> ti.f64:
    total = ti.f64(0.0)
    for i in range(stars.mass.shape[0]):
        here = stars.position[i]
        potential = stars.mass[i] / SOFTENING  # cancels the star's own term
        for j in range(stars.mass.shape[0]):
            potential -= stars.mass[j] * inverse_distance(stars.position[j] - here)
        total += 0.5 * stars.mass[i] * (stars.velocity[i].norm_sqr() + potential)
    return total


@ti.func
def glow(distance_squared: ti.f32) -> ti.f32:
    """A sharp point inside a wide halo, which fades to nothing at GLOW_RADIUS."""
    halo = ti.max(1.0 - distance_squared / GLOW_RADIUS**2, 0.0)
    return ti.exp(-1.2 * distance_squared) + 0.014 * halo**4


@ti.kernel
def render(stars: Stars, film: Film) -> None:
    height, width = film.light.shape[0], film.light.shape[1]
    for row, column in ti.ndrange(height, width):
        film.light[row, column] = vec3(0.001, 0.0015, 0.004)
    for i in range(stars.mass.shape[0]):
        x = 0.5 * width + stars.position[i][0] * height / VIEW_HEIGHT
        y = 0.5 * height - stars.position[i][1] * height / VIEW_HEIGHT
        for row, column in ti.ndrange(
            (ti.max(int(y) - GLOW_RADIUS, 0), ti.min(int(y) + GLOW_RADIUS + 1, height)),
            (ti.max(int(x) - GLOW_RADIUS, 0), ti.min(int(x) + GLOW_RADIUS + 1, width)),
        ):
            film.light[row, column] += stars.colour[i] * glow((column - x) ** 2 + (row - y) ** 2)
    for row, column in ti.ndrange(height, width):
        light = film.light[row, column]
        film.pixels[row, column] = ti.cast(255.0 * (light / (1.0 + light)) ** 0.6, ti.u8)


def ndarray_of(values: Any, dtype: Any) -> ti.Ndarray:
    array = ti.ndarray(dtype, len(values))
    array.from_numpy(values)
    return array


def create(galaxies: Galaxies, width: int = WIDTH, height: int = HEIGHT) -> Universe:
    stars = Stars(
        position=ndarray_of(galaxies.position, vec3),
        velocity=ndarray_of(galaxies.velocity, vec3),
        colour=ndarray_of(galaxies.colour, vec3),
        mass=ndarray_of(galaxies.mass, ti.f32),
    )
    film = Film(light=ti.ndarray(vec3, (height, width)), pixels=ti.ndarray(rgb8, (height, width)))
    return Universe(stars, film)


def save_picture(universe: Universe, path: str) -> None:
    from PIL import Image

    render(universe.stars, universe.film)
    Image.fromarray(universe.film.pixels.to_numpy()).save(path)


def main(path: str = "galaxies.png") -> None:
    ti.init(arch=ti.cpu)
    universe = create(colliding_galaxies(STARS))
    for done in range(STEPS):
        if done % 40 == 0:
            print(f"step {done:3}: energy {energy(universe.stars):.5f}")
        step(universe, TIME_STEP)
    save_picture(universe, path)
    print(f"Saved {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
