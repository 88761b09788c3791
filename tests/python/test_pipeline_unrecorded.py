"""Work that a bundle cannot repeat stops the export, even if it changed no recorded value. Work
that the bundle does not need is let through."""

import math
import subprocess
import sys
import weakref

import numpy as np
import pytest

import emberjit as ti
import random_recordings
from emberjit.pipeline import ExportError, InferenceManager, annotate
from pipelines import (
    SIZE,
    accumulate,
    assert_replays,
    compile_quickly,
    described,
    export,
    own,
    record,
    scale,
)
from random_recordings import clamp, latch, on_a_thread
from support import AnyArray, floats, raises_mentioning

pytestmark = pytest.mark.usefixtures("native", "recording")
on_the_cpu = pytest.mark.x64_only("a view of an array on a GPU is a copy")


def zeros():
    return np.zeros(SIZE, np.float32)


def two_stages(make=zeros, within=None, between=None, after=None):
    """`within`, `between` and `after` are given the input, the edge and the output."""
    y, out = make(), make()

    def tick(x):
        annotate.input_tensors("a", {"x": x})
        scale(x, y, 2.0)
        within and within(x, y, out)
        annotate.output_tensors("a", {"y": y})
        between and between(x, y, out)
        annotate.input_tensors("b", {"y": y})
        scale(y, out, 2.0)
        annotate.output_tensors("b", {"out": out})
        after and after(x, y, out)
        return out

    return tick


LIMITS = {
    "clip": (lambda x, y, _: np.clip(y, -99, 99, out=y), "`clip`"),  # here
    "guard": (lambda x, y, _: np.nan_to_num(y[2:4], copy=False), "`copyto`"),  # here
    "test": (lambda x, y, _: np.abs(x).max() > 99, "gives Python values from `x`"),  # here
    "copy": (lambda x, y, _: y.copy()[0] > 99, "gives Python values"),  # here
    "thread": (lambda x, y, _: on_a_thread(lambda: clamp(y)), "on another thread"),  # here
}


@pytest.mark.parametrize("place", ["within", "between"])
@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_that_does_not_act(refuses, name, place):
    limit, fact = LIMITS[name]
    refuses(two_stages(**{place: limit}), fact)


@pytest.mark.parametrize("place", ["within", "between"])
def test_a_limit_of_pytorchs(refuses, place):
    torch = pytest.importorskip("torch")
    for limit, fact in (
        (lambda x, y, _: y[1:].clamp_(-99, 99), "PyTorch's `clamp_`"),  # here
        (lambda x, y, _: bool(y.isnan().any()), "gives Python values"),  # here
    ):
        refuses(two_stages(lambda: torch.zeros(SIZE), **{place: limit}), fact)


def test_a_write_to_a_tensor_on_another_thread(tmp_path):
    torch = pytest.importorskip("torch")
    tick = two_stages(lambda: torch.zeros(SIZE), lambda x, y, _: on_a_thread(y[1:].nan_to_num_))
    with raises_mentioning(ExportError, "PyTorch on another thread writes `out` of kernel `scale`"):
        export(tmp_path, tick)


@on_the_cpu
def test_a_view_that_was_made_before_the_recording(refuses):
    out = own(zeros())
    view = np.asarray(out)[3:]

    def limit(*_):
        view.clip(-99, 99, view)  # here

    refuses(two_stages(iter([out, zeros()]).__next__, limit), "`clip` writes")


def test_a_limit_on_an_output_after_its_stage(refuses):
    def tick(x):
        out = ti.abs(annotate.input_tensors("a", {"x": x}))
        clamp(annotate.output_tensors("a", {"out": out}))  # here

    refuses(tick, "`a/out` is changed after its stage")
    refuses(two_stages(after=lambda x, y, out: clamp(out)), "or to a copy")  # here


def test_a_test_of_what_an_input_was_copied_from(refuses):
    x = own(zeros())

    def tick(reading):
        x.from_numpy(reading)
        out = annotate.input_tensors("a", {"x": x}) * 2
        if reading.max() > 99:  # here
            out.fill(0)
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "gives Python values from `x`")


def test_a_test_of_a_number(refuses):
    def tick(x):
        out = own(zeros())
        tilt = annotate.input_tensors("a", {"tilt": float(x[0])})
        out = out + (0 if math.isnan(tilt) else tilt)  # here
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "`isnan` gives Python values from `tilt`")


def test_a_kernel_that_captures_an_input(refuses):
    x = zeros()

    @ti.kernel
    def stop(out: AnyArray):
        if ti.static(x[0] > 99):
            out[0] = 0

    def tick(reading):
        x[:] = reading
        out = ti.abs(annotate.input_tensors("a", {"x": x}))
        stop(out)  # here
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "index gives Python values from `x`")


