"""Standard dataclasses as arguments, flattened to their leaves."""

import dataclasses

import numpy as np
import pytest

import emberjit as ti
from support import Floats, Ints, counting, raises_mentioning, zeros

pytestmark = pytest.mark.usefixtures("native")


@dataclasses.dataclass
class Links:
    pos: Floats
    vel: Floats


@dataclasses.dataclass
class State:
    links: Links
    tools: Links
    contacts: Ints
    dt: ti.f32 = 0.5


def make_state():
    def links(speed):
        return Links(np.zeros(19, np.float32), np.full(19, speed, np.float32))

    return State(links(2), links(6), zeros(1))


@ti.kernel
def advance(state: State):
    for i in range(state.links.pos.shape[0]):
        state.links.pos[i] += state.links.vel[i] * state.dt


@ti.func
def drift(body: Links, i, dt):
    body.pos[i] += body.vel[i] * dt


def test_nested_leaves_are_read_and_written():
    state = make_state()
    advance(state)
    assert state.links.pos.tolist() == [1] * 19
    assert not state.tools.pos.any()


def test_ndarrays_and_numpy_arrays_mix_as_leaves():
    state = make_state()
    advance(state)
    state.links.pos = ti.ndarray(ti.f32, 19)
    advance(state=state)
    assert state.links.pos.to_numpy().tolist() == [1] * 19


def test_members_are_read_again_at_each_launch_without_compiling():
    state = make_state()
    advance(state)
    with counting() as counts:
        state.dt = 2
        advance(state)
        state.links, state.tools = state.tools, state.links
        advance(state)
    assert (state.tools.pos[0], state.links.pos[0]) == (5, 12)
    assert counts["compiles"] == 0


def test_a_func_takes_a_dataclass_under_any_name_or_by_keyword():
    @ti.func
    def touch(world: State, i):
        world.contacts[0] += i

    @ti.func
    def forward(i, everything: State):
        touch(i=i, world=everything)

    @ti.kernel
    def count(state: State):
        for i in range(19):
            forward(i, state)

    state = make_state()
    count(state)
    assert state.contacts[0] == sum(range(19))


def test_a_func_takes_each_nested_member_with_its_own_leaves():
    @ti.kernel
    def advance_both(state: State):
        for i in range(19):
            drift(state.links, i, state.dt)
            drift(state.tools, i, state.dt)

    state = make_state()
    advance_both(state)
    assert (state.links.pos.tolist(), state.tools.pos.tolist()) == ([1] * 19, [3] * 19)


def test_two_parameters_of_one_class_stay_apart():
    @ti.kernel
    def follow(leader: Links, steps: ti.i32, follower: Links):
        for i in follower.pos:
            follower.pos[i] = leader.vel[i] * steps + follower.vel[i]

    state = make_state()
    follow(state.links, 10, state.tools)
    assert state.tools.pos.tolist() == [26] * 19


def test_a_template_member_specialises_the_kernel():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        repeats: ti.template()
        amount: ti.i32

    @ti.kernel
    def total(settings: Settings) -> ti.i32:
        result = 0
        for _ in ti.static(range(settings.repeats)):
            result += settings.amount
        return result

    assert [total(Settings(*pair)) for pair in [(2, 5), (3, 5), (2, 7)]] == [10, 15, 14]


def test_slots_inherited_members_and_vectors_are_flattened():
    @dataclasses.dataclass(slots=True)
    class Base:
        gravity: ti.types.vector(2, ti.f32)

    @dataclasses.dataclass(slots=True)
    class Derived(Base):
        mass: float

    @ti.kernel
    def weight(body: Derived) -> ti.f32:
        return body.gravity.norm() * body.mass

    assert weight(Derived(ti.Vector([3.0, 4.0]), 2)) == pytest.approx(10)


def test_hundreds_of_leaves_reach_a_kernel():
    names = [f"leaf{k}" for k in range(300)]
    wide = dataclasses.make_dataclass("Wide", [(name, Ints) for name in names])

    @ti.kernel
    def pick(leaves: wide) -> ti.i32:
        return leaves.leaf0[0] + leaves.leaf150[0] + leaves.leaf299[0]

    assert pick(wide(*np.arange(300, dtype=np.int32)[:, None])) == 449


def test_a_leaf_that_the_kernel_does_not_use_is_not_checked():
    state = make_state()
    state.contacts = None
    state.tools.pos = "not an array"
    advance(state)
    assert state.links.pos.tolist() == [1] * 19


@pytest.mark.parametrize("warm", [False, True], ids=["first_call", "later_call"])
@pytest.mark.parametrize(
    ("wrong", "facts"),
    [
        (np.zeros(19, np.int8), ("8", "f32")),
        (np.zeros((19, 1), np.float32), ("2", "1")),
        (np.broadcast_to(np.float32(0), 19), ("read-only",)),
        (None, ("None",)),
    ],
    ids=["dtype", "rank", "read_only", "none"],
)
def test_a_wrong_leaf_is_named_by_its_path(wrong, facts, warm):
    state = make_state()
    if warm:
        advance(state)
    state.links.pos = wrong
    with raises_mentioning(ti.ArgumentError, "state.links.pos", *facts):
        advance(state)


def test_a_wrong_scalar_leaf_is_named_by_its_path():
    with raises_mentioning(ti.ArgumentError, "state.dt", "str", "f32"):
        advance(dataclasses.replace(make_state(), dt="fast"))


def test_an_object_of_another_class_is_refused():
    state = make_state()
    with raises_mentioning(ti.ArgumentError, "state", "State", "Links"):
        advance(state.links)
    with raises_mentioning(ti.ArgumentError, "state.links"):
        advance(dataclasses.replace(state, links=7))


def test_a_missing_member_is_a_compile_error():
    @ti.kernel
    def misspelt(state: State) -> ti.f32:
        return state.links.position[0]

    with raises_mentioning(ti.CompilationError, "position"):
        misspelt(make_state())
