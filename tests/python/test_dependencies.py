"""A source build that lacks a dependency says which, and how to get it."""

import os
import subprocess

import pytest

from manual import REPOSITORY


@pytest.fixture
def complaint(tmp_path):
    def configure(*options, **variables):
        command = ["cmake", "-G", "Ninja", "-S", REPOSITORY, "-B", tmp_path / "build", *options]
        child = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert child.returncode != 0
        return " ".join(child.stderr.split())

    return configure


def test_every_missing_library_is_named_at_once(complaint, tmp_path):
    hidden = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY")]
    message = complaint(f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", *hidden)
    assert "SQLite xxHash SLEEF libyaml zlib zstd" in message
    assert "install libsqlite3-dev libxxhash-dev libsleef-dev libyaml-dev zlib1g-dev" in message


def test_a_compiler_can_have_a_wrapper(complaint):
    assert "needs these, and did not find them: LLVM" in complaint(
        "-DLLVM_CONFIG=false", CC="env cc"
    )


def test_a_missing_compiler(complaint, tmp_path):
    assert "a C++ compiler On Debian or Ubuntu: apt-get install g++" in complaint(
        CXX=str(tmp_path / "absent")
    )


@pytest.mark.parametrize("script", ["echo 19.1.0", '[ "$1" = --version ] && echo 22.1.0'])
def test_another_llvm_or_one_without_static_libraries(complaint, tmp_path, script):
    config = tmp_path / "llvm-config"
    config.write_text(f"#!/bin/sh\n{script}\n")
    config.chmod(0o755)
    assert "apt-get install llvm-22-dev" in complaint(f"-DLLVM_CONFIG={config}")


def test_a_missing_python(complaint, tmp_path):
    message = complaint("-DEMBERJIT_PYTHON=ON", f"-DPython_EXECUTABLE={tmp_path}/absent")
    assert "with its headers" in message and "apt-get install python3-dev" in message
