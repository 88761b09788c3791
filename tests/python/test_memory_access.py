"""Loads and stores on lanes: each index pattern, and memory that idle lanes must not touch."""

import numpy as np
import pytest

import emberjit as ti
from support import LENGTHS, NUMBER_TYPES, AnyArray, FloatGrid, IntGrid, Ints, fenced, ints, zeros

pytestmark = pytest.mark.usefixtures("target")


@pytest.fixture(params=["checked", "unchecked"])
def either_checks(request, target):
    target(check_out_of_bound=request.param == "checked")


# Each maps 0 <= i < n to an index below 3 * n + 3, with no two alike.
def offset(i, n):
    return i + 3


def reverse(i, n):
    return n - 1 - i


def every_third(i, n):
    return 3 * i + 1


def every_second_backwards(i, n):
    return (n - i) * 2


def doubled_by_shifting(i, n):
    return (i << 1) | 1


def rotated(i, n):
    return (i + 5) % n


def neighbours_swapped(i, n):
    return i ^ 1


def linear_in_some_lanes(i, n):
    at = i
    if i % 3 == 0:
        at += n
    return at


def advanced_by_a_varying_loop(i, n):
    at = i
    for _ in range(i % 3):
        at += n
    return at


@pytest.mark.parametrize(
    "pattern",
    [
        offset,
        reverse,
        every_third,
        every_second_backwards,
        doubled_by_shifting,
        rotated,
        neighbours_swapped,
        linear_in_some_lanes,
        advanced_by_a_varying_loop,
    ],
)
def test_an_index_pattern_reaches_only_its_own_elements(pattern):
    index = ti.func(pattern)

    @ti.kernel
    def exchange(packed: Ints, spread: Ints):
        for i in packed:
            at = index(i, packed.shape[0])
            packed[i], spread[at] = spread[at], packed[i]

    for n in LENGTHS:
        packed, spread = ints(n), ints(3 * n + 3, seed=1)
        at = [pattern(i, n) for i in range(n)]
        expected_packed, expected_spread = spread[at], spread.copy()
        expected_spread[at] = packed
        exchange(packed, spread)
        assert packed.tolist() == expected_packed.tolist()
        assert spread.tolist() == expected_spread.tolist()


def test_an_index_that_wraps_in_a_narrow_type_is_not_linear():
    @ti.kernel
    def look_up(table: Ints, out: Ints):
        for i in out:
            out[i] = table[ti.cast(ti.cast(i + 250, ti.u8), ti.i32)]

    out = zeros(35)
    look_up(np.arange(300, dtype=np.int32), out)
    assert out.tolist() == [(i + 250) % 256 for i in range(35)]


@pytest.mark.parametrize("name", NUMBER_TYPES)
def test_every_type_is_gathered_scattered_and_masked_within_its_array(name):
    @ti.kernel
    def shuffle(order: Ints, x: AnyArray, gathered: AnyArray, scattered: AnyArray, back: AnyArray):
        for i in order:
            gathered[i] = x[order[i]]
            scattered[order[i]] = x[i]
            if order[i] % 2:
                back[order.shape[0] - 1 - i] = x[i]

    for n in LENGTHS:
        order = np.random.default_rng(n).permutation(n).astype(np.int32)
        x = ints(n, 1, 100).astype(NUMBER_TYPES[name])
        for side in ("start", "end"):
            gathered, scattered, back = (fenced(np.ones_like(x), side) for _ in range(3))
            shuffle(fenced(order, side), fenced(x, side), gathered, scattered, back)
            assert gathered.tolist() == x[order].tolist()
            assert scattered[order].tolist() == x.tolist()
            assert back[::-1].tolist() == np.where(order % 2, x, 1).tolist()


@pytest.mark.parametrize("name", ["u8", "i16", "i32", "i64"])
def test_indices_may_have_any_integer_type(name):
    @ti.kernel
    def look_up(table: Ints, indices: AnyArray, out: Ints):
        for i in out:
            out[i] = table[indices[i]]

    indices, out = ints(35, 0, 256), zeros(35)
    look_up(ints(256), indices.astype(NUMBER_TYPES[name]), out)
    assert out.tolist() == ints(256)[indices].tolist()


@pytest.mark.usefixtures("either_checks")
def test_a_guard_keeps_a_stencil_inside_its_array():
    @ti.kernel
    def add_neighbours(x: Ints, out: Ints):
        for i in x:
            total = x[i - 1] if i > 0 else 0
            if i + 1 < x.shape[0]:
                total += x[i + 1]
            out[i] = total

    for n in LENGTHS:
        padded = np.pad(ints(n), 1)
        for side in ("start", "end"):
            out = fenced(zeros(n), side)
            add_neighbours(fenced(ints(n), side), out)
            assert out.tolist() == (padded[:-2] + padded[2:]).tolist()


