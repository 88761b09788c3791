"""Arrays that emberjit allocates, as seen from Python and from kernels."""

import copy

import numpy as np
import pytest

import emberjit as ti
from support import NUMBER_TYPES, Ints, ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

ELEMENT_SHAPES = [(), (3,), (2, 3)]
each_element_shape = pytest.mark.parametrize("element_shape", ELEMENT_SHAPES, ids=str)


def allocate(shape, element_shape=()):
    make = (ti.ndarray, ti.Vector.ndarray, ti.Matrix.ndarray)[len(element_shape)]
    return make(*element_shape, ti.i32, shape)


def holding(values, element_shape=()):
    array = allocate(values.shape[: values.ndim - len(element_shape)], element_shape)
    array.from_numpy(values)
    return array


@pytest.mark.parametrize(("name", "numpy_type"), [*NUMBER_TYPES.items(), ("u1", np.bool_)])
def test_every_type_is_stored_and_read_back(name, numpy_type):
    array = ti.ndarray(getattr(ti, name), 3)
    array[1] = 1
    assert array.dtype == getattr(ti, name)
    assert array.to_numpy().dtype == numpy_type
    assert array.to_numpy().tolist() == [array[0], array[1], array[2]] == [0, 1, 0]


def test_int_and_float_mean_the_default_types():
    ti.init(arch=ti.cpu, default_fp=ti.f64)
    assert (ti.ndarray(int, 1).dtype, ti.ndarray(float, 1).dtype) == (ti.i32, ti.f64)


@each_element_shape
def test_an_array_reports_its_layout(element_shape):
    array = allocate((4, 5), element_shape)
    assert (array.shape, array.element_shape, array.dtype) == ((4, 5), element_shape, ti.i32)
    assert array.to_numpy().shape == (4, 5, *element_shape)
    assert array.get_type().shape == (4, 5)


def test_a_vector_or_matrix_type_can_be_the_dtype():
    assert ti.ndarray(ti.types.vector(3, ti.f32), 2).to_numpy().shape == (2, 3)
    assert ti.ndarray(ti.types.matrix(3, 4, ti.f32), 2).element_shape == (3, 4)


def test_an_array_starts_zeroed_even_in_recycled_memory():
    for _ in range(3):
        array = allocate(1000)
        assert not array.to_numpy().any()
        array.fill(-1)
        del array


def test_an_array_with_no_axes_is_indexed_by_none():
    array = ti.ndarray(ti.f64, ())
    array[None] = 0.1
    assert (array.shape, array[None], array.to_numpy().shape) == ((), 0.1, ())


def test_a_vector_or_matrix_element_is_a_live_view():
    vectors, matrices = allocate(2, (3,)), allocate(2, (2, 2))
    vectors[0] = [1, 2, 3]
    vectors[1] = ti.Vector([4, 5, 6])
    vectors[1][2] = 9
    matrices[0] = [[1, 2], [3, 4]]
    matrices[1][1, 0] = matrices[0][0, 1]
    assert vectors.to_numpy().tolist() == [[1, 2, 3], [4, 5, 9]]
    assert matrices.to_numpy().tolist() == [[[1, 2], [3, 4]], [[0, 0], [2, 0]]]


@pytest.mark.parametrize("index", [(2, 0), (0, 3), (0, 2**40), (0, 0, 0)], ids=str)
def test_a_host_index_out_of_range_raises(index):
    array = allocate((2, 3))
    with pytest.raises(IndexError):
        array[index] = 1
    with pytest.raises(IndexError):
        array[index]
    assert not array.to_numpy().any()


@each_element_shape
def test_fill_sets_every_component(element_shape):
    array = allocate((4, 5), element_shape)
    array.fill(-7)
    assert (array.to_numpy() == -7).all()


def test_fill_takes_a_whole_element():
    array = allocate(2, (3,))
    array.fill(ti.Vector([1, 2, 3]))
    assert array.to_numpy().tolist() == [[1, 2, 3]] * 2


