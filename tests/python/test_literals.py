"""Literals keep their precision, and variables that start as literals take wider types."""

import math
import warnings

import numpy as np
import pytest

import emberjit as ti
from support import LONG, AnyArray, mapped

DOUBLES = np.linspace(-2, 3, 19)


# ---- Precision ----


def scaled(x, factor=0.3):
    return x * (1.0 - factor) / 3


def via_a_default(x):
    return scaled(x)


def via_a_keyword(x):
    return scaled(x, factor=0.7)


def halved(k):
    return k / 2


def via_a_result(x):
    return x + halved(halved(0.1))


def with_a_counter(x):
    total, step = x, 0.1
    for i in range(4):
        step *= 0.9
        total += i * step
    return total


def pick(x):
    if x > 0:
        return 0.1
    return 0.7


def via_branches(x):
    return x * pick(x) + (0.2 if x < 1 else 0.3)


def via_functions(x):
    k = 0.1
    return x * (ti.sqrt(k) + k**3 + 7.7 % k + 7.75 // k + max(k, 0) + ti.exp(-k))


def via_a_tuple(x):
    low, high = halved(0.1), halved(0.9)
    return min(max(x, low), high)


@pytest.mark.parametrize(
    "function",
    [
        via_a_default,
        via_a_keyword,
        via_a_result,
        with_a_counter,
        via_branches,
        via_functions,
        via_a_tuple,
    ],
)
@pytest.mark.usefixtures("target")
def test_what_is_computed_from_literals_is_as_precise_as_in_python(function, monkeypatch):
    expected = list(map(function, DOUBLES.tolist()))
    for helper in (scaled, halved, pick):
        monkeypatch.setitem(globals(), helper.__name__, ti.func(helper))
    np.testing.assert_allclose(mapped(ti.func(function), DOUBLES), expected, rtol=1e-14)


def test_the_math_library_keeps_literals_precise():
    tm = ti.math

    @ti.pyfunc
    def results(x):
        v = ti.Vector([x, 2 * x, -x])
        turned = tm.rot_by_axis(ti.Vector([0.1, 0.2, 0.3]), 0.7) @ ti.Vector([x, x, x, x])
        moved = tm.translate(0.1, 0.2, 0.3) @ ti.Vector([x, x, x, 1])
        return ti.Vector(
            [
                tm.clamp(x, 0.1, 0.7),
                tm.mix(x, 2 * x, 0.3),
                tm.mod(x, 0.3),
                tm.smoothstep(0.1, 2.7, x),
                tm.dot(v, ti.Vector([0.1, 0.2, 0.3])),
                tm.reflect(v, ti.Vector([0.1, 0.2, 0.3]).normalized()).y,
                (tm.rotation2d(0.3) @ v.xy).x,
                (ti.Matrix([[0.1, 0.2], [0.7, 0.3]]).inverse() @ v.xy).x,
                turned.x,
                moved.z,
            ]
        )

    @ti.kernel
    def compute(x: ti.f64) -> ti.types.vector(10, ti.f64):
        return results(x)

    ti.init(arch=ti.cpu, default_fp=ti.f64)
    expected = compute(1.3).to_numpy()
    ti.init(arch=ti.cpu, default_fp=ti.f32)
    np.testing.assert_allclose(compute(1.3).to_numpy(), expected, rtol=1e-14)


def test_a_vector_of_the_default_float_keeps_literals_precise():
    @ti.func
    def weigh(v, weights: ti.math.vec2):
        return v.dot(weights)

    @ti.kernel
    def compute(x: ti.f64) -> ti.f64:
        return weigh(ti.Vector([x, 0]), ti.math.vec2(0.1, 0.2))

    assert compute(3) == 3 * 0.1


def test_a_literal_keeps_its_precision_through_recursion():
    @ti.func
    def deeper(depth, k, x):
        return series(depth - 1, k * k, x) if depth else 0, k / 3

    @ti.real_func
    def series(depth: ti.i32, k, x) -> ti.f64:
        rest, _ = deeper(depth, k, x)
        return k * x + rest

    @ti.kernel
    def compute(x: ti.f64, y: ti.f32) -> ti.types.vector(2, ti.f64):
        return ti.Vector([series(2, 0.1, x), series(0, y, x)])

    assert list(compute(1, 0.1)) == pytest.approx([0.1101, float(np.float32(0.1))], rel=1e-15)


def test_a_stated_type_rounds_a_literal():
    @ti.func
    def as_parameter(k: ti.f32):
        return k

    @ti.func
    def as_result(k) -> ti.f32:
        return k

    @ti.func
    def by_cast(k):
        return ti.cast(k, ti.f32)

    @ti.kernel
    def compute(zero: ti.f32) -> ti.types.vector(6, ti.f64):
        declared: ti.f32 = 0.1
        mixed = 0.1
        mixed += zero
        rounded = as_parameter(0.1), as_result(0.1), by_cast(0.1), declared, mixed, ti.f32(0.1)
        return ti.Vector([ti.cast(k, ti.f64) for k in rounded])

    assert list(compute(0)) == [np.float32(0.1)] * 6


def test_one_func_serves_literals_and_typed_values():
    @ti.func
    def third(k):
        return k / 3

    @ti.kernel
    def compute(x: ti.f64, y: ti.f32) -> ti.types.vector(3, ti.f64):
        return ti.Vector([x * third(y), x * third(0.1), x * (y * third(0.1))])

    y = np.float32(0.1)
    assert list(compute(1, y)) == [y / np.float32(3), 0.1 / 3, y * (y / np.float32(3))]


def test_a_test_of_a_literal_agrees_with_the_value_that_it_guards():
    @ti.kernel
    def compute(x: ti.f64) -> ti.f64:
        k = 1.0
        k += 1e-10
        return x / (k - 1) if k > 1 else 0

    assert compute(1) == 1 / (1 + 1e-10 - 1)


def test_a_gradient_has_the_precision_of_its_literals():
    x, loss = (ti.field(ti.f64, shape=(), needs_grad=True) for _ in range(2))

    @ti.kernel
    def compute():
        loss[None] = ti.math.mix(x[None], 0.0, 0.3)

    with ti.ad.Tape(loss):
        compute()
    assert x.grad[None] == 1 - 0.3


def test_literals_that_meet_no_f64_stay_f32(capfd):
    @ti.kernel
    def compute(x: ti.f32, y: ti.f64) -> ti.f64:
        count = 0.0
        count += 0.1
        return y * ti.math.mix(x, count, 0.3)

    ti.init(arch=ti.cpu, show="lowered", offline_cache=False)
    compute(1, 1)
    text = "".join(capfd.readouterr())
    assert text.count("func ") == 1 and text.count("f64") == 3  # y, the result, and one cast


# ---- Widening ----

WIDE = {
    "i64": np.int64([2**33 + 5, -7, 2**40]),
    "u64": np.uint64([2**61 + 5, 7, 2**40]),
    "f64": np.float64([1 + 2**-40, 0.25, 2**30]),
    "f32": np.float32([0.5, 0.25, 1000]),
}


def added(a):
    total = 0
    for i in range(a.shape[0]):
        total += a[i]
    return total


def spelt_out(a):
    total = 0
    for i in range(a.shape[0]):
        total = total + a[i]
    return total


def greatest(a):
    best = 0
    for i in range(a.shape[0]):
        if a[i] > best:
            best = a[i]
    return best


def lagging(a):
    newest, older, oldest = 0, 0, 0
    for i in range(a.shape[0]):
        oldest += older
        older += newest
        newest += a[i]
    return oldest


def unpacked(a):
    start = 1 if a.shape[0] > 1 else 0
    total = 2 * start
    total += a[0]
    return total


@pytest.mark.parametrize("name", WIDE)
@pytest.mark.parametrize("function", [added, spelt_out, greatest, lagging, unpacked])
def test_a_variable_that_starts_as_a_literal_holds_what_it_is_given(function, name):
    func = ti.func(function)

    @ti.kernel
    def compute(a: AnyArray, out: AnyArray):
        ti.loop_config(serialize=True)
        for i in out:
            out[i] = func(a)

    out = np.zeros(1, WIDE[name].dtype)
    with warnings.catch_warnings(action="error"):
        compute(WIDE[name], out)
    assert out[0] == function(WIDE[name])


@pytest.mark.usefixtures("target")
def test_a_parallel_reduction_widens():
    @ti.kernel
    def reduce(whole: AnyArray, real: AnyArray) -> tuple[ti.i64, ti.i64, ti.f64, ti.f64]:
        total, most, fraction, pair = 0, 0, 0.0, ti.Vector([0.0, 0.0])
        for i in whole:
            total += whole[i]
            ti.atomic_max(most, whole[i])
            fraction += real[i]
            pair.y -= real[i]
        return total, most, fraction, pair.y

    whole, real = np.arange(LONG) + 2**33, np.full(LONG, 1 + 2**-30)
    assert reduce(whole, real) == (whole.sum(), whole.max(), real.sum(), -real.sum())


def test_a_literal_argument_widens_but_a_typed_one_does_not():
    @ti.func
    def add_to(total, value):
        total += value
        return total

    @ti.func
    def passed_on(total, value):
        return add_to(total, value)

    @ti.kernel
    def compute(zero: ti.i32, value: ti.i64) -> ti.types.vector(3, ti.i64):
        return ti.Vector([add_to(zero, value), add_to(0, value), passed_on(1, value)])

    assert list(compute(0, 2**40 + 3)) == [3, 2**40 + 3, 2**40 + 4]


def test_each_copy_of_a_variable_has_its_own_type():
    @ti.func
    def doubled(value):
        total = 0
        total += value
        return total * 2

    @ti.kernel
    def compute(narrow: ti.i32, wide: ti.i64) -> ti.types.vector(4, ti.i64):
        out = ti.Vector.zero(ti.i64, 4)
        for i, value in ti.static(enumerate([narrow, wide])):
            total = 0
            total += value
            out[i], out[2 + i] = total * 2, doubled(value)
        return out

    assert list(compute(2**30, 2**30)) == [-(2**31), 2**31] * 2


def test_a_variable_given_by_reference_widens():
    @ti.func
    def add_to(total: ti.template(), value):
        total += value

    @ti.kernel
    def compute(value: ti.f64) -> ti.f64:
        total = 0.1
        add_to(total, value)
        return total

    assert compute(math.pi) == 0.1 + math.pi


def test_the_members_of_a_struct_with_no_type_widen():
    @ti.kernel
    def compute(value: ti.f64, count: ti.i64) -> ti.f64:
        totals = ti.Struct(value=0.0, count=0)
        totals.value += value
        totals.count += count
        return totals.value + totals.count

    assert compute(0.25, 2**40) == 2**40 + 0.25


def test_a_stated_or_computed_type_stays():
    @ti.kernel
    def compute(zero: ti.i32, value: ti.i64) -> ti.types.vector(3, ti.i64):
        declared: ti.i32 = 0
        constant, computed = ti.i32(0), zero + 0
        declared += value
        constant += value
        computed += value
        return ti.Vector([declared, constant, computed])

    assert list(compute(0, 2**40 + 3)) == [3, 3, 3]


def test_an_integer_that_indexes_stays_one_beside_a_sum_that_widens():
    @ti.kernel
    def compute(a: AnyArray) -> ti.f32:
        index, total = 0, 0
        index += a[2] / 400
        total += a[0]
        return a[index] + ti.sin(0.0 * total) + total

    with pytest.warns(UserWarning, match="loses its fraction") as caught:
        assert compute(WIDE["f32"]) == 1000.5
    assert len(caught) == 1


def test_an_error_that_widening_does_not_mend_is_reported():
    @ti.kernel
    def compute(x: ti.f64):
        first, second = 0, 0
        first += x
        second += x
        print(ti.sin(first), ti.sin(second), missing)

    with pytest.raises(ti.KernelNameError, match="missing"):
        compute(1)


def test_a_kernel_is_lowered_again_only_if_a_variable_widens(capsys):
    @ti.kernel
    def compute(a: AnyArray):
        ti.static_print("lowering")
        first, second = 0, 0
        first += a[0]
        second += first
        a[0] = second

    ti.init(arch=ti.cpu, offline_cache=False)
    for numpy_type, builds in ((np.int32, 1), (np.int8, 1), (np.int64, 2)):
        compute(np.zeros(1, numpy_type))
        assert capsys.readouterr().out.count("lowering") == builds


def test_a_chain_of_widenings_has_a_limit():
    @ti.kernel
    def compute(value: ti.i64):
        chain = [0] * 200
        for i in ti.static(range(199)):
            chain[i] = chain[i + 1]
        chain[199] = value

    with pytest.raises(ti.CompilationError, match="declare this one as i64"):
        compute(1)
