"""What Genesis costs on each system, with its own options. Run it on an idle machine."""

import tempfile

from tests.genesis.systems import HERE

SCENE = "franka --precision 32"
RATES = {  # each with its target
    **{f"{scene} --steps 3000": 4 for scene in ("franka", "pile", "legged")},
    "franka --envs 256 --steps 200": 4,
    "pile --envs 64 --steps 100": 4,
    "legged --envs 64 --steps 200": 4,
    "legged --envs 1024 --steps 100": 4,
    "mpm --steps 50": 6,
}
ROUNDS = 2


def _row(measure, ours, theirs, target=None, is_rate=False):
    ratio = ours / theirs if is_rate else theirs / ours
    verdict = "" if target is None else f"{target:>7}x {'met' if ratio >= target else 'MISSED'}"
    print(f"  {measure:44}{ours:10.2f}{theirs:10.2f}{ratio:8.1f}x{verdict}", flush=True)


def _starts(system, mode):
    """The costs from an empty cache, and from a warm one."""
    with tempfile.TemporaryDirectory() as cache:
        fresh = system.on_cache(cache)
        return [fresh.scene(f"{SCENE} --steps 1 --clock {mode}")[1] for _ in range(2)]


def _rates(systems, scene):
    """Each system's best steps a second. They take turns, since a machine's speed drifts."""
    rounds = [
        [system.scene(f"{scene} --precision 32")[1]["steps_per_second"] for system in systems]
        for _ in range(ROUNDS)
    ]
    return map(max, zip(*rounds))


def _limit(system):
    """MuJoCo's steps a second on the Franka scene."""
    if system.run([HERE / "mujoco_rate.py"]):
        raise SystemExit(f"MuJoCo failed; see {system.output / 'log.txt'}")
    return float((system.output / "log.txt").read_text().split()[-1])


def speed(ours, theirs):
    print(f"{'Speed':46}{'emberjit':>10}{theirs.name:>10}{'gain':>9}{'target':>8}")
    ours.scene(f"{SCENE} --steps 1")  # so that Genesis's own caches are warm for both
    for name, mode in ("ndarray", ""), ("field", "--fields"):
        for start, a, b in zip(("Cold", "Warm"), _starts(ours, mode), _starts(theirs, mode)):
            title = f"{start} start, {name} mode:"
            _row(f"{title} compiler, s", a["compiler_seconds"], b["compiler_seconds"], 15)
            _row(f"{title} program, s", a["start_seconds"], b["start_seconds"])
    for scene, target in RATES.items():
        rates = _rates((ours, theirs), scene)
        _row(f"Steps a second, {scene.partition(' --steps')[0]}", *rates, target, is_rate=True)
    print(f"  MuJoCo takes {_limit(theirs):.0f} steps a second of one Franka scene")
    return True  # a timing fails nothing
