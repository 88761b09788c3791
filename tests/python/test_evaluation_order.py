"""Operands are read from left to right, even when a later one changes an earlier one."""

import warnings

import numpy as np
import pytest

import emberjit as ti
from support import LONG, AnyArray, Ints, zeros


@ti.func
def bump(x: ti.template()):
    """Adds 100 to its argument, and gives 2."""
    x += 100
    return 2


@ti.func
def bump_at(a: AnyArray, i):
    a[i] += 100
    return 2


def test_augmented_assignment_reads_a_variable_first():
    @ti.kernel
    def compute() -> ti.types.vector(9, ti.i32):
        a, b, c, d, e, f, v = 7, 7, 7, 7, 7, 7, ti.Vector([7, 7, 7])
        a += bump(a)
        b *= bump(b)
        c ^= bump(c)
        d //= bump(d)
        e -= ti.atomic_add(e, 100)
        f += (f := 2)
        v.xy += bump(v)
        return ti.Vector([a, b, c, d, e, f, *v])

    assert list(compute()) == [9, 14, 5, 3, 0, 9, 9, 9, 107]


def test_augmented_assignment_reads_an_element_first():
    @ti.kernel
    def compute(a: Ints):
        a[0] += bump(a[0])
        a[1] += bump_at(a, 1)
        a[2] *= bump_at(a, 2)
        a[3] += bump_at(a, 4)

    a = np.full(5, 7, np.int32)
    compute(a)
    assert a.tolist() == [9, 9, 14, 9, 107]


@pytest.mark.usefixtures("target")
def test_each_iteration_reads_its_own_element_first():
    @ti.func
    def sometimes(a: AnyArray, i):
        if i % 3 == 0:
            return 0
        return bump_at(a, i)

    @ti.kernel
    def compute(a: Ints):
        for i in a:
            a[i] += sometimes(a, i) + 1

    a = zeros(67)
    compute(a)
    assert a.tolist() == [1 if i % 3 == 0 else 3 for i in range(67)]


@pytest.mark.usefixtures("target")
def test_an_update_stays_atomic_if_its_value_writes_other_elements():
    @ti.kernel
    def count(bins: Ints, out: Ints):
        for i in bins:
            out[bins[i]] += bump_at(out, bins[i] + 2)

    out = zeros(4)
    count(np.arange(LONG, dtype=np.int32) % 2, out)
    even, odd = LONG // 2 + 1, LONG // 2
    assert out.tolist() == [2 * even, 2 * odd, 100 * even, 100 * odd]


@pytest.mark.usefixtures("target")
def test_a_shared_variable_that_the_value_changes_gives_pythons_total():
    @ti.kernel
    def compute() -> ti.i32:
        total = 0
        for _ in range(5000):
            total += bump(total)
        return total

    with warnings.catch_warnings(action="ignore"):  # that the loop runs in order
        assert compute() == 10_000


def test_a_write_through_another_parameter_counts():
    @ti.kernel
    def once(a: Ints, b: Ints):
        a[1] += bump_at(b, 0)

    @ti.kernel
    def for_each(a: Ints, b: Ints):
        for i in a:
            a[i] += bump_at(b, i)

    a = zeros(3)
    once(a, a[1:])
    for_each(a, a)
    assert a.tolist() == [2, 4, 2]


def test_a_recursive_func_that_writes_the_target_comes_after_its_read():
    a = ti.field(ti.i32, shape=1)

    @ti.real_func
    def descend(depth: ti.i32) -> ti.i32:
        a[0] = 100
        return descend(depth - 1) + 1 if depth else 0

    @ti.kernel
    def compute():
        a[0] += descend(3)

    compute()
    assert a[0] == 3


def pair_sum(first, second):
    return first + second


def test_every_kind_of_operand_is_read_before_those_to_its_right():
    @ti.func
    def add(first, second):
        return first + second

    @ti.kernel
    def compute() -> ti.types.vector(11, ti.i32):
        x = [1] * 8
        v, w, m = ti.Vector([1, 2, 3]), ti.Vector([1, 2, 3]), ti.Matrix([[1, 2, 3]] * 3)
        first, _ = x[0], bump(x[0])
        return ti.Vector(
            [
                first,
                x[1] + bump(x[1]),
                x[2] < bump(x[2]),
                0 < x[3] < bump(x[3]),
                add(x[4], second=bump(x[4])),
                pair_sum(x[5], bump(x[5])),
                ti.max(x[6], bump(x[6])),
                m[x[7], bump(x[7])],
                v.dot(ti.Vector([bump(v), 0, 0])),
                w[bump(w)],
                m[0, :].dot(ti.Vector([bump(m), 0, 0])),
            ]
        )

    assert list(compute()) == [1, 3, 1, 1, 3, 3, 2, 3, 2, 3, 2]


def test_a_target_is_evaluated_after_its_value_and_stays_a_place():
    @ti.kernel
    def compute(a: Ints) -> ti.types.vector(3, ti.i32):
        i, v = -100, ti.Vector([1, 2, 3])
        a[i] = bump(i)
        v[bump(v)] = 0
        ti.atomic_add(v[bump(v)], 1)
        return v

    a = zeros(1)
    assert list(compute(a)) == [201, 202, 101] and a[0] == 2
