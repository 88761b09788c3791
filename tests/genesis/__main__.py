"""Runs Genesis, unedited, on emberjit and on its own compiler, and compares results and speed."""

import argparse
import functools
import re
import sys
from pathlib import Path

from tests.genesis.correct import OLD_SCENES, SCENES, edit, trajectories
from tests.genesis.fast import speed
from tests.genesis.on_cuda import cuda
from tests.genesis.suite import suite
from tests.genesis.systems import System

RELEASES = {  # each with its compiler, its scenes and its parts
    "1.4.5": ("quadrants", SCENES, ("trajectories", "edit", "speed")),
    "0.3.14": ("gstaichi", OLD_SCENES, ("trajectories", "cuda", "suite")),
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.genesis", description=__doc__)
    add = parser.add_argument
    add("--release", choices=RELEASES, required=True, help="of Genesis")
    add("--python", type=Path, required=True, help="a Python with that release's requirements")
    add("--output", type=Path, required=True, help="a folder for caches, logs and results")
    add(
        "--double",
        type=Path,
        default=Path("build/release/cuda-double"),
        help="the folder of the CUDA driver's double",
    )
    add("--checkout", type=Path, help="a checkout of Genesis v0.3.14, for its tests")
    add("--part", action="append", help="run only this (may be repeated)")
    add("--scenes", default="", help="compare only the scenes whose options match this pattern")
    add("--resume", action="store_true", help="go on with the tests where the last run stopped")
    arguments = parser.parse_args()
    if arguments.checkout and not (arguments.checkout / "tests/test_rigid_physics.py").exists():
        parser.error(f"{arguments.checkout} is not a checkout of Genesis")
    parts = RELEASES[arguments.release][2]
    if not set(arguments.part or ()) <= set(parts):
        parser.error(f"the parts for Genesis {arguments.release} are {', '.join(parts)}")
    return arguments


def main():
    arguments = parse_arguments()
    output = arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    peer, scenes, all_parts = RELEASES[arguments.release]
    systems = [
        System(name, arguments.python.absolute(), output, output / f"{name}-cache")
        for name in ("emberjit", peer)
    ]
    chosen = [scene for scene in scenes if re.search(arguments.scenes, scene)]
    parts = dict(edit=edit, speed=speed)
    parts["trajectories"] = functools.partial(trajectories, scenes=chosen)
    parts["suite"] = functools.partial(suite, checkout=arguments.checkout)
    parts["cuda"] = functools.partial(cuda, double=arguments.double)
    is_right = True
    for name in arguments.part or all_parts:
        if name == "suite" and not arguments.checkout:
            print("Genesis's tests: not run, since they need a checkout")
            continue
        if name == "suite" and not arguments.resume:
            (output / "emberjit.jsonl").unlink(missing_ok=True)
        is_right &= parts[name](*systems)
    return is_right


sys.exit(0 if main() else 1)