@pytest.mark.usefixtures("either_checks")
def test_wild_indices_in_idle_lanes_are_not_followed():
    @ti.kernel
    def follow(links: Ints, table: Ints, visits: Ints):
        for i in links:
            at = links[i]
            if 0 <= at < table.shape[0] and table[at] > 0:
                visits[at] += 1
                links[i] = table[at]

    links, visits = np.resize(np.int32([0, -(2**31), 1, 2**31 - 1, 2, -1, 3]), 35), zeros(3)
    expected = [{0: 7, 2: 9}.get(at, at) for at in links.tolist()]
    follow(links, fenced(np.int32([7, 0, 9])), visits)
    assert links.tolist() == expected
    assert visits.tolist() == [5, 0, 5]


@pytest.mark.usefixtures("either_checks")
def test_work_common_to_all_lanes_is_skipped_when_none_needs_it():
    @ti.kernel
    def rarely(x: Ints, other: Ints, at: ti.i32, divisor: ti.i32):
        for i in x:
            if x[i] > 1000:
                x[i] = other[at] // divisor
                other[0] = 1
            for _ in range(x[i] - 1000):
                other[at] += 1000 % divisor

    x, other = ints(35), fenced(zeros(4))
    rarely(x, other, 4, 0)
    assert x.tolist() == ints(35).tolist()
    assert not other.any()


@pytest.mark.usefixtures("either_checks")
def test_a_lane_that_has_left_a_loop_reads_no_further():
    @ti.kernel
    def distance_to_zero(x: Ints, out: Ints):
        for i in x:
            at = i
            while x[at] != 0:
                at += 1
            out[i] = at - i

    for n in LENGTHS[1:]:
        out = zeros(n)
        distance_to_zero(fenced(np.arange(n, dtype=np.int32)[::-1]), out)
        assert out.tolist() == list(reversed(range(n)))


def test_one_lane_can_store_to_an_address_common_to_all():
    @ti.kernel
    def pick(x: Ints, chosen: ti.i32, out: Ints):
        for i in x:
            if i == chosen:
                out[0] = x[i]

    for chosen in range(19):
        out = zeros(1)
        pick(ints(19, 1, 1000), chosen, out)
        assert out[0] == ints(19, 1, 1000)[chosen]


def test_a_load_sees_the_iterations_own_store_through_another_index():
    @ti.kernel
    def overwrite(grid: IntGrid, columns: Ints):
        for i in columns:
            grid[i, 0] = 1
            grid[i, columns[i]] = 2
            columns[i] = grid[i, 0]

    columns = ints(35, 0, 2)
    overwrite(zeros((35, 2)), columns)
    assert columns.tolist() == (2 - ints(35, 0, 2)).tolist()


def test_a_grid_is_read_along_either_axis():
    @ti.kernel
    def combine(a: IntGrid, transposed: IntGrid, out: IntGrid):
        for i, j in out:
            out[i, j] = transposed[j, i] + 100 * a[i, 0] + 10_000 * a[0, j]

    for shape in [(1, 1), (3, 17), (17, 3), (16, 16)]:
        a, out = ints(shape), fenced(zeros(shape))
        combine(fenced(a), fenced(a.T), out)
        np.testing.assert_array_equal(out, a + 100 * a[:, :1] + 10_000 * a[:1])


def test_an_interior_stencil_leaves_the_border_alone():
    @ti.kernel
    def laplacian(u: FloatGrid, out: FloatGrid):
        for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
            out[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]

    for shape in [(2, 2), (3, 3), (5, 10), (4, 19), (19, 4)]:
        u = ints(shape).astype(np.float32)
        out, expected = np.ones_like(u), np.ones_like(u)
        laplacian(fenced(u), out)
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        expected[1:-1, 1:-1] = around - 4 * u[1:-1, 1:-1]
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("element_shape", [(1,), (2,), (3,), (4,), (7,), (2, 3), (4, 4)], ids=str)
def test_whole_elements_are_loaded_and_stored_under_a_mask(element_shape):
    make = ti.types.vector if len(element_shape) == 1 else ti.types.matrix
    elements = ti.types.ndarray(make(*element_shape, ti.i32), 1)

    @ti.kernel
    def mirror(keep: Ints, x: elements, out: elements):
        for i in keep:
            if keep[i]:
                out[i] = x[i] * 100 + x[keep.shape[0] - 1 - i]

    for n in LENGTHS:
        keep, x = ints(n, 0, 3), ints((n, *element_shape))
        out, expected = fenced(np.ones_like(x)), x * 100 + x[::-1]
        mirror(keep, fenced(x), out)
        expected[keep == 0] = 1
        np.testing.assert_array_equal(out, expected)


