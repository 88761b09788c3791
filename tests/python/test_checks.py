"""Faults in a running kernel: bad indices, zero divisors and asserts."""

import numpy as np
import pytest

import emberjit as ti
from support import (
    INTEGER_TYPES,
    LENGTHS,
    LONG,
    AnyArray,
    IntGrid,
    Ints,
    fenced,
    ints,
    mapped,
    quotes,
    raises_mentioning,
    zeros,
)

pytestmark = pytest.mark.usefixtures("target")


@ti.kernel
def gather(table: Ints, indices: AnyArray, out: Ints):
    for i in indices:
        out[i] = 1 + table[indices[i]]


@ti.kernel
def mark(out: Ints, count: ti.i32, offset: ti.i32):
    for i in range(count):
        out[i + offset] = 1


def test_an_index_error_gives_the_place_the_index_the_shape_and_the_option():
    with raises_mentioning(IndexError, "7654", "321", "check_out_of_bound") as caught:
        gather(zeros(321), np.int32([0, 1, 7654, 2, 3]), zeros(5))
    place = quotes(caught.value)[-1]
    assert (place.path, place.underlined) == (__file__, "table[indices[i]]")


@pytest.mark.parametrize("bad", [-1, 4, 2**31 - 1, -(2**31)])
def test_a_bad_index_is_caught_in_any_lane(bad):
    for position in range(19):
        indices = zeros(19)
        indices[position] = bad
        with raises_mentioning(IndexError, str(bad)):
            gather(fenced(zeros(4)), indices, zeros(19))


@pytest.mark.parametrize("bad", [np.int64(2**32), np.uint32(2**32 - 1), np.int8(-1)], ids=repr)
def test_an_index_is_checked_in_its_own_type(bad):
    with pytest.raises(IndexError):
        gather(zeros(300), np.full(5, bad), zeros(5))


@pytest.mark.parametrize("offset", [-1, 1, 2**31 - 2])
def test_a_linear_store_that_overruns_writes_nothing_outside(offset):
    for n in (*LENGTHS[1:], LONG):
        memory = zeros(n + 64)
        with pytest.raises(IndexError):
            mark(memory[32:-32], n, offset)
        assert not memory[:32].any()
        assert not memory[-32:].any()


@pytest.mark.x64_only("on a GPU any thread may be first")
@pytest.mark.parametrize("length", [1, 15, 16, 17, 63, 64, 65, 100])
def test_the_first_bad_index_of_a_run_is_reported(length):
    @ti.kernel
    def add_rows(rows: IntGrid, out: Ints, offset: ti.i32):
        for i in out:
            for row in range(rows.shape[0]):
                out[i] += rows[row, i + offset]

    rows, out = fenced(zeros((2, length)) + 1), zeros(length)
    add_rows(rows, out, 0)
    assert (out == 2).all()
    for offset, bad in (1, length), (-3, -3), (1000, 1000), (2**31 - 1, 2**31 - 1):
        with pytest.raises(IndexError, match=f"index {bad} "):
            add_rows(rows, out, offset)


def test_an_empty_array_has_no_element_to_fall_back_on():
    empty = fenced(zeros(0))
    mark(empty, 0, 99)
    with pytest.raises(IndexError):
        mark(empty, 1, 0)
    with pytest.raises(IndexError):
        gather(empty, zeros(5), zeros(5))


def test_a_faulting_scatter_add_writes_nothing_outside():
    @ti.kernel
    def count(keys: Ints, bins: Ints):
        for i in keys:
            bins[keys[i]] += 1

    for n in (19, LONG):
        keys, memory = ints(n, 0, 4), zeros(8)
        keys[-2] = 5
        with pytest.raises(IndexError):
            count(keys, memory[:4])
        assert not memory[4:].any()


def test_each_axis_is_checked_even_if_the_offset_is_inside():
    @ti.kernel
    def read(grid: IntGrid, row: ti.i32, column: ti.i32) -> ti.i32:
        return grid[row, column]

    for row, column in [(0, 5), (1, -1), (3, 0)]:
        with pytest.raises(IndexError):
            read(zeros((3, 5)), row, column)


def test_the_loops_own_index_is_checked_against_other_arrays():
    with pytest.raises(IndexError) as caught:
        gather(zeros(1), zeros(20), fenced(zeros(19)))
    assert quotes(caught.value)[-1].source == "out[i] = 1 + table[indices[i]]"