def test_fill_keeps_all_64_bits():
    wide, precise = ti.ndarray(ti.i64, 2), ti.ndarray(ti.f64, 2)
    wide.fill(2**62 + 1)
    precise.fill(0.1)
    assert (wide[1], precise[1]) == (2**62 + 1, 0.1)


@each_element_shape
def test_to_numpy_and_from_numpy_copy(element_shape):
    values = ints((4, 5, *element_shape))
    array = holding(values, element_shape)
    values[:] = 0
    array.to_numpy()[:] = 0
    np.testing.assert_array_equal(array.to_numpy(), ints(values.shape))


def test_from_numpy_converts_type_and_layout():
    values = ints((5, 8)).astype(np.float64).T[::2]
    np.testing.assert_array_equal(holding(values).to_numpy(), values)


@pytest.mark.parametrize("shape", [(5, 4), (20,), (5,), (4, 5, 1)], ids=str)
def test_from_numpy_refuses_another_shape(shape):
    with pytest.raises(ValueError, match="shape"):
        allocate((4, 5)).from_numpy(ints(shape))


@each_element_shape
def test_copy_from_and_deepcopy_share_nothing(element_shape):
    values = ints((4, *element_shape))
    original, copied = holding(values, element_shape), allocate(4, element_shape)
    copied.copy_from(original)
    cloned = copy.deepcopy(original)
    original.fill(0)
    for array in (copied, cloned):
        assert (type(array), array.element_shape) == (type(original), element_shape)
        np.testing.assert_array_equal(array.to_numpy(), values)


def test_copy_from_refuses_another_shape():
    with pytest.raises((ValueError, AssertionError)):
        allocate(4).copy_from(allocate(5))


@pytest.mark.parametrize("shape", [-1, (2, -3), 2**31, (2**30,) * 3, (1,) * 13, 2.5], ids=str)
def test_an_impossible_shape_raises(shape):
    with pytest.raises((ValueError, TypeError, RuntimeError, MemoryError)):
        allocate(shape)


def test_kernels_and_the_host_see_each_others_writes():
    @ti.kernel
    def transform(matrices: ti.types.ndarray(ndim=1), vectors: ti.types.ndarray(ndim=1)):
        for i in vectors:
            vectors[i] = matrices[i] @ vectors[i]

    m, v = ints((19, 3, 3)), ints((19, 3))
    vectors = holding(v, (3,))
    transform(holding(m, (3, 3)), vectors)
    np.testing.assert_array_equal(vectors.to_numpy(), np.einsum("ijk,ik->ij", m, v))


@ti.kernel
def first(values: Ints) -> ti.i32:
    return values[0]


def test_a_vector_array_is_not_an_array_of_scalars():
    with pytest.raises(ti.ArgumentError, match="values"):
        first(allocate(4, (3,)))


@pytest.mark.parametrize(
    "use",
    [first, lambda a: a[0], lambda a: a.fill(1), lambda a: a.to_numpy(), copy.deepcopy],
    ids=["launch", "index", "fill", "to_numpy", "deepcopy"],
)
def test_an_array_from_before_a_reset_raises_when_used(use):
    array = allocate(4)
    first(array)
    ti.init(arch=ti.cpu)
    assert array.shape is None
    with pytest.raises(RuntimeError):
        use(array)
    assert first(holding(np.int32([7]))) == 7


def test_from_numpy_names_what_numpy_cannot_read(native):
    class Foreign:
        pass

    with raises_mentioning(TypeError, "NumPy cannot read a Foreign", "ti.cast"):
        ti.ndarray(ti.f32, 3).from_numpy(Foreign())


def test_every_attribute_that_dir_names_can_be_read(native):
    vector, pair = ti.types.vector(2, ti.f32), ti.types.struct(a=ti.i32, b=ti.f32)
    arrays = [make(kind, 3) for make in (ti.ndarray, ti.field) for kind in (ti.f32, vector)]
    for thing in *arrays, pair.field(shape=2), pair(), pair, vector(0), vector, ti.f32:
        assert [name for name in dir(thing) if not hasattr(thing, name)] == []
