"""Runs Genesis, unedited, on emberjit and on gstaichi, and compares results and speed."""

import argparse
import functools
import sys
from pathlib import Path

from tests.genesis.correct import edit, trajectories
from tests.genesis.fast import speed
from tests.genesis.on_cuda import cuda
from tests.genesis.suite import suite
from tests.genesis.systems import System

PARTS = ("trajectories", "edit", "cuda", "suite", "speed")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.genesis", description=__doc__)
    add = parser.add_argument
    add("--python", type=Path, required=True, help="a Python with tests/genesis/requirements.txt")
    add("--output", type=Path, required=True, help="a folder for caches, logs and results")
    add(
        "--double",
        type=Path,
        default=Path("build/release/cuda-double"),
        help="the folder of the CUDA driver's double",
    )
    add("--checkout", type=Path, help="a checkout of Genesis v0.3.14, for its tests")
    add("--part", action="append", choices=PARTS, help="run only this (may be repeated)")
    add("--resume", action="store_true", help="go on with the tests where the last run stopped")
    arguments = parser.parse_args()
    if arguments.checkout and not (arguments.checkout / "tests/test_rigid_physics.py").exists():
        parser.error(f"{arguments.checkout} is not a checkout of Genesis")
    return arguments


def main():
    arguments = parse_arguments()
    output = arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    systems = [
        System(name, arguments.python.absolute(), output, output / f"{name}-cache")
        for name in ("emberjit", "gstaichi")
    ]
    parts = dict(trajectories=trajectories, edit=edit, speed=speed)
    parts["suite"] = functools.partial(suite, checkout=arguments.checkout)
    parts["cuda"] = functools.partial(cuda, double=arguments.double)
    is_right = True
    for name in arguments.part or PARTS:
        if name == "suite" and not arguments.checkout:
            print("Genesis's tests: not run, since they need a checkout")
            continue
        if name == "suite" and not arguments.resume:
            (output / "emberjit.jsonl").unlink(missing_ok=True)
        is_right &= parts[name](*systems)
    return is_right


sys.exit(0 if main() else 1)
