"""Operators, promotion, casts and math functions, on every type and number of lanes."""

import math

import numpy as np
import pytest

import emberjit as ti
from support import (
    FLOAT_TYPES,
    INTEGER_TYPES,
    NUMBER_TYPES,
    AnyArray,
    all_pairs,
    edge_values,
    floats,
    ints,
    mapped,
    wrap,
)

pytestmark = pytest.mark.usefixtures("target")

SPECIAL_FLOATS = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.5, 0.1, 3.0, 1000.0]


@ti.kernel
def tabulate(func: ti.template(), count: ti.template(), a: AnyArray, b: AnyArray, out: AnyArray):
    for i in range(a.shape[0]):
        results = func(a[i], b[i])
        for k in ti.static(range(count)):
            out[k, i] = results[k]


def table(func, count, a, b):
    """One row for each of a func's results, and one column for each pair of operands."""
    out = np.zeros((count, len(a)), a.dtype)
    tabulate(func, count, a, b, out)
    return out


def assert_integer_table(func, reference, a, b):
    rows = zip(*map(reference, a.tolist(), b.tolist()), strict=True)
    expected = [[wrap(value, a.dtype) for value in row] for row in rows]
    assert table(func, len(expected), a, b).tolist() == expected


def ring_operations(a, b):
    return a + b, a - b, a * b, -a, a & b, a | b, a ^ b, ~a, abs(a), min(a, b), max(a, b)


def comparisons(a, b):
    return a == b, a != b, a < b, a <= b, a > b, a >= b, not (a < b), not (a >= b)


@pytest.mark.parametrize("operations", [ring_operations, comparisons])
@pytest.mark.parametrize("name", INTEGER_TYPES)
def test_integer_operators_are_pythons_with_wrap_around(name, operations):
    values = edge_values(INTEGER_TYPES[name])
    assert_integer_table(ti.func(operations), operations, *all_pairs(values, values))


@pytest.mark.parametrize("name", INTEGER_TYPES)
def test_division_rounds_down_and_raw_division_toward_zero(name):
    @ti.func
    def divide(a, b):
        return a // b, a % b, ti.raw_div(a, b), ti.raw_mod(a, b)

    def reference(a, b):
        truncated = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return a // b, a % b, truncated, a - b * truncated

    # These include the least integer over -1, which traps in hardware and must wrap.
    values = edge_values(INTEGER_TYPES[name])
    assert_integer_table(divide, reference, *all_pairs(values, values[values != 0]))


def test_division_by_a_constant_rounds_down():
    def divide(a, _):
        return a // 4, a % 4, a // 7, a % 7, a // -4, a % -4, a // -3, a % -3, a // 1, a % 1

    values = np.concatenate([edge_values(np.int32), ints(40)])
    assert_integer_table(ti.func(divide), divide, values, values)


@pytest.mark.parametrize("name", INTEGER_TYPES)
def test_shift_counts_are_taken_modulo_the_width(name):
    @ti.func
    def shift(a, count):
        return a << count, a >> count, ti.bit_shr(a, count)

    bits = np.iinfo(INTEGER_TYPES[name]).bits

    def reference(a, count):
        return a << count % bits, a >> count % bits, a % 2**bits >> count % bits

    counts = np.array([0, 1, 5, bits - 1, bits, bits + 3, -1], np.int32)
    assert_integer_table(shift, reference, *all_pairs(edge_values(INTEGER_TYPES[name]), counts))


@pytest.mark.parametrize("name", FLOAT_TYPES)
def test_float_operators_follow_ieee(name):
    def operations(a, b):
        return a + b, a - b, a * b, a / b, -a, abs(a), a - a, (a + b) - b

    values = np.array(SPECIAL_FLOATS, FLOAT_TYPES[name])
    a, b = all_pairs(values, values)
    with np.errstate(all="ignore"):
        expected = np.array(operations(a, b))
    actual = table(ti.func(operations), 8, a, b)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )


@pytest.mark.parametrize("name", FLOAT_TYPES)
def test_float_comparisons_allow_for_nan(name):
    values = np.array(SPECIAL_FLOATS, FLOAT_TYPES[name])
    a, b = all_pairs(values, values)
    expected = list(map(comparisons, a.tolist(), b.tolist()))
    np.testing.assert_array_equal(table(ti.func(comparisons), 8, a, b).T, expected)


