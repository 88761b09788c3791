"""Ctrl-C stops long work, and leaves emberjit usable."""

import signal

import numpy as np
import pytest

import emberjit as ti
from support import Ints, interrupted

pytestmark = pytest.mark.x64_only("a GPU's kernel cannot be stopped")


@ti.kernel
def churn(out: Ints, n: ti.i64, serialize: ti.template(), rounds: ti.i32):
    ti.loop_config(serialize=serialize)
    for i in range(n):
        value = ti.i32(i)
        for _ in range(rounds):
            value = value * value + 1
        out[0] ^= value


@pytest.mark.parametrize("serialize", [False, True])
def test_a_loop_that_would_take_years_is_stopped(native, serialize):
    out = np.zeros(1, np.int32)
    churn(out, 4, serialize, 1)
    with interrupted(0.1):
        churn(out, 2**55, serialize, 100)
    out[0] = 0
    churn(out, 2, serialize, 1)
    assert out[0] == 1 ^ 2


@ti.real_func
def count_calls(depth: ti.i32) -> ti.i32:
    if depth == 0:
        return 1
    return count_calls(depth - 1) ^ count_calls(depth - 1) + depth


@ti.kernel
def endless(out: Ints, kind: ti.template(), n: ti.i64):
    if ti.static(kind == "while"):
        while out[0] < n:
            out[0] = out[0] * out[0] % 7
    elif ti.static(kind == "parallel while"):
        for i in out:
            while out[i] < n:
                out[i] = out[i] * out[i] % 7
    elif ti.static(kind == "inner for"):
        for i in out:
            for k in range(n):
                out[i] = out[i] * out[i] + ti.i32(k)
    else:
        out[0] = count_calls(ti.i32(min(n, 80)))


@pytest.mark.parametrize("kind", ["while", "parallel while", "inner for", "recursion"])
def test_one_endless_iteration_is_stopped(target, kind):
    out = np.zeros(100, np.int32)
    endless(out, kind, 0)
    with interrupted(0.05):
        endless(out, kind, 2**55)
    endless(out, kind, 0)


def test_a_loop_with_more_iterations_than_64_bits_count_does_not_end_at_once(native):
    @ti.kernel
    def cube(out: Ints, n: ti.i32):
        for _, j, _ in ti.ndrange(n, 64, n):
            out[j] ^= 1

    out = np.zeros(64, np.int32)
    cube(out, 1)
    with interrupted(0.05):
        cube(out, 2**31 - 1)


def test_a_compile_is_stopped_and_not_counted(native):
    @ti.kernel
    def large(x: Ints):
        for i in x:
            for k in ti.static(range(3000)):
                if x[(i + k) % 7] > k:
                    x[i] += x[x[i] % 5] // (k + 1)
        ti.static(arm())

    def arm():
        signal.setitimer(signal.ITIMER_REAL, 0.2)  # Lowering is over, and LLVM needs far longer.

    compiles = ti.cache.stats()["compiles"]
    with interrupted(1000):
        large(np.zeros(7, np.int32))
    assert ti.cache.stats()["compiles"] == compiles
    out = np.zeros(1, np.int32)
    churn(out, 2, False, 1)
    assert out[0] == 1 ^ 2
