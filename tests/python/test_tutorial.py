"""The README's example, and the tutorial as a reader follows it from an empty folder."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from manual import check_readme_output, listings, readme_example
from test_embedding import install


@pytest.fixture
def shell(tmp_path):
    """Runs a command in an empty folder, as a new user who has done the `sh` listings."""
    prefix = tmp_path / ".local"
    environment = os.environ | {
        "HOME": str(tmp_path),
        "EMBERJIT_CACHE_DIR": str(tmp_path / ".cache"),
        "PATH": f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "PYTHONDONTWRITEBYTECODE": "1",  # which misses an edit of one size within a second
    }

    def run(command):
        child = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (child.returncode, child.stderr) == (0, ""), command
        return child.stdout

    return run


def follow(heading, folder, shell):
    """Saves each file, and compares each command's output. Gives the number of commands."""
    commands = 0
    for language, text in listings("docs/tutorial.md", heading):
        if language == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$).*\n)*)", text, re.MULTILINE):
                output = shell(command)
                assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), (
                    f"$ {command}\n{output}"
                )
                commands += 1
        elif language != "sh":
            (folder / text.split()[1]).write_text(text)
    return commands


def test_the_readme_example(tmp_path, shell):
    (tmp_path / "example.py").write_text(readme_example())
    check_readme_output(shell("python example.py"))


def test_from_python(tmp_path, shell):
    assert follow("From Python", tmp_path, shell) >= 8
    assert {path.name for path in tmp_path.glob("*.png")} == {"plate.png", "glow.png"}


def test_from_c(tmp_path, shell):
    install(tmp_path / ".local")
    assert follow("From C", tmp_path, shell) >= 6
