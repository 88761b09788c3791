"""What replay could not reproduce stops the export, and the error says where it is."""

import ctypes
import math

import numpy as np
import pytest

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import ExportError, TensorSemantics, annotate
from pipelines import SIZE, accumulate, export, own, scale, summing
from support import AnyArray, floats, raises_mentioning

pytestmark = pytest.mark.usefixtures("native", "recording")


def staged(body):
    """A tick of one stage, which ends with `body(x, out)`."""
    x, out = ti.ndarray(ti.f32, SIZE), ti.ndarray(ti.f32, SIZE)

    def tick(values):
        x.from_numpy(values)
        annotate.input_tensors("a", {"x": x})
        scale(x, out, 1.0)
        body(x, out)
        annotate.output_tensors("a", {"out": out})

    return tick


def test_undeclared_state(refuses):
    hidden = ti.ndarray(ti.f32, SIZE)
    tick = staged(lambda x, out: accumulate(x, hidden))  # here
    refuses(tick, "stage `a`", "kernel `accumulate` writes `total`", "state_tensors", ticks=1)


def test_undeclared_state_that_is_replaced(refuses):
    state = [ti.ndarray(ti.f32, SIZE)]

    def body(x, out):
        state[0] = state[0] + x  # here

    refuses(staged(body), "tick 2", "operation `add`", "saved as a constant")


def test_state_that_is_declared_as_scratch(refuses):
    hidden = ti.ndarray(ti.f32, SIZE)

    def body(x, out):
        annotate.register_buffer("a", {"hidden": hidden})
        accumulate(x, hidden)  # here
        accumulate(hidden, out)

    refuses(staged(body), "`a/out`", "tick 1 again", "`total` of kernel `accumulate`")


def test_an_output_that_is_given_other_values_outside_the_stage(refuses):
    out = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        out.fill(x[0])
        accumulate(annotate.input_tensors("a", {"x": x}), out)  # here
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "`total` of kernel `accumulate`", "other values", "fill it in the stage")


def test_an_input_that_is_really_state(refuses):
    total = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        annotate.input_tensors("a", {"x": x, "sum": total})
        accumulate(x, total)  # here
        annotate.output_tensors("a", {"out": total * 2})

    refuses(tick, "input `sum`", "kernel `accumulate`", "output or state")


@ti.kernel
def first(x: AnyArray) -> ti.f32:
    return x[0]


HOST_ACCESSES = {
    "element": (lambda x, out: x[0], "reads `x`"),  # here
    "to_numpy": (lambda x, out: out.to_numpy(), "reads `out` of kernel `scale`"),  # here
    "view": (lambda x, out: np.asarray(x), "reads `x`"),  # here
    "result": (lambda x, out: first(x), "kernel `first` returns"),  # here
    "reduction": (lambda x, out: x.sum(), "`sum` returns"),  # here
    "assignment": (lambda x, out: out.__setitem__(0, 1), "writes to `out` of kernel"),  # here
    "from_numpy": (lambda x, out: out.from_numpy(floats(SIZE)), "writes `out` of kernel"),  # here
}


@pytest.mark.parametrize("name", HOST_ACCESSES)
def test_a_host_access(refuses, name):
    body, fact = HOST_ACCESSES[name]
    refuses(staged(body), fact, ticks=1)


def test_a_write_that_no_hook_sees(refuses):
    out = floats(SIZE)
    address = out.ctypes.data

    def tick(x):
        scale(annotate.input_tensors("a", {"x": x}), out, 2.0)  # here
        ctypes.memset(address, 0, 4)
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "another library", "`out` after kernel `scale`", ticks=1)


def test_numpy_in_a_stage(refuses):
    def on_the_input(x):
        annotate.input_tensors("a", {"x": x})  # here
        annotate.output_tensors("a", {"out": ti.abs(2 * x)})

    def for_the_output(x):
        annotate.output_tensors("a", {"out": 2 * annotate.input_tensors("a", {"x": x})})  # here

    refuses(on_the_input, "uses the input `x`", ticks=1)
    refuses(for_the_output, "writes its output `out`", ticks=1)


def test_arithmetic_on_a_number_that_is_an_input(refuses):
    def halved(x, out):
        scale(x, out, annotate.input_tensors("a", {"gain": 1.0}) / 2)  # here

    def converted(x, out):
        scale(x, out, annotate.input_tensors("a", {"gain": np.float64(1)}))  # here

    refuses(staged(halved), "computes with the input `gain`")
    refuses(staged(converted), "`gain` of kernel `scale`", "np.float32")


