"""What a run measured, and how it compares with the targets."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks import eager
from benchmarks.programs import LARGE_BODIES
from benchmarks.systems import OURS
from benchmarks.workloads import EAGER, FEATURES, GRADIENTS, OUTSIDE, SUITE, WORKLOADS

# By key ("saxpy/large") and system: a figure, a failure's message, or None if it does not apply.
Figures = dict[str, dict[str, float | str | None]]
Rivals = Mapping[str, tuple[str, ...]]  # by title: systems, of which the fastest counts

SIZES = "small", "medium", "large"
GROWTH_PARTS = 40, 400
SHARED_WORKLOADS = "saxpy", "mandelbrot"  # at the medium size, for short and for long launches
CLI_ENTRIES = 10_000, 100_000
CLI_COMMANDS = "stats", "list", "clear"

PEERS: Rivals = {
    "gstaichi": ("gstaichi", "gstaichi-fields"),
    "Quadrants": ("quadrants", "quadrants-fields"),
    "Numba": ("numba",),
    "Warp": ("warp",),
}
AVX2_PEERS: Rivals = {**PEERS, "Numba": ("numba-avx2",)}  # the others have no such option
STARTUP_PEERS: Rivals = {title: systems[:1] for title, systems in PEERS.items()}
# Memory is faster for some mixes of reads and writes, so each row has a stream with the same mix.
STREAMS = {"saxpy": "saxpy", "total": "total", "stencil3d": "copy"}
IN_C = "mandelbrot", "nbody", "math_map"

OURS_ON_GPU = "emberjit-cuda"
GPU_PEERS: Rivals = {
    "CUDA C": ("cuda-c",),
    "Numba-CUDA": ("numba-cuda",),
    "Quadrants": ("quadrants-cuda", "quadrants-cuda-fields"),
}
GPU_LAUNCHERS: Rivals = {"CuPy": ("cupy",), "Triton": ("triton",), "Numba-CUDA": ("numba-cuda",)}
GPU_STREAMS = "saxpy", "total", "stencil2d"
GPU_KERNELS = "nbody", "mandelbrot", "mpm3d"


class Ratio(NamedTuple):
    value: float
    is_partial: bool = False  # a system that should count failed or did not run


def divide(above: float | None, below: float | None) -> Ratio | None:
    return None if above is None or not below else Ratio(above / below)


@dataclass
class Results:
    facts: dict[str, Any]  # the machine, the versions and the method
    figures: Figures

    def best(self, key: str, *systems: str) -> float | None:
        found = [self.figures.get(key, {}).get(system) for system in systems]
        return min((x for x in found if isinstance(x, int | float)), default=None)

    def speedup(self, key: str, ours: str, rivals: Rivals) -> Ratio | None:
        """The best rival's figure as a multiple of ours."""
        systems = [system for group in rivals.values() for system in group]
        ratio = divide(self.best(key, *systems), self.best(key, ours))
        is_partial = any(isinstance(self.figures.get(key, {}).get(x, ""), str) for x in systems)
        return ratio and ratio._replace(is_partial=is_partial)

    def against(self, key: str, system: str, base: str) -> Ratio | None:
        return divide(self.best(key, system), self.best(key, base))

    def bandwidth(self, key: str, system: str) -> float | None:
        """In bytes a second."""
        name, size = key.split("/")
        traffic, seconds = WORKLOADS[name].traffic_bytes, self.best(key, system)
        return traffic(WORKLOADS[name].sizes[size]) / seconds if traffic and seconds else None

    def growth(self, pattern: str, counts: tuple[int, int]) -> Ratio | None:
        small, large = (self.best(pattern.format(count), OURS) for count in counts)
        return divide(large, small)

    def failures(self) -> list[tuple[str, str, str]]:
        every = ((key, *item) for key, row in self.figures.items() for item in row.items())
        return [(key, system, text) for key, system, text in every if isinstance(text, str)]


