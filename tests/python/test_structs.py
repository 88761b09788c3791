"""Structs, their types and their fields, from Python and in kernels."""

import copy

import numpy as np
import pytest

import emberjit as ti
from support import floats, ints, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

vec2 = ti.types.vector(2, ti.f32)
Tag = ti.types.struct(kind=ti.i32, weight=float)


@ti.dataclass
class Ball:
    centre: vec2
    radius: ti.f32
    tag: Tag

    @ti.func
    def grow(self, by):
        self.radius += by

    @ti.func
    def right(self):
        return self.centre.x + self.radius

    def diameter(self):
        return 2 * self.radius


def described(centre, radius, kind, weight):
    return {"centre": centre, "radius": radius, "tag": {"kind": kind, "weight": weight}}


def test_a_struct_with_no_type():
    given = {"a": 1, "v": [1.5, 2], "inner": {"b": True}}
    s = ti.Struct(given)
    assert s.to_dict() == ti.Struct(**given).to_dict() == given
    s.a, s["v"], s.inner = 4, (3, 4), {"b": False}
    s.v.x += 1
    assert s.to_dict() == {"a": 4, "v": [4, 4], "inner": {"b": False}}
    assert (s.keys, len(s), s.items[0], s.entries["a"]) == (list(given), 3, ("a", 4), 4)
    assert given["a"] == 1


def test_a_type_casts_members_and_zeroes_the_rest():
    ball = Ball([1, 2], tag=Tag(2.9))
    assert ball.to_dict() == described([1, 2], 0, 2, 0)
    ball.tag.kind = 7.5
    assert (ball.tag.kind, type(ball.radius)) == (7, float)
    assert Ball.cast(ti.Struct(described([1, 2], 3, 4.5, 5))).tag.kind == 4
    assert Ball.filled_with_scalar(3).to_dict() == described([3, 3], 3, 3, 3)
    assert Ball(radius=2).diameter() == 4


def test_structs_hold_copies():
    centre, tag = vec2(1, 2), Tag(1)
    ball, loose = Ball(centre, 1, tag), ti.Struct(centre=centre, tag=tag)
    twin = copy.deepcopy(ball)
    centre.x = tag.kind = twin.centre.x = twin.tag.kind = 9
    assert (ball.centre.x, ball.tag.kind, loose.centre.x, loose.tag.kind) == (1, 1, 1, 1)
    assert twin.diameter() == 2


def test_members_may_have_the_names_of_attributes():
    kind = ti.types.struct(keys=int, field=int, grad=float, self=int)
    assert kind(1, 2, self=3).to_dict() == {"keys": 1, "field": 2, "grad": 0, "self": 3}
    assert kind(1, 2).field == 2
    x = ti.Struct.field({"inner": kind}, shape=2)
    x.inner.grad[1] = 5
    assert x[1].inner.grad == 5


def test_isinstance_goes_by_members():
    assert isinstance(Ball(), Ball)
    assert isinstance(ti.Struct(kind=1, weight=2.0), Tag)
    assert not isinstance(ti.Struct(kind=1.5, weight=2.0), Tag)
    assert not isinstance(ti.Struct(kind=[1, 2], weight=2.0), Tag)
    assert not isinstance(Ball(), Tag)


def test_a_dataclass_inherits_and_takes_quoted_annotations():
    half = ti.f16

    class Base:
        first: int

    @ti.dataclass
    class Derived(Base):
        second: "half"

    assert list(Derived.members) == ["first", "second"]
    assert Derived.members["second"] == half


def test_bad_structs():
    with raises_mentioning(TypeError, "colour"):
        Tag(colour=1)
    with raises_mentioning(TypeError, "two values", "kind"):
        Tag(1, kind=2)
    with raises_mentioning(TypeError, "got 3"):
        Tag(1, 2, 3)
    with raises_mentioning(TypeError, "number"):
        Tag([1, 2])
    with raises_mentioning(TypeError, "kind, weight"):
        Ball().tag = {"kind": 1}
    with raises_mentioning(TypeError, "shape"):
        Ball().centre = [1, 2, 3]
    with raises_mentioning(AttributeError, "colour"):
        Ball().colour = 1
    with raises_mentioning(TypeError, "'text'"):
        ti.Struct(a="text")
    with raises_mentioning(TypeError, "'a'"):
        ti.types.struct(a=str)
    with raises_mentioning(ValueError, "'shape'"):
        ti.Struct.field({"shape": int})
    with raises_mentioning(ti.CompilationError, "default"):

        @ti.dataclass
        class WithDefault:
            a: int = 1


