"""The hook through which tapes and recordings learn what other threads do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import emberjit as ti
from emberjit import _observer
from support import AnyArray


@ti.kernel
def double(x: AnyArray, y: AnyArray):
    for i in x:
        y[i] = 2 * x[i]


def test_a_watcher_is_told_of_every_use_until_it_leaves(native):
    x, y, told = ti.ndarray(ti.f32, 2), ti.ndarray(ti.f32, 2), []

    def watcher(title, uses):
        told.append(
            (title, [("x" if a is x else "y") + "!" * is_written for _, a, is_written in uses])
        )

    def work():
        x.fill(3)
        double(x, y)
        ti.max(y, 7, out=x)
        y.copy_from(x)
        y[0] = y[1] + 1
        return y.to_numpy()

    _observer.watch_other_threads(watcher)
    try:
        with ThreadPoolExecutor(1) as pool:
            np.testing.assert_array_equal(pool.submit(work).result(), [8, 7])
        with _observer.suspended():
            work()
    finally:
        _observer.unwatch_other_threads(watcher)
    work()
    assert told == [
        ("a fill", ["x!"]),
        ("kernel `double`", ["x", "y!"]),
        ("the operation `max`", ["x!", "y"]),
        ("a copy", ["y!", "x"]),
        ("Python", ["y"]),
        ("Python", ["y!"]),
        ("Python", ["y"]),
    ]
