"""Scenes of Genesis. Each gives a built scene, and a function that gives tensors to compare."""

import tempfile
from pathlib import Path

import numpy as np

ARM_POSE = 0.0, 0.4, 0.0, -2.2, 0.0, 2.6, 0.8, 0.02, 0.02


def _on_plane(gs, **options):
    scene = gs.Scene(**options)
    scene.add_entity(gs.morphs.Plane())
    return scene


def _tilted_box(gs, scene, height=0.3):
    shape = gs.morphs.Box(size=(0.1, 0.1, 0.1), pos=(0.6, 0.0, height), euler=(20.0, 30.0, 0.0))
    return scene.add_entity(shape)


def _arm(gs, scene):
    return scene.add_entity(gs.morphs.MJCF(file="xml/franka_emika_panda/panda.xml"))


def _push(box, envs):
    """Gives each environment a speed of its own, so that no two are alike."""
    velocity = np.zeros((envs, 6))
    velocity[:, 0] = np.linspace(0.05, 0.15, envs)
    box.set_dofs_velocity(velocity)


def franka(gs, envs):
    """A box tumbles onto a plane, and an arm swings down beside it."""
    scene = _on_plane(gs)
    box, arm = _tilted_box(gs, scene), _arm(gs, scene)
    scene.build(n_envs=envs)
    targets = np.tile(ARM_POSE, (envs, 1))
    targets[:, 0] = np.linspace(0.0, 1.0, envs)
    arm.control_dofs_position(targets)
    return scene, lambda: (box.get_qpos(), arm.get_qpos())


def pile(gs, envs):
    """Fourteen boxes settle into a pyramid of three layers."""
    scene = _on_plane(gs)
    places = [
        (0.105 * (i - (side - 1) / 2), 0.105 * (j - (side - 1) / 2), 0.055 + 0.11 * layer)
        for layer, side in enumerate((3, 2, 1))
        for i in range(side)
        for j in range(side)
    ]
    boxes = [scene.add_entity(gs.morphs.Box(size=(0.1,) * 3, pos=place)) for place in places]
    scene.build(n_envs=envs)
    _push(boxes[-1], envs)
    return scene, lambda: [box.get_pos() for box in boxes]


def legged(gs, envs):
    """A quadruped drops onto a plane and holds a crouch."""
    scene = _on_plane(gs)
    robot = scene.add_entity(gs.morphs.URDF(file="urdf/go2/urdf/go2.urdf", pos=(0.0, 0.0, 0.42)))
    scene.build(n_envs=envs)
    crouch = {"hip": 0.0, "thigh": 0.8, "calf": -1.5}
    joints = [joint for joint in robot.joints if joint.n_dofs == 1]
    dofs = [joint.dofs_idx_local[0] for joint in joints]
    pose = np.tile([crouch[joint.name.split("_")[1]] for joint in joints], (envs, 1))
    robot.set_dofs_kp([60.0] * len(dofs), dofs)
    robot.set_dofs_kv([2.0] * len(dofs), dofs)
    robot.set_dofs_position(pose, dofs)
    robot.control_dofs_position(pose * np.linspace(1.0, 1.2, envs)[:, None], dofs)
    return scene, lambda: [robot.get_qpos()]


def sensors(gs, envs):
    """A falling box carries an accelerometer, a force sensor and a grid of rays."""
    scene = _on_plane(gs)
    box = _tilted_box(gs, scene, height=0.15)
    grid = gs.sensors.GridPattern(resolution=0.1, size=(0.2, 0.2), direction=(0.0, 0.0, -1.0))
    imu = scene.add_sensor(gs.sensors.IMU(entity_idx=box.idx))
    force = scene.add_sensor(gs.sensors.ContactForce(entity_idx=box.idx))
    rays = scene.add_sensor(
        gs.sensors.Raycaster(pattern=grid, entity_idx=box.idx, pos_offset=(0.0, 0.0, 0.3))
    )
    scene.build(n_envs=envs)
    _push(box, envs)
    return scene, lambda: [imu.read().lin_acc, force.read(), rays.read().distances]


