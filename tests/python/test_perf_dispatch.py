"""`ti.perf_dispatch`. The clock is a fake, which each candidate moves on by its own cost."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import emberjit as ti
from emberjit import _dispatch
from support import raises_mentioning


@pytest.fixture
def race(monkeypatch):
    """Makes a dispatcher of `size`, whose candidates `a` and `b` take the time in `costs`."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(_dispatch, "time", clock)

    def make(costs, is_b_compatible=None, **options):
        @ti.perf_dispatch(get_geometry_hash=lambda size: size, **options)
        def job(size): ...

        def spend(name, size):
            clock.now += costs(size)[name]
            return name

        @job.register
        def a(size):
            return spend("a", size)

        @job.register(is_compatible=is_b_compatible)
        def b(size):
            return spend("b", size)

        return lambda size, calls: "".join(job(size=size) for _ in range(calls))

    return make


def test_candidates_take_turns_and_the_fastest_wins_for_each_geometry(race):
    run = race(lambda size: {"a": size, "b": 5}, active=2)
    assert run(1, 9) == "ababab" + "aaa"
    assert run(9, 9) == "ababab" + "bbb"
    assert run(1, 2) == "aa"


def test_a_warm_up_is_not_timed(race):
    costs = {"a": 100, "b": 5}
    run = race(lambda size: costs)
    assert run(0, 2) == "ab"
    costs["a"] = 1
    assert run(0, 4) == "ab" + "aa"


@pytest.mark.parametrize("limit", [{"repeat_after_count": 4}, {"repeat_after_seconds": 2.5}])
def test_a_limit_starts_another_trial(race, limit):
    costs = {"a": 1, "b": 5}
    run = race(lambda size: costs, **limit)
    assert run(0, 7) == "abab" + "aaa"
    costs["a"] = 9
    assert run(0, 3) == "ab" + "b"


def test_a_winner_never_gets_a_call_that_it_is_not_compatible_with(race):
    allowed = [True]
    run = race(lambda size: {"a": 5, "b": 1}, lambda size: allowed[0])
    assert run(0, 5) == "abab" + "b"
    allowed[0] = False
    assert run(0, 2) == "aa"


def test_the_environment_can_force_a_candidate(race, monkeypatch):
    monkeypatch.setenv("QD_PERFDISPATCH_FORCE", "other:a, job:b")
    assert race(lambda size: {"a": 1, "b": 5})(0, 6) == "bbbbbb"
    monkeypatch.setenv("QD_PERFDISPATCH_FORCE", "job:c")
    with pytest.warns(UserWarning, match="c is none of a, b"):
        assert race(lambda size: {"a": 1, "b": 5})(0, 5) == "ababa"
    monkeypatch.setenv("QD_PERFDISPATCH_FORCE", "job")
    with raises_mentioning(ValueError, "QD_PERFDISPATCH_FORCE", "dispatcher:function"):
        race(None)


def test_a_sole_kernel_runs_with_no_hash_and_its_arguments_are_not_kept(native):
    @ti.perf_dispatch(get_geometry_hash=lambda x: 1 / 0)
    def bump(x): ...

    with raises_mentioning(RuntimeError, "bump has no function"):
        bump(None)

    @bump.register
    @ti.kernel(graph=True)
    def by_kernel(x: ti.types.NDArray):
        for i in x:
            x[i] += 1

    x = np.zeros(3, np.int32)
    bump(x)
    by_kernel(x)
    assert x.tolist() == [2, 2, 2]
    x = weakref.ref(x)
    assert x() is None


def test_mistakes_in_registering_are_refused():
    @ti.perf_dispatch(get_geometry_hash=hash)
    def job(x, y): ...

    with raises_mentioning(ti.KernelSyntaxError, "(x, y)", "(y, x)"):
        job.register(lambda y, x: 0)
    with raises_mentioning(ti.KernelSyntaxError, "above @ti.kernel"):

        @ti.kernel
        @job.register
        def misplaced(x: ti.i32, y: ti.i32): ...

    with raises_mentioning(ValueError, "active=0"):
        ti.perf_dispatch(get_geometry_hash=hash, active=0)
