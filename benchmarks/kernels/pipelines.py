"""A tick of small kernels: emberjit replays its bundle, and the peers launch them one by one."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import emberjit as ti
from benchmarks.kernels import Launch
from benchmarks.kernels.features import keeping, require
from benchmarks.kernels.in_ti import Floats, bind, kernel, read, to_own
from benchmarks.programs import TICK_IN_TI, load_tick
from benchmarks.references import Array
from benchmarks.systems import OURS, current


@cache
def kernels() -> list[Any]:
    return load_tick(TICK_IN_TI, kernel=kernel, Floats=Floats)


def launch_each(x: Any, y: Any) -> None:
    for function in kernels():
        function(x, y)


def export(*arrays: Array) -> Path:
    x, y = map(to_own, arrays)
    ti.pipeline.start("tick", os.environ["BENCHMARK_FOLDER"])
    for _ in range(2):
        ti.pipeline.annotate.input_tensors("steps", {"x": x})
        ti.pipeline.annotate.state_tensors("steps", {"y": y})
        launch_each(x, y)
        ti.pipeline.annotate.output_tensors("steps", {"result": y})
    ti.pipeline.stop()
    return ti.pipeline.compile_graph(visualize=False)


def bind_tick(x: Array, y: Array) -> Launch:
    if current().package != OURS:
        return bind(launch_each, x, y)
    manager, result = ti.pipeline.InferenceManager(export(x, y)), to_own(np.zeros_like(y))
    manager.bind_input("steps/x", to_own(x))
    manager.bind_output("steps/result", result)
    return Launch(manager.run, (), (result,), read)


def bind_open_bundle(x: Array, y: Array) -> Launch:
    require(current().package == OURS)
    path = export(x, y)

    def run_once() -> Array:
        with ti.pipeline.InferenceManager(path) as manager:
            return manager.run_policy({"steps/x": x})["steps/result"]

    return keeping(run_once, np.asarray)
