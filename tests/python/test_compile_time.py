"""Templates, `ti.static`, containers and plain Python that runs while a kernel is lowered."""

import enum
import math
import textwrap

import numpy as np
import pytest

import emberjit as ti
from support import AnyArray, Ints, counting, ints, mapped, zeros

pytestmark = pytest.mark.usefixtures("native")


class Mode(enum.IntEnum):
    ADD = 1
    MULTIPLY = 2


def test_each_template_value_has_code_of_its_own():
    @ti.kernel
    def combine(x: ti.i32, mode: ti.template(), operands: ti.template()) -> ti.i32:
        result = x
        for operand in ti.static(operands):
            if ti.static(mode == Mode.ADD):
                result += operand
            else:
                result *= operand
        return result

    for _ in range(2):
        assert combine(10, Mode.ADD, (2, 3)) == 15
        assert combine(10, Mode.MULTIPLY, (2, 3)) == 60
        assert combine(10, Mode.ADD, (2, 4)) == 16
        assert combine(10, Mode.ADD, ()) == 10


def test_templates_that_compare_equal_keep_their_types_and_signs():
    @ti.kernel
    def describe(value: ti.template()) -> ti.i32:
        return ti.static(len(repr(value)))

    values = [1, 1.0, True, 0.0, -0.0, (1,), (1.0,), -1, -2, None]
    assert [describe(value) for value in values] == [len(repr(value)) for value in values]


def test_types_and_funcs_can_be_template_arguments():
    @ti.func
    def negate(x):
        return -x

    @ti.func
    def double(x):
        return x * 2

    @ti.kernel
    def apply(func: ti.template(), dtype: ti.template(), x: ti.f32) -> ti.f32:
        return func(ti.cast(x, dtype))

    calls = [(negate, ti.i32), (negate, ti.f32), (double, ti.f32)]
    assert [apply(*call, 2.5) for call in calls] == [-2, -2.5, 5]


def test_an_array_specialises_on_its_type_and_rank_but_not_its_extents():
    @ti.kernel
    def fill_with_rank(x: AnyArray):
        for at in ti.grouped(x):
            x[at] = len(x.shape)

    for shape, dtype in [(5, np.int32), (5, np.float64), ((2, 3, 4), np.int32)]:
        x = np.zeros(shape, dtype)
        fill_with_rank(x)
        assert (x == x.ndim).all()
    with counting() as counts:
        fill_with_rank(zeros(1000))
    assert counts == {"source_hits": 0, "ir_hits": 0, "compiles": 0}


def test_a_branch_that_is_statically_false_is_not_lowered():
    @ti.kernel
    def choose(x: ti.i32, broken: ti.template()) -> ti.i32:
        if ti.static(broken):
            return x.no_such_attribute
        return x + 1

    assert choose(1, False) == 2


def test_a_static_loop_takes_static_break_and_continue():
    @ti.kernel
    def digits() -> ti.i32:
        number = 0
        for k in ti.static(range(1, 100)):
            if ti.static(k == 2):
                continue
            if ti.static(k == 5):
                break
            number = number * 10 + k
        return number

    assert digits() == 134


def test_static_loops_unpack_zip_enumerate_and_ndrange():
    @ti.kernel
    def fill(out: Ints):
        for k, value in ti.static(enumerate((7, 8))):
            out[k] = value
        for k, value in ti.static(zip((2, 3), [5, 6], strict=True)):
            out[k] = value
        for at in ti.static(ti.grouped(ti.ndrange(2, (1, 3)))):
            out[3 + at[0] * 2 + at[1]] = at[0] * 10 + at[1]

    out = zeros(8)
    fill(out)
    assert out.tolist() == [7, 8, 5, 6, 1, 2, 11, 12]


def test_static_makes_aliases_and_is_recognised_under_any_name():
    unrolled = ti.static

    @ti.kernel
    def copy_head(source_array: Ints, destination_array: Ints):
        a, b = unrolled(source_array, destination_array)
        for k in unrolled(range(2)):
            b[k] = a[(2, 0)[k]]

    out = zeros(2)
    copy_head(np.int32([4, 5, 6]), out)
    assert out.tolist() == [6, 4]


def test_constants_combine_with_pythons_arithmetic():
    @ti.kernel
    def constant() -> ti.i32:
        return 2**100 // 2**97 + int(math.sqrt(16)) * 10 + ti.static(3 in (1, 3)) * 100

    assert constant() == 148


def test_containers_hold_copies_of_kernel_values():
    @ti.func
    def shuffle(x):
        y = x
        items = [y, y + 1]
        named = {"tens": y * 10}
        y = 0
        items[0] += 2
        first, second = items
        return first * 1000 + second * 100 + named["tens"] + y

    assert mapped(shuffle, np.int32([1, 2])).tolist() == [3210, 4320]


def test_comprehensions_nest_and_filter():
    @ti.func
    def weigh(x):
        m = ti.Matrix([[x * j + k for k in range(3)] for j in range(2)])
        odd = ti.Vector([m[j, k] for j in range(2) for k in range(3) if (j + k) % 2])
        return odd.dot(ti.Vector([100, 10, 1]))

    assert mapped(weigh, np.int32([3])).tolist() == [135]


