"""Gradients: their values, the tape's bookkeeping, and what is refused."""

import dataclasses
import inspect
import weakref

import numpy as np
import pytest

import emberjit as ti
from gradients import real, square, total
from support import AnyArray


def test_a_gradient_adds_to_inputs_and_takes_from_outputs(target):
    x, y = real(range(35)), real(np.zeros(35))
    x.grad.fill(1)
    y.grad.fill(3)
    square.grad(x, y)
    assert x.grad.to_numpy().tolist() == [1 + 6 * i for i in range(35)]
    assert not y.grad.to_numpy().any() and not y.to_numpy().any()


def test_one_array_may_be_two_arguments(native):
    @ti.kernel
    def dot(a: AnyArray, b: AnyArray, loss: AnyArray):
        for i in a:
            loss[None] += a[i] * b[i]

    x, other, loss = real([1, 2, 3]), real([5, 6, 7]), real(0)
    for second, expected in ((other, [5, 6, 7]), (x, [2, 4, 6]), (other, [5, 6, 7])):
        with ti.ad.Tape(loss):
            dot(x, second, loss)
        assert x.grad.to_numpy().tolist() == expected


def test_an_input_may_be_the_output_too(native):
    @ti.kernel
    def step(t: ti.i32, x: AnyArray, y: AnyArray):
        for i in range(2):
            y[t + 1, i] = x[t, i] ** 2
            y[t + 2, i] = x[t, i] ** 3

    x = real([[2, 3], [0, 0], [0, 0]])
    with ti.ad.Tape() as tape:
        step(0, x, x)
    x.grad.from_numpy(np.array([[0, 0], [1, 1], [1, 1]]))
    tape.grad()
    assert x.grad.to_numpy()[0].tolist() == [16, 33]


def test_a_loop_of_any_length_needs_no_stack_size(target):
    @ti.kernel
    def iterate(x: AnyArray, steps: AnyArray, loss: AnyArray):
        for i in x:
            value, done = x[i], 0
            while done < steps[i]:
                value += 0.001 * ti.sin(value)
                done += 1
            loss[None] += value

    steps = np.array([0, 1, 15, 16, 17, 255, 256, 257, 700], np.int32)
    x, loss = real(np.linspace(0.1, 2, len(steps))), real(0)
    with ti.ad.Tape(loss):
        iterate(x, steps, loss)
    value, slope = x.to_numpy(), np.ones(len(steps))
    for step in range(steps.max()):
        slope *= 1 + (step < steps) * 0.001 * np.cos(value)
        value += (step < steps) * 0.001 * np.sin(value)
    np.testing.assert_allclose(x.grad.to_numpy(), slope, rtol=1e-11)


@pytest.mark.x64_only
@pytest.mark.parametrize("counter", [ti.i32, ti.i64])
def test_a_million_iterations(native, counter):
    @ti.kernel
    def power(x: AnyArray, n: counter, loss: AnyArray):
        for _ in range(1):
            product = ti.f64(1.0)
            for _k in range(n):
                product *= x[None]
            loss[None] = product

    x, loss, n = real(1 + 1e-6), real(0), 1_100_003
    with ti.ad.Tape(loss):
        power(x, n, loss)
    assert x.grad[None] == pytest.approx(n * x[None] ** (n - 1), rel=1e-9)


@pytest.mark.parametrize("one_thread", [False, True])
def test_a_recurrence_through_an_array_is_reversed_in_order(target, one_thread):
    if one_thread:
        target(cpu_max_num_threads=1)
    is_ordered = not one_thread or ti.cfg.arch == ti.cuda

    @ti.kernel
    def chain(x: AnyArray, loss: AnyArray):
        ti.loop_config(serialize=is_ordered)
        for i, j in ti.ndrange(2, 3):
            x[3 * i + j + 1] = x[3 * i + j] ** 2
        loss[None] = x[6]

    x, loss = real([1.01] + [0] * 6), real(0)
    with ti.ad.Tape(loss):
        chain(x, loss)
    np.testing.assert_allclose(x.grad.to_numpy(), [64 * 1.01**63] + [0] * 6)


