"""Every way from one kernel to another is followed by a tape, or raises with its line."""

import copy
import json
import math
import pickle
import statistics
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import emberjit as ti
from emberjit.ad import LostGradientError
from gradients import scale, square, total
from support import AnyArray

STEP = 0.25


class Model:
    """`measure` adds up y, and each test finds its own way from x to y."""

    def __init__(self, scope):
        self.x, self.y = (ti.ndarray(ti.f64, 2, True, True) for _ in range(2))
        self.loss, self.plain = ti.ndarray(ti.f64, (), True, True), ti.ndarray(ti.f64, 2)
        self.ones = ti.ndarray(ti.f64, 2)
        self.x.from_numpy([1, 2])
        self.ones.fill(1)
        self.is_tape = scope == "tape"

    def scope(self, **options):
        if self.is_tape:
            return ti.ad.Tape(self.loss, **options)
        return ti.ad.FwdMode(self.loss, self.x, seed=[1, 10])

    def measure(self):
        total(self.y, self.loss)

    def derivative(self):
        """Along (1, 10)."""
        return self.x.grad.to_numpy() @ [1, 10] if self.is_tape else self.loss.dual[None]


@pytest.fixture(params=["tape", "forward"])
def model(request, native):
    return Model(request.param)


@ti.kernel
def first(x: AnyArray) -> ti.f64:
    return 3 * x[0]


@ti.kernel
def both(x: AnyArray) -> ti.types.vector(2, ti.f64):
    return ti.Vector([x[0], x[1]])


@ti.kernel
def by_way_of(x: AnyArray, between: AnyArray, y: AnyArray):
    for i in x:
        between[i] = 2 * x[i]
    for i in x:
        y[i] = between[i]


@ti.kernel
def spread(y: AnyArray, values: ti.types.vector(2, ti.f64)):
    for i in y:
        y[i] = values[i]


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def through_a_buffer(m):
    buffer = np.zeros(2)
    buffer[:] = m.x.to_numpy()
    m.y.from_numpy(buffer)


def through_numpy_memory(m):
    square(m.x, between := np.zeros(2))
    scale(np.sin(between), m.y, 1)


@ti.kernel
def fill_with_template(y: AnyArray, value: ti.template()):
    for i in y:
        y[i] = value


@ti.kernel
def fill_with_member(y: AnyArray, owner: ti.template()):
    for i in y:
        y[i] = owner.captured


def through_a_member(m, convert):
    m.captured = convert(m.x[0])
    fill_with_member(m.y, m)


CUTS = {
    "template": lambda m: fill_with_template(m.y, m.x[0]),
    "captured": lambda m: through_a_member(m, abs),
    "captured float": lambda m: through_a_member(m, math.sqrt),
    "plain array": lambda m: (square(m.x, m.plain), scale(m.plain, m.y, 1)),
    "plain array in one kernel": lambda m: by_way_of(m.x, m.plain, m.y),
    "copy to a plain array": lambda m: (m.plain.copy_from(m.x), m.y.copy_from(m.plain)),
    "operation on a plain array": lambda m: (square(m.x, m.plain), scale(m.plain + 1, m.y, 1)),
    "sum of a plain array": lambda m: (square(m.x, m.plain), m.y.fill(m.plain.sum())),
    "NumPy's array": through_numpy_memory,
    "result": lambda m: m.y.__setitem__(0, first(m.x)),
    "vector result": lambda m: spread(m.y, both(m.x)),
    "argument": lambda m: scale(m.ones, m.y, m.x[0]),
    "arithmetic": lambda m: scale(m.ones, m.y, 1 - abs(m.x[0]) ** 2 / 3),
    "list": lambda m: spread(m.y, [0.0, m.x[1]]),
    "vector": lambda m: spread(m.y, ti.Vector([0.0, m.x[1]])),
    "float": lambda m: m.y.fill(2 * float(m.x[0])),
    "math": lambda m: m.y.fill(math.sin(m.x[0])),
    "ufunc": lambda m: m.y.fill(np.sin(m.x[0])),
    "pickle": lambda m: m.y.fill(pickle.loads(pickle.dumps(m.x[0]))),
    "round trip": lambda m: m.y.from_numpy(2 * m.x.to_numpy()),
    "converted round trip": lambda m: m.y.from_numpy(m.x.to_numpy().astype(np.float32)),
    "reused buffer": through_a_buffer,
    "number from NumPy": lambda m: m.y.fill(m.x.to_numpy().sum().item()),
    "deepcopy": lambda m: square(copy.deepcopy(m.x), m.y),
    "view": lambda m: square(np.asarray(m.x), m.y),
    "sort": lambda m: (square(m.x, m.y), ti.algorithms.parallel_sort(m.y)),
    "thread": lambda m: on_another_thread(square, m.x, m.y),
    "result on a thread": lambda m: m.y.fill(on_another_thread(first, m.x)),
    "fill on a thread": lambda m: (square(m.x, m.y), on_another_thread(m.y.fill, 0)),
}