def test_a_starred_sequence_spreads_into_arguments():
    @ti.func
    def digits(a, b, c):
        return a * 100 + b * 10 + c

    @ti.func
    def use(x):
        pair = (x, x + 1)
        return digits(*pair, 9) + max(*pair, 0) * 1000

    assert mapped(use, np.int32([1])).tolist() == [2129]


def test_a_plain_callable_computes_with_kernel_values():
    @ti.func
    def double(x):
        return x * 2

    def horner(x, coefficients):
        total = 0
        for coefficient in coefficients:
            total = coefficient + total * x
        return double(ti.max(1 - total, -20))

    @ti.func
    def use(x):
        return horner(x, coefficients=(1, 0, -3))

    x = ints(19, -6, 6)
    assert mapped(use, x).tolist() == (2 * np.maximum(4 - x * x, -20)).tolist()


def test_a_plain_callable_runs_when_lowering_and_not_at_each_launch():
    calls = []

    def noted(value):
        calls.append(value)
        return value

    @ti.kernel
    def add(x: ti.i32) -> ti.i32:
        return x + ti.static(noted(5))

    assert add(0) == 5
    calls.clear()
    assert (add(1), add(2), calls) == (6, 7, [])


@ti.data_oriented
class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @ti.func
    def transform(self, x):
        return x * self.factor

    @ti.kernel
    def apply(self, x: Ints):
        for i in x:
            x[i] = self.transform(x[i])


@ti.data_oriented
class Shifter(Scaler):
    @ti.func
    def transform(self, x):
        return x + self.factor


def test_kernel_methods_see_their_own_instance_and_its_overrides():
    x = ti.ndarray(ti.i32, 3)
    x.fill(1)
    for instance in (Scaler(2), Scaler(5), Shifter(5)):
        instance.apply(x)
    assert x.to_numpy().tolist() == [15] * 3


def test_a_data_oriented_object_can_be_a_template_argument():
    @ti.kernel
    def use(transformer: ti.template(), x: ti.i32) -> ti.i32:
        return transformer.transform(x)

    assert [use(instance, 10) for instance in (Scaler(3), Shifter(3), Scaler(4))] == [30, 13, 40]


def test_a_postponed_local_annotation_sees_enclosing_locals(project):
    (project.folder / "main.py").write_text(
        textwrap.dedent("""
        from __future__ import annotations
        import emberjit as ti

        dtype = ti.f32

        def make(dtype):
            def inner(size):
                class Holder:
                    @ti.kernel
                    def wrap(self, n: int) -> int:
                        parts: ti.types.vector(size, dtype) = ti.Vector([n, n])
                        return parts[0]

                return Holder()

            return inner(2)

        def main(name):
            return make(getattr(ti, name)).wrap(70_000)
        """)
    )
    assert [project.run(name).result for name in ("u8", "u16")] == [112, 4464]
    assert project.run("u8").counters == (1, 0, 0)


def test_a_loop_under_a_constant_test_is_parallel_unless_it_leaves():
    @ti.func
    def leave_early(x: ti.template()):
        for i in x:
            if i == 3:
                break
            x[i] += 1

    @ti.kernel
    def run(x: Ints, wanted: ti.template()):
        if wanted:
            leave_early(x)

    @ti.func
    def fill(x: ti.template()):
        for i in x:
            x[i] = ti.random(ti.i32)

    @ti.kernel
    def draw(x: Ints, is_static: ti.template()):
        if ti.static(is_static):
            fill(x)
        elif not is_static:
            fill(x)

    x = zeros(6)
    run(x, True)
    run(x, False)
    assert x.tolist() == [1, 1, 1, 0, 0, 0]
    # Each iteration of a parallel loop has a stream of its own, and a serial loop has one in all.
    drawn = zeros((2, 6))
    for is_static in (0, 1):
        ti.init(random_seed=1)
        draw(drawn[is_static], is_static)
    assert drawn[0].tolist() == drawn[1].tolist()


@pytest.mark.parametrize("is_static", [False, True])
def test_ndrange_nests_its_axes_in_the_order_given(native, is_static):
    @ti.kernel
    def number(x: ti.types.NDArray, axes: ti.Template):
        count = 0
        if ti.static(is_static):
            for index in ti.static(ti.grouped(ti.ndrange(2, (1, 4), 2, axes=axes))):
                x[index] = count
                count += 1
        else:
            ti.loop_config(serialize=True)
            for i, j, k in ti.ndrange(2, (1, 4), 2, axes=axes):
                x[i, j, k] = count
                count += 1

    x = np.zeros((2, 4, 2), np.int32)
    for axes in (1, 2, 0), (0, 1, 2), (2, 0, 1):
        number(x, axes)
        assert x[:, 1:].transpose(axes).ravel().tolist() == list(range(12))
    with pytest.raises(ti.KernelSyntaxError, match="permutation"):
        number(x, (0, 1, 1))