@pytest.mark.parametrize("numpy_type", [np.float32, np.float64])
def test_nan_is_detected_and_min_and_max_ignore_it(numpy_type):
    @ti.func
    def probe(a, b):
        return ti.min(a, b), ti.max(a, b), ti.math.isnan(a), ti.math.isinf(a)

    values = np.array(SPECIAL_FLOATS, numpy_type)
    a, b = all_pairs(values, values)
    expected = [np.fmin(a, b), np.fmax(a, b), np.isnan(a), np.isinf(a)]
    np.testing.assert_array_equal(table(probe, 4, a, b), expected)


@pytest.mark.parametrize("fast_math", [True, False])
@pytest.mark.parametrize("name", FLOAT_TYPES)
def test_float_floor_division_and_remainder_are_pythons(target, name, fast_math):
    def divide(a, b):
        return a // b, a % b

    target(fast_math=fast_math)
    dividends = [
        7.5,
        -7.5,
        0,
        -0.0,
        4,
        -4,
        -0.25,
        1,
        -1,
        0.3,
        6,
        60000,
        2224.2476,
        -1e-7,
        1e10,
        1e22,
    ]
    divisors = [2, -2, 0.5, -8, 0.1, -0.1, 0.01, 3, 7, math.tau, math.inf, -math.inf]
    with np.errstate(all="ignore"):
        a, b = all_pairs(*(np.array(x).astype(FLOAT_TYPES[name]) for x in (dividends, divisors)))
        quotients, remainders = divide(a, b)
    found = table(ti.func(divide), 2, a, b)
    np.testing.assert_array_equal(found[1], remainders)
    is_zero = remainders == 0
    np.testing.assert_array_equal(np.signbit(found[1][is_zero]), b[is_zero] < 0)
    is_countable = np.abs(quotients) < 2 ** np.finfo(a.dtype).nmant
    np.testing.assert_array_equal(found[0][is_countable], quotients[is_countable])


@pytest.mark.parametrize("numpy_type", [np.float32, np.float64])
def test_a_remainder_is_exact_however_large_the_quotient(numpy_type):
    def remainder(a, b):
        return a % b

    limits, random = np.finfo(numpy_type), np.random.default_rng(0)
    exponents = random.uniform(limits.minexp - limits.nmant + 1, limits.maxexp - 0.01, (2, 2000))
    a, b = (2**exponents).astype(numpy_type)
    np.testing.assert_array_equal(mapped(ti.func(remainder), a, b), a % b)


@pytest.mark.parametrize("name", FLOAT_TYPES)
def test_min_and_max_ignore_a_nan_beside_a_converted_integer(name):
    real = getattr(ti, name)

    @ti.kernel
    def choose(n: ti.i32, x: real) -> tuple[real, real]:
        return ti.min(ti.cast(n, real), x), ti.max(x, ti.cast(n, real))

    assert choose(17, math.nan) == (17, 17)


@pytest.mark.x64_only("on CUDA, LLVM may still lose it")
def test_a_select_keeps_the_sign_of_a_converted_zero():
    def clipped(x):
        return ti.select(x < 0, ti.f64(0.0), ti.cast(x, ti.f64))

    assert np.signbit(mapped(ti.func(clipped), np.full(20, -0.0, np.float32), dtype=float)).all()


def test_without_fast_math_a_product_is_rounded_before_it_is_added(target):
    def multiply_add(a, b):
        return a * a + b

    target(fast_math=False)
    a = floats(67)
    assert not mapped(ti.func(multiply_add), a, -(a * a)).any()


def test_subnormals_survive_in_kernels_and_in_the_caller():
    @ti.func
    def double(x):
        return x + x

    bits = np.arange(1, 20, dtype=np.uint32)
    tiny = bits.view(np.float32)
    assert mapped(double, tiny).view(np.uint32).tolist() == (2 * bits).tolist()
    assert (tiny + tiny).view(np.uint32).tolist() == (2 * bits).tolist()


MATH_DOMAINS = {
    "sin": (np.sin, -30, 30),
    "cos": (np.cos, -30, 30),
    "tan": (np.tan, -1.5, 1.5),
    "asin": (np.arcsin, -1, 1),
    "acos": (np.arccos, -1, 1),
    "tanh": (np.tanh, -9, 9),
    "exp": (np.exp, -30, 30),
    "log": (np.log, 1e-3, 1e3),
    "sqrt": (np.sqrt, 0, 1e3),
    "rsqrt": (lambda x: x**-0.5, 1e-3, 1e3),
    "floor": (np.floor, -9, 9),
    "ceil": (np.ceil, -9, 9),
}
TOLERANCES = {np.float16: 2e-3, np.float32: 2e-6, np.float64: 4e-15}


