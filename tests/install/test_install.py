"""Each way to install, on each Python, in a fresh environment outside the checkout.

`make install-check` runs these. It names the interpreters in PYTHONS.
"""

import json
import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.python.manual import REPOSITORY, check_readme_output, readme_example

PYTHONS = os.environ.get("PYTHONS", sys.executable).split()
BUILD = REPOSITORY / os.environ.get("BUILD", "build")

each_python = pytest.mark.parametrize("python", PYTHONS, ids=lambda path: Path(path).name)


def run(*command, **options):
    child = subprocess.run(command, capture_output=True, text=True, **options)
    assert child.returncode == 0, shlex.join(map(str, command)) + child.stdout + child.stderr
    return child.stdout


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """The builds differ only in Python's headers, so they share a compiler cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("EMBERJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CMAKE_C_COMPILER_LAUNCHER", "ccache")
    monkeypatch.setenv("CCACHE_DIR", str(BUILD / "ccache"))
    monkeypatch.setenv("CCACHE_BASEDIR", "/")
    monkeypatch.setenv("SKBUILD_BUILD_DIR", "build/pip")


@pytest.fixture(scope="session")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, REPOSITORY)
    return next(folder.iterdir())


def install(python, *requirements):
    """Gives a function that runs a program of the new environment, with no other on the PATH."""
    folder = Path("env").resolve()
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--no-compile", *requirements)
    return lambda *command: run(*command, env=os.environ | {"PATH": str(folder / "bin")})


def check_example_and_command(run_installed):
    Path("example.py").write_text(readme_example())
    for _ in range(2):
        check_readme_output(run_installed("python", "example.py"))
    stats = json.loads(run_installed("emberjit", "cache", "stats", "--json"))
    assert (stats["compiles"], stats["source_hits"], stats["entries"]) == (1, 1, 1)
    assert "a test kernel runs" in run_installed("emberjit", "doctor")
    example = REPOSITORY / "examples/c/particles.ej"
    assert ".entry" in run_installed("python", "-m", "emberjit", "compile", example, "--emit=ptx")


@each_python
def test_the_wheel(python):
    run(REPOSITORY / "scripts/wheel.sh", python, BUILD, "dist")
    (wheel,) = Path("dist").iterdir()
    assert wheel.name.endswith("-manylinux_2_34_x86_64.whl")
    run_installed = install(python, "--only-binary=:all:", f"{wheel}[images]")
    check_example_and_command(run_installed)
    run_installed("python", "-c", "import emberjit as ti; ti.tools.imwrite([[0.5]], 'grey.png')")

    # All that it loads from outside itself is on every manylinux system.
    for binary in Path("env/lib").glob("*/site-packages/emberjit*/*.so*"):
        found = [line.split() for line in run("ldd", binary.resolve()).splitlines() if "=>" in line]
        outside = {name.split(".")[0] for name, _, path, _ in found if "site-packages" not in path}
        assert outside <= {"libc", "libm", "libz", "libgcc_s"}, binary

    files = [Path(name) for name in zipfile.ZipFile(wheel).namelist()]
    bundled = {file.name.split("-")[0] for file in files if file.parent.name == "emberjit.libs"}
    assert bundled == {"libsleef", "libsqlite3", "libyaml", "libzstd"}
    licensed = {file.stem for file in files if file.parent.name == "licenses"}
    assert licensed >= set("LICENSE libdevice libyaml llvm sleef sqlite xxhash zstd".split())
    assert Path("emberjit/py.typed") in files


@each_python
def test_the_sdist(python, sdist):
    check_example_and_command(install(python, "--no-cache-dir", sdist))


@each_python
def test_the_last_commit(python):
    check_example_and_command(install(python, "--no-cache-dir", f"git+{REPOSITORY.as_uri()}"))
