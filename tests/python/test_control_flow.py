"""Branches, loops and exits that differ from lane to lane, compared with the interpreter."""

import numpy as np
import pytest

import emberjit as ti
from support import Ints, assert_matches_python, ints, mapped, zeros

pytestmark = pytest.mark.usefixtures("target")


def elif_chain(x):
    y = 0
    if x < 5:
        y = 1
    elif x % 2 == 0:
        if x > 20:
            y = 2
    elif x % 3 == 0:
        pass
    else:
        y = x
    return y


def arm_that_changes_its_own_condition(x):
    small = x < 20
    y = 0
    if small:
        small = x < 0
        y += 1
    else:
        y += 10
    return y


def constant_assigned_under_a_branch_then_used_as_a_bound(x):
    count = 2
    if x % 3 == 0:
        count = 5
    total = 0
    for k in range(count):
        total += k + 1
    return total


def collatz_steps(x):
    steps = 0
    y = x + 1
    while y != 1:
        y = y // 2 if y % 2 == 0 else 3 * y + 1
        steps += 1
    return steps


def counter_read_after_a_break(x):
    k = 0
    while True:
        if k * k >= x:
            break
        k += 1
    return k


def loop_variable_saved_before_a_break(x):
    last = -1
    for k in range(10):
        last = k
        if k == x % 12:
            break
    return last


def continue_in_a_while(x):
    k = 0
    total = 0
    while k < x:
        k += 1
        if (k + x) % 3 == 0:
            continue
        total += k
    return total


def break_and_continue_in_one_loop(x):
    total = 0
    for k in range(12):
        if (x + k) % 4 == 0:
            continue
        total += k
        if total > x:
            break
        total += 100
        total -= 99
    return total


def break_common_to_all_lanes_after_some_continue(x):
    total = 0
    for k in range(9):
        if (x >> k) & 1:
            continue
        if k >= 2:
            break
        total += 1
    return total


def break_common_to_all_lanes_under_a_branch(x):
    total = 0
    for k in range(9):
        if x % 2 == 0:
            total += 10
            if k == 3:
                break
        total += 1
    return total


def both_arms_leave(x):
    total = 0
    for k in range(8):
        total += k
        if k < x % 9:
            continue
        else:
            break
    return total


def inner_exits_leave_the_outer_loop_running(x):
    total = 0
    for j in range(x % 5):
        for k in range(6):
            if k == j:
                continue
            if k > x % 7:
                break
            total += j * 10 + k
        if total > 90:
            break
        total += 1
    return total


def loop_under_a_branch(x):
    y = x
    if x % 2 == 1:
        while y != 1:  # It would never end for the even values in the other lanes.
            y -= 2
    return y


def both_bounds_vary(x):
    total = 0
    for k in range(x % 7 - 3, x % 5):
        total = total * 3 + k
    return total


def bound_is_evaluated_once(x):
    end = x % 6
    count = 0
    for _ in range(end):
        end += 1
        count += 1
    return count * 100 + end


def stepped_ranges(x):
    total = 0
    for k in range(1, x, 3):
        total += k
    for k in range(x, 3, -4):
        total += 100 * k
    for k in range(x % 5, 2, (x % 2) * 4 - 2):
        total += 10_000 * (k + 1)
    return total


def range_that_ends_at_the_largest_integer(x):
    count = 0
    for _ in range(2147483647 - x, 2147483647, 7):
        count += 1
    return count


def local_declared_afresh_in_each_iteration(x):
    total = 0
    for k in range(4):
        seen = 0
        if k == x % 4:
            seen = 7
        total = total * 10 + seen
    return total


def values_rotate_across_iterations(x):
    a, b, c = 0, 1, 2
    for _ in range(x % 11):
        a, b, c = b, c, a + b
    return a * 10_000 + b * 100 + c


def guard_clauses(x):
    if x < 5:
        return -1
    y = x * 2
    if y % 3 == 0:
        return y
    return 0


def return_in_both_arms(x):
    if x % 2 == 0:
        return x // 2
    else:
        return x * 3


def return_from_nested_loops(x):
    for j in range(1, 7):
        k = 0
        while k < j:
            k += 1
            if k == 4:
                break
            if j * k == x:
                return j * 10 + k
    return -1


def return_from_an_endless_loop(x):
    k = 0
    while True:
        k += 3
        if k > x:
            return k


def logic_gives_an_operand(x):
    return (x % 3 and x % 5) * 100 + (x % 2 or x % 4 or 7) * 10 + (not x % 6)


def chained_comparison(x):
    return 1 if 3 < x % 11 <= x // 3 != 9 else 0


def divisors_guarded_in_every_way(x):
    d = x % 4
    total = 100 // d if d else -1
    if d != 0 and x % d == 0:
        total += 1000
    if d == 0 or x // d > 9:
        total += 10_000
    while d > 0:
        total += x // d
        d -= 1
    return total


