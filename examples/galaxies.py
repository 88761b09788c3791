"""The initial state of two colliding galaxies, and the pull between their stars, in NumPy alone.

The gravitational constant is 1. A galaxy is one heavy core inside a disc of light stars.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STARS = 16384
STEPS = 220
TIME_STEP = 0.025
SOFTENING = 0.15  # forces level off inside this distance
DISC_SHARE = 0.1  # of a galaxy's mass

Floats = NDArray[np.float32]


class Galaxies(NamedTuple):
    position: Floats
    velocity: Floats
    colour: Floats
    mass: Floats


def galaxy(count: int, mass: float, tilt: float, tint: tuple[float, float, float]) -> Galaxies:
    """A galaxy at rest at the origin, its stars on circular orbits. Its core comes first."""
    rng = np.random.default_rng(count)
    share = np.linspace(0, 1, count)  # of the disc's mass that is nearer the core
    radius = np.sqrt(mass) * 1.1 * share**0.8
    angle = rng.uniform(0, 2 * np.pi, count)
    inner_mass = mass * (1 - DISC_SHARE + DISC_SHARE * share)
    speed = radius * np.sqrt(inner_mass / (radius**2 + SOFTENING**2) ** 1.5)

    axes = np.array([[1, 0, 0], [0, np.cos(tilt), np.sin(tilt)], [0, -np.sin(tilt), np.cos(tilt)]])
    outward = np.column_stack([np.cos(angle), np.sin(angle), rng.normal(0, 0.03, count)]) @ axes
    forward = np.cross(axes[2], outward)

    masses = np.full(count, mass * DISC_SHARE / (count - 1))
    masses[0] = mass * (1 - DISC_SHARE)
    youth = np.sqrt(share)[:, None]
    colour = (1 - youth) * np.array([1.0, 0.6, 0.25]) + youth * np.array(tint)
    colour *= rng.lognormal(-1.3, 0.9, (count, 1))
    arrays = radius[:, None] * outward, speed[:, None] * forward, colour, masses
    return Galaxies(*(array.astype(np.float32) for array in arrays))


def colliding_galaxies(count: int) -> Galaxies:
    """Two galaxies about to swing past each other, their centre of mass at rest at the origin."""
    large = galaxy(count - count * 2 // 5, mass=1.0, tilt=0.3, tint=(0.15, 0.4, 1.0))
    small = galaxy(count * 2 // 5, mass=0.7, tilt=-0.7, tint=(1.0, 0.22, 0.3))
    separation = np.array([3.0, 1.85, 0.0], np.float32)
    approach = np.array([-0.77, 0.17, 0.0], np.float32)
    for one, other, side in (large, small, -1), (small, large, 1):
        lever = side * other.mass.sum() / (one.mass.sum() + other.mass.sum())
        one.position[:] += lever * separation
        one.velocity[:] += lever * approach
    return Galaxies(*map(np.concatenate, zip(large, small)))


def velocity_after_step(galaxies: Galaxies, dt: float) -> Floats:
    """The costly part of a leapfrog step, in blocks of stars small enough to stay in cache."""
    position = np.ascontiguousarray((galaxies.position + 0.5 * dt * galaxies.velocity).T)
    velocity = galaxies.velocity.copy()
    for start in range(0, len(velocity), 4):
        block = slice(start, start + 4)
        offset = position[:, None, :] - position[:, block, None]
        square = np.einsum("aij,aij->ij", offset, offset) + SOFTENING**2
        weight = galaxies.mass / (square * np.sqrt(square))
        velocity[block] += dt * np.einsum("aij,ij->ia", offset, weight)
    return velocity
