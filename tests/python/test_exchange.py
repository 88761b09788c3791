"""Memory shared with other libraries, in both directions."""

import array
import copy

import numpy as np
import pytest

import emberjit as ti
from support import Ints, ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

vec3 = ti.types.vector(3, ti.i32)
MAKERS = {
    "ndarray": lambda: ti.ndarray(vec3, (4, 5)),
    "field": lambda: ti.field(vec3, (4, 5)),
    "rearranged": lambda: ti.field(vec3, (4, 5), "ji", offset=(0, -2), layout=ti.Layout.SOA),
}


@pytest.fixture(params=MAKERS.values(), ids=MAKERS)
def ours(request, native):
    made = request.param()
    made.from_numpy(ints((4, 5, 3)))
    return made


@pytest.fixture
def torch(driver_double):
    if driver_double:
        pytest.skip("PyTorch cannot start on the driver's double")
    return pytest.importorskip("torch")


class Exporter:
    """Offers an array through DLPack alone."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@ti.kernel
def double(values: Ints):
    for i in values:
        values[i] *= 2


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
@pytest.mark.x64_only("NumPy cannot view a GPU's memory")
def test_a_view_shares_memory_and_outlives_a_reset(ours, export):
    view = export(ours)
    assert np.array_equal(view, ints((4, 5, 3)))
    view[3] = 8
    assert ours[3, 1].to_list() == [8, 8, 8]
    ours.fill(6)
    ti.reset()
    assert (view == 6).all()
    with pytest.raises(RuntimeError, match="reset"):
        export(ours)


def test_copies_share_nothing(ours):
    for copied in np.array(ours), ours.to_numpy(), np.asarray(ours, np.int64):
        assert np.array_equal(copied, ours)
        assert not np.shares_memory(copied, np.asarray(ours))


@pytest.mark.x64_only("NumPy cannot view a GPU's memory")
def test_both_kinds_of_capsule(ours):
    assert '"dltensor"' in repr(ours.to_dlpack())
    assert '"dltensor_versioned"' in repr(ours.__dlpack__(max_version=(1, 0)))
    assert ours.__dlpack_device__() == (1, 0)


def test_an_ndarray_with_a_gradient():
    x = ti.Vector.ndarray(2, ti.f32, 3, needs_grad=True)
    x.grad.fill(2)
    assert copy.deepcopy(x).grad.to_numpy().tolist() == [[2, 2]] * 3
    assert not x.to_numpy().any()
    assert vec3.ndarray(3).grad is None
    with raises_mentioning(RuntimeError, "i32"):
        ti.ndarray(ti.i32, 3, needs_grad=True)


@pytest.mark.parametrize("shape", [0, (2, 0), 1.5, 2**31, None])
def test_bad_shapes_of_an_ndarray(shape):
    with raises_mentioning(ti.ArgumentError, "shape", repr(shape)):
        ti.ndarray(ti.u8, shape)


@pytest.mark.parametrize("offer", [Exporter, memoryview])
def test_a_kernel_writes_a_strided_foreign_array_in_place(offer):
    values = np.arange(6, dtype=np.int32)
    double(offer(values[1::2]))
    assert values.tolist() == [0, 2, 2, 6, 4, 10]


def test_a_kernel_takes_a_buffer():
    values = array.array("i", [1, 2])
    double(values)
    assert values.tolist() == [2, 4]
    values.append(5)  # which fails while anything holds the buffer


def test_what_a_kernel_refuses_as_an_array():
    with pytest.raises(ValueError, match="read-only"):
        double(memoryview(bytes(8)).cast("i"))
    for given in [1, 2], np.int32(1), None:
        with raises_mentioning(TypeError, "values"):
            double(given)


def test_copies_to_and_from_torch(torch, ours):
    tensor = ours.to_torch()
    assert np.array_equal(tensor.numpy(), ours)
    ours.from_torch(tensor.float().requires_grad_() * 2)
    assert np.array_equal(tensor.numpy() * 2, ours)


def test_struct_fields_to_and_from_torch(torch):
    x = ti.Struct.field({"a": ti.f32, "v": vec3}, shape=2)
    x.from_torch({"a": torch.ones(2), "v": torch.full((2, 3), 4)})
    assert {k: v.tolist() for k, v in x.to_torch().items()} == {"a": [1, 1], "v": [[4] * 3] * 2}


def test_torch_views_our_memory(torch, ours):
    for tensor in torch.from_dlpack(ours), torch.utils.dlpack.from_dlpack(ours.to_dlpack()):
        tensor += 1
    assert np.array_equal(ours, ints((4, 5, 3)) + 2)


def test_an_update_of_a_tensor_writes_the_tensor(torch, ours):
    tensor = alias = torch.ones(4, 5, 3)
    tensor += ours
    assert tensor is alias
    assert np.array_equal(alias.numpy(), ints((4, 5, 3)) + 1)
    assert torch.cat([ours, ours]).shape == (8, 5, 3)
    torch.neg(ours.to_torch(), out=ours)
    assert np.array_equal(ours, -ints((4, 5, 3)))


def test_a_kernel_writes_a_tensor_in_place(torch):
    @ti.kernel
    def number(values: ti.types.ndarray(ti.f32, 2)):
        for i, j in values:
            values[i, j] = i * 10 + j

    tensor = torch.zeros(2, 3, requires_grad=True)
    number(tensor.T)
    assert tensor.tolist() == [[0, 10, 20], [1, 11, 21]]
    for unusable in tensor.bfloat16(), tensor.to_sparse(), tensor.to("meta"):
        with pytest.raises(TypeError, match="Tensor"):
            number(unusable)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # which forward mode uses
def test_an_eager_operation_does_not_cut_a_tensors_graph(torch):
    tensor, x = torch.tensor([0.0, 1.5], requires_grad=True), ti.ndarray(ti.f32, 2)
    cuts = [ti.sin, ti.sum, lambda t: x + t, x.__imul__, lambda t: ti.select(x > 0, 1.0, 2 * t)]
    for cut in cuts:
        with raises_mentioning(RuntimeError, "requires a gradient", "detach()"):
            cut(tensor)
        cut(tensor.detach())
        with torch.no_grad():
            cut(tensor)
    with torch.autograd.forward_ad.dual_level(), raises_mentioning(RuntimeError, "gradient"):
        ti.sin(torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2)))
    assert (x < tensor).to_numpy().tolist() == [False, True]
    assert (
        ti.floor(tensor).to_numpy().tolist() == ti.cast(tensor, int).to_numpy().tolist() == [0, 1]
    )


def test_a_tensors_values_must_fit(ours, torch):
    with raises_mentioning(ti.ArgumentError, "does not fit i32"):
        ours.from_torch(torch.full((4, 5, 3), 2**32))
