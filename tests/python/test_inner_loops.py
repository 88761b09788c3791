"""Loops that walk along rows, which are widened or go through tiles. Order must be kept."""

import os
import random
import runpy

import numpy as np
import pytest

import emberjit as ti
from support import LENGTHS, AnyArray, FloatGrid, Floats, IntGrid, Ints, fenced, floats, ints, zeros

pytestmark = pytest.mark.usefixtures("target")

SHAPES = [(1, 40), (3, 0), (5, 2), (16, 16), (17, 15), (33, 17), (20, 67)]


@ti.kernel
def row_sums(a: AnyArray, begin: ti.i32, sums: AnyArray):
    for i in sums:
        total = a[0, 0] * 0
        for j in range(begin, a.shape[1]):
            total += a[i, j]
        sums[i] = total


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, np.int16])
@pytest.mark.parametrize("side", ["start", "end"])
def test_a_sum_along_a_row_rounds_in_order(dtype, side):
    for rows, columns in SHAPES:
        a = fenced((floats((rows, columns + 2)) * 50).astype(dtype), side)
        for begin in (0, 1):
            sums = np.zeros(rows, dtype)
            row_sums(a, begin, sums)
            np.testing.assert_array_equal(sums, a[:, begin:].cumsum(axis=1, dtype=dtype)[:, -1])


def test_a_sum_over_a_ragged_row_rounds_in_order():
    @ti.kernel
    def sums(start: Ints, x: Floats, out: Floats):
        for i in out:
            total = 0.25
            for k in range(start[i], start[i + 1]):
                if x[k] > 0:
                    total -= ti.sqrt(ti.sqrt(x[k]) / (x[k] + 1))
            out[i] = total

    start = np.int32([0, *np.cumsum(LENGTHS)])
    x, out = floats(start[-1]), floats(len(LENGTHS))
    sums(start, fenced(x), out)
    for row, total in zip(np.split(x, start[1:-1]), out):
        terms = -np.sqrt(np.sqrt(row[row > 0]) / (row[row > 0] + 1))
        assert total == np.float32([0.25, *terms]).cumsum()[-1]


def running_total(a, out):
    for i in range(a.shape[0]):
        total = 0
        for j in range(a.shape[1]):
            total += a[i, j]
            out[i, j] = total


def running_total_in_place(a, out):
    for i in range(a.shape[0]):
        total = 0
        for j in range(a.shape[1]):
            total += out[i, j] * a[i, j]
            out[i, j] = total % 97


def read_back(a, out):
    for i in range(a.shape[0]):
        total = 0
        for j in range(a.shape[1]):
            out[i, j] = (a[i, j] + total) % 97
            if j % 3 == 0:
                total += out[i, j]


def from_the_left(a, out):
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1]):
            out[i, j] = out[i, j - 1] + a[i, j]


def from_the_right(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1] - 1):
            out[i, j] = out[i, j + 1] + a[i, j]


def some_rows(a, out):
    for i in range(a.shape[0]):
        if i % 3 != 1:
            total = 0
            for j in range(a.shape[1]):
                total += a[(i * 7) % a.shape[0], j]
                out[i, j] = total


def until_a_large_one(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] > 45:
                break
            out[i, j] = j


def each_element(a, out):
    for i in range(a.shape[0]):
        scale = i - 2
        for j in range(a.shape[1]):
            if a[i, j] % 5 == 0:
                continue
            out[i, j] += a[i, j] * scale + j


def below_the_diagonal(a, out):
    for i in range(a.shape[0]):
        for j in range(ti.min(i, a.shape[1])):
            out[i, j] = a[i, j] - i


def against_the_largest(a, out):
    for i in range(a.shape[0]):
        largest = -100
        for j in range(a.shape[1]):
            largest = ti.max(largest, a[i, j])
        for j in range(a.shape[1]):
            out[i, j] = largest - a[i, j]


def counts_and_flags(a, out):
    for i in range(a.shape[0]):
        count, least, bits = 3, 7, 0
        for j in range(i % 3, a.shape[1]):
            if a[i, j] * a[i, j] > 100:
                count += 2
                least = ti.min(a[i, j], least)
            else:
                count -= j
            bits ^= a[i, j] * 5
        if a.shape[1] > 0:
            out[i, 0] = count + 1000 * least + 100_000 * bits