class Target(NamedTuple):
    title: str
    relation: str  # "≥" or "≤"
    bound: float
    ratios: Mapping[str, Ratio | None]  # by row; None if it was not measured
    is_mean: bool = False  # judged by the geometric mean, rather than by the worst row

    def holds(self, value: float) -> bool:
        return bool({"≥": operator.ge, "≤": operator.le}[self.relation](value, self.bound))

    def judge(self) -> tuple[str, str]:
        """What was measured, and the verdict."""
        values = {row: ratio.value for row, ratio in self.ratios.items() if ratio}
        if not values:
            return "", "not measured"
        worst = (min if self.relation == "≥" else max)(values, key=values.__getitem__)
        value = geometric_mean(values.values()) if self.is_mean else values[worst]
        measured = f"{value:.3g}" if value < 100 else f"{value:,.0f}"
        if len(self.ratios) > 1 and not self.is_mean:
            misses = sum(not self.holds(x) for x in values.values())
            measured += f" ({worst}" + (f"; {misses} of {len(values)} miss)" if misses else ")")
        is_partial = not all(ratio and not ratio.is_partial for ratio in self.ratios.values())
        verdict = "met" if self.holds(value) else "MISSED"
        return measured, verdict + (", on part of the rows or peers" if is_partial else "")


def keys(names: Iterable[str], sizes: Iterable[str] = SIZES) -> list[str]:
    return [f"{name}/{size}" for name in names for size in sizes if size in WORKLOADS[name].sizes]


def feature_speedups(results: Results) -> dict[str, Ratio | None]:
    """Ndarrays against gstaichi's ndarrays, and fields against its fields."""
    return {
        key + storage: results.speedup(key, OURS + storage, {"": ("gstaichi" + storage,)})
        for key in keys(FEATURES)
        for storage in ("", "-fields")
        if results.figures.get(key, {}).get(OURS + storage, "") is not None
    }


