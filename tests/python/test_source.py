"""Finding a kernel's source, however it was written, saved or run."""

import importlib
import linecache
import os
import subprocess
import sys
import time
import zipfile

import pytest

import emberjit as ti
from support import quotes, raises_mentioning

pytestmark = pytest.mark.usefixtures("native")

INDENTED = '''\
import emberjit as ti

if True:
    @ti.kernel
    def divide(
        número: ti.i32,  # Señal.
    ) -> ti.i32:
        """A docstring
with a line in the first column."""
        total = (número +
  58)
        return total // número
'''

ENCODED = {
    "plain": INDENTED.encode(),
    "windows_line_ends": INDENTED.replace("\n", "\r\n").encode(),
    "old_mac_line_ends": INDENTED.replace("\n", "\r").encode(),
    "byte_order_mark": INDENTED.encode("utf-8-sig"),
    "declared_encoding": f"# coding: cp1252\n{INDENTED}".encode("cp1252"),
    "tabs": INDENTED.replace("    ", "\t").encode(),
    "separators_in_a_comment": f"# \f \x1c \u2028 \x85\n{INDENTED}".encode(),
    "unterminated_last_line": INDENTED[:-1].encode(),
}


@pytest.mark.parametrize("name", ENCODED)
def test_a_kernel_runs_and_is_quoted_from_any_file_that_python_imports(name, load_module):
    module = load_module(ENCODED[name])
    assert module.divide(2) == 30
    with raises_mentioning(ZeroDivisionError, "return total // número"):
        module.divide(0)


def test_a_body_can_share_its_line_and_be_followed_by_anything(load_module):
    module = load_module("""
        import emberjit as ti
        @ti.func
        def double(x): y = x + x; return y
        text = '''
            return 0
        '''
        @ti.kernel
        def compute(x: ti.i32) -> ti.i32:
            y = double(x)
        # A comment in the first column does not end the body.

            return y + 1
    """)
    assert module.compute(4) == 9


def test_definitions_with_one_name_are_told_apart(load_module):
    module = load_module("""
        import emberjit as ti

        @ti.kernel
        def version() -> ti.i32:
            return 1
        older = version

        @ti.kernel
        def version() -> ti.i32:
            return 2
    """)
    assert (module.older(), module.version()) == (1, 2)


def test_other_decorators_and_options_may_surround_a_kernel(load_module):
    module = load_module("""
        from emberjit import i32, kernel

        def tagged(**tags):
            return lambda function: function

        @tagged(
            note="def decoy(): pass",
        )
        @kernel(fastcache=True)
        @tagged()
        def compute(x: i32) -> i32:
            return x + 1
    """)
    assert module.compute(1) == 2


def test_string_annotations_are_resolved_in_their_own_module(load_module):
    load_module(
        """
        from __future__ import annotations
        import dataclasses
        import emberjit

        Small = emberjit.u8

        @dataclasses.dataclass
        class Box:
            value: Small

        @emberjit.func
        def narrowed(x: Small) -> Small:
            return x
        """,
        name="library",
    )
    module = load_module("""
        import emberjit as ti
        from library import Box, narrowed

        @ti.kernel
        def compute(box: "Box", x: "ti.i32") -> "ti.i32":
            return box.value * 1000 + narrowed(x)
    """)
    assert module.compute(module.Box(7), 258) == 7002


def test_a_file_that_changes_or_vanishes_after_import_does_not_matter(load_module, tmp_path):
    source = "import emberjit as ti\n@ti.kernel\ndef version() -> ti.i32:\n    return {}\n"
    first, second = load_module(source.format(1)), load_module(source.format(2))
    (tmp_path / "loaded.py").unlink()
    assert (first.version(), second.version()) == (1, 2)


def test_source_that_is_only_in_linecache_is_found_as_in_a_notebook(monkeypatch):
    names = {"ti": ti}
    cells = [
        "@ti.func\ndef double(x):\n    return x * 2\n",
        "@ti.kernel\ndef compute(x: ti.i32) -> ti.i32:\n    return double(x)\n",
    ]
    for number, cell in enumerate(cells):
        name = f"<cell {number}>"
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
        exec(compile(cell, name, "exec"), names)
    assert names["compute"](4) == 8


def test_a_kernel_without_source_says_so():
    names = {"ti": ti}
    with raises_mentioning(ti.CompilationError, "source"):
        exec("@ti.kernel\ndef compute() -> ti.i32:\n    return 1\ncompute()", names)


def test_identical_kernels_in_two_files_report_their_own_file(load_module):
    source = """
        import emberjit as ti

        @ti.kernel
        def invert(x: ti.i32) -> ti.i32:
            return 1 // x
    """
    for name in ("one", "two"):
        module = load_module(source, name)
        with pytest.raises(ZeroDivisionError) as caught:
            module.invert(0)
        assert quotes(caught.value)[-1].path == module.__file__


def test_a_file_that_is_rewritten_within_one_tick_of_its_clock_is_read_again(
    load_module, monkeypatch
):
    source = "import emberjit as ti\n@ti.kernel\ndef version() -> ti.i32:\n    return {}\n"
    monkeypatch.setattr(time, "time", lambda now=time.time(): now)
    first = load_module(source.format(1))
    status, stat = os.stat(first.__file__), os.stat
    monkeypatch.setattr(os, "stat", lambda p, **k: status if p == first.__file__ else stat(p, **k))
    assert (first.version(), load_module(source.format(2)).version()) == (1, 2)


def test_the_warnings_of_a_file_are_not_given_again(load_module, recwarn):
    module = load_module("""
        import emberjit as ti
        ALWAYS = len("") is 0

        @ti.kernel
        def warned_of() -> ti.i32:
            return 41
    """)
    assert (module.warned_of(), len(recwarn)) == (41, 1)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="the prompt keeps no source")
def test_kernels_and_funcs_can_be_typed_again_at_the_prompt(project):
    func = "@ti.func\ndef level():\n    return {}\n\n"
    kernel = "@ti.kernel\ndef read() -> ti.i32:\n    return level() + 10\n\n"
    typed = f"import emberjit as ti\n{kernel}{func.format(1)}read()\n{func.format(2)}read()\n"
    typed += "ti.cache.stats()['source_hits']\n"
    for hits in "02":
        output = subprocess.check_output(
            [sys.executable, "-i"], input=typed, env=project.environment, text=True
        )
        assert output.split() == ["11", "12", hits]


def test_a_kernel_can_be_imported_from_a_zip_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "library.zip", "w") as archive:
        archive.writestr("zipped.py", INDENTED)
    monkeypatch.syspath_prepend(tmp_path / "library.zip")
    assert importlib.import_module("zipped").divide(2) == 30
    del sys.modules["zipped"]
