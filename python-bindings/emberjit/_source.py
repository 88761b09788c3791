"""The text of the files that define kernels, as it was when each decorator ran.

Taking it is cheap, since a cache hit needs only its hash. It is parsed on a miss, and must then
compile to the very code that was imported.
"""

import __future__

import ast
import gc
import linecache
import os
import time
import warnings
from collections.abc import Iterator
from importlib.util import decode_source
from operator import itemgetter
from types import CodeType
from typing import Any

_QUIET_PATH = "<emberjit source>"


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _last_line(code: CodeType) -> int:
    return max(filter(None, map(itemgetter(2), code.co_lines())), default=code.co_firstlineno)


def _parse_at_once(text: str) -> ast.Module:
    """Making so many nodes would otherwise set off collections of the program's whole heap."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(text, _QUIET_PATH)
    finally:
        if was_collecting:
            gc.enable()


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

    def __init__(self, text: str, earlier: "Source | None") -> None:
        self.text, self.earlier = text, earlier
        self.stamp: object = None  # what tells that the file is still this one, without reading it
        self.data: bytes | None = None
        self.lines = text.split("\n")
        self._parsed: tuple[ast.Module, dict[tuple[str, int], Any]] | None = None
        self._compiled: dict[tuple[int, int], dict[tuple[str, int], CodeType]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.text, None)

    def text_of(self, code: CodeType) -> str:
        """The lines of a function, found without parsing."""
        end = max(map(_last_line, _nested_code(code)))
        # Its last lines may have left no code behind. Taking too many would do no harm.
        first = self.line(code.co_firstlineno)
        indent, last = len(first) - len(first.lstrip()), end
        for number in range(end, len(self.lines)):
            rest = self.lines[number].lstrip()
            if rest and not rest.startswith("#"):
                if len(self.lines[number]) - len(rest) <= indent:
                    break
                last = number + 1
        return "\n".join(self.lines[code.co_firstlineno - 1 : last])

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def _parse(self) -> tuple[ast.Module, dict[tuple[str, int], tuple[ast.FunctionDef, int, str]]]:
        """The tree; and each function by name and first line, with its top-level statement and its
        class. This takes no lock, which a fork could leave held."""
        if self._parsed:
            return self._parsed
        module, found = _parse_at_once(self.text), {}

        def visit(node: ast.AST, statement: int, class_name: str) -> None:
            if isinstance(node, ast.FunctionDef):
                first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                found[node.name, first] = node, statement, class_name
                if not any("def" in line for line in self.lines[node.lineno : node.end_lineno]):
                    return
            for field in ("body", "orelse", "handlers", "finalbody", "cases"):
                for child in getattr(node, field, ()):
                    visit(
                        child,
                        statement,
                        node.name if isinstance(node, ast.ClassDef) else class_name,
                    )

        for position, statement in enumerate(module.body):
            visit(statement, position, "")
        self._parsed = module, found
        return module, found

    def _compile(self, statement: int, flags: int) -> dict[tuple[str, int], CodeType]:
        """The code of one top-level statement alone, or with -1, of them all together."""
        if (statement, flags) not in self._compiled:
            part = (
                self.text if statement < 0 else ast.Module([self._parse()[0].body[statement]], [])
            )
            module = compile(part, _QUIET_PATH, "exec", flags, dont_inherit=True)
            codes = {(code.co_name, code.co_firstlineno): code for code in _nested_code(module)}
            self._compiled[statement, flags] = codes
        return self._compiled[statement, flags]

    def find(self, code: CodeType) -> ast.FunctionDef | None:
        """The tree of a function, if this text is where its code came from."""
        key = code.co_name, code.co_firstlineno
        flags = (
            code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        )
        warnings.filterwarnings("ignore", module=_QUIET_PATH)  # the import has given them already
        try:
            tree, statement, class_name = self._parse()[1][key]
            # A file is compiled whole, and a notebook cell one statement at a time.
            if not any(_agree(code, self._compile(s, flags)[key]) for s in (-1, statement)):
                return None
        except (SyntaxError, ValueError, KeyError):
            return None
        if class_name:
            _mangle(tree, class_name)
        return tree


_latest: dict[str, Source] = {}


def _stamp(path: str) -> object:
    """None while the file is so new that another write could leave the same timestamp."""
    status = os.stat(path)
    tick_seconds = 0.02 if status.st_ctime_ns % 10**9 else 2
    if time.time() - status.st_ctime > tick_seconds:
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _remembered_text(code: CodeType, module_globals: dict[str, Any]) -> str:
    """That of a notebook cell, a zipped module or, from Python 3.13, an input at the prompt."""
    lines = linecache.getlines(code.co_filename, module_globals)
    if not lines and hasattr(linecache, "_getlines_from_code"):
        lines = linecache._getlines_from_code(code)
    return "".join(lines)


def take(code: CodeType, module_globals: dict[str, Any]) -> Source:
    """A function's file as it is now. It is read again only if it may have changed."""
    path, stamp = code.co_filename, None
    latest = _latest.get(path)
    try:
        stamp = _stamp(path)
        if latest and stamp and latest.stamp == stamp:
            return latest
        with open(path, "rb", buffering=0) as file:
            data = file.read()
        text = latest.text if latest and latest.data == data else decode_source(data)
    except (OSError, SyntaxError, UnicodeDecodeError):
        data, text = None, _remembered_text(code, module_globals)
    if not latest or latest.text != text:
        latest = _latest[path] = Source(text, latest)
    latest.stamp, latest.data = stamp, data
    return latest
