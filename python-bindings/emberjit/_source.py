"""The text of the files that define kernels, as it was when each decorator ran.

Taking it is cheap, since a cache hit needs only its hash. It is parsed on a miss, and must then
compile to the very code that was imported.
"""

import __future__

import ast
import linecache
import os
import warnings
from collections.abc import Iterator
from functools import cached_property
from importlib.util import decode_source
from types import CodeType
from typing import Any


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _agree(imported: CodeType, compiled: CodeType) -> bool:
    if "@pytest_ar" not in imported.co_names:
        return imported == compiled
    # pytest rewrites asserts, which adds names and constants but takes none away.
    return set(compiled.co_names) <= {*imported.co_names} and all(
        constant in imported.co_consts
        for constant in compiled.co_consts
        if isinstance(constant, int | float)
    )


def _mangle(function: ast.FunctionDef, class_name: str) -> None:
    """Renames `__private` names as Python does inside a class."""
    for node in ast.walk(function):
        for field in ("id", "attr", "arg"):
            name = getattr(node, field, None)
            if name and name.startswith("__") and not name.endswith("__"):
                setattr(node, field, f"_{class_name.lstrip('_')}{name}")


class Source:
    """One version of a file, or of a notebook cell."""

    def __init__(self, path: str, text: str, stamp: object, earlier: "Source | None") -> None:
        self.path, self.stamp, self.earlier = path, stamp, earlier
        self.lines = text.split("\n")
        self._compiled: dict[tuple[int, int], dict[tuple[str, int], CodeType]] = {}

    def text_of(self, code: CodeType) -> str:
        """The lines of a function, found without parsing."""
        numbers = (n for part in _nested_code(code) for _, _, n in part.co_lines() if n)
        end = max(numbers, default=code.co_firstlineno)
        # Its last lines may have left no code behind. Taking too many would do no harm.
        indent = self.line(code.co_firstlineno).removesuffix(
            self.line(code.co_firstlineno).lstrip()
        )
        last = end
        for number in range(end, len(self.lines)):
            rest = self.lines[number].lstrip()
            if rest and not rest.startswith("#"):
                if len(self.lines[number]) - len(rest) <= len(indent):
                    break
                last = number + 1
        return "\n".join(self.lines[code.co_firstlineno - 1 : last])

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    @cached_property
    def _module(self) -> ast.Module:
        return ast.parse("\n".join(self.lines), self.path)

    @cached_property
    def _functions(self) -> dict[tuple[str, int], tuple[ast.FunctionDef, int, str]]:
        """Each function by name and first line, with its top-level statement and its class."""
        found = {}

        def visit(node: ast.AST, statement: int, class_name: str) -> None:
            if isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                found[node.name, first] = node, statement, class_name
            for field in ("body", "orelse", "handlers", "finalbody", "cases"):
                for child in getattr(node, field, ()):
                    visit(
                        child,
                        statement,
                        node.name if isinstance(node, ast.ClassDef) else class_name,
                    )

        for position, statement in enumerate(self._module.body):
            visit(statement, position, "")
        return found

    def _compile(self, statement: int, flags: int) -> dict[tuple[str, int], CodeType]:
        """The code of one top-level statement alone, or with -1, of them all together."""
        if (statement, flags) not in self._compiled:
            whole = "\n".join(self.lines)
            part = whole if statement < 0 else ast.Module([self._module.body[statement]], [])
            module = compile(part, self.path, "exec", flags, dont_inherit=True)
            codes = {(code.co_name, code.co_firstlineno): code for code in _nested_code(module)}
            self._compiled[statement, flags] = codes
        return self._compiled[statement, flags]

    def find(self, code: CodeType) -> ast.FunctionDef | None:
        """The tree of a function, if this text is where its code came from."""
        key = code.co_name, code.co_firstlineno
        flags = (
            code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        )
        try:
            with warnings.catch_warnings(action="ignore"):  # the import has given them already
                tree, statement, class_name = self._functions[key]
                # A file is compiled whole, and a notebook cell one statement at a time.
                if not any(_agree(code, self._compile(s, flags)[key]) for s in (-1, statement)):
                    return None
        except (SyntaxError, ValueError, KeyError):
            return None
        if class_name:
            _mangle(tree, class_name)
        return tree


_latest: dict[str, Source] = {}


def take(path: str, module_globals: dict[str, Any]) -> Source:
    """The file as it is now. It is read again only if it has changed."""
    latest = _latest.get(path)
    stamp: object
    try:
        status = os.stat(path)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if latest and latest.stamp == stamp:
            return latest
        with open(path, "rb") as file:
            text = decode_source(file.read())
    except (OSError, SyntaxError, UnicodeDecodeError):  # a notebook cell, or a zipped module
        stamp = text = "".join(linecache.getlines(path, module_globals))
        if latest and latest.stamp == stamp:
            return latest
    source = _latest[path] = Source(path, text, stamp, latest)
    return source
