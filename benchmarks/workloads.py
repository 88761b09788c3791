"""What each workload is given, at which sizes, and what it must produce."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from benchmarks import eager, gradients, outside, references
from benchmarks.references import Array

Arguments = tuple[Any, ...]
Ki, Mi = 1 << 10, 1 << 20
MANY_ARRAYS = 200
TICK_KERNELS = 20


@dataclass(frozen=True)
class Workload:
    title: str  # with a place for the size
    sizes: dict[str, int]
    arguments: Callable[[int], Arguments]  # for a size; the outputs come last
    reference: Callable[..., Any]  # see benchmarks.references
    checked_rows: int = 64 * Ki  # of each output, spread evenly from the first to the last
    tolerance: float = 1e-4
    outliers: float = 0.0  # the share of elements that may differ from the reference
    traffic_bytes: Callable[[int], int] | None = None  # if memory bounds it: the least it moves
    times_the_host: bool = False  # leave out the wait for the device


class Case(NamedTuple):
    """A workload at one size."""

    name: str
    arguments: Arguments
    rows: Array
    expected: tuple[Array, ...]

    def check(self, results: list[Array]) -> None:
        """Raises unless the last of `results` are within rounding of what was expected."""
        workload = WORKLOADS[self.name]
        for whole, expected in zip(results[-len(self.expected) :], self.expected, strict=True):
            result = whole[self.rows]
            if result.shape != expected.shape:
                raise ValueError(f"a result has shape {result.shape}, not NumPy's {expected.shape}")
            scale = np.abs(expected).mean()
            wrong = ~np.isclose(result, expected, workload.tolerance, workload.tolerance * scale)
            if wrong.mean() > workload.outliers:
                raise ValueError(f"{wrong.sum()} of {wrong.size} elements differ from NumPy's")


def make_case(name: str, size: int) -> Case:
    workload = WORKLOADS[name]
    arguments = workload.arguments(size)
    length = len(arguments[-1])
    rows = np.linspace(0, length - 1, min(length, workload.checked_rows)).round().astype(int)
    expected = workload.reference(rows, *arguments)
    return Case(name, arguments, rows, expected if isinstance(expected, tuple) else (expected,))


def uniform(low: float, high: float, *shape: int) -> Array:
    values = np.random.default_rng([*shape, int(100 * high)]).random(shape, np.float32)
    values *= high - low
    values += low
    return values


def floats(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


def ints(*shape: int) -> Array:
    return np.zeros(shape, np.int32)


def summands(count: int) -> Arguments:
    """-1, 0 and 1, with a sum that f32 holds exactly in any order."""
    draw = uniform(0, 1, count)
    return (draw < 0.26).astype(np.float32) - (draw > 0.75), floats(1)


def fluid(count: int, dim: int) -> Arguments:
    """A block in a corner, two particles to a cell's side. A step leaves its inputs as they are."""
    cells = round(count ** (1 / dim))
    state = (
        uniform(2 / cells, 2 / cells + 0.5, count, dim),
        uniform(-1, 1, count, dim),
        uniform(-8, 8, count, dim, dim),
        uniform(0.95, 1.05, count),
    )
    grid = floats(*[cells] * dim, dim), floats(*[cells] * dim)
    return 0.02 / cells, *state, *grid, *map(np.zeros_like, state)


def deformations(count: int) -> Arguments:
    matrices = uniform(-0.3, 0.3, count, 3, 3) + np.eye(3, dtype=np.float32)
    return matrices, floats(count, 3), floats(count, 3, 3)


def sparse_matrix(rows: int) -> Arguments:
    """4 to 28 entries in a row, within 2,048 columns of the diagonal."""
    lengths = uniform(4, 29, rows).astype(np.int32)
    start = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    column = np.repeat(np.arange(rows, dtype=np.int32), lengths)
    column = (column + uniform(-2048, 2048, len(column)).astype(np.int32)) % rows
    return start, column, uniform(-1, 1, len(column)), uniform(0, 2, rows), floats(rows)


def scattered_particles(count: int) -> Arguments:
    """Four to a cell, and the arrays that sort them by cell."""
    cells = round((count / 4) ** (1 / 3))
    position = uniform(0, 0.9999, count, 3)
    return cells, position, ints(cells**3 + 1), ints(cells**3), ints(count), ints(count)


def sizes(small: int, medium: int, large: int, **gpu: int) -> dict[str, int]:
    return {"small": small, "medium": medium, "large": large} | gpu


