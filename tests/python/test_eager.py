"""Operators and functions on whole arrays, outside kernels."""

import inspect
import itertools
import operator
import pickle
import pydoc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import emberjit as ti
from support import fenced, floats, ints, mapped, raises_mentioning


def own(values, element=None):
    values = np.asarray(values)
    axes = values.ndim - (element.ndim if element else 0)
    array = ti.ndarray(element or values.dtype, values.shape[:axes])
    array.from_numpy(values)
    return array


def assert_gives(result, expected, rtol=0.0):
    np.testing.assert_allclose(np.asarray(result), expected, rtol, rtol, strict=True)


ARITHMETIC = ["add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift", "pow"]


@pytest.mark.parametrize("name", ARITHMETIC)
def test_operators_on_integers(native, name):
    apply, update = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    a, b = ints(37), ints(37, 1, 5, seed=1)
    assert_gives(apply(own(a), own(b)), apply(a, b))
    assert_gives(apply(own(a), 3), apply(a, 3))
    assert_gives(apply(3, own(b)), apply(3, b))
    changed = own(a)
    assert update(changed, b) is changed
    assert_gives(changed, apply(a, b))


def test_every_quotient_of_bytes(target):
    a, b = (grid.ravel().astype(np.uint8) for grid in np.mgrid[:256, 1:256])
    assert_gives(own(a) // own(b), a // b)
    for divisor in 1, 7, 255:
        assert_gives(own(a[:-9]) % divisor, a[:-9] % divisor)


def test_comparisons_and_unary_operators(native):
    a, b = ints(37, -3, 3), ints(37, -3, 3, seed=1)
    for compare in operator.lt, operator.le, operator.gt, operator.ge:
        assert_gives(compare(own(a), own(b)), compare(a, b))
        assert_gives(compare(1, own(b)), compare(1, b))
    assert_gives(ti.eq(own(a), b), a == b)
    assert_gives(ti.ne(own(a), 0), a != 0)
    for apply in operator.neg, operator.pos, operator.abs, operator.invert:
        assert_gives(apply(own(a)), apply(a))
    assert_gives(~(own(a) > 0) & (own(b) > 0), (a <= 0) & (b > 0))


FUNCTIONS = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos,
    "tanh": np.tanh, "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "abs": np.abs,
    "rsqrt": lambda x: 1 / np.sqrt(x), "floor": np.floor, "ceil": np.ceil, "round": np.round,
    "atan2": np.arctan2, "pow": np.power, "min": np.fmin, "max": np.fmax, "raw_div": np.divide,
    "raw_mod": np.fmod,
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_give_what_numpy_and_a_kernel_do(native, name):
    function, reference = getattr(ti, name), FUNCTIONS[name]
    operands = [floats(37, 0.1, 0.9, seed) for seed in range(getattr(reference, "nin", 1))]
    result = function(*map(own, operands))
    assert type(result) is ti.ScalarNdarray
    assert_gives(result, reference(*operands), 1e-5)
    assert_gives(result, mapped(function, *operands))


def test_select_casts_and_several_operands(native):
    a, b = floats((5, 9)), floats(9, seed=1)
    assert_gives(ti.select(own(a) > 0, own(b), 2), np.where(a > 0, b, 2))
    assert_gives(ti.select(own(a) > 0, 1, 0), (a > 0).astype(np.int32))
    assert_gives(ti.cast(own(a), ti.i16), a.astype(np.int16))
    assert_gives(own(a).cast(ti.f64), a.astype(np.float64))
    assert_gives(ti.bit_cast(own(a), dtype=ti.u32), a.view(np.uint32))
    assert_gives(ti.floor(own(a), int), np.floor(a).astype(np.int32))
    assert_gives(ti.max(0, 1, own(a), b), np.maximum(np.maximum(a, b), 1))
    for exponent in 0.5, 2, 3, -1, 2.5:
        assert_gives(own(abs(a)) ** exponent, abs(a) ** exponent, 1e-5)


def test_numbers_take_the_type_of_the_arrays(native):
    assert_gives(own(np.float64([1])) * 0.1, np.float64([0.1]))
    assert_gives(own(np.uint8([250])) + 10, np.uint8([4]))
    assert_gives(own(np.int64([1])) + 2**40, np.int64([2**40 + 1]))
    assert_gives(own(np.uint8([250])) / 1000, np.float32([0.25]), 1e-6)
    assert_gives(own(np.int32([3])) * 0.5, np.float32([1.5]))
    assert_gives(own(np.int32([3])) + own(np.float32([1])), np.float32([4]))
    assert (np.float64(2) * own(np.float32([1]))).dtype == ti.f32


SHAPES = [
    ((), ()), ((1,), (33,)), ((17, 1), (19,)), ((35, 3), (3,)), ((35, 3), (35, 1)),
    ((4, 1, 20), (5, 1)), ((2, 3, 4, 5), (2, 3, 4, 5)), ((9, 2, 2), (2, 2)), ((40,), ()),
]  # fmt: skip


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_broadcasting(target, shapes):
    a, b = np.asarray(ints(shapes[0])), np.asarray(ints(shapes[1], seed=1))
    assert_gives(own(a) - own(b), a - b)


def random_view(rng, shape):
    """Any strides, in any order."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 2, -1], len(shape))
    whole = rng.integers(-99, 99, [shape[i] * abs(steps[i]) for i in order], np.int32)
    return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


@pytest.mark.parametrize("seed", range(12))
def test_any_strides(native, seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([2, 3, 11, 18], rng.integers(1, 4))
    a, out = random_view(rng, shape), random_view(rng, shape)
    b = random_view(rng, np.where(rng.random(len(shape)) < 0.4, 1, shape))
    assert ti.max(a, b, out=out) is out
    assert_gives(out, np.maximum(a, b))
    axis = tuple(np.flatnonzero(rng.random(len(shape)) < 0.5))
    assert_gives(ti.sum(a, axis=axis, keepdims=True), a.sum(axis, keepdims=True))


@pytest.mark.parametrize("orders", list(itertools.product("CF", repeat=3)))
def test_rows_first_and_columns_first_may_be_mixed(native, orders):
    a, b, out = (np.asarray(floats((3, 1, 7), seed=i), order=orders[i]) for i in range(3))
    assert_gives(ti.max(a, b), np.maximum(a, b))
    assert_gives(ti.max(a, own(b), out=out), np.maximum(a, b))
    assert_gives(ti.max(a, b, out=out), np.maximum(a, b))


@pytest.mark.x64_only("it relies on a page of the host's that cannot be touched")
def test_nothing_past_an_operand_is_touched(target):
    a, out = fenced(floats((7, 3))), fenced(floats((7, 3)))
    assert_gives(ti.max(a, fenced(floats(3)), out=out), np.maximum(a, floats(3)))


def test_vector_and_matrix_elements_are_kept(native):
    vec3, values = ti.types.vector(3, ti.f32), floats((20, 3))
    moved = own(values, vec3) + ti.Vector([0, 0.5, 1])
    assert (type(moved), moved.element_type, moved.shape) == (ti.VectorNdarray, vec3, (20,))
    assert_gives(moved, values + np.float32([0, 0.5, 1]))
    assert_gives(ti.Vector([1, 2, 3]) * moved, np.float32([1, 2, 3]) * moved.to_numpy())
    assert (moved > 0).element_type == ti.types.vector(3, ti.u1)
    assert (moved.sum(0).element_type, moved.sum(1).element_type) == (vec3, ti.f32)
    assert type(-ti.Matrix.ndarray(2, 2, float, 4)) is ti.MatrixNdarray


def test_anything_like_an_array_is_an_operand(native):
    values = floats((4, 5), 1, 2)
    array, field = own(values), ti.field(ti.f32, (4, 5), order="ji")
    field.from_numpy(values)
    protocols = {"__array__": "", "__dlpack__": "__dlpack_device__", "__cuda_array_interface__": ""}
    others = [
        type("Other", (), {name: getattr(array, name) for name in f"{first} {rest}".split()})()
        for first, rest in protocols.items()
        if hasattr(array, first)
    ]
    for other in field, memoryview(values), *others:
        assert_gives(ti.sqrt(other).to_numpy(), np.sqrt(values), 1e-6)
        assert_gives(array + other, 2 * values)
        assert ti.max(other) == values.max()
    assert ti.abs(-array, out=field) is field
    ti.min(array, 1, out=others[1])
    assert_gives(array, np.ones_like(values))
    with raises_mentioning(TypeError, "in place"):
        ti.sqrt(array, out=others[0])


def test_numpy_keeps_its_own_results(native):
    values = np.float32([1, np.nan, 9])
    assert type(ti.sqrt(values)) is type(ti.sqrt(np.arange(3))) is np.ndarray
    assert_gives(ti.sin(np.arange(3)), np.sin(np.arange(3)))
    assert ti.max(ti.Vector([2, 2, 2]), values).to_list() == [2, 2, 9]
    assert_gives(ti.select(False, values, 1), np.ones(3, np.float32))
    assert np.isnan(np.max(own(values)))
    assert type(np.sum(own(values[:, None]), axis=1)) is np.ndarray
    assert len(np.concatenate([own(values), values])) == 6
    changed = alias = np.ones(3, np.float32)
    changed += own(values)
    assert changed is alias
    assert (ti.sqrt(4), ti.max(3), ti.sqrt(ti.Vector([4, 9])).to_list()) == (2, 3, [2, 3])
    assert_gives(ti.sqrt(np.zeros((0, 3))), np.zeros((0, 3)))


@pytest.mark.parametrize(
    ("ours", "theirs"), [(ti.max, np.fmax), (ti.eq, np.equal), (ti.select, np.where)]
)
def test_numpys_arrays_alone_give_numpys_types(native, ours, theirs):
    arrays = [np.arange(5).astype(dtype) for dtype in (bool, np.uint8, np.int32, "f4", "f8")]
    others = [*arrays, True, 2, 2.5, np.int64(2), np.float32(2), np.float64(2)]
    for operands in itertools.product(arrays, *[others] * (2 if ours is ti.select else 1)):
        assert_gives(ours(*operands), theirs(*operands))
    assert not ti.eq(arrays[1], -1).any()
    assert_gives(ti.max(arrays[2] + 2**24, 0, 0.5), np.arange(5.0) + 2**24)


def test_constants_may_nest_lists_vectors_and_arrays(native):
    rows = [[1, True], (2.5, np.float16(3)), ti.Vector([4, 5]), np.uint8([6, 7]), own([8, 9])]
    assert_gives(own(np.float32(0)) + rows, np.float32([[1, 1], [2.5, 3], [4, 5], [6, 7], [8, 9]]))
    endless = []
    endless.append(endless)
    for error, words, bad in (
        (ValueError, "different lengths", [[1], [1, 2]]),
        (ValueError, "different lengths", [1, [2]]),
        (ValueError, "different lengths", [[1], 2]),
        (TypeError, "numbers", [1, "2"]),
        (TypeError, "too many axes", endless),
    ):
        with raises_mentioning(error, "`+` of", words):
            own([1]) + bad


def test_out_may_share_memory_with_the_operands(native):
    for pick in (lambda x: x), (lambda x: x[::-1]), np.transpose, (lambda x: x[:1]):
        values = ints((20, 20))
        expected = np.maximum(pick(values), values[3])
        ti.max(pick(values), values[3], out=values)
        assert_gives(values, np.broadcast_to(expected, (20, 20)))
    ti.sum(values, axis=1, out=values[0])
    assert (values[0] == np.broadcast_to(expected, (20, 20)).sum(1)[0]).all()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint32, np.int64, np.float16, np.float32])
def test_reductions_of_each_type(native, dtype):
    values = ints((9, 37), 0 if dtype is bool else 1, 6).astype(dtype)
    for name in "sum", "min", "max", "any", "all":
        result, expected = getattr(own(values), name)(), getattr(values, name)().item()
        assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize("shape", [(40, 3), (3, 40), (5, 70, 2), (1100, 19), (9, 1100)], ids=str)
def test_reductions_along_axes(target, shape):
    values = ints(shape)
    for axis in 0, -1:
        assert_gives(own(values).sum(axis), values.sum(axis))
    assert_gives(own(values).max(axis=1, keepdims=True), values.max(axis=1, keepdims=True))


@pytest.mark.parametrize("rows", [64, 65, 127, 513, 1025])
def test_sums_of_columns_take_each_row_once(native, rows):
    values = ints((2, rows, 3, 21)).astype(np.float32)
    values[0, 0, 0, 0] = np.inf
    for view in values, values[:, :, ::2, 1:]:
        for axis in 1, (0, 1), (1, 2), (1, 3):
            assert_gives(
                ti.sum(view, axis=axis, out=own(np.ones_like(view.sum(axis)))), view.sum(axis)
            )


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_long_rows_of_narrow_integers(target, dtype):
    values = ints((5, 333), -128, 128).astype(dtype)
    for name in "sum", "min", "max":
        assert_gives(getattr(own(values), name)(1), getattr(values, name)(1))


def test_choices_among_floats(native):
    values = floats((70, 90)).astype(np.float64)
    values[::3, ::2] = np.nan
    for axis in 0, 1:
        assert_gives(own(values).min(axis), np.nanmin(values, axis))
        assert_gives(
            own(-abs(values)).cast(ti.f32).max(axis),
            np.nanmax(-abs(values), axis).astype(np.float32),
        )
        assert_gives((own(values) > 3.9).any(axis), (values > 3.9).any(axis))


def test_reductions_at_the_edges(target):
    assert ti.min(np.float32([np.nan, 3, np.inf])) == 3
    assert ti.max(np.float32([-np.inf])) == -np.inf
    assert np.isnan(ti.min(np.float32([np.nan] * 20)))
    assert ti.sum(np.zeros(0)) == 0
    assert ti.sum(np.float32([2**24] + [1] * 4000)) == 2**24 + 4000
    with raises_mentioning(ValueError, "shape (0,)", "nothing to choose"):
        ti.max(np.zeros(0))


def test_a_mismatch_names_the_operands(native):
    a, b = own(floats((2, 3))), own(ints(4))
    with raises_mentioning(ValueError, "`+`", "f32 with shape (2, 3)", "i32 with shape (4,)"):
        a + b
    with raises_mentioning(TypeError, "f32 with shape (2, 3)", "the int 1", "needs an integer"):
        a & 1
    with raises_mentioning(TypeError, "u8 with shape (1,)", "300", "does not fit"):
        own(np.uint8([1])) + 300
    with raises_mentioning(TypeError, "into an array of i32", "the result is of f32"):
        b *= 0.5
    with raises_mentioning(ValueError, "shape (3,)", "the result is of f32 with shape (2, 3)"):
        ti.sqrt(a, out=own(floats(3)))
    with raises_mentioning(ValueError, "read-only"):
        ti.sqrt(a, out=np.broadcast_to(np.float32(0), (2, 3)))
    with raises_mentioning(TypeError, "f32 with shape (2, 3)", "no such array"):
        a + np.ones(3, complex)
    with raises_mentioning(ValueError, "`axis`"):
        a.sum(2)
    with raises_mentioning(TypeError, "'str'"):
        a + "1"
    with raises_mentioning(TypeError, "'axis'"):
        ti.sqrt(a, axis=0)
    assert_gives(b, ints(4))


def test_a_zero_divisor_raises(native):
    with pytest.raises(ZeroDivisionError):
        (own(ints(4)) // 0).to_numpy()


def test_identity_hashing_and_truth_are_an_objects(native):
    a, b = own([0, 0]), own([0, 0])
    assert a and a == a and a != b and {a: 1, b: 2}[b] == 2 and b in [a, b]
    with raises_mentioning(ValueError, "any() or all()"):
        bool(a < b)
    with raises_mentioning(TypeError, "ti.eq"):
        ti.select(a == b, a, b)


def test_freed_arrays_and_kernels_are_refused(native):
    a = own([1.0])

    @ti.kernel
    def doubled():
        a + a

    with pytest.raises(ti.CompilationError):
        doubled()
    result = a + 1
    ti.reset()
    with raises_mentioning(RuntimeError, "freed"):
        result + 1
    assert repr(result) == "<ndarray of f64 with shape None>"


def test_an_operand_outlasts_a_reset_during_the_operation(native):
    class Resets:
        def __array__(self, dtype=None, copy=None):
            ti.reset()
            return np.float32(1)[...]

    a, out = own(np.full(1 << 19, 2, np.float32)), np.zeros(1 << 19, np.float32)
    ti.min(a, [Resets()], out=out)
    assert a.shape is None
    assert (out == 1).all()


def test_no_derivative_is_dropped_silently(native):
    x, loss = (ti.field(float, (), needs_grad=True, needs_dual=True) for _ in range(2))
    with ti.ad.Tape(loss):
        assert (own([1]) + 2).sum() == 3
        with pytest.raises(NotImplementedError):
            ti.exp(x, out=loss)
    x = ti.field(float, (), needs_dual=True)
    with ti.ad.FwdMode(loss, x), pytest.raises(NotImplementedError):
        ti.exp(x, out=loss)


def test_no_reference_is_kept(native):
    a, other = own(ints(4)), ints(3)
    before = sys.getrefcount(a), sys.getrefcount(other)
    ti.abs(a, out=a), a.sum(), ti.max(a, a, a), ti.sum(other)
    with pytest.raises(ValueError):
        a + other
    assert (sys.getrefcount(a), sys.getrefcount(other)) == before


@pytest.mark.x64_only("it is long")
def test_large_arrays_from_several_threads(native):
    values = ints(1 << 20)
    with ThreadPoolExecutor(3) as pool:
        sums = pool.map(lambda k: (own(values) * k).sum(), range(6))
        assert list(sums) == [k * values.sum() for k in range(6)]


@pytest.mark.x64_only("it is about the host's memory")
def test_a_large_result_reuses_only_memory_that_is_free(native):
    a = ti.ndarray(ti.u8, 40 << 20)
    view = np.asarray(a + 1)
    address = np.asarray(a + 2).ctypes.data
    again = np.asarray(a + 3)
    assert abs(again.ctypes.data - address) < 4096
    assert (view.min(), view.max(), again.min(), again.max()) == (1, 1, 3, 3)
    del again
    assert not ti.ndarray(ti.u8, 40 << 20).any()


def test_kernels_are_cached_whatever_the_extents(project):
    project.write(
        main="""
        def main(*shapes):
            return [(ti.ndarray(float, shape) + 2).sum() for shape in shapes]
        """
    )
    assert project.run(20, [3, 5]).counters == (0, 0, 2)
    again = project.run([7, 2, 9])
    assert (again.result, again.counters, again.opened_llvm) == ([252], (2, 0, 0), False)


def test_arrays_print_their_values(native):
    assert str(own(np.float32([[1, 2], [3, 4.5]]))) == "[[1.  2. ]\n [3.  4.5]]"
    assert repr(own(np.int32([[1, 2], [3, 4]]), ti.types.vector(2, ti.i32))) == (
        "ndarray([[1, 2],\n         [3, 4]], dtype=vector(2, i32))"
    )
    assert (
        repr(ti.ndarray(int, 5000)) == "ndarray([0, 0, 0, ..., 0, 0, 0], shape=(5000,), dtype=i32)"
    )


def test_functions_describe_themselves():
    assert str(inspect.signature(ti.sqrt)) == "(x, /, *, out=None)"
    assert "sqrt(x, /, *, out=None)\n    Square root." in pydoc.plain(pydoc.render_doc(ti.sqrt))


@pytest.mark.parametrize("other", [None, "a", 1j, range(3)], ids=repr)
def test_an_update_by_something_else_raises_and_keeps_the_array(native, other):
    a = kept = own(floats(3))
    with raises_mentioning(TypeError, "`+=`", repr(other)):
        a += other
    assert a is kept


@pytest.mark.parametrize("name", ARITHMETIC)
def test_an_update_writes_a_field(native, name):
    field, a, b = ti.field(ti.i32, 9), ints(9), ints(9, 1, 5, seed=1)
    field.from_numpy(a)
    assert getattr(operator, f"__i{name}__")(field, own(b)) is field
    assert_gives(field.to_numpy(), getattr(operator, f"__{name}__")(a, b))


def test_no_array_of_tests_is_true_or_false(native):
    a = own(floats(3))
    for tests in (a > 5) & (a > 6), ~(a > 0), ti.math.isnan(a):
        with raises_mentioning(ValueError, "any() or all()"):
            bool(tests)


def test_a_masked_array_is_refused(native):
    masked = np.ma.array(floats(3), mask=[0, 1, 0])
    for operate in ti.sum, lambda m: own(floats(3)) + m:
        with raises_mentioning(TypeError, "mask"):
            operate(masked)


def test_constants_are_rounded_once(native):
    doubles, longs = own(np.zeros(2)), own(np.zeros(2, np.int64))
    assert_gives(ti.cast(0.1, ti.f64, out=doubles), np.full(2, 0.1))
    assert_gives(ti.cast(2**40, ti.i64, out=longs), np.full(2, 2**40))
    assert_gives(ti.select(own([True, False]), 0.1, 0.2, out=doubles), np.array([0.1, 0.2]))
    assert (own(np.float32([-1])) ** (2**24 + 1))[0] == -1
    with raises_mentioning(TypeError, "does not fit"):
        longs + [2**63, -1]


def test_an_empty_result_can_be_pickled(native):
    empty = own(floats(3)) + np.zeros((0, 3), np.float32)
    assert pickle.loads(pickle.dumps(empty)).shape == (0, 3)


@pytest.mark.parametrize("shape", [(3, 4, 5), (30, 40, 50), (3, 0, 5)], ids=str)
def test_a_result_for_numpy_has_its_operands_order(native, shape):
    for axes in itertools.permutations(range(3)):
        values = floats(shape).transpose(axes)[::-1]
        result = ti.abs(values)
        assert_gives(result, np.abs(values))
        assert result.flags.writeable
        if values.size and ti.cfg.arch == ti.cpu:
            assert result.strides == np.abs(values).strides


@pytest.mark.parametrize("shape", [(70_000,), (700, 100), (23_000, 3)], ids=str)
def test_any_and_all_see_one_element_anywhere(native, shape):
    for place in 0, 255, 256, 1023, 1024, 8447, 8448, 33_792, -1:
        values = np.zeros(shape, np.float32)
        values.flat[place] = 1
        assert own(values).any()
        assert not own(1 - values).all()
    assert not own(0 * values).any()
    assert own(1 + values).all()
