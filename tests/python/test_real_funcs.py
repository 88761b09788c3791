"""Funcs that recurse at run time, and funcs that Python can call too."""

import math

import numpy as np
import pytest

import emberjit as ti
from support import Ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("target")


def test_real_funcs_recurse_alone_and_through_each_other():
    @ti.real_func
    def fibonacci(n: ti.i32) -> ti.i32:
        if n < 2:
            return n
        return fibonacci(n - 1) + fibonacci(n - 2)

    @ti.real_func
    def is_even(n: ti.i32) -> ti.i32:
        return 1 if n == 0 else is_odd(n - 1)

    @ti.real_func
    def is_odd(n: ti.i32) -> ti.i32:
        return 0 if n == 0 else is_even(n - 1)

    @ti.kernel
    def tabulate(out: Ints):
        for i in out:
            out[i] = 100 * fibonacci(i) + 10 * is_even(i) + is_odd(i)

    out = np.zeros(9, np.int32)
    tabulate(out)
    assert out.tolist() == [10, 101, 110, 201, 310, 501, 810, 1301, 2110]


def test_recursion_without_end_raises():
    @ti.real_func
    def descend(n: ti.i32) -> ti.i32:
        return descend(n + 1) * 3 + 1

    @ti.kernel
    def start(out: Ints):
        for i in out:
            out[i] = descend(i)

    with raises_mentioning(RuntimeError, "recursion"):
        start(np.zeros(64, np.int32))


def test_a_real_func_has_serial_loops_and_reference_parameters():
    @ti.real_func
    def accumulate(x: Ints, last: ti.ref(ti.i32)):
        for i in range(1, x.shape[0]):
            x[i] += x[i - 1]
            last = x[i]

    @ti.kernel
    def total(x: Ints) -> ti.i32:
        result = 0
        accumulate(x, result)
        return result

    assert total(np.ones(100_000, np.int32)) == 100_000


def test_a_pyfunc_runs_in_both_scopes():
    @ti.pyfunc
    def length(a, b):
        return ti.sqrt(a * a + b * b)

    @ti.kernel
    def measure(a: ti.f32) -> ti.f32:
        return length(a, 4)

    assert measure(3) == length(3, 4) == 5


def test_frexp_agrees_with_python():
    @ti.kernel
    def split(x: ti.f64) -> tuple[ti.f64, ti.i32]:
        return ti.frexp(x)

    for x in (0.0, 1.0, -12.5, 5e-324, 1e-310, 1.7e308, math.inf):
        assert split(x) == math.frexp(x)
