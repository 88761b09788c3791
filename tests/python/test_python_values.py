"""Arrays, vectors and structs give Python the right value or an error, never a wrong value."""

import dataclasses
import math
import operator
import weakref

import numpy as np
import pytest

import emberjit as ti
from support import counting, edge_values, mapped, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")
each_kind = pytest.mark.parametrize("make", [ti.ndarray, ti.field])


def holding(make, dtype, values, components=None):
    element = ti.types.vector(components, dtype) if components else dtype
    array = make(element, np.shape(values)[: -1 if components else None])
    array.from_numpy(values)
    return array


# ---- Equality and truth of arrays ----


@each_kind
def test_equality_with_numbers_compares_elements(make):
    x = holding(make, ti.i32, [5, 0, 7, 0])
    for tests in x == 0, operator.eq(0, x), np.int32(0) == x, x == [1, 0, 1, 0], ~(x != 0):
        assert np.asarray(tests).tolist() == [False, True, False, True]
    assert np.where(x == 0, 9, x).tolist() == [5, 9, 7, 9]
    points = holding(make, ti.i32, [[1, 2], [1, 3]], 2)
    assert (points == ti.Vector([1, 2])).to_numpy().tolist() == [[1, 1], [1, 0]]


@each_kind
def test_a_mask_is_no_index(make):
    x, y = holding(make, ti.i32, [5, 0]), holding(make, ti.i32, [5, 0])
    for mask in x == 0, x == y, x == x, False, np.True_, [True], ti.Vector([1]) > 0, slice(1):
        with raises_mentioning(TypeError, "an index needs integers"):
            x[mask] = 9
    assert x.to_numpy().tolist() == [5, 0]
    assert holding(make, ti.i32, [[1], [2]])[True, 0] == 2


@each_kind
def test_equality_of_two_arrays_answers_only_if(make):
    x, y, other = make(ti.i32, 4), make(ti.i32, 4), ti.ndarray(ti.f32, 3)
    with counting() as counts:
        assert x == x and x != y and x != other and [other, y, None, x].index(x) == 3
        assert x in weakref.WeakSet([y, x]) and weakref.WeakKeyDictionary({x: 1, y: 2})[y] == 2
    assert not any(counts.values())
    uses = [
        lambda tests: other * tests,
        lambda tests: np.where(tests, 1, 0),
        lambda tests: ti.select(tests, other, 0),
        lambda tests: tests.all(),
        lambda tests: tests * 2,
    ]
    for use in uses:
        with raises_mentioning(TypeError, "ti.eq"):
            use(x == y)


@each_kind
def test_one_number_has_its_own_truth(make):
    for shape in (), 1, (1, 1):
        x = make(ti.f32, shape)
        assert not x and x == 0
        x.fill(0.5)
        assert x and x != 0
    many = make(ti.f32, 3)
    assert many and not ti.sum(many, keepdims=True)
    for result in ti.abs(many), many == 0:
        with raises_mentioning(ValueError, "any() or all()"):
            bool(result)


def test_a_kernel_tests_only_that_a_field_is_there():
    optional = ti.field(ti.i32, ())

    @ti.kernel
    def is_given() -> bool:
        return ti.static(True if optional else False)

    assert is_given()
    with counting() as counts:
        assert is_given()
    assert not any(counts.values())


@each_kind
def test_numpy_measures_the_whole_array(make):
    for element, tail in (ti.f32, ()), (ti.math.vec3, (3,)), (ti.math.mat2, (2, 2)):
        x, shape = make(element, (5, 4)), (5, 4, *tail)
        assert (np.shape(x), np.shape(a=x), np.ndim(x)) == (shape, shape, len(shape))
        assert (np.size(x), np.size(x, -1)) == (math.prod(shape), shape[-1])


# ---- Copies ----

MISFITS = [
    (ti.i32, np.int64(2**32 + 7)),
    (ti.u8, np.int8(-1)),
    (ti.i64, np.uint64(2**63)),
    (ti.i64, np.float64(2**63)),
    (ti.i32, np.float32(2**31)),
    (ti.u8, np.float16(256)),
    (ti.i32, np.float32("nan")),
    (ti.u64, np.float64("-inf")),
]


@each_kind
@pytest.mark.parametrize(("dtype", "value"), MISFITS)
def test_no_copy_stores_what_does_not_fit(make, dtype, value):
    values = np.array([[1, value]], value.dtype)
    x, source = holding(make, dtype, [[3, 4]], 2), holding(make, value.dtype, values, 2)
    Record = ti.types.struct(number=dtype, pair=ti.types.vector(2, dtype))
    routes = [
        lambda: x.from_numpy(values),
        lambda: x.copy_from(source),
        lambda: source.to_numpy(dtype=dtype),
        lambda: x[0].fill(values[0]),
        lambda: setattr(x[0], "y", value),
        lambda: setattr(x[0], "xy", source[0]),
        lambda: ti.Vector(values[0], dtype),
        lambda: setattr(Record(), "number", value),
        lambda: Record(pair=values[0]),
        lambda: Record.field(1).from_numpy({"number": [0], "pair": values}),
    ]
    for route in routes:
        with raises_mentioning(ti.ArgumentError, "does not fit", str(dtype)):
            route()
    assert x.to_numpy().tolist() == [[3, 4]]


