"""What annotations mean, reduced to the one form that the extension reads."""

import __future__

import dataclasses
import enum
import sys
from collections.abc import Callable, Iterable, Mapping
from types import CodeType, FrameType, NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    Final,
    Literal,
    NamedTuple,
    TypeAlias,
    Union,
    get_args,
    get_origin,
)

from emberjit import _native

MOST_DEPTH = 64  # of dataclasses in dataclasses; a class that contains itself has no end
_CO_OPTIMIZED = 0x01
RESULT_KINDS = _native.VALUE, _native.TUPLE, _native.RECORD


class _CanBeOptional:
    """Lets an annotation that is no class be written `annotation | None`."""

    def __or__(self, other: Any) -> Any:
        return Union[self, other]  # noqa: UP007

    __ror__ = __or__


class template(_CanBeOptional):
    """Annotates a parameter whose value is known at compile time, or passed by reference."""


if TYPE_CHECKING:
    Template: TypeAlias = Any
else:
    Template = template


class RuntimeTyped:
    """Annotates a parameter that takes any dataclass. Its members have the types that the
    argument's class gives them."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def ref(dtype: Any) -> template:
    """Annotates a real func's parameter that is passed by reference."""
    return template()


def subscripts(given: Any) -> list[Any]:
    """What is between an annotation's brackets. `Literal[2]` stands for 2, and `Any` for None."""
    return [_subscript(item) for item in (given if isinstance(given, tuple) else (given,))]


def _subscript(item: Any) -> Any:
    origin: object = get_origin(item)
    return get_args(item)[0] if origin is Literal else None if item is Any else item


class OpenShape(NamedTuple):
    """As an array's dtype: a vector (rank 1) or a matrix (rank 2) of any size."""

    rank: int
    dtype: Any


class NDArray(_CanBeOptional):
    """Annotates an array parameter. Whatever is left out is taken from the argument."""

    def __init__(
        self,
        dtype: Any = None,
        ndim: int | None = None,
        element_dim: int | None = None,
        element_shape: tuple[int, ...] | None = None,
        needs_grad: bool | None = None,
        boundary: str = "unsafe",
    ) -> None:
        if boundary not in ("unsafe", "clamp"):
            raise ValueError(f'boundary needs to be "unsafe" or "clamp", but got {boundary!r}')
        if isinstance(dtype, OpenShape):
            element_dim, dtype = dtype
        element = None if dtype is None else _native.as_type(dtype)
        if element is None and dtype is not None:
            raise TypeError(f"expected a type such as ti.f32, but got {dtype!r}")
        if element_shape:
            element = _native.shaped_type(element, *element_shape)
        if element is not None and (element.ndim or element_dim is None):
            element_dim = element.ndim
        if element_dim not in (None, 0, 1, 2):
            raise ValueError(f"an element has 0, 1 or 2 axes, but element_dim is {element_dim!r}")
        if ndim is not None and ndim < 0:
            raise ValueError(f"ndim cannot be negative, but it is {ndim}")
        self.dtype, self.ndim, self.element_dim = element, ndim, element_dim
        self.needs_grad, self.boundary = needs_grad, boundary

    def __class_getitem__(cls, arguments: Any) -> "NDArray":
        return cls(*subscripts(arguments))

    def __repr__(self) -> str:
        text = "an array" if self.dtype is None else f"an array of {self.dtype}"
        if self.element_dim and (self.dtype is None or not self.dtype.ndim):
            text += f" whose elements are {('vectors', 'matrices')[self.element_dim - 1]}"
        return text if self.ndim is None else f"{text} with ndim={self.ndim}"


ndarray = NDArray


class Parameter(NamedTuple):
    """A parameter, a dataclass member or a result. The extension reads the fields by position."""

    name: str
    kind: int
    key: str  # what it needs, in words; it also tells annotations apart in the cache
    type: Any = None  # a Type, a dataclass or a struct type
    ndim: int = -1
    element_rank: int = -1
    members: tuple["Parameter", ...] = ()
    clamps: bool = False
    is_constant: bool = False
    takes_field: bool = False
    takes_none: bool = False
    members_identity: str = ""

    def identity(self) -> str:
        return f"{self.name}:{self.key}:{self.clamps}:{self.is_constant}({self.members_identity})"


def _group(name: str, kind: int, key: str, cls: Any, members: Iterable[Parameter]) -> Parameter:
    members = tuple(members)
    identity = ",".join(map(Parameter.identity, members))
    return Parameter(name, kind, key, cls, members=members, members_identity=identity)


def enclosing_locals(code: CodeType, text_of: Callable[[CodeType], str]) -> dict[str, Any]:
    """What the postponed annotations in a function's body may name in the functions around it."""
    has_future = code.co_flags & __future__.annotations.compiler_flag
    if not (has_future or sys.version_info >= (3, 14)) or "<locals>" not in code.co_qualname:
        return {}
    import re

    names = set(re.findall(r"\w+", text_of(code)))
    found: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if any(constant is code for constant in frame.f_code.co_consts):
            code = frame.f_code
            if code.co_flags & _CO_OPTIMIZED:  # a function, and not a class or a module
                found = {k: v for k, v in frame.f_locals.items() if k in names} | found
        frame = frame.f_back
    return found


