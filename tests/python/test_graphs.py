"""Graph kernels: do_while and parallel blocks."""

import dataclasses
import signal

import numpy as np
import pytest

import emberjit as ti
from pipelines import SIZE, assert_replays
from support import AnyArray, Floats, Ints, interrupted, quotes, raises_mentioning, zeros


def flag(value):
    array = ti.ndarray(ti.i32, ())
    array[()] = value
    return array


@ti.func(requires_top_level=True)
def bump(x: Ints):
    for i in x:
        x[i] += 1


@ti.func
def bump_indirectly(x: Ints):
    bump(x)


def test_a_func_can_require_the_top_level(native):
    @ti.kernel
    def run(x: Ints, nested: ti.Template):
        for _ in ti.static(range(2)):
            bump_indirectly(x)
        if ti.static(nested):
            if x[0] > 0:
                bump_indirectly(x)

    x = zeros(3)
    run(x, False)
    assert x.tolist() == [2, 2, 2]
    with raises_mentioning(ti.KernelSyntaxError, "bump has requires_top_level=True"):
        run(x, True)


@ti.kernel(graph=True)
def relax(x: Floats, y: Floats, goes_on: AnyArray) -> ti.i32:
    sweeps = 0
    while ti.graph.do_while(goes_on):
        change = 0.0
        for i in range(1, x.shape[0] - 1):
            y[i] = (x[i - 1] + x[i + 1]) / 2
        for i in range(1, x.shape[0] - 1):
            ti.atomic_max(change, abs(y[i] - x[i]))
            x[i] = y[i]
        sweeps += 1
        goes_on[()] = change > 0.01
    return sweeps


def test_a_solver_is_one_launch(target):
    x = np.zeros(21, np.float32)
    x[-1] = 1
    expected, sweeps, change = x.copy(), 0, 1
    while change > 0.01:
        smoothed = (expected[:-2] + expected[2:]) / 2
        change, sweeps = abs(smoothed - expected[1:-1]).max(), sweeps + 1
        expected[1:-1] = smoothed
    assert relax(x, np.zeros_like(x), flag(0)) == sweeps > 10
    np.testing.assert_array_equal(x, expected)


def test_the_loops_of_a_do_while_are_parallel_tasks_of_a_repeat(target, capsys):
    target(show="lowered,plan,loops")
    relax(np.zeros(4, np.float32), np.zeros(4, np.float32), flag(0))
    shown = capsys.readouterr().out
    assert "repeat {" in shown
    assert "\nrepeat  # line 4\n  for " in shown
    assert shown.count("in parallel") == 2
    plan = shown[shown.index("kernel relax  #") :].partition("\n\n")[0]
    target(plan="\n".join(plan.splitlines()[:3]))
    assert relax(np.zeros(4, np.float32), np.zeros(4, np.float32), flag(0)) == 1


@dataclasses.dataclass
class Counters:
    outer: ti.types.NDArray[ti.i32, 0]


@ti.func
def bump_times(x: Ints, left: ti.Template, times):
    left[()] = times
    while ti.graph.do_while(left):
        bump(x)
        left[()] -= 1


def test_nested_and_sibling_loops_with_any_kind_of_flag(native):
    inner = ti.field(ti.i32, ())

    @ti.kernel(graph=True)
    def run(x: Ints, counters: Counters):
        for i in x:
            x[i] = 100 * i
        while ti.graph.do_while(counters.outer):
            bump_times(x, inner, counters.outer[()])
            counters.outer[()] -= 1
        bump_times(x, inner, 20)

    x = zeros(3)
    run(x, Counters(flag(4)))
    assert x.tolist() == [30, 130, 230]


@ti.kernel(graph=True)
def leave(x: Ints, left: AnyArray, skips: ti.i32, breaks: ti.i32, returns: ti.i32):
    while ti.graph.do_while(left):
        left[()] -= 1
        if left[()] == skips:
            continue
        bump(x)
        if left[()] == breaks:
            break
        if left[()] == returns:
            return
        for i in x:
            x[i] += 10
    for i in x:
        x[i] += 1000


@pytest.mark.parametrize(
    ("exits", "expected"),
    [((-1, -1, -1), 1055), ((0, -1, -1), 1044), ((3, 1, -1), 1023), ((-1, -1, 2), 23)],
)
def test_continue_break_and_return(native, exits, expected):
    x = zeros(5)
    leave(x, flag(5), *exits)
    assert x.tolist() == [expected] * 5


