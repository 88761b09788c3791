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
OLD_SCENES = "franka", "franka --envs 64 --fields", "mpm --steps 50"  # for Genesis 0.3.14

# Both differences are rounding noise, so only their orders of magnitude can be compared.
MOST_RATIO = 10
ROUNDING = 1e-11  # so small a difference needs no second run of the peer to compare it with
SVD_ERROR = 1e-8  # what the peers' own SVD does to MPM: see jacobi.py

# A func that only the broad phase reaches.
EDIT = "engine/solvers/rigid/collider/broadphase.py", "[i_ga, i_gb] != -1", "[i_ga, i_gb] > -1"


def _differences(a, b):
    """The largest over all steps: in the median environment, and in the worst, where a contact
    that is made or missed by a rounding error changes all that follows."""
    largest = np.abs(a - b).max(axis=(0, 2))
    return np.array([np.median(largest), largest.max()])


def _as_text(differences):
    return " ".join(f"{d:8.1e}" for d in differences)


def trajectories(ours, theirs, scenes):
    print(f"Largest difference from {theirs.name}, in the median and the worst environment")
    print(f"  {'':44}{'emberjit':>18}{f'{theirs.name}, exact':>20}{'second run: hits':>18}")
    is_right = True
    for scene in scenes:
        reference, _ = theirs.scene(scene, reuse=True)
        found = _differences(reference, ours.scene(scene)[0])
        _, second = ours.scene(f"{scene} --steps 1")
        kernels = second["source_hits"] + second["ir_hits"] + second["compiles"]
        allowed, noise = SVD_ERROR if scene.startswith("mpm --steps") else ROUNDING, ()
        if not (found <= allowed).all():
            exact, _ = theirs.scene(f"{scene} --exact", reuse=True)
            noise = _differences(reference, exact)
            allowed = np.maximum(allowed, MOST_RATIO * noise)
        agrees = (found <= allowed).all()
        if not agrees and found[0] <= allowed[0]:
            # Rounding may have decided a contact. If so, the two agree where they round alike.
            agrees = (_differences(exact, ours.scene(f"{scene} --exact")[0]) <= allowed).all()
        holds = agrees and second["source_hits"] == kernels
        hits = f"{second['source_hits']}/{kernels}"
        print(
            f"  {scene:44}{_as_text(found):>18}{_as_text(noise):>20}{hits:>18}",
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
