"""`ti.create_stream`, `ti.create_event`, `qd_stream=` and `ti.stream_parallel`."""

import pytest

import emberjit as ti
from support import Ints, raises_mentioning


@ti.kernel
def add(x: Ints, out: Ints, amount: ti.i32):
    for i in out:
        out[i] = x[i] + amount


def test_launches_on_streams_that_an_event_joins(native):
    x, y, z = (ti.ndarray(ti.i32, 40) for _ in range(3))
    with ti.create_stream() as first, ti.create_stream() as second, ti.create_event() as event:
        assert bool(first.handle) == bool(event.handle) == (ti.cfg.arch == ti.cuda)
        add(x, y, 1, qd_stream=first)
        event.record(first)
        event.wait(qd_stream=second)
        add(y, z, qd_stream=second, amount=10)
        event.record(second)
        event.synchronize()
        add(z, x, 100, qd_stream=None)
        second.synchronize()
    assert first.handle == event.handle == 0
    assert x.to_numpy().tolist() == [111] * 40


def test_a_fault_on_a_stream_is_raised_by_the_time_it_is_synchronised(native):
    with ti.create_stream() as stream, pytest.raises(ti.KernelIndexError):
        add(ti.ndarray(ti.i32, 1), ti.ndarray(ti.i32, 2), 1, qd_stream=stream)
        stream.synchronize()


def test_a_stream_outlives_its_session_and_a_borrowed_one_is_not_destroyed(native):
    stream = ti.create_stream()
    ti.init(arch=ti.cfg.arch)
    x = ti.ndarray(ti.i32, 2)
    with ti.Stream(stream.handle) as borrowed:
        add(x, x, 1, qd_stream=borrowed)
    add(x, x, 1, qd_stream=stream)
    stream.destroy()
    assert x[0] == 2


def test_stream_parallel_blocks(native):
    @ti.kernel
    def fill(x: Ints, y: Ints):
        """A docstring is no statement."""
        with ti.stream_parallel():
            for i in x:
                x[i] = i
            for i in x:
                x[i] *= 2
        with ti.stream_parallel():
            for i in y:
                y[i] = -i

    x, y = ti.ndarray(ti.i32, 3), ti.ndarray(ti.i32, 2)
    fill(x, y)
    assert (x.to_numpy().tolist(), y.to_numpy().tolist()) == ([0, 2, 4], [0, -1])


def test_launches_that_take_no_stream(native):
    @ti.kernel(graph=True)
    def graph():
        pass

    x, loss = ti.ndarray(ti.i32, 2), ti.field(ti.f32, (), needs_grad=True)
    with ti.create_stream() as stream:
        with raises_mentioning(RuntimeError, "graph=True"):
            graph(qd_stream=stream)
        with raises_mentioning(RuntimeError, "autodiff"):
            add.grad(x, x, 1, qd_stream=stream)
        with raises_mentioning(RuntimeError, "Tape"), ti.ad.Tape(loss):
            add(x, x, 1, qd_stream=stream)
        with raises_mentioning(ti.CallError, "needs an argument for `amount`"):
            add(x, x, qd_stream=stream)
    with raises_mentioning(ti.ArgumentError, "needs a ti.Stream"):
        add(x, x, 1, qd_stream=1)
