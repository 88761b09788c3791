"""Reductions, scatter-adds and the values that atomics return."""

import linecache

import numpy as np
import pytest

import emberjit as ti
from support import (
    LENGTHS,
    LONG,
    NUMBER_TYPES,
    AnyArray,
    Floats,
    IntGrid,
    Ints,
    floats,
    ints,
    zeros,
)

pytestmark = pytest.mark.usefixtures("target")

ATOMICS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def test_a_sum_counts_each_iteration_once_and_its_start_once():
    @ti.kernel
    def add_up(x: Ints) -> ti.i32:
        total = 1000
        for i in x:
            total += x[i] + 1
        return total

    for n in (*LENGTHS, LONG):
        assert add_up(ints(n)) == 1000 + ints(n).sum() + n


def test_a_constant_is_added_once_for_each_active_lane():
    @ti.kernel
    def count(x: Ints, out: Ints):
        for i in x:
            out[0] += 1
            if x[i] > 0:
                out[1] += 3
            for _ in range(x[i] % 4):
                out[2] -= 1

    for n in (*LENGTHS, LONG):
        x, out = ints(n), zeros(3)
        count(x, out)
        assert out.tolist() == [n, 3 * (x > 0).sum(), -(x % 4).sum()]


@pytest.mark.parametrize("name", ATOMICS)
def test_each_atomic_reduces_scatters_and_returns_the_old_value(name):
    atomic, reference = getattr(ti, f"atomic_{name}"), ATOMICS[name]

    @ti.kernel
    def apply(x: Ints, cell: Ints, bins: Ints, own: Ints, old: Ints) -> ti.i32:
        local = 77
        for i in x:
            if i % 5 != 2:
                atomic(local, x[i])
                atomic(cell[0], x[i])
                atomic(bins[i % 3], x[i])
            old[i] = atomic(own[i], x[i])
        return local

    for n in (*LENGTHS, LONG):
        x = ints(n, -200, 200) | 65  # Odd, so that no product collapses to zero.
        cell, bins, own, old = np.int32([77]), np.int32([77] * 3), ints(n, seed=1), zeros(n)
        active = np.flatnonzero(np.arange(n) % 5 != 2)
        expected_bins = bins.copy()
        reference.at(expected_bins, active % 3, x[active])
        total = reference.reduce(x[active], initial=77, dtype=np.int32)
        assert (apply(x, cell, bins, own, old), cell[0]) == (total, total)
        np.testing.assert_array_equal(bins, expected_bins)
        np.testing.assert_array_equal(old, ints(n, seed=1))
        np.testing.assert_array_equal(own, reference(old, x))


@pytest.mark.parametrize("name", NUMBER_TYPES)
def test_every_type_has_sums_and_extremes_that_idle_lanes_leave_alone(name):
    @ti.kernel
    def summarise(x: AnyArray, out: AnyArray):
        for i in x:
            out[0] += x[i]
            ti.atomic_min(out[1], x[i])
            ti.atomic_max(out[2], -x[i])

    for n in LENGTHS:
        x = ints(n, 3, 20).astype(NUMBER_TYPES[name])
        out = np.array([1, 50, -50]).astype(x.dtype)
        expected = [x.sum(dtype=x.dtype, initial=1), x.min(initial=50), (-x).max(initial=out[2])]
        summarise(x, out)
        assert out.tolist() == expected


def test_unsigned_extremes_compare_as_unsigned():
    @ti.kernel
    def extremes(x: AnyArray, out: AnyArray):
        for i in x:
            ti.atomic_min(out[0], x[i])
            ti.atomic_max(out[1], x[i])

    out = np.uint32([9, 9])
    extremes(np.uint32([5, 2**32 - 2, 2**31, 7, 8]), out)
    assert out.tolist() == [5, 2**32 - 2]


def test_bitwise_augmented_assignments_are_reductions():
    @ti.kernel
    def fold(x: Ints) -> ti.types.vector(3, ti.i32):
        every, some, odd = -1, 0, 0
        for i in x:
            every &= x[i]
            some |= x[i]
            odd ^= x[i]
        return ti.Vector([every, some, odd])

    x = ints(LONG, 0, 2**20) | 0x101
    expected = [ATOMICS[name].reduce(x) for name in ("and", "or", "xor")]
    assert list(fold(x)) == expected


def test_a_float_sum_is_close_to_the_exact_one():
    @ti.kernel
    def dot(a: Floats, b: Floats) -> ti.f32:
        total = 0.0
        for i in a:
            total += a[i] * b[i]
        return total

    a, b = floats(LONG, 0, 1), floats(LONG, 0, 1, seed=1)
    assert dot(a, b) == pytest.approx(a.astype(float) @ b, rel=1e-4)


