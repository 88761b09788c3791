"""`ti.Tensor`, arrays whose axes are stored in another order, and views of arrays."""

import copy
import dataclasses
import itertools
import pickle

import numpy as np
import pytest

import emberjit as ti
from support import counting, floats, raises_mentioning

BACKENDS = pytest.mark.parametrize("backend", list(ti.Backend), ids=lambda backend: backend.name)
SHAPE = 3, 19, 5


def filled(values, **options):
    made = ti.tensor(ti.f32, values.shape, **options)
    made.from_numpy(values)
    return made


@ti.kernel
def add_indices(x: ti.Tensor, y: ti.Tensor):
    for i, j, k in x:
        y[i, j, k] = x[i, j, k] + 100 * i + 10 * j + k + x.shape[1]


@BACKENDS
def test_a_layout_changes_nothing_but_addresses(native, backend):
    values = floats(SHAPE).round()
    expected = values + np.tensordot([100, 10, 1], np.indices(SHAPE), 1) + SHAPE[1]
    for layout in itertools.permutations(range(3)):
        x = filled(values, backend=backend, layout=layout)
        y = ti.tensor(ti.f32, SHAPE, backend=backend, layout=layout[::-1])
        add_indices(x, y)
        assert (x.shape, x.layout) == (SHAPE, None if layout == (0, 1, 2) else layout)
        assert y[2, 18, 1] == expected[2, 18, 1]
        np.testing.assert_array_equal(y.to_numpy(), expected)
        x.copy_from(y)
        np.testing.assert_array_equal(ti.abs(x).to_numpy(), abs(expected))
        x.fill(7)
        assert (x.to_numpy() == 7).all()


@BACKENDS
@pytest.mark.x64_only("it looks at the memory")
def test_a_permuted_array_is_walked_in_the_order_of_memory(native, backend, capsys):
    @ti.kernel
    def number(x: ti.Tensor):
        count = 0
        ti.loop_config(serialize=True)
        for index in ti.grouped(x):
            x[index] = count
            count += 1

    @ti.kernel
    def double(x: ti.Tensor):
        for i, j in x:
            x[i, j] *= 2

    x = ti.tensor(ti.i32, (2, 3), backend=backend, layout=(1, 0))
    number(x)
    view = x.to_numpy(copy=False)
    assert (view.tolist(), view.strides) == ([[0, 2, 4], [1, 3, 5]], (4, 8))
    ti.init(show="plan", offline_cache=False)
    double(ti.tensor(ti.i32, (64, 64), backend=backend, layout=(1, 0)))
    plan = capsys.readouterr().out
    assert plan.count("form=contiguous") == 2, plan


@BACKENDS
def test_an_index_error_names_the_axis_of_the_program(native, backend):
    @ti.kernel
    def read(x: ti.Tensor, j: int) -> ti.f32:
        return x[0, j, 0]

    with raises_mentioning(IndexError, "index 19", "axis 1", str(SHAPE)):
        read(ti.tensor(ti.f32, SHAPE, backend=backend, layout=(1, 2, 0)), 19)


def test_one_kernel_takes_each_kind_of_array_in_turn(native):
    @dataclasses.dataclass
    class State:
        x: ti.Tensor
        weights: ti.Tensor

    @ti.func
    def weight(weights: ti.Tensor, i):
        if ti.static(weights is None):
            return 1.0
        return weights[i, 1]

    @ti.kernel
    def total(state: State) -> ti.f32:
        found = 0.0
        for i in range(state.x.shape[0]):
            found += state.x[i, 1] * weight(state.weights, i)
        return found

    values = np.arange(6, dtype=np.float32).reshape(3, 2)
    tensors = [filled(values, backend=b, layout=o) for b in ti.Backend for o in (None, (1, 0))]
    kinds = [values, *tensors, *(x._unwrap() for x in tensors[1:3])]
    for x, weights in [*zip(kinds, kinds[::-1]), (kinds[1], None), (kinds[4], None)] * 2:
        state = State(x, weights)
        assert {total(state) for _ in range(40)} == {9 if weights is None else 35}


def test_a_member_that_is_bound_again_is_followed(native):
    @ti.data_oriented
    class Holder:
        @ti.kernel
        def first(self) -> ti.f32:
            return self.x[0, 1]

    holder = Holder()
    for value, backend, layout in zip(range(4), [*ti.Backend] * 2, [None, None, (1, 0), (1, 0)]):
        holder.x = ti.tensor(ti.f32, (2, 2), backend=backend, layout=layout)
        holder.x[0, 1] = value
        assert {holder.first() for _ in range(40)} == {value}


@BACKENDS
def test_a_new_size_compiles_nothing_for_an_ndarray(native, backend):
    add_indices(*(ti.tensor(ti.f32, SHAPE, backend=backend, layout=(2, 0, 1)) for _ in "xy"))
    with counting() as counts:
        add_indices(
            *(ti.tensor(ti.f32, (4, 4, 4), backend=backend, layout=(2, 0, 1)) for _ in "xy")
        )
    assert bool(counts["compiles"] + counts["ir_hits"] + counts["source_hits"]) == (
        backend is ti.Backend.FIELD
    )