_DESCRIPTION = "__emberjit_description__"  # where a dataclass keeps its own
_CONSTANT_TYPES = bool, int, float, str


def describe_dataclass(cls: type, depth: int = 0) -> Parameter:
    known: Parameter | None = vars(cls).get(_DESCRIPTION)
    if known is not None:
        return known
    if depth > MOST_DEPTH:
        raise TypeError(f"dataclasses can nest at most {MOST_DEPTH} deep")
    members = []
    for field in dataclasses.fields(cls):
        owner = next(c for c in cls.__mro__ if field.name in getattr(c, "__annotations__", ()))
        module = sys.modules.get(owner.__module__)
        members.append(
            describe(field.name, field.type, vars(module) if module else {}, {}, depth + 1)
        )
    described = _group("", _native.STRUCT, f"a {cls.__name__}", cls, members)
    setattr(cls, _DESCRIPTION, described)
    cls.__emberjit_members__ = described.members_identity  # type: ignore[attr-defined]
    return described


def _describe_constant(name: str, annotation: Any) -> Parameter:
    """`Final[T]` is a template, which is checked if T is a number, a string or an enum."""
    (kind,) = get_args(annotation) or (None,)
    if kind in _CONSTANT_TYPES or (isinstance(kind, type) and issubclass(kind, enum.Enum)):
        return Parameter(name, _native.TEMPLATE, f"a constant {kind.__name__}", kind)
    return Parameter(name, _native.TEMPLATE, "a template")


def _describe_choice(name: str, choices: list[Parameter], takes_none: bool) -> Parameter:
    """A union of arrays, fields and None. Any other is as good as no annotation."""
    first, *rest = choices
    if not rest and first.kind == _native.ARRAY:
        key = first.key if first.takes_none else f"{first.key}, or None"
        return first._replace(key=key, takes_none=takes_none)
    if any(choice.takes_field for choice in choices):
        return _ANY_TENSOR._replace(name=name)
    is_template = not rest and first.kind == _native.TEMPLATE
    return first if is_template else Parameter(name, _native.UNANNOTATED, "anything")


_ANY_TENSOR = Parameter(
    "", _native.ARRAY, "a tensor, a field, an array or None", takes_field=True, takes_none=True
)


def describe(
    name: str,
    annotation: Any,
    global_names: dict[str, Any],
    local_names: Mapping[str, Any],
    depth: int = 0,
) -> Parameter:
    """An annotation that the language has no use for is as good as none."""
    if isinstance(annotation, str):
        annotation = eval(annotation, global_names, local_names)
        if isinstance(annotation, str):  # quoted, in a module whose annotations are postponed
            annotation = eval(annotation, global_names, local_names)
    if annotation is None:
        return Parameter(name, _native.UNANNOTATED, "anything")
    if isinstance(annotation, type) and hasattr(annotation, "__dataclass_fields__"):
        return describe_dataclass(annotation, depth)._replace(name=name)
    if annotation is RuntimeTyped:
        return Parameter(name, _native.STRUCT, "a dataclass")
    if annotation is Final or get_origin(annotation) is Final:
        return _describe_constant(name, annotation)
    if get_origin(annotation) in (Union, UnionType):
        kinds = get_args(annotation)
        choices = [
            describe(name, kind, global_names, local_names, depth)
            for kind in kinds
            if kind is not NoneType
        ]
        return _describe_choice(name, choices, NoneType in kinds)
    if isinstance(annotation, type) and issubclass(annotation, _native.TensorBase):
        return _ANY_TENSOR._replace(name=name)
    if isinstance(annotation, type) and issubclass(annotation, NDArray | _native.Storage):
        annotation = NDArray()
    if isinstance(annotation, NDArray):
        ndim, rank = (-1 if n is None else n for n in (annotation.ndim, annotation.element_dim))
        flags = annotation.boundary == "clamp", annotation.needs_grad is False
        return Parameter(
            name, _native.ARRAY, repr(annotation), annotation.dtype, ndim, rank, (), *flags
        )
    if isinstance(annotation, _native.Described):
        members = tuple(describe(*member, {}, {}) for member in annotation.members.items())
        return _group(name, _native.RECORD, repr(annotation), annotation, members)
    if annotation is template or isinstance(annotation, template):
        return Parameter(name, _native.TEMPLATE, "a template")
    if value_type := _native.as_type(annotation):
        return Parameter(name, _native.VALUE, repr(value_type), value_type)
    items = get_args(annotation) if get_origin(annotation) is tuple else annotation
    if isinstance(items, tuple | list) and items:
        members = tuple(describe("", item, global_names, local_names, depth) for item in items)
        if all(member.kind in RESULT_KINDS for member in members):
            return _group(name, _native.TUPLE, "a tuple", None, members)
    return Parameter(name, _native.UNANNOTATED, "anything")
