"""The decorators, and what the extension asks about a decorated function: its signature, its
tree, and how to point at a place in it."""

import ast
import contextlib
import copyreg
import importlib
import marshal
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, NoReturn, ParamSpec, TypeVar, cast, overload

from emberjit import _native, _source
from emberjit._annotations import RESULT_KINDS, Parameter, describe, enclosing_locals
from emberjit._errors import (
    ArgumentError,
    CompilationError,
    KernelNameError,
    KernelSyntaxError,
    KernelTypeError,
)
from emberjit._session import cfg

T = TypeVar("T")
P = ParamSpec("P")

MOST_SOURCE_CHARACTERS = 4 << 20  # of one function
RESUME_PARAMETER = "(checkpoint)"  # a hidden last parameter of a kernel that has checkpoints

_CO_VARARGS, _CO_VARKEYWORDS = 0x04, 0x08
_KERNEL_ERRORS = {
    SyntaxError: KernelSyntaxError,
    TypeError: KernelTypeError,
    NameError: KernelNameError,
}


class Definition:
    """Lines count from 1 at the function's first, which is that of its first decorator."""

    def __init__(
        self, function: FunctionType, is_kernel: bool, scope: Mapping[str, Any] | None, traits: int
    ) -> None:
        self.code, self.is_kernel = function.__code__, is_kernel
        self.traits = traits  # what the decorator's keywords say, as the extension's TRAIT_ bits
        self.function = function
        self.source = _source.take(self.code, function.__globals__)
        self._tree: tuple[ast.FunctionDef, bool] | None = None
        self._parameters: tuple[Parameter, ...] | None = None
        if self.code.co_kwonlyargcount or self.code.co_flags & (_CO_VARARGS | _CO_VARKEYWORDS):
            name = self.code.co_varnames[self.code.co_argcount]
            self._refuse(KernelSyntaxError, name, "cannot be starred or keyword-only")
        # A postponed annotation may name something of the enclosing function's, which is at hand
        # only now, or something that the module defines later.
        # A func's other annotations can wait, since a program calls few of a library's funcs.
        if is_kernel or scope is not None:
            with contextlib.suppress(NameError):
                self._parameters = self._describe(scope or {})

    def _describe(self, scope: Mapping[str, Any]) -> tuple[Parameter, ...]:
        """The parameters, and then the result."""
        code, function = self.code, self.function
        names = code.co_varnames[: code.co_argcount]
        if self.is_kernel and function.__defaults__:
            self._refuse(KernelSyntaxError, names[-1], "cannot have a default in a kernel")
        annotations = function.__annotations__
        described = [
            describe(n, annotations.get(n), function.__globals__, scope) for n in (*names, "return")
        ]
        is_method = code.co_qualname.split(".")[-2:-1] not in ([], ["<locals>"])
        if (
            names
            and names[0] not in annotations
            and (names[0] == "self" or (is_method and self.is_kernel))
        ):
            described[0] = Parameter(names[0], _native.TEMPLATE, "a template")
        if self.is_kernel:
            self._check_kernel(described, annotations.get("return") not in (None, "None"))
        if self.traits & _native.TRAIT_CHECKPOINTS:
            if described[-1].kind in RESULT_KINDS:
                self._refuse(
                    KernelSyntaxError, "return", "can have no value if there are checkpoints"
                )
            described.insert(-1, describe(RESUME_PARAMETER, _native.i64, {}, {}))
        return tuple(described)

    def _check_kernel(self, described: list[Parameter], has_result: bool) -> None:
        *parameters, result = described
        for parameter in parameters:
            if parameter.kind in (_native.UNANNOTATED, _native.TUPLE):
                needs = "a number, vector or matrix type, ti.types.NDArray, ti.Template"
                self._refuse(
                    KernelSyntaxError,
                    parameter.name,
                    f"needs an annotation that kernels take: {needs} or a dataclass",
                )
        if has_result and result.kind not in RESULT_KINDS:
            needs = "a number, vector or matrix type, or a tuple of those"
            self._refuse(KernelTypeError, "return", f"needs to be annotated with {needs}")

    def _refuse(self, kind: type[CompilationError], name: str, problem: str) -> NoReturn:
        tree, _ = self.tree()
        arguments = (n for n in ast.walk(tree.args) if isinstance(n, ast.arg) and n.arg == name)
        node = next(arguments, tree.returns or tree)
        line = node.lineno - self.code.co_firstlineno + 1
        raise kind(
            f"\n{self.quote(line, node.col_offset, node.end_col_offset or 0)}\n`{name}` {problem}"
        )

    def signature(self) -> tuple[tuple[Parameter, ...], Parameter, bytes, int]:
        """The parameters, the result, bytes that identify it in any process, and its traits.

        The extension adds the bytecode to this text, so a pair that is in the cache is known to
        agree. The bytecode alone would not do, since it lacks the annotations of local variables.
        """
        if self._parameters is None:
            try:
                self._parameters = self._describe({})
            except NameError as error:
                raise self.explain(error, 1, 0, 0) from None
        annotations = [parameter.identity() for parameter in self._parameters]
        text = self.source.text_of(self.code)
        if len(text) > MOST_SOURCE_CHARACTERS:
            raise CompilationError(
                f"the source of {self.code.co_name} is over the limit of 4 Mi characters; "
                "split it into funcs"
            )
        identity = self.is_kernel, text, annotations, self.traits
        # Later versions of the format depend on reference counts.
        return self._parameters[:-1], self._parameters[-1], marshal.dumps(identity, 2), self.traits

    def portable_state(self) -> dict[str, Any]:
        """What another process needs, besides the function, to rebuild this."""
        names = "is_kernel", "traits", "source", "_parameters"
        return {name: vars(self)[name] for name in names} | {"_tree": None}

    def name(self) -> str:
        """As the cache tells of it: "solver.step", where a script's module is its file's stem."""
        module = self.function.__globals__.get("__name__")
        if module in ("__main__", "__mp_main__"):
            path = self.function.__globals__.get("__file__") or "__main__"
            module = os.path.splitext(os.path.basename(path))[0]
        return f"{module}.{self.code.co_qualname.replace('.<locals>', '')}"

    def tree(self) -> tuple[ast.FunctionDef, bool]:
        """The tree, and whether it is of the text in the signature rather than an earlier one."""
        source: _source.Source | None = self.source
        while source and self._tree is None:
            if tree := source.find(self.code):
                self._tree, self.source = (tree, source is self.source), source
            source = source.earlier
        if self._tree is None:
            where = f"{self.code.co_name} in {self.code.co_filename}"
            if any(self.source.lines):
                raise CompilationError(
                    f"the source of {where} has changed since it was imported; import it again"
                )
            raise CompilationError(
                f"the source of {where} cannot be found; define it in a file or a notebook"
            )
        return self._tree

    def quote(self, line: int, column: int, end_column: int) -> str:
        number = self.code.co_firstlineno + line - 1
        text = self.source.line(number)
        indent = len(text) - len(text.lstrip())
        carets = _native.quote(text[indent:], max(column - indent, 0), max(end_column - indent, 0))
        return f'  File "{self.code.co_filename}", line {number}, in {self.code.co_name}\n{carets}'

    def explain(
        self, error: BaseException, line: int, column: int, end_column: int
    ) -> BaseException:
        """What to raise for an error that lowering met at a place in this function."""
        if not isinstance(error, Exception) or isinstance(error, ArgumentError | MemoryError):
            return error
        kind: type[Exception]
        if isinstance(error, CompilationError):
            kind, cause, text = type(error), error.__cause__, str(error).lstrip("\n")
        elif cfg.print_full_traceback and error.__traceback__:  # raised by Python code
            return error
        else:
            kind = _KERNEL_ERRORS.get(type(error), CompilationError)
            cause, text = error if error.__traceback__ else None, f"{type(error).__name__}: {error}"
            if "KernelValue' does not support ufuncs" in text:
                text += "\nNumPy cannot compute with a kernel's values; use ti.exp and its kin"
        explained = kind(f"\n{self.quote(line, column, end_column)}\n{text}")
        explained.__cause__ = cause
        return explained

    def warn(self, line: int, message: str, category: type[Warning] = UserWarning) -> None:
        number = self.code.co_firstlineno + line - 1
        registry = self.function.__globals__.setdefault("__warningregistry__", {})
        warnings.warn_explicit(message, category, self.code.co_filename, number, registry=registry)


