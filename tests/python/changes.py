"""Ways to change what a kernel means without editing it. Each gives a call that yields 1, and a
change after which it yields 2.

As a program it runs them all, with the actions in its arguments, and prints the outcomes.
"""

import array
import collections
import dataclasses
import enum
import functools
import json
import math
import operator
import os
import sys
import tempfile
import types
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import emberjit as ti

CHANGES = {}
LOWERED_IN_EACH_PROCESS = set()


def change(make):
    CHANGES[make.__name__] = make
    return make


def unvouched(make):
    LOWERED_IN_EACH_PROCESS.add(make.__name__)
    return change(make)


def setting(target, name, value):
    return lambda: setattr(target, name, value)


def storing(target, key, value):
    return lambda: operator.setitem(target, key, value)


def constant(n):
    @ti.func
    def give():
        return n

    return give


@ti.func
def one():
    return 1


@ti.func
def two():
    return 2


def calling(function, *arguments):
    """A kernel that gives what a plain function does."""

    @ti.kernel
    def call() -> ti.i32:
        return function(*arguments)

    return call


# ---- Names ----


@change
def closure_cell():
    @ti.kernel
    def read() -> ti.i32:
        return level

    level = 1
    return read, setting(read.__wrapped__.__closure__[0], "cell_contents", 2)


@change
def default_argument():
    @ti.func
    def give(x=1):
        return x

    return calling(give), setting(give.__wrapped__, "__defaults__", (2,))


@change
def new_global_hides_a_builtin():
    @ti.kernel
    def read() -> ti.i32:
        return round(1.2)

    return read, storing(globals(), "round", math.ceil)


@change
def same_named_funcs():
    holder = [constant(1)]

    @ti.kernel
    def read() -> ti.i32:
        return holder[0]()

    return read, storing(holder, 0, constant(2))


@change
def funcs_in_a_list():
    funcs = [one]

    @ti.kernel
    def read() -> ti.i32:
        total = 0
        for func in ti.static(funcs):
            total += func()
        return total

    return read, lambda: funcs.append(one)


@change
def attribute_that_appears():
    config = SimpleNamespace()

    @ti.kernel
    def read() -> ti.i32:
        return getattr(config, "level", 1)

    return read, setting(config, "level", 2)


@change
def replaced_module():
    holder = SimpleNamespace(module=types.ModuleType("settings"))
    holder.module.LEVEL, other = 1, types.ModuleType("settings")
    other.LEVEL = 2

    @ti.kernel
    def read() -> ti.i32:
        return holder.module.LEVEL

    return read, setting(holder, "module", other)


# ---- Types ----


@change
def alias_in_a_local_annotation():
    aliases = SimpleNamespace(number=ti.i32)

    @ti.kernel
    def read(x: ti.f32) -> ti.i32:
        y: aliases.number = x
        return int(y * 1.5)

    return lambda: read(1.5), setting(aliases, "number", ti.f32)


@change
def alias_in_a_signature():
    def define(number):
        @ti.func
        def convert(x: number):
            return x

        return convert

    holder = [define(ti.i32)]

    @ti.kernel
    def read(x: ti.f32) -> ti.i32:
        return int(holder[0](x) * 1.5)

    return lambda: read(1.5), storing(holder, 0, define(ti.f32))


def struct_with(method):
    return ti.StructType({"x": ti.i32}, {"level": method})


@ti.func
def first_level(self):
    return 1


@ti.func
def second_level(self):
    return 2


@change
def method_of_a_funcs_annotation():
    kind = struct_with(first_level)

    @ti.func
    def make() -> tuple[ti.i32, kind]:
        return 0, ti.Struct(x=0)

    @ti.func
    def ask(value: kind):
        return value.level()

    @ti.kernel
    def read() -> ti.i32:
        return ask(ti.Struct(x=0)) * make()[1].level() // make()[1].level()

    return read, storing(kind.methods, "level", second_level)


@change
def method_of_a_kernels_annotation():
    kind = struct_with(first_level)

    @ti.kernel
    def read(value: kind) -> ti.i32:
        return value.level()

    return lambda: read(ti.Struct(x=0)), storing(kind.methods, "level", second_level)


@change
def table_keyed_by_dtype():
    sizes = {ti.f32: 1}

    @ti.kernel
    def read(x: ti.types.ndarray()) -> ti.i32:
        return sizes[x.dtype]

    return lambda: read(np.zeros(1, np.float32)), storing(sizes, ti.f32, 2)


@change
def type_of_a_captured_field():
    holder = SimpleNamespace(x=ti.field(ti.i32, 1))

    @ti.kernel
    def read() -> ti.i32:
        holder.x[0] = 3
        return int(ti.cast(holder.x[0] / 2, holder.x.dtype) * 1.5)

    return read, setting(holder, "x", ti.field(ti.f32, 1))


