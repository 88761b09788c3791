"""The math functions that are emitted in line under fast_math."""

import math

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, mapped

pytestmark = [
    pytest.mark.x64_only("CUDA has libdevice's"),
    pytest.mark.parametrize("numpy_type", [np.float32, np.float64]),
]


@ti.func
def tanh(x):
    return ti.tanh(x)


@ti.func
def power(x, y):
    return x**y


def ulps(found, function, *operands):
    """The greatest error, against extended precision."""
    with np.errstate(all="ignore"):
        exact = function(*(operand.astype(np.longdouble) for operand in operands))
        rounded = exact.astype(found.dtype)
        errors = np.abs(found - exact) / np.spacing(np.abs(rounded))
    assert (np.signbit(found) == np.signbit(rounded))[~np.isnan(rounded)].all()
    return errors[(found != rounded) & ~(np.isnan(found) & np.isnan(rounded))].max(initial=0)


def edges(numpy_type):
    limits = np.finfo(numpy_type)
    sizes = [0, limits.smallest_subnormal, limits.tiny / 3, limits.tiny, 0.5, 1 - limits.epsneg, 1]
    sizes += [1 + limits.eps, math.sqrt(2), 2, 3, 20, limits.maxexp, 1e9, limits.max / 2, math.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), math.nan], numpy_type)


def test_tanh_is_within_its_bound(target, numpy_type):
    random = np.random.default_rng(0)
    x = 2 ** random.uniform(-30, 6, 50_000) * random.choice([-1, 1], 50_000)
    x = np.concatenate([x.astype(numpy_type), edges(numpy_type)])
    assert ulps(mapped(tanh, x), np.tanh, x) <= 3.5


@pytest.mark.parametrize(("octaves", "most_exponent"), [(1, 3), (0.6, 400), (99, 12), (1e-4, 1e6)])
def test_a_power_is_within_an_ulp(target, numpy_type, octaves, most_exponent):
    random = np.random.default_rng(0)
    x = (2 ** random.uniform(-octaves, octaves, 20_000)).astype(numpy_type)
    y = random.uniform(-most_exponent, most_exponent, len(x)).astype(numpy_type)
    assert ulps(mapped(power, x, y), np.power, x, y) <= 1


def test_powers_at_the_edges(target, numpy_type):
    x, y = (grid.ravel() for grid in np.meshgrid(edges(numpy_type), edges(numpy_type)))
    assert ulps(mapped(power, x, y), np.power, x, y) <= 1


def test_a_power_that_the_type_can_hold_is_exact(target, numpy_type):
    cases = [(base, n, base**n) for base in range(1, 300) for n in range(54)]
    cases += [(base**2, n / 2, base**n) for base in range(1, 300) for n in range(1, 54, 2)]
    most = 2 ** (np.finfo(numpy_type).nmant + 1)
    x, y, expected = np.array([case for case in cases if case[2] < most], numpy_type).T
    np.testing.assert_array_equal(mapped(power, x, y), expected)


def test_a_result_depends_on_neither_the_width_nor_the_other_lanes(target, numpy_type):
    @ti.kernel
    def both(x: AnyArray, out: AnyArray, chained: ti.template()):
        ti.loop_config(serialize=chained)
        for i in range(x.shape[0]):
            out[i] = x[i] ** 1.7 + ti.tanh(x[i])
            if ti.static(chained):
                if out[i] < -2:  # never, but a loop that may stop has no lanes
                    break

    x = np.random.default_rng(0).uniform(0, 3, 2000).astype(numpy_type)
    x[::50], x[7::70] = 0, -1
    wide, narrow = np.zeros_like(x), np.zeros_like(x)
    both(x, wide, False)
    both(x, narrow, True)
    np.testing.assert_array_equal(wide, narrow)


def test_a_short_loop_with_a_power_serves_every_lane(target, numpy_type):
    """It gets four registers of lanes, which is 64 floats with AVX-512."""

    @ti.kernel
    def powers(a: AnyArray, bins: AnyArray, rows: AnyArray, sums: AnyArray, p: ti.f32):
        for i in rows:
            s = a[i, 0] * 0
            for k in range(a.shape[1]):
                s += a[i, k] ** p
            rows[i] = s
        for i in rows:
            sums[bins[i]] += a[i, 0] ** p

    rng = np.random.default_rng(0)
    a, bins = rng.uniform(1, 2, (150, 70)).astype(numpy_type), rng.integers(0, 4, 150, np.int32)
    rows, sums = np.zeros(150, numpy_type), np.zeros(4, numpy_type)
    powers(a, bins, rows, sums, 1.5)
    np.testing.assert_allclose(rows, (a**1.5).sum(axis=1), rtol=1e-5)
    np.testing.assert_allclose(sums, np.bincount(bins, a[:, 0] ** 1.5), rtol=1e-5)