def test_a_nan_in_an_idle_lane_stays_out_of_a_sum():
    @ti.kernel
    def sum_of_roots(x: Floats) -> ti.f32:
        total = 0.0
        for i in x:
            if x[i] >= 0:
                total += ti.sqrt(x[i])
        return total

    assert sum_of_roots(np.float32([4, -1, np.nan, 9, -np.inf] * 7)) == pytest.approx(35)


def test_vectors_and_matrices_reduce_per_element():
    @ti.kernel
    def moments(points: ti.types.ndarray(ti.types.vector(3, ti.i32), 1), out: IntGrid):
        first = ti.Vector.zero(ti.i32, 3)
        second = ti.Matrix.zero(ti.i32, 3, 3)
        for i in points:
            first += points[i]
            second += points[i].outer_product(points[i])
        for j, k in ti.static(ti.ndrange(3, 3)):
            out[j, k] = second[j, k] + first[k]

    for n in (0, 17, LONG):
        points, out = ints((n, 3)), zeros((3, 3))
        moments(points, out)
        np.testing.assert_array_equal(out, points.T @ points + points.sum(axis=0))


def test_a_shared_vector_takes_updates_at_run_time_indices():
    @ti.kernel
    def histogram(x: Ints) -> ti.types.vector(4, ti.i32):
        counts = ti.Vector.zero(ti.i32, 4)
        for i in x:
            counts[x[i]] += 1
        return counts

    x = ints(LONG, 0, 4)
    assert list(histogram(x)) == np.bincount(x).tolist()


@pytest.mark.parametrize("numpy_type", [np.int32, np.int64, np.float32, np.float64])
def test_colliding_scatter_adds_all_count(numpy_type):
    @ti.kernel
    def deposit(cells: Ints, weights: AnyArray, grid: AnyArray):
        for i in cells:
            grid[cells[i]] += weights[i]
            grid[cells[i] + 1] -= 2 * weights[i]

    for n, size in [(17, 1), (67, 3), (67, 10**5), (LONG, 1), (LONG, 100), (LONG, 10**6)]:
        cells, weights = ints(n, 0, size), ints(n, -9, 9, seed=1).astype(numpy_type)
        grid, expected = np.ones(size + 1, numpy_type), np.ones(size + 1, numpy_type)
        deposit(cells, weights, grid)
        np.add.at(expected, cells, weights)
        np.add.at(expected, cells + 1, -2 * weights)
        np.testing.assert_array_equal(grid, expected)


