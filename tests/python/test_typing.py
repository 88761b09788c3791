"""The installed package, as type checkers see it."""

import ast
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import emberjit as ti
from manual import REPOSITORY, listings

USAGE = REPOSITORY / "tests/typing/usage.py"
EXAMPLES = sorted((REPOSITORY / "examples").glob("*.py"))


def run(folder, *arguments):
    """In a folder of its own, so that none of the repository's settings apply."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def pyright(folder, files):
    (folder / "pyrightconfig.json").write_text(
        json.dumps({"extraPaths": [str(EXAMPLES[0].parent)]})
    )
    child = run(folder, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable, *files)
    found = json.loads(child.stdout)["generalDiagnostics"]
    return {(Path(x["file"]).name, x["range"]["start"]["line"] + 1): x["message"] for x in found}


def mypy(folder, files):
    options = "--strict", "--untyped-calls-exclude=distributed"
    child = run(folder, "-m", "mypy", *options, *files)
    assert "checked" in child.stdout, child.stdout + child.stderr
    found = re.findall(r"(\w+\.pyi?):(\d+): error: (.*)", child.stdout)
    return {(name, int(line)): message for name, line, message in found}


@pytest.mark.parametrize("check", [pyright, mypy])
def test_a_checker_rejects_the_marked_lines_and_nothing_in_the_examples(check, tmp_path):
    manual = tmp_path / "manual.py"
    manual.write_text("".join(text for _, text in listings("docs/typing.md")))
    errors = check(tmp_path, [USAGE, manual, *EXAMPLES])
    lines = enumerate(USAGE.read_text().splitlines(), 1)
    marked = {(USAGE.name, number) for number, line in lines if line.endswith("  # rejected")}
    assert {place: text for place, text in errors.items() if place not in marked} == {}
    assert marked - errors.keys() == set()


def test_what_the_checkers_accept_runs(load_module):
    runpy.run_path(str(USAGE))["accepted"]()
    load_module("".join(text for _, text in listings("docs/typing.md")))
    ti.reset()


def test_the_stub_agrees_with_the_extension(tmp_path):
    allowed = USAGE.with_name("stubtest-allowlist.txt")
    child = run(tmp_path, "-m", "mypy.stubtest", "emberjit._native", "--allowlist", allowed)
    assert child.returncode == 0, child.stdout + child.stderr


def test_the_stub_has_the_docstrings():
    tree = ast.parse(Path(ti.__file__).with_name("_native.pyi").read_text())
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    assert [node.name for node in functions if not ast.get_docstring(node)] == []
    assert all(ti.sqrt.__doc__ in ast.get_docstring(x) for x in functions if x.name == "sqrt")


def test_the_reference_is_current(tmp_path):
    generator = REPOSITORY / "python-bindings/stubs/generate.py"
    run(tmp_path, generator, ti._native.__file__, "reference.md").check_returncode()
    written = (REPOSITORY / "docs/reference.md").read_text()
    assert written == (tmp_path / "reference.md").read_text(), "run `make reference`"
