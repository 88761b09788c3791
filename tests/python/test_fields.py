"""Fields and their layouts, from Python and in kernels."""

import copy
import gc
import weakref

import numpy as np
import pytest

import emberjit as ti
from support import LENGTHS, counting, floats, ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

vec2 = ti.types.vector(2, ti.i32)
mat23 = ti.types.matrix(2, 3, ti.i32)

ELEMENTS = {"scalar": ti.i32, "vector": vec2, "matrix": mat23}
LAYOUTS = {
    "plain": {},
    "soa": {"layout": ti.Layout.SOA},
    "order": {"order": "kij"},
    "offset": {"offset": (-2, 0, 7)},
    "all": {"layout": ti.Layout.SOA, "order": "jki", "offset": (5, -9, 1)},
}
SHAPE = (3, 4, 19)


@pytest.fixture(params=ELEMENTS.values(), ids=ELEMENTS)
def element(request):
    return request.param


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def layout(request):
    return request.param


def test_reflection():
    scalars = ti.field(ti.f64, 5)
    vectors = ti.Vector.field(3, ti.i8, (2, 4), name="speeds")
    matrices = ti.Matrix.field(2, 3, ti.f32, ())
    assert (type(scalars), scalars.shape, scalars.dtype) == (ti.ScalarField, (5,), ti.f64)
    assert (type(vectors), vectors.n, vectors.m, vectors.dtype) == (ti.MatrixField, 3, 1, ti.i8)
    assert (matrices.shape, matrices.n, matrices.m, matrices.ndim) == ((), 2, 3, 2)
    assert mat23.field(shape=np.int64(2)).shape == (2,)
    assert isinstance(vectors, ti.Field)
    assert "speeds" in repr(vectors)
    assert str(scalars) == str(np.zeros(5))


def test_default_types_are_fixed_when_the_field_is_made():
    ti.init(default_fp=ti.f64, default_ip=ti.i64)
    assert ti.field(float).dtype == ti.f64
    assert ti.Vector.field(2, int, 1).dtype == ti.i64
    assert ti.field(bool, 1).dtype == ti.u1


def test_layout_changes_no_value_in_python(element, layout):
    x = ti.field(element, SHAPE, **layout)
    values = ints(SHAPE + element.get_shape())
    assert not x.to_numpy().any()
    x.from_numpy(values)
    index = tuple(np.add((2, 1, 17), layout.get("offset", 0)))
    assert np.array_equal(x[index], values[2, 1, 17])
    x[index] = element(77)
    values[2, 1, 17] = 77
    assert np.array_equal(x.to_numpy(), values)
    assert x.to_numpy().flags.c_contiguous
    x.fill(4)
    assert np.array_equal(x.to_numpy(), np.full_like(values, 4))


@pytest.mark.x64_only("it looks at the layout through NumPy")
def test_order_and_soa_decide_the_strides():
    assert np.asarray(ti.field(ti.i8, (2, 3, 5), order="kij")).strides == (3, 1, 6)
    assert np.asarray(ti.Vector.field(3, ti.i8, 64)).strides == (3, 1)
    assert np.asarray(ti.Vector.field(3, ti.i8, 64, layout=ti.Layout.SOA)).strides[0] == 1


def test_an_element_is_a_live_view(layout):
    x = ti.field(mat23, SHAPE, **layout)
    index = layout.get("offset", (0, 0, 0))
    held = x[index]
    x[ti.Vector(index)][1, 2] = 6
    assert held[1, 2] == x.to_numpy()[0, 0, 0, 1, 2] == 6


def test_a_field_with_no_axes():
    x = ti.field(ti.u64, ())
    x[None] = 2**64 - 1
    assert x[None] == x.to_numpy() == 2**64 - 1


@pytest.mark.parametrize("index", [-4, 1, (0, 0), None])
def test_bad_indices_in_python(index):
    x = ti.field(ti.i32, 4, offset=-3)
    with pytest.raises(IndexError):
        x[index]


def test_copies_convert_but_do_not_broadcast():
    x, y = ti.field(ti.f32, (2, 3), order="ji"), ti.field(ti.i16, (2, 3), offset=(1, 1))
    x.from_numpy(np.arange(6).reshape(2, 3) + 0.5)
    y.copy_from(x)
    assert y.to_numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert x.to_numpy(dtype=np.float64).dtype == np.float64
    with raises_mentioning(ValueError, "(2, 3)", "(3,)"):
        x.from_numpy(np.zeros(3))
    with pytest.raises(TypeError):
        x.copy_from(np.zeros((2, 3)))