def _pickling() -> Any:
    return importlib.import_module("emberjit._pickling")


copyreg.pickle(_native.Type, lambda kind: _pickling().reduce_type(kind))
copyreg.pickle(type(_native.sqrt), lambda builtin: _pickling().reduce_builtin(builtin))


kernel_hooks: list[Callable[[Any], None]] = []  # each is given every new kernel


def _decorate(
    kind: Callable[[FunctionType, Definition], Any], function: object, traits: int = 0
) -> Any:
    is_kernel = kind is _native.Kernel
    if type(function).__module__ == "emberjit._dispatch":
        raise KernelSyntaxError("a dispatcher's `register` must be written above @ti.kernel")
    if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
        raise TypeError(f"expected a function made by `def`, but got {function!r}")
    is_postponed = str in map(type, function.__annotations__.values())
    definition = Definition(
        function, is_kernel, sys._getframe(2).f_locals if is_postponed else None, traits
    )
    decorated = kind(function, definition)
    update_wrapper(decorated, function)
    if enclosing := enclosing_locals(function.__code__, definition.source.text_of):
        vars(decorated)["_enclosing"] = enclosing
    for hook in kernel_hooks if is_kernel else ():
        hook(decorated)
    return decorated


@overload
def kernel(function: Callable[P, T], /) -> "_native.Kernel[P, T]": ...
@overload
def kernel(
    *, fastcache: bool = False, pure: bool = False, graph: bool = False, checkpoints: bool = False
) -> Callable[[Callable[P, T]], "_native.Kernel[P, T]"]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    fastcache: bool = False,
    pure: bool = False,
    graph: bool = False,
    checkpoints: bool = False,
) -> Any:
    """Makes a function a kernel, compiled when it is first called.

    Its outermost loops run in parallel. Every kernel is cached, so `fastcache` changes nothing.
    `graph` lets it use the statements of `ti.graph`, and `checkpoints` lets it use `ti.checkpoint`.
    """
    if checkpoints and not graph:
        raise KernelSyntaxError("@ti.kernel(checkpoints=True) requires graph=True")
    if function is None:
        return partial(kernel, graph=graph, checkpoints=checkpoints)
    traits = _native.TRAIT_GRAPH * bool(graph) | _native.TRAIT_CHECKPOINTS * bool(checkpoints)
    return _decorate(_native.Kernel, function, traits)


