"""Calls of funcs, both inlined and too large to inline."""

import numpy as np
import pytest

import emberjit as ti
from support import LENGTHS, LONG, Ints, assert_matches_python, fenced, ints, mapped, zeros

pytestmark = pytest.mark.usefixtures("target")


@pytest.fixture(params=[0, 100], ids=["small", "large"])
def padding(request):
    """How many rounds of `churn` a func holds: none, or more than inlining allows."""
    return request.param


@ti.func
def churn(x, rounds: ti.template()):
    """Gives back an `x` that is not negative, in code whose size grows with `rounds`."""
    y = x
    for k in ti.static(range(rounds)):
        y = ti.max(y, -k) ^ (y >> 31)
    return y


def test_arguments_bind_by_position_keyword_and_default():
    @ti.func
    def digits(a, b=2, c=3):
        return a * 100 + b * 10 + c

    @ti.kernel
    def call(x: ti.i32) -> ti.types.vector(4, ti.i32):
        return ti.Vector([digits(x), digits(x, 5), digits(x, c=7), digits(c=x, a=8, b=9)])

    assert list(call(1)) == [123, 153, 127, 891]


def test_scalar_annotations_cast_arguments_and_results():
    @ti.func
    def halve(x: ti.i32) -> ti.u8:
        return x // 2

    assert mapped(halve, np.float32([5.9, 600])).tolist() == [2, 44]


def test_a_func_is_specialised_for_each_type_of_argument():
    @ti.func
    def square(x):
        return x * x

    @ti.func
    def use(x):
        return square(x) + square(ti.cast(x, ti.u8)) * 1000 + square(ti.Vector([x, 0.0])).sum()

    assert mapped(use, np.float32([17.5])).tolist() == [17.5**2 * 2 + 33_000]


def test_arguments_are_evaluated_in_order_and_copied(padding):
    @ti.func
    def spoil(v, old, new):
        v[0] = churn(old, padding) * 10 + new
        old = 0
        return v[0] + old

    def use(x):
        v = ti.Vector([x, 0])
        counter = 1
        first = spoil(v, ti.atomic_add(counter, 1), ti.atomic_add(counter, 1))
        return first * 10_000 + spoil(v, x, x) * 100 + v[0]

    assert_matches_python(use, lambda x: 120_000 + 1101 * x)


def test_a_template_parameter_writes_through_to_the_caller(padding):
    @ti.func
    def raise_to(place: ti.template(), floor):
        if place < churn(floor, padding):
            place = floor

    def use(x):
        y = x
        v = ti.Vector([x, x])
        raise_to(y, 20)
        if x % 3:
            raise_to(v[x % 2], 30)
        return y * 10_000 + v[0] * 100 + v[1]

    def reference(x):
        v = [x, x]
        v[x % 2] = max(x, 30) if x % 3 else x
        return max(x, 20) * 10_000 + v[0] * 100 + v[1]

    assert_matches_python(use, reference)


def test_two_template_parameters_can_name_one_place(padding):
    @ti.func
    def bump_then_read(written: ti.template(), read: ti.template()):
        written += churn(read, padding) + 1
        return read

    @ti.kernel
    def use(x: Ints):
        for i in x:
            local = x[i]
            x[i] = bump_then_read(local, local)
            seen = bump_then_read(x[i], x[i])
            x[i] += seen

    x = ints(19, 0, 50)
    use(x)
    assert x.tolist() == (8 * ints(19, 0, 50) + 6).tolist()


def test_a_func_gives_several_results_of_different_shapes(padding):
    @ti.func
    def split(x):
        y = churn(x, padding)
        return y // 7, ti.Vector([y % 7, 1]), y * 0.5

    def use(x):
        quotient, rest, half = split(x)
        return quotient * 7 + rest[0] + int(half * 4) + split(3)[1].sum()

    assert_matches_python(use, lambda x: 3 * x + 4)