def test_a_store_to_one_component_leaves_the_others():
    @ti.kernel
    def mark(points: ti.types.ndarray(ti.types.vector(4, ti.i32), 1)):
        for i in points:
            points[i].w = points[i].x
            points[i][i % 3] = -99

    for n in LENGTHS:
        points, expected = fenced(ints((n, 4))), ints((n, 4))
        mark(points)
        expected[:, 3] = expected[:, 0]
        expected[np.arange(n), np.arange(n) % 3] = -99
        np.testing.assert_array_equal(points, expected)


@pytest.mark.x64_only("all 4 GiB would be copied")
def test_offsets_past_32_bits_are_reached_by_gathers_and_by_rows():
    @ti.kernel
    def copy_column_to_row(grid: AnyArray, rows: Ints):
        for i in rows:
            grid[grid.shape[0] - 1, i] = grid[rows[i], 40]

    grid = np.zeros((4099, 2**20), np.uint8)  # Only the pages that are touched take memory.
    rows = np.linspace(0, 4098, 19).astype(np.int32)
    grid[rows, 40] = range(1, 20)
    copy_column_to_row(grid, rows)
    assert grid[-1, :20].tolist() == [*range(1, 20), 0]


def test_a_clamped_array_clamps_its_indices_and_its_elements():
    @ti.kernel
    def sample(x: ti.types.ndarray(ti.types.vector(2, ti.i32), boundary="clamp"), out: Ints):
        for i in out:
            out[i] = x[i - 2][i - 3]

    out = np.zeros(7, np.int32)
    sample(np.int32([[1, 2], [3, 4], [5, 6]]), out)
    assert out.tolist() == [1, 1, 1, 3, 6, 6, 6]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.float16, np.bool_])
@pytest.mark.parametrize("side", ["start", "end"])
def test_gathers_of_narrow_values_at_every_alignment(dtype, side):
    @ti.kernel
    def gather(rows: AnyArray, row: ti.i32, picks: Ints, out: AnyArray):
        for i in picks:
            if picks[i] >= 0:
                out[i] = rows[row, picks[i]]

    for length in range(4, 9):
        rows, picks = fenced(ints((4, length), -2, 3).astype(dtype), side), ints(67, -1, length)
        for row in range(4):
            out = np.zeros(67, dtype)
            gather(rows, row, picks, out)
            np.testing.assert_array_equal(out, np.where(picks >= 0, rows[row, picks], 0))


def test_components_that_are_stored_one_at_a_time():
    Triples = ti.types.NDArray[ti.types.vector(3, ti.i32), 1]

    @ti.kernel
    def fill(apart: Triples, chained: Triples, same: Ints):
        for i in same:
            for k in ti.static(range(3)):
                apart[i][k] += i * k + same[i]
            chained[i][0] = i
            chained[i][1] = chained[same[i]][0] + 1
            chained[i][2] = chained[same[i]][1] + 1

    apart, chained, same = ints((67, 3)), zeros((67, 3)), np.arange(67, dtype=np.int32)
    fill(apart, chained, same)
    np.testing.assert_array_equal(apart, ints((67, 3)) + np.outer(same, [1, 2, 3]))
    np.testing.assert_array_equal(chained, same[:, None] + [0, 1, 2])


def test_a_masked_load_stays_before_a_store_to_its_place():
    @ti.kernel
    def take(x: Ints, wanted: Ints, out: Ints):
        for i in x:
            taken = -1
            if wanted[i] > 0:
                x[i], taken = 0, x[i]
            out[i] = taken

    x, wanted, out = ints(67, 1, 9), ints(67, 0, 2, seed=1), zeros(67)
    expected = np.where(wanted, x, -1)
    take(x, wanted, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("narrow", [np.uint8, np.int16, np.int32])
@pytest.mark.parametrize("wide", [np.int16, np.int32, np.int64])
def test_a_narrowing_store_of_one_lane_writes_one_element(wide, narrow):
    @ti.kernel
    def copy_rows(source: AnyArray, target: AnyArray):
        for i in range(source.shape[0]):
            for j in range(17):
                target[i, j] = source[i, j]

    source, memory = ints((3, 17), 1, 99).astype(wide), np.full(60, 7, narrow)
    copy_rows(source, memory[:51].reshape(3, 17))
    assert memory.tolist() == [*source.flat, *[7] * 9]
