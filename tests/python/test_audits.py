"""`kernel.grad` with no tape: it notices overwritten values and lost derivatives."""

import numpy as np
import pytest

import emberjit as ti
from gradients import real
from support import AnyArray


@pytest.fixture
def square(native):
    """A kernel whose gradient has never been called."""

    @ti.kernel
    def square(x: AnyArray, y: AnyArray):
        for i in x:
            y[i] = x[i] * x[i]

    return square


@pytest.fixture(params=["first pass", "later pass"])
def start(request, square):
    """The first pass is judged by samples, which a GPU does not take."""
    if request.param == "later pass":
        square(x := real([1]), y := real([1]))
        square.grad(x, y)
    elif ti.cfg.arch == ti.cuda:
        pytest.skip("samples are taken on the CPU alone")


@pytest.mark.parametrize("size", [2, 5000])
@pytest.mark.parametrize("writer", ["kernel", "Python"])
def test_an_overwritten_input_raises_with_its_line(square, start, size, writer):
    a, b = real(np.linspace(2, 3, size)), real(np.zeros(size))
    square(a, b)
    square(b, a) if writer == "kernel" else a.fill(7)
    before = a.to_numpy()
    with pytest.raises(RuntimeError, match=r"(?s)x\[i\] \* x\[i\].*values of `x`") as raised:
        square.grad(a, b)
    assert "no_validation" in raised.value.__notes__[0]
    np.testing.assert_array_equal(a.to_numpy(), before)


def test_one_changed_element_is_noticed_once_the_gradient_has_been_called(square):
    a, b = real(np.ones(5000)), real(np.zeros(5000))
    square(a, b)
    square.grad(a, b)
    square(a, b)
    a[1234] = 2
    with pytest.raises(RuntimeError, match="values of `x`"):
        square.grad(a, b)


def test_values_may_be_restored_from_checkpoints(square, start):
    x, y, saved = real([1.1, 1.2]), real([0, 0]), []
    for _ in range(3):
        saved.append(x.to_numpy())
        square(x, y)
        x.copy_from(y)
    x.grad.fill(1)
    for values in reversed(saved):
        x.from_numpy(values)
        y.grad.copy_from(x.grad)
        x.grad.fill(0)
        square.grad(x, y)
    np.testing.assert_allclose(x.grad.to_numpy(), 8 * saved[0] ** 7)


def test_other_rows_may_change(native):
    @ti.kernel
    def force(t: ti.i32, x: AnyArray, f: AnyArray):
        for i in range(2):
            f[t, i] = x[t, i] ** 2

    @ti.kernel
    def advance(t: ti.i32, f: AnyArray, x: AnyArray):
        for i in range(2):
            x[t + 1, i] = f[t, i]

    x, f = real([[2, 3], [0, 0], [0, 0]]), real(np.zeros((3, 2)))
    for _ in range(2):
        for t in range(2):
            force(t, x, f)
            advance(t, f, x)
        x.grad.from_numpy(np.array([[0, 0], [0, 0], [1, 1]]))
        for t in reversed(range(2)):
            advance.grad(t, f, x)
            force.grad(t, x, f)
        assert x.grad.to_numpy()[0].tolist() == [32, 108]


def slope(square, x, y):
    x.grad.fill(0)
    y.grad.fill(1)
    square.grad(x, y)
    return x.grad[0]


def test_a_gradient_may_be_repeated_or_have_no_launch(square, start):
    x, y = real([2]), real([0])
    square(x, y)
    assert [slope(square, x, y) for _ in range(3)] == [4] * 3
    other = real([3])
    assert slope(square, other, y) == 6
    square(other, y)
    assert slope(square, other, y) == 6
    other[0] = 4
    assert slope(square, other, y) == 8


def test_a_buffer_that_every_step_uses_is_not_taken_for_a_repeat(square, start):
    x, y = real([2]), real([0])
    square(x, y)
    x.copy_from(y)
    square(x, y)
    square.grad(x, y)
    with pytest.raises(RuntimeError, match="values of `x`"):
        square.grad(x, y)


def test_a_gradient_at_new_values_can_be_meant(square, start):
    x, y = real([1]), real([0])
    ti.ad.no_grad(square)(x, y)
    x[0] = 2
    assert slope(square, x, y) == 4
    square(x, y)
    x[0] = 3
    with ti.ad.no_validation():
        assert slope(square, x, y) == 6


def test_an_array_with_no_gradient_between_two_that_have_one_raises(square):
    @ti.kernel
    def both(x: AnyArray, between: AnyArray, y: AnyArray):
        between[0] = x[0]
        y[0] = between[0]

    x, between, y = real([1]), ti.ndarray(ti.f64, 1), real([0])
    with pytest.raises(ti.ad.LostGradientError, match="`between` has no `grad`"):
        both.grad(x, between, y)
    square(x, between)
    square.grad(x, between)
    square(between, y)
    square.grad(between, y)
    with pytest.raises(ti.ad.LostGradientError, match="`y` has no `grad`"):
        square.grad(x, between)


def test_values_that_are_computed_again_may_differ_by_rounding(square, start):
    values = np.linspace(1, 2, 5000, dtype=np.float32)
    x, y = real(values, ti.f32), real(values, ti.f32)
    square(x, y)
    x.from_numpy(np.nextafter(values, 3))
    assert slope(square, x, y) == pytest.approx(2)
    square(x, y)
    x.from_numpy(values * 1.002)
    with pytest.raises(RuntimeError, match="values of `x`"):
        square.grad(x, y)


def test_a_variant_with_no_gradient_is_not_lowered_at_each_launch(native, capsys):
    @ti.kernel
    def step(x: AnyArray, y: AnyArray, is_in_place: ti.template()):
        ti.static_print(is_in_place)
        y[0] = x[0] ** 2
        if ti.static(is_in_place):
            x[0] = y[0]

    x, y = real([1]), real([0])
    step(x, y, False)
    step.grad(x, y, False)
    for _ in range(3):
        step(x, y, True)
    assert capsys.readouterr().out.count("True") <= 1