def test_run_time_indices_of_locals_and_of_elements_are_checked():
    @ti.kernel
    def touch(points: ti.types.ndarray(ti.types.vector(3, ti.i32), 1), a: ti.i32, b: ti.i32):
        for i in points:
            m = ti.Matrix.zero(ti.i32, 2, 2)
            m[0, i % 2 + a] = 1
            points[i][i % 3 + b] = m.sum()

    touch(zeros((19, 3)), 0, 0)
    for offsets in [(1, 0), (-1, 0), (0, 1)]:
        with pytest.raises(IndexError):
            touch(zeros((19, 3)), *offsets)


def test_a_fault_ends_a_loop_that_would_never_finish():
    @ti.kernel
    def search(x: Ints, wanted: ti.i32):
        for i in x:
            at = i
            while x[at % 1000] != wanted:
                at += 1

    with pytest.raises(IndexError):
        search(fenced(zeros(19)), 7)


def test_a_fault_skips_the_rest_of_the_kernel():
    @ti.kernel
    def stages(x: Ints, later: Ints):
        for i in x:
            x[i] = x[i] // x[i]
        for i in later:
            later[i] = 1

    later = zeros(19)
    with pytest.raises(ZeroDivisionError):
        stages(zeros(19), later)
    assert not later.any()


def test_the_first_fault_is_reported_and_not_one_that_follows_from_it():
    @ti.kernel
    def reciprocal(x: Ints, at: ti.i32) -> ti.i32:
        return 100 // x[at]

    with pytest.raises(IndexError):
        reciprocal(zeros(4), 4)


def test_a_fault_leaves_nothing_behind_for_the_next_launch():
    indices, out = zeros(LONG), zeros(LONG)
    indices[::1000] = 1
    with pytest.raises(IndexError):
        gather(zeros(1), indices, out)
    gather(np.int32([4, 4]), indices, out)
    assert (out == 5).all()


@pytest.mark.parametrize("name", INTEGER_TYPES)
def test_a_zero_divisor_raises_at_its_line_in_a_func(name):
    @ti.func
    def divide(a, b):
        return a + a // b

    divisors = np.ones(19, INTEGER_TYPES[name])
    divisors[17] = 0
    with pytest.raises(ZeroDivisionError) as caught:
        mapped(divide, divisors, divisors)
    assert "a // b" in [quote.underlined for quote in quotes(caught.value)]


@pytest.mark.parametrize("name", ["raw_div", "raw_mod"])
def test_raw_division_by_zero_raises(name):
    operation = getattr(ti, name)

    @ti.func
    def divide(x):
        return operation(7, x)

    with pytest.raises(ZeroDivisionError):
        mapped(divide, zeros(3))


def test_zero_divisors_raise_even_with_index_checks_off(target):
    @ti.func
    def remainder(x):
        return 7 % x

    target(check_out_of_bound=False)
    with pytest.raises(ZeroDivisionError):
        mapped(remainder, zeros(3))


def test_a_zero_step_raises():
    @ti.kernel
    def count(step: ti.i32) -> ti.i32:
        total = 0
        for _ in range(0, 10, step):
            total += 1
        return total

    with pytest.raises((ZeroDivisionError, AssertionError)):
        count(0)


@pytest.mark.x64_only("it writes past a NumPy array, of which a GPU has only a copy")
def test_index_checks_can_be_turned_off_unless_debugging(target):
    memory = zeros(8)
    target(check_out_of_bound=False)
    mark(memory[:4], 1, 4)
    assert memory[4] == 1
    target(check_out_of_bound=False, debug=True)
    with pytest.raises(IndexError):
        mark(memory[:4], 1, 4)


@ti.kernel
def require_odd_ones_positive(x: Ints):
    for i in x:
        if i % 2:
            assert x[i] > 0, "an odd one is not positive"


def test_an_assert_is_ignored_unless_debugging():
    assert require_odd_ones_positive(zeros(19)) is None


def test_an_assert_checks_active_lanes_when_debugging(target):
    target(debug=True)
    x = np.arange(19, dtype=np.int32) % 2
    require_odd_ones_positive(x)
    x[17] = 0
    with raises_mentioning(AssertionError, "an odd one is not positive") as caught:
        require_odd_ones_positive(x)
    assert quotes(caught.value)[-1].source.startswith("assert x[i] > 0")