SAXPY = Workload(
    "saxpy, {:,} floats",
    sizes(4 * Ki, 256 * Ki, 32 * Mi, gpu=128 * Mi),
    lambda n: (0.5, uniform(0, 1, n), uniform(1, 2, n)),
    lambda rows, a, x, y: y[rows] + a * x[rows],
    traffic_bytes=lambda n: 12 * n,
)
COPY = Workload(
    "Copy, {:,} floats",
    SAXPY.sizes,
    lambda n: (uniform(0, 1, n), floats(n)),
    lambda rows, x, _: x[rows],
    traffic_bytes=lambda n: 8 * n,
)

SUITE = {
    "saxpy": SAXPY,
    "total": Workload(
        "Sum, {:,} floats",
        sizes(4 * Ki, 256 * Ki, 64 * Mi, gpu=256 * Mi),
        summands,
        lambda _, x, __: x.sum(dtype=np.float64, keepdims=True),
        tolerance=0,
        traffic_bytes=lambda n: 4 * n,
    ),
    "stencil3d": Workload(
        "3-D stencil, {}³",
        sizes(18, 66, 320),
        lambda n: (uniform(0, 1, n, n, n), floats(n, n, n)),
        references.diffuse,
        checked_rows=18,
        traffic_bytes=lambda n: 8 * n**3,
    ),
    "mandelbrot": Workload(
        "Mandelbrot, {}²",
        sizes(32, 256, 1024, gpu=4096),
        lambda n: (256, ints(n, n)),
        references.mandelbrot,
        checked_rows=128,
        outliers=0.005,  # rounding decides when a point near the edge of the set escapes
    ),
    "nbody": Workload(
        "N-body, {:,} bodies",
        sizes(64, Ki, 8 * Ki, gpu=256 * Ki),
        lambda n: (uniform(-1, 1, n, 3), uniform(0.5, 1.5, n), 0.01, floats(n, 3)),
        references.nbody,
        checked_rows=256,
        tolerance=3e-4,
    ),
    "math_map": Workload(
        "exp, sin and log, {:,} floats",
        sizes(Ki, 64 * Ki, 4 * Mi),
        lambda n: (uniform(0, 10, n), floats(n)),
        lambda rows, x, _: np.exp(-x[rows]) * np.sin(x[rows]) + np.log(x[rows] + 1),
    ),
    "mpm2d": Workload(
        "2-D MPM step, {:,} particles",
        sizes(Ki, 16 * Ki, 256 * Ki),
        lambda n: fluid(n, 2),
        references.mpm,
    ),
    "mpm3d": Workload(
        "3-D MPM step, {:,} particles",
        sizes(512, 32 * Ki, 256 * Ki, gpu=2 * Mi),
        lambda n: fluid(n, 3),
        references.mpm,
    ),
    "svd": Workload(
        "3x3 SVD, {:,} matrices",
        sizes(128, 8 * Ki, 256 * Ki),
        deformations,
        references.svd,
        checked_rows=8 * Ki,
        tolerance=2e-3,  # the peers stop after a fixed number of sweeps
        outliers=0.005,
    ),
    "ray_march": Workload(
        "Ray marcher, {}²",
        sizes(16, 128, 640),
        lambda n: (64, floats(n, n)),
        references.ray_march,
        checked_rows=64,
        tolerance=2e-3,  # normals are differences of close values
        outliers=0.01,
    ),
    "histogram": Workload(
        "Histogram, {:,} floats in 256 bins",
        sizes(4 * Ki, 256 * Ki, 16 * Mi),
        lambda n: (uniform(0, 0.5, n) + uniform(0, 0.49, n), ints(256)),
        lambda _, x, bins: np.bincount((x * len(bins)).astype(int), minlength=len(bins)),
        tolerance=0,
    ),
    "csr": Workload(
        "CSR matrix-vector, {:,} rows",
        sizes(256, 16 * Ki, Mi),
        sparse_matrix,
        references.csr,
        checked_rows=16 * Ki,
    ),
    "neighbours": Workload(
        "Neighbour search, {:,} particles",
        sizes(256, 8 * Ki, 128 * Ki),
        scattered_particles,
        references.neighbours,
        checked_rows=512,
        outliers=0.005,
    ),
    "matmul": Workload(
        "Matrix product, {}²",
        sizes(24, 160, 640),
        lambda n: (uniform(-1, 1, n, n), uniform(0, 2, n, n), floats(n, n)),
        lambda rows, a, b, _: a[rows].astype(np.float64) @ b,
    ),
}