def test_a_store_that_iterations_repeat_counts_once(target):
    @ti.kernel
    def repeat(x: AnyArray, y: AnyArray):
        for i, _ in ti.ndrange(x.shape[0], 40):
            y[i] = 3 * x[i]

    x, y = real([1, 2]), real([0, 0])
    y.grad.fill(1)
    repeat.grad(x, y)
    assert x.grad.to_numpy().tolist() == [3, 3]


def test_an_early_return_may_skip_a_parallel_loop(native):
    @ti.kernel
    def maybe(x: AnyArray, loss: AnyArray, skip: ti.i32):
        if skip:
            return
        for i in x:
            loss[None] += x[i] ** 3

    x, loss = real([1, 2]), real(0)
    for skip, expected in ((0, [3, 12]), (1, [0, 0])):
        with ti.ad.Tape(loss):
            maybe(x, loss, skip)
        assert x.grad.to_numpy().tolist() == expected


@ti.func
def through_svd(A):
    U, S, V = ti.svd(A)
    return U @ S @ V.transpose() + ti.polar_decompose(A)[0] * S.determinant()


@ti.func
def through_factors(A):
    U, S, V = ti.svd(A)
    values, vectors = ti.sym_eig(A + A.transpose())
    return U * U + S + V * V * V * V + vectors * vectors * values[0] + A.inverse()


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize(
    "function, kind",
    [(through_svd, "identity"), (through_factors, "diagonal"), (through_factors, "random")],
)
def test_decompositions_have_exact_derivatives(native, n, function, kind):
    generator = np.random.default_rng(n)
    weights = ti.Matrix(generator.normal(size=(n, n)).tolist())
    A = ti.Matrix.field(n, n, ti.f64, (), needs_grad=True)
    loss = ti.field(ti.f64, (), needs_grad=True)
    A.from_numpy(
        {
            "identity": np.eye(n),
            "diagonal": np.diag([1.0, 3, 2][:n]),
            "random": generator.normal(size=(n, n)),
        }[kind]
    )

    @ti.kernel
    def run():
        loss[None] = (function(A[None]) * weights).sum()

    with ti.ad.Tape(loss, grad_check=[A]):
        run()
    assert A.grad.to_numpy().any()


@ti.func
def logarithm_by_svd(A):
    U, S, _ = ti.svd(A)
    logs = ti.Matrix.zero(A.dtype, A.n, A.n)
    for d in ti.static(range(A.n)):
        logs[d, d] = ti.log(S[d, d])
    return U @ logs @ U.transpose()


@ti.func
def logarithm_by_eigenvalues(A):
    values, V = ti.sym_eig((A + A.transpose()) / 2)
    logs = ti.Matrix.zero(A.dtype, A.n, A.n)
    for d in ti.static(range(A.n)):
        logs[d, d] = ti.log(values[d])
    return V @ logs @ V.transpose()


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("dtype, tolerance", [(ti.f32, 2e-2), (ti.f64, 1e-6)])
@pytest.mark.parametrize("function", [logarithm_by_svd, logarithm_by_eigenvalues])
def test_a_function_of_equal_values_has_its_derivative(native, n, dtype, tolerance, function):
    A = ti.Matrix.field(n, n, dtype, (), needs_grad=True, needs_dual=True)
    loss = ti.field(dtype, (), needs_grad=True, needs_dual=True)
    weights = np.arange(1, n * n + 1).reshape(n, n) / n**2
    matrix = ti.Matrix(weights.tolist())

    @ti.kernel
    def run():
        loss[None] = (function(A[None]) * matrix).sum()

    A.from_numpy(2 * np.eye(n))
    run()
    exact, expected = loss[None], (weights + weights.T) / 4
    with ti.ad.Tape(loss):
        run()
    assert loss[None] == pytest.approx(exact, 1e-6)
    np.testing.assert_allclose(A.grad.to_numpy(), expected, atol=tolerance)
    with ti.ad.FwdMode(loss, A, seed=np.ones(n * n)):
        run()
    assert loss.dual[None] == pytest.approx(expected.sum(), abs=3 * tolerance)