@pytest.mark.parametrize("name", MATH_DOMAINS)
def test_math_functions_are_accurate_to_a_few_ulp(name):
    reference, low, high = MATH_DOMAINS[name]
    function = getattr(ti, name)

    @ti.func
    def apply(x):
        return function(x)

    for numpy_type in (np.float32, np.float64):
        x = floats(67, low, high).astype(numpy_type)
        expected = reference(x.astype(np.float64))
        np.testing.assert_allclose(mapped(apply, x), expected, rtol=TOLERANCES[numpy_type])


@pytest.mark.parametrize("name", FLOAT_TYPES)
def test_math_functions_of_two_operands_keep_them_in_order(name):
    @ti.func
    def apply(a, b):
        return ti.atan2(b, a), a**b, ti.pow(a, b), ti.sqrt(a) * ti.cos(b)

    numpy_type = FLOAT_TYPES[name]
    a, b = floats(35, 0.5, 4).astype(numpy_type), floats(35, -3, 3, seed=1).astype(numpy_type)
    x, y = a.astype(np.float64), b.astype(np.float64)
    expected = [np.arctan2(y, x), x**y, x**y, np.sqrt(x) * np.cos(y)]
    np.testing.assert_allclose(table(apply, 4, a, b), expected, rtol=TOLERANCES[numpy_type])


def test_math_functions_handle_the_ends_of_their_domains():
    @ti.func
    def apply(x, _):
        return ti.exp(x), ti.log(x), ti.sqrt(x), ti.sin(x), ti.tanh(x), ti.floor(x)

    x = np.float32([math.nan, math.inf, -math.inf, 0, -1, 200, -200, 1e6, 3e38])
    with np.errstate(all="ignore"):
        expected = [np.exp(x), np.log(x), np.sqrt(x), np.sin(x), np.tanh(x), np.floor(x)]
    np.testing.assert_allclose(table(apply, 6, x, x), expected, rtol=1e-5)


@pytest.mark.parametrize("fast_math", [True, False])
def test_powers_are_finite_up_to_the_largest_double(target, fast_math):
    def powers(a, b):
        return a**b, (-a) ** b

    def exponential(x):
        return ti.exp(x)

    target(fast_math=fast_math)
    results = np.finfo(float).max * (1 - np.logspace(-12, -4, 19))
    for exponent in (1.0, 17.0, -3.0):
        a, b = results ** (1 / exponent), np.full(19, exponent)
        np.testing.assert_allclose(table(ti.func(powers), 2, a, b), powers(a, b), rtol=1e-15)
    x = np.append(np.log(results), [709.783, 710, 1, math.nan])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(mapped(ti.func(exponential), x), np.exp(x), rtol=1e-15)


def test_round_breaks_ties_away_from_zero():
    @ti.func
    def rounded(x):
        return ti.round(x)

    x = np.float32([0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, 8388609, -1.2])
    assert mapped(rounded, x).tolist() == [1, 2, 3, -1, -3, 0, 8388609, -1]


def test_an_integer_power_wraps_in_the_type_of_its_base():
    def powers(a, b):
        return a**b, a**0, a**2, a**21

    operands = all_pairs(np.int32([-3, -1, 0, 2, 7]), np.int32([0, 1, 2, 5, 31]))
    assert_integer_table(ti.func(powers), powers, *operands)


def test_a_negative_float_can_be_raised_to_an_integer():
    def powers(a, b):
        return a**b, a**3, a**-2

    a, b = all_pairs(np.float32([-2, -0.5, 4]), np.int32([-3, -1, 0, 1, 4]))
    np.testing.assert_allclose(table(ti.func(powers), 3, a, b), powers(a, b), rtol=1e-6)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (np.int8(100), np.int8(100), -56),
        (np.uint8(200), np.int8(100), 44),
        (np.uint8(200), np.int16(100), 300),
        (np.int8(-3), np.uint16(1), 2**16 - 2),
        (np.int32(-3), np.uint32(1), 2**32 - 2),
        (np.uint32(2**32 - 1), np.int64(2), 2**32 + 1),
        (np.int64(2049), np.float16(0), 2048),
        (np.int32(2**24 + 1), np.float32(0), 2**24),
        (np.float32(1), np.float64(2**-40), 1 + 2**-40),
    ],
)
def test_operands_promote_to_float_then_wider_then_unsigned(left, right, expected):
    @ti.func
    def add(a, b):
        return a + b

    assert set(mapped(add, np.full(19, left), np.full(19, right), dtype=np.float64)) == {expected}


