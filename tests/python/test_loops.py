"""Which iterations run, in what order, and what one loop of a kernel sees of another."""

import itertools

import numpy as np
import pytest

import emberjit as ti
from support import (
    LENGTHS,
    LONG,
    AnyArray,
    IntGrid,
    Ints,
    assert_matches_python,
    ints,
    zeros,
)

pytestmark = pytest.mark.usefixtures("target")

GRID_SHAPES = [(0, 5), (5, 0), (1, 1), (19, 1), (7, 3), (3, 8), (2, 17), (5, 33), (701, 301)]


def test_every_iteration_runs_exactly_once():
    @ti.kernel
    def visit(visits: Ints, begin: ti.i32, end: ti.i32):
        for i in range(begin, end):
            visits[i + 20] += 1

    for begin, length in itertools.product((-20, 0, 3), (-5, *LENGTHS, LONG)):
        visits, expected = zeros(length + 60), zeros(length + 60)
        visit(visits, begin, begin + length)
        expected[begin + 20 : begin + 20 + max(length, 0)] = 1
        np.testing.assert_array_equal(visits, expected)


@pytest.mark.parametrize("bounds", [(2, 60, 3), (59, 4, -2), (5, 6, 9), (5, 5, 1), (9, 2, 2)])
def test_a_parallel_range_takes_a_step(bounds):
    @ti.kernel
    def visit(visits: Ints, begin: ti.i32, end: ti.i32, step: ti.i32):
        for i in range(begin, end, step):
            visits[i] += 1

    visits = zeros(60)
    visit(visits, *bounds)
    assert visits.tolist() == [i in range(*bounds) for i in range(60)]


def test_the_last_vector_does_not_wrap_past_the_largest_integer():
    @ti.kernel
    def count(begin: ti.i32, end: ti.i32) -> ti.i32:
        total = 0
        for _ in range(begin, end):
            total += 1
        return total

    assert [count(2**31 - 1 - length, 2**31 - 1) for length in LENGTHS] == list(LENGTHS)
    assert count(2**31 - 1, -(2**31)) == 0


def test_an_i64_bound_gives_an_i64_loop():
    @ti.kernel
    def add_up(begin: ti.i64, end: ti.i64) -> ti.i64:
        total = ti.i64(0)
        for i in range(begin, end):
            total += i
        return total

    for begin in (2**31 - 9, 2**40):
        assert add_up(begin, begin + 35) == sum(range(begin, begin + 35))


@ti.kernel
def number_by_ndrange(grid: IntGrid):
    for i, j in ti.ndrange(grid.shape[0], grid.shape[1]):
        grid[i, j] += i * 1000 + j + 1


@ti.kernel
def number_by_struct_for(grid: IntGrid):
    for i, j in grid:
        grid[i, j] += i * 1000 + j + 1


@ti.kernel
def number_by_grouped_array(grid: IntGrid):
    for at in ti.grouped(grid):
        grid[at] += at[0] * 1000 + at[1] + 1


@ti.kernel
def number_by_grouped_ndrange(grid: IntGrid):
    for at in ti.grouped(ti.ndrange(*grid.shape)):
        grid[at] += at.x * 1000 + at.y + 1


@ti.kernel
def number_by_nested_ranges(grid: IntGrid):
    for i in range(grid.shape[0]):
        for j in range(grid.shape[1]):
            grid[i, j] += i * 1000 + j + 1


NUMBERINGS = {
    "ndrange": number_by_ndrange,
    "struct_for": number_by_struct_for,
    "grouped_array": number_by_grouped_array,
    "grouped_ndrange": number_by_grouped_ndrange,
    "nested_ranges": number_by_nested_ranges,
}


@pytest.mark.parametrize("form", NUMBERINGS)
def test_a_grid_loop_visits_each_cell_once(form):
    for shape in GRID_SHAPES:
        grid = zeros(shape)
        NUMBERINGS[form](grid)
        np.testing.assert_array_equal(grid, np.fromfunction(lambda i, j: i * 1000 + j + 1, shape))


def test_ndrange_takes_pairs_and_treats_reversed_ones_as_empty():
    @ti.kernel
    def visit(box: AnyArray, low: ti.i32, high: ti.i32):
        for i, j, k in ti.ndrange((low, high), 3, (low - 3, high - 3)):
            box[i, j, k + 3] += 1

    for low, high in [(1, 6), (0, 9), (4, 4), (6, 2)]:
        box, expected = zeros((9, 4, 9)), zeros((9, 4, 9))
        visit(box, low, high)
        expected[low:high, :3, low:high] = 1
        np.testing.assert_array_equal(box, expected)


def test_an_inner_ndrange_runs_last_axis_fastest_and_a_break_leaves_all_of_it():
    @ti.kernel
    def digits(x: Ints):
        for i in x:
            number = 0
            for j, k in ti.ndrange(3, x[i] % 4):
                if j + k == 3:
                    break
                number = number * 9 + j * 3 + k + 1
            x[i] = number

    def reference(x):
        cells = itertools.product(range(3), range(x % 4))
        kept = itertools.takewhile(lambda cell: sum(cell) != 3, cells)
        return sum((j * 3 + k + 1) * 9**power for power, (j, k) in enumerate(reversed(list(kept))))

    x = ints(35)
    digits(x)
    assert x.tolist() == [reference(value) for value in ints(35).tolist()]