@change
def shape_of_a_captured_field():
    holder = SimpleNamespace(x=ti.field(ti.i32, 1))

    @ti.kernel
    def read() -> ti.i32:
        return holder.x.shape[0]

    return read, setting(holder, "x", ti.field(ti.i32, 2))


# ---- Classes ----


def family():
    class Base:
        bonus = 0

        @property
        def extra(self):
            return 0

        @ti.func
        def level(self):
            return 1

        @ti.kernel
        def read(self) -> ti.i32:
            return self.level() + self.bonus + self.extra

    return Base, type("Derived", (Base,), {})()


@change
def class_attribute():
    base, instance = family()
    return instance.read, setting(base, "bonus", 1)


@change
def override_in_a_subclass():
    _, instance = family()
    return instance.read, setting(type(instance), "level", second_level)


@change
def override_on_an_instance():
    _, instance = family()
    return instance.read, setting(instance, "level", two)


@change
def replaced_property():
    base, instance = family()
    return instance.read, setting(base, "extra", property(lambda self: 1))


@change
def class_of_an_instance():
    class Fast:
        pass

    holder = [SimpleNamespace()]

    @ti.kernel
    def read() -> ti.i32:
        return 2 if ti.static(isinstance(holder[0], (int, Fast))) else 1

    return read, storing(holder, 0, type("SimpleNamespace", (Fast,), {})())


@change
def frozen_dataclass_changed_by_force():
    @dataclasses.dataclass(frozen=True)
    class Config:
        level: ti.template()

    @ti.kernel
    def read(config: Config) -> ti.i32:
        return config.level

    config = Config(1)
    return lambda: read(config), lambda: object.__setattr__(config, "level", 2)


@change
def value_of_an_enum_member():
    holder = SimpleNamespace(Mode=enum.IntEnum("Mode", {"FAST": 1}))

    @ti.kernel
    def read() -> ti.i32:
        return holder.Mode.FAST

    return read, setting(holder, "Mode", enum.IntEnum("Mode", {"FAST": 2}))


@change
def chosen_enum_member():
    mode = enum.Enum("Mode", "SLOW FAST")
    config = SimpleNamespace(mode=mode.SLOW)

    @ti.kernel
    def read() -> ti.i32:
        return 2 if ti.static(config.mode in (mode.FAST,)) else 1

    return read, setting(config, "mode", mode.FAST)


@unvouched
def member_of_an_enum_that_was_defined_again():
    old, new = enum.Enum("Mode", "FAST"), enum.Enum("Mode", "FAST")
    config = SimpleNamespace(mode=old.FAST)

    @ti.kernel
    def read() -> ti.i32:
        return 2 if ti.static(config.mode == new.FAST) else 1

    return read, setting(config, "mode", new.FAST)


@unvouched
def class_attribute_of_an_instance_made_in_the_kernel():
    class Pair(NamedTuple):
        x: object

    Pair.level = 1

    @ti.kernel
    def read(x: ti.i32) -> ti.i32:
        return Pair(x).level

    return lambda: read(0), setting(Pair, "level", 2)


@unvouched
def property_of_an_instance_made_in_the_kernel():
    config = SimpleNamespace(level=1)

    @dataclasses.dataclass
    class Scaled:
        x: object

        @property
        def value(self):
            return self.x * config.level

    @ti.kernel
    def read(x: ti.i32) -> ti.i32:
        return Scaled(x).value

    return lambda: read(1), setting(config, "level", 2)


@unvouched
def state_behind_an_operator():
    class Unit:
        scale = 1

        def __rmul__(self, other):
            return other * self.scale

    unit = Unit()

    @ti.kernel
    def read() -> ti.i32:
        return 1 * unit

    return read, setting(unit, "scale", 2)


@unvouched
def state_behind_an_iterator():
    class Bag:
        def __init__(self):
            self.items = [1]

        def __iter__(self):
            yield from self.items

    bag = Bag()

    @ti.kernel
    def read() -> ti.i32:
        return sum([item for item in ti.static(bag)])

    return read, lambda: bag.items.append(1)


# ---- Containers ----


@change
def slice_of_an_array():
    table = np.array([0, 1, 0])

    @ti.kernel
    def read() -> ti.i32:
        return int(table[1:].sum())

    return read, storing(table, 2, 1)


@change
def numpy_integer_as_an_index():
    table, config = [1, 2], SimpleNamespace(index=np.int64(0))

    @ti.kernel
    def read() -> ti.i32:
        return table[config.index]

    return read, setting(config, "index", np.int64(1))


@change
def array_given_to_numpy():
    direction = np.array([1.0, 0.0])

    @ti.kernel
    def read() -> ti.i32:
        return int(np.linalg.norm(direction) * np.ones(1)[0])

    return read, storing(direction, 0, 2.0)


