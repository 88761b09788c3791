"""Checks a range of random programs against plain Python, in several processes.

    make test-programs                              seeds 0 to 19,999
    make test-programs ARGS="--seeds 5000:6000"     seeds 5,000 to 5,999
    make test-programs ARGS="--seeds 123"           one seed alone, in this process
    make test-programs ARGS="--seeds 123 --show"    its source, its launches and its arrays

A program that crashes its process or hangs counts as a failure, and the run goes on.
"""

import argparse
import concurrent.futures
import faulthandler
import json
import os
import subprocess
import sys
import time
import traceback

from programs.comparison import check, describe
from programs.generator.kernels import generate

SEEDS_PER_PROCESS = 100
MOST_SECONDS_PER_SEED = 120


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end) if end else int(first) + 1)


def work(seeds, on_cuda):
    """Prints a line of JSON for each seed: what went wrong, or null."""
    faulthandler.enable()
    for seed in seeds:
        faulthandler.dump_traceback_later(MOST_SECONDS_PER_SEED, exit=True)
        try:
            check(seed, on_cuda)
            problem = None
        except Exception as error:
            problem = "".join(traceback.format_exception_only(error)).strip()
        print(json.dumps(problem), flush=True)


def check_in_processes(seeds, on_cuda):
    """What went wrong, by seed. A process that dies is blamed on the seed that it had reached."""
    problems = {}
    while seeds:
        command = [sys.executable, __file__, "--worker", f"--seeds={seeds.start}:{seeds.stop}"]
        child = subprocess.run(command + ["--cuda"] * on_cuda, capture_output=True, text=True)
        reports = list(map(json.loads, child.stdout.splitlines()))
        if len(reports) < len(seeds):
            reports.append(f"Its process ended with status {child.returncode}.\n{child.stderr}")
        problems |= {seed: report for seed, report in zip(seeds, reports) if report}
        seeds = seeds[len(reports) :]
    return problems


def check_all(seeds, on_cuda, jobs):
    """Prints each failure as it is found, and gives the seeds that failed."""
    length = max(1, min(SEEDS_PER_PROCESS, len(seeds) // jobs))
    batches = [seeds[start : start + length] for start in range(0, len(seeds), length)]
    failed, done, start = [], 0, time.monotonic()
    pool = concurrent.futures.ThreadPoolExecutor(jobs)
    try:
        results = pool.map(lambda batch: check_in_processes(batch, on_cuda), batches)
        for batch, problems in zip(batches, results):
            for seed, problem in problems.items():
                print(f"Seed {seed} failed. {problem}")
            failed += problems
            done += len(batch)
            seconds = time.monotonic() - start
            print(
                f"{done} of {len(seeds)} done in {seconds:.0f} s, {len(failed)} failed", flush=True
            )
    finally:
        pool.shutdown(cancel_futures=True)
    return failed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=seed_range, default="0:20000", help="N, or FIRST:END")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cuda", action="store_true", help="check CUDA's programs, on CUDA")
    parser.add_argument("--show", action="store_true", help="print the programs, and run none")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    seeds, on_cuda = arguments.seeds, arguments.cuda
    if arguments.show:
        for seed in seeds:
            print(describe(generate(seed, is_certain=on_cuda)))
    elif arguments.worker:
        work(seeds, on_cuda)
    elif len(seeds) == 1:
        faulthandler.enable()
        check(seeds[0], on_cuda)
        print(f"Seed {seeds[0]} agrees with Python.")
    elif failed := check_all(seeds, on_cuda, arguments.jobs):
        repeat = f"--seeds {failed[0]}{' --cuda' * on_cuda}"
        print("These seeds failed:", *failed)
        print(f'To repeat one alone: make test-programs ARGS="{repeat}"')
        print(f'To see its source:   make test-programs ARGS="{repeat} --show"')
        sys.exit(1)


if __name__ == "__main__":
    main()
