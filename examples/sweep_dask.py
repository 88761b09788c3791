"""Finds the driving frequency at which a damped spring swings most, on a Dask cluster.

The kernel, its func and a dataclass of ndarrays are defined in this script, and reach the workers
by pickling. The cluster runs on this machine, and listens on its loopback address alone.
"""

import argparse
import dataclasses
from typing import Literal

import numpy as np
from distributed import Client, LocalCluster

import emberjit as ti

Values = ti.Ndarray[ti.f64, Literal[1]]
TIME_STEP, STEPS = 0.002, 100_000


@dataclasses.dataclass(frozen=True)
class Springs:
    """Each has unit mass and stiffness, and is driven at a frequency of its own."""

    frequency: Values
    amplitude: Values


@ti.func
def acceleration(x: ti.f64, v: ti.f64, damping: ti.f64, phase: ti.f64) -> ti.f64:
    return ti.cos(phase) - x - damping * v


@ti.kernel
def swing(springs: Springs, damping: ti.f64) -> None:
    for i in springs.frequency:
        x, v, most = ti.f64(0.0), ti.f64(0.0), ti.f64(0.0)
        for step in range(STEPS):
            v += TIME_STEP * acceleration(x, v, damping, springs.frequency[i] * step * TIME_STEP)
            x += TIME_STEP * v
            if step > STEPS * 3 // 4:  # the start has died away
                most = max(most, x)
        springs.amplitude[i] = most


def resonance(damping: float, springs: Springs) -> tuple[float, float]:
    """Runs on a worker, which may share `springs` between its tasks."""
    own = dataclasses.replace(springs, amplitude=ti.ndarray(ti.f64, springs.frequency.shape))
    swing(own, damping)
    best = int(own.amplitude.to_numpy().argmax())
    return own.frequency[best], own.amplitude[best]


def main() -> None:
    parser = argparse.ArgumentParser(description="Sweeps a spring's damping on a Dask cluster.")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--frequencies", type=int, default=512)
    options = parser.parse_args()

    springs = Springs(*(ti.ndarray(ti.f64, options.frequencies) for _ in range(2)))
    springs.frequency.from_numpy(np.linspace(0.5, 1.1, options.frequencies))
    dampings = [0.2, 0.4, 0.6, 0.8, 1.0]
    cluster = LocalCluster(
        n_workers=options.workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,  # pyright: ignore[reportArgumentType]
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        peaks = [task.result() for task in client.map(resonance, dampings, springs=springs)]

    for damping, (frequency, amplitude) in zip(dampings, peaks):
        print(f"damping {damping}: amplitude {amplitude:.3f} at frequency {frequency:.3f}")


if __name__ == "__main__":
    main()
