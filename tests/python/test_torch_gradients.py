"""PyTorch's autograd: tensors on tapes, torch_function, and tensors that kernels write."""

import dataclasses

import pytest

import emberjit as ti
from emberjit import _observer
from gradients import scale, square, total
from support import AnyArray

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.x64_only


def leaf(*values):
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.float64, requires_grad=True)


def test_tensors_that_require_gradients_get_them(native):
    x, loss = torch.tensor([1.0, 2.0], requires_grad=True), torch.zeros((), requires_grad=True)
    y = torch.zeros(2, requires_grad=True)
    with ti.ad.Tape(loss):
        square(x, y)
        total(y, loss)
    assert x.grad.tolist() == [2, 4]


def test_no_gradient_of_an_intermediate_outlives_its_pass(native):
    scratch = ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def spread(x: AnyArray, y: AnyArray):
        for i in x:
            scratch[None] += x[i]
        for i in x:
            y[i] += scratch[None]

    function = ti.ad.torch_function(spread, {"y": torch.zeros_like})
    y, loss = torch.zeros(2, requires_grad=True), torch.zeros((), requires_grad=True)
    for _ in range(2):
        x = torch.ones(2, requires_grad=True)
        (result := function(x).sum()).backward()
        assert x.grad.tolist() == [2, 2]
        with ti.ad.Tape(loss):
            spread(x, y)
            total(y, loss)
        assert x.grad.tolist() == [4, 4]
    with pytest.raises(RuntimeError, match="retain_graph"):
        result.backward()
    first, second = (torch.ones(2, requires_grad=True) for _ in range(2))
    (function(first) + function(second)).sum().backward()
    assert (first.grad.tolist(), second.grad.tolist()) == ([4, 4], [2, 2])


def test_a_tensor_that_autograd_cannot_see_is_refused(native):
    @dataclasses.dataclass
    class Model:
        weights: AnyArray

    @ti.kernel
    def scale(x: AnyArray, model: Model, y: AnyArray):
        for i in x:
            y[i] = model.weights[i] * x[i]

    function = ti.ad.torch_function(scale, {"y": lambda x, _: torch.zeros_like(x)})
    with pytest.raises(ti.ArgumentError, match=r"`model\.weights`"):
        function(torch.ones(2), Model(torch.ones(2, requires_grad=True)))


def test_a_kernel_as_an_autograd_function_passes_gradcheck(native):
    @ti.kernel
    def pull(x: ti.types.ndarray(ti.types.vector(2, ti.f64)), k: ti.f64, mass: AnyArray,
             force: ti.types.ndarray(ti.types.vector(2, ti.f64)), energy: AnyArray):  # fmt: skip
        for i in x:
            for j in range(x.shape[0]):
                if i != j:
                    force[i] += k * mass[j] * (x[j] - x[i]).normalized()
                    energy[None] += mass[i] / (x[j] - x[i]).norm()

    outputs = {"force": lambda x, *_: torch.zeros_like(x), "energy": lambda x, *_: x.sum()}
    function = ti.ad.torch_function(pull, outputs)
    torch.manual_seed(0)
    x = torch.randn(2, 5, dtype=torch.float64, requires_grad=True)
    mass = torch.rand(5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x, mass: function(x.T, 2.0, mass * 2), (x, mass))

    force, _ = function(x.T, 2.0, mass)
    mass.detach().add_(1)
    with pytest.raises(RuntimeError, match="values of `mass`"):
        force.sum().backward()
    with pytest.raises(ti.ArgumentError, match="writes `energy`"):
        ti.ad.torch_function(pull, {"force": outputs["force"]})(x.T, 2.0, mass, x.sum())


def test_a_tape_takes_a_gradient_on_through_slices_and_operations(native):
    weights, loss = leaf(1, 2, 3), zeros()
    hidden, y = 2 * weights, zeros(3)
    with ti.ad.Tape(loss):
        square(hidden, y)
        total(y, loss)
        total(weights[1:], loss)
        total(hidden * 10, loss)
    assert weights.grad.tolist() == [28, 37, 45]