def cpu_targets(results: Results) -> list[Target]:
    def speedups(rows: Iterable[str], ours: str = OURS, rivals: Rivals = PEERS) -> Any:
        return {key: results.speedup(key, ours, rivals) for key in rows}

    def times(rows: Iterable[str], system: str, base: str) -> Any:
        return {key: results.against(key, system, base) for key in rows}

    def own(kind: str) -> Any:
        return {x: divide(results.best(f"{kind}/{x}", OURS), 1) for x in SHARED_WORKLOADS}

    def startup(figure: str) -> Any:
        return speedups([f"startup/{figure}"], rivals=STARTUP_PEERS)

    def tick(peer: str) -> Any:
        return speedups(["tick/small"], rivals={peer: PEERS[peer]})

    def growth(figure: str) -> Any:
        return {x: results.growth(f"growth/{x}/{{}}/{figure}", GROWTH_PARTS) for x in LARGE_BODIES}

    shares = {
        name: divide(results.bandwidth(f"{name}/large", OURS), results.bandwidth(f"{x}/large", "c"))
        for name, x in STREAMS.items()
    }
    large, in_c = keys(SUITE, ["large"]), keys(IN_C, ["large"])
    math = keys([f"eager_{name}" for name in eager.MATH], ["medium", "large"])
    eagerly, eager_math = (times(x, "numpy", "emberjit-eager") for x in (keys(EAGER), math))
    compiles = [f"compile/{name}" for name in SUITE]
    taped = speedups(f"memory/{name}" for name in GRADIENTS)
    checks = times(keys(SUITE), OURS, "emberjit-unchecked")
    from_c = divide(
        *(results.best("launch/small", *x) for x in (PEERS["gstaichi"], ["emberjit-c"]))
    )
    opening = divide(results.best("open_bundle/small", OURS), 1e-3)
    cli = {x: results.growth(f"cli/{x}/{{}}", CLI_ENTRIES) for x in CLI_COMMANDS}
    mean = "Speed-up over the best peer, large size, geometric mean"
    if results.facts["vectors"] == "AVX-512":
        by_width = [
            Target(f"{mean}, AVX-512", "≥", 4, speedups(large), is_mean=True),
            Target(f"{mean}, AVX2", "≥", 2.5, speedups(large, "emberjit-avx2", AVX2_PEERS), True),
            Target("Time against vector C, AVX2", "≤", 1.3, times(in_c, "emberjit-avx2", "c-avx2")),
        ]
    else:
        by_width = [Target(f"{mean}, AVX2", "≥", 2.5, speedups(large), is_mean=True)]
    return [
        *by_width,
        Target("Time against vector C", "≤", 1.3, times(in_c, OURS, "c")),
        Target("Speed-up on any workload at any size", "≥", 0.95, speedups(keys(SUITE | OUTSIDE))),
        Target("Speed-up of forward and backward", "≥", 3, speedups(keys(GRADIENTS))),
        Target("The leanest peer's peak memory with gradients against ours", "≥", 1, taped),
        Target("Speed-up of an eager operation over NumPy", "≥", 1, eagerly),
        Target("Speed-up of eager math on large arrays over NumPy", "≥", 2, eager_math),
        Target("Share of the memory's bandwidth, memory-bound rows", "≥", 0.9, shares),
        Target("Time with bounds checks against without, geometric mean", "≤", 1.1, checks, True),
        Target("Speed-up of a launch, three arguments", "≥", 2, speedups(["launch/small"])),
        Target("Speed-up of a launch, 200 arrays", "≥", 10, speedups(["launch_many/small"])),
        Target("Speed-up of a pipeline's tick over gstaichi's launches", "≥", 5, tick("gstaichi")),
        Target("Speed-up of a pipeline's tick over Warp's captured graph", "≥", 2, tick("Warp")),
        Target("Milliseconds to open a bundle", "≤", 5, {"": opening}),
        Target("Speed-up of a warm start, import included", "≥", 10, startup("seconds")),
        Target("Speed-up of a warm start, first calls alone", "≥", 2, startup("run_seconds")),
        Target("The leanest peer's peak memory against ours", "≥", 2, startup("peak_bytes")),
        Target("Speed-up of a cold compile, geometric mean", "≥", 2, speedups(compiles), True),
        Target("Compile time of a kernel 10x larger", "≤", 15, growth("run_seconds")),
        Target("Compile memory of a kernel 10x larger", "≤", 15, growth("run_bytes")),
        Target("Time beside a second process against alone", "≤", 2.5, own("sharing")),
        Target("Cores kept busy between launches 10 ms apart", "≤", 0.02, own("idle")),
        Target("Speed-up of any feature over gstaichi", "≥", 1, feature_speedups(results)),
        Target("Speed-up of a launch from C over gstaichi's from Python", "≥", 1, {"": from_c}),
        Target("Time of the CLI on 10x the entries", "≤", 15, cli),
    ]


def gpu_targets(results: Results) -> list[Target]:
    size, ours = results.facts["sizes"][-1], OURS_ON_GPU
    launch = f"launch/{size}"
    copy = results.bandwidth(f"copy/{size}", "cuda-c")
    shares = {x: divide(results.bandwidth(f"{x}/{size}", ours), copy) for x in GPU_STREAMS}
    targets = [Target("Share of the device's copy bandwidth", "≥", 0.9, shares)]
    for title, systems in GPU_PEERS.items():
        ratios = {x: results.speedup(f"{x}/{size}", ours, {title: systems}) for x in GPU_KERNELS}
        targets.append(Target(f"Speed-up over {title}", "≥", 1, ratios))
    bare = results.against(launch, ours, "cuda-c")
    speedup = results.speedup(launch, ours, GPU_LAUNCHERS)
    return [
        *targets,
        Target("Host time of a launch against cuLaunchKernel from C", "≤", 1.3, {"": bare}),
        Target("Speed-up of a launch over CuPy, Triton and Numba-CUDA", "≥", 2, {"": speedup}),
    ]
