"""Vectors and matrices.

Float arithmetic is not associative, so each composite operation takes its terms in the language's
order: sums run from the first term to the last, and determinants expand along their first row.
"""

import functools
import operator

import numpy as np

from programs.datatypes import U1
from programs.model import scalars
from programs.model.scalars import as_number, cast


def elementwise(function):
    """Extends a function of scalars to vectors and matrices, with scalars broadcast."""

    def apply(*operands):
        for shaped in operands:
            if type(shaped) is Matrix:
                count = len(shaped.items)
                columns = (x.items if type(x) is Matrix else [x] * count for x in operands)
                return Matrix(shaped.shape, list(map(function, *columns)))
        return function(*map(as_number, operands))

    return apply


def _total(items):
    return functools.reduce(operator.add, items)


def _dot(left, right):
    return _total(map(operator.mul, left, right))


def _reciprocal(number):
    """The 1 has the default type of floats, so the reciprocal of an f16 is an f32."""
    return 1.0 / number


_sqrt = scalars.exactly(np.sqrt)


class Matrix:
    """A vector or a matrix, with its components in row-major order.

    One that was just loaded from an array has a `home`: the memory and its components' addresses.
    Assigning to a component then writes the array, as in `a[i][0] = 1`.
    """

    __slots__ = ("home", "items", "shape")

    def __init__(self, shape, items, home=None):
        self.shape, self.items, self.home = shape, items, home

    def _position(self, key):
        position = 0
        for index, extent in zip(key if type(key) is tuple else (key,), self.shape, strict=True):
            assert 0 <= int(index) < extent, "the generator made a component out of range"
            position = position * extent + int(index)
        return position

    def __getitem__(self, key):
        return self.items[self._position(key)]

    def __setitem__(self, key, value):
        position = self._position(key)
        self.items[position] = value = cast(value, self.items[position].dtype)
        if self.home:
            memory, addresses = self.home
            memory.store(addresses[position], value)

    def _rows(self):
        length = self.shape[-1]
        return [self.items[start : start + length] for start in range(0, len(self.items), length)]

    def _columns(self):
        count = self.shape[1] if len(self.shape) == 2 else 1
        return [self.items[start::count] for start in range(count)]

    def __matmul__(self, other):
        items = [_dot(row, column) for row in self._rows() for column in other._columns()]
        return Matrix(self.shape[:-1] + other.shape[1:], items)

    def dot(self, other):
        return _dot(self.items, other.items)

    def cross(self, other):
        def wedge(i, j):
            return self[i] * other[j] - self[j] * other[i]

        if self.shape == (2,):
            return wedge(0, 1)
        return Matrix((3,), [wedge(1, 2), wedge(2, 0), wedge(0, 1)])

    def outer_product(self, other):
        return Matrix(self.shape + other.shape, [x * y for x in self.items for y in other.items])

    def frobenius_inner(self, other):
        return self.dot(other)

    def norm_sqr(self):
        return self.dot(self)

    def norm(self, eps=None):
        return _sqrt(self.norm_sqr() if eps is None else self.norm_sqr() + eps)

    def norm_inv(self, eps):
        return scalars.rsqrt(self.norm_sqr() + eps)

    def normalized(self, eps=None):
        scale = _reciprocal(self.norm() if eps is None else self.norm() + eps)
        return Matrix(self.shape, [cast(item * scale, item.dtype) for item in self.items])

    def transpose(self):
        return Matrix(self.shape[::-1], [item for column in self._columns() for item in column])

    def trace(self):
        return _total(self.items[:: self.shape[0] + 1])

    def _minor(self, rows, columns):
        if not rows:
            return cast(1, self.items[0].dtype)
        terms = [
            self[rows[0], column] * self._minor(rows[1:], [c for c in columns if c != column])
            for column in columns
        ]
        return _total(-term if number % 2 else term for number, term in enumerate(terms))

    def determinant(self):
        return self._minor(range(self.shape[0]), range(self.shape[0]))

    def inverse(self):
        scale, every = _reciprocal(self.determinant()), range(self.shape[0])

        def entry(row, column):
            minor = self._minor([r for r in every if r != column], [c for c in every if c != row])
            return cast(minor * (-scale if (row + column) % 2 else scale), minor.dtype)

        return Matrix(self.shape, [entry(row, column) for row in every for column in every])

    def sum(self):
        return _total(self.items)

    def min(self):
        return functools.reduce(scalars.minimum, self.items)

    def max(self):
        return functools.reduce(scalars.maximum, self.items)

    def any(self):
        return cast(any(self.items), U1)

    def all(self):
        return cast(all(self.items), U1)


for _name in (*scalars.ARITHMETIC, *scalars.COMPARISONS, "lshift", "rshift", "pow"):
    _function = getattr(operator, f"__{_name}__")
    setattr(Matrix, f"__{_name}__", elementwise(_function))
    if _name in scalars.ARITHMETIC:
        setattr(Matrix, f"__r{_name}__", elementwise(lambda y, x, apply=_function: apply(x, y)))
for _name in ("neg", "invert", "abs"):
    setattr(Matrix, f"__{_name}__", elementwise(getattr(operator, _name)))
