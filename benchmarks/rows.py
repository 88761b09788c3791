"""The rows of the table: what each measures, on which systems, and against what target."""

import statistics
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from benchmarks import startup_program
from benchmarks.systems import LANGUAGES, OURS, Runner
from benchmarks.workloads import WORKLOADS

Times = dict[str, float]  # seconds, by system
Sampler = Callable[[str], Any]  # runs one process of a system, and gives its report


class Row(NamedTuple):
    title: str
    prepare: Callable[["Row", Runner, Path], Sampler]
    size: int
    systems: tuple[str, ...]
    rivals: tuple[str, ...]  # the ratio is to the fastest of these
    target: float | dict[str, float]  # the ratio wanted, or one for each CPU target
    workload: str = ""


def prepare_kernel(row: Row, runner: Runner, scratch: Path) -> Sampler:
    """Each process starts on an empty cache, so that it also times a compile."""
    workload = WORKLOADS[row.workload]
    expected = scratch / "expected.npy"
    np.save(expected, workload.reference(*workload.arguments(row.size)))

    def sample(system: str) -> Any:
        command = "-m", "benchmarks.kernel_worker", system, row.workload, row.size, expected
        return runner.run(system, Path(mkdtemp(dir=scratch)), *command)

    return sample


def prepare_startup(row: Row, runner: Runner, scratch: Path) -> Sampler:
    """A first process of each system fills its kernel cache and its bytecode caches."""

    def run(system: str) -> Any:
        return runner.run(system, scratch / system, "-m", "benchmarks.startup_worker", row.size)

    for system in row.systems:
        (scratch / system).mkdir()
        (scratch / system / "program.py").write_text(startup_program.source(system, row.size))
        run(system)

    def sample(system: str) -> Any:
        report = run(system)
        hits = report.pop("cache_hits")
        if hits not in (row.size, None):
            raise SystemExit(f"{system} took {hits} of {row.size} kernels from its cache")
        return report

    return sample


def measure(row: Row, runner: Runner, scratch: Path, rounds: int) -> dict[str, Times]:
    """Runs the systems in turn, round after round. Gives the median of each figure they report."""
    sample = row.prepare(row, runner, Path(mkdtemp(dir=scratch)))
    reports = [{system: sample(system) for system in row.systems} for _ in range(rounds)]
    return {
        figure: {s: statistics.median(report[s][figure] for report in reports) for s in row.systems}
        for figure in reports[0][OURS]
    }


EVERY = tuple(LANGUAGES)
THREADED = (OURS, "gstaichi", "numba")
BY_LANES: dict[str, float] = {"avx512": 5, "avx2": 3}


def compute_row(title: str, workload: str, size: int) -> Row:
    return Row(title, prepare_kernel, size, THREADED, THREADED[1:], BY_LANES, workload)


ROWS = {
    "mandelbrot": compute_row("Mandelbrot, 1024², 256 steps", "mandelbrot", 1024),
    "nbody": compute_row("N-body, 8,192 bodies, n by 3", "nbody", 8192),
    # Both layouts, because Numba vectorises its inner loop over this one alone.
    "nbody-planar": compute_row("N-body, 8,192 bodies, 3 by n", "nbody_planar", 8192),
    "map": compute_row("exp, sin and log, 4 Mi floats", "math_map", 4 << 20),
    "startup": Row("Import and call 100 cached kernels", prepare_startup, 100, EVERY, EVERY[1:], 5),
    "launch": Row(
        "Launch, three arguments", prepare_kernel, 16, EVERY, ("gstaichi",), 20, "launch"
    ),
}