def test_a_changed_launch_list(refuses):
    def changing(*bodies):
        remaining = iter(bodies)
        return staged(lambda x, out: next(remaining)(x, out))

    def nothing(x, out):
        pass

    def add(x, out):
        accumulate(x, out)  # here

    def gain(value):
        return lambda x, out: scale(x, out, value)  # here

    refuses(changing(nothing, nothing, add), "tick 3", "runs kernel `accumulate`")
    refuses(changing(add, nothing), "does not run kernel `accumulate`", ticks=2)
    refuses(changing(add, gain(1)), "`scale`", "where it ran kernel `accumulate`", ticks=2)
    refuses(changing(gain(1), gain(2.5)), "`gain` of kernel `scale` is 2.5", "at 1.0", ticks=2)
    refuses(changing(add, lambda x, out: add(out, x)), "`x` of kernel `accumulate`", ticks=2)


def test_a_changed_captured_value(refuses):
    settings = {"offset": 0}

    @ti.kernel
    def shift(out: AnyArray):
        out[0] += settings["offset"]

    def body(x, out):
        settings["offset"] += 1
        shift(out)  # here

    refuses(staged(body), "kernel `shift` is compiled anew")


def two_stages(between):
    def tick(x):
        annotate.input_tensors("a", {"x": x})
        y = between(annotate.output_tensors("a", {"y": ti.abs(x)}))
        annotate.input_tensors("b", {"y": y})  # here
        annotate.output_tensors("b", {"out": ti.abs(y)})

    return tick


def test_work_between_stages(refuses):
    def changed(y):
        y[0] = -1
        return y

    refuses(two_stages(ti.sqrt), "operation `sqrt`", "in no stage", ticks=1)

    def converted(y):
        (wide := ti.ndarray(ti.f64, SIZE)).from_numpy(y)
        return wide

    refuses(two_stages(converted), "`astype`", "in no stage", ticks=1)
    refuses(two_stages(changed), "NumPy's assignment", "in no stage", ticks=1)
    refuses(two_stages(lambda y: y[:4]), "a part or another view of `a/y`", ticks=1)


def test_an_edge_that_is_not_declared(refuses):
    out = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        scale(annotate.input_tensors("a", {"x": x}), out, 2.0)
        annotate.output_tensors("a", {"y": out})
        annotate.input_tensors("b", {})
        annotate.output_tensors("b", {"out": out + 1})  # here

    refuses(tick, "stage `b`", "from `a/y`", "constant", ticks=1)


@ti.kernel
def clamp(values: AnyArray):
    """It changes nothing that is recorded here."""
    for i in values:
        if values[i] > 1e6:
            values[i] = 1e6


@pytest.mark.parametrize("way", ["copy", "kernel", "in place", "passed on"])
def test_an_undeclared_result_that_never_changes(refuses, way):
    y, other = ti.ndarray(ti.f32, SIZE), ti.ndarray(ti.f32, SIZE)

    def tick(x):
        scale(annotate.input_tensors("a", {"x": x}), y, 0.0)
        annotate.output_tensors("a", {"y": y})
        if way == "copy":
            other.copy_from(y)
        if way == "kernel":
            scale(y, other, 2.0)
        annotate.input_tensors("b", {})
        if way == "in place":
            clamp(y)  # here
        is_y = way in ("in place", "passed on")
        outputs = {"out": (y if is_y else other) + 1}  # here
        annotate.output_tensors("b", outputs | ({"y": y} if is_y else {}))

    refuses(tick, "stage `b`", "declare it with input_tensors")


def test_a_later_stage_writes_state_and_changes_nothing(refuses):
    total = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        annotate.state_tensors("a", {"sum": total})
        accumulate(annotate.input_tensors("a", {"x": x}), total)
        annotate.output_tensors("a", {"y": total})
        clamp(annotate.input_tensors("b", {"sum": total}))  # here
        annotate.output_tensors("b", {"out": total + 1})

    refuses(tick, "its input `sum`", "kernel `clamp` writes it")


@pytest.mark.parametrize("is_state", [False, True])
def test_python_writes_between_stages_and_changes_nothing(refuses, is_state):
    y = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        if is_state:
            annotate.state_tensors("a", {"y": y})
        scale(annotate.input_tensors("a", {"x": x}), y, 2.0)
        annotate.output_tensors("a", {} if is_state else {"y": y})
        y[0] = min(y[0], 1e6)  # here
        if not is_state:
            annotate.output_tensors("b", {"out": annotate.input_tensors("b", {"y": y}) + 1})

    refuses(tick, "from an assignment" if is_state else "an index gives Python values from `a/y`")