def test_the_mantissa_of_frexp_has_a_derivative(native):
    @ti.kernel
    def run(x: AnyArray, loss: AnyArray):
        for i in x:
            loss[None] += ti.frexp(x[i])[0]

    x, loss = real([3, -0.2, 0]), real(0)
    with ti.ad.Tape(loss):
        run(x, loss)
    np.testing.assert_allclose(x.grad.to_numpy(), [1 / 4, 4, 1])


def test_grad_check_finds_a_wrong_gradient(native):
    x, y, loss = real([1, 2]), real([0, 0]), real(0)
    forward = ti.ad.grad_replaced(lambda: square(x, y))
    ti.ad.grad_for(forward)(lambda: x.grad.fill(2))
    with (
        pytest.raises(AssertionError, match=r"component 1 .* is 2.0, but finite differences give"),
        ti.ad.Tape(loss, grad_check=[x]),
    ):
        forward()
        total(y, loss)


def test_dataclasses_methods_and_constant_arrays(native):
    @dataclasses.dataclass
    class State:
        x: ti.types.ndarray()
        weight: ti.types.ndarray(needs_grad=False)

    class Model:
        def __init__(self):
            self.loss = ti.field(ti.f64, (), needs_grad=True)

        @ti.kernel
        def run(self, state: State):
            for i in state.x:
                self.loss[None] += state.x[i] * state.weight[i]

    model, state = Model(), State(real([1, 2]), real([3, 4]))
    model.loss.grad[None] = 1
    model.run.grad(state=state)
    assert state.x.grad.to_numpy().tolist() == [3, 4] and not state.weight.grad.to_numpy().any()
    assert inspect.ismethod(model.run) and model.run == model.run != Model().run


@pytest.mark.parametrize("dtype", [ti.f16, ti.f32])
def test_every_layout_of_a_field(target, dtype):
    planar = ti.Vector.field(2, dtype, (2, 3), layout=ti.Layout.SOA, needs_grad=True)
    shifted = ti.field(dtype, (2, 3), order="ji", offset=(1, -1), needs_grad=True)
    Pair = ti.types.struct(weight=dtype, count=ti.u8)
    pairs = Pair.field((2, 3))
    pairs.weight.parent().lazy_grad()
    loss = ti.field(ti.f32, (), needs_grad=True)

    @ti.kernel
    def run(scale: Pair):
        for i, j in planar:
            product = planar[i, j].y * shifted[i + 1, j - 1] * pairs[i, j].weight
            loss[None] += product * pairs[i, j].count * scale.weight

    values = np.arange(1.0, 7).reshape(2, 3)
    planar.fill(2)
    shifted.from_numpy(values)
    pairs.fill(3)
    with ti.ad.Tape(loss):
        run(pairs[0, 0])
    np.testing.assert_array_equal(planar.grad.to_numpy(), values[..., None] * [0, 27])
    assert (shifted.grad.to_numpy() == 54).all()
    np.testing.assert_array_equal(pairs.grad.weight.to_numpy(), 18 * values)


def test_an_array_that_gains_a_gradient_is_noticed(native):
    x, y = ti.ndarray(ti.f64, 1), real([0])
    x.fill(3)
    square.grad(x, y)
    x.grad = ti.ndarray(ti.f64, 1)
    y.grad.fill(1)
    square.grad(x, y)
    assert x.grad[0] == 6


def test_stop_grad_ends_with_its_func_and_reaches_callees(native):
    x, loss = ti.field(ti.f32, (), needs_grad=True), ti.field(ti.f32, (), needs_grad=True)

    @ti.func
    def value():
        return x[None]

    @ti.func
    def constant():
        ti.stop_grad(x)
        return value()

    @ti.kernel
    def run():
        loss[None] = constant() * value()

    x[None] = 3
    with ti.ad.Tape(loss):
        run()
    assert (loss[None], x.grad[None]) == (9, 3)


