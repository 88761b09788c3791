"""Records what plain Python code could read, before lowering runs it.

A chain such as `config.grid.size` is recorded step by step. The object at its end, like an
argument, is then *used* in ways that bytecode does not tell, so all of it that counts is recorded:
the items of a container, the code and chains of a function, and those attributes of an instance, a
class or a module that any code in reach names. If nothing on the way raises a doubt, the code
depends on the record alone, and another process need not run it.

The standard library and other installed packages are not entered. What `_trust` does not list of
them is reported as unvouched.
"""

import builtins
import contextlib
import enum
import functools
import inspect
import itertools
import os
import re
import sys
import weakref
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from emberjit import _native, _repeat, _trust
from emberjit._bytecode import strings_in, summarise
from emberjit._loops import ndrange
from emberjit._matrix import Matrix

reads: Any = _native.reads

MOST_ITEMS = 64  # of a container that is recorded item by item, if one hash would do

_COLLECTIONS = list, tuple, dict, set, frozenset, deque
_STANDARD_COLLECTIONS = ChainMap, MappingProxyType, MappingView, UserDict, UserList
# Methods that are not run by using an instance, or that name every attribute just to show it.
_UNRUN = "__init__", "__new__", "__post_init__", "__repr__", "__getstate__", "__setstate__"
_ATTRIBUTES_IN_FORMAT = re.compile(r"\{\w*\.([\w.]+)")  # as in "{0.body.mass}"
_ABSENT = object()

# The first doubt so far, as a clause, and the unvouched objects that this call or use can reach.
Findings = tuple[str | None, list[object]]


def _step(parent: object, kind: int, *key_and_index: object) -> Any:
    """The code itself may never take this step, so a failure is only recorded."""
    try:
        return reads.step(parent, kind, *key_and_index)
    except Exception:
        return _ABSENT