def test_a_launch_that_ends_in_a_break_leaves_nothing_for_the_next_to_skip(native):
    @ti.func
    def bump_unless_negative(x: Ints):
        if x[0] < 0:
            return
        bump(x)

    @ti.kernel
    def bump_twice(x: Ints):
        bump(x)
        bump_unless_negative(x)

    @ti.kernel(graph=True)
    def bump_once(x: Ints, goes_on: AnyArray):
        while ti.graph.do_while(goes_on):
            bump(x)

    x = zeros(3)
    for _ in range(2):
        bump_once(x, flag(0))
        bump_twice(x)
    assert x.tolist() == [6, 6, 6]


def test_bounds_and_indices_may_change_between_trips_and_a_fault_ends_the_loop(native):
    @ti.kernel(graph=True)
    def grow(x: Ints, n: AnyArray):
        while ti.graph.do_while(n):
            for i in range(n[()]):
                x[i] += 1
            n[()] += 1

    x, n = ti.ndarray(ti.i32, 4), flag(1)
    with pytest.raises(ti.KernelIndexError) as caught:
        grow(x, n)
    assert quotes(caught.value)[0].source == "x[i] += 1"
    assert (x.to_numpy().tolist(), n[()]) == ([4, 3, 2, 1], 5)


def test_each_trip_has_new_random_numbers(native):
    @ti.kernel(graph=True)
    def draw(x: AnyArray, left: AnyArray):
        while ti.graph.do_while(left):
            left[()] -= 1
            for i in range(x.shape[1]):
                x[left[()], i] = ti.random(ti.i32)

    x = zeros((6, 20))
    draw(x, flag(6))
    assert len(np.unique(x)) == x.size


@ti.kernel(graph=True)
def count_trips(x: Ints, goes_on: AnyArray, says: ti.Template) -> ti.i32:
    trips = 0
    while ti.graph.do_while(goes_on):
        bump(x)
        trips += 1
        if ti.static(says):
            if trips == 1:
                print("first")
    return trips


def test_ctrl_c_stops_an_endless_loop(native):
    x = zeros(3)
    assert count_trips(x, flag(0), False) == 1
    goes_on = flag(1)
    with interrupted(0.05):
        count_trips(x, goes_on, False)
    assert x[0] > 1
    assert count_trips(x, flag(0), False) == 1