def test_a_discarded_infinity_gives_no_nan(native):
    @ti.kernel
    def run(x: AnyArray, loss: AnyArray):
        for i in x:
            loss[None] += ti.select(x[i] > 0, ti.sqrt(x[i]) + ti.log(x[i]), 0)

    x, loss = real([-1, 0, 1]), real(0)
    with ti.ad.Tape(loss):
        run(x, loss)
    assert x.grad.to_numpy().tolist() == [0, 0, 1.5]


def test_a_tape_keeps_the_values_that_each_launch_had(native):
    x, loss = real(1), real(0)
    factor, by_value = 2, ti.Vector([1.0, 0.0])

    @ti.kernel
    def run(x: AnyArray, loss: AnyArray, v: ti.math.vec2):
        loss[None] += x[None] * factor * v[0]

    with ti.ad.Tape(loss):
        run(x, loss, by_value)
        factor, by_value[0] = 10, 3
        run(x, loss, by_value)
    assert x.grad[None] == loss[None] == 32


def test_a_tape_follows_fills_copies_and_elements(native):
    x, y, z, loss = real([1, 2, 3]), real([0] * 3), real([0] * 3), real(0)
    with ti.ad.Tape(loss):
        square(x, y)
        y.fill(1)
        total(y, loss)
        square(x, y)
        y[1] = 7
        z.copy_from(y)
        total(z, loss)
    assert x.grad.to_numpy().tolist() == [2, 0, 6]


@pytest.mark.parametrize("way", ["component", "whole", "no_grad"])
def test_what_is_filled_has_no_derivative(native, way):
    x, loss = (ti.field(ti.f32, (), needs_grad=True, needs_dual=True) for _ in range(2))
    v = ti.Vector.field(2, ti.f32, (), needs_grad=True, needs_dual=True)
    part = v.get_scalar_field(1)
    fills = {"component": part.fill, "whole": v.fill, "no_grad": ti.ad.no_grad(v.fill)}

    @ti.kernel
    def add(target: ti.template(), source: ti.template()):
        target[None] += source[None]

    for scope in ti.ad.Tape(loss), ti.ad.FwdMode(loss, x):
        with scope:
            add(part, x)
            add(loss, part)
            fills[way](7)
            add(loss, part)
    assert x.grad[None] == loss.dual[None] == 1


def test_forward_mode_on_ndarrays_and_in_place(native):
    x = ti.ndarray(ti.f32, 2, needs_dual=True)
    x.from_numpy([1, 2])
    with ti.ad.FwdMode(x, x, seed=[1, 1]):
        square(x, x)
        x[0] = 3
    assert x.dual.to_numpy().tolist() == [0, 4]
    loss = ti.ndarray(ti.f32, (), needs_dual=True)
    for _ in range(2):
        with ti.ad.FwdMode(loss, x, seed=[1, 10]):
            total(x, loss)
        assert loss.dual[None] == 11


def test_forward_mode_keeps_no_array_alive(native):
    x, y = (ti.ndarray(ti.f32, 1, needs_dual=True) for _ in range(2))
    with ti.ad.FwdMode(x, x):
        square(x, y)
        watched = weakref.ref(y)
        del y
        assert watched() is None


def test_an_input_that_is_set_step_by_step_keeps_its_derivatives(native):
    @ti.kernel
    def step(t: ti.i32, control: AnyArray, loss: AnyArray):
        loss[None] += control[t] ** 2

    control, loss = (ti.ndarray(ti.f32, shape, True, True) for shape in (3, ()))
    for scope in ti.ad.Tape(loss), ti.ad.FwdMode(loss, control, seed=[1, 1, 1]):
        with scope:
            for t in range(3):
                control[t] = t + 1
                step(t, control, loss)
                assert loss[None] > 0
    assert (control.grad.to_numpy().tolist(), loss.dual[None]) == ([2, 4, 6], 12)


