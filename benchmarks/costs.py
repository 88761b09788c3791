"""What index checks cost, and the most arithmetic that this CPU can do."""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

import emberjit as ti

Floats = ti.types.ndarray(ti.f32, 1)
Grid = ti.types.ndarray(ti.f32, 2)
Indices = ti.types.ndarray(ti.i32, 1)
CHAINS = 6  # of dependent multiply-adds: with two vectors of each, enough to fill the CPU's units


@ti.kernel
def stencil(x: Grid, y: Grid) -> None:
    for i, j in ti.ndrange((1, x.shape[0] - 1), (1, x.shape[1] - 1)):
        y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]


@ti.kernel
def gather(x: Floats, where: Indices, y: Floats) -> None:
    for i in y:
        y[i] = x[where[i]]


@ti.kernel
def many_loops(x: Floats, where: Indices, y: Floats) -> None:
    for k in ti.static(range(400)):
        for i in y:
            if y[i] > k:
                y[i] += x[where[i]]


@ti.kernel
def multiply_adds(x: Floats, steps: ti.i32) -> None:
    for i in x:
        factor = x[i]
        chains = ti.Vector([factor + k for k in range(CHAINS)])
        for _ in range(steps):
            chains = chains * factor + factor
        x[i] = chains.sum() * 0


def best_s(run: Callable[[], object]) -> float:
    return min(timeit.repeat(run, number=10, repeat=30)) / 10


def time_kernels(check: bool) -> dict[str, float]:
    ti.init(check_out_of_bound=check, offline_cache=False)
    grid, values = np.ones((512, 512), np.float32), np.ones(2**18, np.float32)
    where = np.random.default_rng(0).integers(0, values.size, values.size, np.int32)
    times = {
        "Run a 512 by 512 stencil": best_s(partial(stencil, grid, grid.copy())),
        "Run a gather of 256 Ki floats": best_s(partial(gather, values, where, values.copy())),
    }
    start = time.perf_counter()
    many_loops(values, where[:1], values[:1].copy())
    return times | {
        "Compile 400 loops with two unprovable checks each": time.perf_counter() - start
    }


def main() -> None:
    unchecked, checked = time_kernels(False), time_kernels(True)
    for name, time_s in checked.items():
        print(f"{name}: {time_s * 1e3:.3f} ms, {time_s / unchecked[name]:.2f}x the time unchecked")
    x, steps = np.zeros(8192, np.float32), 8192
    rate = x.size * steps * CHAINS / best_s(partial(multiply_adds, x, steps))
    print(f"f32 multiply-adds: {rate / 1e9:.0f} billion a second")


if __name__ == "__main__":
    main()
