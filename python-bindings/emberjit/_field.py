"""Fields: arrays with a constant shape, which kernels may capture.

The extension reads `_storage`, `_origin`, `_members` and `_type`. Those, and whatever else a
kernel may read at each launch, are plain attributes. It calls `fill_in_kernel` for any array.
"""

import contextlib
import enum
from collections.abc import Mapping
from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

import numpy as np

from emberjit import _native, _observer, _session
from emberjit._annotations import Template
from emberjit._convert import as_array
from emberjit._definition import func, with_host
from emberjit._errors import ArgumentError, KernelIndexError, KernelSyntaxError
from emberjit._loops import grouped
from emberjit._native import Storage, Type, static
from emberjit._ndarray import (
    Array,
    Viewable,
    as_shape,
    integers,
    is_real,
    read,
    require_real,
    unwrapped,
    write,
)
from emberjit._snode import Leaf, SNode, axes, root
from emberjit._struct import Struct, StructType, assemble

DERIVATIVES = ("grad", "dual")

# Each field of floats that has been placed, whether or not its derivatives have, by the id of its
# storage.
primals: "WeakValueDictionary[int, DenseField]" = WeakValueDictionary()


class Layout(enum.Enum):
    """Whether an element's components lie together (AOS) or each in an array of its own (SOA)."""

    AOS = 1
    SOA = 2


def _indices(key: Any) -> tuple[Any, ...]:
    if isinstance(key, tuple):
        return key
    if key is None or type(key) is int:
        return () if key is None else (key,)
    with contextlib.suppress(TypeError):
        items = tuple(key) if not isinstance(key, Field) and np.iterable(key) else (key,)
        if not any(isinstance(item, bool | np.bool_) for item in items):  # which would be a mask
            return integers(items)
    raise TypeError(
        f"an index needs integers, but got {key!r:.80}; for a slice or a mask, use to_numpy() or "
        "ti.select"
    )


@func
def fill_in_kernel(array: Template, value: Template) -> None:
    for index in grouped(array):
        array[index] = value


class Field(_native.FieldBase):
    """The base of all fields. `shape` and `snode` are None until the field is placed."""

    def __init__(self, name: str, derivatives: Mapping[str, Any]) -> None:
        self._name, self._derivatives = name, derivatives
        self._storage: Storage | None = None
        self._origin: tuple[int, ...] | None = None  # its first index, unless that is all zeros
        self._owner: ref[Field] | None = None  # the struct field that this is a member of
        self.shape: tuple[int, ...] | None = None
        self.snode: SNode | None = None
        self.grad, self.dual = map(derivatives.get, DERIVATIVES)

    def parent(self, n: int = 1) -> SNode | None:
        """The level of the layout that is `n` above the field."""
        if self.snode is None:
            raise self._unplaced()
        return self.snode.parent(n)

    def _settle(self, snode: SNode) -> None:
        """A struct field takes its shape from the first member to be placed."""
        self.snode, self.shape = snode, snode.shape
        owner = self._owner() if self._owner else None
        if owner is not None and owner.snode is None:
            owner._settle(snode)

    def _unplaced(self) -> RuntimeError:
        return RuntimeError(
            f"{self!r} has no memory: give it a shape or place it, and for a derivative "
            "pass needs_grad=True or needs_dual=True"
        )

    def __iter__(self) -> Any:
        raise NotImplementedError("only a kernel can loop over a field; use to_numpy()")

    def __reduce__(self) -> Any:
        raise TypeError("a field cannot be copied or pickled; use copy_from() or to_numpy()")

    def _describe(self, element: object) -> str:
        name = f" {self._name!r}" if self._name else ""
        return f"<field{name} of {element} with shape {self.shape}>"


def _in_place(operation: Any) -> Any:
    return lambda field, other: operation(field, other, out=field)