@pytest.mark.parametrize("way", ["array", "value", "between ticks"])
def test_a_flag_that_stays_off_is_no_constant(refuses, way):
    kept = zeros()

    @ti.kernel
    def add(flags: ti.math.vec2, out: AnyArray):
        out[0] += flags.sum()

    def tick(x):
        if way == "between ticks":
            kept[:] = x > 99
        out = ti.abs(annotate.input_tensors("a", {"x": x}))
        flags = kept if way == "between ticks" else (x > 99).astype(np.float32)
        if way == "value":
            add(flags[:2], out)  # here
        else:
            accumulate(flags, out)  # here
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "would be saved as a constant", "NumPy's")


@pytest.mark.parametrize("convert", [lambda mask: mask, np.int32])
def test_a_mask_that_is_made_before_the_stage_is_no_constant(refuses, convert):
    def tick(x):
        x = x.copy()
        is_finite = np.isfinite(x)
        out = own(zeros())
        annotate.input_tensors("a", {"x": x})
        ti.select(convert(is_finite), x, 0, out=out)  # here
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "is made before the stage on each tick")


def test_state_that_a_limit_replaces(refuses):
    state = [zeros()]

    def tick(x):
        annotate.state_tensors("a", {"h": state[0]})
        accumulate(annotate.input_tensors("a", {"x": x}), state[0])
        annotate.output_tensors("a", {})
        state[0] = np.minimum(state[0], 99)  # here

    refuses(tick, "input `h`", "`minimum`")


def test_an_array_that_cannot_be_watched(refuses):
    class Foreign:
        def __init__(self, values):
            self.values = values

        def __dlpack__(self, **options):
            return self.values.__dlpack__(**options)

    def tick(x):
        out = own(zeros())
        scale(annotate.input_tensors("a", {"x": Foreign(x)}), out, 2.0)  # here
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "`x` is an array of", "cannot be watched")


# ---- What must vary ----


def test_one_tick(refuses):
    tick = annotate.method("a")(ti.abs)
    refuses(lambda x: tick(x), "record two or more", ticks=1)  # here


@pytest.mark.parametrize("is_alone", [False, True])
def test_an_input_that_is_set_to_the_same_values(refuses, tmp_path, is_alone):
    def tick(x, gain=None):
        goal, others = floats(SIZE), {} if is_alone else {"x": x}
        gain = gain or float(goal[0])
        annotate.input_tensors("a", {"goal": goal} | others)  # here
        scale(goal if is_alone else ti.max(goal, x), out := zeros(), gain)
        annotate.output_tensors("a", {"out": out})

    refuses(tick, "`a/goal` is always the same", "`gain` of kernel `scale`")
    if not is_alone:
        export(tmp_path, lambda x: tick(x, 2.0))


# ---- Copies and clears ----


def with_feedback(copy):
    last, action = [zeros()], zeros()

    def tick(x):
        annotate.input_tensors("a", {"x": x, "last": last[0]})  # here
        scale(last[0], action, 0.5)
        accumulate(x, action)
        annotate.output_tensors("a", {"action": action})
        last[0] = copy(action)
        return action

    return tick


@pytest.mark.parametrize("copy", [np.copy, np.array, lambda x: x.astype("f").copy()])
def test_feedback_follows_a_copy_of_numpys(tmp_path, copy):
    path = assert_replays(tmp_path, lambda: with_feedback(copy))
    assert described(path)["pipeline"]["feedback_flow"] == {"a/action": ["a/last"]}


@pytest.mark.parametrize("copy", [lambda x: np.float32(x.tolist()), lambda x: x.clip(-99, 99)])
def test_feedback_that_is_no_plain_copy(refuses, copy):
    refuses(with_feedback(copy), "`a/last` always equals `a/action`")


def alarms(clear):
    alarm = zeros()

    def tick(x):
        clear(alarm)
        latch(annotate.input_tensors("a", {"x": x}), alarm)  # here
        return annotate.output_tensors("a", {"alarm": alarm})

    return tick


def test_an_output_that_numpy_clears_is_cleared_in_the_bundle(tmp_path):
    manager = InferenceManager(export(tmp_path, alarms(lambda alarm: alarm.fill(0))))
    assert [manager({"a/x": [x] * SIZE})["a/alarm"].sum() for x in (500, 0)] == [SIZE, 0]


def test_a_clear_of_some_elements_is_not_taken_for_a_clear_of_all(refuses):
    tick = alarms(lambda alarm: alarm[:1].fill(0))
    refuses(lambda x: tick(x + np.float32([500] + [0] * (SIZE - 1))), "never changes in some")


# ---- What is let through ----


