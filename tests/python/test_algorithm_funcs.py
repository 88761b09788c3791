"""The funcs of `ti.algorithms`, against NumPy, with no more scratch than they ask for."""

import numpy as np
import pytest

import emberjit as ti
from emberjit import algorithms
from support import AnyArray, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

Ref = ti.template()
LEVELS = 3


def counts():
    """They lie on either side of one chunk, and the last needs the totals of several."""
    chunk = 256 if ti.cfg.arch == ti.cuda else 32768
    return 0, 1, chunk, chunk + 1, 3 * chunk + 77


def dirty_scratch(slots, dtype=np.uint32):
    return np.full(slots, 0xDEADBEEF, dtype)


def random_integers(n, dtype, most=1000):
    """One more than n, so that there is an element which must be left alone."""
    return np.random.default_rng(n).integers(-most, most, n + 1).astype(dtype)


@ti.kernel
def fold(function: Ref, x: AnyArray, out: AnyArray, scratch: AnyArray, n: int):
    function(x, out, scratch, n, x.dtype, LEVELS)


@ti.kernel
def choose(x: AnyArray, flags: AnyArray, out: AnyArray, kept: AnyArray, scratch: AnyArray, n: int):
    algorithms.select(x, flags, out, kept, scratch, n, LEVELS)


@ti.kernel
def sort_pairs(
    keys: AnyArray,
    spare_keys: AnyArray,
    values: AnyArray,
    spare_values: AnyArray,
    scratch: AnyArray,
    n: AnyArray,
    end_bit: Ref,
):
    algorithms.sort(
        keys, spare_keys, values, spare_values, scratch, n, keys.dtype, True, end_bit, LEVELS
    )


@pytest.mark.parametrize(
    ("op", "ufunc", "dtype", "identity"),
    [
        ("add", np.add, np.float64, 0),
        ("min", np.minimum, np.uint32, 2**32 - 1),
        ("max", np.maximum, np.float32, -np.inf),
    ],
)
def test_reductions_and_scans(op, ufunc, dtype, identity):
    for n in counts():
        x, out, total = random_integers(n, dtype), np.full(n + 1, 7, dtype), np.ones(1, dtype)
        slots = algorithms.exclusive_scan_scratch_slots(n, LEVELS)
        scratch = dirty_scratch(slots, f"u{x.itemsize}")
        fold(getattr(algorithms, f"reduce_{op}"), x, total, scratch, n)
        fold(getattr(algorithms, f"exclusive_scan_{op}"), x, out, scratch, n)
        expected = ufunc.accumulate(np.insert(x[:n], 0, identity))
        assert np.array_equal(out, [*expected[:n], 7])
        assert total[0] == expected[n]


def test_select():
    for n in counts():
        x, flags = random_integers(n, np.int64), random_integers(n + 1, np.int32, 2)
        out, kept = np.zeros_like(x), np.full(1, -1, np.int32)
        choose(x, flags, out, kept, dirty_scratch(algorithms.select_scratch_slots(n)), n)
        assert np.array_equal(out[: kept[0]], x[:n][flags[:n] != 0])
        assert not out[kept[0] :].any()


@pytest.mark.x64_only
def test_select_takes_fields_of_structs():
    x, out = (ti.types.struct(a=ti.i8, b=ti.math.vec2).field(shape=3) for _ in range(2))
    flags, kept, scratch = ti.field(ti.i32, 3), ti.field(ti.i32, 1), ti.field(ti.u32, 4)
    n = ti.field(ti.i32, ())

    @ti.kernel
    def run():
        algorithms.select(x, flags, out, kept, scratch, n, 1)

    x[2].a, x[2].b, flags[2], n[None] = 5, (6, 7), 1, 3
    run()
    assert (kept[0], out[0].a, list(out[0].b)) == (1, 5, [6, 7])
    out = x
    with raises_mentioning(AssertionError, "`arr` and `out` must not overlap"):
        run()
        ti.sync()


@pytest.mark.parametrize(
    ("dtype", "end_bit"), [(np.int16, 16), pytest.param(np.uint64, 24, marks=pytest.mark.x64_only)]
)
def test_sort_is_stable_and_looks_at_the_low_bits(dtype, end_bit):
    for n in counts():
        keys, order = random_integers(n, dtype), np.arange(n + 1, dtype=np.int32)
        given = keys.copy()
        scratch = dirty_scratch(algorithms.sort_scratch_slots(n, LEVELS))
        sort_pairs(keys, keys * 0, order, order * 0, scratch, np.array(n, np.int32), end_bit)
        ranks = given[:n] if end_bit == 16 else given[:n] % 2**end_bit
        assert np.array_equal(order, [*np.argsort(ranks, kind="stable"), n])
        assert np.array_equal(keys, given[order])