@pytest.mark.parametrize(
    "between",
    [
        lambda y: 2 * y,
        lambda y: y[1:],
        lambda y: (y + 1).exp(),
        torch.no_grad()(lambda y: y.mul_(2)),
    ],
    ids=["operation", "slice", "chain", "in place"],
)
@pytest.mark.parametrize("is_leaf", [True, False])
def test_pytorch_cannot_come_between_two_kernels_of_a_tape(native, between, is_leaf):
    x, y, loss = leaf(1, 2), zeros(2) if is_leaf else zeros(2) * 1, zeros()
    with pytest.raises(ti.ad.LostGradientError, match="`x` of kernel `total`"), ti.ad.Tape(loss):
        square(x, y)
        total(between(y), loss)


def test_rows_of_one_tensor_are_not_passed_from_kernel_to_kernel(native):
    rows, loss = zeros(3, 2), zeros()
    with pytest.raises(ti.ad.LostGradientError), ti.ad.Tape(loss):
        square(leaf(1, 2), rows[0])
        total(rows[0], loss)


WRITES = {
    "kernel": lambda x: scale(x, x, 2),
    "operation": lambda x: ti.max(x, 5, out=x),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("is_tensor", [True, False])
def test_autograd_learns_that_what_it_saved_was_written(native, write, is_tensor):
    state = torch.ones(2, dtype=torch.float64) if is_tensor else ti.ndarray(ti.f64, 2)
    weights = leaf(1, 2)
    (weights * state).sum().backward()
    score = (weights * state).sum()
    WRITES[write](state)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        score.backward()
    del score


def test_nothing_is_watched_once_autograd_lets_go_of_an_ndarray(native):
    (leaf(1, 2) * ti.ndarray(ti.f64, 2)).sum().backward()
    kept = torch.flatten(ti.ndarray(ti.f64, 2))
    assert not _observer.watchers


def test_a_kernel_does_not_write_what_pytorch_computed(native):
    action = 2 * leaf(1, 2)
    with pytest.raises(ti.ArgumentError, match="`y` is written"):
        scale(action, action, 10)
    assert action.tolist() == [2, 4]
    scale(action, action.detach(), 10)
    assert action.tolist() == [20, 40]


def test_only_a_tensor_that_a_kernel_writes_gets_a_grad(native):
    x, y = leaf(1, 2), zeros(2)
    with torch.no_grad():
        square(x, y)
    assert x.grad is None and y.grad is None
    square(x, y)
    assert x.grad is None and y.grad.tolist() == [0, 0]


def test_a_function_written_by_hand_may_use_the_seed_that_it_is_given(native):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            square(x, y := torch.zeros_like(x))
            return y

        @staticmethod
        def backward(context, seed):
            x, y = context.saved_tensors[0].detach().requires_grad_(), zeros(40)
            y.grad = seed
            square.grad(x, y)
            return x.grad

    x = leaf(*range(40))
    Square.apply(x).sum().backward()  # whose seed has a stride of 0
    assert x.grad.tolist() == [2 * i for i in range(40)]
    x.grad = None
    ((Square.apply(x) + Square.apply(x)) * 3).sum().backward()  # which share one seed
    assert x.grad.tolist() == [12 * i for i in range(40)]


@pytest.fixture
def cart(native):
    """A position, and a function that pushes it and gives it."""
    position = ti.field(ti.f64, 1, needs_grad=True, name="position")

    @ti.kernel
    def push(force: AnyArray, seen: AnyArray):
        position[0] += force[0]
        seen[0] = position[0]

    yield position, ti.ad.torch_function(push, {"seen": torch.zeros_like})
    ti.stop_grad(position)
    assert not _observer.watchers


def test_state_carries_a_gradient_past_outputs_that_are_not_used(cart):
    _, step = cart
    force = leaf(1)
    for _ in range(2):  # a backward pass ends the chain
        force.grad = None
        for _ in range(3):
            step(force)
        step(torch.ones(1, dtype=torch.float64)).backward()
        assert force.grad.item() == 3


@pytest.mark.parametrize("way", ["fill", "copy", "kernel"])
def test_a_reset_ends_what_state_carries(cart, way):
    position, step = cart

    @ti.kernel
    def clear():
        position[0] = 0

    resets = {
        "fill": lambda: position.fill(0),
        "copy": lambda: position.from_numpy([5]),
        "kernel": lambda: (clear(), ti.stop_grad(position)),
    }
    force, score = leaf(1), 0
    for _ in range(3):
        resets[way]()
        step(force)
        score = score + step(force)
    score.backward()
    assert force.grad.item() == 6


@pytest.mark.parametrize("way", ["element", "round trip", "kernel"])
def test_any_other_change_to_state_is_refused(cart, way):
    position, step = cart

    @ti.kernel
    def damp():
        position[0] *= 0.5

    changes = {
        "element": lambda: position.__setitem__(0, position[0] / 2),
        "round trip": lambda: position.from_numpy(position.to_numpy() / 2),
        "kernel": damp,
    }
    step(leaf(1))
    changes[way]()
    with pytest.raises(ti.ad.LostGradientError, match="writes `position`"):
        step(leaf(1))


def test_a_function_needs_a_gradient_for_its_scratch_array(native):
    scratch = ti.field(ti.f64, 2)

    @ti.kernel
    def run(x: AnyArray, y: AnyArray):
        for i in x:
            scratch[i] = 2 * x[i]
        for i in x:
            y[i] = scratch[1 - i]

    function = ti.ad.torch_function(run, {"y": torch.zeros_like})
    with pytest.raises(ti.ad.LostGradientError, match=r"(?s)`scratch` has no `grad`.*2 \* x"):
        function(leaf(1, 2))
    with torch.no_grad():
        assert function(leaf(1, 2)).tolist() == [4, 2]
    assert function(leaf(1, 2).detach()).tolist() == [4, 2]


def test_a_second_derivative_is_refused_and_a_first_is_not(native):
    function, x = ti.ad.torch_function(square, {"y": torch.zeros_like}), leaf(1, 2)
    (slope,) = torch.autograd.grad(function(x).sum(), x, create_graph=True)
    assert slope.tolist() == [2, 4]
    for second in (
        lambda: (slope.sum() + x.sum()).backward(),
        lambda: torch.autograd.functional.hessian(lambda x: function(x).sum(), x),
        lambda: torch.autograd.functional.jvp(function, x, torch.ones_like(x)),
    ):
        with pytest.raises(RuntimeError, match="no second derivative"):
            second()


def test_code_for_a_constant_tensor_does_not_serve_an_ndarray(native):
    x, loss = (ti.ndarray(ti.f64, shape, True, True) for shape in (1, ()))
    for scope in ti.ad.Tape(loss), ti.ad.FwdMode(loss, x):
        with scope:
            total(torch.ones(1, dtype=torch.float64), loss)
            total(x, loss)
    assert x.grad[0] == loss.dual[None] == 1


@pytest.mark.parametrize("way", ["copy", "item", "NumPy"])
def test_a_value_cannot_come_back_by_way_of_pytorch(native, way):
    x, y, loss = leaf(1, 2), zeros(2), zeros()
    ours = ti.ndarray(ti.f64, 2, needs_grad=True)
    ways = {
        "copy": lambda: total(ours.to_torch() * x, loss),
        "item": lambda: (scale(x, ours, y.sum().item()), total(ours, loss)),
        "NumPy": lambda: total(y.detach().numpy() * 2, loss),
    }
    with pytest.raises(ti.ad.LostGradientError), ti.ad.Tape(loss):
        square(x, y)
        square(x, ours)
        ways[way]()


def test_a_field_is_a_parameter_even_if_no_tensor_is(native):
    weight = ti.field(ti.f64, (), needs_grad=True)

    @ti.kernel
    def layer(x: AnyArray, y: AnyArray):
        y[0] = weight[None] * x[0]

    ti.ad.torch_function(layer, {"y": torch.zeros_like})(leaf(4).detach()).backward()
    assert weight.grad[None] == 4


def test_a_backward_pass_ends_the_chain_whichever_output_it_starts_from(cart):
    position, step = cart
    picture = ti.ndarray(ti.f64, 1)

    @ti.kernel
    def draw(picture: AnyArray):
        picture[0] = position[0]

    for _ in range(2):
        first = step(leaf(1))
        step(leaf(1))
        draw(picture)
        first.backward()
        assert not _observer.watchers
