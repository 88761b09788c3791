"""Small programs to record, and ways to export and replay them."""

import numpy as np
import yaml

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import annotate
from support import AnyArray, floats

SIZE = 19


@ti.kernel
def scale(x: AnyArray, out: AnyArray, gain: ti.f32):
    for i in x:
        out[i] = gain * x[i]


@ti.kernel
def accumulate(x: AnyArray, total: AnyArray):
    for i in x:
        total[i] += x[i]


def own(values):
    array = ti.ndarray(values.dtype.type, values.shape)
    array.from_numpy(values)
    return array


def readings(ticks):
    return [floats(SIZE, seed=100 + tick) for tick in range(ticks)]


def summing(stage="a", port="x", **closing):
    """A tick that gives twice the sum of its inputs so far."""
    total, out = ti.ndarray(ti.f32, SIZE), ti.ndarray(ti.f32, SIZE)

    def tick(x):
        annotate.input_tensors(stage, {port: x})
        annotate.state_tensors(stage, {"total": total})
        accumulate(x, total)
        scale(total, out, 2.0)
        return annotate.output_tensors(stage, {"out": out}, **closing)

    return tick


def record(folder, tick, ticks=3, name="test", **options):
    pipeline.start(name, folder, **options)
    for x in readings(ticks):
        tick(x)
    pipeline.stop()


def compile_quickly(**options):
    target = "cuda" if ti.cfg.arch == ti.cuda else "sse4.2"
    return pipeline.compile_graph(**{"visualize": False, "targets": target} | options)


def export(folder, tick, ticks=3, **options):
    record(folder, tick, ticks)
    return compile_quickly(**options)


def described(path):
    return yaml.safe_load(path.read_bytes())


def assert_replays(folder, program, ticks=3, **options):
    """`program()` gives a tick. Its bundle must agree with it for longer than was recorded."""
    pipeline.start("test", folder)
    tick = program()
    for x in readings(ticks):
        tick(x)
    pipeline.stop()
    path, tick = compile_quickly(**options), program()
    with pipeline.InferenceManager(path) as manager:
        for x in readings(8)[::-1]:
            (got,) = manager.run_policy({manager.inputs[0]: x}).values()
            np.testing.assert_allclose(got, np.asarray(tick(x)), rtol=1e-4, atol=1e-5)
    return path