@pytest.mark.parametrize("cut", CUTS)
def test_a_cut_that_reaches_the_loss_raises_with_its_line(model, cut):
    with pytest.raises(LostGradientError, match=r"(?s)derivative is lost.*line \d+"):
        with model.scope():
            CUTS[cut](model)
            model.measure()


@pytest.mark.parametrize("cut", CUTS)
def test_a_cut_that_leads_elsewhere_is_harmless(native, cut):
    model = Model("tape")
    with model.scope():
        total(model.x, model.loss)
        CUTS[cut](model)
    assert model.derivative() == 11


def test_an_output_that_is_seeded_by_hand_must_have_no_cut(native):
    model = Model("tape")
    with ti.ad.Tape() as tape:
        CUTS["plain array"](model)
    model.y.grad.fill(1)
    with pytest.raises(LostGradientError):
        tape.grad()


def test_the_error_names_the_array_the_line_and_the_remedy(native):
    x, y = ti.field(ti.f32, (), needs_grad=True), ti.field(ti.f32, (), needs_grad=True)
    force = ti.field(ti.f32, ())

    @ti.kernel
    def drive():
        force[None] = 0
        force[None] += 3 * x[None]

    @ti.kernel
    def advance():
        y[None] = force[None]

    with pytest.raises(LostGradientError) as raised, ti.ad.Tape(y):
        drive()
        advance()
    for part in "`force` has no `grad`", "+= 3 * x[None]", "needs_grad=True", "ti.stop_grad(force)":
        assert part in str(raised.value)


def test_what_has_no_derivative_is_no_cut(model):
    @ti.kernel
    def run(x: AnyArray, signs: AnyArray, cells: AnyArray, old: AnyArray, y: AnyArray):
        for i in x:
            signs[i] = 1.0 if x[i] > 0 else -1.0
            cells[i] = int(x[i])
        for i in x:
            y[i] = (signs[i] + cells[i]) * x[i] + old[i]
            old[i] = x[i]

    signs, cells = ti.ndarray(ti.f64, 2), ti.ndarray(ti.i32, 2)
    with model.scope():
        run(model.x, signs, cells, model.plain, model.y)
        model.measure()
    assert model.derivative() == 32


@ti.kernel
def copy_stopped(x: AnyArray, y: AnyArray):
    ti.stop_grad(x)
    for i in x:
        y[i] = x[i]


@ti.kernel
def copy_constant(x: ti.types.ndarray(needs_grad=False), y: AnyArray):
    for i in x:
        y[i] = x[i]


