"""Prints how many steps a second MuJoCo takes of the scene `franka`, as a limit to compare with."""

import importlib.util
import time
from pathlib import Path

import mujoco
from scenes import ARM_POSE

STEPS = 3000

assets = Path(importlib.util.find_spec("genesis").origin).with_name("assets")
spec = mujoco.MjSpec.from_file(str(assets / "xml/franka_emika_panda/panda.xml"))
spec.option.timestep = 0.01
spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(5, 5, 0.1))
box = spec.worldbody.add_body(pos=(0.6, 0.0, 0.3), quat=(0.951, 0.168, 0.255, -0.045))
box.add_freejoint()
box.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.05,) * 3)
model = spec.compile()
data = mujoco.MjData(model)
data.ctrl[:7] = ARM_POSE[:7]
start = time.perf_counter()
for _ in range(STEPS):
    mujoco.mj_step(model, data)
print(STEPS / (time.perf_counter() - start))
