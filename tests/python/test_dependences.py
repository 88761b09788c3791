"""What a parallel loop means when its iterations reach the same elements."""

import threading
import warnings

import numpy as np
import pytest

import emberjit as ti
from support import LENGTHS, LONG, AnyArray, Floats, IntGrid, Ints, floats, ints, zeros

pytestmark = pytest.mark.filterwarnings("ignore:this loop runs on one thread")
may_race_on_a_gpu = pytest.mark.x64_only("a GPU keeps only the order that is certain to matter")

# ---- Certain dependences are honoured at any length, on every target ----


@ti.kernel
def chain(h: Ints):
    for i in range(1, h.shape[0]):
        h[i] = h[i - 1] + 1


def test_a_chain_runs_in_order(target):
    for count in (12, LONG):
        h = zeros(count)
        chain(h)
        np.testing.assert_array_equal(h, np.arange(count))


def test_only_the_axis_with_the_dependence_runs_in_order(target):
    @ti.kernel
    def rows(v: IntGrid, sums: Ints, down: IntGrid):
        for i, j in v:
            sums[i] = sums[i] + v[i, j]
        for i, j in v:
            down[i + 1, j] = down[i, j] + v[i, j]

    v, sums, down = ints((700, 301)), zeros(700), zeros((701, 301))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        rows(v, sums, down)
    np.testing.assert_array_equal(sums, v.sum(1))
    np.testing.assert_array_equal(down[1:], v.cumsum(0))


def test_an_element_that_many_iterations_rewrite_loses_nothing(target):
    @ti.kernel
    def rewrite(depth: Ints, out: Ints, counts: Ints, bins: Ints):
        for i in depth:
            if depth[i] < out[0]:
                out[0] = depth[i]
                out[1] = i
        for i in depth:
            counts[i % 4] = counts[i % 4] + 1
        for i in depth:
            for k in ti.static(range(200)):
                if depth[i] == k:
                    bins[k] = bins[k] + 1

    depth, out, counts, bins = ints(20_000, 0, 200), np.int32([999, 0]), zeros(4), zeros(200)
    rewrite(depth, out, counts, bins)
    assert out.tolist() == [depth.min(), depth.argmin()]
    assert counts.tolist() == [5000] * 4
    np.testing.assert_array_equal(bins, np.bincount(depth))


@pytest.mark.filterwarnings("error")
def test_a_maximum_that_is_spelt_with_a_test_stays_parallel(target):
    @ti.kernel
    def extremes(x: Floats, out: Floats):
        for i in x:
            if x[i] > out[0]:
                out[0] = x[i]
            if out[1] >= x[i]:
                out[1] = x[i]
            if x[i] > out[2]:
                out[2] = x[i]

    x, out = floats(LONG), np.float32([0, 0, np.nan])
    x[::7] = np.nan
    extremes(x, out)
    np.testing.assert_array_equal(out, [np.nanmax(x), np.nanmin(x), np.nan])


def test_an_element_that_a_recursive_func_rewrites_loses_nothing(native):
    @ti.real_func
    def count(out: Ints, depth: ti.i32):
        out[0] = out[0] + 1
        if depth > 0:
            count(out, depth - 1)

    @ti.kernel
    def count_all(out: Ints):
        for _ in range(LONG):
            count(out, 1)

    out = zeros(1)
    count_all(out)
    assert out[0] == 2 * LONG


def test_a_dependence_through_two_names_for_one_array_is_seen(target):
    @ti.kernel
    def step(source: AnyArray, result: AnyArray):
        for i in range(1, source.shape[0]):
            result[i] = source[i - 1] + 1

    h = ti.ndarray(ti.i32, LONG)
    step(h, h)
    np.testing.assert_array_equal(h.to_numpy(), np.arange(LONG))