def test_a_column_has_one_axis_or_two():
    for x in ti.Matrix.field(2, 1, ti.i32, 3), ti.Vector.field(2, ti.i32, 3):
        for shape in (3, 2), (3, 2, 1):
            values = ints(shape, seed=len(shape))
            x.from_numpy(values)
            assert np.array_equal(x.to_numpy(keep_dims=len(shape) == 3), values)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"shape": 0}, ValueError),
        ({"shape": 2.5}, TypeError),
        ({"shape": (1,) * 13}, ValueError),
        ({"offset": 1}, ti.CompilationError),
        ({"order": "i"}, ti.CompilationError),
        ({"shape": 3, "offset": (1, 2)}, ti.CompilationError),
        ({"shape": (3, 3), "order": "ii"}, ti.CompilationError),
        ({"shape": (3, 3), "order": "ik"}, ti.CompilationError),
        ({"shape": 3, "layout": "rows"}, ValueError),
        ({"shape": 3, "needs_grad": True}, RuntimeError),
        ({"dtype": ti.types.vector(3), "shape": 3}, TypeError),
        ({"dtype": "f32", "shape": 3}, TypeError),
    ],
)
def test_bad_declarations(options, error):
    with pytest.raises(error):
        ti.field(**{"dtype": ti.i32} | options)


def test_what_python_cannot_do_with_a_field():
    x = ti.field(ti.i32, 3)
    with raises_mentioning(NotImplementedError, "to_numpy"):
        list(x)
    with raises_mentioning(TypeError, "copy_from"):
        copy.copy(x)
    with pytest.raises(TypeError):
        x[0:2]


@pytest.mark.x64_only("it looks at the layout through NumPy")
def test_nested_levels_multiply():
    x, y = ti.field(ti.i32), ti.Vector.field(2, ti.f32)
    outer = ti.root.dense(ti.k, 3)
    inner = outer.dense(ti.ik, (5, 2))
    inner.place(x, [y])
    assert (outer.shape, x.shape, y.shape, x.snode.shape) == ((3,), (5, 6), (5, 6), (5, 6))
    assert [x.parent(n) for n in range(5)] == [x.snode, inner, outer, ti.root, None]
    assert np.asarray(x).strides == (4, 20)
    assert str(x.snode) == "ti.root => dense [3] => dense [5, 6] => place [5, 6]"


def test_bad_placements():
    x = ti.field(ti.i32)
    with raises_mentioning(RuntimeError, "place"):
        x[0]
    with pytest.raises(ValueError, match="offset"):
        ti.root.dense(ti.ij, 2).place(x, offset=1)
    with pytest.raises(ValueError, match="axis"):
        ti.root.dense(ti.ij, (2, 2, 2))
    with pytest.raises(TypeError, match="ndarray"):
        ti.root.place(np.zeros(1))
    ti.root.place(x)
    with raises_mentioning(RuntimeError, "already"):
        ti.root.place(x)
    with raises_mentioning(ValueError, "below a field"):
        x.snode.dense(ti.i, 2)


@pytest.mark.parametrize("name", ["pointer", "bitmasked", "dynamic", "quant_array"])
def test_other_layouts_are_refused_by_name(name):
    with raises_mentioning(NotImplementedError, name):
        getattr(ti.root.dense(ti.i, 2), name)(ti.j, 4)


def test_derivatives_have_storage_of_their_own():
    x = ti.Vector.field(2, ti.f32, 3, offset=-1, needs_grad=True)
    x.grad[-1] = [1, 2]
    assert x.grad.to_numpy().tolist() == [[1, 2], [0, 0], [0, 0]]
    assert not x.to_numpy().any()
    with raises_mentioning(RuntimeError, "needs_dual"):
        x.dual.fill(0)
    assert ti.field(ti.f32, 2, needs_dual=True).dual.shape == (2,)
    assert ti.field(ti.i32, 2).grad is None