def test_copies_take_all_that_fits():
    assert holding(ti.field, ti.u8, [-0.9, 255.9]).to_numpy().tolist() == [0, 255]
    assert holding(ti.field, ti.i8, [-128, 127]).to_numpy().tolist() == [-128, 127]
    assert holding(ti.field, ti.u1, [0, 256]).to_numpy().tolist() == [False, True]
    assert holding(ti.field, ti.u64, [2**64 - 1, 1]).to_numpy().tolist() == [2**64 - 1, 1]
    assert ti.Vector([2**64 - 1, 1], ti.u64).to_list() == [2**64 - 1, 1]
    with raises_mentioning(ti.ArgumentError, "real numbers", "complex"):
        holding(ti.field, ti.f32, [1j])
    with raises_mentioning(ti.ArgumentError, "does not fit"):
        holding(ti.field, ti.i64, [2**70])


def test_casts_wrap_integers_and_saturate_floats():
    floats = ti.Vector([math.nan, -math.inf, -1.9, 1.9, 2.0**63, math.inf])
    assert floats.cast(ti.i64).to_list() == [0, -(2**63), -1, 1, 2**63 - 1, 2**63 - 1]
    assert floats.cast(ti.u64).to_list() == [0, 0, 0, 1, 2**63, 2**64 - 1]
    assert ti.floor(floats, ti.i8).to_list() == [0, -128, -2, 1, 127, 127]
    assert ti.types.struct(a=ti.u8, b=ti.u8)(257, 1e9).to_dict() == {"a": 1, "b": 255}
    assert ti.Vector([257, -1]).cast(ti.u8).to_list() == [1, 255]
    assert (ti.u8(257), ti.u8(1e9), ti.u8(2**70 + 3), ti.ceil(math.inf, ti.u8)) == (1, 255, 3, 255)


@each_kind
def test_an_element_gives_numpy_a_snapshot(make):
    x = holding(make, ti.f32, [[1, 2]], 2)
    snapshots = [x[0].to_numpy(), np.asarray(x[0]), np.array(x[0]), np.asarray(x[0].yx)[::-1]]
    x.fill(7)
    assert [s.tolist() for s in snapshots] == [[1, 2]] * 4
    snapshots[0][0] = 0
    assert x[0].to_list() == [7, 7]


# ---- Arithmetic ----


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_elements_compute_as_pythons_integers(dtype):
    values = edge_values(dtype).tolist()
    x = holding(ti.field, dtype, np.array([[v, v] for v in values], dtype), 2)
    for i, a in enumerate(values):
        for k, b in list(enumerate(values))[i % 3 :: 3]:
            assert (x[i].dot(x[k]), x[i] @ x[k], x[i].sum()) == (2 * a * b, 2 * a * b, 2 * a)
            for apply in operator.add, operator.sub, operator.mul, lambda p, q: -abs(p) + q:
                try:
                    assert apply(x[i], x[k]).to_list() == [apply(a, b)] * 2
                except OverflowError:
                    assert max(abs(a), abs(apply(a, b))) >= 2**63
        assert x[i].norm() == pytest.approx(abs(a) * math.sqrt(2))


def test_functions_of_elements_do_not_overflow():
    pixel = holding(ti.ndarray, ti.u8, [[200, 3]], 2)[0]
    assert ti.pow(pixel, 2).to_list() == (pixel**2).to_list() == [40000, 9]
    assert ti.sqrt(pixel).to_list() == [math.sqrt(200), math.sqrt(3)]
    assert ti.max(pixel, 300).to_list() == ti.select(pixel, 300, pixel).to_list() == [300, 300]
    assert (ti.raw_div(pixel, -7).to_list(), ti.raw_mod(-pixel, 7).to_list()) == (
        [-28, 0],
        [-4, -3],
    )
    assert ((pixel << 8).to_list(), (~pixel).to_list()) == ([51200, 768], [55, 252])
    assert ((pixel > 0) + (pixel > 1)).to_list() == [2, 2]
    half = holding(ti.ndarray, ti.f16, [[60000, 60000]], 2)[0]
    assert ((half + half).to_list(), half.sum()) == ([120000, 120000], 120000)
    with pytest.raises(ZeroDivisionError):
        pixel // 0


