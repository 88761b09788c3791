"""Exports the bundles that the tests keep, into a new folder: `python export.py abi3`.

A folder stands for what a release wrote, so it is never exported again. When a format or the kernel
ABI gets a new number, add a folder beside the old ones, and run the tests on all of them.
"""

import sys
from pathlib import Path

import numpy as np

import emberjit as ti
from emberjit import pipeline
from emberjit.pipeline import annotate

Array = ti.types.ndarray()


@ti.kernel
def smooth(x: Array, echo: Array, weights: Array, mean: Array, y: Array):
    for i in x:
        mean[i] = 0.5 * mean[i] + 0.25 * x[i] * weights[i] + 0.25 * echo[i]
        y[i] = ti.sin(mean[i])


@ti.kernel
def gather(y: Array, index: Array, planes: ti.template(), scale: ti.f32, sums: Array, one: Array):
    for i in y:
        sums[i * i % 3] += y[i] * planes[i][1]
    one[0] = y[index[0]] * scale


@ti.kernel
def draw(noise: Array):
    for i in noise:
        noise[i] = ti.random(ti.u32)


@ti.kernel
def say(noise: Array, level: ti.i32, loud: Array):
    loud[0] = level + 1
    if level > 0:
        print("level", level, noise[0])


def array(values, dtype=ti.f32):
    made = ti.ndarray(dtype, len(values))
    made.from_numpy(np.asarray(values, made.to_numpy().dtype))
    return made


def steady():
    x, weights, mean = array(np.ones(8)), array(np.arange(1, 9)), array(np.ones(8))
    y, echo, one = array(np.zeros(8)), array(np.full(8, 2)), array([0])
    index, sums = array([0], ti.i32), array(np.zeros(3), ti.f64)
    planes = ti.Vector.field(2, ti.f32, 8, layout=ti.Layout.SOA)
    planes.from_numpy(np.arange(16, dtype=np.float32).reshape(8, 2))
    for tick in range(3):
        yield
        x.fill(1 + tick)
        index.fill(tick)
        annotate.input_tensors("filter", {"x": x, "echo": echo})
        annotate.state_tensors("filter", {"mean": mean})
        smooth(x, echo, weights, mean, y)
        annotate.output_tensors("filter", {"y": y})
        annotate.input_tensors("count", {"y": y, "index": index})
        sums.fill(1.1)
        gather(y, index, planes, 3.0, sums, one)
        echo.copy_from(y)
        annotate.output_tensors("count", {"sums": sums, "one": one, "echo": echo})


def lively():
    noise, loud = array(np.zeros(4), ti.u32), array([0], ti.i32)
    for tick in range(2):
        yield
        annotate.input_tensors("draw", {})
        draw(noise)
        annotate.output_tensors("draw", {"noise": noise})
        _, level = annotate.input_tensors("say", {"noise": noise, "level": -tick})
        say(noise, level, loud)
        annotate.output_tensors("say", {"loud": loud})
        print("noise", noise)


folder = Path(sys.argv[1])
folder.mkdir()
for program in (steady, lively):
    ti.init(arch=ti.cpu, random_seed=7)
    ticks = program()
    next(ticks)
    pipeline.start(program.__name__, folder)
    list(ticks)
    pipeline.stop()
    pipeline.compile_graph(visualize=False, targets=["x64", "sm_75"])