OUTSIDE = {
    "lattice_boltzmann": Workload(
        "Lattice Boltzmann step, {}²",
        sizes(24, 160, 1000),
        outside.channel,
        outside.lattice_boltzmann,
    ),
    "cloth": Workload(
        "Position-based cloth, {}²",
        sizes(12, 60, 300),
        outside.sheet,
        outside.cloth,
        tolerance=2e-3,  # velocities are differences of close places
    ),
    "kmeans": Workload(
        "k-means step in f64, {:,} points",
        sizes(200, 5000, 100_000),
        outside.blobs,
        outside.kmeans,
        tolerance=1e-9,
    ),
    "edit_distance": Workload(
        "Edit distance, {:,} words",
        sizes(100, 4000, 100_000),
        outside.dictionary,
        outside.edit_distance,
        tolerance=0,
    ),
    "bilateral": Workload(
        "Bilateral filter, {}²",
        sizes(16, 96, 400),
        outside.photograph,
        outside.bilateral,
        tolerance=0,
        outliers=0.002,  # a value near a half may round either way
    ),
}

GRADIENTS = {
    "mpm_gradient": Workload(
        "MPM soft body, 32 steps, {:,} particles",
        sizes(Ki, 4 * Ki, 16 * Ki),
        gradients.block,
        gradients.mpm_gradient,
        tolerance=2e-3,
    ),
    "wave_gradient": Workload(
        "Wave equation, 32 steps, {}²",
        sizes(32, 192, 768),
        gradients.pond,
        gradients.wave_gradient,
        tolerance=1e-3,
    ),
    "swing_gradient": Workload(
        "Pendulums, 64 steps in one kernel, {:,}",
        sizes(Ki, 16 * Ki, 128 * Ki),
        lambda n: (uniform(-2, 2, n), floats(n)),
        gradients.swing_gradient,
    ),
}

TICK = Workload(
    f"A pipeline's tick, {TICK_KERNELS} kernels on {{}} floats",
    {"small": 64},
    lambda n: (uniform(0, 1, n), uniform(1, 2, n)),
    lambda rows, x, y: reduce(lambda z, n: 0.9 * z + n / 8 * x, range(TICK_KERNELS), y)[rows],
)

LAUNCHES = {
    "launch": replace(
        SAXPY,
        title="Launch, three arguments",
        sizes={"small": 16, "gpu": 16},
        traffic_bytes=None,
        times_the_host=True,
    ),
    "launch_many": Workload(
        f"Launch, a frozen dataclass of {MANY_ARRAYS} arrays",
        {"small": 4},
        lambda n: (*uniform(0, 1, MANY_ARRAYS - 1, n), floats(n)),
        lambda rows, *arrays: np.sum(arrays, axis=0)[rows],
    ),
    "tick": TICK,
    "open_bundle": replace(TICK, title="Open that pipeline's bundle, run a tick and close it"),
}


def feature(title: str, like: Workload, large: int = 4 * Mi, **changes: Any) -> Workload:
    span = {"small": Ki, "large": large}
    return replace(like, title=title + ", {:,}", sizes=span, traffic_bytes=None, **changes)


FEATURES = {
    "create": feature("Create and fill", COPY, reference=lambda rows, _, y: y[rows] + 1),
    "fill": feature("fill", SAXPY, reference=lambda rows, a, *_: np.full(len(rows), a)),
    "to_numpy": feature("to_numpy", COPY),
    "from_numpy": feature("from_numpy", COPY),
    "elements": feature("Read and write 100 elements", COPY, checked_rows=100),
    "numpy_arguments": feature("NumPy arguments", SAXPY),
    "torch_arguments": feature("PyTorch arguments", SAXPY),
    "captured_fields": feature("Captured fields", SAXPY),
    "structs": feature("A field of structs", SAXPY),
    "methods": feature("A kernel as a method", SAXPY),
    "random": feature(
        "Random numbers", COPY, reference=lambda rows, x, _: rows / len(x), tolerance=0.15
    ),
    "sort": feature("Copy and sort", COPY, 256 * Ki, reference=lambda r, x, _: np.sort(x)[r]),
    "prefix_sum": feature(
        "Copy and prefix sum",
        COPY,
        arguments=lambda n: (uniform(0, 9, n).astype(np.int32), ints(n)),
        reference=lambda rows, x, _: x.cumsum()[rows],
        tolerance=0,
    ),
}

EAGER = {
    f"eager_{name}": Workload(
        title + ", {:,} floats",
        eager.SIZES,
        partial(eager.arguments, name),
        lambda rows, *arguments: arguments[-1][rows],
    )
    for name, (title, _, _) in eager.OPERATIONS.items()
}

STENCIL2D = Workload(
    "2-D stencil, {}²",
    sizes(34, 512, 5792, gpu=12288),
    lambda n: (uniform(0, 1, n, n), floats(n, n)),
    references.diffuse,
    checked_rows=64,
    traffic_bytes=lambda n: 8 * n**2,
)

WORKLOADS = (
    SUITE
    | OUTSIDE
    | GRADIENTS
    | LAUNCHES
    | FEATURES
    | EAGER
    | {"copy": COPY, "stencil2d": STENCIL2D}
)
