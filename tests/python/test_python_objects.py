"""Python's own containers, classes and properties, where they meet kernel values."""

import collections
import dataclasses
import functools
import gc
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import emberjit as ti
from support import Ints, raises_mentioning, zeros

pytestmark = pytest.mark.usefixtures("native")


def test_items_reached_through_a_view_or_an_iterator_are_followed():
    forces = {"wind": ti.Vector([1, 0]), "gravity": ti.Vector([0, 2])}
    rows = [ti.Vector([1, 1])]

    @ti.kernel
    def total() -> ti.i32:
        return sum(forces.values())[1] + sum(reversed(rows))[0]

    assert total() == 3
    forces["gravity"][1] = 7
    rows[0][0] = 10
    assert total() == 17


@pytest.mark.parametrize("kind", [collections.deque, type("Sizes", (list,), {})])
def test_a_container_of_any_standard_kind_is_followed(kind):
    sizes, table = kind([1, 2]), collections.OrderedDict(a=1)

    @ti.kernel
    def total() -> ti.i32:
        result = sum(table.values())
        for size in ti.static(sizes):
            result += size
        return result

    assert total() == 4
    sizes.append(10)
    table["b"] = 100
    assert total() == 114


def test_the_right_side_is_copied_before_anything_is_assigned():
    class Pair(NamedTuple):
        first: object
        second: object

    def swap(a, b):
        return b, a

    @ti.kernel
    def shuffle(n: ti.i32) -> tuple[ti.i32, ti.i32, ti.i32, ti.i32, ti.i32]:
        p = [n, 2]
        p[1], p[0] = p
        a, b = n, 5
        a, b = swap(a, b)
        pair = Pair(a, a)
        a = 100
        return p[0], p[1], b, pair.first, a

    assert shuffle(1) == (2, 1, 1, 5, 100)


def test_a_conditional_chooses_between_tuples_item_by_item():
    @ti.kernel
    def choose(flag: ti.i32) -> tuple[ti.i32, ti.f32]:
        return (16777217, 0.5) if flag else (1, 2)

    assert (choose(1), choose(0)) == ((16777217, 0.5), (1, 2))


@dataclasses.dataclass
class Scaled:
    values: Ints
    factor: ti.i32

    @ti.func
    def at(self, i):
        return self.values[i] * self.factor


def test_a_method_of_a_dataclass_argument_sees_its_members_as_arguments():
    @ti.kernel
    def write_then_read(scaled: Scaled, i: ti.i32) -> ti.i32:
        scaled.values[i] = 5
        return scaled.at(i)

    assert write_then_read(Scaled(zeros(3), 2), 1) == 10
    before = ti.cache.stats()
    assert write_then_read(Scaled(zeros(3), 3), 2) == 15
    assert ti.cache.stats() == before


def test_a_dataclass_made_in_a_kernel_can_be_passed_to_a_func():
    @ti.func
    def last(scaled: Scaled):
        return scaled.at(scaled.values.shape[0] - 1)

    @ti.kernel
    def read(x: Ints, n: ti.i32) -> ti.i32:
        return last(Scaled(x, n + 1))

    assert read(np.int32([1, 2, 3]), 9) == 30


def test_a_captured_matrix_follows_the_rules_of_the_kernel():
    square = ti.Matrix([[2, 0], [0, 4]])

    @ti.kernel
    def determinant() -> ti.i32:
        return square.determinant()

    @ti.kernel
    def compare() -> ti.i32:
        if square == square.transpose():
            return 1
        return 0

    assert determinant() == 8
    with raises_mentioning(ti.KernelTypeError, "condition"):
        compare()


@pytest.mark.parametrize("decorator", [property, functools.cached_property])
def test_a_property_runs_outside_the_kernel(decorator):
    class Body:
        @decorator
        def gravity(self):
            return ti.Vector([0, -9])

        @ti.kernel
        def fall(self) -> ti.i32:
            return self.gravity[1]

    body = Body()
    assert body.fall() == -9
    before = ti.cache.stats()
    assert (body.fall(), body.gravity[1]) == (-9, -9)
    assert ti.cache.stats() == before


def test_a_kernel_does_not_keep_a_func_that_it_was_given():
    @ti.kernel
    def apply(func: ti.template()) -> ti.i32:
        return func()

    def make(n):
        @ti.func
        def constant():
            return n

        return constant

    given = make(3)
    assert (apply(given), apply(make(4))) == (3, 4)
    watcher = weakref.ref(given)
    del given
    gc.collect()
    assert watcher() is None


def test_a_value_that_escapes_its_branch_is_reported_at_its_use():
    found = []

    def keep(value):
        found.append(value)

    @ti.kernel
    def faulty(x: Ints) -> ti.i32:
        if x[0]:
            keep(x[1] + 1)
        return found[0]

    with raises_mentioning(ti.KernelSyntaxError, "return found[0]"):
        faulty(zeros(2))


Account = ti.types.struct(balance=ti.f64, count=ti.i64)


def test_a_captured_struct_keeps_the_types_of_its_members():
    opening = Account(0.1, 2**40)

    @ti.kernel
    def copy() -> tuple[ti.f64, ti.i64]:
        account = opening
        return account.balance, account.count * 4

    assert copy() == (0.1, 2**42)


def test_structs_cannot_be_compared_or_merged_across_types_with_methods():
    @ti.dataclass
    class Debt:
        balance: ti.f64
        count: ti.i64

        @ti.func
        def owed(self):
            return -self.balance

    @ti.kernel
    def compare(n: ti.i32) -> ti.i32:
        return Account(0, n) == Account(0, n)

    @ti.kernel
    def merge(n: ti.i32) -> ti.f64:
        return (Debt(1, 1) if n else Account(1, 1)).owed()

    for kernel in (compare, merge):
        with pytest.raises(ti.CompilationError):
            kernel(0)


def test_a_method_can_change_a_struct_that_was_just_made():
    @ti.dataclass
    class Counter:
        count: ti.i32

        @ti.func
        def step(self):
            self.count += 1
            return self.count

    @ti.kernel
    def once(n: ti.i32) -> ti.i32:
        return Counter(n).step()

    assert once(3) == 4
