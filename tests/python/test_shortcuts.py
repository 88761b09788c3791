"""A kernel that keeps being launched skips most of its reads, and still follows every change."""

import dataclasses
import enum
import gc
import random
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import emberjit as ti
from support import LONG, Ints, raises_mentioning, zeros

pytestmark = pytest.mark.usefixtures("native")

NAMES = [f"a{k}" for k in range(10)]
Inner = dataclasses.make_dataclass("Inner", [(name, Ints) for name in NAMES], frozen=True)
Mode = enum.IntEnum("Mode", "ONE TWO")


@dataclasses.dataclass(frozen=True)
class State:
    inner: Inner
    out: Ints
    scale: ti.i32
    config: ti.template()


@ti.kernel
def add_up(state: State) -> ti.i32:
    total = 0
    for name in ti.static(NAMES):
        total += getattr(state.inner, name)[0]
    state.out[0] = total * state.scale + state.config.offset + Mode.ONE
    return state.out[0] + state.inner.a0[0]


def own(value, length=1):
    array = ti.ndarray(ti.i32, length)
    array.fill(value)
    return array


def foreign(value):
    return np.int32([value])


def make_state(make=own):
    config = type("Config", (), {"offset": 0})()
    return State(Inner(*map(make, range(10))), make(0), 1, config)


def expected(state):
    arrays = [getattr(state.inner, name) for name in NAMES]
    result = sum(int(array[0]) for array in arrays) * state.scale + state.config.offset + 1
    return result + (result if arrays[0] is state.out else int(arrays[0][0]))


def settled(state):
    for _ in range(50):
        add_up(state)
    return state


force = object.__setattr__

CHANGES = {
    "member": lambda s, n: force(s.inner, NAMES[n % 10], own(n, 1 + n % 3)),
    "dict": lambda s, n: vars(s.inner).update(a3=own(n)),
    "whole_dict": lambda s, n: force(s.inner, "__dict__", vars(s.inner) | {"a4": own(n)}),
    "to_numpy": lambda s, n: force(s.inner, "a5", foreign(n)),
    "nested": lambda s, n: force(s, "inner", Inner(*(own(n + k) for k in range(10)))),
    "value": lambda s, n: force(s, "scale", n % 5),
    "class_attribute": lambda s, n: setattr(type(s.config), "offset", n % 3),
    "instance_attribute": lambda s, n: vars(s.config).update(offset=n % 3),
    "property": lambda s, n: setattr(type(s.config), "offset", property(lambda _: n % 3)),
    "class": lambda s, n: setattr(s.config, "__class__", type("Config", (), {"offset": n % 3})),
    "getattribute": lambda s, n: setattr(
        type(s.config),
        "__getattribute__",
        lambda c, k: n % 3 if k == "offset" else object.__getattribute__(c, k),
    ),
    "overlap": lambda s, n: force(s, "out", s.inner.a0),
    "no_overlap": lambda s, n: force(s, "out", own(0)),
}


@pytest.mark.parametrize("make", [own, foreign])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_a_frozen_dataclass_is_followed(name, make):
    state = settled(make_state(make))
    CHANGES[name](state, 17)
    for _ in range(20):
        state.inner.a0[0] = 1
        assert expected(state) == add_up(state)


def test_random_changes_at_random_intervals_are_followed():
    generator, states = random.Random(0), [make_state(), make_state(foreign)]
    for number in range(400):
        state = generator.choice(states)
        generator.choice(list(CHANGES.values()))(state, number)
        for _ in range(generator.choice([1, 9, 45])):
            state.inner.a0[0] = 1
            assert expected(state) == add_up(state)


def test_a_numpy_array_that_changes_in_place_is_checked_again():
    state = settled(make_state(foreign))
    state.out.flags.writeable = False
    with raises_mentioning(ti.ArgumentError, "state.out", "read-only"):
        add_up(state)
    state.out.flags.writeable = True
    state.inner.a7.resize(0, refcheck=False)
    with pytest.raises(IndexError):
        add_up(state)


def test_no_array_is_kept_alive_and_no_reference_is_lost():
    state = settled(make_state(foreign))
    counts = [sys.getrefcount(settled(state).out) for _ in range(2)]
    watchers = [weakref.ref(thing) for thing in (state, state.inner, state.out)]
    del state
    gc.collect()
    assert (counts[0], [watcher() for watcher in watchers]) == (counts[1], [None] * 3)


