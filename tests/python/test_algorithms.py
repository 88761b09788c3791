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


@pytest.mark.x64_only
def test_keys_alone_and_nan_goes_last():
    keys = holding([2, np.nan, -np.inf, 1], ti.f64)
    ti.algorithms.parallel_sort(keys)
    np.testing.assert_array_equal(keys.to_numpy(), [-np.inf, 1, 2, np.nan])


@pytest.mark.x64_only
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


@pytest.mark.x64_only
def test_a_count_leaves_the_rest_alone():
    keys, values = holding([3, 2, 1, 0]), holding([30, 20, 10])
    ti.algorithms.parallel_sort(keys, values, count=3)
    ti.algorithms.PrefixSumExecutor(3).run(values, count=2)
    assert (keys.to_numpy().tolist(), values.to_numpy().tolist()) == ([1, 2, 3, 0], [10, 30, 30])
    with raises_mentioning(ValueError, "4 elements", "got 3"):
        ti.algorithms.parallel_sort(keys, values, count=4)


@pytest.mark.x64_only
def test_keys_can_be_a_part_of_the_values():
    values = ti.Vector.field(2, ti.i32, 3)
    values.from_numpy(np.array([[2, 20], [0, 0], [1, 10]]))
    ti.algorithms.parallel_sort(values.get_scalar_field(0), values)
    assert values.to_numpy().tolist() == [[0, 0], [1, 10], [2, 20]]


@pytest.mark.x64_only
@pytest.mark.parametrize("dtype", [ti.u1, ti.f16, ti.f32], ids=str)
def test_any_bits_sort_as_in_numpy(dtype):
    keys, order = ti.ndarray(dtype, 600), holding(range(600))
    kind = keys.to_numpy().dtype
    numbers = np.random.default_rng(0).integers(0, 256, 600 * kind.itemsize, np.uint8)
    numbers = numbers > 99 if dtype == ti.u1 else numbers.view(kind)
    if kind.kind == "f":
        numbers[:7] = 0.0, -0.0, -np.nan, np.nan, np.inf, -np.inf, 0.0
    keys.from_numpy(numbers)
    ti.algorithms.parallel_sort(keys, order)
    assert np.array_equal(order.to_numpy(), np.argsort(numbers, kind="stable"))
    assert keys.to_numpy().tobytes() == numbers[order.to_numpy()].tobytes()


@pytest.mark.x64_only
def test_floats_alone_keep_their_bits():
    numbers = np.random.default_rng(0).integers(0, 2**64, 9000, np.uint64).view(np.float64)
    numbers[:4] = -np.inf, -np.nan, -0.0, np.inf
    keys = holding(numbers, ti.f64)
    ti.algorithms.parallel_sort(keys)
    np.testing.assert_array_equal(keys.to_numpy(), np.sort(numbers))
    assert sorted(keys.to_numpy().view(np.uint64)) == sorted(numbers.view(np.uint64))
