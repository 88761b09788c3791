"""Times emberjit beside gstaichi, Numba and Warp, with every result checked against NumPy."""

import argparse
import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.report import table
from benchmarks.rows import ROWS, measure
from benchmarks.systems import CPU_TARGETS, LANGUAGES, Runner


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--peers", type=Path, required=True, help="the virtual environment that holds the peers")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    add("--cpu-target", choices=CPU_TARGETS, help="restrict emberjit and Numba to these vectors")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    add("--rounds", type=int, default=3, help="processes of each system in a row (default: 3)")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds need 1 or more")
    return options


def describe_cpu() -> tuple[str, str]:
    """Its name, and the widest of emberjit's targets that it runs."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = facts["flags"].split()
    target = "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "sse4.2"
    return facts["model name"], target


def main() -> None:
    options = parse_options()
    runner = Runner(options.peers, options.threads, options.cpu_target)
    cpu, widest_target = describe_cpu()
    cpu_target = options.cpu_target or widest_target

    results = []
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        versions = [f"{system} {runner.version(system, scratch)}" for system in LANGUAGES]
        for name in options.rows:
            print(f"Measuring {name}", file=sys.stderr)
            results.append((ROWS[name], measure(ROWS[name], runner, scratch, options.rounds)))

    print(f"\n{table(results, cpu_target)}\n")
    print(f"{cpu}, {cpu_target}, {options.threads} threads (Warp uses one).")
    print(f"Python {platform.python_version()}, {', '.join(versions)}.")
    print(f"Medians of {options.rounds} interleaved processes each; results checked against NumPy.")
    if options.cpu_target:
        print(f"emberjit and Numba are held to {cpu_target}; gstaichi and Warp use the whole CPU.")


if __name__ == "__main__":
    main()
