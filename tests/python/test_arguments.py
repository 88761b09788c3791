"""Scalar, matrix and NumPy arguments, results, and what a wrong argument reports."""

import numpy as np
import pytest

import emberjit as ti
from support import (
    FLOAT_TYPES,
    INTEGER_TYPES,
    LONG,
    Floats,
    IntGrid,
    Ints,
    fenced,
    ints,
    raises_mentioning,
    zeros,
)

vec3 = ti.types.vector(3, ti.i32)
Points = ti.types.ndarray(vec3, 1)


def identity_kernel(dtype):
    @ti.kernel
    def identity(amount: dtype) -> dtype:
        return amount

    return identity


@ti.kernel
def digits(hundreds: ti.i32, tens: ti.i32, ones: ti.i32) -> ti.i32:
    return hundreds * 100 + tens * 10 + ones


@ti.kernel
def accumulate(source: Ints, destination: Ints):
    for i in destination:
        destination[i] += source[i]


@ti.kernel
def accumulate_grid(source: IntGrid, destination: IntGrid):
    for i, j in destination:
        destination[i, j] += source[i, j] * 2


@ti.kernel
def rotate(points: Points):
    for i in points:
        points[i] = points[i].yzx


@pytest.mark.usefixtures("native")
class TestValues:
    @pytest.mark.parametrize("name", INTEGER_TYPES)
    def test_an_integer_passes_if_and_only_if_it_fits(self, name):
        identity, info = identity_kernel(getattr(ti, name)), np.iinfo(INTEGER_TYPES[name])
        assert [identity(info.min), identity(info.max)] == [info.min, info.max]
        assert type(identity(info.dtype.type(1))) is int
        for value in (info.min - 1, info.max + 1, 10**30):
            with raises_mentioning(ti.ArgumentError, "amount", str(value), name):
                identity(value)

    @pytest.mark.parametrize("name", FLOAT_TYPES)
    def test_a_float_parameter_rounds_any_real_number(self, name):
        identity = identity_kernel(getattr(ti, name))
        for value in (0.1, 3, np.float32(1.5), np.int64(-2), np.inf):
            assert identity(value) == float(FLOAT_TYPES[name](value))

    def test_u1_passes_both_ways(self):
        identity = identity_kernel(ti.u1)
        assert [identity(True), identity(False)] == [1, 0]

    @pytest.mark.parametrize("value", [1.5, "1", None, [1]])
    def test_an_integer_parameter_refuses_other_types(self, value):
        with raises_mentioning(ti.ArgumentError, "tens", type(value).__name__, "i32"):
            digits(1, value, 3)

    def test_a_vector_parameter_refuses_another_length(self):
        with raises_mentioning(ti.ArgumentError, "amount", "3"):
            identity_kernel(vec3)(ti.Vector([1, 2]))

    def test_an_argument_error_is_caught_as_any_of_its_bases(self):
        for base in (TypeError, ValueError, RuntimeError):
            assert issubclass(ti.ArgumentError, base)

    def test_arguments_bind_by_position_or_keyword(self):
        assert digits(1, 2, 3) == digits(1, ones=3, tens=2) == 123
        assert digits(ones=1, hundreds=2, tens=3) == 231

    @pytest.mark.parametrize(
        ("positional", "keywords", "named"),
        [
            ((1, 2), {}, "ones"),
            ((1, 2, 3, 4), {}, "digits"),
            ((1, 2, 3), {"tens": 2}, "tens"),
            ((1, 2, 3), {"thousands": 4}, "thousands"),
        ],
    )
    def test_a_call_that_does_not_match_the_signature_says_why(self, positional, keywords, named):
        with raises_mentioning(TypeError, named):
            digits(*positional, **keywords)

    def test_parameters_of_mixed_sizes_do_not_disturb_each_other(self):
        @ti.kernel
        def gather(a: ti.u8, b: ti.f64, c: ti.i16, v: vec3, d: ti.f16, e: ti.i64, out: Floats):
            for k in ti.static(range(3)):
                out[k] = v[k]
            out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e

        out = np.zeros(8, np.float32)
        gather(255, 0.5, -3, vec3(7, 8, 9), 1.5, -(2**40), out)
        assert out.tolist() == [7, 8, 9, 255, 0.5, -3, 1.5, -(2**40)]

    def test_several_results_come_back_as_a_tuple_cast_to_their_annotations(self):
        @ti.kernel
        def split(x: ti.f32) -> tuple[ti.i32, ti.f64, vec3]:
            return x, x, vec3(1, 2, 3) * int(x)

        whole, exact, vector = split(2.5)
        assert (whole, exact, list(vector)) == (2, 2.5, [2, 4, 6])

    def test_a_kernel_without_a_result_gives_none_and_keeps_its_name(self):
        @ti.kernel
        def idle() -> None:
            """Does nothing."""

        assert idle() is None
        assert (idle.__name__, idle.__doc__) == ("idle", "Does nothing.")


