"""Structs and their types. In a kernel a struct's entries are kernel values."""

import dataclasses
import inspect
import numbers
import sys
from collections.abc import Mapping
from types import MethodType
from typing import Any, TypeVar, cast, dataclass_transform

import numpy as np

from emberjit import _native
from emberjit._annotations import Template
from emberjit._convert import as_stored
from emberjit._definition import pyfunc
from emberjit._errors import ArgumentError, KernelSyntaxError
from emberjit._matrix import Matrix, shape_of, wrap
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
    return Matrix([number])[0] if _native.in_kernel() else number  # as a literal of the kernel's


def _convert(value: Any, kind: Any) -> Any:
    """A copy of a value, as the entry of a given type."""
    if isinstance(kind, StructType):
        return kind.cast(value) if isinstance(value, Struct | dict) else kind._of(value)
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
        return _methods(self)

    def to_dict(self) -> dict[str, Any]:
        """The members as numbers, lists and dicts."""
        return {name: _plain(self[name]) for name in self._entries}

    def _assign(self, other: Any) -> None:
        for name, value in _entries_of(other, self._entries).items():
            self[name] = value

    def _member(self, name: str) -> Any:
        return self._entries[name]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str) and "__getitem__" in _methods(self):
            return _call_method(self, "__getitem__", (key,))
        return self._member(key)

    def __call__(self, *arguments: Any) -> Any:
        if "__call__" not in _methods(self):
            raise TypeError("this struct cannot be called: its class has no __call__")
        return _call_method(self, "__call__", arguments)

    def __setitem__(self, name: str, value: Any) -> None:
        entry = self._entries[name]
        if isinstance(entry, Struct):
            entry._assign(value)
        elif isinstance(entry, Matrix):
            entry.fill(value)
        elif isinstance(entry, _native.KernelValue) and entry._is_place:
            _native.METHODS["fill"](entry, value)  # a plain method is assigning, in a kernel
        elif self._type:
            kind = self._type.members[name]
            if isinstance(value, numbers.Real) and not _native.in_kernel():
                as_stored(np.array(value), _native.numpy_type(kind))  # which must fit
            self._entries[name] = _convert(value, kind)
        elif isinstance(value, numbers.Real | np.bool_):
            self._entries[name] = value
        else:
            raise TypeError(f"member {name!r} needs a number, but got {value!r}")

    def __getattribute__(self, name: str) -> Any:
        """Members and methods come first, so they can have any name."""
        if name not in ("_entries", "_type", "_hold", "_member"):
            if name in self._entries:
                return self[name]
            if self._type and name in self._type.methods:
                return _bind(self._type, name, self)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._entries:
            self[name] = value
        elif isinstance(defined := _methods(self).get(name), property):
            defined.__set__(self, value)
        else:
            raise AttributeError(
                f"a struct with members {', '.join(self._entries)} has no {name!r}"
            )

    def __hash__(self) -> int:
        return self.__hash__() if "__hash__" in _methods(self) else object.__hash__(self)

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Any:
        return (self[name] for name in self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return assemble, (_adopt(self)._entries, self._type)

    def __repr__(self) -> str:
        return self.__repr__() if "__repr__" in _methods(self) else repr(_plain(self))

    def __str__(self) -> str:
        return self.__str__() if "__str__" in _methods(self) else repr(self)


def _methods(value: Any) -> Mapping[str, Any]:
    return value._type.methods if isinstance(value, Struct) and value._type else {}


def _bind(kind: "StructType", name: str, struct: Struct | None) -> Any:
    """What a class defines, as an attribute of a struct or of its type."""
    defined = kind.methods[name]
    if isinstance(defined, staticmethod):
        return defined.__func__
    if isinstance(defined, classmethod):
        return MethodType(defined.__func__, kind)
    if struct is None:
        return defined
    return defined.__get__(struct) if isinstance(defined, property) else MethodType(defined, struct)


@pyfunc
def _call_method(struct: Template, name: Template, arguments: Template) -> Any:
    """A func, so that in a kernel the cache follows the method."""
    return getattr(struct, name)(*arguments)


# In a kernel, `made = struct` makes a variable of each member, which the method can then assign.
@pyfunc
def _run_init(struct: Template, arguments: Template) -> Any:
    made = struct
    made.__init__(*arguments)
    return made


@pyfunc
def _run_post_init(struct: Template) -> Any:
    made = struct
    made.__post_init__()
    return made


# The name of each operator's node in `ast`: its method, and the right operand's.
_OPERATORS = {
    node: tuple(f"__{name}__" for name in names)
    for node, *names in map(
        str.split,
        """Add add radd, Sub sub rsub, Mult mul rmul, Div truediv rtruediv, Mod mod rmod,
        FloorDiv floordiv rfloordiv, Pow pow rpow, MatMult matmul rmatmul, LShift lshift rlshift,
        RShift rshift rrshift, BitAnd and rand, BitOr or ror, BitXor xor rxor, Eq eq eq,
        NotEq ne ne, Lt lt gt, LtE le ge, Gt gt lt, GtE ge le, USub neg, UAdd pos, Invert invert,
        abs abs""".split(","),
    )
}
_OPERATOR_METHODS = {name for names in _OPERATORS.values() for name in names}
_OTHER_METHODS = "init", "post_init", "call", "getitem", "hash", "repr", "str"
_SPECIAL_METHODS = _OPERATOR_METHODS | {f"__{name}__" for name in _OTHER_METHODS}
# Python calls these for the class, and never for an instance.
_CLASS_HOOKS = {
    "__annotate__",
    "__annotate_func__",
    "__class_getitem__",
    "__init_subclass__",
    "__subclasshook__",
}


def apply_operator(node: str, left: Any, right: Any) -> Any:
    """For lowering. A unary operator's `right` is None."""
    names = _OPERATORS.get(node, ())
    for name, own, other in zip(names, (left, right), (right, left), strict=False):
        result = _operate(name, own, *[other][: len(names) - 1])
        if result is not NotImplemented:
            return result
    return NotImplemented


def _operate(name: str, struct: Any, *others: Any) -> Any:
    if name in _methods(struct):
        return _call_method(struct, name, others)
    if name == "__ne__" and "__eq__" in _methods(struct):
        equal = _call_method(struct, "__eq__", others)
        return equal if equal is NotImplemented else equal == 0
    return NotImplemented


def _compare_members(struct: Struct, other: Any, name: str) -> Any:
    """`==` or `!=` for two structs whose classes do not define it."""
    if not isinstance(other, Struct) or {name, "__eq__"} & {*_methods(struct), *_methods(other)}:
        return NotImplemented
    is_equal = struct._entries.keys() == other._entries.keys() and all(
        shape_of(struct[key]) == shape_of(other[key]) and struct[key] == other[key]
        for key in struct._entries
    )
    return is_equal == (name == "__eq__")


def _define_operator(name: str) -> None:
    def operator(self: Struct, *others: Any) -> Any:
        result = _operate(name, self, *others)
        if result is NotImplemented and name in ("__eq__", "__ne__"):
            return _compare_members(self, others[0], name)
        if result is NotImplemented and not others:
            raise TypeError(f"this struct's class has no {name}")
        return result

    setattr(Struct, name, operator)


for _name in _OPERATOR_METHODS:
    _define_operator(_name)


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
        made: Struct
        if "__init__" in self.methods:
            bound = inspect.signature(self.methods["__init__"]).bind(None, *values, **named)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"the __init__ of {self} cannot have keyword-only parameters")
            made = _run_init(self._of(), bound.args[1:])
        elif "__post_init__" in self.methods:
            made = _run_post_init(self._of(*values, **named))
        else:
            made = self._of(*values, **named)
        return made

    def _of(self, /, *values: Any, **named: Any) -> Struct:
        """A struct with these members and zeros, for which no method of its class has run."""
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
        return self._of(
            *(k.filled_with_scalar(value) if type(k) is StructType else value for k in kinds)
        )

    def field(self, shape: Any = None, **options: Any) -> Any:
        """A field of this type. The options are those of `ti.field`."""
        from emberjit._field import field

        return field(self, shape, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in vars(self).get("methods", ()):
            raise AttributeError(f"this struct type has no {name!r}")
        return _bind(self, name, None)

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


T = TypeVar("T")


def _methods_of(cls: type) -> dict[str, Any]:
    methods = {}
    for owner in reversed(cls.__mro__[:-1]):
        for name, defined in vars(owner).items():
            if not (callable(defined) or isinstance(defined, property | classmethod)):
                continue
            if name.startswith("__") and not _is_written_for_instances(owner, name, defined):
                continue
            if name.startswith("__") and name not in _SPECIAL_METHODS:
                raise KernelSyntaxError(
                    f"{cls.__name__} defines {name}, which a struct would never call; make it an "
                    "ordinary method. A struct can define operators, "
                    + ", ".join(f"__{known}__" for known in _OTHER_METHODS)
                )
            methods[name] = defined
    return methods


def _is_written_for_instances(owner: type, name: str, defined: Any) -> bool:
    """Whether a special method is the user's. Of those that `dataclasses` adds, operators count."""
    if name in _CLASS_HOOKS or getattr(defined, "__module__", None) in ("dataclasses", "typing"):
        return False
    code = getattr(defined, "__code__", None)
    is_generated = dataclasses.is_dataclass(owner) and code and code.co_filename == "<string>"
    return not is_generated or name in _OPERATOR_METHODS


@dataclass_transform()
def dataclass(cls: type[T]) -> type[T]:
    """Makes a class a struct type. Its annotations are the members, and its functions methods."""
    scope = sys._getframe(1).f_locals
    members: dict[str, Any] = {}
    for owner in reversed(cls.__mro__):
        members |= inspect.get_annotations(owner, locals=scope, eval_str=True)
    for name in members:
        if hasattr(cls, name):
            raise KernelSyntaxError(f"member {name!r} of {cls.__name__} cannot have a default")
    methods = _methods_of(cls)
    for name in methods:
        is_static = isinstance(methods[name], staticmethod | classmethod)
        if is_static and (hasattr(StructType, name) or name in ("members", "methods")):
            raise KernelSyntaxError(
                f"every struct type has {name!r}; give this method another name"
            )
    return cast("type[T]", StructType(members, methods))  # a class, so that it can annotate