def only_like_a_sum(a, out):
    for i in range(a.shape[0]):
        flipped, mixed, seen = 1, 0, 0
        for j in range(i % 3, a.shape[1]):
            flipped = a[i, j] - flipped
        for j in range(i % 3, a.shape[1]):
            mixed += a[i, j]
            if j % 2 == 0:
                mixed = ti.max(mixed, 5)
        for j in range(i % 3, a.shape[1]):
            if seen < 40:
                seen += ti.abs(a[i, j])
        if a.shape[1] > 0:
            out[i, 0] = flipped + 1000 * mixed + 100_000 * seen


def three_deep(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total = 0
            for k in range(a.shape[0]):
                total += a[k, j] * (i + k)
            out[i, j] = total


def the_same_rows_again(a, out):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            total = 0
            if (i + k // 4) % 3 > 0:
                for j in range(k // 8, ti.min(a.shape[1], k // 2 + 2 + k % 2 * 9)):
                    total += a[i, j] * (j + k)
            out[i, k] = total


def in_serial_code(a, out):
    i = 1
    while i < a.shape[0]:
        for j in range(a.shape[1]):
            out[i, j] = out[i - 1, j] + a[i, j]
        i += 1


def check_against_python(function, shapes):
    body = ti.func(function)

    @ti.kernel
    def run(a: IntGrid, out: IntGrid):
        body(a, out)

    for shape in shapes:
        a, expected = ints(shape), ints(shape, seed=1)
        out = fenced(expected)
        run(fenced(a), out)
        function(a, expected)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    "function",
    [
        running_total,
        running_total_in_place,
        read_back,
        from_the_left,
        from_the_right,
        some_rows,
        until_a_large_one,
        each_element,
        below_the_diagonal,
        against_the_largest,
        counts_and_flags,
        only_like_a_sum,
        three_deep,
        the_same_rows_again,
        in_serial_code,
    ],
)
def test_nested_loops_match_python(function):
    check_against_python(function, SHAPES)


def test_rows_of_a_flat_array():
    @ti.kernel
    def sums(flat: Ints, width: ti.i32, out: Ints):
        for i in out:
            total = 0
            for j in range(width):
                total += flat[i * width + j]
            out[i] = total

    for shape in SHAPES:
        a, out = ints(shape), zeros(shape[0])
        sums(fenced(a.ravel()), shape[1], out)
        np.testing.assert_array_equal(out, a.sum(axis=1))
    with pytest.raises(IndexError, match="`flat`"):
        sums(fenced(ints(99)), 20, zeros(5))
        ti.sync()


def test_overlapping_rows_keep_their_order():
    @ti.kernel
    def shift(a: FloatGrid, out: FloatGrid, scales: Floats):
        for i in scales:
            for j in range(a.shape[1]):
                out[i, j] = a[i, j] * scales[i]

    memory = np.ones((1, 41), np.float32)
    shift(memory[:, :-1], memory[:, 1:], np.float32([2]))
    np.testing.assert_array_equal(memory[0], 2.0 ** np.arange(41))


def random_nest(seed):
    """A function of rows whose inner loops are often independent or steady, and often nearly so."""
    pick = random.Random(seed).choice

    def place(array):
        return f"{array}[i, {pick(['j'] * 6 + ['j + 1', 'j - 1', '0'])}]"

    def value():
        first = pick([place("a"), place("a"), place("out"), "a[(i * 5) % a.shape[0], j]", "j", "s"])
        return f"({first} * {pick(['3', 'i', place('a'), place('a')])}) % 101"

    def statement():
        simple = pick(
            [
                f"{place('out')} = {value()}",
                f"{place('out')} += {value()}",
                f"s {pick(['+=', '+=', '-=', '^='])} {value()}",
                f"t = ti.{pick(['min', 'max'])}(t, {value()})",
            ]
        )
        guard = f"if {value()} > {pick([50, 98])}: "
        return pick([simple] * 8 + [guard + simple] * 3 + [guard + "continue", guard + "break"])

    lines = ["def nest(a, out):", " for i in range(a.shape[0]):", "  s, t = i, 50"]
    for _ in range(pick([1, 2])):
        lines += [f"  for j in range({pick(['1', '1', '2', '1 + i % 3'])}, a.shape[1] - 1):"]
        lines += [f"   {statement()}" for _ in range(pick([1, 1, 2, 3]))]
    return "\n".join([*lines, "  out[i, 0] += s + 1000 * t", ""])


@pytest.mark.parametrize("seed", range(int(os.environ.get("EMBERJIT_RANDOM_NESTS", "12"))))
def test_random_nests_match_python(seed, tmp_path):
    path = tmp_path / "nest.py"
    path.write_text(random_nest(seed))
    check_against_python(runpy.run_path(path, {"ti": ti})["nest"], [(3, 4), (17, 18), (20, 41)])
