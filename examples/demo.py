"""Runs particles.py twice, in fresh processes that share a new cache, and compares with NumPy."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np

from galaxies import STARS, STEPS, TIME_STEP, Floats, colliding_galaxies, velocity_after_step


@dataclass(frozen=True)
class Run:
    start_seconds: float
    step_seconds: float
    counters: dict[str, int]
    first_velocity: Floats
    energy_drift: float


def simulate(stars: int, steps: int, picture: str) -> Run:
    # The start is the import and a first call of every kernel, on next to no data.
    tiny = colliding_galaxies(8)
    began = time.perf_counter()
    import emberjit as ti
    import particles

    ti.init(arch=ti.cpu)
    universe = particles.create(tiny, width=4, height=4)
    particles.step(universe, TIME_STEP)
    particles.energy(universe.stars)
    particles.render(universe.stars, universe.film)
    start_seconds = time.perf_counter() - began

    universe = particles.create(colliding_galaxies(stars))
    initial_energy = particles.energy(universe.stars)
    began = time.perf_counter()
    particles.step(universe, TIME_STEP)
    first_velocity = universe.stars.velocity.to_numpy()
    for _ in range(steps - 1):
        particles.step(universe, TIME_STEP)
    step_seconds = (time.perf_counter() - began) / steps

    particles.save_picture(universe, picture)
    drift = abs(particles.energy(universe.stars) / initial_energy - 1)
    return Run(start_seconds, step_seconds, ti.cache.stats(), first_velocity, drift)


def simulate_in_new_process(label: str, stars: int, steps: int, picture: str) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        run = process.submit(simulate, stars, steps, picture).result()
    print(
        f"{label:<12}{run.start_seconds * 1e3:8.1f} ms   "
        f"{run.counters['compiles']} compiled, {run.counters['source_hits']} from the cache"
    )
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stars", type=int, default=STARS)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--output", default="galaxies.png", help="where to save the picture")
    options = parser.parse_args()
    if options.stars < 8 or options.steps < 1:
        parser.error("the demo needs at least 8 stars and 1 step")

    print(f"Two galaxies collide: {options.stars:,} stars, all pairs, {options.steps} steps.")
    print("A start is the import of emberjit and the first call of every kernel.\n")
    with TemporaryDirectory() as cache:
        os.environ["EMBERJIT_CACHE_DIR"] = cache
        simulate_in_new_process("Cold start", options.stars, options.steps, options.output)
        run = simulate_in_new_process("Warm start", options.stars, options.steps, options.output)

    galaxies = colliding_galaxies(options.stars)
    began = time.perf_counter()
    expected = velocity_after_step(galaxies, TIME_STEP)
    numpy_seconds = time.perf_counter() - began
    np.testing.assert_allclose(run.first_velocity, expected, rtol=0, atol=1e-4)

    pairs_per_second = options.stars**2 / run.step_seconds
    print(
        f"One step    {run.step_seconds * 1e3:8.1f} ms   "
        f"{pairs_per_second / 1e9:.1f} billion pairs a second\n"
        f"In NumPy    {numpy_seconds * 1e3:8.1f} ms   "
        f"{numpy_seconds / run.step_seconds:.0f} times as long, with the same result\n\n"
        f"The total energy changed by {run.energy_drift:.3%}. The picture is in {options.output}"
    )


if __name__ == "__main__":
    main()
