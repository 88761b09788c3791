"""Assembles every .ptx file of a folder for each architecture, and prints ptxas's complaints."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ARCHITECTURES = (75, 90)


def assemble(ptxas: str, level: int, path: Path, architecture: int) -> str:
    """Gives ptxas's log if it fails. The code is relocatable, as the driver's linker makes it."""
    command = [ptxas, f"-O{level}", f"-arch=sm_{architecture}", "-c", "-o", os.devnull, str(path)]
    done = subprocess.run(command, capture_output=True, text=True)
    return f"{path} for sm_{architecture}:\n{done.stderr}" if done.returncode else ""


def target_of(path: Path) -> int:
    found = re.search(r"^\.target sm_(\d+)", path.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--only", type=int, help="one architecture, such as 75")
    parser.add_argument("--level", type=int, default=3, help="of optimisation; 0 is the quickest")
    options = parser.parse_args()
    architectures = [options.only] if options.only else ARCHITECTURES
    paths = sorted(options.folder.glob("*.ptx"))
    if not paths:
        parser.error(f"{options.folder} holds no PTX")
    jobs = [
        (path, architecture)
        for path in paths
        for architecture in {max(each, target_of(path)) for each in architectures}
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        logs = pool.map(lambda job: assemble(options.ptxas, options.level, *job), jobs)
        failures = list(filter(None, logs))
    print(*failures, f"{len(paths)} files, {len(jobs)} runs, {len(failures)} failed", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
