"""What is known about each array of a program: how it is made, what it holds and its size."""

import dataclasses
import enum
import math

import numpy as np

from programs.datatypes import StructType, Type
from programs.generator.indices import Index


class Kind(enum.Enum):
    NUMPY = "a NumPy array"
    NDARRAY = "an ndarray"
    FIELD = "a field"
    CAPTURED_FIELD = "a captured field"
    # A variable that is declared ahead of the loops, and so is shared by their iterations. It is
    # loaded from a NumPy array of one element at the start, and stored there at the end.
    VARIABLE = "the cell of a variable"


class Content(enum.Enum):
    """What an array holds. Every statement that writes it keeps to this."""

    ANYTHING = "anything"
    WHOLE = "floats that are small whole numbers, so that sums are exact in any order"
    POWERS = "floats that are powers of two, or their negatives, so that products are exact"
    ROUGH = "results of math functions, which no statement reads"
    INDICES = "integers from 0 up to a bound"
    PERMUTATION = "each integer from 0 up to a bound, once"
    COUNT = "a count that starts at zero"


@dataclasses.dataclass(eq=False)
class Array:
    """An array, which grows to hold each index that is written for it."""

    name: str
    kind: Kind
    element: Type | StructType
    content: Content
    least: tuple[int, ...]  # The least index allowed on each axis; only a field's can be nonzero.
    high: list[np.ndarray]  # The greatest index used on each axis, in each launch.
    ends: tuple[Index, ...] | None = None  # If a loop runs over it, it cannot grow past these.
    bound: Index | None = None  # For INDICES and PERMUTATION.
    twin: str | None = None  # A second parameter that is given the same array.
    is_written: bool = False
    # For fields and NumPy arrays, the axes from the slowest in memory to the fastest. A NumPy
    # array's element may have axes too, which then follow the array's own in the numbering.
    order: tuple[int, ...] | None = None
    is_soa: bool = False
    steps: tuple[int, ...] | None = None  # For a NumPy view, the step of each axis's slice.
    host: "Array | None" = None  # The NumPy array in whose memory this one lies too.
    shift: int = 0  # How many cells into that memory it starts.

    @property
    def axes(self):
        return len(self.least)

    @property
    def is_field(self):
        return self.kind in (Kind.FIELD, Kind.CAPTURED_FIELD)

    @property
    def has_floats(self):
        return any(member.dtype.is_float for member in self.element.members.values())

    def grown(self, indices, live):
        """What `high` would be after an access that runs in the launches where `live` is true."""
        pairs = zip(self.high, indices, strict=True)
        return [np.where(live, np.maximum(high, index.high), high) for high, index in pairs]

    def shape(self, launch):
        """Its extents in one launch.

        A kernel is compiled again for a field of another shape, and for an array whose strides
        fall in another class, as they can when an extent is 1. Those would slow the tests down.
        """
        if self.kind is Kind.VARIABLE:
            return (1,)
        extents = [high + 1 - least for high, least in zip(self.high, self.least)]
        if self.is_field:
            return tuple(int(extent.max()) for extent in extents)
        if self.ends or (self.axes == 1 and not self.steps):
            return tuple(int(extent[launch]) for extent in extents)
        return tuple(int(max(extent[launch], min(extent.max(), 2))) for extent in extents)

    def _stored_shape(self, shape):
        steps = self.steps or (1,) * len(shape)
        return [max((extent - 1) * abs(step) + 1, 0) for extent, step in zip(shape, steps)]

    def cells(self, launch, member):
        """The length of the flat memory that one member needs."""
        return self.shift + math.prod(self._stored_shape(self.shape(launch) + member.shape))

    def view(self, memory, launch, member):
        """One member as a view of a flat NumPy array, with the element's axes last."""
        stored = self._stored_shape(self.shape(launch) + member.shape)
        memory = memory[self.shift : self.shift + math.prod(stored)]
        if not self.steps:
            return memory.reshape(stored)
        view = memory.reshape([stored[axis] for axis in self.order])
        return view.transpose(np.argsort(self.order))[*(slice(None, None, s) for s in self.steps)]

    def describe(self, launch):
        facts = [f"{self.kind.value} of {self.element}", f"shape {self.shape(launch)}"]
        if self.content is not Content.ANYTHING:
            facts.append(self.content.name.lower())
        details = {
            "offset": any(self.least) and self.least,
            "order": self.order,
            "steps": self.steps,
            "layout": self.is_soa and "SOA",
            "also given for": self.twin,
            "in the memory of": self.host and self.host.name,
            "from cell": self.shift,
        }
        facts += [f"{label} {value}" for label, value in details.items() if value]
        return f"{self.name}: {', '.join(facts)}"
