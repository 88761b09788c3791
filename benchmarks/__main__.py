"""Times emberjit beside its peers, with every result checked against NumPy."""

import argparse
import json
import os
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import systems, workloads
from benchmarks.chart import chart
from benchmarks.hardware import describe_cpu, describe_gpu
from benchmarks.measure import OTHER_ROWS, Session
from benchmarks.report import Report
from benchmarks.results import GPU_KERNELS, GPU_STREAMS, SIZES, Results
from benchmarks.systems import OURS, ROOT, SYSTEMS, Machine

GROUPS = {
    "suite": [*workloads.SUITE, "copy"],
    "outside": list(workloads.OUTSIDE),
    "gradients": list(workloads.GRADIENTS),
    "launches": list(workloads.LAUNCHES),
    "eager": list(workloads.EAGER),
    "features": list(workloads.FEATURES),
}
GPU_ROWS = "launch", "copy", *GPU_STREAMS, *GPU_KERNELS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--peers", nargs="+", type=Path, default=[], help="virtual environments that hold peers")
    add("--gpu", action="store_true", help="run the GPU's rows and systems")
    add("--rows", nargs="+", choices=[*GROUPS, *workloads.WORKLOADS, *OTHER_ROWS], help="or all")
    add("--sizes", nargs="+", choices=[*SIZES, "gpu"], help="default: all three, or gpu")
    add("--systems", nargs="+", choices=SYSTEMS, help="default: all")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    add("--rounds", type=int, default=5, help="turns of each system in a row (default: 5)")
    add("--output", type=Path, default=ROOT / "build/bench", help="default: build/bench")
    add("--update", action="store_true", help="keep the other figures of the output's results.json")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds need 1 or more")
    if options.update and not (options.output / "results.json").exists():
        parser.error(f"--update needs the results.json of an earlier run in {options.output}")
    return options


def save(results: Results, folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(vars(results), indent=1) + "\n")
    (folder / "chart.svg").write_text(chart(results))
    markdown = Report(results).markdown()
    (folder / "report.md").write_text(markdown, encoding="utf-8")
    return markdown


def main() -> None:
    options = parse_options()
    facts: dict[str, Any] = describe_cpu() | (describe_gpu() if options.gpu else {})
    has_one_width = facts["vectors"] == "AVX2"
    on_cpu = [x for x in systems.ON_CPU if not (has_one_width and x.endswith("-avx2"))]
    names = options.systems or list(systems.ON_GPU if options.gpu else on_cpu)
    rows = options.rows or (GPU_ROWS if options.gpu else [*GROUPS, *OTHER_ROWS])
    sizes = options.sizes or (["gpu"] if options.gpu else list(SIZES))
    facts |= {"threads": options.threads, "rounds": options.rounds, "sizes": sizes, "versions": {}}
    results = Results(facts, {})
    if options.update:
        results = Results(**json.loads((options.output / "results.json").read_text()))

    start = time.monotonic()
    with TemporaryDirectory() as scratch:
        machine = Machine(tuple(options.peers), options.threads)
        session = Session(machine, Path(scratch), names, sizes, options.rounds)
        with closing(session.workers):
            for row in (row for name in rows for row in GROUPS.get(name, [name])):
                print(f"{time.monotonic() - start:4.0f} s  {row}", file=sys.stderr)
                session.measure(row)
                for key, figures in session.figures.items():
                    results.figures.setdefault(key, {}).update(figures)
                results.facts["versions"] |= session.workers.versions
                markdown = save(results, options.output)  # so that a run cut short leaves its rows

    print(f"\n{markdown}\nreport.md, results.json and chart.svg are in {options.output}.")
    sys.exit(any(system.startswith(OURS) for _, system, _ in results.failures()))


if __name__ == "__main__":
    main()