def test_continue_skips_the_rest_of_one_parallel_iteration():
    @ti.kernel
    def double_positives(x: Ints):
        for i in x:
            if x[i] <= 0:
                continue
            x[i] *= 2

    for length in LENGTHS:
        x = ints(length)
        double_positives(x)
        assert x.tolist() == [2 * value if value > 0 else value for value in ints(length)]


def test_a_loop_finishes_before_the_next_statement_starts():
    @ti.kernel
    def pipeline(a: Ints, b: Ints):
        for i in a:
            a[i] = i
        a[0] = a[a.shape[0] - 1]
        for i in b:
            b[i] = a[a.shape[0] - 1 - i]

    for length in (1, 17, LONG):
        a, b = zeros(length), zeros(length)
        pipeline(a, b)
        np.testing.assert_array_equal(b, [*range(length - 1, 0, -1), length - 1])


def test_locals_carry_values_between_loops():
    @ti.kernel
    def centre(x: Ints) -> ti.i32:
        total = 0
        offsets = ti.Vector([x[0], 7])
        for i in x:
            total += x[i]
        mean = total // x.shape[0]
        for i in x:
            x[i] += offsets[i % 2] - mean
        for _ in range(mean):
            total += 1
        return total

    for length in (1, 17, LONG):
        x = ints(length, 0, 50)
        mean = x.sum() // length
        expected, total = x + np.resize([x[0], 7], length) - mean, x.sum() + mean
        assert centre(x) == total
        np.testing.assert_array_equal(x, expected)


def test_a_plain_store_to_a_shared_local_is_seen_after_the_loop():
    @ti.kernel
    def find(x: Ints, wanted: ti.i32) -> ti.i32:
        position = -1
        for i in x:
            if x[i] == wanted:
                position = i
        return position

    x = np.arange(LONG, dtype=np.int32)
    wanted = [0, 5, 16, LONG - 1, -1]
    assert [find(x, value) for value in wanted] == wanted


def test_a_value_read_before_a_loop_is_not_read_again_inside_it():
    @ti.kernel
    def overwrite(x: Ints):
        first = x[0]
        for i in range(x[1]):
            x[i] = first + 1

    x = np.int32([4, 35, *[0] * 38])
    overwrite(x)
    assert x.tolist() == [5] * 35 + [0] * 5


def test_an_early_return_skips_the_loops_after_it():
    @ti.kernel
    def stages(x: Ints, last: ti.i32) -> ti.i32:
        if last == 0:
            return 100
        for i in x:
            x[i] += 1
        if x[0] == last:
            return 101
        for i in x:
            x[i] += 1
        return 102

    for last, length in itertools.product(range(3), (17, LONG)):
        x = zeros(length)
        assert stages(x, last) == 100 + last
        assert (x == last).all()


def test_a_static_loop_repeats_a_parallel_one():
    @ti.kernel
    def reverse_repeatedly(a: Ints, b: Ints):
        for step in ti.static(range(3)):
            for i in a:
                b[i] = a[a.shape[0] - 1 - i] + step
            for i in a:
                a[i] = b[i]

    a = ints(35)
    reverse_repeatedly(a, zeros(35))
    assert a.tolist() == (ints(35)[::-1] + 3).tolist()


def test_a_loop_under_run_time_control_flow_is_serial():
    @ti.kernel
    def prefix_sums(x: Ints, enabled: ti.i32):
        if enabled:
            for i in range(1, x.shape[0]):
                x[i] += x[i - 1]

    x = ints(67)
    prefix_sums(x, 1)
    assert x.tolist() == ints(67).cumsum().tolist()


def read_the_element_before(x: Ints, i):
    x[i] = (x[i - 1] * 3 + x[i]) % 1000


def read_five_back(x: Ints, i):
    if i >= 5:
        x[i] = x[i - 5] + 1


def write_the_element_before(x: Ints, i):
    x[i - 1] = x[i]
    x[i] = x[i] + i


def read_the_mirror_image(x: Ints, i):
    x[i] = x[x.shape[0] - i] + 1


def rewrite_one_element(x: Ints, i):
    x[0] = (x[0] * 3 + x[i]) % 1000


def store_last_to_one_element(x: Ints, i):
    if x[i] % 3 == 0:
        x[0] = i


def scatter_to_colliding_elements(x: Ints, i):
    x[x[i] % 4] = i


def add_to_an_element_that_is_read(x: Ints, i):
    x[0] += 1
    x[i] = x[0]