def test_logging_and_a_simulator(tmp_path):
    log = []

    def logging(x, y, out):
        log.extend([x.copy(), np.abs(y), f"{y} {y.shape}", np.ones(3).sum()])
        on_a_thread(lambda: clamp(zeros()))

    def simulating(x, y, out):
        log.append(float(np.clip(out, -1, 1).sum() + x[0]))

    assert_replays(tmp_path, lambda: two_stages(zeros, logging, logging, simulating))


def test_constants_that_are_made_in_the_stage(tmp_path):
    gains = floats(SIZE)

    def tick(x):
        out = annotate.input_tensors("a", {"x": own(x)}) * 2
        for constant in np.ones_like(x), np.float32(range(SIZE)), np.tanh(gains)[::-1], gains[:]:
            accumulate(constant, out)
        return annotate.output_tensors("a", {"out": ti.max(out, [1.0] * SIZE)})

    assert_replays(tmp_path, lambda: tick)


def test_our_own_writes_to_the_parts_of_a_tensor(tmp_path):
    torch = pytest.importorskip("torch")

    def program():
        total, out = torch.zeros(2, SIZE)

        def tick(x):
            annotate.input_tensors("a", {"x": x})
            accumulate(x, annotate.state_tensors("a", {"total": total}))
            ti.abs(total, out=out)
            accumulate(x, out)
            return annotate.output_tensors("a", {"out": out})

        return tick

    assert_replays(tmp_path, program)


def test_a_simulators_temporary_arrays_are_freed_at_once(tmp_path):
    def simulating(x, y, out):
        temporary = weakref.ref(out * 2)
        assert temporary() is None

    export(tmp_path, two_stages(after=simulating))


def test_a_program_may_end_while_it_records(tmp_path):
    program = "import emberjit as ti, numpy as np; ti.pipeline.start('a'); x = np.ones(2).sum()"
    child = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert not child.stderr


@on_the_cpu
@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_recordings_agree_with_the_live_program_or_are_refused(first):
    exported = [random_recordings.check(seed) for seed in range(first, first + 20)]
    assert all(exported[::2]) and not all(exported[1::2])


# ---- A model's stage ----


@pytest.fixture
def doubling(tmp_path_factory):
    """Makes the tick of a model that doubles, from what the program does with its session."""
    onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))
    helper, path = onnx.helper, tmp_path_factory.mktemp("model") / "double.onnx"
    x, y = ([helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [SIZE])] for n in "xy")
    graph = helper.make_graph([helper.make_node("Add", "xx", "y")], "double", x, y)
    versions = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=8), path)
    session = onnxruntime.InferenceSession(path)

    def tick_of(body):
        def tick(x):
            annotate.input_tensors("a", {"x": x})
            y = body(x, lambda x: session.run(None, {"x": x})[0])
            return annotate.output_tensors("a", {"y": y}, backend_params={"model_path": path})

        return tick

    return tick_of


AROUND_A_MODEL = {
    "kernel": (lambda x, run: (y := run(x), clamp(y))[0], "kernel `clamp`"),  # here
    "operation": (lambda x, run: ti.min(own(run(x)), 99), "operation `min`"),  # here
    "after": (lambda x, run: np.clip(run(x), -99, 99).copy(), "`clip`"),  # here
    "before": (lambda x, run: run(np.minimum(x, 99)), "`minimum`"),  # here
    "test": (lambda x, run: y if (y := run(x))[0] < 99 else zeros(), "NumPy's index"),  # here
}


@pytest.mark.parametrize("name", AROUND_A_MODEL)
def test_a_limit_in_a_models_stage(refuses, doubling, name):
    body, fact = AROUND_A_MODEL[name]
    refuses(doubling(body), "the model would replace", fact)


def test_a_models_stage_may_copy_and_do_arithmetic(tmp_path, doubling):
    kept = zeros()
    for body in (
        lambda x, run: own(run(own(x).to_numpy()[None].astype("f")[0])),
        lambda x, run: np.add(x, x, out=kept),
    ):
        assert_replays(tmp_path, lambda body=body: doubling(body))


def test_a_module_of_pytorchs_is_taken_for_the_model(refuses, tmp_path, doubling):
    torch = pytest.importorskip("torch")

    class Double(torch.nn.Module):
        def forward(self, x):
            return 2 * (x.relu() - (-x).relu())

    refuses(doubling(lambda x, _: Double()(torch.tensor(x)).clamp(-99, 99)), "`clamp`")  # here
    assert_replays(tmp_path, lambda: doubling(lambda x, _: Double()(torch.tensor(x)).numpy()))


def test_every_tick_is_validated(tmp_path, doubling):
    gains = iter([1] * 8 + [3])
    record(tmp_path, doubling(lambda x, run: run(x) * next(gains)), 9, max_cached_io=2)
    with raises_mentioning(ExportError, "`a/y` gives", "tick 9"):
        compile_quickly()