def test_a_signal_handler_can_launch_kernels_between_trips(native, capsys):
    @ti.kernel
    def stop(goes_on: AnyArray) -> ti.types.vector(32, ti.i32):
        print("stop")
        goes_on[()] = 0
        return ti.Vector([-1] * 32)

    x, goes_on = ti.ndarray(ti.i32, 3), flag(1)
    stop(goes_on)
    count_trips(x, goes_on, True)
    capsys.readouterr()
    x[0], goes_on[()] = 0, 1
    before = signal.signal(signal.SIGALRM, lambda *_: stop(goes_on))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        trips = count_trips(x, goes_on, True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert trips == x[0]
    assert set(capsys.readouterr().out.split()) == {"first", "stop"}


@ti.kernel(graph=True)
def halve_until_small(x: AnyArray, out: AnyArray, goes_on: AnyArray):
    for i in x:
        out[i] = x[i] * x[0] ** 4
    while ti.graph.do_while(goes_on):
        goes_on[()] = 0
        for i in out:
            out[i] *= 0.5
            if abs(out[i]) > 0.1:
                goes_on[()] = 1


def test_a_bundle_repeats_as_often_as_its_inputs_need(native, recording, tmp_path):
    def program():
        out, goes_on = ti.ndarray(ti.f32, SIZE), flag(0)

        def tick(x):
            x = ti.pipeline.annotate.input_tensors("a", {"x": x})
            goes_on.fill(0)
            halve_until_small(x, out, goes_on)
            return ti.pipeline.annotate.output_tensors("a", {"out": out})

        return tick

    assert_replays(tmp_path, program)


def test_forward_mode_follows_a_do_while_and_reverse_mode_refuses_it(native):
    x, out = (ti.field(ti.f32, 2, needs_grad=True, needs_dual=True) for _ in range(2))
    loss, goes_on = ti.field(ti.f32, (), needs_grad=True), flag(0)

    @ti.kernel(graph=True)
    def square(left: AnyArray):
        for i in x:
            out[i] = x[i]
        while ti.graph.do_while(left):
            for i in x:
                out[i] = out[i] * out[i]
            left[()] -= 1

    x.fill(2)
    goes_on[()] = 2
    with ti.ad.FwdMode(loss=out, param=x, seed=[1, 3]):
        square(goes_on)
    assert out.dual.to_numpy().tolist() == [32, 96]
    goes_on[()] = 2
    with raises_mentioning(ti.KernelSyntaxError, "do_while", "reverse"), ti.ad.Tape(loss):
        square(goes_on)
    with raises_mentioning(ti.KernelSyntaxError, "do_while", "reverse"):
        square.grad(goes_on)


def test_a_tape_takes_a_do_while_that_has_no_derivatives(native):
    x, loss = (ti.field(ti.f32, (), needs_grad=True) for _ in range(2))
    counts, left = ti.ndarray(ti.i32, 2), flag(3)

    @ti.kernel
    def weigh(counts: Ints):
        loss[None] += x[None] * counts[0]

    with ti.ad.Tape(loss):
        leave(counts, left, -1, -1, -1)
        weigh(counts)
    assert x.grad[None] == 1033


def test_parallel_blocks(native):
    @ti.kernel(graph=True)
    def run(x: Ints, y: Ints, left: AnyArray):
        while ti.graph.do_while(left):
            with ti.graph.parallel_context():
                for array in ti.static((x, y)):
                    with ti.graph.parallel():
                        bump(array)
                if ti.static(True):
                    with ti.graph.parallel():
                        left[()] -= 1
            for i in x:
                x[i] += y[i]

    x, y = zeros(2), zeros(2)
    run(x, y, flag(3))
    assert (x.tolist(), y.tolist()) == ([9, 9], [3, 3])


def test_the_deprecated_names_warn(native):
    @ti.kernel(graph=True)
    def run(x: Ints, left: AnyArray):
        while ti.graph_do_while(left):
            with ti.graph_parallel_context():
                with ti.graph_parallel():
                    bump(x)

    x = zeros(1)
    ti.init(arch=ti.cfg.arch, offline_cache=False)
    with pytest.warns(DeprecationWarning, match=r"use ti\.graph\.") as caught:
        run(x, flag(0))
    assert (len(caught), x[0]) == (3, 1)


MISTAKES = [
    ("", "while ti.graph.do_while(f): pass", "requires @ti.kernel(graph=True)"),
    ("", "with ti.graph.parallel_context(): pass", "requires @ti.kernel(graph=True)"),
    ("graph=True", "if x[0]:\n while ti.graph.do_while(f): pass", "kernel top level"),
    ("graph=True", "while ti.graph.do_while(x): pass", "no axes"),
    ("graph=True", "while ti.graph.do_while(f[()]): pass", "ndarray or a field"),
    ("graph=True", "while ti.graph.do_while(): pass", "one argument"),
    ("graph=True", "if ti.graph.do_while(f): pass", "test of a kernel's `while`"),
    ("graph=True", "with ti.graph.parallel(): pass", "directly inside"),
    ("graph=True", "with ti.graph.parallel_context(1): pass", "no arguments"),
    ("graph=True", "with ti.graph.parallel_context(): x[0] = 1", "may contain only"),
    (
        "graph=True",
        "with ti.graph.parallel_context():\n with ti.graph.parallel():\n"
        "  while ti.graph.do_while(f): pass",
        "cannot appear inside",
    ),
    ("graph=True", "with ti.stream_parallel(): pass", "graph=True"),
    ("", "x[0] = 1\nwith ti.stream_parallel(): pass", "all top-level statements"),
    ("", "with ti.stream_parallel():\n with ti.stream_parallel(): pass", "nested"),
    ("", "with ti.stream_parallel() as s: pass", "no `as`"),
    ("", "with open('a'): pass", "not part of the kernel language"),
]


@pytest.mark.parametrize(("options", "body", "fact"), MISTAKES)
def test_mistakes(native, load_module, options, body, fact):
    head = f"import emberjit as ti\n@ti.kernel({options})\n"
    head += "def run(x: ti.types.NDArray, f: ti.types.NDArray):\n"
    module = load_module(head + "".join(f"    {line}\n" for line in body.split("\n")))
    with raises_mentioning(ti.KernelSyntaxError, fact, "loaded.py"):
        module.run(zeros(2), flag(0))