def test_an_element_reads_and_writes_its_field():
    balls = Ball.field(shape=3, offset=-1)
    held = balls[1]
    balls[1] = Ball([1, 2], 3)
    balls[1].tag.kind = 4.5
    balls[1].centre.y += 1
    assert held.to_dict() == described([1, 3], 3, 4, 0)
    assert (held.diameter(), balls.tag.kind[1]) == (6, 4)
    balls[-1] = held
    balls[0] = described([5, 6], 7, 8, 9)
    assert balls.radius.to_numpy().tolist() == [3, 7, 3]
    kept = copy.copy(held)
    balls.fill(0)
    assert (kept.radius, held.radius) == (3, 0)


def test_whole_struct_fields():
    a, b = Ball.field(shape=4), ti.field(Ball, 4, layout=ti.Layout.SOA)
    values = described(floats((4, 2)), floats(4, seed=1), ints(4), floats(4, seed=2))
    a.from_numpy(values)
    b.copy_from(a)
    np.testing.assert_equal(b.to_numpy(), values)
    b.fill(Ball(radius=2, tag=Tag(3)))
    assert b[3].to_dict() == described([0, 0], 2, 3, 0)
    with raises_mentioning(ValueError, "centre, radius, tag"):
        a.from_numpy({"radius": floats(4)})


def test_members_placed_one_by_one():
    balls = Ball.field()
    ti.root.dense(ti.i, 4).place(balls.tag.kind, balls.tag.weight)
    ti.root.dense(ti.i, 4).place(balls.centre, balls.radius)
    ti.root.lazy_grad()
    assert balls.shape == balls.tag.shape == balls.grad.shape == (4,)
    assert balls.grad.tag.keys == ["weight"]


def test_gradients_of_a_struct_field():
    x = ti.Struct.field({"a": float, "v": vec2}, shape=2, needs_grad=True)
    x.grad[1].v = [1, 2]
    assert x.v.grad is x.grad.v
    assert (x.v.grad[1].y, x[1].v.y) == (2, 0)
    with raises_mentioning(RuntimeError, "i32"):
        Ball.field(shape=2, needs_grad=True)


def test_struct_fields_in_a_kernel(target):
    balls, out = Ball.field(shape=37), ti.field(ti.f32, 37)

    @ti.kernel
    def run():
        balls.fill(1)
        for i in balls:
            if i % 3 == 0:
                balls[i] = Ball([i, 0], tag=Tag(kind=i + 0.5))
            balls[i].grow(2)
            local = balls[i]
            local.grow(10)
            out[i] = local.right() + balls.tag.kind[i]

    run()
    assert out.to_numpy().tolist() == [15 if i % 3 else 2 * i + 12 for i in range(37)]
    assert balls.radius.to_numpy().tolist() == [3 if i % 3 else 2 for i in range(37)]


def test_a_kernel_follows_a_captured_struct():
    tag, balls = Tag(1), Ball.field(shape=2)

    @ti.kernel
    def run():
        balls.fill(Ball(radius=2, tag=tag))

    for tag.kind in 1, 5:
        run()
        assert balls[1].to_dict() == described([0, 0], 2, tag.kind, 0)


def test_local_structs_are_values():
    captured = ti.Struct(a=2, v=[1.0, 2.0])

    @ti.kernel
    def run(n: ti.i32) -> ti.types.vector(4, ti.f32):
        first = ti.Struct(a=1, inner={"v": [0.5, n]})
        second = first
        second.a += n
        second.inner.v[0] = 7
        third = captured
        third.a *= n
        return [first.a + first.inner.v[0], second.a, second.inner.v.sum(), third.a]

    assert run(3).to_list() == [1.5, 4, 10, 6]
    assert captured.a == 2


def test_structs_as_arguments_and_results():
    @ti.func
    def heavier(tag: Tag) -> Tag:
        tag.weight += 1
        return tag

    @ti.kernel
    def update(ball: Ball) -> Ball:
        return Ball(ball.centre * 2, ball.right(), heavier(ball.tag))

    balls = Ball.field(shape=())
    held = balls[None]
    balls[None] = Ball([1, 2], 3, Tag(4, 5))
    for given in Ball([1, 2], 3, Tag(4, 5)), held:
        result = update(given)
        assert result.to_dict() == described([2, 4], 4, 4, 6)
        assert result.diameter() == 8
