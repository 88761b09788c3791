"""Loops through more memory than the caches hold, which prefetch and store past them."""

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, Ints, fenced, ints

pytestmark = pytest.mark.x64_only("only the CPU does either")

UNCACHED_BYTES = 64 << 20


def test_a_loop_long_enough_to_prefetch(target):
    @ti.kernel
    def shift(x: Ints, out: Ints) -> ti.i32:
        total = 0
        for i in x:
            out[i] = x[i] + 1
            total += x[i]
        return total

    x = fenced(ints(2**21 + 37))
    out = fenced(x)
    assert shift(x, out) == x.sum()
    np.testing.assert_array_equal(out, x + 1)


@pytest.mark.parametrize("skew", [0, 1, 4])
def test_stores_past_the_caches_at_any_alignment(target, skew):
    @ti.kernel
    def count(out: Ints):
        for i in out:
            out[i] = i

    length = UNCACHED_BYTES // 4 + 37
    memory = np.full(length + 64, -1, np.int32)
    first = -memory.ctypes.data // 4 % 16 + skew
    count(memory[first : first + length])
    assert np.array_equal(memory[first : first + length], np.arange(length, dtype=np.int32))
    assert {*memory[:first], *memory[first + length :]} == {-1}


def test_stores_past_the_caches_in_rows_of_vectors(target):
    @ti.kernel
    def locate(out: AnyArray):
        for i, j in out:
            out[i, j] = [i, j, 7]

    out = ti.Vector.ndarray(3, ti.i64, (UNCACHED_BYTES // 24 // 1001 + 1, 1001))
    locate(out)
    found = np.asarray(out)
    assert (found[..., 0] == np.arange(out.shape[0])[:, None]).all()
    assert (found[..., 1] == np.arange(1001)).all()
    assert (found[..., 2] == 7).all()
