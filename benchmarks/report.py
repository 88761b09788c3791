"""Writes results as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from benchmarks import eager
from benchmarks import results as r
from benchmarks.programs import LARGE_BODIES
from benchmarks.results import Ratio, Results, Rivals, Target, keys
from benchmarks.systems import OURS
from benchmarks.workloads import EAGER, FEATURES, GRADIENTS, LAUNCHES, OUTSIDE, SUITE, WORKLOADS

Column = Callable[[str], str]  # gives the cell for a key
Unit = Callable[[float], str]


def duration(seconds: float) -> str:
    for unit, scale in ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:.1f} MiB"


def multiple(ratio: Ratio | None) -> str:
    return f"{ratio.value:,.{2 if ratio.value < 10 else 0}f}x" if ratio else ""


def titled(rows: Iterable[str]) -> dict[str, str]:
    """The titles of workloads' keys."""
    cases = {key: (WORKLOADS[key.split("/")[0]], key.split("/")[1]) for key in rows}
    return {key: work.title.format(work.sizes[size]) for key, (work, size) in cases.items()}


def short_title(name: str) -> str:
    return WORKLOADS[name].title.rpartition(", {")[0]


def table(heading: str, rows: Mapping[str, str], columns: Mapping[str, Column]) -> str:
    """Rows and columns with no figure are left out, and so is a table with none."""
    cells = {title: [column(key) for column in columns.values()] for key, title in rows.items()}
    lines = [["", *columns], *([title, *row] for title, row in cells.items() if any(row))]
    if len(lines) == 1:
        return ""
    kept = [column for column in zip(*lines) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in kept]
    for column in padded:
        column.insert(1, "-" * len(column[0]))
    return f"## {heading}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in zip(*padded))


