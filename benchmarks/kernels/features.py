"""Features other than plain kernels, for emberjit and the peers that share its language."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import emberjit as ti
from benchmarks.kernels import Launch, Unsupported, in_ti
from benchmarks.kernels.in_ti import FIELDS, Floats, Ints, bind, kernel, read, to_own
from benchmarks.references import Array
from benchmarks.systems import OURS, current


def require(applies: bool) -> None:
    if not applies:
        raise Unsupported


def keeping(make: Callable[[], Any], convert: Callable[[Any], Array]) -> Launch:
    """A launch whose output is what `make` last gave."""
    kept = [None]

    def run() -> None:
        kept[0] = make()

    return Launch(run, (), (kept,), lambda _: convert(kept[0]))


def bind_create(x: Array, _: Array) -> Launch:
    def create() -> Any:
        array = in_ti.create(ti.f32, x.shape)
        array.fill(1)  # or a system could put off getting the memory
        return array

    return keeping(create, read)


def fill(value: float, _: Any, array: Any) -> None:
    array.fill(value)


def bind_to_numpy(x: Array, _: Array) -> Launch:
    return keeping(to_own(x).to_numpy, np.asarray)


def bind_from_numpy(x: Array, y: Array) -> Launch:
    array = to_own(y)
    return Launch(array.from_numpy, (x.copy(),), (array,), read)


def bind_elements(x: Array, y: Array) -> Launch:
    indices = np.linspace(0, len(x) - 1, 100).round().astype(int).tolist()

    def copy(source: Any, target: Any) -> None:
        for i in indices:
            target[i] = source[i]

    return bind(copy, x, y)


def bind_numpy_arguments(a: float, x: Array, y: Array, wrap: Any = np.asarray) -> Launch:
    require(not FIELDS)
    arguments = a, wrap(x.copy()), wrap(y.copy())
    return Launch(in_ti.saxpy, arguments, arguments, np.asarray)


def bind_torch_arguments(a: float, x: Array, y: Array) -> Launch:
    require(not FIELDS)
    sys.path += os.environ.get("BENCHMARK_PEER_SITES", "").split(":")
    import torch

    return bind_numpy_arguments(a, x, y, torch.from_numpy)


def bind_captured_fields(a: float, *arrays: Array) -> Launch:
    require(FIELDS)
    x, y = map(to_own, arrays)

    @kernel
    def saxpy(a: ti.f32) -> None:
        for i in x:
            y[i] += a * x[i]

    return Launch(saxpy, (a,), (y,), read)


def bind_structs(a: float, x: Array, y: Array) -> Launch:
    require(FIELDS)
    particles = ti.types.struct(speed=ti.f32, place=ti.f32).field(shape=x.shape)
    particles.from_numpy({"speed": x, "place": y})

    @kernel
    def move(dt: ti.f32) -> None:
        for i in particles:
            particles[i].place += dt * particles[i].speed

    return Launch(move, (a,), (particles.place,), read)


@ti.data_oriented
class Particles:
    def __init__(self, speed: Array, place: Array) -> None:
        self.speed, self.place = to_own(speed), to_own(place)

    @kernel
    def move(self, dt: ti.f32) -> None:
        for i in self.place:
            self.place[i] += dt * self.speed[i]


def bind_methods(a: float, x: Array, y: Array) -> Launch:
    require(FIELDS)
    particles = Particles(x, y)
    return Launch(lambda: particles.move(a), (), (particles.place,), read)


@kernel
def draw(y: Floats) -> None:
    for i in y:
        y[i] = ti.random()


def bind_random(_: Array, y: Array) -> Launch:
    return bind(draw, y)._replace(read=lambda array: np.sort(read(array)))


def sort(x: Any, y: Any) -> None:
    y.copy_from(x)
    ti.algorithms.parallel_sort(y)


def bind_sort(x: Array, y: Array) -> Launch:
    require(FIELDS)  # gstaichi sorts nothing else
    return bind(sort, x, y)


@kernel
def running_sum(y: Ints) -> None:
    ti.loop_config(serialize=True)
    for i in range(1, y.shape[0]):
        y[i] += y[i - 1]


def bind_prefix_sum(x: Array, y: Array) -> Launch:
    """gstaichi's executor refuses a CPU, where its users write a serial kernel."""
    is_ours = current().package == OURS
    scan = ti.algorithms.PrefixSumExecutor(len(x)).run if is_ours else running_sum

    def run(source: Any, target: Any) -> None:
        target.copy_from(source)
        scan(target)

    return bind(run, x, y)