def test_lazy_grad_places_what_is_missing():
    stale = ti.field(ti.f32, 2)
    ti.init()
    x, count, early = ti.field(ti.f32), ti.field(ti.i32), ti.field(ti.f32, 2, needs_grad=True)
    ti.root.dense(ti.i, 4).place(x, count, offset=10)
    early.grad.fill(3)
    ti.root.lazy_grad()
    assert x.grad[13] == 0
    assert early.grad[0] == 3
    assert (x.dual.shape, stale.grad.shape) == (None, None)
    x.parent().lazy_dual()
    assert (x.dual.shape, early.dual.shape) == ((4,), None)


def test_a_builder_frees_its_own_fields():
    x, other, builder = ti.field(ti.i32), ti.field(ti.i32, 2), ti.FieldsBuilder()
    level = builder.dense(ti.i, 2).place(x)
    tree = builder.finalize()
    with raises_mentioning(RuntimeError, "finalized"):
        level.place(ti.field(ti.i32))
    x.fill(5)
    view = np.asarray(x)
    tree.destroy()
    with raises_mentioning(RuntimeError, "destroy"):
        x[0]
    with raises_mentioning(RuntimeError, "already"):
        tree.destroy()
    assert (view.tolist(), other[1]) == ([5, 5], 0)


def test_a_reset_frees_fields():
    x = ti.field(ti.i32, 2)
    ti.reset()
    with raises_mentioning(RuntimeError, "reset"):
        x.to_numpy()
    assert ti.field(ti.i32, 2)[1] == 0


def test_a_field_is_freed_with_its_last_reference():
    gc.disable()
    try:
        x = ti.Struct.field({"a": ti.f32}, shape=4, needs_grad=True)
        watched = [weakref.ref(part) for part in (x, x.a, x.a.grad, x.parent())]
        del x
        assert [part() for part in watched] == [None] * 4
    finally:
        gc.enable()


def test_rescale_index_in_python():
    a, b = ti.field(ti.i32, (8, 2)), ti.field(ti.i32, (2, 6))
    assert ti.rescale_index(a, b, [7, 1]).to_list() == [1, 3]


def test_layout_changes_no_value_in_a_kernel(element, layout):
    x, y = ti.field(element, SHAPE, **layout), ti.field(element, SHAPE)
    values, offset = ints(SHAPE + element.get_shape()), layout.get("offset", (0, 0, 0))
    x.from_numpy(values)

    @ti.kernel
    def shift():
        for i, j, k in x:
            y[i - offset[0], j - offset[1], k - offset[2]] = x[i, j, k]
        for index in ti.grouped(x):
            x[index] += index[0] * 100 + index[2]

    shift()
    i, _, k = (axis + start for axis, start in zip(np.indices(SHAPE), offset, strict=True))
    assert np.array_equal(y.to_numpy(), values)
    assert np.array_equal(x.to_numpy(), (values.T + (i * 100 + k).T).T)


def test_fields_on_every_target(target):
    @ti.kernel
    def sum_positive(x: ti.template(), total: ti.template()):
        for i in x:
            if x[i].x > 0:
                total[None] += x[i].y
                x[i] = -x[i]

    for length in LENGTHS[1::4]:
        x = ti.field(vec2, length, offset=-3, layout=ti.Layout.SOA)
        total, values = ti.field(ti.i32, ()), ints((length, 2))
        x.from_numpy(values)
        sum_positive(x, total)
        assert total[None] == values[values[:, 0] > 0, 1].sum()
        assert np.array_equal(x.to_numpy(), np.where(values[:, :1] > 0, -values, values))


@pytest.mark.parametrize("shape", [(), (5, 3)])
@pytest.mark.parametrize("make", [ti.field, ti.ndarray])
def test_fill_in_a_kernel(element, make, shape):
    x = make(element, shape)
    kind = ti.template() if make is ti.field else ti.types.ndarray()

    @ti.kernel
    def with_scalar(x: kind, value: ti.i32):
        x.fill(value)

    @ti.kernel
    def with_element(x: kind, value: element):
        x.fill(value)

    with_scalar(x, 9)
    assert (x.to_numpy() == 9).all()
    value = element(*range(1, element.n * element.m + 1))
    with_element(x, value)
    assert (x.to_numpy() == np.asarray(value)).all()


def test_reflection_and_gradients_in_a_kernel():
    x, coarse = ti.Matrix.field(2, 3, ti.f32, 8, needs_grad=True), ti.field(ti.i32, 2)
    x.from_numpy(floats((8, 2, 3)))

    @ti.kernel
    def use() -> ti.i32:
        for index in ti.grouped(x):
            x.grad[index] = x[index] * 2
            coarse[ti.rescale_index(x, coarse, index)] += index[0]
        return x.shape[0] * 100 + x.n * 10 + x.m

    assert use() == 823
    assert np.array_equal(x.grad.to_numpy(), x.to_numpy() * 2)
    assert coarse.to_numpy().tolist() == [6, 22]


