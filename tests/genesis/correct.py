"""Whether Genesis gives gstaichi's results on emberjit, and is cached as it should be."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

SCENES = (
    "franka",
    "franka --envs 64",
    "franka --fields",
    "franka --envs 64 --fields",
    *(f"{solver} --steps 50" for solver in ("mpm", "mpm --jacobi", "sph", "pbd", "fem")),
)

# Both differences are rounding noise, so only their orders of magnitude can be compared.
MOST_RATIO = 10
SVD_ERROR = 1e-8  # what gstaichi's own SVD does to MPM: see jacobi.py

# A func that only the broad phase reaches.
EDIT = "engine/solvers/rigid/collider/broadphase.py", "[i_ga, i_gb] != -1", "[i_ga, i_gb] > -1"


def _differences(a, b):
    """The largest over all steps: in the median environment, and in the worst, where a contact
    that is made or missed by a rounding error changes all that follows."""
    largest = np.abs(a - b).max(axis=(0, 2))
    return np.array([np.median(largest), largest.max()])


def trajectories(ours, theirs):
    print("Largest difference from gstaichi, in the median and the worst environment")
    print(f"  {'':27}{'emberjit':>18}{'gstaichi, exact':>20}{'second run: hits':>18}")
    is_right = True
    for scene in SCENES:
        reference, _ = theirs.scene(scene, reuse=True)
        noise = _differences(reference, theirs.scene(f"{scene} --exact", reuse=True)[0])
        found = _differences(reference, ours.scene(scene)[0])
        _, second = ours.scene(scene)
        kernels = second["source_hits"] + second["ir_hits"] + second["compiles"]
        allowed = SVD_ERROR if scene == "mpm --steps 50" else MOST_RATIO * noise
        holds = (found <= allowed).all() and second["source_hits"] == kernels
        figures = (" ".join(f"{d:8.1e}" for d in pair) for pair in (found, noise))
        hits = f"{second['source_hits']}/{kernels}"
        print(
            f"  {scene:27}{next(figures):>18}{next(figures):>20}{hits:>18}",
            "" if holds else "WRONG",
            flush=True,
        )
        is_right &= holds
    return is_right


def edit(ours, _):
    """Edits a func in a copy of Genesis."""
    (installed,) = ours.python.parent.parent.glob("lib/*/site-packages/genesis")
    scene, (path, old, new) = "franka --steps 1", EDIT
    ours.scene(scene)
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(installed, Path(folder, "genesis"), copy_function=_copy_code)
        (copy / path).write_text((installed / path).read_text().replace(old, new))
        cache = shutil.copytree(ours.cache, Path(folder, "cache"))
        _, costs = ours.on_cache(cache).scene(scene, imports=[folder])
    print(f"After editing a func that one kernel reaches: {costs['compiles']} compiled,", end=" ")
    print(f"{costs['ir_hits']} only lowered, {costs['source_hits']} source hits", flush=True)
    return (costs["compiles"], costs["ir_hits"]) == (1, 0)


def _copy_code(source, target):
    (os.symlink if "assets" in Path(source).parts else shutil.copy2)(source, target)
