"""What Genesis costs on each system, with its own options. Run it on an idle machine."""

import os
import tempfile

SCENE = "franka --precision 32"


def _row(measure, ours, theirs, target=None, is_rate=False):
    ratio = ours / theirs if is_rate else theirs / ours
    verdict = "" if target is None else f"{target:>7}x {'met' if ratio >= target else 'MISSED'}"
    print(f"  {measure:44}{ours:10.2f}{theirs:10.2f}{ratio:8.1f}x{verdict}", flush=True)


def _starts(system, mode):
    """The costs from an empty cache, and from a warm one."""
    with tempfile.TemporaryDirectory() as cache:
        fresh = system.on_cache(cache)
        return [fresh.scene(f"{SCENE} --steps 1 --clock {mode}")[1] for _ in range(2)]


def _rate(system, scenes, settings=({},)):
    runs = (system.scene(scene, variables=setting) for scene in scenes for setting in settings)
    return max(costs["steps_per_second"] for _, costs in runs)


def speed(ours, theirs):
    print(f"{'Speed':46}{'emberjit':>10}{'gstaichi':>10}{'gain':>9}{'target':>8}")
    ours.scene(f"{SCENE} --steps 1")  # so that Genesis's own caches are warm for both
    for name, mode, targets in (("ndarray", "", (5, 5)), ("field", "--fields", (5, 20))):
        runs = zip(("Cold", "Warm"), _starts(ours, mode), _starts(theirs, mode), targets)
        for start, a, b, target in runs:
            title = f"{start} start, {name} mode:"
            _row(f"{title} compiler, s", a["compiler_seconds"], b["compiler_seconds"], target)
            _row(f"{title} program, s", a["start_seconds"], b["start_seconds"])
            if start == "Cold":
                _row(f"{title} peak MB", a["peak_megabytes"], b["peak_megabytes"], 2)

    def both_modes(scene):
        return scene, f"{scene} --fields"

    rates = _rate(ours, [SCENE]), _rate(theirs, both_modes(SCENE))
    _row("Steps a second, 1 environment", *rates, 2, is_rate=True)
    threads = {"GS_PARA_LEVEL": "2", "TI_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
    batched = both_modes(f"{SCENE} --envs 256 --steps 300")
    rates = (_rate(system, batched, ({}, threads)) for system in (ours, theirs))
    _row("Steps a second, 256 environments", *rates, 2, is_rate=True)
    rates = (_rate(system, ["mpm --precision 32 --steps 50"]) for system in (ours, theirs))
    _row("Steps a second, MPM", *rates, 2, is_rate=True)
    return True  # a timing fails nothing