def read_half_way_back(x: Ints, i):
    x[i] = x[i // 2] + 1


@pytest.mark.parametrize("ordered_by", ["serialize", "one_thread"])
@pytest.mark.parametrize(
    "step",
    [
        read_the_element_before,
        read_five_back,
        write_the_element_before,
        read_the_mirror_image,
        rewrite_one_element,
        store_last_to_one_element,
        scatter_to_colliding_elements,
        add_to_an_element_that_is_read,
        read_half_way_back,
    ],
)
def test_an_ordered_loop_gives_the_result_of_ascending_order(step, ordered_by, target):
    func = ti.func(step)

    @ti.kernel
    def sweep(x: Ints, serialize: ti.template()):
        ti.loop_config(serialize=serialize)
        for i in range(1, x.shape[0]):
            func(x, i)

    if ordered_by == "one_thread":
        if ti.cfg.arch == ti.cuda:
            pytest.skip("cpu_max_num_threads does not order a GPU's loops")
        target(cpu_max_num_threads=1)
    actual, expected = ints(67), ints(67)
    sweep(actual, ordered_by == "serialize")
    for i in range(1, 67):
        step(expected, i)
    assert actual.tolist() == expected.tolist()


def test_an_ordered_loop_carries_a_local_and_can_break():
    @ti.kernel
    def running_total(x: Ints, limit: ti.i32) -> ti.i32:
        total = 0
        ti.loop_config(serialize=True)
        for i in range(x.shape[0]):
            if total >= limit:
                break
            total += x[i]
            x[i] = total
        return total

    x = np.full(40, 2, np.int32)
    assert running_total(x, 37) == 38
    assert x.tolist() == [*range(2, 40, 2)] + [2] * 21


def test_an_ordered_loop_adds_floats_in_order():
    @ti.kernel
    def add_up(x: AnyArray) -> ti.f32:
        total = 0.0
        ti.loop_config(serialize=True)
        for i in range(x.shape[0]):
            total += x[i]
        return total

    # In this order each 1 is rounded away; in any other, some would count.
    assert add_up(np.float32([2**24] + [1] * 66)) == 2**24


def test_an_ordered_ndrange_is_row_major():
    @ti.kernel
    def count_paths(grid: IntGrid):
        ti.loop_config(serialize=True)
        for i, j in ti.ndrange((1, grid.shape[0]), (1, grid.shape[1])):
            grid[i, j] = grid[i - 1, j] + grid[i, j - 1]

    grid = np.ones((3, 20), np.int32)
    count_paths(grid)
    assert grid[2].tolist() == [(j + 1) * (j + 2) // 2 for j in range(20)]


def test_an_ordered_loop_sees_through_two_arguments_that_overlap():
    @ti.kernel
    def increment(source: Ints, destination: Ints):
        ti.loop_config(serialize=True)
        for i in range(source.shape[0]):
            destination[i] = source[i] + 1

    increment(zeros(35), zeros(35))  # Code for disjoint arrays exists, and must not be used.
    x = zeros(36)
    increment(x[:-1], x[1:])
    assert x.tolist() == list(range(36))


@pytest.mark.x64_only("on a GPU this is a race between threads")
def test_lanes_do_not_lose_plain_updates_of_one_location():
    @ti.kernel
    def count(counter: Ints, n: ti.i32):
        for _ in range(n):
            counter[0] = counter[0] + 1

    counter = zeros(1)
    count(counter, 17)  # Too short for a second thread to take part.
    assert counter[0] == 17


def test_a_spin_lock_does_not_deadlock_the_lanes_of_one_vector():
    @ti.kernel
    def count(lock: Ints, counter: Ints, n: ti.i32):
        for _ in range(n):
            while ti.atomic_or(lock[0], 1) == 1:
                pass
            counter[0] += 1
            ti.atomic_and(lock[0], 0)

    counter = zeros(1)
    count(zeros(1), counter, 35)
    assert counter[0] == 35


def test_serialize_reaches_the_loop_that_follows_it_and_no_other():
    @ti.func
    def count_up(x):
        for i in range(1, x.shape[0]):
            x[i] = x[i - 1] + 1

    @ti.func
    def length(x):
        total = 0
        for _ in x:
            total += 1
        return total

    @ti.kernel
    def run(x: Ints, y: Ints):
        count_up(x)
        ti.loop_config(serialize=True)
        count_up(x)
        ti.loop_config(serialize=True)
        for i in range(1, length(y)):
            y[i] = y[i - 1] + 1

    x, y = zeros(100), zeros(100)
    run(x, y)
    assert x[-1] == y[-1] == 99


def test_an_iteration_can_wait_for_one_on_another_thread(target):
    target(check_out_of_bound=False, cpu_max_num_threads=2)

    @ti.kernel
    def take_turns(turn: Ints):
        for i in range(2):
            while turn[0] != i:
                pass
            turn[0] = i + 1

    for _ in range(20):
        turn = zeros(1)
        take_turns(turn)
        assert turn[0] == 2


def test_lanes_leave_a_while_with_their_own_counts():
    def counts(x):
        up, down = 0, x % 4
        for _ in range(2):
            while up < 30 and (up + x) % 7 != 0:
                up += 1
                if (up * x) % 5 == 1:
                    continue
                down -= 2
            up += 1
        return up * 1000 + down

    assert_matches_python(counts)