def test_adds_at_linear_indices_collide_with_their_neighbours():
    @ti.kernel
    def spread(out: Ints, halves: Ints):
        for i in range(out.shape[0] - 2):
            for k in ti.static(range(3)):
                out[i + k] += 1
            halves[i // 2] += 1

    out, halves = zeros(LONG + 1), zeros(LONG // 2)
    spread(out, halves)
    np.testing.assert_array_equal(out, [1, 2, *[3] * (LONG - 3), 2, 1])
    assert (halves == 2).all()


def test_a_grid_loop_reduces_along_either_axis():
    @ti.kernel
    def margins(grid: IntGrid, row_sums: Ints, column_sums: Ints):
        for i, j in grid:
            row_sums[i] += grid[i, j]
            column_sums[j] += grid[i, j]

    for shape in [(5, 3), (3, 19), (701, 301), (2, LONG)]:
        grid, row_sums, column_sums = ints(shape), zeros(shape[0]), zeros(shape[1])
        margins(grid, row_sums, column_sums)
        np.testing.assert_array_equal(row_sums, grid.sum(axis=1))
        np.testing.assert_array_equal(column_sums, grid.sum(axis=0))


def test_the_next_loop_sees_every_scatter_add():
    @ti.kernel
    def count_equals(x: Ints, counts: Ints):
        for i in x:
            counts[x[i]] += 1
        for i in x:
            x[i] = counts[x[i]]

    x = ints(LONG, 0, 50)
    expected = np.bincount(x)[x]
    count_equals(x, zeros(50))
    np.testing.assert_array_equal(x, expected)


def test_a_counter_gives_each_active_lane_a_slot_of_its_own():
    @ti.kernel
    def compact(x: Ints, kept: Ints) -> ti.i32:
        count = 0
        for i in x:
            if x[i] > 0:
                kept[ti.atomic_add(count, 1)] = i
        return count

    for n in (*LENGTHS, LONG):
        x, kept = ints(n), zeros(n)
        count = compact(x, kept)
        np.testing.assert_array_equal(np.sort(kept[:count]), np.flatnonzero(x > 0))


def test_colliding_atomics_return_distinct_old_values():
    @ti.kernel
    def rank(keys: Ints, counts: Ints, ranks: Ints):
        for i in keys:
            ranks[i] = ti.atomic_add(counts[keys[i]], 1)

    for n in (17, LONG):
        keys, counts, ranks = ints(n, 0, 3), zeros(3), zeros(n)
        rank(keys, counts, ranks)
        for key in range(3):
            np.testing.assert_array_equal(np.sort(ranks[keys == key]), range((keys == key).sum()))


def test_two_kinds_of_update_to_one_array_are_kept_apart():
    @ti.kernel
    def summarise(x: Ints, out: Ints, sum_at: ti.i32, max_at: ti.i32):
        for i in x:
            out[sum_at + i % 2] += x[i]
            ti.atomic_max(out[max_at + i % 2], x[i])

    x, out = ints(LONG), zeros(4)
    summarise(x, out, 0, 2)
    assert out.tolist() == [x[::2].sum(), x[1::2].sum(), 49, 49]


def test_an_atomic_on_a_private_local_casts_its_operand():
    @ti.kernel
    def bump(x: Ints):
        for i in x:
            local = x[i]
            old = ti.atomic_add(local, 2.75)
            x[i] = old * 1000 + local

    x = ints(19)
    bump(x)
    assert x.tolist() == (ints(19) * 1001 + 2).tolist()


@pytest.mark.parametrize("bins", [64, 8_000_000], ids=["on copies", "with atomics"])
@pytest.mark.parametrize("numpy_type", [np.int32, np.uint64, np.float32, np.float64])
def test_a_long_scatter_adds_everything_once_even_after_a_fault(target, bins, numpy_type):
    target(cpu_max_num_threads=3)

    @ti.kernel
    def tally(where: Ints, counts: AnyArray, doubled: AnyArray):
        for i in where:
            counts[where[i]] += 1
            doubled[where[i] % 7] += 2

    where = ints(LONG, 0, bins)
    counts, doubled = np.zeros(bins, numpy_type), np.zeros(7, numpy_type)
    with pytest.raises(IndexError):
        tally(np.append(where, np.int32(bins)), counts, doubled)
    counts[:], doubled[:] = 1, 0
    tally(where, counts, doubled)
    np.testing.assert_array_equal(counts, 1 + np.bincount(where, minlength=bins))
    np.testing.assert_array_equal(doubled, 2 * np.bincount(where % 7))


@pytest.mark.x64_only
@pytest.mark.parametrize("first", [0, 150_000, 399_990, 400_000])
def test_a_scatter_into_a_large_grid_counts_wherever_its_adds_begin(target, first):
    """Such a loop starts with atomics, and changes to copies once it proves to add often."""
    target(cpu_max_num_threads=4)

    @ti.kernel
    def splat(first: ti.i32, where: Ints, grid: Ints):
        for i in where:
            if i >= first:
                for k in ti.static(range(4)):
                    grid[where[i] + 1000 * k] += 1

    where, grid = ints(400_000, 0, 1_000_000), np.zeros(1_003_000, np.int32)
    for _ in range(2):
        splat(first, where, grid)
    places = where[first:, None] + 1000 * np.arange(4)
    np.testing.assert_array_equal(grid, 2 * np.bincount(places.ravel(), minlength=len(grid)))


def test_plain_updates_of_a_shared_value_lose_nothing():
    @ti.kernel
    def survey(x: Ints, out: Ints) -> ti.i32:
        greatest = -1
        for i in x:
            greatest = max(greatest, x[i])
            out[0] = out[0] - x[i]
            if x[i] % 2:
                out[1] = x[i] ^ out[1]
        return greatest

    x, out = ints(LONG, 0, 10_000), zeros(2)
    assert survey(x, out) == x.max()
    assert out.tolist() == [-x.sum(), np.bitwise_xor.reduce(x[x % 2 == 1])]


def test_any_other_rewriting_of_a_shared_value_keeps_its_order():
    @ti.kernel
    def keep_positive(x: Ints, out: Ints) -> ti.i32:
        count = 0
        for i in x:
            if x[i] > 0:
                out[count] = x[i]
                count = count + 1
        return count

    x, out = ints(10 * LONG), zeros(10 * LONG)
    with pytest.warns(RuntimeWarning, match="runs on one thread"):
        np.testing.assert_array_equal(out[: keep_positive(x, out)], x[x > 0])


def test_an_atomic_warns_of_a_lost_fraction(target):
    target(offline_cache=False)

    @ti.kernel
    def greatest(x: Floats) -> ti.f32:
        found: ti.i32 = 0
        for i in x:
            ti.atomic_max(found, x[i])
        return found

    with pytest.warns(UserWarning, match="storing f32 in i32") as caught:
        assert greatest(np.float32([0.5, 1.5])) == 1
    assert "atomic_max" in linecache.getline(__file__, caught[0].lineno)


def test_the_greatest_of_integer_totals_as_floats():
    @ti.kernel
    def heaviest(rows: AnyArray) -> ti.f32:
        best = 0.0
        for i in range(rows.shape[0]):
            total = 0
            for j in range(rows.shape[1]):
                total += rows[i, j]
            best = ti.max(best, ti.cast(total, ti.f32))
        return best

    assert heaviest(np.arange(200, dtype=np.int32).reshape(10, 20)) == 3790
