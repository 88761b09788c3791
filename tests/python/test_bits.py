"""The functions of `ti.math` that count and find bits."""

import itertools

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, raises_mentioning


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64])
def test_counts_are_i32_for_any_operand(native, dtype):
    @ti.kernel
    def count(x: AnyArray, out: AnyArray):
        for i in x:
            found = ti.Vector([ti.math.popcnt(x[i]), ti.math.clz(x[i]), ti.math.ffs(x[i])])
            ti.static_assert(found.dtype == ti.i32)
            for k in ti.static(range(3)):
                out[i, k] = found[k]

    bits = np.iinfo(dtype).bits
    patterns = [0, 1, 12, 2 ** (bits - 1), 2**bits - 1, 2**bits - 8]
    out = np.zeros((len(patterns), 3), np.int32)
    count(np.array(patterns, np.uint64).astype(dtype), out)
    texts = [format(pattern, f"0{bits}b") for pattern in patterns]
    assert out.tolist() == [
        [text.count("1"), (text + "1").find("1"), text[::-1].find("1") + 1] for text in texts
    ]


def test_fns_finds_the_nth_set_bit_either_way(native):
    @ti.kernel
    def find(cases: AnyArray, out: AnyArray):
        for i in out:
            out[i] = ti.math.fns(cases[i, 0], cases[i, 1], cases[i, 2])

    def expected(mask, base, offset):
        sign = np.sign(offset)
        places = [k for k in range(32) if mask >> k & 1 and np.sign(k - base) in (0, sign)]
        places, wanted = places[:: sign or 1], max(abs(offset), 1)
        return places[wanted - 1] if wanted <= len(places) else 2**32 - 1

    masks = 0, 1, 2**31, 2**32 - 1, 0x9E3779B9
    offsets = *range(-33, 34), -(2**31), 2**31 - 1
    cases = list(itertools.product(masks, (0, 1, 7, 16, 31, 32, 99), offsets))
    out = np.zeros(len(cases), np.int64)
    find(np.array(cases), out)
    assert out.tolist() == [expected(*case) for case in cases]


@pytest.mark.parametrize(("name", "arguments"), [("ffs", (1.0,)), ("fns", (1, 2.0, 3))])
def test_floats_are_refused(native, name, arguments):
    function = getattr(ti.math, name)

    @ti.kernel
    def run():
        function(*arguments)

    with raises_mentioning(ti.KernelTypeError, name, "needs an integer"):
        run()
