"""Layouts: trees of dense levels, with fields as their leaves.

A tree decides a field's shape, the order of its axes in memory and its offsets. A field keeps the
levels above it alive and not the other way round, so it is freed with its last reference.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, cast
from weakref import WeakKeyDictionary, ref

from emberjit import _native
from emberjit._annotations import Template
from emberjit._definition import pyfunc
from emberjit._errors import ArgumentError
from emberjit._matrix import Vector
from emberjit._native import static
from emberjit._ndarray import as_shape, integers
from emberjit._unsupported import Missing

if TYPE_CHECKING:
    from emberjit._field import DenseField

MOST_AXES = 12


def axes(*numbers: int) -> list[int]:
    """Names axes by number: `axes(0, 1)` is `ij`."""
    if not all(0 <= axis < MOST_AXES for axis in numbers):
        raise ArgumentError(f"a field has axes 0 to {MOST_AXES - 1}, but got {numbers}")
    return list(numbers)


i, j, k, l = axes(0), axes(1), axes(2), axes(3)
ij, ik, il, jk, jl, kl = i + j, i + k, i + l, j + k, j + l, k + l
ijk, ijl, ikl, jkl, ijkl = ij + k, ij + l, ik + l, jk + l, ij + kl


class SNode:
    """A level of a layout. `shape` is that of a field placed on it."""

    def __init__(self, parent: "SNode | None", extents: dict[int, int]) -> None:
        self._parent = parent
        self._extents = extents  # by axis, the slowest in memory first
        self._children: WeakKeyDictionary[SNode, None] = WeakKeyDictionary()
        self.shape = tuple(extents[axis] for axis in sorted(extents))
        if parent:
            parent._children[self] = None

    def dense(self, indices: Sequence[int], dimensions: Any) -> "SNode":
        """Adds a level below this one. One integer serves as the extent of every axis."""
        self._require_open()
        named, sizes = axes(*integers(indices)), as_shape(dimensions)
        sizes *= len(named) if len(sizes) == 1 else 1
        if len(sizes) != len(named) or len(set(named)) != len(named):
            raise ArgumentError(f"expected an extent for each distinct axis, but got {sizes}")
        extents = dict(self._extents)
        for axis, size in sorted(zip(named, sizes, strict=True)):
            extents[axis] = extents.get(axis, 1) * size
        return SNode(self, extents)

    pointer = Missing("SNode.pointer", "sparse layouts")
    bitmasked = Missing("SNode.bitmasked", "sparse layouts")
    dynamic = Missing("SNode.dynamic", "sparse layouts")
    quant_array = Missing("SNode.quant_array", "quantised types")

    def place(self, *fields: Any, offset: Any = None) -> Self:
        """Allocates fields with this level's shape. Their indices start at `offset`."""
        self._require_open()
        offsets = (0,) * len(self.shape) if offset is None else integers(offset)
        if len(offsets) != len(self.shape):
            raise ArgumentError(f"shape {self.shape} needs an offset per axis, but got {offsets}")
        for field in fields:
            if isinstance(field, list | tuple):
                self.place(*field, offset=offsets)
            elif isinstance(field, _native.FieldBase):
                cast("DenseField", field)._place(self, offsets)
            else:
                raise ArgumentError(f"only fields can be placed, but got {type(field).__name__}")
        return self

    def lazy_grad(self) -> None:
        """Places the `grad` of every field of floats below this level, beside the field."""
        self._place_derivatives("grad")

    def lazy_dual(self) -> None:
        """Places the `dual` of every field of floats below this level, beside the field."""
        self._place_derivatives("dual")

    def parent(self, n: int = 1) -> "SNode | None":
        """The level `n` above this one, or None if that is above the root."""
        return self if n <= 0 else self._parent and self._parent.parent(n - 1)

    def _place_derivatives(self, kind: str) -> None:
        for field in list(self._fields()):
            field._place_derivative(kind)

    def _physical_axes(self) -> list[int]:
        """For each axis in memory, its position among a field's indices."""
        return [sorted(self._extents).index(axis) for axis in self._extents]

    def _fields(self) -> Iterator["DenseField"]:
        for child in self._children:
            yield from child._fields()

    def _require_open(self) -> None:
        if self._parent:
            self._parent._require_open()

    def __repr__(self) -> str:
        return f"{self._parent} => dense {list(self.shape)}" if self._parent else "ti.root"


class Leaf(SNode):
    """Where one field is placed."""

    def __init__(self, level: SNode, field: "DenseField") -> None:
        super().__init__(level, level._extents)
        self._field = ref(field)

    def _fields(self) -> Iterator["DenseField"]:
        field = self._field()
        if field is not None and field._is_live():
            yield field

    def _require_open(self) -> None:
        raise ArgumentError("nothing can go below a field; use its parent()")

    def __repr__(self) -> str:
        return f"{self._parent} => place {list(self.shape)}"


root = SNode(None, {})


class FieldsBuilder(SNode):
    """The root of a tree whose fields can be freed together."""

    def __init__(self) -> None:
        super().__init__(None, {})
        self.finalized = False

    def finalize(self, raise_warning: bool = True) -> "SNodeTree":
        """Closes the tree to further levels and fields. `raise_warning` changes nothing."""
        self._require_open()
        self.finalized = True
        return SNodeTree(self)

    def _require_open(self) -> None:
        if self.finalized:
            raise RuntimeError("this FieldsBuilder is finalized; make another")

    def __repr__(self) -> str:
        return "FieldsBuilder"


class SNodeTree:
    """What `FieldsBuilder.finalize` gives."""

    def __init__(self, builder: FieldsBuilder) -> None:
        self._builder = builder
        self.destroyed = False

    def destroy(self) -> None:
        """Frees the tree's fields. Views of them stay valid."""
        if self.destroyed:
            raise RuntimeError("this tree is already destroyed")
        self.destroyed = True
        for field in self._builder._fields():
            field._memory()._release()


@pyfunc
def rescale_index(a: Template, b: Template, index: Any) -> Any:
    """The index in field or level `b` that corresponds to an index in `a`."""
    result = Vector([index[axis] for axis in range(len(index))])
    source, target = static(a.shape, b.shape)
    for axis in static(range(min(len(index), len(source), len(target)))):
        if static(source[axis] > target[axis]):
            result[axis] //= source[axis] // target[axis]
        else:
            result[axis] *= target[axis] // source[axis]
    return result