class Report:
    def __init__(self, results: Results) -> None:
        self.results = results

    def figure(self, *systems: str, unit: Unit = duration, suffix: str = "") -> Column:
        def cell(key: str) -> str:
            if (best := self.results.best(key + suffix, *systems)) is not None:
                return unit(best)
            row = self.results.figures.get(key + suffix, {})
            return "failed" if any(row.get(system) for system in systems) else ""

        return cell

    def comparison(self, ours: str, rivals: Rivals, unit: Unit = duration) -> dict[str, Column]:
        return {
            OURS: self.figure(ours, unit=unit),
            **{title: self.figure(*systems, unit=unit) for title, systems in rivals.items()},
            "Best peer / emberjit": lambda key: multiple(self.results.speedup(key, ours, rivals)),
        }

    def bandwidth(self, system: str) -> Column:
        def cell(key: str) -> str:
            rate = self.results.bandwidth(key, system)
            return f"{rate / 1e9:,.1f} GB/s" if rate else ""

        return cell

    def against(self, system: str, base: str) -> Column:
        return lambda key: multiple(self.results.against(key, system, base))

    def beside_numpy(self, size: str) -> Column:
        """An eager operation's time, and NumPy's as a multiple of it."""

        def cell(name: str) -> str:
            key = f"{name}/{size}"
            ours, gain = self.figure("emberjit-eager"), self.against("numpy", "emberjit-eager")
            return f"{ours(key)} ({gain(key)})" if gain(key) else ours(key)

        return cell

    def cpu_tables(self) -> list[str]:
        figure, peers = self.figure, self.comparison(OURS, r.PEERS)
        workloads, large = titled(keys(SUITE)), titled(keys(SUITE, ["large"]))
        avx2 = self.comparison("emberjit-avx2", r.AVX2_PEERS) | {"Vector C": figure("c-avx2")}
        options = {
            "Default": figure(OURS),
            "Default / unchecked": self.against(OURS, "emberjit-unchecked"),
            "Fields / ndarrays": self.against("emberjit-fields", OURS),
        }
        streams = titled(keys([*r.STREAMS, "copy"], ["large"]))
        startup = {
            "startup/seconds": "Import and first calls",
            "startup/run_seconds": "First calls",
        }
        peak = {"startup/peak_bytes": "The warm start"}
        growth = {f"growth/{x}/{n}": f"{n} {x}" for x in LARGE_BODIES for n in r.GROWTH_PARTS}
        costs = {
            "Time": figure(OURS, suffix="/run_seconds"),
            "Added memory": figure(OURS, unit=megabytes, suffix="/run_bytes"),
        }
        features = {}
        for storage, label in ("", "ndarrays"), ("-fields", "fields"):
            features[f"emberjit, {label}"] = figure(OURS + storage)
            features[f"gstaichi, {label}"] = figure("gstaichi" + storage)
            features[f"Speed-up, {label}"] = self.against("gstaichi" + storage, OURS + storage)

        def shared(kind: str, heading: str, unit: Unit) -> str:
            rows = {f"{kind}/{name}": short_title(name) for name in r.SHARED_WORKLOADS}
            systems = {OURS: (OURS,), **r.PEERS}
            return table(heading, rows, {k: figure(*x, unit=unit) for k, x in systems.items()})

        cli = {
            f"cli/{command}/{entries}": f"`emberjit cache {command}`, {entries:,} entries"
            for command in r.CLI_COMMANDS
            for entries in r.CLI_ENTRIES
        }
        has_avx2 = any("emberjit-avx2" in row for row in self.results.figures.values())
        in_c = {"Vector C": lambda key: figure("c")(key) if key in large else ""}
        with_fields = {"With fields": figure("emberjit-fields")}
        ways = with_fields | {"From C": figure("emberjit-c")}
        eagerly = {f"{n:,} elements": self.beside_numpy(size) for size, n in eager.SIZES.items()}
        operations = {name: short_title(name) for name in EAGER}
        taped = {f"memory/{name}": short_title(name) for name in GRADIENTS}
        return [
            table("Workloads", workloads, peers | in_c),
            table("Kernels outside the suite", titled(keys(OUTSIDE)), peers),
            table("Forward and backward", titled(keys(GRADIENTS)), peers | with_fields),
            table("Peak memory with gradients", taped, self.comparison(OURS, r.PEERS, megabytes)),
            table("With emberjit, Numba and C held to AVX2", large if has_avx2 else {}, avx2),
            table("Bandwidth", streams, {OURS: self.bandwidth(OURS), "C": self.bandwidth("c")}),
            table("Bounds checks and fields", workloads, options),
            table("Launches", titled(keys(LAUNCHES)), peers | ways),
            table("Cold compile", {f"compile/{name}": short_title(name) for name in SUITE}, peers),
            table("Warm start of 100 kernels", startup, self.comparison(OURS, r.STARTUP_PEERS)),
            table("Peak memory", peak, self.comparison(OURS, r.STARTUP_PEERS, megabytes)),
            table("Compiling a larger kernel", growth, costs),
            shared("sharing", "Time beside a second process against alone", "{:.2f}x".format),
            shared("idle", "Share of a core used between launches 10 ms apart", "{:.1%}".format),
            table("Eager operations (NumPy / emberjit in parentheses)", operations, eagerly),
            table("Features", titled(keys(FEATURES)), features),
            table("The CLI", cli, {"Time": figure(OURS)}),
        ]

    def gpu_tables(self) -> list[str]:
        sizes, ours = self.results.facts["sizes"], r.OURS_ON_GPU
        kernels = self.comparison(ours, r.GPU_PEERS) | {
            "With fields": self.figure(ours + "-fields")
        }
        rates = {OURS: self.bandwidth(ours), "CUDA C": self.bandwidth("cuda-c")}
        launches = self.comparison(ours, r.GPU_LAUNCHERS) | {
            "Quadrants": self.figure(*r.GPU_PEERS["Quadrants"]),
            "cuLaunchKernel": self.figure("cuda-c"),
        }
        return [
            table("Workloads", titled(keys(r.GPU_STREAMS + r.GPU_KERNELS, sizes)), kernels),
            table("Bandwidth", titled(keys(["copy", *r.GPU_STREAMS], sizes)), rates),
            table("Host time", titled(keys(["launch"], sizes)), launches),
        ]

    def failures(self) -> str:
        """Each message's last line but its exit status, which for an exception names it."""
        grouped: dict[tuple[str, str], list[str]] = {}
        for key, system, text in self.results.failures():
            grouped.setdefault((system, " ".join(text.splitlines()[-2:])), []).append(key)
        lines = [
            f"- {system} on {', '.join(rows) if len(rows) < 4 else f'{len(rows)} rows'}: {why}\n"
            for (system, why), rows in grouped.items()
        ]
        return "## Failures\n\n" + "".join(lines) if lines else ""

    def markdown(self) -> str:
        facts = self.results.facts
        on_gpu = "device" in facts
        versions = "".join(f"- {system}: {text}\n" for system, text in facts["versions"].items())
        parts = [
            f"# {facts['title']}\n",
            f"{facts['cpu']}, {facts['vectors']}, {facts['threads']} threads. Medians of "
            f"{facts['rounds']} interleaved rounds; every result was checked against NumPy.\n",
            versions,
            *(self.gpu_tables() if on_gpu else self.cpu_tables()),
            self.failures(),
            targets_table((r.gpu_targets if on_gpu else r.cpu_targets)(self.results)),
        ]
        return "\n".join(filter(None, parts))


def targets_table(targets: Sequence[Target]) -> str:
    by_title = {target.title: target for target in targets}
    columns: dict[str, Column] = {
        "Target": lambda title: f"{by_title[title].relation} {by_title[title].bound:g}",
        "Measured": lambda title: by_title[title].judge()[0],
        "Verdict": lambda title: by_title[title].judge()[1],
    }
    return table("Targets", {title: title for title in by_title}, columns)
