"""Adds to some rows of an array, at neighbouring places, or at one place for all lanes."""

import numpy as np
import pytest

import emberjit as ti
from support import LONG, AnyArray


@ti.kernel
def spread(t: ti.i32, u: AnyArray):
    for i in range(1, u.shape[1] - 1):
        value = u[t + 1, i]
        u[t + 1, i] = 0
        if i % 3:
            u[t, i - 1] += value
            u[t, i + 1] += 2 * value
        u[t - 1, i * 7 % 11] += 1


@pytest.mark.x64_only
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("length", [37, LONG])
def test_a_task_may_read_one_row_and_add_to_others(target, dtype, length):
    u = np.random.default_rng(0).integers(1, 9, (6, length)).astype(dtype)
    expected, i = u.copy(), np.arange(1, length - 1)
    for t in (4, 3, 1):
        spread(t, u)
        on = i[i % 3 != 0]
        expected[t, on - 1] += expected[t + 1, on]
        expected[t, on + 1] += 2 * expected[t + 1, on]
        expected[t + 1, i] = 0
        np.add.at(expected[t - 1], i * 7 % 11, 1)
    np.testing.assert_array_equal(u, expected)
    for t in (0, 5, -(2**31), 2**31 - 1):
        with pytest.raises(IndexError):
            spread(t, u)


@pytest.mark.x64_only
def test_all_lanes_may_add_to_each_place_in_turn(target):
    @ti.kernel
    def count(n: ti.i32, totals: AnyArray):
        for i in range(n):
            for j in range(totals.shape[0]):
                if i % 5 != j:
                    totals[j] += 1

    totals = np.zeros(7, np.float32)
    count(LONG, totals)
    assert totals.tolist() == [np.count_nonzero(np.arange(LONG) % 5 != j) for j in range(7)]
