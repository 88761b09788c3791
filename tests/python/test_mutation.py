"""Changing compile-time objects under run-time branches and loops."""

import pytest

import emberjit as ti
from support import Ints, ints, quotes, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

PROGRAM = """
import collections
import numpy as np
import emberjit as ti

class Counter:
    def __init__(self):
        self.count, self.log = 0, []

    def bump(self):
        self.count += 1

    def note(self):
        self.log.append(1)

def push(items):
    items.append(1)

@ti.func
def push_in_func(items: ti.template()):
    items.append(1)

@ti.func
def push_unless(n, items: ti.template()):
    if n:
        return
    items.append(1)

captured, counter, queue, array = [], Counter(), collections.deque(), np.zeros(3)

@ti.kernel
def faulty(n: int):
    items, table, nested = [1, 2], {{"a": 1}}, [[1]]
    numbers = iter([1, 2])
    {}
"""


@pytest.mark.parametrize(
    "change",
    [
        "items.append(n)",
        "items.reverse()",
        "table.update(b=2)",
        "nested[0].pop()",
        "captured.append(1)",
        "queue.append(1)",
        "array.fill(2)",
        "counter.bump()",
        "counter.note()",
        "setattr(counter, 'count', 5)",
        "next(numbers)",
        "push(items)",
        "push_in_func(items)",
    ],
)
def test_a_change_under_a_run_time_branch_is_refused(load_module, change):
    module = load_module(PROGRAM.format(f"if n: {change}"))
    with raises_mentioning(ti.KernelSyntaxError, "at compile time, however often") as caught:
        module.faulty(0)
    assert quotes(caught.value)[0].underlined == change


@pytest.mark.parametrize(
    "statement",
    [
        "for i in range(n): items.append(i)",
        "while items.pop() > n: pass",
        "a = items.pop() if n else 0",
        "a = n and items.pop()",
        "push_unless(n, items)",
    ],
)
def test_each_kind_of_run_time_control_counts(load_module, statement):
    with raises_mentioning(ti.KernelSyntaxError, "changes a list"):
        load_module(PROGRAM.format(statement)).faulty(0)


def test_an_object_can_change_in_the_block_that_made_it():
    wanted = True

    @ti.func
    def powers(x):
        found = [x]
        for _ in ti.static(range(2)):
            found.append(found[-1] * x)
        return found

    @ti.kernel
    def fill(x: Ints):
        weights = [1]
        if wanted:
            weights.append(10)
        for i in x:
            terms = powers(x[i])
            terms.append(weights.copy().pop())
            x[i] = sum(terms)

    x = ints(9, 0, 5)
    expected = x + x**2 + x**3 + 10
    fill(x)
    assert x.tolist() == expected.tolist()


def test_an_object_can_remember_a_result():
    class Model:
        def __init__(self):
            self._scale, self._squares = None, {}

        def scale(self):
            self._scale = self._scale or 3
            return self._scale

        def square(self, n):
            return self._squares.setdefault(n, n * n)

    @ti.kernel
    def fill(model: ti.template(), x: Ints):
        for i in x:
            x[i] = model.scale() + ti.static(model.square(4))

    x = ints(3)
    fill(Model(), x)
    assert x.tolist() == [19] * 3