MEANT = {
    "in the reader": lambda m: (square(m.x, m.plain), copy_stopped(m.plain, m.y)),
    "in the writer": lambda m: (copy_stopped(m.x, m.plain), square(m.plain, m.y)),
    "by annotation": lambda m: (square(m.x, m.plain), copy_constant(m.plain, m.y)),
    "of an array": lambda m: by_way_of(m.x, ti.stop_grad(m.plain), m.y),
    "of a number": lambda m: m.y.fill(2 * ti.stop_grad(m.x[0])),
    "after math": lambda m: m.y.fill(ti.stop_grad(math.sin(m.x[0]))),
    "of NumPy's array": lambda m: m.y.from_numpy(ti.stop_grad(2 * m.x.to_numpy())),
    "of a vector": lambda m: spread(m.y, ti.stop_grad(both(m.x))),
    "of a copy": lambda m: m.y.fill(2 * ti.stop_grad(m.x.to_numpy())[0]),
    "of a component": lambda m: m.y.fill(ti.stop_grad(both(m.x)).x),
    "no_grad read": lambda m: m.y.from_numpy(2 * ti.ad.no_grad(m.x.to_numpy)()),
    "no_grad write": ti.ad.no_grad(lambda m: m.y.from_numpy(m.x.to_numpy())),
    "no_grad kernel": lambda m: (square(m.x, m.y), ti.ad.no_grad(square)(m.ones, m.y)),
    "refilled": lambda m: (square(m.x, m.plain), m.plain.fill(1), square(m.plain, m.y)),
}


@pytest.mark.parametrize("way", MEANT)
def test_a_cut_that_is_meant_makes_a_constant(model, way):
    with model.scope():
        MEANT[way](model)
        model.measure()
        total(model.x, model.loss)
    assert model.derivative() == 11


def test_logging_does_not_stop_inputs_that_vary(model, capsys):
    history, time, random = [], 0.0, np.random.default_rng(0)
    with model.scope():
        for _ in range(2):
            time += 0.5
            model.plain.from_numpy(random.random(2))
            total(model.plain, model.loss)
            scale(model.x, model.y, time)
            model.measure()
            print(f"{model.loss[None]:.1f}", model.y, round(first(model.y), 2))
            if not math.isnan(model.y[0]) and math.floor(model.y[0]) >= 0:
                print("%.1f" % model.y[0])  # noqa: UP031
                history.append(model.y[1] / 2)
                assert isinstance(history[-1], float)
    assert model.derivative() == 16.5
    assert json.dumps(history) == "[0.5, 1.0]" and type(history[0]) is float
    assert "1.5" in capsys.readouterr().out


def test_what_the_program_already_held_is_constant_after_a_copy_leaves(model):
    frames, factors, targets = [], [1.5, 2.5], np.ones((2, 2), np.float32)
    model.gain = math.sqrt(4)
    with model.scope():
        for t in range(2):
            frames.append(model.x.to_numpy())
            model.plain.from_numpy(targets[t])
            total(model.plain, model.loss)
            total(targets[t], model.loss)
            for factor in (factors[t], STEP, model.gain, t):
                scale(model.x, model.y, factor)
                model.measure()
            spread(model.plain, ti.Vector([0.5, STEP]))
            spread(model.plain, ti.math.vec2(0, first(model.ones)))
            total(model.plain, model.loss)
            scale(model.x, model.y, 0.125)
            model.measure()
    assert model.derivative() == 11 * (4 + 2 * (STEP + 2 + 0.125) + 1)


@pytest.mark.x64_only
@pytest.mark.parametrize("is_old", [True, False])
def test_a_write_through_a_view_is_seen_even_if_it_changes_nothing(model, is_old):
    view = np.asarray(model.y)[:1] if is_old else None
    with pytest.raises(LostGradientError, match=r"(?s)through a view.*\[0\] = 1"), model.scope():
        square(model.x, model.y)
        (view if is_old else np.asarray(model.y))[0] = 1
        model.measure()


@pytest.mark.x64_only
def test_an_old_view_matters_only_if_it_is_read(model):
    view = np.asarray(model.x)
    with model.scope():
        scale(model.x, model.y, math.sqrt(model.y.shape[0] ** 2))
        model.measure()
    assert model.derivative() == 22
    with pytest.raises(LostGradientError), model.scope():
        scale(model.ones, model.y, float(view[0]))
        model.measure()