def test_state_that_is_cleared_outside_and_stays_zero(refuses):
    total = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        total.fill(0)
        clamp(annotate.state_tensors("a", {"total": total}))  # here
        annotate.output_tensors("a", {})

    refuses(tick, "state `total` was changed outside")


def test_a_number_that_never_changes(refuses):
    def tick(x):
        root = math.sqrt(dt := 0.25)
        x, dt = annotate.input_tensors("a", {"x": own(x), "dt": dt})  # here
        annotate.output_tensors("a", {"out": x * dt + root})

    refuses(tick, "`a/dt` is always 0.25", "another value")


def test_a_constant_that_numpy_computes_from_an_input(refuses):
    def tick(x):
        scale(annotate.input_tensors("a", {"x": x}), out := ti.ndarray(ti.f32, SIZE), 1.0)
        accumulate(ti.round(x, float) * 0, out)  # here
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "saved as a constant", "NumPy's `multiply`")


def test_members_that_are_one_array_only_at_first(refuses):
    history = [ti.ndarray(ti.f32, SIZE)] * 2

    def tick(x):
        annotate.module("a", history)
        x = annotate.input_tensors("a", {"x": own(x)})  # here
        history[:] = history[1], x + history[0]
        annotate.output_tensors("a", {})

    refuses(tick, "`0` and `1`", "start as one array", ticks=1)


def test_state_that_is_changed_outside(refuses):
    total = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        total.fill(0)
        annotate.input_tensors("a", {"x": x})
        accumulate(x, annotate.state_tensors("a", {"total": total}))  # here
        annotate.output_tensors("a", {})

    refuses(tick, "state `total` was changed outside")


def test_two_inputs_that_are_one_array(refuses):
    refuses(staged(lambda x, out: annotate.input_tensors("a", {"y": x})), "`y`", "`x`")  # here


def test_stages_out_of_turn(refuses):
    names = iter("abac")

    def tick(x):
        name = next(names)
        annotate.input_tensors(name, {"x": x})  # here
        annotate.output_tensors(name, {"out": ti.abs(x)})

    refuses(tick, "stage `c`", "must run a, b", ticks=4)


def test_a_recording_that_is_cut_short(refuses, tmp_path):
    refuses(lambda x: annotate.input_tensors("a", {"x": x}), "never ended", ticks=1)  # here
    ticks = iter([summing("a"), summing("b")] * 2)
    with pytest.raises(ExportError, match="middle of a tick, before `b`"):
        export(tmp_path, lambda x: next(ticks)(x))
    with pytest.raises(ExportError, match="no stage"):
        export(tmp_path, lambda x: None)


def test_a_stage_that_raises(refuses):
    @annotate.method()
    def fail(x):
        raise KeyError("lost")

    def tick(x):
        with pytest.raises(KeyError):
            fail(x)  # here

    refuses(tick, "stage `fail` raised KeyError('lost')")


def test_misuse_raises_at_once(tmp_path):
    x = own(floats((2, 3)))
    with pytest.raises(RuntimeError, match="not recording"):
        pipeline.stop()
    pipeline.start("test", tmp_path)
    with pytest.raises(ValueError, match="'/'"):
        annotate.input_tensors("a/b", {"x": x})
    annotate.state_tensors("a", {"x": x})
    cases = [
        (RuntimeError, "being recorded", lambda: pipeline.start("again")),
        (RuntimeError, "stop", pipeline.compile_graph),
        (RuntimeError, "ended `a`", lambda: annotate.input_tensors("b", {"x": x})),
        (ValueError, "already has", lambda: annotate.input_tensors("a", {"x": floats(1)})),
        (TypeError, "needs an array", lambda: annotate.input_tensors("a", {"y": "text"})),
        (TypeError, "a dict", lambda: annotate.input_tensors("a", x)),
        (ValueError, "empty", lambda: annotate.input_tensors("a", {"y": floats(0)})),
        (ValueError, "no state", lambda: annotate.update_state("a", {"y": x})),
        (ValueError, "cannot become", lambda: annotate.update_state("a", {"x": floats(2)})),
        (ValueError, "export_with", lambda: annotate.output_tensors("a", {}, export_with="jit")),
    ]
    for kind, fact, call in cases:
        with raises_mentioning(kind, fact):
            call()
    for keys in (
        {"element_names": list("abcd")},
        {"element_names": [["a"], None]},
        {"axes": [{"names": ["a", "b"]}]},
        {"extra": {"shape": [1]}},
    ):
        with pytest.raises(ValueError, match="`y`"):
            annotate.input_tensors("a", TensorSemantics("y", floats((2, 3)), **keys))
