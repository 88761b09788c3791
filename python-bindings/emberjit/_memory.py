"""Arrays by their address, which is all that tells that two objects are the same data."""

import bisect
import dataclasses
import math
import operator
from collections.abc import Iterable
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from emberjit import _exchange, _native
from emberjit._ndarray import Array

Shape = tuple[int, ...]
_T = TypeVar("_T")
_begin = operator.attrgetter("begin")


def row_major(shape: Shape, dtype: np.dtype[Any]) -> Shape:
    """The strides of a contiguous array."""
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_dense(shape: Shape, strides_bytes: Shape, dtype: np.dtype[Any]) -> bool:
    expected = row_major(shape, dtype)
    return all(n == 1 or x == y for n, x, y in zip(shape, strides_bytes, expected))


def reach(shape: Shape, strides_bytes: Shape, dtype: np.dtype[Any]) -> tuple[int, int]:
    """From an array's first element, the way to its lowest byte and to just past its highest."""
    if 0 in shape:
        return 0, 0
    steps = [(extent - 1) * stride for extent, stride in zip(shape, strides_bytes)]
    return sum(min(x, 0) for x in steps), sum(max(x, 0) for x in steps) + dtype.itemsize


def operand(array: Any) -> Any:
    """What the extension takes for any library's array."""
    return array if isinstance(array, _native.Storage) else _exchange.target(array)


def digest(values: Array) -> int:
    return hash(values.tobytes())


@dataclasses.dataclass(frozen=True)
class Memory:
    """Two are equal if they are the same view of the same bytes."""

    address: int
    dtype: np.dtype[Any]
    shape: Shape
    strides_bytes: Shape
    on_device: bool
    owner: object = dataclasses.field(compare=False)

    def __post_init__(self) -> None:
        if is_dense(self.shape, self.strides_bytes, self.dtype):
            object.__setattr__(self, "strides_bytes", row_major(self.shape, self.dtype))

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(*_native.describe_memory(operand(array)))

    @cached_property
    def begin(self) -> int:
        return self.address + reach(self.shape, self.strides_bytes, self.dtype)[0]

    @cached_property
    def end(self) -> int:
        return self.address + reach(self.shape, self.strides_bytes, self.dtype)[1]

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def overlaps(self, other: "Memory") -> bool:
        """Whether they have a byte in common, which two columns of one array do not."""
        if not (self.begin < other.end and other.begin < self.end):
            return False
        return self == other or np.shares_memory(self._untouchable(), other._untouchable())

    def covers(self, other: "Memory") -> bool:
        """Whether it is sure to have every byte of the other."""
        has_no_gaps = self.size_bytes == self.end - self.begin
        return self == other or (has_no_gaps and self.begin <= other.begin <= other.end <= self.end)

    def _untouchable(self) -> Array:
        form = {"typestr": self.dtype.str, "shape": self.shape, "strides": self.strides_bytes}
        return np.asarray(
            SimpleNamespace(__array_interface__={"data": (self.address, True), **form})
        )

    def within(self, content: bytes | bytearray, begin: int) -> Array:
        """Its values in a copy of the memory that starts at `begin`."""
        return np.ndarray(self.shape, self.dtype, content, self.address - begin, self.strides_bytes)

    def content(self) -> bytes:
        """A copy of the bytes from `begin` to `end`."""
        return _native.peek(self.begin, self.end - self.begin, self.on_device)

    def values(self) -> Array:
        return self.within(self.content(), self.begin)

    def __str__(self) -> str:
        return f"an array of {self.dtype} with shape {self.shape}"


class MemoryMap(Generic[_T]):
    """A dict by memory, which also finds the keys that overlap an array in logarithmic time."""

    def __init__(self, items: Iterable[tuple[Memory, _T]] = ()) -> None:
        self.values: dict[Memory, _T] = {}
        self._by_size: dict[int, list[Memory]] = {}  # by the bits of their length, and sorted
        for memory, value in items:
            self[memory] = value

    def _peers(self, memory: Memory) -> list[Memory]:
        return self._by_size.setdefault((memory.end - memory.begin).bit_length(), [])

    def __setitem__(self, memory: Memory, value: _T) -> None:
        if memory not in self.values:
            bisect.insort(self._peers(memory), memory, key=_begin)
        self.values[memory] = value

    def __delitem__(self, memory: Memory) -> None:
        peers = self._peers(memory)
        del peers[peers.index(memory, bisect.bisect_left(peers, memory.begin, key=_begin))]
        del self.values[memory]

    def overlapping(self, memory: Memory) -> list[tuple[Memory, _T]]:
        found = []
        for bits, peers in self._by_size.items():
            first = bisect.bisect_right(peers, memory.begin - 2**bits, key=_begin)
            near = peers[first : bisect.bisect_left(peers, memory.end, key=_begin)]
            found += [(known, self.values[known]) for known in near if known.overlaps(memory)]
        return found