def test_bounds_follow_the_offset_in_a_kernel():
    x = ti.field(ti.i32, 4, offset=-2)

    @ti.kernel
    def read(i: ti.i32) -> ti.i32:
        return x[i]

    assert (read(-2), read(1)) == (0, 0)
    for outside in -3, 2:
        with pytest.raises(IndexError):
            read(outside)


def test_a_kernel_follows_a_replaced_field():
    x = ti.field(ti.i32, 3)

    @ti.kernel
    def bump():
        for i in x:
            x[i] += 1

    bump()
    old, x = x, ti.field(ti.i32, 3)
    with counting() as counts:
        bump()
    assert counts["compiles"] == 0
    assert old.to_numpy().tolist() == x.to_numpy().tolist() == [1, 1, 1]
    x = ti.field(ti.i32, 5, offset=1)
    bump()
    assert x.to_numpy().tolist() == [1] * 5


def test_a_kernel_refuses_a_field_with_no_memory():
    x, builder = ti.field(ti.i32), ti.FieldsBuilder()

    @ti.kernel
    def read() -> ti.i32:
        return x[0]

    with pytest.raises((ti.CompilationError, RuntimeError), match="place"):
        read()
    builder.dense(ti.i, 1).place(x)
    assert read() == 0
    builder.finalize().destroy()
    with pytest.raises((ti.CompilationError, RuntimeError), match="freed"):
        read()


def test_compile_time_code_cannot_make_or_read_a_field():
    x = ti.field(ti.i32, 3)

    @ti.kernel
    def read() -> ti.i32:
        return x.to_numpy().sum()

    @ti.kernel
    def make():
        ti.field(ti.i32, 3)

    for kernel in read, make:
        with pytest.raises(ti.KernelSyntaxError, match="cannot"):
            kernel()


def test_a_loop_over_a_level_follows_its_shape():
    @ti.kernel
    def count_blocks(x: ti.template()) -> ti.i32:
        count = 0
        for _ in x.parent(2):
            count += 1
        return count

    for blocks in 2, 4:
        x = ti.field(ti.i32)
        ti.root.dense(ti.i, blocks).dense(ti.i, 8 // blocks).place(x)
        assert count_blocks(x) == blocks


def test_kernels_over_fields_come_from_the_cache(project):
    project.write(
        main="""
        @ti.dataclass
        class Cell:
            mass: float
            speed: ti.types.vector(2, float)

            @ti.func
            def momentum(self):
                return self.mass * self.speed.sum()

        def main(length):
            cells, total = Cell.field(shape=length), ti.field(float, ())

            @ti.kernel
            def run():
                total.fill(1)
                cells.fill(2)
                cells[0] = Cell(mass=3, speed=[1, 0])
                for i in cells:
                    total[None] += cells[i].momentum()

            run()
            return total[None]
        """
    )
    assert project.run(3).result == 20
    warm = project.run(3)
    assert (warm.result, warm.counters) == (20, (1, 0, 0))
    assert project.run(4).result == 28
    project.edit("main", "self.mass * self", "self.mass + self")
    assert project.run(3).result == 17


@pytest.mark.parametrize("layout", [ti.Layout.AOS, ti.Layout.SOA])
@pytest.mark.x64_only("it looks at the layout through NumPy")
def test_a_component_is_a_field_over_the_same_memory(layout):
    pairs = ti.Vector.field(2, ti.i32, (3, 5), order="ji", offset=(1, 0), layout=layout)
    second = pairs.get_scalar_field(1)

    @ti.kernel
    def add_second_to_first():
        for i, j in second:
            second[i, j] += j
            pairs[i, j][0] += second[i, j]

    @ti.kernel
    def address(field: ti.template(), i: ti.i32) -> ti.u64:
        return ti.get_addr(field, [i, 2])

    second.fill(10)
    add_second_to_first()
    assert pairs.to_numpy().tolist() == [[[10 + j] * 2 for j in range(5)]] * 3
    assert address(second, 2) == np.asarray(pairs)[1, 2, 1:].ctypes.data