def test_replaced_and_skipped_gradients(native):
    class Model:
        x, loss = real([1, 2]), real(0)

        @ti.ad.grad_replaced
        def forward(self, times):
            total(self.x, self.loss)
            self.skipped()
            total(self.x, self.loss)

        @ti.ad.grad_for(forward)
        def backward(self, times):
            for _ in range(times):
                total.grad(self.x, self.loss)

        @ti.ad.no_grad
        def skipped(self):
            total(self.x, self.loss)

    model = Model()
    for _ in range(2):
        with ti.ad.Tape(model.loss):
            model.skipped()
            model.forward(times=5)
            total(model.x, model.loss)
        assert model.loss[None] == 15 and model.x.grad.to_numpy().tolist() == [6, 6]


def test_forward_mode_follows_copies_and_fills(native):
    x, y, z = (ti.field(ti.f32, 2, needs_dual=True) for _ in range(3))

    @ti.kernel
    def cube():
        for i in x:
            y[i] = x[i] ** 3

    x.from_numpy(np.array([1, 2]))
    with ti.ad.FwdMode([y, z], x, seed=[1, 10]):
        cube()
        z.copy_from(y)
        y[0] = 5
    assert (y.dual.to_numpy().tolist(), z.dual.to_numpy().tolist()) == ([0, 120], [3, 120])


# ---- What is refused ----


def test_overwriting_within_a_kernel_names_the_array_and_the_line(native):
    @ti.kernel
    def in_place(x: AnyArray, y: AnyArray):
        for i in x:
            y[i] = ti.sin(x[i])
        for i in x:
            x[i] = 0

    with pytest.raises(RuntimeError, match=r"(?s)x\[i\] = 0.*overwrites a value of `x`"):
        in_place.grad(real([1]), real([1]))


def test_branches_decide_whether_a_value_is_overwritten(native):
    @ti.kernel
    def run(x: AnyArray, y: AnyArray, reads: ti.i32, writes: ti.i32):
        for i in x:
            if i == reads:
                y[i] = x[i] ** 2
            if i == writes:
                x[i] = 0

    x, y = real([1, 2, 3]), real([0] * 3)
    y.grad.fill(1)
    run.grad(x, y, 1, 2)
    assert x.grad.to_numpy().tolist() == [0, 4, 0]
    with pytest.raises(RuntimeError, match=r"(?s)x\[i\] = 0.*overwrites a value of `x`"):
        run.grad(x, y, 1, 1)
        ti.sync()


def test_overwriting_what_no_gradient_needs_is_fine(native):
    @ti.kernel
    def triple(x: AnyArray):
        for i in x:
            x[i] = 3 * x[i]

    x, loss = real([1, 2]), real(0)
    with ti.ad.Tape(loss):
        triple(x)
        triple(x)
        total(x, loss)
    assert x.grad.to_numpy().tolist() == [9, 9]


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
@pytest.mark.parametrize("change", ["negate", "swap", "nudge", "kernel"])
def test_overwriting_between_launches_names_the_array_and_the_line(native, dtype, change):
    start = np.arange(2.0, 34)
    x, y, loss = real(start, dtype), real(start, dtype), real(0, dtype)
    with pytest.raises(RuntimeError, match=r"(?s)x\[i\] \* x\[i\].*values of `x`") as raised:
        with ti.ad.Tape(loss):
            square(x, y)
            total(y, loss)
            if change == "kernel":
                square(y, x)
            else:
                changed = {
                    "negate": -start,
                    "swap": start[::-1],
                    "nudge": start + (start == 9) / 1e5,
                }
                x.from_numpy(changed[change])
        ti.sync()
    if ti.cfg.arch != ti.cuda:  # where the error comes later
        writer = "square" if change == "kernel" else "Python code"
        assert raised.value.__notes__[0] == f"From that launch on, `x` was written by {writer}."