@pytest.mark.parametrize("layout", ti.Layout)
@pytest.mark.parametrize("is_old", [True, False])
def test_components_are_followed(native, layout, is_old):
    x, loss = (ti.field(ti.f32, (), needs_grad=True, needs_dual=True) for _ in range(2))
    v = ti.Vector.field(3, ti.f32, 2, layout=layout, needs_grad=True, needs_dual=True)

    @ti.kernel
    def kick():
        for i in v:
            v[i] = ti.Vector([1, 10, 100]) * x[None] * (1 + 999 * i)

    @ti.kernel
    def measure():
        for i in v:
            loss[None] += v[i].sum()

    old = v[0]
    for scope in ti.ad.Tape(loss), ti.ad.FwdMode(loss, x):
        with scope:
            kick()
            (old if is_old else v[0]).y = 0
            v[1].xz = [2, 3]
            assert f"{v[1][0]} {list(v[1])[2]} {v[1].n}" == "2.0 3.0 3"
            measure()
    assert x.grad[None] == loss.dual[None] == 10_101
    for update in (lambda: setattr(v[1], "x", old.x), lambda: v.__setitem__(1, 2 * old)):
        with pytest.raises(LostGradientError), ti.ad.Tape(loss):
            kick()
            update()
            measure()


def test_a_copy_that_converts_is_followed(model):
    narrow = ti.ndarray(ti.f32, 2, True, True)
    with model.scope():
        narrow.copy_from(model.x)
        model.y.copy_from(narrow)
        model.measure()
    assert model.derivative() == 11


@pytest.mark.parametrize("way", ["element", "array", "no_grad"])
def test_a_state_that_is_set_on_a_tape_has_a_gradient_that_goes_no_further(native, way):
    model = Model("tape")
    setters = {
        "element": lambda: [model.y.__setitem__(i, 5) for i in range(2)],
        "array": lambda: model.y.from_numpy([5, 5]),
        "no_grad": lambda: ti.ad.no_grad(scale)(model.ones, model.y, 5),
    }
    result = ti.ndarray(ti.f64, 2, needs_grad=True)
    with model.scope():
        square(model.x, model.y)
        setters[way]()
        square(model.y, result)
        total(result, model.loss)
    assert model.y.grad.to_numpy().tolist() == [10, 10] and model.derivative() == 0


def test_a_tape_clears_what_earlier_tapes_of_its_thread_used(native):
    def differentiate(model):
        with model.scope():
            total(model.x, model.loss)

    earlier, theirs, later = (Model("tape") for _ in range(3))
    differentiate(earlier)
    on_another_thread(differentiate, theirs)
    differentiate(later)
    assert [x.derivative() for x in (earlier, theirs, later)] == [0, 11, 11]


def test_a_solver_on_a_tape_raises(native):
    b, u = (ti.field(ti.f64, 2, needs_grad=True) for _ in range(2))
    loss = ti.field(ti.f64, (), needs_grad=True)

    @ti.kernel
    def double(v: ti.template(), result: ti.template()):
        for i in v:
            result[i] = 2 * v[i]

    @ti.kernel
    def measure():
        loss[None] = u[0]

    b.fill(1)
    with pytest.raises(LostGradientError), ti.ad.Tape(loss):
        ti.linalg.MatrixFreeCG(ti.linalg.LinearOperator(double), b, u)
        measure()


def test_a_marked_number_computes_as_a_float(native):
    model = Model("tape")
    uses = [
        lambda a: (a + 1, 1 - a, a * a, 3 / a, a // 0.75, a % 0.75, 2**a, -a, +a, divmod(a, 0.75)),
        lambda a: (
            int(a),
            round(a),
            math.floor(a),
            math.trunc(a),
            bool(a),
            hash(a),
            a.is_integer(),
        ),
        lambda a: (a == 2, a < 3, max(a, 1), str(a), repr(a), f"{a:5.2f}", "%g" % a),  # noqa: UP031
        lambda a: (np.array([a, 1]).tolist(), (np.ones(2) * a).tolist(), np.float32(a), a.real),
        lambda a: ((np.ones(2, np.float32) * a).dtype, statistics.mean([a, a]), math.ceil(a)),
        lambda a: ((ti.Vector([1, a]) * a).to_list(), ti.sqrt(a), copy.deepcopy(a), a * 1j),
    ]
    with model.scope():
        found = [use(model.x[1]) for use in uses]
    assert found == [use(2.0) for use in uses]
