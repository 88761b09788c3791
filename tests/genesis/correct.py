"""Whether Genesis gives its own compiler's results on emberjit, and is cached as it should be."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

STEPS = {
    **dict.fromkeys(("franka", "pile", "legged", "hibernation"), 200),
    **dict.fromkeys(("sensors", "ik", "checkpoint"), 50),
    "gradient": 1,
    **dict.fromkeys(("mpm", "mpm --jacobi", "sph", "pbd", "fem", "sap"), 30),
}
SCENES = [
    f"{scene} --steps {steps}{envs}{mode}"
    for mode in ("", " --fields")
    for envs in ("", " --envs 64")
    for scene, steps in STEPS.items()
]
# For Genesis 0.3.14. After 200 steps, a few of its environments are chaotic on either system.
OLD_SCENES = "franka", "franka --steps 200 --envs 64 --fields", "mpm --steps 50"

# Both differences are rounding noise, so only their orders of magnitude can be compared.
MOST_RATIO = 10
ROUNDING = 1e-11  # so small a difference needs no second run of the peer to compare it with
OTHER_ROUNDINGS = "--exact", *(f"--nudge {units}" for units in range(1, 13))
SVD_ERROR = 1e-8  # what the peers' own SVD does to MPM: see jacobi.py

# A func that only the broad phase reaches.
EDIT = "engine/solvers/rigid/collider/broadphase.py", "[i_ga, i_gb] != -1", "[i_ga, i_gb] > -1"


def _differences(a, b):
    """The largest over all steps, in each environment."""
    return np.abs(a - b).max(axis=(0, 2))


def _compare(ours, theirs, scene):
    """Tells whether the two agree, and gives the figures of the scene's row."""
    reference, _ = theirs.scene(scene, reuse=True)
    found = _differences(reference, ours.scene(scene)[0])
    allowed, noise = SVD_ERROR if scene.startswith("mpm --steps") else ROUNDING, ""
    if np.median(found) > allowed:
        own = np.median(_differences(reference, theirs.scene(f"{scene} --exact", reuse=True)[0]))
        allowed, noise = max(allowed, MOST_RATIO * own), f"{own:.1e}"
    # In a few environments a rounding error decides whether a contact happens, which changes all
    # that follows. Each of those must go the peer's way in some run that rounds differently.
    closest = found
    for option in OTHER_ROUNDINGS:
        if np.median(found) <= allowed < closest.max():
            other, _ = ours.scene(f"{scene} {option}")
            closest = np.minimum(closest, _differences(reference, other))
    figures = f"{np.median(found):.1e}", f"{closest.max():.1e}", (found > allowed).sum(), noise
    return bool(closest.max() <= allowed), figures


def _print_row(scene, figures, verdict=""):
    print(f"  {scene:44}", *(f"{figure:>10}" for figure in figures), verdict, flush=True)


def trajectories(ours, theirs, scenes):
    print(f"Largest difference from {theirs.name}, in the median and the worst environment;")
    print("environments that needed another rounding; the peer's noise; a second run's source hits")
    _print_row("", ("median", "worst", "rounded", "noise", "hits"))
    is_right = True
    for scene in scenes:
        agrees, figures = _compare(ours, theirs, scene)
        _, second = ours.scene(f"{scene} --steps 1")
        kernels = second["source_hits"] + second["ir_hits"] + second["compiles"]
        holds = agrees and second["source_hits"] == kernels
        _print_row(
            scene, (*figures, f"{second['source_hits']}/{kernels}"), "" if holds else "WRONG"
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
