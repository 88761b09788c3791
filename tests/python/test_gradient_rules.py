"""Derivatives within one kernel: values that it discards, and elements that iterations share."""

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray


def real(values):
    values = np.asarray(values, np.float64)
    array = ti.ndarray(ti.f64, values.shape, needs_grad=True, needs_dual=True)
    array.from_numpy(values)
    return array


def assert_gradient(run, x, loss, expected):
    """Of `loss` by `x`, on a tape and along one direction in forward mode."""
    with ti.ad.Tape(loss):
        run()
    np.testing.assert_allclose(x.grad.to_numpy(), expected, rtol=1e-12)
    direction = np.random.default_rng(0).uniform(1, 2, x.shape)
    with ti.ad.FwdMode(loss, x, direction):
        run()
    assert loss.dual[None] == pytest.approx((direction * expected).sum(), rel=1e-9)


@ti.kernel
def weigh(y: AnyArray, loss: AnyArray):
    for i in y:
        loss[None] += (i + 1) * y[i]


@ti.func
def every_rule(a, b):
    """It is NaN if `b` is not finite, and so are most slopes on its way."""
    c = a * b
    trigonometry = ti.sin(c) * ti.cos(c) + ti.tan(c) + ti.asin(c) + ti.acos(c) + ti.atan2(c, a)
    roots = ti.sqrt(c) + ti.rsqrt(c) + ti.log(c) + ti.exp(c) + c**a + a**c
    return trigonometry + roots + ti.tanh(c) + abs(c) + c / a + a / c + c % a + a % c + a / 0.0


@ti.func
def by_select(a, spoilt):
    return ti.select(a > 0, a * a, spoilt)


@ti.func
def by_branch(a, spoilt):
    result = spoilt
    if a > 0:
        result = a * a
    return result


@ti.func
def by_extremes(a, spoilt):
    return min(spoilt, max(a * a, spoilt))


@ti.func
def by_index(a, spoilt):
    return ti.Vector([spoilt, a * a])[int(a > 0)]


@pytest.mark.parametrize("discard", [by_select, by_branch, by_extremes, by_index])
def test_a_discarded_nan_stays_out_of_the_derivative(native, discard):
    @ti.kernel
    def run(x: AnyArray, data: AnyArray, loss: AnyArray):
        for i in x:
            loss[None] += discard(x[i], every_rule(x[i], data[i]))

    x, data, loss = real([1, 2, 3]), real([np.nan, np.inf, -np.inf]), real(0)
    assert_gradient(lambda: run(x, data, loss), x, loss, [2, 4, 6])


def test_a_later_kernel_may_discard_a_nan(target):
    @ti.kernel
    def scale(x: AnyArray, data: AnyArray, y: AnyArray):
        for i in y:
            y[i] = x[0] * data[i]

    @ti.kernel
    def total(y: AnyArray, loss: AnyArray):
        for i in y:
            if not ti.math.isnan(y[i]):
                loss[None] += y[i]

    x, data, y, loss = real([1]), real([2, np.nan, 3] * 7), real([0] * 21), real(0)
    assert_gradient(lambda: (scale(x, data, y), total(y, loss)), x, loss, [35])


def test_a_nan_that_is_used_reaches_the_gradient(native):
    @ti.kernel
    def run(x: AnyArray, loss: AnyArray):
        loss[None] = x[0] * x[1]

    x, loss = real([1, np.nan]), real(0)
    with ti.ad.Tape(loss):
        run(x, loss)
    np.testing.assert_array_equal(x.grad.to_numpy(), [np.nan, 1])


@ti.kernel
def by_table(x: AnyArray, y: AnyArray, table: AnyArray):
    for i in x:
        y[table[i]] = x[i] ** 2


@ti.kernel
def by_quotient(x: AnyArray, y: AnyArray, table: AnyArray):
    for i in x:
        y[i // 4] = x[i] ** 2


@ti.kernel
def one_value(x: AnyArray, y: AnyArray, table: AnyArray):
    value = x[0] ** 2
    for i in x:
        y[table[i]] = value


@pytest.mark.parametrize("kernel", [by_table, by_quotient, one_value])
def test_the_assignment_that_stays_gets_the_gradient(target, kernel):
    n = 5000
    values = np.arange(1.0, n + 1)
    table = np.random.default_rng(1).integers(0, n // 4, n, np.int32)
    x, y, loss = real(values), real(np.zeros(n // 4)), real(0)
    with ti.ad.Tape(loss):
        kernel(x, y, table)
        weigh(y, loss)
    stayed, expected = np.sqrt(y.to_numpy()).astype(int), np.zeros(n + 1)
    np.add.at(expected, stayed, 2 * stayed * np.arange(1, n // 4 + 1))
    assert_gradient(lambda: (kernel(x, y, table), weigh(y, loss)), x, loss, expected[1:])


def test_only_the_axis_that_repeats_an_element_runs_in_order(target):
    @ti.kernel
    def run(x: AnyArray, y: AnyArray, table: AnyArray):
        for k, batch in x:
            y[table[k], batch] = 3 * x[k, batch]

    x, y = real(np.ones((3, 20))), real(np.zeros((2, 20)))
    y.grad.fill(1)
    run.grad(x, y, np.array([1, 0, 1], np.int32))
    assert (x.grad.to_numpy().T == [0, 3, 3]).all()


def test_an_assignment_ends_the_sums_of_earlier_iterations(target):
    @ti.kernel
    def run(x: AnyArray, y: AnyArray):
        for i in x:
            if x[i] < 0:
                y[0] = 0
            y[0] += x[i]

    x, y, loss = real([1, 2, -1, 4, -2, 3, 5]), real([0]), real(0)
    assert_gradient(lambda: (run(x, y), weigh(y, loss)), x, loss, [0, 0, 0, 0, 1, 1, 1])


def test_the_result_of_an_atomic_has_its_derivative(target):
    @ti.kernel
    def scan(x: AnyArray, total: AnyArray, y: AnyArray):
        for i in x:
            y[i] = ti.atomic_add(total[None], x[i])

    x, total, y, loss = real(np.ones(40)), real(0), real(np.zeros(40)), real(0)
    expected = [sum(range(i + 2, 41)) for i in range(40)]
    assert_gradient(lambda: (scan(x, total, y), weigh(y, loss)), x, loss, expected)
