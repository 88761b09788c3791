"""Measures each kind of row, with the systems taking turns."""

import json
import pickle
import sqlite3
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from benchmarks import eager, programs
from benchmarks.processes import Failure, Process, Workers
from benchmarks.results import CLI_COMMANDS, CLI_ENTRIES, GROWTH_PARTS, SHARED_WORKLOADS, Figures
from benchmarks.systems import ON_GPU, OURS, SYSTEMS, Machine
from benchmarks.workloads import EAGER, FEATURES, GRADIENTS, LAUNCHES, SUITE, WORKLOADS, make_case

SAMPLE_S, GPU_SAMPLE_S = 0.02, 0.1  # a GPU takes a while to raise its clocks
SLOW_CALL_S = 0.1  # a system with slower calls takes only the first two rounds
SHORTEST_COMPILE_S = 1e-3  # a shorter first call ran a library's routine, and compiled nothing
STARTUP_KERNELS = 100
OTHER_ROWS = "sharing", "startup", "growth", "cli"
FEATURE_SYSTEMS = OURS, "emberjit-fields", "gstaichi", "gstaichi-fields"


class Session:
    def __init__(
        self, machine: Machine, scratch: Path, systems: list[str], sizes: list[str], rounds: int
    ) -> None:
        self.machine, self.scratch = machine, scratch
        self.systems, self.sizes, self.rounds = systems, sizes, rounds
        self.workers = Workers(machine, scratch)
        self.figures: Figures = defaultdict(dict)

    def measure(self, row: str) -> None:
        """A row is a workload, or one of OTHER_ROWS."""
        if row in WORKLOADS:
            self.workload(row)
        else:
            getattr(self, row)()

    def among(self, systems: Iterable[str]) -> list[str]:
        return [system for system in systems if system in self.systems]

    @contextmanager
    def attempt(self, key: str, system: str) -> Iterator[None]:
        """Records a failure in place of the figure."""
        try:
            yield
        except Failure as failure:
            self.figures[key][system] = str(failure)
            print(f"{system} failed on {key}: {failure}", file=sys.stderr)

    def write_case(self, name: str, size: str) -> str:
        path = self.scratch / "case.pickle"
        with path.open("wb") as file:
            pickle.dump(make_case(name, WORKLOADS[name].sizes[size]), file, protocol=5)
        return str(path)

    def workload(self, name: str) -> None:
        systems = self.among(FEATURE_SYSTEMS) if name in FEATURES else self.systems
        systems = [x for x in systems if (x in eager.SYSTEMS) == (name in EAGER)]
        if (
            name in LAUNCHES or name in GRADIENTS
        ):  # on which the options of a variant have no bearing
            systems = [x for x in systems if x in ON_GPU or not SYSTEMS[x].variables]
        for size in WORKLOADS[name].sizes:
            if size in self.sizes:
                self.case(name, size, systems)
        for system in systems:
            if system in self.workers.running:
                with self.attempt(f"release/{name}", system):
                    self.workers[system].ask("release")

    def case(self, name: str, size: str, systems: list[str]) -> None:
        key, path = f"{name}/{size}", self.write_case(name, size)
        first_s: dict[str, float] = {}
        for system in systems:
            with self.attempt(key, system):
                self.figures[key][system] = None
                if (seconds := self.workers[system].ask("load", name, path)) is not None:
                    first_s[system] = seconds
        samples: dict[str, list[float]] = defaultdict(list)
        for _ in range(self.rounds):
            for system in first_s:
                taken = samples[system]
                has_failed = isinstance(self.figures[key][system], str)
                if not has_failed and (len(taken) < 2 or min(taken) < SLOW_CALL_S):
                    with self.attempt(key, system):
                        turn_s = GPU_SAMPLE_S if system in ON_GPU else SAMPLE_S
                        taken.append(self.workers[system].ask("sample", turn_s))
                        self.figures[key][system] = statistics.median(taken)
        if name in GRADIENTS and size == self.sizes[-1]:
            self.peak_memory(name, path, list(samples))
        if name in SUITE and size == "small":
            for system in systems:
                compile_s = first_s.get(system, 0) - min(samples[system], default=0)
                figure = self.figures[key][system]
                if not isinstance(figure, str):
                    figure = compile_s if compile_s > SHORTEST_COMPILE_S else None
                self.figures[f"compile/{name}"][system] = figure

    def peak_memory(self, name: str, path: str, systems: list[str]) -> None:
        """Of a new process that compiles a workload and runs it once."""
        for system in systems:
            with (
                self.attempt(f"memory/{name}", system),
                closing(Workers(self.machine, self.scratch)) as new,
            ):
                new[system].ask("load", name, path)
                self.figures[f"memory/{name}"][system] = new[system].ask("peak_bytes")

    def sharing(self) -> None:
        """The slower of two processes that run at once against one alone, and the idle cost."""
        for name in SHARED_WORKLOADS:
            key, path = f"sharing/{name}", self.write_case(name, "medium")
            with closing(Workers(self.machine, self.scratch)) as others:
                for system in self.among([OURS, "gstaichi", "quadrants", "numba"]):
                    with self.attempt(key, system):
                        pair = self.workers[system], others[system]
                        for worker in pair:
                            worker.ask("load", name, path)
                        ratios = [slowdown(*pair) for _ in range(min(self.rounds, 3))]
                        self.figures[key][system] = statistics.median(ratios)
                        self.figures[f"idle/{name}"][system] = pair[0].ask("idle_share", 30, 0.01)

    def write_program(self, source: str) -> Path:
        folder = Path(mkdtemp(dir=self.scratch))
        (folder / "program.py").write_text(source)
        return folder

    def run_program(self, system: str, folder: Path) -> Any:
        with closing(Process(self.machine, system, folder, "benchmarks.program_worker")) as process:
            return process.receive()

    def record_medians(self, key: str, system: str, reports: list[Any]) -> None:
        for figure in "seconds", "run_seconds", "peak_bytes", "run_bytes":
            self.figures[f"{key}/{figure}"][system] = statistics.median(x[figure] for x in reports)

    def startup(self) -> None:
        """A first process of each system fills its kernel cache and its bytecode caches."""
        folders: dict[str, Path] = {}
        for system in self.among(programs.TEMPLATES):
            folder = self.write_program(programs.many_kernels(SYSTEMS[system], STARTUP_KERNELS))
            with self.attempt("startup/seconds", system):
                self.run_program(system, folder)
                folders[system] = folder
        reports = defaultdict(list)
        for _ in range(self.rounds):
            for system, folder in folders.items():
                with self.attempt("startup/seconds", system):
                    report = self.run_program(system, folder)
                    if (hits := report["cache_hits"]) not in (STARTUP_KERNELS, None):
                        raise Failure(f"only {hits} of its kernels came from its cache")
                    reports[system].append(report)
                    self.record_medians("startup", system, reports[system])

    def growth(self) -> None:
        for shape in programs.LARGE_BODIES if OURS in self.systems else ():
            for count in GROWTH_PARTS:
                key, source = f"growth/{shape}/{count}", programs.large_kernel(shape, count)
                folders = [self.write_program(source) for _ in range(min(self.rounds, 3))]
                with self.attempt(f"{key}/run_seconds", OURS):
                    self.record_medians(key, OURS, [self.run_program(OURS, x) for x in folders])

    def cli(self) -> None:
        for entries in CLI_ENTRIES if OURS in self.systems else ():
            with self.attempt(f"cli/{CLI_COMMANDS[0]}/{entries}", OURS):
                self.cli_on(entries)

    def cli_on(self, entries: int) -> None:
        folder = self.write_program(programs.many_kernels(SYSTEMS[OURS], 1))
        environment = self.machine.environment(OURS, folder)

        def run(*words: str) -> str:
            command = [str(Path(sys.executable).with_name(OURS)), "cache", *words]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                raise Failure(done.stderr)
            return done.stdout

        self.run_program(OURS, folder)
        multiply_entry(next((folder / "cache").glob("*.sqlite")), entries)
        for command in CLI_COMMANDS:
            start = time.perf_counter()
            run(command)
            self.figures[f"cli/{command}/{entries}"][OURS] = time.perf_counter() - start
            left = json.loads(run("stats", "--json"))["entries"]
            if left != (0 if command == "clear" else entries):
                raise Failure(f"`{command}` left {left} of {entries} entries")


def slowdown(first: Process, second: Process) -> float:
    alone = first.ask("mean", 0.15)
    for worker in first, second:
        worker.send("mean", 0.3)
    return float(max(first.receive(), second.receive()) / alone)


def multiply_entry(database: Path, entries: int) -> None:
    """Copies a store's one entry under new ids and keys, as compiling so many takes too long."""
    with closing(sqlite3.connect(database)) as store, store:
        store.execute("CREATE TEMP TABLE copies(id, key)")
        for _ in range(entries - 1):
            store.execute("INSERT INTO copies VALUES (randomblob(16), randomblob(16))")
        for (table,) in store.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"):
            names = [row[1] for row in store.execute(f"PRAGMA table_info({table})")]
            if "id" in names:
                columns = ", ".join(f"{'copies' if x in ('id', 'key') else 't'}.{x}" for x in names)
                store.execute(f"INSERT INTO {table} SELECT {columns} FROM {table} AS t, copies")
