"""Structs and their types. In a kernel a struct's entries are kernel values."""

import inspect
import numbers
import sys
from collections.abc import Mapping
from types import MethodType
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._errors import ArgumentError, KernelSyntaxError
from emberjit._matrix import Matrix, wrap
from emberjit._ndarray import is_real


def assemble(entries: dict[str, Any], kind: "StructType | None", cls: Any = None) -> "Struct":
    """A struct that holds the entries as they are."""
    made: Struct = Struct.__new__(cls or Struct)
    made._hold(entries, kind)
    return made


def _entries_of(value: Any, names: Mapping[str, Any]) -> Mapping[str, Any]:
    """The members of a struct or a dict, which must have exactly these names."""
    entries = {k: value[k] for k in value._entries} if isinstance(value, Struct) else value
    if not isinstance(entries, Mapping) or entries.keys() != names.keys():
        raise ArgumentError(f"expected a struct with members {', '.join(names)}, but got {value!r}")
    return entries


def _adopt(value: Any) -> Any:
    """A copy of a value, as the entry of a struct that has no declared type."""
    if isinstance(value, dict):
        return Struct(value)
    if isinstance(value, Struct):
        return assemble({k: _adopt(value[k]) for k in value._entries}, value._type)
    if isinstance(value, list | tuple | Matrix) or (isinstance(value, np.ndarray) and value.ndim):
        return Matrix(value)
    if isinstance(value, _native.KernelValue):
        return value
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"a struct holds numbers, vectors, matrices and structs, but got {value!r}")
    number = wrap(value)
    return _native.cast(number, type(number)) if _native.in_kernel() else number


def _convert(value: Any, kind: Any) -> Any:
    """A copy of a value, as the entry of a given type."""
    if isinstance(kind, StructType):
        return kind.cast(value) if isinstance(value, Struct | dict) else kind(value)
    if kind.ndim:
        return kind(value)
    if _native.in_kernel():
        return _native.cast(value, kind)
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"a member of type {kind} needs a number, but got {value!r}")
    return float(value) if is_real(kind) else int(kind(value))


