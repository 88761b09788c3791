"""Steps one Genesis scene, and saves its trajectory and what that cost.

It imports the compiler that Genesis does, or emberjit under `python -m emberjit.compat`.
"""

import argparse
import functools
import importlib.metadata
import json
import os
import resource
import sys
import time

import numpy as np
from scenes import SCENES

STARTED = time.perf_counter()
PEER = "gstaichi" if importlib.metadata.version("genesis-world") == "0.3.14" else "quadrants"


class Clock:
    """Adds up the time spent in the compiler: starting it, decorating, and calling kernels."""

    def __init__(self, ti):
        self.seconds, self._is_running = 0.0, False
        ti.init = self.timed(ti.init)
        if ti.__name__ == PEER:  # its decorators count stack frames, so cannot be wrapped
            kernel = sys.modules[f"{PEER}.lang.kernel"].Kernel
            func = sys.modules[f"{PEER}.lang.func"].Func
            for owner, name in ((kernel, "__init__"), (kernel, "__call__"), (func, "__init__")):
                setattr(owner, name, self.timed(getattr(owner, name)))
        else:
            decorate, ti.func = self.timed(ti.kernel), self.timed(ti.func)
            ti.kernel = lambda function=None, **options: (
                self.timed(decorate(function, **options))
                if function
                else functools.partial(ti.kernel, **options)
            )

    def timed(self, function):
        @functools.wraps(function)
        def call(*arguments, **keywords):
            if self._is_running:
                return function(*arguments, **keywords)
            self._is_running, start = True, time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                self._is_running = False
                self.seconds += time.perf_counter() - start

        return call


def start_genesis(cuda, precision):
    import genesis as gs

    if cuda:  # Genesis would ask PyTorch for a GPU, which the driver's double is not
        cpu = gs.get_device(gs.cpu)
        gs.get_device = lambda backend: (*cpu[:3], backend)
    backend = gs.cuda if cuda else gs.cpu
    gs.init(backend=backend, precision=precision, seed=0, logging_level="warning")
    return gs


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scene", choices=SCENES)
    add("--envs", type=int, default=1)
    add("--steps", type=int, default=1000)
    add("--precision", choices=("32", "64"), default="64")
    add("--fields", action="store_true", help="use Genesis's field mode")
    add("--exact", action="store_true", help="turn fast_math off")
    add("--nudge", type=int, default=0, help="change gravity by this many units in its last place")
    add("--jacobi", action="store_true", help="replace the peer's SVD with an accurate one")
    add("--cuda", action="store_true", help="run kernels on CUDA, and PyTorch on the CPU")
    add("--clock", action="store_true", help="time the compiler, which slows each launch")
    add("--output", help="a stem for a .npy of the trajectory and a .json of the costs")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    os.environ["GS_ENABLE_NDARRAY"] = "0" if arguments.fields else "1"
    start = time.perf_counter()
    ti = importlib.import_module(PEER)
    imported = time.perf_counter() - start
    if arguments.exact:  # Genesis ties fast_math to its debug mode
        init = ti.init
        ti.init = lambda **options: init(**options | {"fast_math": False})
    if arguments.jacobi and ti.__name__ == PEER:
        ti.svd = importlib.import_module("jacobi").svd
    clock = Clock(ti) if arguments.clock else None
    gs = start_genesis(arguments.cuda, arguments.precision)
    scene, observe = SCENES[arguments.scene](gs, arguments.envs)
    if arguments.nudge:
        gravity = np.array(scene.sim.options.gravity)
        scene.sim.set_gravity(gravity * (1 + arguments.nudge * np.finfo(float).eps))
    scene.step()
    costs = {"start_seconds": time.perf_counter() - STARTED}
    if clock:
        costs["compiler_seconds"] = imported + clock.seconds
    trajectory, stepping = [], 0.0
    for _ in range(arguments.steps):
        start = time.perf_counter()
        scene.step(update_visualizer=False)
        stepping += time.perf_counter() - start
        trajectory.append(
            np.hstack([p.detach().numpy().reshape(arguments.envs, -1) for p in observe()])
        )
    costs["steps_per_second"] = arguments.steps / stepping
    costs["peak_megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if ti.__name__ == "emberjit":
        costs |= ti.cache.stats()
    print(json.dumps(costs))
    if arguments.output:
        np.save(f"{arguments.output}.npy", trajectory)
        with open(f"{arguments.output}.json", "w") as file:
            json.dump(costs, file)


if __name__ == "__main__":
    main()