def test_reduce_by_key():
    @ti.kernel
    def run(keys: AnyArray, x: AnyArray, out: AnyArray, sums: AnyArray, scratch: AnyArray, n: int):
        algorithms.reduce_by_key_add(keys, x, out, sums, runs, scratch, n, ti.f32, LEVELS)

    runs = ti.field(ti.i32, 1)
    for n in counts():
        keys, x = random_integers(n, np.int32, 1), random_integers(n, np.float32, 9)
        keys[n // 4 : 3 * n // 4] = 5  # one run over several chunks
        out, sums = np.full_like(keys, 7), np.full_like(x, 7)
        run(keys, x, out, sums, dirty_scratch(algorithms.reduce_by_key_scratch_slots(n)), n)
        starts = np.flatnonzero(np.diff(keys[:n], prepend=9))
        assert runs[0] == len(starts)
        assert np.array_equal(out[: runs[0] + 1], [*keys[starts], 7])
        assert np.array_equal(sums[: runs[0] + 1], [*np.add.reduceat(x[:n], starts), 7])


@pytest.mark.x64_only
def test_scratch_has_quadrants_lengths_in_python_and_in_kernels():
    def lengths(n):
        return [
            algorithms.reduce_scratch_slots(n),
            algorithms.exclusive_scan_scratch_slots(n, 4),
            algorithms.sort_scratch_slots(n),
            algorithms.select_scratch_slots(n),
            algorithms.reduce_by_key_scratch_slots(n),
        ]

    @ti.kernel
    def in_kernel(n: int) -> ti.types.vector(5, int):
        return lengths(n)

    assert lengths(1000) == list(in_kernel(1000)) == [4, 6, 1028, 1004, 1004]
    assert lengths(0) == list(in_kernel(0)) == [1] * 5
    with raises_mentioning(ValueError, "log256_max_n", "1 to 4"):
        algorithms.sort_scratch_slots(1000, 5)


def test_a_bad_count_or_array_raises_before_anything_is_written():
    ti.init(arch=ti.cfg.arch, check_out_of_bound=False)
    names = "keys", "tmp_keys", "values", "tmp_values", "scratch"

    def attempt(n, *facts, **changed):
        arrays = {name: ti.ndarray(ti.i32, 256) for name in names} | changed
        arrays = {k: arrays[v] if isinstance(v, str) else v for k, v in arrays.items()}
        for array in arrays.values():
            array.from_numpy(-np.arange(array.shape[0]))
        with raises_mentioning(AssertionError, *facts):
            sort_pairs(*arrays.values(), np.array(n, np.int64), 8)
            ti.sync()
        assert all((x.to_numpy() == -np.arange(x.shape[0])).all() for x in arrays.values())

    attempt(-1, "`n` cannot be negative")
    attempt(2**32 + 1, "`keys` needs at least 4294967297 elements, but has 256")
    for name in names:
        attempt(9, f"`{name}` needs at least", "but has 8", **{name: ti.ndarray(ti.i32, 8)})
    attempt(9, "`keys` and `tmp_keys` must not overlap", tmp_keys="keys")


@pytest.mark.parametrize(
    ("x", "out", "scratch", "fact"),
    [
        (
            np.zeros(4),
            np.zeros(4),
            np.zeros(4, np.uint32),
            "`scratch` needs to hold integers of 64",
        ),
        (np.zeros(4), np.zeros(4, np.int32), np.zeros(4, np.uint64), "`out` needs to hold f64"),
        (np.zeros((2, 2)), np.zeros(4), np.zeros(4, np.uint64), "`arr` needs to be"),
    ],
)
@pytest.mark.x64_only
def test_unsuitable_types_are_refused(x, out, scratch, fact):
    with raises_mentioning(ti.KernelTypeError, fact):
        fold(algorithms.exclusive_scan_add, x, out, scratch, 2)


def test_a_call_under_a_branch_is_refused():
    @ti.kernel
    def run(x: AnyArray, n: int):
        if n > 0:
            algorithms.reduce_add(x, x, x, n, ti.i32, 1)

    with raises_mentioning(ti.KernelSyntaxError, "reduce_add", "requires_top_level"):
        run(np.zeros(1, np.int32), 1)


@pytest.mark.parametrize("name", ["reduce_add", "exclusive_scan_add"])
@pytest.mark.x64_only
def test_a_derivative_passes_between_chunks(name):
    n = counts()[-2] + 1
    x, out = (ti.ndarray(ti.f32, n, needs_grad=True) for _ in range(2))
    out.grad.fill(1)
    fold.grad(getattr(algorithms, name), x, out, ti.ndarray(ti.u32, 9), n)
    expected = np.ones(n) if name == "reduce_add" else np.arange(n)[::-1]
    assert np.array_equal(x.grad.to_numpy(), expected)


def test_a_scan_refuses_an_output_that_overlaps_its_input_in_part(native):
    @ti.kernel
    def scan(x: AnyArray, out: AnyArray, scratch: AnyArray):
        algorithms.exclusive_scan_add(x, out, scratch, 3, ti.i32, 1)

    x, scratch = np.ones(6, np.int32), np.zeros(4, np.uint32)
    with raises_mentioning(AssertionError, "`arr` and `out` must be the same array or not overlap"):
        scan(x[:3], x[1:4], scratch)
    scan(x[:3], x[3:], scratch)
    scan(x[:3], x[:3], scratch)
    assert x.tolist() == [0, 1, 2, 0, 1, 2]