@overload
def func(function: Callable[P, T], /) -> "_native.Func[P, T]": ...
@overload
def func(
    *, requires_top_level: bool = False
) -> Callable[[Callable[P, T]], "_native.Func[P, T]"]: ...
def func(function: Callable[..., Any] | None = None, /, *, requires_top_level: bool = False) -> Any:
    """Makes a function one that kernels and other funcs can call.

    With `requires_top_level`, it is an error to call it where its loops would not be parallel.
    """
    if function is None:
        return partial(func, requires_top_level=requires_top_level)
    return _decorate(_native.Func, function, _native.TRAIT_TOP_LEVEL * bool(requires_top_level))


def with_host(host: Callable[..., Any]) -> Callable[["_native.Func[P, T]"], "_native.Func[P, T]"]:
    """Makes a func callable from Python too, where it calls `host`."""

    def attach(decorated: "_native.Func[P, T]") -> "_native.Func[P, T]":
        decorated.host = host
        return decorated

    return attach


def pyfunc(function: Callable[P, T], /) -> "_native.Func[P, T]":
    """Makes a function one that both Python and kernels can call."""
    return with_host(function)(_decorate(_native.Func, function))


def real_func(function: Callable[P, T], /) -> "_native.Func[P, T]":
    """Makes a func that can recurse at run time. Its loops are serial."""
    return cast("_native.Func[P, T]", _decorate(_native.RealFunc, function))


def pure(decorated: T) -> T:
    """Every kernel is cached, with no promise asked of it, so this changes nothing."""
    return decorated


def data_oriented(cls: type[T]) -> type[T]:
    """Marks a class that has kernels or funcs as methods. Any class can have them."""
    return cls
