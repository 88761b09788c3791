"""Steps one Genesis scene, and saves its trajectory and what that cost.

It imports `gstaichi`, so it runs on gstaichi, or on emberjit under `python -m emberjit.compat`.
"""

import argparse
import functools
import importlib
import json
import os
import resource
import sys
import time

import numpy as np

STARTED = time.perf_counter()


def franka(gs, envs):
    """A box tumbles onto a plane, and an arm swings down beside it."""
    scene = gs.Scene()
    scene.add_entity(gs.morphs.Plane())
    box = scene.add_entity(
        gs.morphs.Box(size=(0.1, 0.1, 0.1), pos=(0.6, 0.0, 0.3), euler=(20.0, 30.0, 0.0))
    )
    arm = scene.add_entity(gs.morphs.MJCF(file="xml/franka_emika_panda/panda.xml"))
    scene.build(n_envs=envs)
    targets = np.tile([0.0, 0.4, 0.0, -2.2, 0.0, 2.6, 0.8, 0.02, 0.02], (envs, 1))
    targets[:, 0] = np.linspace(0.0, 1.0, envs)  # so that no two environments are alike
    arm.control_dofs_position(targets)
    return scene, lambda: (box.get_qpos(), arm.get_qpos())


def _cube(gs, x, size=0.1):
    return gs.morphs.Box(pos=(x, 0.0, 0.04 + size / 2), size=(size,) * 3, euler=(10.0, 5.0, 0.0))


def _falling(gs, envs, bodies, **options):
    """Bodies, each a material and a shape, over a plane."""
    scene = gs.Scene(sim_options=gs.options.SimOptions(dt=4e-3, substeps=10), **options)
    scene.add_entity(gs.morphs.Plane())
    entities = [scene.add_entity(material=material, morph=shape) for material, shape in bodies]
    scene.build(n_envs=envs)
    return scene, entities


def mpm(gs, envs):
    kinds = gs.materials.MPM.Elastic, gs.materials.MPM.Liquid, gs.materials.MPM.ElastoPlastic
    bodies = [(k(sampler="regular"), _cube(gs, 0.15 * i - 0.15)) for i, k in enumerate(kinds)]
    bounds = gs.options.MPMOptions(lower_bound=(-0.35, -0.2, -0.05), upper_bound=(0.35, 0.2, 0.3))
    scene, entities = _falling(gs, envs, bodies, mpm_options=bounds)
    return scene, lambda: [entity.get_particles_pos() for entity in entities]


def sph(gs, envs):
    bodies = [(gs.materials.SPH.Liquid(sampler="regular"), _cube(gs, 0.0))]
    bounds = gs.options.SPHOptions(
        lower_bound=(-0.1, -0.1, 0.0), upper_bound=(0.1, 0.1, 0.3), particle_size=0.01
    )
    scene, (liquid,) = _falling(gs, envs, bodies, sph_options=bounds)
    return scene, lambda: [liquid.get_particles_pos()]


def pbd(gs, envs):
    sheet = gs.morphs.Mesh(file="meshes/cloth.obj", scale=0.2, pos=(0, 0, 0.1), euler=(20, 0, 0))
    bounds = gs.options.PBDOptions(lower_bound=(-0.4, -0.4, 0.0), upper_bound=(0.4, 0.4, 0.4))
    scene, (cloth,) = _falling(gs, envs, [(gs.materials.PBD.Cloth(), sheet)], pbd_options=bounds)
    return scene, lambda: [cloth.get_particles_pos()]


def fem(gs, envs):
    material = gs.materials.FEM.Elastic(E=1e5, model="stable_neohookean")
    scene, (cube,) = _falling(gs, envs, [(material, _cube(gs, 0.0))])
    return scene, lambda: [cube.get_state().pos]


SCENES = {scene.__name__: scene for scene in (franka, mpm, sph, pbd, fem)}


class Clock:
    """Adds up the time spent in the compiler: starting it, decorating, and calling kernels."""

    def __init__(self, ti):
        self.seconds, self._is_running = 0.0, False
        ti.init = self.timed(ti.init)
        if ti.__name__ == "gstaichi":  # its decorators count stack frames, so cannot be wrapped
            kernel = sys.modules["gstaichi.lang.kernel"].Kernel
            func = sys.modules["gstaichi.lang.func"].Func
            for owner, name in ((kernel, "__init__"), (kernel, "__call__"), (func, "__init__")):
                setattr(owner, name, self.timed(getattr(owner, name)))
        else:
            decorate, ti.func = self.timed(ti.kernel), self.timed(ti.func)
            ti.kernel = lambda function=None, **options: (
                self.timed(decorate(function, **options)) if function else ti.kernel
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
    add("--jacobi", action="store_true", help="replace gstaichi's SVD with an accurate one")
    add("--cuda", action="store_true", help="run kernels on CUDA, and PyTorch on the CPU")
    add("--clock", action="store_true", help="time the compiler, which slows each launch")
    add("--output", help="a stem for a .npy of the trajectory and a .json of the costs")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    os.environ["GS_ENABLE_NDARRAY"] = "0" if arguments.fields else "1"
    start = time.perf_counter()
    import gstaichi as ti

    imported = time.perf_counter() - start
    if arguments.exact:  # Genesis ties fast_math to its debug mode
        init = ti.init
        ti.init = lambda **options: init(**options | {"fast_math": False})
    if arguments.jacobi and ti.__name__ == "gstaichi":
        ti.svd = importlib.import_module("jacobi").svd
    clock = Clock(ti) if arguments.clock else None
    gs = start_genesis(arguments.cuda, arguments.precision)
    scene, observe = SCENES[arguments.scene](gs, arguments.envs)
    scene.step()
    costs = {"start_seconds": time.perf_counter() - STARTED}
    if clock:
        costs["compiler_seconds"] = imported + clock.seconds
    trajectory, stepping = [], 0.0
    for _ in range(arguments.steps):
        start = time.perf_counter()
        scene.step(update_visualizer=False)
        stepping += time.perf_counter() - start
        trajectory.append(np.hstack([p.numpy().reshape(arguments.envs, -1) for p in observe()]))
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
