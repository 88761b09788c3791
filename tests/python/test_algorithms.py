"""Sorting and prefix sums, on fields and ndarrays."""

import numpy as np
import pytest

import emberjit as ti
from support import ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

KINDS = {
    "ndarray": lambda dtype, n: ti.ndarray(dtype, n),
    "field": lambda dtype, n: ti.field(dtype, n),
    "offset field": lambda dtype, n: ti.field(dtype, n, offset=-7),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def holding(numbers, dtype=ti.i32, kind="field"):
    array = KINDS[kind](dtype, len(numbers))
    array.from_numpy(np.array(numbers))
    return array


@each_kind
@pytest.mark.parametrize("length", [1, 1000])
def test_values_follow_their_keys_and_ties_keep_their_order(kind, length):
    numbers = ints(length).tolist()
    keys, values = holding(numbers, ti.f32, kind), holding(range(length), kind=kind)
    ti.algorithms.parallel_sort(keys, values)
    assert list(zip(keys.to_numpy(), values.to_numpy())) == sorted(zip(numbers, range(length)))


def test_keys_alone_and_nan_goes_last():
    keys = holding([2, np.nan, -np.inf, 1], ti.f64)
    ti.algorithms.parallel_sort(keys)
    np.testing.assert_array_equal(keys.to_numpy(), [-np.inf, 1, 2, np.nan])


def test_values_can_be_structs():
    values = ti.types.struct(mass=float, place=ti.math.ivec2).field(shape=2)
    values[0].mass, values[0].place = 5, (1, 2)
    ti.algorithms.parallel_sort(holding([1, 0]), values)
    assert values.mass.to_numpy().tolist() == [0, 5]
    assert values.place.to_numpy().tolist() == [[0, 0], [1, 2]]


@each_kind
def test_prefix_sum_covers_its_length_and_wraps(kind):
    array = holding([1, 2, 2**31 - 1, 4, 5], kind=kind)
    ti.algorithms.PrefixSumExecutor(4).run(array)
    assert array.to_numpy().tolist() == [1, 3, 2 - 2**31, 6 - 2**31, 5]


def test_unsuitable_arrays_are_refused_and_left_alone():
    keys = holding([2, 1])
    with raises_mentioning(ValueError, "2 keys", "3 values"):
        ti.algorithms.parallel_sort(keys, holding([1, 2, 3]))
    with raises_mentioning(TypeError, "values", "one axis"):
        ti.algorithms.parallel_sort(keys, ti.field(int, (2, 2)))
    with raises_mentioning(TypeError, "keys", "field"):
        ti.algorithms.parallel_sort([2, 1])
    with raises_mentioning(TypeError, "keys", "scalars"):
        ti.algorithms.parallel_sort(ti.ndarray(ti.math.vec2, 2))
    with raises_mentioning(ValueError, "3 elements"):
        ti.algorithms.PrefixSumExecutor(3).run(keys)
    with raises_mentioning(ValueError, "negative"):
        ti.algorithms.PrefixSumExecutor(-1)
    assert keys.to_numpy().tolist() == [2, 1]