def fields_and_kernel(length=1):
    holder = SimpleNamespace(**{name: ti.field(ti.i32, length) for name in NAMES})

    @ti.kernel
    def step():
        for i in holder.a0:
            for name in ti.static(NAMES):
                getattr(holder, name)[i] += 1

    for _ in range(20):
        step()
    return holder, step


def test_a_field_that_was_destroyed_is_refused():
    holder, step = fields_and_kernel()
    builder, holder.a3 = ti.FieldsBuilder(), ti.field(ti.i32)
    builder.dense(ti.i, 1).place(holder.a3)
    tree = builder.finalize()
    for _ in range(20):
        step()
    assert (holder.a0[0], holder.a3[0]) == (40, 20)
    tree.destroy()
    with raises_mentioning(ti.ArgumentError, "freed"):
        step()


def test_attributes_that_a_hot_loop_stores_are_followed():
    """CPython specialises such a store, and keeps the values outside the instance's dict."""

    class Holder:
        def __init__(self):
            for name in NAMES:
                setattr(self, name, own(0))

    @ti.kernel
    def total(holder: ti.template()) -> ti.i32:
        result = 0
        for name in ti.static(NAMES):
            result += getattr(holder, name)[0]
        return result

    def store(holder, array):
        holder.a3 = array

    for number in range(30):
        holder, array = Holder(), own(number + 1)  # often at the address of an earlier holder
        for _ in range(100):
            store(holder, holder.a3)
        assert [total(holder) for _ in range(50)] == [0] * 50
        store(holder, array)
        assert total(holder) == number + 1


def test_two_names_for_one_field_can_part():
    holder, _ = fields_and_kernel()
    other = [holder.a1]

    @ti.kernel
    def step():
        for name in ti.static(NAMES):
            getattr(holder, name)[0] += 1
        other[0][0] += 100

    for _ in range(20):
        step()
    other[0] = holder.a2
    step()
    assert (holder.a1[0], holder.a2[0]) == (2041, 141)


def test_a_property_can_replace_an_array_or_launch_the_same_kernel():
    state, hooks = make_state(), []

    def offset(_):
        if hooks:
            hooks.pop()()
        return 0

    type(state.config).offset = property(offset)
    for hook in (lambda: add_up(make_state(foreign)), lambda: force(state.inner, "a1", own(1))):
        settled(state)
        hooks.append(hook)
        assert add_up(state) == expected(state)


@pytest.mark.x64_only("launches on a GPU return at once")
def test_threads_can_launch_while_another_replaces_the_fields():
    holder, step = fields_and_kernel(LONG)
    threads = [threading.Thread(target=lambda: [step() for _ in range(60)]) for _ in range(2)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        holder.a5 = ti.field(ti.i32, LONG)
        threads[0].join(0.01)
    holder.a5 = ti.field(ti.i32, LONG)
    step()
    np.testing.assert_array_equal(holder.a5.to_numpy(), zeros(LONG) + 1)


@pytest.mark.skipif(sys.version_info[:3] == (3, 13, 0), reason="it has no shortcuts")
@pytest.mark.x64_only("a launch on CUDA asks an imported PyTorch whether it has a stream")
def test_enums_run_no_python_code_at_a_launch_and_are_still_followed():
    class Shown(enum.IntEnum):
        def __format__(self, _):
            return f"{self.name}={self.value}"

    Level, Other = Shown("Level", "LOW HIGH"), Shown("Level", "HIGH LOW")
    config = SimpleNamespace(levels=Level, level=Level.HIGH)

    @ti.kernel
    def weigh() -> ti.i32:
        is_high = ti.static(config.level in (config.levels.HIGH,))
        return 100 * is_high + 10 * config.level.value + config.levels.LOW + len(config.level.name)

    def settled_result():
        for _ in range(50):
            weigh()
        calls = []
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        result = weigh()
        sys.setprofile(None)
        assert calls == []
        return result

    assert settled_result() == 125
    config.level = Level.LOW
    assert weigh() == settled_result() == 14
    config.levels = Other
    assert weigh() == settled_result() == 115
