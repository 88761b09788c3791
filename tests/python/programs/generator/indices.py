"""The text of an index, together with the least and greatest values that it can have.

A bound is a NumPy array with an item for each launch of the program, or one number for them all.
Bounds stay far below 2**31, so index arithmetic never overflows.
"""

import dataclasses

import numpy as np

SHIFT, SUM, PRODUCT, ATOM = range(4)  # How tightly the outermost operator of a text binds.


@dataclasses.dataclass(frozen=True, eq=False)
class Index:
    text: str
    low: np.ndarray | int
    high: np.ndarray | int
    is_i64: bool = False
    precedence: int = ATOM
    constant: int | None = None

    def __str__(self):
        return self.text

    def _operand(self, precedence):
        return self.text if self.precedence >= precedence else f"({self.text})"

    def _join(self, symbol, precedence, other, low, high):
        if self.constant is not None and other.constant is not None:
            return as_index(int(low))
        text = f"{self._operand(precedence)} {symbol} {other._operand(precedence + 1)}"
        return Index(text, low, high, self.is_i64 or other.is_i64, precedence)

    def __add__(self, other):
        other = as_index(other)
        if self.constant == 0 or other.constant == 0:
            return other if self.constant == 0 else self
        if other.constant is not None and other.constant < 0:
            return self - -other.constant
        return self._join("+", SUM, other, self.low + other.low, self.high + other.high)

    def __sub__(self, other):
        other = as_index(other)
        if other.constant is not None and other.constant <= 0:
            return self + -other.constant
        return self._join("-", SUM, other, self.low - other.high, self.high - other.low)

    def __mul__(self, other):
        other = as_index(other)
        if other.constant == 1:
            return self
        corners = [x * y for x in (self.low, self.high) for y in (other.low, other.high)]
        corners = np.broadcast_arrays(*corners)
        return self._join("*", PRODUCT, other, np.min(corners, 0), np.max(corners, 0))

    def __lshift__(self, count):
        return self._join("<<", SHIFT, as_index(count), self.low << count, self.high << count)

    def __floordiv__(self, divisor):
        """The divisor is known exactly, and is positive in each launch that reaches this."""
        divisor = as_index(divisor)
        size = np.maximum(divisor.high, 1)
        return self._join("//", PRODUCT, divisor, self.low // size, self.high // size)

    def __mod__(self, divisor):
        """The divisor is as for `//`."""
        divisor = as_index(divisor)
        if self.constant is not None and divisor.constant is not None:
            return as_index(self.constant % divisor.constant)
        return self._join("%", PRODUCT, divisor, 0, np.maximum(divisor.high, 1) - 1)

    def named(self, text):
        """The same values under another spelling, such as the name of a variable."""
        return Index(text, self.low, self.high, self.is_i64)

    def known_at_least(self, bound):
        """This index where a guard has shown that it is `bound` or more."""
        low, high = (np.maximum(end, bound.low) for end in (self.low, self.high))
        return dataclasses.replace(self, low=low, high=high)

    def known_at_most(self, bound):
        low, high = (np.minimum(end, bound.high) for end in (self.low, self.high))
        return dataclasses.replace(self, low=low, high=high)

    def raised_to(self, bound):
        return self.known_at_least(bound).named(f"ti.max({self}, {bound})")

    def lowered_to(self, bound):
        return self.known_at_most(bound).named(f"ti.min({self}, {bound})")


def as_index(value):
    if isinstance(value, Index):
        return value
    return Index(str(value), value, value, constant=value)


@dataclasses.dataclass(frozen=True)
class Counter:
    """A counter of a top-level loop.

    It takes values from `first` to `last`, which lie among the `span` values that begin at
    `origin`. For `range(1, n - 1)`, those four are 1, n - 2, n and 0.
    """

    index: Index
    first: Index
    last: Index
    span: Index
    origin: Index
    step: int = 1  # Its size if that is a constant, and otherwise 1.

    @property
    def position(self):
        """The counter, counted from its origin."""
        return self.index - self.origin

    @property
    def mirrored(self):
        """A value in the same range that moves the other way."""
        return self.last + self.first - self.index
