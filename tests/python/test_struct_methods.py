"""What a `@ti.dataclass` can define besides members and plain methods."""

import pytest

import emberjit as ti
from support import raises_mentioning

pytestmark = pytest.mark.usefixtures("native")


@ti.dataclass
class Pair:
    a: ti.i32
    b: ti.i32

    @staticmethod
    @ti.pyfunc
    def twice(n):
        return Pair(n, n)

    @classmethod
    def unit(cls):
        return cls(1, 0)

    @property
    @ti.pyfunc
    def total(self):
        return self.a + self.b

    @total.setter
    @ti.pyfunc
    def total(self, value):
        self.b = value - self.a

    @property
    def first(self):
        return self.a

    @ti.pyfunc
    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)

    @ti.pyfunc
    def __rmul__(self, factor):
        return Pair(factor * self.a, factor * self.b)

    def __neg__(self):
        return Pair(-self.a, -self.b)

    def __abs__(self):
        return abs(self.a) + abs(self.b)

    @ti.pyfunc
    def __eq__(self, other):
        return self.a == other.a and self.b == other.b

    @ti.pyfunc
    def __lt__(self, other):
        return self.total < other.total

    @ti.pyfunc
    def __call__(self, x):
        return self.a * x + self.b

    @ti.pyfunc
    def __getitem__(self, i):
        return self.b if i else self.a

    def __repr__(self):
        return f"<{self.a} and {self.b}>"


CAPTURED = Pair(10, 20)


def exercise(n):
    p = Pair(n, 2)
    q = n * p + CAPTURED + -Pair.twice(1) + p.unit()
    p.total = 100
    compared = 8 * int(p == p) + 4 * int(p != q) + 2 * int(p > q) + int(p < q)
    return q.a, q.b, p.b, p.twice(n).total, p.first, abs(-q), q(2), q[n - 3], compared


EXPECTED = (19, 25, 97, 6, 3, 44, 63, 19, 14)


def test_python_uses_them():
    assert exercise(3) == EXPECTED
    assert str(CAPTURED) == repr(CAPTURED) == "<10 and 20>"


def test_a_kernel_uses_them():
    func = ti.func(exercise)

    @ti.kernel
    def run(n: int) -> (int,) * len(EXPECTED):
        return func(n)

    assert run(3) == EXPECTED


def test_they_work_on_the_elements_of_a_field():
    pairs = Pair.field(shape=5)

    @ti.kernel
    def fill():
        for i in pairs:
            pairs[i] = pairs[i] + i * Pair(1, 2)
            pairs[i].total = 10 * pairs[i].total

    fill()
    assert [(pairs[i].first, pairs[i].total) for i in range(5)] == [(i, 30 * i) for i in range(5)]


def test_what_is_not_defined_is_refused():
    @ti.kernel
    def faulty(which: ti.template()):
        p = Pair(1, 2)
        if ti.static(which == "no setter"):
            p.first = 2
        elif ti.static(which == "atomically"):
            p += p
        else:
            p - p

    for which in ("no setter", "atomically", "unsupported operand"):
        with raises_mentioning(ti.CompilationError, which):
            faulty(which)


def test_an_edited_operator_or_property_is_followed(project):
    project.write(
        main="""
        @ti.dataclass
        class Box:
            n: int

            @ti.func
            def __add__(self, other):
                return self.n + other * 1

            @property
            @ti.func
            def size(self):
                return self.n * 100

        @ti.kernel
        def run() -> int:
            return Box(1) + Box(2).size

        def main():
            return run()
        """
    )
    assert project.run().result == 201
    assert project.run().counters == (1, 0, 0)
    project.edit("main", "other * 1", "other * 2")
    assert project.run().result == 401
    project.edit("main", "* 100", "* 300")
    assert project.run().result == 1201
