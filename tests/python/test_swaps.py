"""`atomic_exchange` and `atomic_cas`, whose order always matters."""

import numpy as np
import pytest

import emberjit as ti
from support import LONG, AnyArray, Ints, raises_mentioning


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.float32, np.uint64, np.float64])
def test_contended_exchanges_lose_no_value(native, dtype):
    @ti.kernel
    def trade(held: AnyArray, stall: AnyArray):
        for i in held:
            held[i] = ti.atomic_exchange(stall[i % 3], held[i])

    held, stall = (np.arange(LONG) % 101).astype(dtype), np.zeros(8, dtype)
    before = np.sort(np.concatenate([held, stall]))
    trade(held, stall)
    assert np.array_equal(np.sort(np.concatenate([held, stall])), before)
    assert stall[:3].any()


def test_swaps_keep_the_order_of_a_serialised_loop(target):
    @ti.kernel
    def swap(x: Ints, seen: Ints):
        ti.loop_config(serialize=True)
        for i in seen:
            ti.atomic_exchange(x[0], i)
            ti.atomic_cas(x[1], i, i + 1)
            seen[i] = ti.atomic_exchange(x[2], i + 1)

    x, seen = np.zeros(3, np.int32), np.ones(37, np.int32)
    swap(x, seen)
    assert x.tolist() == [36, 37, 37]
    assert seen.tolist() == list(range(37))


def test_one_iteration_wins_each_claim(target):
    @ti.kernel
    def claim(owners: Ints, wins: Ints):
        for i in wins:
            wins[i] = ti.atomic_cas(owners[i % 5], -1, i) == -1

    owners, wins = np.full(5, -1, np.int32), np.zeros(LONG, np.int32)
    claim(owners, wins)
    assert sorted(owners) == np.flatnonzero(wins).tolist()


def test_an_unused_swap_stores_one_of_the_values(target):
    @ti.kernel
    def leave(x: Ints):
        for i in range(100):
            ti.atomic_exchange(x[0], 1000 + i)
            ti.atomic_cas(x[1], 0, 1000 + i)

    x = np.zeros(2, np.int32)
    leave(x)
    assert all(1000 <= value < 1100 for value in x)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_a_retry_loop_loses_no_update(native, dtype):
    @ti.kernel
    def count(x: AnyArray):
        ti.loop_config(parallelize=4)
        for _ in range(201):
            guess = x[1]
            while ti.atomic_cas(x[1], guess, guess + 1) != guess:
                guess = x[1]

    x = np.zeros(4, dtype)
    count(x)
    assert x.tolist() == [0, 201, 0, 0]


def test_variables_and_vectors_are_swapped(native):
    v = ti.Vector.field(3, ti.i32, ())

    @ti.kernel
    def swap() -> ti.types.vector(6, ti.i32):
        x = 4
        old = ti.atomic_exchange(v[None], ti.Vector([7, 8, 9]))
        missed = ti.atomic_cas(x, 5, 6)
        ti.atomic_cas(x, 4, 10)
        return [old.x, old.y, old.z, missed, ti.atomic_exchange(x, 11), x]

    v[None] = [1, 2, 3]
    assert list(swap()) == [1, 2, 3, 4, 10, 11]
    assert list(v[None]) == [7, 8, 9]


@pytest.mark.parametrize(("element", "named"), [(ti.f32, "f32"), (ti.math.ivec2, "one component")])
def test_cas_takes_only_a_scalar_integer(native, element, named):
    @ti.kernel
    def swap(x: AnyArray):
        ti.atomic_cas(x[0], 0, 1)

    with raises_mentioning(ti.KernelTypeError, "atomic_cas needs scalar integers", named):
        swap(ti.ndarray(element, 1))


def test_a_derivative_follows_an_exchange_of_a_variable_and_refuses_one_of_an_array(native):
    x, y = (ti.field(ti.f32, 3, needs_grad=True) for _ in range(2))

    @ti.kernel
    def delay():
        last = 0.0
        for i in x:
            y[i] = ti.atomic_exchange(last, x[i] * x[i])

    @ti.kernel
    def swap():
        for i in x:
            ti.atomic_exchange(y[i], x[i])

    x.fill(3)
    y.grad.fill(1)
    with raises_mentioning(ti.KernelSyntaxError, "atomic `exchange`", "cannot be differentiated"):
        swap.grad()
    delay.grad()
    assert x.grad.to_numpy().tolist() == [6, 6, 0]