@may_race_on_a_gpu
def test_an_earlier_call_with_another_overlap_hides_no_dependence(target):
    @ti.kernel
    def step(source: Ints, result: Ints, gains: Ints):
        for i in range(1, result.shape[0]):
            result[i] = source[i - 1] + gains[i]

    memory, h, table = zeros(9), zeros(LONG), np.tile(np.int32([0, 1]), (LONG, 1))
    step(memory[:7], memory[1:8], memory[2:])
    step(h, h, np.ones(LONG, np.int32))
    np.testing.assert_array_equal(h, np.arange(LONG))
    step(table[:, 0], table[:, 0], table[:, 1])
    np.testing.assert_array_equal(table[:, 0], np.arange(LONG))


def test_a_long_loop_that_is_held_to_one_thread_warns_once(native):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        chain(zeros(1000))
        assert not seen
        chain(zeros(LONG))
        chain(zeros(LONG))
    assert [warning.category for warning in seen] == [RuntimeWarning]
    assert "for i in range(1, h.shape[0])" in str(seen[0].message)


@pytest.mark.parametrize(("threads", "how"), [(2, "in parallel, "), (None, "on one thread")])
def test_a_loop_can_say_which_is_meant(threads, how, capsys):
    @ti.kernel
    def shift(h: Ints):
        ti.loop_config(parallelize=threads, serialize=not threads)
        for i in range(1, h.shape[0]):
            h[i] = h[i - 1]

    ti.init(show="loops")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        shift(zeros(LONG))
    assert how in capsys.readouterr().out


# ---- Where the data decides, a short loop runs in order on a CPU ----


@may_race_on_a_gpu
def test_computed_indices_that_collide_keep_their_order(target):
    @ti.kernel
    def fold(index: Ints, x: Floats):
        for i in index:
            x[index[i]] = ti.sqrt(x[index[i]] * x[index[i]] + 1)

    for count in (*LENGTHS, 512):
        for spread in (3, 5000):
            index, x = ints(count, 0, spread), np.zeros(spread, np.float32)
            fold(index, x)
            np.testing.assert_allclose(x**2, np.bincount(index, minlength=spread), rtol=1e-4)


@may_race_on_a_gpu
def test_a_distance_that_is_an_argument_keeps_the_order(target):
    @ti.kernel
    def shift(a: Ints, distance: int):
        for i in range(100, 400):
            a[i] = a[i + distance] + 1

    for distance in (*range(-18, 19), -33, -63, -64, -65, 100):
        a = ints(500)
        expected = a.tolist()
        for i in range(100, 400):
            expected[i] = expected[i + distance] + 1
        shift(a, distance)
        assert a.tolist() == expected


@may_race_on_a_gpu
@pytest.mark.parametrize("period", [1, 2, 3])
def test_a_mask_with_or_without_neighbours_keeps_the_order(target, period):
    @ti.kernel
    def relax(a: Ints, period: int):
        for i in range(1, a.shape[0] - 1):
            if i % period == 0:
                a[i] = a[i - 1] - a[i + 1]

    a = ints(300)
    expected = a.tolist()
    for i in range(period, 299, period):
        expected[i] = expected[i - 1] - expected[i + 1]
    relax(a, period)
    assert a.tolist() == expected


# ---- Atomics and sums ----


@pytest.mark.parametrize("count", [100, LONG])
def test_launches_on_several_threads_lose_no_update(native, count):
    @ti.kernel
    def add(labels: Ints, bins: Ints, own: Ints):
        for i in labels:
            bins[labels[i]] += 1
            own[i] += 1

    labels, bins, own = ints(count, 0, 4), zeros(4), zeros(count)
    threads = [
        threading.Thread(target=lambda: [add(labels, bins, own) for _ in range(50)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(bins, 200 * np.bincount(labels))
    assert (own == 200).all()


@pytest.mark.x64_only("it takes too long on the double of the driver")
def test_a_long_sum_of_f32_does_not_drift(target):
    @ti.kernel
    def total(term: ti.f32, count: int) -> tuple[ti.f32, ti.f32]:
        flat, nested = 0.0, 0.0
        for _ in range(count):
            flat += term
        for _ in range(4):
            for _ in range(count // 4):
                nested += term
        return flat, nested

    assert total(0.1, 10**8) == pytest.approx((1e7, 1e7), rel=2e-5)