@BACKENDS
def test_a_gradient_has_the_layout_of_its_tensor(native, backend):
    @ti.kernel
    def squares(x: ti.Tensor, loss: ti.Tensor):
        for i, j in x:
            loss[None] += x[i, j] ** 2

    values = floats((3, 5))
    x = filled(values, backend=backend, layout=(1, 0), needs_grad=True)
    loss = ti.tensor(ti.f32, (), backend=backend, needs_grad=True)
    with ti.ad.Tape(loss):
        squares(x, loss)
    assert (x.grad is x.grad, x.grad.layout, x.has_grad(), x.has_dual()) == (True, (1, 0), 1, 0)
    np.testing.assert_allclose(x.grad.to_numpy(), 2 * values)


def test_a_gradient_with_another_layout_is_refused(native):
    @ti.kernel
    def square(x: ti.types.NDArray, y: ti.types.NDArray):
        for i, j in x:
            y[i, j] = x[i, j] ** 2

    x, y = ti.ndarray(ti.f32, (2, 2), layout=(1, 0)), ti.ndarray(ti.f32, (2, 2), needs_grad=True)
    x.grad = ti.ndarray(ti.f32, (2, 2))
    with raises_mentioning(ti.ArgumentError, "x.grad", "layout"):
        square.grad(x, y)


@BACKENDS
def test_copies_keep_the_layout_the_class_and_the_gradient(native, backend):
    x = ti.Vector.tensor(2, ti.f32, (3, 4), backend=backend, layout=(1, 0), needs_grad=True)
    x[2, 1], x.grad[0, 3] = [1, 2], [3, 4]
    arrays = [x, x._unwrap()] if backend is ti.Backend.NDARRAY else [x]
    for array in arrays:
        for other in pickle.loads(pickle.dumps(array)), copy.deepcopy(array):
            assert (type(other), other.layout, other.element_shape) == (type(array), (1, 0), (2,))
            assert (list(other[2, 1]), list(other.grad[0, 3])) == ([1, 2], [3, 4])


@BACKENDS
def test_fill_gives_a_first_value_but_not_to_the_gradient(native, backend):
    x = ti.Matrix.tensor(1, 2, ti.f32, 3, backend=backend, needs_grad=True, fill=[[1, 2]])
    assert (x.to_numpy().tolist(), x.grad.to_numpy().any()) == ([[[1, 2]]] * 3, False)


def test_a_field_that_is_placed_later_is_filled_then(native):
    pair = ti.types.struct(a=ti.i32, b=ti.f32)
    x, pairs = ti.field(ti.i32, fill=4), pair.field(fill=pair(1, 2.5))
    ti.root.dense(ti.i, 2).place(x, pairs)
    assert (x[1], pairs[1].a, pairs[0].b) == (4, 1, 2.5)


@BACKENDS
@pytest.mark.x64_only("NumPy has no view of a GPU's memory")
def test_a_view_shares_memory_or_is_refused(native, backend):
    x = ti.tensor(ti.i16, (2, 3), backend=backend, layout=(1, 0))
    x.to_numpy(copy=False)[1, 2] = 5
    x.to_numpy(copy=None)[0, 1] = 6
    x.to_numpy(np.int32, copy=None)[0, 0] = x.to_numpy()[0, 0] = 7
    x.to_torch(copy=False)[1, 0] = 8
    x.to_torch()[0, 0] = 9
    assert x.to_numpy().tolist() == [[0, 6, 0], [8, 0, 5]]
    with raises_mentioning(ValueError, "copy=False", "int32"):
        x.to_numpy(np.int32, copy=False)
    with raises_mentioning(ValueError, "copy=False", "meta"):
        x.to_torch("meta", copy=False)


def test_an_array_on_a_gpu_gives_numpy_only_a_copy(cuda):
    x = ti.ndarray(ti.i32, 2, fill=3)
    assert x.to_numpy(copy=None).tolist() == [3, 3]
    with raises_mentioning(ValueError, "copy=False", "GPU"):
        x.to_numpy(copy=False)


@BACKENDS
@pytest.mark.parametrize("layout", [(0,), (0, 0), (0, 2), (-1, 0), (0, 1, 2)])
def test_a_layout_must_be_a_permutation(native, backend, layout):
    with raises_mentioning(ValueError, "permutation", str(layout)):
        ti.tensor(ti.f32, (2, 2), backend=backend, layout=layout)


def test_only_a_field_or_an_ndarray_can_be_wrapped(native):
    x = ti.ndarray(ti.math.vec2, 2)
    assert (type(ti.wrap(x)), ti.wrap(x)._unwrap() is x) == (ti.VectorTensor, True)
    for wrapper, wrong in (ti.Tensor, ti.wrap(x)), (ti.wrap, np.ones(2)), (ti.MatrixTensor, x):
        with pytest.raises(TypeError):
            wrapper(wrong)
    with raises_mentioning(ValueError, "Backend.FIELD", "2"):
        ti.tensor(ti.f32, 2, backend=2)


@BACKENDS
def test_what_plain_python_reads_from_a_tensor_is_not_stale(native, backend):
    held = {}

    def length():
        return held["x"].shape[0] + 100 * held["x"].backend + 1000 * (held["x"].layout is None)

    @ti.kernel
    def read() -> int:
        return length()

    other = ti.Backend(1 - backend)
    for n, kind, layout in (
        (2, backend, None),
        (3, backend, None),
        (3, backend, (1, 0)),
        (3, other, None),
    ):
        held["x"] = ti.tensor(ti.f32, (n, 2), backend=kind, layout=layout)
        assert read() == length()