def _package(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def _name(thing: object) -> str:
    """That of a function, a class or a module; for an instance, none."""
    is_named = inspect.isroutine(thing) or isinstance(thing, type | ModuleType)
    return str(getattr(thing, "__name__", "")) if is_named else ""


class _Crossing:
    """Pairs each object with each of a growing set of words, once."""

    def __init__(self) -> None:
        self._old: list[object] = []
        self._new: list[object] = []
        self._word_count = 0

    def add(self, thing: object) -> None:
        self._new.append(thing)

    def new_pairs(self, words: dict[str, None]) -> list[tuple[object, str]]:
        added = itertools.islice(reversed(words), len(words) - self._word_count)
        pairs = [(thing, word) for word in added for thing in self._old]
        pairs += ((thing, word) for thing in self._new for word in words)
        self._old += self._new
        self._new, self._word_count = [], len(words)
        return pairs


class Reach:
    """One lowering's. Its entries are `call` and `use`."""

    def __init__(self) -> None:
        self._doubt: str | None = None
        self._unvouched: list[object] = []
        self._packages: set[str] = set()  # installed ones that use emberjit, and so are entered
        self._looked_at: set[int] = set()  # the globals of modules, for whether they use it
        self._seen: dict[object, object] = {}  # by id, keeping each alive
        self._seen_now: dict[object, object] = {}  # likewise, what lowering made and may change
        self._names: dict[str, None] = {}
        self._strings: dict[str, None] = {}
        self._compared: list[object] = []  # by identity, if any code in reach compares
        self._fields: list[object] = []  # of which our own functions may read anything
        self._holders = _Crossing()  # with the names
        self._mappings = _Crossing()  # with the strings
        self._waiting: deque[object] = deque()
        self._is_reflective = self._compares = self._runs_library = False

    def call(
        self,
        caller: FunctionType,
        callee: object,
        values: Sequence[object],
        names: Sequence[str] | None,
    ) -> Findings:
        """`names` are the keywords of the last of `values`."""
        self._packages.add(_package(caller))
        count = len(values) - len(names or ())
        self._call(callee, values[:count], dict(zip(names or (), values[count:])))
        return self._finish()

    def use(self, caller: FunctionType, thing: object, *_: object) -> Findings:
        self._packages.add(_package(caller))
        if isinstance(thing, _native.FieldBase):
            reads.pin(thing)
        if isinstance(thing, SimpleNamespace):  # whose `==` and `str` are written in C
            self._waiting.append(_step(thing, reads.ATTRIBUTE, "__dict__"))
        self._waiting.append(thing)
        return self._finish()

    def _finish(self) -> Findings:
        is_done = False
        while not is_done:
            while self._waiting:
                self._use(self._waiting.popleft())
            if self._is_reflective:
                self._names |= self._strings
            attributes = self._holders.new_pairs(self._names)
            items = self._mappings.new_pairs(self._strings)
            self._waiting += [self._held(holder, name) for holder, name in attributes]
            self._waiting += [_step(mapping, reads.ITEM, key) for mapping, key in items]
            is_done = not attributes and not items
        while self._compares and self._compared:
            reads.distinct(self._compared.pop())
        while self._runs_library and self._fields:
            reads.pin(self._fields.pop())
        self._seen_now = {}
        unvouched, self._unvouched = self._unvouched, []
        if unvouched:  # a later call that reaches them must find them too
            self._seen = {}
        return self._doubt, unvouched

    def _distrust(self, clause: str) -> None:
        self._doubt = self._doubt or clause

    def _add_strings(self, strings: Iterable[str]) -> None:
        for string in strings:
            self._strings[string] = None
            for path in _ATTRIBUTES_IN_FORMAT.findall(string):
                self._name_attributes(path.split("."))

    def _is_new(self, purpose: object, *things: object) -> bool:
        seen = self._seen if all(map(reads.is_tracked, things)) else self._seen_now
        count = len(seen)
        seen[purpose, *map(id, things)] = things
        return len(seen) > count

    def _is_entered(self, function: object) -> bool:
        if not isinstance(function, FunctionType) or _package(function) == "emberjit":
            return False
        if not _trust.INSTALLED.match(function.__code__.co_filename):
            return True
        if id(function.__globals__) not in self._looked_at:
            self._looked_at.add(id(function.__globals__))
            modules = (v for v in list(function.__globals__.values()) if type(v) is ModuleType)
            if any(vars(module).get("static") is _native.static for module in modules):
                self._packages.add(_package(function))
        return _package(function) in self._packages

    # ---- Attributes ----

    def _attribute(self, thing: object, name: str) -> object:
        if isinstance(thing, _native.KernelValue):  # lowering records what is read through these
            with contextlib.suppress(Exception):
                return getattr(thing, name) if reads.is_dataclass_proxy(thing) else _ABSENT
            return _ABSENT
        if thing is _ABSENT or reads.coverage(thing) == reads.PLAIN:
            return _ABSENT
        if not reads.is_tracked(thing):
            # Its properties may compute with kernel values, so they must not run an extra time.
            found = inspect.getattr_static(thing, name, None)
            if isinstance(found, property | functools.cached_property):
                self._call(_step(type(thing), reads.ATTRIBUTE, name), [thing], {})
                return _ABSENT
        elif isinstance(inspect.getattr_static(type(thing), name, None), property):
            self._unvouched += reads.outside(_repeat.generators_behind, thing, name)
        return _step(thing, reads.ATTRIBUTE, name)

    def _held(self, holder: object, name: str) -> object:
        if isinstance(holder, enum.EnumType) and name in ("name", "value"):
            if inspect.getattr_static(holder, name) is vars(enum.Enum)[name]:
                return _ABSENT  # only members have it, and asking the class is slow
        may_exist = (
            self._is_reflective
            or isinstance(holder, _native.KernelValue)
            or inspect.getattr_static(holder, name, _ABSENT) is not _ABSENT
            or self._is_entered(getattr(type(holder), "__getattr__", None))
            or (isinstance(holder, ModuleType) and self._may_make(holder, name))
        )
        return self._attribute(holder, name) if may_exist else _ABSENT

    def _may_make(self, module: ModuleType, name: str) -> bool:
        """Whether it makes that attribute when first asked, as NumPy does `random`."""
        make = vars(module).get("__getattr__")
        return make is not None and (self._is_entered(make) or name in dir(module))

    def _follow(self, thing: object, path: Sequence[str]) -> None:
        """`path` is the rest of a chain."""
        for name in path:
            parent = thing
            if not name.startswith("["):
                thing = self._attribute(thing, name)
            elif type(thing) is dict:
                thing = _step(thing, reads.ITEM, name[1:])
            else:
                self._name_attributes(path)
                break
            if thing is _ABSENT and not reads.is_tracked(parent):  # it may be a property's result
                self._name_attributes(path)
        self._waiting.append(thing)

    def _name_attributes(self, path: Iterable[str]) -> None:
        self._names |= {name: None for name in path if not name.startswith("[")}

    # ---- Calls ----

    def _call(self, callee: Any, values: Sequence[object], keywords: dict[str, object]) -> None:
        if isinstance(callee, property | functools.cached_property):
            getter = "fget" if isinstance(callee, property) else "func"
            callee = _step(callee, reads.ATTRIBUTE, getter)
        elif inspect.isdatadescriptor(callee) and not type(callee).__dictoffset__:
            return  # a slot, or a named tuple's item
        if _trust.is_logging(callee):
            return
        if not self._is_entered(callee):
            self._waiting += (callee, *values, *keywords.values())
            return
        if not self._is_new(tuple(keywords), callee, *values, *keywords.values()):
            return
        code = callee.__code__
        known = dict(zip(code.co_varnames[: code.co_argcount], values))
        self._waiting += values[code.co_argcount :]
        named = code.co_varnames[
            code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount
        ]
        known |= {name: value for name, value in keywords.items() if name in named}
        self._waiting += (value for name, value in keywords.items() if name not in named)
        self._enter(callee, known)

    def _enter(self, function: FunctionType, known: dict[str, object]) -> None:
        """`known` has the parameters whose arguments are at hand. The others' are used already."""
        reads.track(function)
        code = reads.step(function, reads.ATTRIBUTE, "__code__")
        summary = summarise(code)
        if summary.doubt:
            self._distrust(f"it calls `{code.co_qualname}`, which {summary.doubt}")
        self._names |= summary.attributes
        self._add_strings(summary.strings)
        self._compares |= summary.compares
        self._is_reflective |= summary.probes
        for name in summary.imports:
            module = _step(reads.track(sys.modules), reads.ITEM, name)
            if module is _ABSENT:  # there is no telling yet what it holds
                self._unvouched.append(__import__)
            self._waiting.append(module)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._waiting.append(_step(function, reads.ATTRIBUTE, name))
        if "__class__" in code.co_freevars:  # `super()` takes the first argument unseen
            self._waiting += known.values()
        for name, *attributes in summary.globals:
            self._follow(_step(function, reads.GLOBAL, name), attributes)
        for name in summary.plain_probes:
            if (probe := _step(function, reads.GLOBAL, name)) is not getattr(builtins, name):
                self._waiting.append(probe)
        for name, *attributes in summary.variables:
            thing = known.get(name, _ABSENT)
            if name in code.co_freevars:
                thing = _step(function, reads.CELL, name, code.co_freevars.index(name))
            if thing is _ABSENT or name in summary.assigned:
                self._name_attributes(attributes)
            self._follow(thing, attributes)

    # ---- Uses ----

    def _use(self, thing: Any) -> None:
        if thing is _ABSENT or not self._is_new("use", thing):
            return
        if isinstance(thing, _native.KernelValue):
            if reads.is_dataclass_proxy(thing):
                self._holders.add(thing)
            return
        coverage = reads.coverage(thing)
        if coverage == reads.PLAIN:
            self._add_strings(strings_in(thing))
        elif isinstance(thing, MethodType):
            receiver = _step(thing, reads.ATTRIBUTE, "__self__")
            self._call(_step(thing, reads.ATTRIBUTE, "__func__"), [receiver], {})
        elif _is_builtin_method(thing):
            self._waiting.append(_step(thing, reads.ATTRIBUTE, "__self__"))
        elif self._is_entered(thing):
            self._compared.append(thing)
            self._holders.add(thing)
            self._enter(thing, {})
        elif isinstance(thing, enum.Enum | _native.Function) and coverage == reads.WHOLE:
            reads.distinct(thing)
            self._hold(thing)
        elif coverage == reads.WHOLE or isinstance(thing, Matrix | ndrange | _native.StructBase):
            self._runs_library |= isinstance(thing, FunctionType)
            reads.whole(thing)
        elif isinstance(thing, _native.FieldBase):
            self._fields.append(thing)
            self._compared.append(thing)
            self._holders.add(thing)
        elif thing is sys.modules:  # too large to follow
            self._unvouched.append(__import__)
        elif type(thing) in _COLLECTIONS:
            self._use_items(thing)
        elif not _is_builtin_exception(thing):
            self._use_other(thing)

    def _use_items(self, container: Any) -> None:
        is_long = type(container) in _COLLECTIONS and len(container) > MOST_ITEMS
        if is_long and _step(container, reads.CONTENT) not in (None, _ABSENT):
            return
        if type(container) in (list, tuple):
            count = reads.step(container, reads.LENGTH)
            self._waiting += (_step(container, reads.ITEM, i) for i in range(count))
            return
        keys = _step(container, reads.KEYS)
        self._waiting.append(keys)
        if isinstance(container, Mapping) and keys is not _ABSENT:
            self._waiting += (_step(container, reads.ITEM, key) for key in keys)

    def _use_other(self, thing: Any) -> None:
        is_array = type(thing) is np.ndarray and not thing.dtype.hasobject
        if is_array and _step(thing, reads.CONTENT) not in (None, _ABSENT):
            return
        if reads.is_tracked(thing):
            what = f"`{_name(thing)}`" if _name(thing) else f"a {type(thing).__name__}"
            self._distrust(f"its Python code uses {what}, which emberjit cannot vouch for")
            reads.pin(thing)
        else:
            self._waiting += reads.take_loose()  # an iterator or a view may hold any of these
        if not self._is_followed(thing):
            self._unvouched.append(thing)
        if thing is os.getenv:
            self._waiting.append(_step(thing, reads.GLOBAL, "environ"))
        self._use_parts(thing)
        self._hold(thing)

    def _is_followed(self, thing: object) -> bool:
        """Whether the record will have all that using it depends on."""
        if isinstance(thing, ModuleType):
            return True
        if isinstance(thing, np.ndarray):  # of a subclass, or of objects
            return type(thing) is np.ndarray and not reads.is_tracked(thing)
        if isinstance(thing, Iterator) and reads.is_tracked(thing) and not reads.is_static():
            return False
        return _trust.is_pure(thing, self._packages)

    def _hold(self, thing: object) -> None:
        self._holders.add(thing)
        if isinstance(thing, type):
            self._use_methods(thing, ())
        elif not isinstance(thing, ModuleType) and any(map(self._has_methods, type(thing).__mro__)):
            self._use_methods(_step(thing, reads.ATTRIBUTE, "__class__"), _UNRUN)

    def _use_parts(self, thing: Any) -> None:
        """What an instance holds out of sight of any attribute that the code names."""
        parts: tuple[str, ...] = ()
        if isinstance(thing, _COLLECTIONS + _STANDARD_COLLECTIONS):
            self._use_items(thing)
            parts = ("default_factory",) if isinstance(thing, defaultdict) else ()
        elif isinstance(thing, Mapping):  # such as the environment, of which little counts
            self._mappings.add(thing)
        elif isinstance(thing, weakref.ref):
            self._waiting.append(
                reads.track(referent) if (referent := thing()) is not None else None
            )
        elif isinstance(thing, functools.partial):
            parts = "func", "args", "keywords"
        elif isinstance(thing, property):
            parts = ("fget",)
        elif isinstance(thing, np.ndarray) and thing.dtype.hasobject:
            self._waiting += () if reads.is_tracked(thing) else thing.flat
        elif hasattr(type(thing), "__dlpack__"):
            pass  # kernels write to our arrays all the time, and other libraries' are unvouched
        elif not _name(thing) and any(
            _trust.full_name(c).startswith("numpy.") for c in type(thing).__mro__
        ):
            parts = ("__dict__",)  # such as a polynomial's
        elif inspect.getattr_static(thing, "__wrapped__", None) is not None:
            parts = ("__wrapped__",)
        elif not callable(thing):
            _step(thing, reads.CONTENT)  # it may be a buffer
        self._waiting += (_step(thing, reads.ATTRIBUTE, part) for part in parts)

    def _has_methods(self, cls: type) -> bool:
        values = (v.__func__ if isinstance(v, staticmethod) else v for v in vars(cls).values())
        return any(map(self._is_entered, values))

    def _use_methods(self, cls: Any, unrun: Sequence[str]) -> None:
        """Those that operators and builtins run. With `super()`, a base's may run too."""
        if not isinstance(cls, type) or not self._is_new(bool(unrun), cls):
            return
        for name, value in list(vars(cls).items()):
            is_method = callable(value) and not isinstance(value, type)
            if is_method and name.startswith("__") and name not in unrun:
                self._waiting.append(_step(cls, reads.ATTRIBUTE, name))
        for position, base in enumerate(cls.__bases__):
            if any(map(self._has_methods, base.__mro__)):
                base = _step(_step(cls, reads.ATTRIBUTE, "__bases__"), reads.ITEM, position)
                self._holders.add(base)
                self._use_methods(base, unrun)


def _is_builtin_method(thing: object) -> bool:
    """A function of an extension's may have a `__self__` too, such as a capsule, but is none."""
    if not isinstance(thing, BuiltinFunctionType | MethodWrapperType):
        return False
    owner = thing.__self__
    return not isinstance(owner, ModuleType | None) and hasattr(owner, thing.__name__)


def _is_builtin_exception(thing: object) -> bool:
    return (
        isinstance(thing, type) and issubclass(thing, Exception) and thing.__module__ == "builtins"
    )
