"""A kernel follows every change to the Python values that it read."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import emberjit as ti
from support import counting

pytestmark = pytest.mark.usefixtures("native")

GAIN = 2


@ti.func
def amplified(x):
    return x * GAIN


@ti.kernel
def amplify(x: ti.i32) -> ti.f32:
    return amplified(x)


@pytest.fixture
def set_global(monkeypatch):
    return lambda name, value: monkeypatch.setitem(globals(), name, value)


def test_a_global_read_by_a_func_is_followed(set_global):
    assert amplify(10) == 20
    set_global("GAIN", 3)
    assert amplify(10) == 30


def test_a_change_of_type_alone_is_followed(set_global):
    assert amplify(2**30) == -(2**31)
    set_global("GAIN", 2.0)
    assert amplify(2**30) == 2**31


def test_an_equal_value_or_an_earlier_one_compiles_nothing(set_global):
    for gain in (1.5, 2.5):
        set_global("GAIN", gain)
        amplify(1)
    with counting() as counts:
        for text in ("2.5", "1.5"):
            set_global("GAIN", float(text))
            assert amplify(1) == float(text)
    assert counts["compiles"] == 0


def test_a_deleted_global_is_an_error(monkeypatch):
    amplify(1)
    monkeypatch.delattr(sys.modules[__name__], "GAIN")
    with pytest.raises(ti.KernelNameError):
        amplify(1)


def test_a_replaced_func_is_followed(set_global):
    @ti.func
    def negated(x):
        return -x

    assert amplify(10) == 20
    set_global("amplified", negated)
    assert amplify(10) == -10


def test_a_new_global_that_hides_a_builtin_is_followed(set_global):
    @ti.kernel
    def magnitude(x: ti.i32) -> ti.i32:
        return abs(x)

    assert magnitude(-4) == 4
    set_global("abs", amplified)
    assert magnitude(-4) == -8


def test_a_closure_cell_is_followed():
    @ti.kernel
    def read() -> ti.i32:
        return level

    level = 1
    assert read() == 1
    level = 2
    assert read() == 2


def test_closures_with_one_source_keep_their_own_cells_and_defaults():
    def make(scale, offset):
        @ti.func
        def shifted(x, by=offset):
            return x + by

        @ti.kernel
        def apply(x: ti.i32) -> ti.i32:
            return shifted(x * scale)

        return apply

    kernels = [make(2, 0), make(3, 0), make(2, 1)]
    assert [kernel(10) for kernel in kernels * 2] == [20, 30, 21] * 2


def test_attributes_and_items_are_followed_at_any_depth():
    scene = SimpleNamespace(materials={"steel": [SimpleNamespace(density=8)]})

    @ti.kernel
    def density() -> ti.i32:
        return scene.materials["steel"][0].density

    assert density() == 8
    scene.materials["steel"][0].density = 7
    assert density() == 7
    scene.materials = {"steel": (SimpleNamespace(density=6),)}
    assert density() == 6


def test_the_length_items_truth_and_members_of_a_list_are_followed():
    weights = []

    @ti.kernel
    def describe() -> ti.i32:
        total = 0
        for weight in ti.static(weights):
            total += weight
        if ti.static(weights):
            total += 100 * len(weights)
        if ti.static(7 in weights):
            total += 1000
        return total

    for contents, expected in [([], 0), ([1], 101), ([1, 2], 203), ([1, 7], 1208), ([], 0)]:
        weights[:] = contents
        assert describe() == expected


def test_elements_of_a_captured_vector_and_numpy_array_are_followed():
    gravity, table = ti.Vector([0, -9]), np.array([1, 2])

    @ti.kernel
    def read(x: ti.i32) -> ti.i32:
        return (gravity * x).sum() + table[1]

    assert read(10) == -88
    gravity[0] = 1
    assert read(10) == -78
    table[1] = 5
    assert read(10) == -75


def test_a_property_and_a_class_attribute_of_self_are_followed():
    @ti.data_oriented
    class Grid:
        margin = 0

        def __init__(self):
            self.side = 3

        @property
        def cells(self):
            return self.side**2

        @ti.kernel
        def count(self) -> ti.i32:
            return self.cells + self.margin

    grid = Grid()
    assert grid.count() == 9
    grid.side = 4
    assert grid.count() == 16
    Grid.margin = 100
    assert grid.count() == 116
    grid.margin = 200
    assert grid.count() == 216


def test_a_value_that_is_always_nan_does_not_count_as_changed(set_global):
    set_global("GAIN", float("nan"))
    amplify(1)
    with counting() as counts:
        assert np.isnan(amplify(1))
    assert not any(counts.values())


def test_a_value_that_keeps_changing_is_followed_with_one_warning(recwarn):
    @ti.kernel
    def read() -> ti.i32:
        return clock.tick

    clock = SimpleNamespace()
    for tick in range(40):
        clock.tick = tick
        assert read() == tick
    assert len(recwarn) == 1


@ti.data_oriented
class Spring:
    def __init__(self, stiffness):
        self.stiffness = stiffness

    @ti.kernel
    def force(self, stretch: ti.i32) -> ti.i32:
        return self.stiffness * stretch


@pytest.mark.filterwarnings("error")
def test_many_objects_of_a_class_each_keep_their_variant_with_no_warning():
    springs = [Spring(k) for k in range(40)]
    assert [spring.force(2) for spring in springs] == list(range(0, 80, 2))
    springs[3].stiffness, springs[5] = 30, Spring(7)
    with counting() as counts:
        for _ in range(3):
            assert [spring.force(1) for spring in springs] == [s.stiffness for s in springs]
    assert not any(counts.values())


@pytest.mark.filterwarnings("error")
def test_fields_of_many_shapes_each_keep_their_variant_with_no_warning():
    @ti.kernel
    def length(x: ti.template()) -> ti.i32:
        return ti.static(x.shape[0])

    fields = [ti.field(ti.i32, n) for n in range(2, 42)]
    assert list(map(length, fields)) == list(range(2, 42))
    with counting() as counts:
        assert list(map(length, fields)) == list(range(2, 42))
    assert not any(counts.values())


def test_an_object_that_keeps_changing_drops_only_its_own_variants():
    steady, restless = Spring(-1), Spring(0)
    assert steady.force(1) == -1
    with pytest.warns(RuntimeWarning, match="`self.stiffness` changes") as caught:
        for restless.stiffness in range(100, 140):
            assert restless.force(1) == restless.stiffness
    assert len(caught) == 1
    with counting() as counts:
        assert steady.force(1) == -1
    assert not any(counts.values())
    restless.stiffness = 100
    with counting() as counts:
        assert restless.force(1) == 100
    assert any(counts.values())


def test_assigning_to_a_globals_name_makes_a_local():
    @ti.kernel
    def shadow() -> ti.i32:
        GAIN = 5
        return amplified(GAIN)

    assert (shadow(), GAIN) == (10, 2)