@pytest.mark.usefixtures("native")
class TestWrongArrays:
    @pytest.mark.parametrize(
        ("wrong", "facts"),
        [
            (np.zeros(4, np.float64), ("64", "i32")),
            (np.zeros(4, np.uint32), ("i32",)),
            (np.zeros(4, ">i4"), ()),
            (np.zeros(4, object), ()),
            (np.zeros((2, 2), np.int32), ("2", "1")),
            ([0, 0, 0, 0], ("list",)),
            (None, ("None",)),
        ],
        ids=["float", "unsigned", "byte_swapped", "objects", "rank", "list", "none"],
    )
    def test_the_parameter_is_named_on_first_and_later_calls(self, wrong, facts):
        for _ in range(2):
            destination = zeros(4)
            with raises_mentioning(ti.ArgumentError, "source", *facts):
                accumulate(wrong, destination)
            accumulate(ints(4), destination)
            assert destination.tolist() == ints(4).tolist()

    def test_trailing_axes_must_match_the_element(self):
        rotate(zeros((5, 3)))
        with raises_mentioning(ti.ArgumentError, "points", "3", "4"):
            rotate(zeros((5, 4)))

    def test_a_read_only_array_can_be_read_but_not_written(self):
        frozen, destination = ints(5), zeros(5)
        accumulate(zeros(5), frozen)
        frozen.flags.writeable = False
        accumulate(frozen, destination)
        with raises_mentioning(ti.ArgumentError, "destination", "read-only"):
            accumulate(destination, frozen)
        assert frozen.tolist() == destination.tolist() == ints(5).tolist()

    def test_an_extent_that_kernels_cannot_count_is_refused(self):
        with raises_mentioning(ti.ArgumentError, "source"):
            accumulate(np.broadcast_to(np.int32(1), 2**31), zeros(1))


@pytest.mark.usefixtures("target")
class TestNumPyLayouts:
    @pytest.mark.parametrize("view", [np.s_[::2], np.s_[::-1], np.s_[70:3:-3], np.s_[1:]], ids=str)
    def test_a_strided_vector_is_used_in_place(self, view):
        source, destination = fenced(ints(73)), fenced(ints(73, seed=1))
        expected = destination.copy()
        expected[view] += source[view]
        accumulate(source[view], destination[view])
        assert destination.tolist() == expected.tolist()

    @pytest.mark.parametrize("order", ["C", "F"])
    @pytest.mark.parametrize(
        "view", [np.s_[:, :], np.s_[1:-1, 1:-1], np.s_[::-2, ::2], np.s_[:, 4:5]], ids=str
    )
    def test_a_strided_grid_is_used_in_place(self, view, order):
        destination, expected = np.array(ints((9, 37)), order=order), ints((9, 37))
        source = ints(expected[view].shape, seed=1)
        expected[view] += 2 * source
        accumulate_grid(source, destination[view])
        np.testing.assert_array_equal(destination, expected)

    def test_an_elements_own_axes_can_be_strided(self):
        for view in (np.s_[:, :3], np.s_[::2, ::2], np.s_[:, 4:1:-1]):
            wide, expected = ints((35, 6)), ints((35, 6))
            expected[view] = np.roll(expected[view], -1, axis=1)
            rotate(wide[view])
            np.testing.assert_array_equal(wide, expected)

    def test_a_misaligned_array_is_read_and_updated(self):
        source, destination = (np.zeros(141, np.uint8)[1:].view(np.int32) for _ in range(2))
        source[:] = ints(35)
        accumulate(source, destination)
        assert destination.tolist() == ints(35).tolist()

    def test_every_add_counts_when_a_zero_stride_makes_elements_coincide(self):
        for n in (35, LONG):
            cell = zeros(1)
            repeated = np.lib.stride_tricks.as_strided(cell, (n,), (0,))
            accumulate(np.broadcast_to(np.int32(2), n), repeated)
            assert cell[0] == 2 * n

    def test_a_store_is_seen_through_another_parameter_for_the_same_memory(self):
        @ti.kernel
        def overwrite(a: Ints, b: Ints, seen: Ints):
            for i in a:
                before = a[i]
                b[i] = before + 1
                seen[i] = a[i] - before

        x, seen = ints(35), zeros(35)
        for other, change in [(zeros(35), 0), (x, 1), (x[:], 1), (zeros(35), 0)]:
            overwrite(x, other, seen)
            assert seen.tolist() == [change] * 35

    def test_adds_through_overlapping_parameters_all_count(self):
        @ti.kernel
        def bump_both(a: Ints, b: Ints):
            for i in a:
                a[i] += 1
                b[i] += 10

        x = zeros(LONG + 1)
        bump_both(x[:-1], x[1:])
        np.testing.assert_array_equal(x, [1, *[11] * (LONG - 1), 10])

    def test_interleaved_views_of_one_array_stay_apart(self):
        x = ints((35, 2))
        accumulate(x[:, 0], x[:, 1])
        np.testing.assert_array_equal(x, ints((35, 2)).cumsum(axis=1))

    def test_an_array_with_no_axes_is_indexed_by_none(self):
        @ti.kernel
        def add_up(x: Ints, total: ti.types.NDArray[ti.i32, 0]):
            for i in x:
                total[None] += x[i]

        total = zeros(())
        add_up(ints(35), total)
        assert total == ints(35).sum()
