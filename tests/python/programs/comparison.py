"""Runs a program in the model and compiled in several ways, and compares the results."""

import contextlib
import dataclasses
import functools
import io
import tempfile
import warnings
from pathlib import Path

import numpy as np

import emberjit as ti
from programs.generator.arrays import Kind
from programs.generator.kernels import generate
from programs.inputs import make_memories, memory_name
from programs.model import memory
from programs.model.interpreter import interpret
from support import TARGETS, fenced, init_target

IMPORTS = "import dataclasses\nimport emberjit as ti\n"


class Mismatch(AssertionError):
    """A compiled program gave another result than the model."""


@dataclasses.dataclass
class Outcome:
    """All that one launch leaves behind."""

    memories: dict[str, np.ndarray]
    returned: int | None
    printed: list[str]  # Sorted, since iterations may print in any order.
    # For each memory, the values that are known only roughly, by address. Only the model has any.
    rough: dict[str, dict] = dataclasses.field(default_factory=dict)


def describe(program):
    """The program as a module, with its launches and its arrays in comments."""
    notes = [f"A {program.size} program with {program.dependences.value} in its parallel loops."]
    for launch, scalars in enumerate(program.launches):
        values = ", ".join(f"{k}={v}" for k, v in scalars.items() if k in program.parameters)
        notes.append(f"Launch {launch}: {values}")
        notes += [f"    {array.describe(launch)}" for array in program.arrays]
    return "".join(f"# {note}\n" for note in notes) + IMPORTS + program.source


def _call(program, names, launch, arrays):
    """Calls the kernel in a module's globals, given what stands for each array."""
    given, members = dict(program.launches[launch]), {}
    for array, value in arrays.items():
        for name in filter(None, (array.name, array.twin)):
            if name.startswith("d."):
                members[name[2:]] = value
            else:
                (names if array.kind is Kind.CAPTURED_FIELD else given)[name] = value
    if members:
        given["d"] = names["Data"](**members)
    return names["run"](*(given[name] for name in program.parameters))


def run_model(program, names, launch, inputs):
    """One launch of a program that `interpret` has given these globals."""
    memories, arrays = {}, {}
    for array in program.arrays:
        members = {}
        for member, kind in array.element.members.items():
            name = memory_name(array, member)
            if name not in memories:
                memories[name] = memory.Memory(kind.dtype, inputs[name].copy())
            addresses = array.view(np.arange(len(inputs[name])), launch, kind)
            offset = (0,) if array.kind is Kind.VARIABLE else array.least
            order = array.order if array.is_field else None
            members[member] = memory.Array(memories[name], addresses, offset, order)
        arrays[array] = members[""] if "" in members else memory.StructField(members)
    names["printed"].clear()
    with np.errstate(all="ignore"):
        returned = _call(program, names, launch, arrays)
    return Outcome(
        {name: held.cells for name, held in memories.items()},
        None if returned is None else int(returned),
        sorted(names["printed"]),
        {name: held.rough for name, held in memories.items()},
    )


def _allocate(array, names, launch):
    element = eval(repr(array.element), names)
    if not array.is_field:
        return ti.ndarray(element, array.shape(launch))
    options = {"shape": array.shape(launch)}
    if any(array.least):
        options["offset"] = array.least
    if array.order:
        options["order"] = "".join("ijkl"[axis] for axis in array.order)
    if array.is_soa:
        options["layout"] = ti.Layout.SOA
    return element.field(**options)


def run_compiled(program, names, launch, inputs, side):
    """One launch in the current session. NumPy arrays have a guard page on the given side."""
    memories = {name: fenced(cells, side) for name, cells in inputs.items()}
    arrays, copies = {}, []
    for array in program.arrays:
        is_numpy = array.kind in (Kind.NUMPY, Kind.VARIABLE)
        arrays[array] = None if is_numpy else _allocate(array, names, launch)
        for member, kind in array.element.members.items():
            view = array.view(memories[memory_name(array, member)], launch, kind)
            if is_numpy:
                arrays[array] = view
            else:
                ours = getattr(arrays[array], member) if member else arrays[array]
                ours.from_numpy(view)
                copies.append((ours, view))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        returned = _call(program, names, launch, arrays)
        ti.sync()
    for ours, view in copies:
        view[...] = ours.to_numpy()
    return Outcome(memories, returned, sorted(output.getvalue().split()))


def _wrong_cells(actual, expected, rough):
    """The addresses at which the bits differ. All NaNs count as one."""
    bits = f"u{actual.itemsize}"
    is_wrong = actual.view(bits) != expected.view(bits)
    if actual.dtype.kind == "f":
        is_wrong &= ~(np.isnan(actual) & np.isnan(expected))
    for address, value in rough.items():
        is_wrong[address] = not abs(float(actual[address]) - value.value) <= value.tolerance
    return np.flatnonzero(is_wrong)


def difference(actual, expected):
    """A sentence on the first thing that differs between two outcomes, or None."""
    for name, cells in expected.memories.items():
        wrong = _wrong_cells(actual.memories[name], cells, expected.rough[name])
        if len(wrong):
            first = wrong[:8]
            return (
                f"{len(wrong)} of the {len(cells)} cells of `{name}` differ. Cells {first.tolist()}"
                f" are {actual.memories[name][first].tolist()}, but Python gives"
                f" {cells[first].tolist()}."
            )
    for what in ("returned", "printed"):
        if getattr(actual, what) != getattr(expected, what):
            return f"it {what} {getattr(actual, what)}, but Python {getattr(expected, what)}."
    return None


@functools.cache
def _cpu_targets():
    return [target for target in TARGETS if init_target(target)]


def _compilations(program, seed, on_cuda):
    """The target and the options of each way in which a program is compiled.

    The first has the plan that the cost model picks, and the others a random legal plan each.
    """
    count = 2 if on_cuda else 4 if program.size == "small" else 3
    targets = ["cuda"] if on_cuda else _cpu_targets()
    for number in range(count):
        options = {
            "fast_math": program.fast_math,
            "check_out_of_bound": (seed // len(targets) + number) % 2 == 0,
            "plan_seed": number and seed * 4 + number,
        }
        if not on_cuda:
            # A single thread would order every loop, and so ask less of the compiler.
            options["cpu_max_num_threads"] = 2 + (seed + number) % 3
        yield targets[(seed + number) % len(targets)], options


def _load(path):
    """The globals of a module. It needs a file, from which emberjit reads its kernels' text."""
    names = {}
    exec(compile(path.read_text(), path, "exec"), names)
    return names


def check(seed, on_cuda=False):
    """Raises Mismatch unless each compilation of a seed's program agrees with the model."""
    program = generate(seed, is_certain=on_cuda)
    launches = range(len(program.launches))
    inputs = [make_memories(program, seed, launch) for launch in launches]
    model = interpret(program.source)
    expected = [run_model(program, model, launch, inputs[launch]) for launch in launches]
    with contextlib.ExitStack() as stack:
        stack.callback(ti.reset)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")  # A dependence that makes a long loop serial gives one.
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), f"program_{seed}.py")
        path.write_text(describe(program))
        names = _load(path)
        for number, (target, options) in enumerate(_compilations(program, seed, on_cuda)):
            init_target(target, offline_cache=False, **options)
            for launch in launches:
                where = f"In launch {launch} of seed {seed}, on {target} with {options}"
                side = ("start", "end")[(number + launch) % 2]
                try:
                    actual = run_compiled(program, names, launch, inputs[launch], side)
                except Exception as error:
                    error.add_note(f"{where}.")
                    raise
                if found := difference(actual, expected[launch]):
                    raise Mismatch(f"{where}, {found}")
