"""Launches that take a bundle's less usual paths."""

import ctypes

import numpy as np

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import annotate
from pipelines import SIZE, assert_replays, export, own, readings
from support import AnyArray


def one_kernel(kernel):
    out = ti.ndarray(ti.f32, SIZE)

    def tick(x):
        annotate.input_tensors("a", {"x": x})
        out.fill(0)
        kernel(x, out)
        return annotate.output_tensors("a", {"out": out})

    return tick


def test_more_arrays_than_a_gpus_parameter_holds(native, tmp_path):
    terms = [own(np.float32([n])) for n in range(300)]

    @ti.kernel
    def add_all(x: AnyArray, out: AnyArray):
        for i in x:
            total = x[i]
            for term in ti.static(terms):
                total += term[0]
            out[i] = total

    assert_replays(tmp_path, lambda: one_kernel(add_all))


def test_a_long_scatter(native, tmp_path):
    count = 2000 if ti.cfg.arch == ti.cuda else 400_000

    @ti.kernel
    def spread(x: AnyArray, out: AnyArray):
        for i in range(count):
            out[i * 7 % SIZE] += ti.floor(4 * x[i % SIZE])

    assert_replays(tmp_path, lambda: one_kernel(spread))


def test_each_tick_prints(native, tmp_path, capfd):
    @ti.kernel
    def tell(x: AnyArray, out: AnyArray):
        print("it is", int(x[0]))

    with pipeline.InferenceManager(export(tmp_path, one_kernel(tell), validate=False)) as manager:
        capfd.readouterr()
        for value in (3, 4):
            manager.run_policy({"a/x": np.full_like(readings(1)[0], value)})
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "it is 3\nit is 4\n"