@change
def sign_of_zero():
    config = SimpleNamespace(zero=0.0)

    @ti.kernel
    def read() -> ti.i32:
        return 2 if math.copysign(1, config.zero) < 0 else 1

    return read, setting(config, "zero", -0.0)


@unvouched
def buffer():
    table = array.array("i", [1])

    @ti.kernel
    def read() -> ti.i32:
        return sum(table)

    return read, storing(table, 0, 2)


@change
def variable_of_the_environment():
    @ti.kernel
    def read() -> ti.i32:
        return int(os.environ["DIRECT_LEVEL"])

    os.environ["DIRECT_LEVEL"] = "1"
    return read, storing(os.environ, "DIRECT_LEVEL", "2")


# ---- Plain Python ----

PLAIN_LEVEL = 1


@change
def global_of_a_plain_function():
    def inner():
        return PLAIN_LEVEL

    return calling(lambda: inner()), storing(globals(), "PLAIN_LEVEL", 2)


@change
def plain_function_of_kernel_values():
    config = SimpleNamespace(level=1)

    def scaled(x):
        if config.level < 0:
            raise ValueError("negative")
        return ti.abs(x) * config.level

    @ti.kernel
    def read(x: ti.i32) -> ti.i32:
        return scaled(x)

    return lambda: read(-1), setting(config, "level", 2)


@change
def code_of_a_plain_function():
    def give():
        return 1

    return calling(give), setting(give, "__code__", (lambda: 2).__code__)


@change
def default_of_a_plain_function():
    def give(*, level=1):
        return level

    return calling(give), storing(give.__kwdefaults__, "level", 2)


@change
def func_that_a_plain_function_calls():
    funcs = {"level": one}
    return calling(lambda: funcs["level"]()), storing(funcs, "level", two)


@change
def method_that_gives_a_range():
    class Grid:
        def __init__(self):
            self.cells = ti.field(ti.i32, 3)
            self.side = 1

        def _side(self):
            return min(self.side, self.cells.shape[0])

        def indices(self):
            return ti.ndrange(self._side(), 1)

        @ti.kernel
        def count(self) -> ti.i32:
            total = 0
            for _i, _j in self.indices():
                total += 1
            return total

    grid = Grid()
    return grid.count, setting(grid, "side", 2)


@change
def method_of_a_dataclass_argument():
    @dataclasses.dataclass
    class State:
        config: ti.template()

        def level(self):
            return self.config.level

    @ti.kernel
    def read(state: State) -> ti.i32:
        return state.level()

    state = State(SimpleNamespace(level=1))
    return lambda: read(state), setting(state.config, "level", 2)


@change
def long_list_in_a_plain_function():
    table = [[1]] * 1000
    return calling(lambda: table[999][0]), storing(table, 999, [2])


@unvouched
def instances_in_a_plain_function():
    bodies = [SimpleNamespace(mass=1), SimpleNamespace(mass=0)]
    return calling(lambda: sum(body.mass for body in bodies)), setting(bodies[1], "mass", 1)


@unvouched
def one_of_two_objects_in_a_plain_function():
    first, second = SimpleNamespace(level=1), SimpleNamespace(level=5)
    return calling(lambda use: max((first if use else second).level, 0, 0), True), setting(
        first, "level", 2
    )


@unvouched
def argument_that_is_assigned_again():
    def deepest(node):
        while node.child:
            node = node.child
        return node.level

    root = SimpleNamespace(child=SimpleNamespace(child=None, level=1))
    return calling(deepest, root), setting(root.child, "level", 2)


@unvouched
def key_function_of_a_builtin():
    bodies = [SimpleNamespace(mass=5, level=1), SimpleNamespace(mass=3, level=2)]

    def mass(body):
        return body.mass

    @ti.kernel
    def read() -> ti.i32:
        return max(bodies, key=mass).level

    return read, setting(bodies[1], "mass", 9)


@unvouched
def dict_view_given_to_a_plain_function():
    bodies = {"sun": SimpleNamespace(mass=1)}

    def total(values):
        return sum(body.mass for body in values)

    @ti.kernel
    def read() -> ti.i32:
        return total(bodies.values())

    return read, setting(bodies["sun"], "mass", 2)