class DenseField(Field, Viewable):
    """A field of scalars, vectors or matrices, in one allocation."""

    # Without these, `field += ndarray` would bind the name to a new ndarray.
    __iadd__, __isub__ = _in_place(_native.add), _in_place(_native.sub)
    __imul__, __itruediv__ = _in_place(_native.mul), _in_place(_native.truediv)
    __ifloordiv__, __imod__ = _in_place(_native.floordiv), _in_place(_native.mod)
    __ipow__, __ixor__ = _in_place(_native.pow), _in_place(_native.bit_xor)
    __iand__, __ior__ = _in_place(_native.bit_and), _in_place(_native.bit_or)
    __ilshift__, __irshift__ = _in_place(_native.bit_shl), _in_place(_native.bit_sar)

    def __init__(self, element: Type, name: str, is_soa: bool, is_primal: bool = True) -> None:
        kinds = DERIVATIVES if is_primal and is_real(element) else ()
        super().__init__(
            name, {k: type(self)(element, f"{name}.{k}", is_soa, False) for k in kinds}
        )
        self._element, self._is_soa = element, is_soa
        self._offsets: tuple[int, ...] = ()
        self._first_value: Any = None  # what it is filled with when it is placed
        self.dtype = element.dtype
        if element.ndim:
            self.n, self.m, self.ndim = element.n, element.m, element.ndim

    def _place(self, level: SNode, offsets: tuple[int, ...]) -> None:
        if self._storage is not None:
            raise RuntimeError(f"{self!r} is already placed")
        self._storage = Storage(self._element, level.shape, self._is_soa, level._physical_axes())
        self._offsets, self._origin = offsets, offsets if any(offsets) else None
        if self._first_value is not None:
            self._storage.fill(self._first_value)
        for hook in _session.field_hooks:
            hook()
        self._settle(Leaf(level, self))
        if self._derivatives:
            primals[id(self._storage)] = self
        elif is_real(self._element):  # it is a derivative
            _native.note_gradient()

    def _place_derivative(self, kind: str) -> None:
        derivative = self._derivatives.get(kind)
        if derivative is not None and derivative.snode is None:
            derivative._place(self.parent(), self._offsets)

    def _is_live(self) -> bool:
        return self._storage is not None and self._storage.shape is not None

    @property
    def layout(self) -> tuple[int, ...] | None:
        """The axes from the slowest in memory to the fastest, or None if they are in order."""
        return None if self._storage is None else self._storage.layout

    def _memory(self) -> Storage:
        """The storage, for Python. The cache could not follow what lowering read from it."""
        if _native.in_kernel():
            raise KernelSyntaxError(f"Python code cannot use {self!r} while a kernel compiles")
        if self._storage is None:
            raise self._unplaced()
        if not self._is_live():
            raise RuntimeError(f"{self!r} was freed by ti.reset(), ti.init() or destroy()")
        _native.run_deferred()
        return self._storage

    def _locate(self, key: Any) -> Any:
        """Turns indices into those of the storage, which checks them if they are the same."""
        index, shape = _indices(key), self.shape or ()
        if len(index) != len(shape):
            needs = "an index per axis" if shape else "the index None"
            raise KernelIndexError(f"{self!r} needs {needs}, but got {index}")
        if self._origin is None:
            return index
        if not all(0 <= i - o < n for i, o, n in zip(index, self._offsets, shape, strict=True)):
            raise KernelIndexError(
                f"{index} is out of bounds for {self!r} and offset {self._offsets}"
            )
        return [i - o for i, o in zip(index, self._origin, strict=True)]

    def __getitem__(self, key: Any) -> Any:
        return self._memory()[self._locate(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._memory()[self._locate(key)] = value

    def _fill(self, value: Any) -> None:
        self._memory().fill(value)

    @with_host(_fill)
    @func
    def fill(self: Template, value: Template) -> None:
        """Sets every element. A scalar sets every component."""
        fill_in_kernel(self, value)

    def copy_from(self, other: Field) -> None:
        """Copies in another field of the same shape, converting its type. Offsets may differ."""
        if not isinstance(other := unwrapped(other), DenseField):
            raise ArgumentError(f"expected a field like {self!r}, but got {type(other).__name__}")
        self._take(other._memory())

    def _take(self, source: Storage) -> None:
        write(self._memory(), source)

    def __repr__(self) -> str:
        return self._describe(self._element)

    def __str__(self) -> str:
        if not self._is_live() or _native.in_kernel():
            return repr(self)
        with _observer.suspended():  # text is not read back
            return str(Viewable.to_numpy(self))


class ScalarField(DenseField):
    """A field of numbers."""


class MatrixField(DenseField):
    """A field of vectors or matrices, of `n` rows and `m` columns."""

    def get_scalar_field(self, row: int, column: int = 0) -> ScalarField:
        """One component of every element, as a field over the same memory."""
        if not (0 <= row < self.n and 0 <= column < self.m):
            raise KernelIndexError(f"{self!r} has no component ({row}, {column})")
        storage = self._memory()._component(row * self.m + column)
        part = ScalarField(storage.element_type, self._name, is_soa=False, is_primal=False)
        part._storage, part._origin, part._offsets = storage, self._origin, self._offsets
        part.snode, part.shape = self.snode, self.shape
        for kind, derivative in self._derivatives.items():
            if derivative._is_live():
                setattr(part, kind, derivative.get_scalar_field(row, column))
        return part

    def to_numpy(  # type: ignore[override]
        self, keep_dims: bool = False, dtype: Any = None, *, copy: bool | None = True
    ) -> Array:
        """Its values. An element with one column has one axis, or two with `keep_dims`."""
        values: Array = self._shaped(super().to_numpy(dtype, copy=copy), keep_dims)
        return values

    def _shaped(self, values: Any, keep_dims: bool) -> Any:
        element = (self.n, self.m) if keep_dims or self.m > 1 else (self.n,)
        return values.reshape(values.shape[: -self.ndim] + element)

    def _take(self, source: Storage) -> None:
        if source._form()[0] == self._memory()._form()[0]:
            super()._take(source)
        else:
            self.from_numpy(read(source))

    def to_torch(
        self, device: Any = None, keep_dims: bool = False, *, copy: bool | None = True
    ) -> Any:
        return self._shaped(super().to_torch(device, copy=copy), keep_dims)

    def from_numpy(self, values: Any) -> None:
        """Copies in an array. An element with one column may come as a vector, column or row."""
        values, shape = as_array(values), self._memory()._form()[0]
        forms = [shape[: -self.ndim] + form for form in ((self.n,), (self.n, 1), (1, self.n))]
        is_vector = self.m == 1 and values.shape in forms
        super().from_numpy(values.reshape(shape) if is_vector else values)


class StructElement(Struct):
    """An element of a struct field, in Python. It reads and writes the field."""

    __slots__ = ("_field", "_key")

    def __getitem__(self, name: str) -> Any:
        return self._field._members[name][self._key]

    def __setitem__(self, name: str, value: Any) -> None:
        self._field._members[name][self._key] = value
        self._entries[name] = self[name]


class StructField(Field):
    """A field of structs. Each member is a field of its own, and an attribute of this one."""

    def __init__(self, kind: StructType, members: dict[str, Any], name: str) -> None:
        derivatives = {}
        for which in DERIVATIVES:
            found = {k: m._derivatives[which] for k, m in members.items() if m._derivatives}
            if found:
                types = {k: m._element for k, m in found.items()}
                part = StructType(types, kind.methods)
                derivatives[which] = StructField(part, found, f"{name}.{which}")
        super().__init__(name, derivatives)
        self._type = self._element = kind
        self._members = self.field_dict = members
        self._leaves = tuple(leaf for member in members.values() for leaf in _leaves(member))
        self.keys = list(members)
        for key, member in members.items():
            if key in ("shape", "snode"):
                raise ArgumentError(f"a struct field cannot have a member named {key!r}")
            member._owner = ref(self)
            setattr(self, key, member)

    def get_member_field(self, key: str) -> Any:
        return self._members[key]

    def _place(self, level: SNode, offsets: tuple[int, ...]) -> None:
        for leaf in self._leaves:
            leaf._place(level, offsets)

    def _pair(self, source: Any) -> list[tuple[Any, Any]]:
        """Each member, with what a dict holds for it."""
        if not isinstance(source, Mapping) or not source.keys() >= self._members.keys():
            raise ArgumentError(f"expected a value for each of {', '.join(self._members)}")
        return [(member, source[key]) for key, member in self._members.items()]

    def __getitem__(self, key: Any) -> Struct:
        key = _indices(key)
        entries = {name: member[key] for name, member in self._members.items()}
        element = assemble(entries, self._type, StructElement)
        object.__setattr__(element, "_field", self)
        object.__setattr__(element, "_key", key)
        return element

    def __setitem__(self, key: Any, value: Any) -> None:
        self[key]._assign(value)

    def _fill(self, value: Any) -> None:
        for key, member in self._members.items():
            member._fill(value[key] if isinstance(value, Struct) else value)

    @with_host(_fill)
    @func
    def fill(self: Template, value: Template) -> None:
        """Sets every element to a struct, or every component of every member to a scalar."""
        if static(isinstance(value, Struct)):
            fill_in_kernel(self, value)
        else:
            for leaf in static(self._leaves):
                fill_in_kernel(leaf, value)

    def copy_from(self, other: "StructField") -> None:
        for member, source in self._pair(getattr(other, "_members", None)):
            member.copy_from(source)

    def has_grad(self) -> bool:
        """Whether the `grad` of some member has memory."""
        return any(leaf.has_grad() for leaf in self._leaves)

    def has_dual(self) -> bool:
        """Whether the `dual` of some member has memory."""
        return any(leaf.has_dual() for leaf in self._leaves)

    def to_numpy(self, *, copy: bool | None = True) -> dict[str, Any]:
        """The values of each member, by name."""
        return {key: member.to_numpy(copy=copy) for key, member in self._members.items()}

    def from_numpy(self, arrays: Mapping[str, Any]) -> None:
        for member, source in self._pair(arrays):
            member.from_numpy(source)

    def to_torch(self, device: Any = None, *, copy: bool | None = True) -> dict[str, Any]:
        return {key: member.to_torch(device, copy=copy) for key, member in self._members.items()}

    def from_torch(self, tensors: Mapping[str, Any]) -> None:
        for member, source in self._pair(tensors):
            member.from_torch(source)

    def __repr__(self) -> str:
        return self._describe(self._type)


def _leaves(made: Any) -> tuple[DenseField, ...]:
    return made._leaves if isinstance(made, StructField) else (made,)


def _declare(dtype: Any, name: str, is_soa: bool) -> DenseField | StructField:
    if isinstance(dtype, StructType):
        members = {k: _declare(t, f"{name}.{k}", False) for k, t in dtype.members.items()}
        return StructField(dtype, members, name)
    given = _native.as_type(dtype)
    if given is None or given.dtype is None:
        raise ArgumentError(f"a field needs a type such as ti.f32, but got {dtype!r}")
    # `int` and `float` become the present defaults.
    component: Any = _native.as_type(np.dtype(_native.numpy_type(given)).type)
    if given.ndim:
        return MatrixField(_native.shaped_type(component, *given.get_shape()), name, is_soa)
    return ScalarField(component, name, False)


def _set_first_value(made: DenseField | StructField, value: Any) -> None:
    if isinstance(made, DenseField):
        made._first_value = deepcopy(value)
        return
    for key, member in made._members.items():
        _set_first_value(member, value[key] if isinstance(value, Struct) else value)


# Fields that the user will place, with the derivatives that were asked for.
_promised: "WeakKeyDictionary[DenseField, list[str]]" = WeakKeyDictionary()


def _require_promised() -> None:
    """A derivative that was left out would silently make its field a constant."""
    for leaf, kinds in list(_promised.items()):
        for kind in kinds if leaf._is_live() else ():
            if leaf._derivatives[kind]._storage is None:
                raise RuntimeError(
                    f"{leaf!r} was made with needs_{kind}=True, but its `{kind}` has not been "
                    f"placed; place it, or call ti.root.lazy_{kind}()"
                )
        if leaf._storage is not None:
            del _promised[leaf]
    if not _promised:
        _native.before_new_code(None)


def _level(shape: tuple[int, ...], order: str | None) -> SNode:
    numbers = axes(*range(len(shape)))
    if order is None:
        return root.dense(numbers, shape)
    named = [ord(letter) - ord("i") for letter in order]
    if sorted(named) != numbers:
        raise KernelSyntaxError(f"order {order!r} must name each axis of {shape} once, from 'i' on")
    level = root
    for axis in named:
        level = level.dense([axis], shape[axis])
    return level


def field(
    dtype: Any,
    shape: Any = None,
    order: str | None = None,
    name: str = "",
    offset: Any = None,
    needs_grad: bool = False,
    needs_dual: bool = False,
    layout: Layout = Layout.AOS,
    *,
    fill: Any = None,
) -> Any:
    """Makes a field of scalars, vectors, matrices or structs, which holds zeros or `fill`.

    Without `shape` it has no memory until it is placed. `order` names the axes from the slowest in
    memory to the fastest, as in "ji". Indices start at `offset`. `needs_grad` and `needs_dual`
    allocate `grad` and `dual` with it.
    """
    if _native.in_kernel():
        raise KernelSyntaxError("a field cannot be made in a kernel")
    made = _declare(dtype, name, Layout(layout) is Layout.SOA)
    _set_first_value(made, fill)
    wanted = [k for k, needs in zip(DERIVATIVES, (needs_grad, needs_dual), strict=True) if needs]
    for leaf in _leaves(made) if wanted else ():
        require_real(leaf._element)
    if shape is None:
        if offset is not None or order is not None:
            raise KernelSyntaxError("a field with an offset or an order needs a shape")
        if wanted:
            _promised.update(dict.fromkeys(_leaves(made), wanted))
            _native.before_new_code(_require_promised)
        return made
    shape = as_shape(shape)
    if offset is not None and len(integers(offset)) != len(shape):
        raise KernelSyntaxError(f"shape {shape} needs an offset per axis, but got {offset}")
    _level(shape, order).place(made, [made._derivatives[kind] for kind in wanted], offset=offset)
    return made
