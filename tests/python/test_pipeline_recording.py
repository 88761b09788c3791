"""What a recording captures: each bundle is replayed beside the program that it came from."""

import collections
import dataclasses
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import InferenceManager, annotate
from pipelines import (
    SIZE,
    accumulate,
    assert_replays,
    described,
    export,
    own,
    readings,
    record,
    scale,
)
from support import AnyArray, floats

pytestmark = pytest.mark.usefixtures("native", "recording")


def test_annotations_do_nothing_without_a_recording():
    x, y = own(floats(3)), object()
    assert annotate.input_tensors("a", {"x": x}) is x
    assert annotate.state_tensors("not/a/name", {"x": x, "y": y}) == (x, y)
    assert annotate.update_state("b", {"y": y}) is annotate.register_buffer("c", {"y": y}) is y
    assert annotate.output_tensors("d", pipeline.TensorSemantics("x", x)) is x
    assert annotate.module("e", y) is None
    assert annotate.method()(lambda a, b=2: a + b)(1) == 3


def test_importing_the_package_leaves_pipelines_out():
    program = (
        "import sys, emberjit; assert 'emberjit.pipeline' not in sys.modules; emberjit.pipeline"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("ticks", [2, 7])
def test_state_in_place_and_an_edge(tmp_path, ticks):
    def program():
        total, out = own(floats(SIZE)), ti.ndarray(ti.f32, SIZE)

        def tick(x):
            annotate.input_tensors("sum", {"x": x})
            annotate.state_tensors("sum", {"total": total})
            accumulate(x, total)
            annotate.output_tensors("sum", {"y": total})
            annotate.input_tensors("gain", {"y": total})
            scale(total, out, 3.0)
            return annotate.output_tensors("gain", {"out": out})

        return tick

    flows = described(assert_replays(tmp_path, program, ticks))["pipeline"]
    assert flows["data_flow"] == {"sum/y": ["gain/y"]}
    assert flows["feedback_flow"] == {"sum/total_out": ["sum/total"]}
    assert (flows["inputs"], flows["outputs"]) == ({"sum": ["x"]}, {"gain": ["out"]})


def test_feedback_and_edges_follow_copies(tmp_path):
    def program():
        last, middle = own(floats(SIZE)), ti.ndarray(ti.f32, SIZE)

        def tick(x):
            annotate.input_tensors("a", {"x": x, "last": last})
            y = annotate.output_tensors("a", {"y": last * 0.5 + x})
            middle.from_numpy(y.to_numpy())
            annotate.input_tensors("b", {"y": middle})
            out = annotate.output_tensors("b", {"out": ti.tanh(middle)})
            last.copy_from(out)
            return out

        return tick

    flows = described(assert_replays(tmp_path, program))["pipeline"]
    assert flows["data_flow"] == {"a/y": ["b/y"]}
    assert flows["feedback_flow"] == {"b/out": ["a/last"]}


def test_an_array_that_the_host_refills_is_no_feedback(tmp_path):
    def program():
        values = ti.ndarray(ti.f32, SIZE)

        def tick(x):
            values.from_numpy(x)
            annotate.input_tensors("a", {"x": values})
            accumulate(values, values)
            return annotate.output_tensors("a", {"x": values})

        return tick

    assert described(assert_replays(tmp_path, program))["pipeline"]["feedback_flow"] == {}


def test_an_input_that_is_passed_on_is_no_feedback_but_its_copy_is(tmp_path):
    command, last = own(floats(SIZE)), ti.ndarray(ti.f32, SIZE)

    def tick(_):
        annotate.input_tensors("a", {"command": command, "last": last})
        annotate.output_tensors("a", {"command": command, "change": command - last})
        last.copy_from(command)

    manager = InferenceManager(export(tmp_path, tick))
    assert (manager.inputs, manager.feedback_inputs) == (["a/command"], ["a/last"])


def test_a_copy_that_converts(tmp_path):
    def program():
        wide, whole = ti.ndarray(ti.f64, SIZE), ti.ndarray(ti.i32, SIZE)

        def tick(x):
            wide.from_numpy(annotate.input_tensors("a", {"x": x}))
            whole.copy_from(wide * 10)
            return annotate.output_tensors("a", {"out": whole})

        return tick

    assert_replays(tmp_path, program)


def test_small_types_offsets_and_arguments_by_value(tmp_path):
    total, blocks = ti.field(ti.f64, ()), ti.Matrix.field(2, 2, ti.f16, 3, offset=-1)

    @ti.kernel
    def add(vector: ti.math.vec3, is_on: ti.u1, count: ti.i32):
        total[None] += vector.sum() * is_on + count
        for i in blocks:
            blocks[i] = ti.cast(total[None] + i, ti.f16)

    def tick(x):
        annotate.state_tensors("a", {"total": total})
        add(*annotate.input_tensors("a", {"v": x[:3], "on": bool(x[0] > 0), "n": int(x[1])}))
        annotate.output_tensors("a", {"blocks": blocks})

    manager = InferenceManager(export(tmp_path, tick))
    results = manager({"a/v": [1, 2, 3], "a/on": True, "a/n": 4})
    assert results["a/blocks"][:, 1, 0].tolist() == [9, 10, 11]


def test_a_long_recording_keeps_few_arrays(tmp_path):
    seen = []

    def tick(x):
        seen.append(weakref.ref(given := x.copy()))
        annotate.output_tensors("a", {"out": ti.abs(annotate.input_tensors("a", {"x": given}))})

    record(tmp_path, tick, 40)
    assert sum(array() is not None for array in seen) <= 3


def test_a_simulator_between_ticks_is_left_out(tmp_path):
    world, out = own(floats(SIZE)), ti.ndarray(ti.f32, SIZE)

    def tick(_):
        annotate.input_tensors("a", {"x": world})
        scale(world, out, -0.5)
        annotate.output_tensors("a", {"out": out})
        accumulate(out, world)

    manager = InferenceManager(export(tmp_path, tick))
    assert (manager.inputs, manager.feedback_inputs, manager.outputs) == (["a/x"], [], ["a/out"])


def test_replaced_state_eager_operations_and_constants(tmp_path):
    def program():
        weights, state = own(floats((200, SIZE))), [own(floats(SIZE))]

        def tick(x):
            annotate.input_tensors("a", {"x": x})
            h = annotate.state_tensors("a", {"h": state[0]})
            state[0] = annotate.update_state("a", {"h": 0.5 * h + (weights * x).sum(axis=0) / 100})
            out = state[0] - state[0].max(keepdims=True) + list(range(SIZE))
            return annotate.output_tensors("a", {"out": out})

        return tick

    assert_replays(tmp_path, program)


def test_scratch_fills_copies_and_new_arrays(tmp_path):
    def program():
        filled, copied, scratch = (ti.ndarray(ti.f32, SIZE) for _ in range(3))
        annotate.register_buffer("a", {"scratch": scratch})

        def tick(x):
            annotate.input_tensors("a", {"x": x})
            filled.fill(2)
            copied.from_numpy(x)
            scale(copied, scratch, 3.0)
            out = ti.ndarray(ti.f32, SIZE)
            for part in filled, scratch:
                accumulate(part, out)
            return annotate.output_tensors("a", {"out": out})

        return tick

    assert_replays(tmp_path, program)


@pytest.mark.parametrize("start", [0, 5])
@pytest.mark.parametrize("is_new", [False, True])
def test_an_output_that_starts_afresh_each_tick_does_so_in_the_bundle(tmp_path, is_new, start):
    @ti.kernel
    def raise_alarms(x: AnyArray, alarms: AnyArray):
        for i in x:
            if x[i] > 1e6:
                alarms[i] = 1

    kept = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        alarms = np.zeros(SIZE, np.float32) if is_new else kept
        alarms.fill(start)
        raise_alarms(annotate.input_tensors("a", {"x": x}), alarms)
        annotate.output_tensors("a", {"alarms": alarms})

    manager = InferenceManager(export(tmp_path, tick))
    for value, expected in (1e9, 1), (0, start):
        assert (manager({"a/x": [value] * SIZE})["a/alarms"] == expected).all()


@pytest.mark.parametrize("between", ["one fill", "a kernel"])
def test_an_output_that_is_only_sometimes_cleared_is_never_restarted(tmp_path, between):
    @ti.kernel
    def latch(x: AnyArray, alarms: AnyArray, level: ti.f32):
        for i in x:
            if x[i] > 1e6:
                alarms[i] = level

    alarms, ticks = ti.ndarray(ti.f32, SIZE), iter(range(4))

    def tick(x):
        if between == "a kernel":
            latch(x, alarms, 0)
        elif next(ticks) == 2:
            alarms.fill(0)
        latch(annotate.input_tensors("a", {"x": x}), alarms, 1)
        annotate.output_tensors("a", {"alarms": alarms})

    if between == "a kernel":
        with pytest.raises(pipeline.ExportError, match=r"`alarms` .* never changes"):
            export(tmp_path, tick, 4)
        return
    manager = InferenceManager(export(tmp_path, tick, 4))
    assert all(manager({"a/x": [value] * SIZE})["a/alarms"].all() for value in (1e9, 0))


def test_columns_of_one_array_are_separate_ports(tmp_path):
    def tick(x):
        both = np.stack([x, -2 * x], axis=1)
        u, v = annotate.input_tensors("a", {"u": both[:, 0], "v": both[:, 1]})
        annotate.output_tensors("a", {"out": ti.ndarray(ti.f32, SIZE) + u - v})

    results = InferenceManager(export(tmp_path, tick))({"a/u": [5] * SIZE, "a/v": [3] * SIZE})
    assert (results["a/out"] == 2).all()


def test_a_module_with_a_deque_may_give_its_oldest_array(tmp_path):
    def program():
        history = collections.deque([own(floats(SIZE, seed=i)) for i in range(2)], 2)
        annotate.module("a", history)

        def tick(x):
            x, oldest = annotate.input_tensors("a", {"x": own(x)}), history[0]
            history.append(x * 2)
            return annotate.output_tensors("a", {"out": oldest})

        return tick

    assert_replays(tmp_path, program)


def test_an_argument_that_is_partly_written_stays_an_input(tmp_path):
    @ti.kernel
    def pin(values: AnyArray):
        values[0] = 0

    @annotate.method("a")
    def step(x):
        pin(x)
        return {"out": x * 2}

    manager = InferenceManager(export(tmp_path, lambda x: step(own(x[:3]))))
    assert manager({"a/x": [1, 2, 3]})["a/out"].tolist() == [0, 4, 6]


def test_a_large_integer_is_an_input_of_64_bits(tmp_path):
    times = iter(range(17 * 10**11, 18 * 10**11))

    def tick(x):
        time = annotate.input_tensors("a", {"time": next(times)})
        annotate.output_tensors("a", {"out": ti.ndarray(ti.i64, 1) + time})

    assert InferenceManager(export(tmp_path, tick))({"a/time": 2**40})["a/out"] == 2**40


def test_a_number_can_be_an_input(tmp_path):
    def tick(x):
        x, gain = annotate.input_tensors("a", {"x": own(x), "gain": float(x[0])})
        out = ti.ndarray(ti.f32, SIZE)
        scale(x, out, gain)
        annotate.output_tensors("a", {"out": gain * out + gain})

    x = floats(SIZE)
    results = InferenceManager(export(tmp_path, tick)).run_policy({"a/x": x, "a/gain": 3})
    np.testing.assert_allclose(results["a/out"], 9 * x + 3, rtol=1e-5, atol=1e-6)


@ti.data_oriented
class Body:
    def __init__(self):
        self.parts = ti.types.struct(place=ti.f32, speed=ti.f32).field(shape=SIZE)
        self.mass, self.force = ti.field(ti.f32, SIZE), ti.field(ti.f32, SIZE)
        self.mass.from_numpy(floats(SIZE, 1, 2))
        self.pair = [own(floats(SIZE)), own(floats(SIZE, seed=1))]
        self.unused, self.labels = ti.ndarray(ti.f32, 5), np.array(["a"])

    @ti.kernel
    def move(self):
        for i in self.parts:
            self.parts[i].speed += self.force[i] / self.mass[i]
            self.parts[i].place += 0.1 * self.parts[i].speed


@pytest.mark.parametrize("ticks", [2, 7])
def test_a_module_shared_by_two_stages(tmp_path, ticks):
    def program():
        body = Body()
        annotate.module("push", body)

        def tick(x):
            annotate.input_tensors("push", {"x": x})
            ti.select(ti.sin(body.parts.place) > 0, x, body.pair[0], out=body.force)
            scale(body.pair[0], body.pair[1], -0.9)
            body.pair.reverse()
            annotate.output_tensors("push", {})
            annotate.input_tensors("move", {})
            annotate.module("move", body)
            body.move()
            return annotate.output_tensors("move", {"out": ti.sin(body.parts.place)})

        return tick

    manager = InferenceManager(assert_replays(tmp_path, program, ticks))
    assert manager.inputs == ["push/x"]
    state = {
        "push/parts.place",
        "push/pair.0",
        "push/pair.1",
        "move/parts.place",
        "move/parts.speed",
    }
    assert set(manager.feedback_inputs) == state


def test_strided_ports_fills_and_copies(tmp_path):
    def program():
        planes = ti.Vector.field(3, ti.f32, SIZE, layout=ti.Layout.SOA)
        packed, turned = ti.Vector.field(3, ti.f32, SIZE), ti.field(ti.f32, (SIZE, 3), order="ji")

        @ti.kernel
        def mix(x: AnyArray):
            for i in planes:
                planes[i] += packed[i] * x[i]
                for j in ti.static(range(3)):
                    turned[i, j] += planes[i][j]

        def tick(x):
            spread = np.repeat(x, 2)[::-2][::-1]
            annotate.input_tensors("a", {"x": spread})
            annotate.state_tensors("a", {"turned": turned})
            planes.fill([1, 2, 3])
            packed.copy_from(planes)
            packed.get_scalar_field(1).fill(7)
            packed.get_scalar_field(0).copy_from(packed.get_scalar_field(2))
            mix(spread)
            return annotate.output_tensors("a", {"out": turned})

        return tick

    assert_replays(tmp_path, program)


@pytest.mark.x64_only("NumPy's arrays are copied to a GPU for each launch")
def test_overlapping_slices_share_a_buffer(tmp_path):
    def program():
        history = floats(3 * SIZE)

        def tick(x):
            annotate.input_tensors("a", {"x": x})
            annotate.state_tensors("a", {"history": history})
            scale(history[SIZE : 2 * SIZE], history[:SIZE], 0.5)
            scale(x, history[SIZE + 1 : 2 * SIZE + 1], 1.0)
            return annotate.output_tensors("a", {"out": history[1 : SIZE + 1]})

        return tick

    assert_replays(tmp_path, program, targets=["sse4.2", "cuda"])


def test_method(tmp_path):
    @dataclasses.dataclass
    class Pair:
        low: AnyArray
        high: AnyArray

    @annotate.method()
    def split(x, doubled, gain):
        scale(x, doubled, gain)
        return {"pair": Pair(doubled - 1, doubled + 1)}

    @annotate.method("join")
    def multiply(pair, doubled):
        return pair.low * pair.high + doubled

    def program():
        doubled = ti.ndarray(ti.f32, SIZE)
        return lambda x: multiply(split(x, doubled, gain=2.0)["pair"], doubled)

    flows = described(assert_replays(tmp_path, program))["pipeline"]
    assert set(flows["data_flow"]) == {"split/pair.low", "split/pair.high", "split/doubled"}
    assert (flows["inputs"], flows["outputs"]) == ({"split": ["x"]}, {"join": ["output1"]})


def test_a_gradient_kernel(tmp_path):
    @ti.kernel
    def square(x: AnyArray, y: AnyArray):
        for i in x:
            y[i] = x[i] ** 2

    def program():
        a, b = (ti.ndarray(ti.f32, SIZE, needs_grad=True) for _ in range(2))

        def tick(x):
            a.from_numpy(x)
            annotate.input_tensors("a", {"x": a})
            a.grad.fill(0)
            b.grad.fill(1)
            square.grad(a, b)
            np.testing.assert_allclose(annotate.output_tensors("a", {"out": a.grad}), 2 * x)
            return a.grad

        return tick

    assert_replays(tmp_path, program)


def test_random_numbers_continue_the_sessions(tmp_path):
    @ti.kernel
    def shake(x: AnyArray, out: AnyArray):
        for i in x:
            out[i] = x[i] + ti.random()

    def tick(x):
        shake(annotate.input_tensors("a", {"x": x}), out)
        results.append(annotate.output_tensors("a", {"out": out}).to_numpy())

    out, results = ti.ndarray(ti.f32, SIZE), []
    tick(floats(SIZE))
    manager = InferenceManager(export(tmp_path, tick, 2))
    for x in readings(6)[2:]:
        tick(x)
    np.testing.assert_array_equal([manager({"a/x": x})["a/out"] for x in readings(6)], results[1:])


def test_another_thread_is_not_recorded(tmp_path):
    def other():
        annotate.input_tensors("other", {"x": floats(2)})
        scale(floats(2), floats(2), 1.0)

    def program():
        def tick(x):
            annotate.input_tensors("a", {"x": x})
            thread = threading.Thread(target=other)
            thread.start()
            thread.join()
            return annotate.output_tensors("a", {"out": ti.abs(x)})

        return tick

    assert list(described(assert_replays(tmp_path, program))["models"]) == ["a"]


@pytest.mark.parametrize("backend", list(ti.Backend))
def test_tensors_with_layouts_are_ports(tmp_path, backend):
    @ti.kernel
    def mix(x: ti.Tensor, total: ti.Tensor):
        for i, j in total:
            total[i, j] += x[i] * (j + 1)

    def program():
        given = ti.tensor(ti.f32, SIZE, backend=backend)
        total = ti.tensor(ti.f32, (SIZE, 3), backend=backend, layout=(1, 0))

        def tick(x):
            annotate.input_tensors("a", {"x": x})
            annotate.state_tensors("a", {"total": total})
            given.from_numpy(x)
            mix(given, total)
            return annotate.output_tensors("a", {"out": total})

        return tick

    assert_replays(tmp_path, program)