class Struct(_native.StructBase):
    """Named numbers, vectors, matrices and structs, given as a dict or by keyword."""

    __slots__ = ()

    def __init__(self, members: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        if members is not None and (named or not isinstance(members, Mapping)):
            raise KernelSyntaxError("a Struct is made from one dict or from keyword arguments")
        self._hold({name: _adopt(value) for name, value in (members or named).items()}, None)

    def _hold(self, entries: dict[str, Any], kind: "StructType | None") -> None:
        object.__setattr__(self, "_entries", entries)
        object.__setattr__(self, "_type", kind)

    @classmethod
    def field(
        cls,
        members: Mapping[str, Any],
        methods: Mapping[str, Any] | None = None,
        shape: Any = None,
        **options: Any,
    ) -> Any:
        """A field of structs with members of these types. The options are those of `ti.field`."""
        return StructType(members, methods).field(shape, **options)

    @property
    def keys(self) -> list[str]:
        return list(self._entries)

    @property
    def entries(self) -> dict[str, Any]:
        return {name: self[name] for name in self._entries}

    @property
    def items(self) -> list[tuple[str, Any]]:
        return [(name, self[name]) for name in self._entries]

    @property
    def methods(self) -> Mapping[str, Any]:
        return self._type.methods if self._type else {}

    def to_dict(self) -> dict[str, Any]:
        """The members as numbers, lists and dicts."""
        return {name: _plain(self[name]) for name in self._entries}

    def _assign(self, other: Any) -> None:
        for name, value in _entries_of(other, self._entries).items():
            self[name] = value

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __setitem__(self, name: str, value: Any) -> None:
        entry = self._entries[name]
        if isinstance(entry, Struct):
            entry._assign(value)
        elif isinstance(entry, Matrix):
            entry.fill(value)
        elif self._type:
            self._entries[name] = _convert(value, self._type.members[name])
        elif isinstance(value, numbers.Real | np.bool_):
            self._entries[name] = value
        else:
            raise TypeError(f"member {name!r} needs a number, but got {value!r}")

    def __getattribute__(self, name: str) -> Any:
        """Members and methods come first, so they can have any name."""
        if name not in ("_entries", "_type", "_hold"):
            if name in self._entries:
                return self[name]
            if self._type and name in self._type.methods:
                return MethodType(self._type.methods[name], self)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._entries:
            raise AttributeError(
                f"a struct with members {', '.join(self._entries)} has no {name!r}"
            )
        self[name] = value

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Any:
        return (self[name] for name in self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return assemble, (_adopt(self)._entries, self._type)

    def __repr__(self) -> str:
        return repr(_plain(self))


def _plain(value: Any) -> Any:
    if isinstance(value, Struct):
        return Struct.to_dict(value)
    return value.to_list() if isinstance(value, Matrix) else value


class StructType(_native.Described):
    """The type of a struct. Calling it casts the members given and zeroes the rest."""

    def __init__(self, members: Mapping[str, Any], methods: Mapping[str, Any] | None = None):
        self.members: dict[str, Any] = {}
        self.methods = dict(methods or {})
        for name, given in members.items():
            kind = given if isinstance(given, StructType) else _native.as_type(given)
            if kind is None:
                raise TypeError(f"member {name!r} needs a type such as ti.f32, but got {given!r}")
            self.members[name] = kind
        parts = [f"{name}: {kind!r}" for name, kind in self.members.items()]
        self._text = f"struct({', '.join(parts + [f'{name}()' for name in self.methods])})"

    def __call__(self, /, *values: Any, **named: Any) -> Struct:
        if len(values) > len(self.members):
            raise TypeError(f"{self} has {len(self.members)} members, but got {len(values)}")
        given = dict(zip(self.members, values, strict=False))
        for name in named:
            if name in given or name not in self.members:
                problem = "got two values for" if name in given else "has no member"
                raise TypeError(f"{self} {problem} {name!r}")
        return self.cast(dict.fromkeys(self.members, 0) | given | named)

    def cast(self, struct: Any) -> Struct:
        """A copy, in this type, of a struct or dict that has the same member names."""
        entries = _entries_of(struct, self.members)
        return assemble({k: _convert(entries[k], kind) for k, kind in self.members.items()}, self)

    def filled_with_scalar(self, value: Any) -> Struct:
        """A struct in which every component of every member has one value."""
        kinds = self.members.values()
        return self(
            *(k.filled_with_scalar(value) if type(k) is StructType else value for k in kinds)
        )

    def field(self, shape: Any = None, **options: Any) -> Any:
        """A field of this type. The options are those of `ti.field`."""
        from emberjit._field import field

        return field(self, shape, **options)

    def __instancecheck__(self, value: object) -> bool:
        if not isinstance(value, Struct) or list(value._entries) != list(self.members):
            return False
        return all(_suits(value[name], kind) for name, kind in self.members.items())

    def __deepcopy__(self, memo: object) -> "StructType":
        return self

    def __repr__(self) -> str:
        return self._text


def _suits(value: Any, kind: Any) -> bool:
    if isinstance(kind, StructType):
        return kind.__instancecheck__(value)
    if isinstance(value, Struct) or np.shape(value) != kind.get_shape():
        return False
    return bool(kind.ndim) or isinstance(value, float | np.floating) == is_real(kind)


def dataclass(cls: type) -> StructType:
    """Makes a class a struct type. Its annotations are the members, and its functions methods."""
    scope = sys._getframe(1).f_locals
    members: dict[str, Any] = {}
    for owner in reversed(cls.__mro__):
        members |= inspect.get_annotations(owner, locals=scope, eval_str=True)
    for name in members:
        if hasattr(cls, name):
            raise KernelSyntaxError(f"member {name!r} of {cls.__name__} cannot have a default")
    found = inspect.getmembers(cls, callable)
    return StructType(members, {name: m for name, m in found if not name.startswith("__")})