def ik(gs, envs):
    """An arm finds the joint angles that put its hand at a place, and moves there."""
    scene = _on_plane(gs)
    arm = _arm(gs, scene)
    scene.build(n_envs=envs)
    arm.set_qpos(np.tile(ARM_POSE, (envs, 1)))
    places = np.tile([0.45, 0.0, 0.35], (envs, 1))
    places[:, 1] = np.linspace(0.05, 0.2, envs)
    # With one sample it never starts again from a random pose.
    pose = arm.inverse_kinematics(arm.get_link("hand"), pos=places, max_samples=1)
    arm.control_dofs_position(pose)
    return scene, lambda: [pose, arm.get_qpos()]


def hibernation(gs, envs):
    """One box falls asleep on a plane, and another lands on it later."""
    scene = _on_plane(gs, rigid_options=gs.options.RigidOptions(use_hibernation=True))
    boxes = [
        scene.add_entity(gs.morphs.Box(size=(0.1,) * 3, pos=place))
        for place in ((0.0, 0.0, 0.05), (-0.05, 0.02, 2.0))
    ]
    scene.build(n_envs=envs)
    _push(boxes[1], envs)
    return scene, lambda: [box.get_qpos() for box in boxes]


def checkpoint(gs, envs):
    """A scene is saved while its box is in the air, and a copy that is loaded goes on."""
    first = _on_plane(gs)
    box = _tilted_box(gs, first)
    first.build(n_envs=envs)
    _push(box, envs)
    for _ in range(10):
        first.step()
    with tempfile.TemporaryDirectory() as folder:
        first.save_checkpoint(Path(folder, "saved.gstraj"))
        scene = gs.Scene.load_checkpoint(Path(folder, "saved.gstraj"))
    return scene, lambda: [scene.entities[1].get_qpos()]


def gradient(gs, envs):
    """How a spinning box's last pose depends on its first velocity."""
    import torch

    scene = gs.Scene(
        sim_options=gs.options.SimOptions(requires_grad=True),
        rigid_options=gs.options.RigidOptions(enable_collision=False, disable_constraint=True),
    )
    box = scene.add_entity(gs.morphs.Box(size=(0.1, 0.2, 0.3), euler=(20.0, 30.0, 0.0)))
    scene.build(n_envs=envs)
    start = np.linspace(1.0, 2.0, envs)[:, None] * [0.3, 0.1, 0.0, 1.0, 2.0, 3.0]
    velocity = torch.tensor(start, dtype=gs.tc_float, requires_grad=True)
    box.set_dofs_velocity(velocity)
    for _ in range(20):
        scene.step()
    state = box.get_state()
    scene.backward(state.pos.square().sum() + state.quat[:, 1].sum())
    assert velocity.grad.abs().min() > 0
    return scene, lambda: [velocity.grad]


def _cube(gs, x, size=0.1):
    return gs.morphs.Box(pos=(x, 0.0, 0.04 + size / 2), size=(size,) * 3, euler=(10.0, 5.0, 0.0))


def _falling(gs, envs, bodies, **options):
    """Bodies, each a material and a shape, over a plane."""
    scene = _on_plane(gs, sim_options=gs.options.SimOptions(dt=4e-3, substeps=10), **options)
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


def sap(gs, envs):
    """A soft cube falls on the floor of the semi-analytic primal contact solver."""
    scene = gs.Scene(
        sim_options=gs.options.SimOptions(dt=1e-2, substeps=2),
        fem_options=gs.options.FEMOptions(use_implicit_solver=True),
        coupler_options=gs.options.SAPCouplerOptions(),
    )
    material = gs.materials.FEM.Elastic(E=1e5, model="linear_corotated")
    cube = scene.add_entity(material=material, morph=_cube(gs, 0.0))
    scene.build(n_envs=envs)
    return scene, lambda: [cube.get_state().pos]


RIGID = franka, pile, legged, sensors, ik, hibernation, checkpoint, gradient
SCENES = {scene.__name__: scene for scene in (*RIGID, mpm, sph, pbd, fem, sap)}