@unvouched
def layout_of_a_field_in_a_plain_function():
    def blocked(blocks):
        field = ti.field(ti.i32)
        ti.root.dense(ti.i, blocks).dense(ti.i, 2 // blocks).place(field)
        return field

    holder = SimpleNamespace(x=blocked(1))
    return calling(lambda: holder.x.parent(2).shape[0]), setting(holder, "x", blocked(2))


@unvouched
def attribute_found_by_name():
    config = SimpleNamespace()
    return calling(lambda name: getattr(config, name, 1), "level"), setting(config, "level", 2)


@unvouched
def attribute_found_by_vars():
    config = SimpleNamespace(a=1)
    return calling(lambda: sum(vars(config).values())), setting(config, "b", 1)


@unvouched
def method_of_a_base_class():
    class Base:
        def level(self):
            return self.base_level

    class Derived(Base):
        base_level = 1

        def level(self):
            return super().level()

    instance = Derived()
    return calling(instance.level), setting(instance, "base_level", 2)


@unvouched
def callable_instance():
    class Level:
        value = 1

        def __call__(self):
            return self.value

    level = Level()
    return calling(level), setting(level, "value", 2)


@unvouched
def partial_function():
    config = collections.OrderedDict(level=1)
    return calling(functools.partial(lambda c: c["level"], config)), storing(config, "level", 2)


@unvouched
def environment_in_a_plain_function():
    return calling(lambda: int(os.getenv("LEVEL", "1"))), storing(os.environ, "LEVEL", "2")


@unvouched
def import_in_a_plain_function():
    def give():
        import late_settings

        return late_settings.LEVEL

    module = sys.modules["late_settings"] = types.ModuleType("late_settings")
    module.LEVEL = 1
    return calling(give), setting(module, "LEVEL", 2)


@unvouched
def plain_function_that_counts_its_calls():
    calls, config = [], SimpleNamespace(level=1)

    def give():
        calls.append(len(calls))
        return config.level

    return calling(give), setting(config, "level", 2)


@change
def attribute_of_a_function():
    functions = [lambda: 0, constant(0)]
    functions[0].level, functions[1].level = 1, 0
    return calling(lambda: sum(f.level for f in functions)), setting(functions[1], "level", 1)


@change
def operator_of_an_enum():
    config = SimpleNamespace(level=1)

    class Mode(enum.Enum):
        FAST = 0

        def __int__(self):
            return config.level

    @ti.kernel
    def read() -> ti.i32:
        return int(Mode.FAST)

    return read, setting(config, "level", 2)


@unvouched
def equality_of_namespaces():
    first, second = SimpleNamespace(level=1), SimpleNamespace(level=2)

    @ti.kernel
    def read() -> ti.i32:
        return 2 if ti.static(first == second) else 1

    return read, setting(second, "level", 1)


@unvouched
def attribute_that_is_tried():
    configs = [SimpleNamespace()]

    def give():
        try:
            return configs[0].level
        except AttributeError:
            return 1

    return calling(give), setting(configs[0], "level", 2)


@unvouched
def global_found_by_name():
    globals()["NAMED_LEVEL"] = 1
    return calling(lambda: globals()["NAMED_LEVEL"]), storing(globals(), "NAMED_LEVEL", 2)


@unvouched
def views_of_a_dict():
    table = {0: 1}
    views = types.MappingProxyType(table), collections.ChainMap(table)
    return calling(lambda: max(view[0] for view in views)), storing(table, 0, 2)


@unvouched
def weak_reference():
    config = type("Config", (), {"level": 1})()
    reference = weakref.ref(config)
    return calling(lambda: reference().level), setting(config, "level", 2)


@change
def global_found_by_name_in_a_kernel():
    @ti.kernel
    def read() -> ti.i32:
        return globals()["DIRECTLY_" + "NAMED"]

    globals()["DIRECTLY_NAMED"] = 1
    return read, storing(globals(), "DIRECTLY_NAMED", 2)


# ---- Code that is repeated at each call ----

SCRATCH = tempfile.TemporaryDirectory()


def level_file(name):
    path = Path(SCRATCH.name, name)
    path.write_text("1")
    return path, lambda: path.write_text("2")


@unvouched
def file_that_is_read():
    path, rewrite = level_file("read")
    return calling(lambda: json.loads(path.read_text())), rewrite


@unvouched
def file_that_is_read_beside_kernel_values():
    path, rewrite = level_file("beside")

    def scaled(x):
        return x * int(np.loadtxt(path))

    @ti.kernel
    def read(x: ti.i32) -> ti.i32:
        return scaled(x)

    return lambda: read(1), rewrite


@unvouched
def global_found_by_a_computed_name():
    globals()["LEVEL_7"] = 1
    return calling(lambda n: globals()[f"LEVEL_{n}"], 7), storing(globals(), "LEVEL_7", 2)


def run(make, actions):
    """For each "call" or "repeat", its result, and whether it was lowered."""
    call, apply = make()
    outcomes = []
    for action in actions:
        before = ti.cache.stats()
        for _ in range(20 if action == "repeat" else 1):  # enough for a shortcut
            result = apply() if action == "change" else call()
        after = ti.cache.stats()
        if action != "change":
            outcomes.append([result, any(before[n] != after[n] for n in ("ir_hits", "compiles"))])
    return outcomes


if __name__ == "__main__":
    print(json.dumps({name: run(make, sys.argv[1:]) for name, make in CHANGES.items()}))