def test_a_sum_that_is_a_number_is_not_narrowed():
    assert holding(ti.ndarray, ti.f16, [60000] * 3).sum() == 180000
    assert ti.sum(np.full(2, 2.0**127, np.float32)) == 2.0**128


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_round_is_a_kernels(dtype):
    near_half = np.nextafter(dtype(0.5), dtype(0))
    values = np.array([0.5, 1.5, 2.5, -0.5, -2.5, near_half, 2**23 + 1], dtype)
    expected = [1, 2, 3, -1, -3, 0, 2**23 + 1]

    @ti.kernel
    def constant() -> float:
        return ti.round(2.5)

    assert mapped(ti.round, values).tolist() == expected and constant() == 3
    assert ti.round(values).tolist() == ti.round(values, ti.i32).tolist() == expected
    assert (
        ti.round(ti.Vector(values)).to_list()
        == ti.round(values.tolist(), int).to_list()
        == expected
    )
    assert [ti.round(v) for v in values] == [ti.round(v) for v in values.tolist()] == expected


# ---- Equality and truth of vectors and structs ----


def test_vectors_are_equal_if_all_components_are():
    cells = holding(ti.field, ti.i32, [[1, 2], [1, 3], [1, 2]], 2)
    a, b, c = cells[0], cells[1], cells[2]
    assert [bool(t) for t in (a == b, a != b, a == c, a != c)] == [False, True, True, False]
    assert ([b, a].index(c), b in [a, c], c in {a}, b in {a}) == (1, False, True, False)
    assert repr(a == b) == "Vector([True, False])"
    assert ti.Matrix([[1, 2], [3, 4]]) != [[1, 2], [3, 5]]


def test_a_doubtful_truth_is_refused():
    a, b = ti.Vector([1, 2]), ti.Vector([2, 1])
    assert a and a > 0 and not a > 5 and not ti.Vector([0]) and ti.Vector([0, 1])
    for doubtful in a < b, ~(a == [1, 0]), ti.Vector([0, 0]):
        with raises_mentioning(ValueError, "any() or all()"):
            bool(doubtful)


def test_a_constant_is_compared_at_the_precision_of_an_element():
    single, double = (holding(ti.field, t, [[0.1, 0.2]], 2)[0] for t in (ti.f32, ti.f64))
    assert single == [0.1, 0.2] and ti.Vector([0.1, 0.2]) == single and double == [0.1, 0.2]
    assert single != double


def test_structs_are_equal_if_their_members_are():
    Inner = ti.types.struct(v=ti.math.ivec2)
    records = ti.types.struct(n=int, inner=Inner).field(3)
    records[1].inner.v.y = 1
    assert records[0] == records[2] and records[0] != records[1] and records[0] != 0
    assert not records[0] == records[1]


# ---- Special methods of structs ----


@pytest.mark.parametrize("decorate", [lambda method: method, ti.pyfunc])
def test_initialisers_run_in_python_and_in_kernels(decorate):
    @ti.dataclass
    class Body:
        mass: ti.f32
        inverse: ti.f32

        @decorate
        def __post_init__(self):
            self.inverse = 1 / self.mass

    @ti.dataclass
    class Span:
        ends: ti.math.vec2
        body: Body

        @decorate
        def __init__(self, middle, radius=1.0):
            self.ends = ti.Vector([middle - radius, middle + radius])

    def total(x):
        return Body(mass=x).inverse + Span(x).ends.y + Span(radius=x, middle=8).ends.x

    assert [total(x) for x in (2, 4)] == [9.5, 9.25]
    assert mapped(ti.func(total), np.float32([2, 4])).tolist() == [9.5, 9.25]
    assert Span(1).body.inverse == Body.field(1)[0].inverse == 0


def test_a_plain_method_assigns_an_element_in_a_kernel():
    @ti.dataclass
    class Counter:
        n: int

        def add(self, step):
            self.n += step

    counters = Counter.field(3)

    @ti.kernel
    def count():
        for i in counters:
            if i:
                counters[i].add(i + 1)

    count()
    assert counters.n.to_numpy().tolist() == [0, 2, 3]


def test_an_edited_initialiser_is_followed(project):
    project.write(
        main="""
        @ti.dataclass
        class Box:
            n: int

            @ti.func
            def __init__(self, n, extra=1):
                self.n = n * 10 + extra

        @ti.kernel
        def run(n: int) -> int:
            return Box(n).n

        def main():
            return run(2)
        """
    )
    assert project.run().result == 21
    assert project.run().counters == (1, 0, 0)
    project.edit("main", "* 10", "* 20")
    assert project.run().result == 41
    project.edit("main", "extra=1", "extra=2")
    assert project.run().result == 42


@pytest.mark.parametrize("name", ["bool", "len", "iter", "iadd", "setitem", "setattr", "new"])
def test_a_special_method_that_would_be_ignored_is_refused(name):
    base = type("Base", (), {f"__{name}__": lambda self: 0})
    with raises_mentioning(ti.KernelSyntaxError, f"__{name}__", "Child"):
        ti.dataclass(type("Child", (base,), {"__annotations__": {"n": int}}))


def test_what_dataclasses_adds_is_not_refused():
    @ti.dataclass
    @dataclasses.dataclass(frozen=True)
    class Pair:
        a: int
        b: int

    assert Pair(b=2).to_dict() == {"a": 0, "b": 2}