@pytest.mark.parametrize("dtype", [ti.f32, ti.f64])
@pytest.mark.parametrize(
    "before, after",
    [([0, 1, 0, 1, 0], [1, 0, 0, 0, 1]), *(([2] * 2**18, [x] * 2**18) for x in (0, -2, 4))],
    ids=["moved", "cleared", "negated", "doubled"],
)
def test_regular_overwrites_are_noticed(native, dtype, before, after):
    x, y, loss = real(before, dtype), real(before, dtype), real(0, dtype)
    with pytest.raises(RuntimeError, match="values of `x`"):
        with ti.ad.Tape(loss):
            square(x, y)
            x.from_numpy(after)
        ti.sync()


def test_a_while_that_overwrites_its_test_is_refused_on_a_tape(native):
    @ti.kernel
    def run(x: AnyArray, clock: AnyArray, loss: AnyArray):
        for i in x:
            value = x[i]
            while clock[i] < 1:
                value = ti.sin(value)
                clock[i] += 0.25
            loss[None] += value

    x, clock, loss = real([1]), ti.ndarray(ti.f64, 1), real(0)
    with pytest.raises(RuntimeError, match="overwrites a value of `clock`"):
        with ti.ad.Tape(loss):
            run(x, clock, loss)
            clock.fill(0)
        ti.sync()
    clock.fill(1)
    with ti.ad.Tape(loss):
        run(x, clock, loss)
    assert (loss[None], x.grad[0]) == (1, 1)


@ti.kernel
def scales_by_chance(x: AnyArray):
    x[1] = x[0] * ti.random()


@ti.kernel
def takes_a_slot(x: AnyArray):
    x[1] = ti.sin(ti.atomic_add(x[0], 1))


@ti.kernel
def keeps_the_greatest(x: AnyArray):
    ti.atomic_max(x[1], x[0])


@ti.kernel
def reads_a_gradient(x: AnyArray):
    x[1] = x.grad[0]


@ti.real_func
def halve(value: ti.f64) -> ti.f64:
    if value < 1:
        return value
    return halve(value / 2)


@ti.kernel
def recurses(x: AnyArray):
    x[1] = halve(x[0])


@pytest.mark.parametrize(
    "kernel, cause",
    [
        (scales_by_chance, "result of `random`"),
        (takes_a_slot, "`x` that this atomic overwrites"),
        (keeps_the_greatest, "atomic `max`"),
        (reads_a_gradient, "reads the derivative `x.grad`"),
        (recurses, "recurses"),
    ],
)
def test_what_has_no_gradient_is_refused_with_its_line(native, kernel, cause):
    with pytest.raises((RuntimeError, ti.CompilationError), match=rf"(?s)line \d+.*{cause}"):
        kernel.grad(real([1, 2]))


def test_a_gradient_that_was_asked_for_must_be_placed(native):
    x, loss = ti.field(ti.f32, needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    ti.root.place(x)

    @ti.kernel
    def run():
        loss[None] = 3 * (x[None] * ti.Vector([1, 5]))(1)

    with pytest.raises(RuntimeError, match="`grad` has not been placed"):
        run()
    ti.root.lazy_grad()
    with ti.ad.Tape(loss):
        run()
    assert x.grad[None] == 15


def test_a_tape_refuses_misuse(native):
    for loss, cause in ((ti.ndarray(ti.f32, ()), "no gradient"), (real([1, 2]), "one number")):
        with pytest.raises(ti.ArgumentError, match=cause), ti.ad.Tape(loss):
            pass
    with ti.ad.Tape(real(0)) as tape, pytest.raises(RuntimeError, match="not inside another"):
        ti.ad.Tape(real(0)).__enter__()
    with pytest.raises(RuntimeError, match="once"):
        tape.grad()


@pytest.mark.x64_only
def test_gradients_come_from_the_cache(native, load_module):
    source = """
        import emberjit as ti

        @ti.kernel
        def run(x: ti.types.ndarray(), loss: ti.types.ndarray()):
            loss[None] = ti.exp(x[None]) * 41
    """
    for _ in range(2):
        before = ti.cache.stats()["source_hits"]
        x, loss = real(0), real(0)
        with ti.ad.Tape(loss):
            load_module(source).run(x, loss)
        assert x.grad[None] == 41
    assert ti.cache.stats()["source_hits"] == before + 2