def test_a_literal_has_the_default_type_whatever_it_meets():
    @ti.func
    def increment(x):
        return x + 1

    assert mapped(increment, np.uint8([254, 255]), dtype=np.int32).tolist() == [255, 256]


def test_a_literal_that_meets_an_f64_keeps_its_precision():
    @ti.func
    def tenth(x):
        return x * 0.1

    assert mapped(tenth, np.float64([1, 3])).tolist() == [0.1, 3 * 0.1]


def test_true_division_of_integers_is_in_the_default_float(target):
    def divide(a, b):
        return a / b

    operands = np.int64([1, -7]), np.int64([3, 2])
    assert mapped(ti.func(divide), *operands, dtype=float).tolist() == [np.float32(1 / 3), -3.5]
    target(default_fp=ti.f64)
    assert mapped(ti.func(divide), *operands, dtype=float).tolist() == [1 / 3, -3.5]


def test_default_ip_sets_the_type_of_literals_and_of_int(target):
    @ti.kernel
    def scale(x: int) -> int:
        factor = 2**40
        return x * factor

    target(default_ip=ti.i64)
    assert scale(-3) == -3 * 2**40


def test_a_typed_literal_does_not_pass_through_the_default_type():
    @ti.kernel
    def literals() -> ti.types.vector(2, ti.f64):
        return ti.Vector([ti.f64(0.1), ti.cast(ti.u64(2**63) >> 60, ti.f64)])

    assert list(literals()) == [0.1, 8]


def test_truth_values_count_as_integers_in_arithmetic():
    def count(a, b):
        return (a > 0) + (b > 0), (a > 0) - (b > 0), (a > 0) * 300, -(a > 0)

    assert_integer_table(ti.func(count), count, ints(35), ints(35, seed=1))


@pytest.mark.parametrize("name", NUMBER_TYPES)
def test_a_value_in_range_casts_to_every_type(name):
    dtypes = [getattr(ti, other) for other in NUMBER_TYPES]

    @ti.kernel
    def cast_all(values: AnyArray, out: AnyArray):
        for i in values:
            for k in ti.static(range(len(dtypes))):
                out[k, i] = ti.cast(values[i], dtypes[k])

    numpy_type = NUMBER_TYPES[name]
    values = np.float64([0, 0.75, 1, 2.5, 126.5]) if name[0] == "f" else edge_values(numpy_type)
    values = values.astype(numpy_type)
    out = np.zeros((len(dtypes), len(values)))
    cast_all(values, out)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(out, [values.astype(t) for t in NUMBER_TYPES.values()])


@pytest.mark.parametrize(
    ("name", "value"), [("i32", -2.9), ("i64", -(2.0**62)), ("u32", 4e9), ("u64", 1.5 * 2.0**63)]
)
def test_a_float_is_truncated_over_the_whole_range_of_an_integer(name, value):
    dtype = getattr(ti, name)

    @ti.func
    def truncate(x):
        return ti.cast(x, dtype)

    out = mapped(truncate, np.full(19, value, np.float32), dtype=INTEGER_TYPES[name])
    assert out.tolist() == [int(value)] * 19


def saturated(value, numpy_type):
    limits = np.iinfo(numpy_type)
    return 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))


@pytest.mark.parametrize("name", FLOAT_TYPES)
def test_a_float_that_an_integer_cannot_hold_saturates(name):
    dtypes = [getattr(ti, other) for other in INTEGER_TYPES]

    @ti.kernel
    def cast_all(values: AnyArray, out: AnyArray):
        for i in values:
            for k in ti.static(range(len(dtypes))):
                out[k, i] = ti.cast(values[i], dtypes[k])

    with np.errstate(over="ignore"):
        ends = np.exp2([0, 7, 8, 15, 16, 31, 32, 63, 64, 100]).astype(FLOAT_TYPES[name])
        sizes = [ends, ends - 1, ends + 1, np.nextafter(ends, 0), np.nextafter(ends, np.inf)]
    sizes = np.concatenate([*sizes, np.array([math.nan, math.inf], ends.dtype)])
    values = np.concatenate([sizes, -sizes])
    out = np.zeros((len(dtypes), len(values)), np.uint64)
    cast_all(values, out)
    expected = [[saturated(x, t) % 2**64 for x in values.tolist()] for t in INTEGER_TYPES.values()]
    assert out.tolist() == expected