def test_a_func_sees_only_the_lanes_that_call_it(padding):
    @ti.func
    def record(log: Ints, at, divisor):
        log[at] += 100 // churn(divisor, padding)

    @ti.kernel
    def use(x: Ints, log: Ints):
        for i in x:
            if x[i] > 0:
                record(log, i, x[i])
            for k in range(x[i]):
                record(log, 0, k + 1)
            if x[i] > 1000:
                record(log, log.shape[0], 0)

    for n in LENGTHS[1:]:
        x, log = ints(n, 0, 3), fenced(zeros(n))
        use(x, log)
        expected = np.int32([0, 100, 50])[x]
        expected[0] += np.int32([0, 100, 150])[x].sum()
        assert log.tolist() == expected.tolist()


def test_lanes_leave_a_func_at_different_points_and_all_resume(padding):
    def least_factor(x):
        if x < 2:
            return 0
        for k in range(2, x):
            if k * k > x:
                break
            if x % k == 0:
                return k
        return x

    inner = ti.func(least_factor)

    @ti.func
    def outer(x):
        if x % 5 == 0:
            return -inner(x + 1)
        return inner(churn(x, padding))

    def use(x):
        total = 0
        for k in range(3):
            total = total * 50 + outer(x + k)
        return total + outer(9) + outer(x)

    def reference(x):
        a, b, c = (least_factor(y) if y % 5 else -least_factor(y + 1) for y in range(x, x + 3))
        return a * 2500 + b * 50 + c + 3 + a

    assert_matches_python(use, reference)


def test_a_func_without_a_result_can_return_early(padding):
    @ti.func
    def bump_if_odd(x: Ints, i):
        if churn(x[i], padding) % 2 == 0:
            return
        x[i] += 100

    @ti.kernel
    def use(x: Ints):
        for i in x:
            bump_if_odd(x, i)
            x[i] += 1
            bump_if_odd(x, i)
            x[i] *= 2

    x = ints(35, 0, 50)
    use(x)
    assert x.tolist() == ((ints(35, 0, 50) + 101) * 2).tolist()


def test_one_func_serves_serial_uniform_linear_and_varying_calls(padding):
    @ti.func
    def look_up(table: Ints, at, scale):
        return table[at] * churn(scale, padding)

    @ti.kernel
    def use(table: Ints, x: Ints):
        base = look_up(table, 1, 2)
        for i in x:
            x[i] = look_up(table, 0, base) + look_up(table, i, 3) + look_up(table, x[i], i)

    table, x = ints(35, 0, 50), ints(35, 0, 35, seed=1)
    expected = table[0] * table[1] * 2 + table * 3 + table[x] * np.arange(35)
    use(table, x)
    assert x.tolist() == expected.tolist()


def test_a_reduction_inside_a_func_is_not_lost(padding):
    @ti.func
    def tally(total: ti.template(), bins: Ints, value):
        total += churn(value, padding)
        bins[value % 3] += 1

    @ti.kernel
    def use(x: Ints, bins: Ints) -> ti.i32:
        total = 0
        for i in x:
            tally(total, bins, x[i])
            if x[i] < 10:
                tally(total, bins, 1)
        return total

    x, bins = ints(LONG, 0, 50), zeros(3)
    assert use(x, bins) == x.sum() + (x < 10).sum()
    assert bins.tolist() == (np.bincount(x % 3) + np.array([0, (x < 10).sum(), 0])).tolist()


def test_a_funcs_loop_works_at_the_top_level_and_inside_another_loop(padding):
    @ti.func
    def triangle(n):
        total = 0
        for k in range(n):
            total += churn(k, padding)
        return total

    @ti.kernel
    def use(x: Ints):
        base = triangle(100)
        for i in x:
            x[i] = base + triangle(x[i])

    x = ints(35, 0, 9)
    expected = 4950 + x * (x - 1) // 2
    use(x)
    assert x.tolist() == expected.tolist()


def test_funcs_recurse_under_a_static_condition():
    @ti.func
    def power(x, exponent: ti.template()):
        if ti.static(exponent == 0):
            return 1
        else:
            return x * power(x, exponent - 1)

    def use(x):
        return power(x, 5)

    assert_matches_python(use, lambda x: x**5)


def test_a_tree_of_calls_is_not_expanded_in_full():
    @ti.func
    def count_leaves(x, depth: ti.template()):
        if ti.static(depth == 0):
            return x + 1
        else:
            return count_leaves(count_leaves(x, depth - 1), depth - 1)

    def use(x):
        return count_leaves(x, 13)

    assert_matches_python(use, lambda x: x + 2**13)
