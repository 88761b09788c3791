"""Compiles each rigid kernel of Genesis 0.3.14 for CUDA, and runs none but those of a build.

A kernel gets the solver's own structures. Its other arguments are made up from how it uses them.
"""

import ast
import importlib
import inspect
import itertools
import pkgutil
import re
import sys
import textwrap

from step import start_genesis

import emberjit as ti

PACKAGES = "genesis.engine.solvers.rigid", "genesis.engine.entities.rigid_entity"
SCENES = (
    {"noslip_iterations": 1},
    {"use_contact_island": True},
    {"batch_links_info": True},
    {"simulation": {"requires_grad": True}},
)
BROKEN = {"compute_A_diag"}  # nothing calls it, and it writes a member that does not exist

# Parameters, by name.
OWN = re.compile(r"config|verts_state$|errno|mpr_state|rigid_entity|geoms_init_AABB")
INTEGERS = re.compile(r"id$|idx|start|_end|type|is_|mask|needs|faces$|edges$|affinity|link$")
CHOICES = {"ref": (0, 1, 2), "constraint_type": (1,)}  # any other template is a flag


def all_kernels():
    """By name, each with its class or None."""
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for _, name, _ in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            members = vars(importlib.import_module(name))
            classes = [c for c in members.values() if inspect.isclass(c) and c.__module__ == name]
            for owner, scope in [(None, members), *((c, vars(c)) for c in classes)]:
                for kernel in scope.values():
                    if isinstance(kernel, ti._native.Kernel) and kernel.__module__ == name:
                        found[kernel.__qualname__] = kernel, owner
    return found


def build(gs, simulation=None, **rigid):
    """The objects of a scene's solver, and those that they hold, each with its name."""
    scene = gs.Scene(
        sim_options=gs.options.SimOptions(**simulation or {}),
        rigid_options=gs.options.RigidOptions(**rigid),
    )
    scene.add_entity(gs.morphs.Plane())
    arm = scene.add_entity(gs.morphs.URDF(file="urdf/simple/two_link_arm.urdf"))
    scene.build(n_envs=2)
    named = {id(x): (name, x) for name, x in (("rigid_entity", arm), ("", scene.rigid_solver))}
    named[id(arm.joints[0])] = "", arm.joints[0]
    for _ in range(3):
        for _, owner in list(named.values()):
            if type(owner).__module__.startswith(("genesis.engine.solvers.rigid", "genesis.utils")):
                for name, member in getattr(owner, "__dict__", {}).items():
                    named.setdefault(id(member), (name.lstrip("_"), member))
    return list(named.values())


def rank(function, name):
    """How many indices an array is given. The fewest are those for an unbatched model."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    uses = (node for node in ast.walk(tree) if isinstance(node, ast.Subscript))
    indices = (getattr(u.slice, "elts", [u.slice]) for u in uses if ast.unparse(u.value) == name)
    counts = (sum(1 + isinstance(i, ast.Starred) for i in index) for index in indices)
    return min(counts, default=1)


def candidates(kernel, owner, parameter, objects):
    name, annotation = parameter.name, parameter.annotation
    if OWN.search(name):
        return [x for found, x in objects if found == name][:1]
    kind = owner if name == "self" else annotation
    if inspect.isclass(kind) and kind.__module__.startswith("genesis"):
        return [x for _, x in objects if isinstance(x, kind)][:1]
    if isinstance(annotation, ti._native.Type):
        return [1]
    if annotation is ti.template or isinstance(annotation, ti.template):
        return CHOICES.get(name, (False, True))
    dtype = ti.i32 if INTEGERS.search(name) else ti.f32
    return [ti.ndarray(dtype, (2,) * rank(kernel.__wrapped__, name))]


def compile_forms(kernel, owner, objects):
    """Compiles it for every choice of its flags. Gives the error, if there is one."""
    parameters = inspect.signature(kernel.__wrapped__, eval_str=True).parameters.values()
    choices = {p.name: candidates(kernel, owner, p, objects) for p in parameters}
    if missing := [name for name, found in choices.items() if not found]:
        return f"nothing to pass for {missing}"
    try:
        for arguments in itertools.product(*choices.values()):
            kernel._hold(0, arguments)  # a launch that is never run
    except (ti.CompilationError, TypeError) as error:
        return error
    return None


def main():
    gs = start_genesis(cuda=True, precision="32")
    kernels = all_kernels()
    left = dict.fromkeys(kernels)
    for options in SCENES:
        objects = build(gs, **options)
        left = {name: error for name in left if (error := compile_forms(*kernels[name], objects))}
    for name, error in left.items():
        print(f"{name}: {error}", file=sys.stderr)
    print(f"{len(kernels) - len(left)} of {len(kernels)} rigid-solver kernels compile for CUDA")
    return left.keys() == BROKEN


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
