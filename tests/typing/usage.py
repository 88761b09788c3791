"""A program for both type checkers, which also runs. They must reject each line that ends with
`# rejected`, and no other."""

import dataclasses
from typing import Any, Literal, assert_type

import numpy as np

import emberjit as ti

vec3 = ti.types.Vector[ti.f32, Literal[3]]
mat3 = ti.types.Matrix[ti.f32, Literal[3], Literal[3]]
Floats = ti.types.NDArray[ti.f32, Literal[1]]


@dataclasses.dataclass(frozen=True)
class Bodies:
    position: ti.Ndarray[vec3, Literal[1]]
    mass: Floats
    anything: ti.Ndarray


@ti.func
def turned(turn: mat3, point: vec3, scale: ti.f32) -> vec3:
    return vec3(turn @ point) * scale


@ti.kernel
def moment(bodies: Bodies, weights: ti.Template, shift: ti.math.vec3) -> ti.f64:
    total = ti.f64(0.0)
    for i in bodies.position:
        point = turned(ti.Matrix.identity(float, 3), bodies.position[i] + shift, 2)
        assert_type(point.norm(), float)
        ti.atomic_add(total, bodies.mass[i] * weights[i] * ti.sqrt(point.norm_sqr()))
    return total


@ti.kernel(fastcache=True)
def scale(x: Floats, factor: ti.f32, count: ti.i32) -> None:
    for i in range(ti.min(count, x.shape[0])):
        x[i] *= factor


@ti.dataclass
class Weight:
    place: vec3
    mass: ti.f32


@ti.kernel
def lever(weight: Weight) -> ti.f32:
    return weight.mass * weight.place.norm()


@ti.data_oriented
class Counter:
    @ti.func
    def twice(self, n: int) -> int:
        return 2 * n

    @ti.kernel
    def count(self, n: ti.i32) -> ti.i32:
        return self.twice(n)


def total_of(values: ti.types.TensorLike) -> float:
    return float(ti.sum(values))


def accepted() -> None:
    ti.init(ti.cpu, default_fp=ti.f32)
    a, numbers = ti.ndarray(ti.f32, 4), np.ones(4, np.float32)
    bodies, weights = Bodies(vec3.ndarray(4), numbers, a), ti.field(ti.f32, 4)
    weights.fill(1)
    assert assert_type(moment(bodies, weights, vec3(0, 3, 4)), float) == 40
    assert moment(bodies, weights, shift=ti.Vector([0, 0, 1])) == 8
    assert_type(scale(a, 2.0, 4), None)
    scale(numbers, factor=2, count=4)
    assert assert_type(Counter().count(2), int) == 4
    ti.field(Weight, 2)[0] = Weight(vec3(0), 1)
    assert lever(Weight(vec3(0, 3, 4), mass=2)) == 10
    assert_type(bodies.position[0], vec3)

    assert_type(ti.sqrt(2), float)
    assert_type(ti.max(1, 2), int)
    assert_type(ti.max(1, 2.0, 3), float)
    assert_type(ti.floor(2.5, int), int)
    assert ti.sqrt(vec3(4)).x == 2
    assert_type(ti.sqrt(a), ti.Ndarray)
    assert_type(ti.atan2(1.0, a), ti.Ndarray)
    assert_type(ti.select(a > 0, numbers, 0), ti.Ndarray)
    assert_type(ti.cast(a, ti.i32), ti.Ndarray)
    assert_type(ti.sqrt(numbers), np.ndarray[Any, Any])
    assert_type(ti.sqrt(a, out=a), ti.Ndarray)
    assert_type(-((2 * a + numbers) ** 2), ti.Ndarray)
    assert_type((a < 1).all(), bool)
    assert_type(bodies.position.sum(axis=0), ti.Ndarray)
    assert a.dtype == ti.f32
    assert total_of(a) + total_of(numbers) == 8


def rejected(a: ti.Ndarray, bodies: Bodies) -> None:
    scale(a, 2.0)  # rejected
    scale(a, "2", 4)  # rejected
    scale(a, 2.0, 4.5)  # rejected
    scale([1.0], 2.0, 4)  # rejected
    scale(a, 2.0, counted=4)  # rejected
    moment(a, a, vec3(0))  # rejected
    moment(bodies, a, 1.0)  # rejected
    turned(mat3(0), vec3(0))  # rejected
    Counter().count("2")  # rejected
    Counter().twice(1, 2)  # rejected
    print(Counter().count(1).upper())  # rejected
    print(bodies.velocity)  # rejected
    print(a + "1")  # rejected
    ti.sqrt("4")  # rejected
    ti.sqrt(x=4.0)  # rejected
    ti.sqrt(a, a)  # rejected
    ti.sqrt(a, output=a)  # rejected
    ti.bit_shr(1.5, 1, 2)  # rejected
    ti.block_sync()  # rejected
    lever(Weight(vec3(0), "1"))  # rejected
    total_of(1.0)  # rejected
