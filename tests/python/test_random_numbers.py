"""`ti.random`: its distribution, and what its numbers depend on."""

import numpy as np
import pytest

import emberjit as ti
from support import TARGETS, AnyArray, init_target


@ti.func
def long_walk(steps):
    """Too large to be inlined at two places."""
    total = 0
    for _ in ti.static(range(40)):
        total ^= ti.random(ti.i32)
    for _ in range(steps):
        total ^= ti.random(ti.i32)
    return total


@ti.kernel
def draw(out: ti.types.NDArray[ti.i32, 2]):
    first = ti.random(ti.i32)
    for i, j in out:
        value = first ^ long_walk(j % 3)
        while ti.random() < 0.6:
            value ^= long_walk(1)
        out[i, j] = value


def two_draws(target="width1", **options):
    if not init_target(target, **options):
        return None
    out = np.zeros((2, 300, 37), np.int32)
    draw(out[0])
    draw(out[1])
    return out


def test_the_numbers_depend_on_the_seed_and_not_on_lanes_or_threads():
    expected = two_draws(random_seed=3)
    assert len(np.unique(expected)) > 0.999 * expected.size
    for target in TARGETS:
        for threads in (1, 3):
            found = two_draws(target, random_seed=3, cpu_max_num_threads=threads)
            assert found is None or (found == expected).all()
    assert (two_draws(random_seed=4) == expected).mean() < 0.001


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_are_uniform_in_the_unit_interval_and_independent(dtype):
    @ti.kernel
    def fill(out: AnyArray):
        for i in range(out.shape[0]):
            for k in ti.static(range(2)):
                out[i, k] = ti.random(out.dtype)

    out = np.zeros((100_000, 2), dtype)
    fill(out)
    assert out.min() >= 0
    assert out.max() < 1
    first, second = out.astype(float).T
    for a, b in ((first, second), (first, np.roll(first, 1)), (second, np.roll(first, 1))):
        counts = np.histogram2d(a, b, bins=8, range=((0, 1), (0, 1)))[0]
        assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 120  # 63 degrees of freedom


@pytest.mark.usefixtures("native")
def test_every_bit_of_a_wide_integer_is_random():
    @ti.kernel
    def fill(out: AnyArray):
        for i in out:
            out[i] = ti.random(ti.u64)

    out = np.zeros(20_000, np.uint64)
    fill(out)
    shares = np.unpackbits(out.view(np.uint8)).reshape(-1, 64).mean(axis=0)
    assert np.abs(shares - 0.5).max() < 0.02