@pytest.mark.parametrize(
    "function",
    [
        elif_chain,
        arm_that_changes_its_own_condition,
        constant_assigned_under_a_branch_then_used_as_a_bound,
        collatz_steps,
        counter_read_after_a_break,
        loop_variable_saved_before_a_break,
        continue_in_a_while,
        break_and_continue_in_one_loop,
        break_common_to_all_lanes_after_some_continue,
        break_common_to_all_lanes_under_a_branch,
        both_arms_leave,
        inner_exits_leave_the_outer_loop_running,
        loop_under_a_branch,
        both_bounds_vary,
        bound_is_evaluated_once,
        stepped_ranges,
        range_that_ends_at_the_largest_integer,
        local_declared_afresh_in_each_iteration,
        values_rotate_across_iterations,
        guard_clauses,
        return_in_both_arms,
        return_from_nested_loops,
        return_from_an_endless_loop,
        logic_gives_an_operand,
        chained_comparison,
        divisors_guarded_in_every_way,
    ],
)
def test_each_lane_takes_the_path_that_python_takes(function):
    assert_matches_python(function)


@ti.func
def noted(log: Ints, i, value):
    log[i] += 1
    return value


def test_a_skipped_operand_has_no_effects():
    @ti.kernel
    def evaluate(x: Ints, log: Ints):
        for i in x:
            _a = x[i] > 0 and noted(log, i, 1)
            _b = x[i] > 10 or noted(log, i, 1)
            _c = noted(log, i, 1) if x[i] % 2 else 0
            _d = 0 < x[i] < noted(log, i, 5)

    x, log = ints(35), zeros(35)
    evaluate(x, log)
    assert log.tolist() == (2 * (x > 0) + (x <= 10) + x % 2).tolist()


def test_select_and_the_middle_of_a_chain_are_evaluated_once():
    @ti.kernel
    def evaluate(x: Ints, log: Ints):
        for i in x:
            x[i] = ti.select(-100 < noted(log, i, x[i]) < 0, noted(log, i, 1), noted(log, i, 2))

    x, log = ints(35), zeros(35)
    evaluate(x, log)
    assert log.tolist() == [3] * 35
    assert x.tolist() == np.where(ints(35) < 0, 1, 2).tolist()


def test_without_short_circuits_both_operands_run(target):
    @ti.kernel
    def evaluate(x: Ints, log: Ints):
        for i in x:
            x[i] = x[i] > 0 and noted(log, i, x[i] < 9)

    target(short_circuit_operators=False)
    x, log = ints(35), zeros(35)
    evaluate(x, log)
    assert log.tolist() == [1] * 35
    assert x.tolist() == [0 < value < 9 for value in ints(35)]


def test_a_while_condition_runs_only_for_lanes_still_in_the_loop():
    @ti.kernel
    def count_down(x: Ints, log: Ints):
        for i in x:
            while noted(log, i, x[i]) > 0:
                x[i] -= 1

    x, log = ints(35, 0, 9), zeros(35)
    count_down(x, log)
    assert log.tolist() == (ints(35, 0, 9) + 1).tolist()


def test_the_arms_of_a_conditional_are_promoted():
    @ti.func
    def halve_if_odd(x):
        return x * 0.5 if x % 2 else x

    assert mapped(halve_if_odd, np.int32([1, 2, 3]), dtype=np.float32).tolist() == [0.5, 2, 1.5]


def test_a_name_from_a_block_can_be_declared_again_with_another_type():
    @ti.func
    def redeclare(x):
        total = 0.0
        if x > 0:
            part = 1
            total += part
        part = 0.5
        return total + part

    assert mapped(redeclare, np.float32([1, -1])).tolist() == [1.5, 0.5]


def test_serial_code_branches_loops_and_returns_early():
    @ti.kernel
    def position(values: Ints, wanted: ti.i32) -> ti.i32:
        k = 0
        while k < values.shape[0]:
            if values[k] == wanted:
                return k
            k += 1
        return -1

    assert [position(np.int32([4, 8, 8, 2]), wanted) for wanted in (4, 8, 2, 5)] == [0, 1, 3, -1]


def test_mandelbrot_counts_are_exact_without_fast_math(target):
    @ti.func
    def escape_time(real, imaginary):
        x, y, steps = real, imaginary, 0
        while x * x + y * y < 4 and steps < 50:
            x, y = x * x - y * y + real, 2 * x * y + imaginary
            steps += 1
        return steps

    def reference(c):
        z, steps = c, 0
        while z.real * z.real + z.imag * z.imag < 4 and steps < 50:
            z = complex(z.real * z.real - z.imag * z.imag, 2 * z.real * z.imag) + c
            steps += 1
        return steps

    target(fast_math=False)
    points = np.linspace(-2 - 0.2j, 0.6 + 0.9j, 67)
    actual = mapped(escape_time, points.real.copy(), points.imag.copy(), dtype=np.int32)
    assert actual.tolist() == [reference(c) for c in points.tolist()]