def test_a_constant_saturates_as_a_run_time_value_does():
    dtypes = [getattr(ti, other) for other in INTEGER_TYPES]
    values = [3e9, -3e9, 300.5, -0.5, -1.0, 2.0**63, -(2.0**63), 1e30, -math.inf, math.nan]

    @ti.kernel
    def cast_all(out: AnyArray):
        for k, i in ti.static(ti.ndrange(len(dtypes), len(values))):
            out[k, i] = ti.cast(values[i], dtypes[k])

    out = np.zeros((len(dtypes), len(values)), np.uint64)
    cast_all(out)
    expected = [[saturated(x, t) % 2**64 for x in values] for t in INTEGER_TYPES.values()]
    assert out.tolist() == expected


def test_normalized_and_inverse_keep_the_type_of_halves():
    @ti.kernel
    def apply(x: ti.f16) -> ti.types.vector(2, ti.f32):
        unit = ti.Vector([3 * x, 4 * x], ti.f16).normalized()
        inverse = ti.Matrix([[x, 0], [0, x]], ti.f16).inverse()
        ti.static_assert(unit.dtype == ti.f16 and inverse.dtype == ti.f16)
        return ti.Vector([unit.x, inverse[0, 0]])

    # The reciprocal of this determinant is past the largest f16.
    assert list(apply(2**-9)) == [np.float16(0.6), 2**9]


def test_a_cast_to_u1_tests_for_nonzero():
    @ti.func
    def truth(x):
        return ti.cast(x, ti.u1)

    assert mapped(truth, np.int32([0, 1, 2, 256, -1])).tolist() == [0, 1, 1, 1, 1]
    assert mapped(truth, np.float32([0, -0.0, 0.25, -3])).tolist() == [0, 0, 1, 1]


def test_bool_arrays_hold_a_byte_for_each_u1():
    @ti.func
    def differ(a, b):
        return (a or b) and not (a and b)

    a, b = ints(35) > 0, ints(35, seed=1) > 0
    assert mapped(differ, a, b).tobytes() == (a ^ b).tobytes()


def test_bit_cast_reinterprets():
    @ti.func
    def flip_sign(x):
        return ti.bit_cast(ti.bit_cast(x, ti.u32) ^ ti.u32(2**31), ti.f32)

    assert mapped(flip_sign, floats(19)).tolist() == (-floats(19)).tolist()


def test_a_variable_keeps_the_type_of_its_first_value():
    @ti.func
    def store(a, b):
        whole = 0
        whole = a
        narrow: ti.u8 = 0
        narrow = b
        return whole, narrow, int(a), float(b) / 8

    out = table(store, 4, np.float32([2.75, -2.75]), np.int32([258, -1]))
    assert out.tolist() == [[2, -2], [2, 255], [2, -2], [32.25, -0.125]]


def test_every_augmented_assignment_applies_its_operator():
    def chain(a, b):
        x = a
        x += b
        x *= 37
        x -= 5
        x <<= 3
        x ^= b
        x |= 64
        x //= 3
        x &= 0xFFF
        x >>= 1
        x **= 2
        x %= 1009
        return x, a

    assert_integer_table(ti.func(chain), chain, ints(35), ints(35, seed=1))


@pytest.mark.parametrize("bits", [7, 8, 15, 16, 31, 32, 51, 52, 53, 54, 63])
def test_integer_division_is_exact_next_to_each_multiple(bits):
    def divide(a, b):
        return a // b, a % b

    random = np.random.default_rng(bits)
    b = (2 ** random.uniform(0, bits - 1, 3000)).astype(np.int64)
    a = random.integers(2 ** (bits - 1), 2**bits - 1, len(b)) // b * b - random.integers(
        0, 2, len(b)
    )
    numpy_type = np.dtype(f"{'iu'[bits % 8 == 0]}{(bits + 1) // 8}" if bits <= 32 else np.int64)
    for sign in (1,) if numpy_type.kind == "u" else (1, -1):
        x, y = (sign * a).astype(numpy_type), b.astype(numpy_type)
        np.testing.assert_array_equal(table(ti.func(divide), 2, x, y), divide(x, y))
