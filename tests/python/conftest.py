"""Fixtures: a scratch cache, the code generation targets, and source files made by a test."""

import importlib.util
import sys
import textwrap

import pytest

import emberjit as ti

pytest.register_assert_rewrite("support")

from support import TARGETS, Project, init_target  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    """Keeps the suite, and the processes it starts, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMBERJIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=TARGETS)
def target(request):
    """Runs a test at width 1 and on each vector target. Call it to restart with other options."""

    def restart(**options):
        if not init_target(request.param, **options):
            pytest.skip(f"this CPU lacks {request.param}")

    restart()
    yield restart
    ti.reset()


@pytest.fixture
def native():
    """Runs a test once, for behaviour that the number of lanes cannot affect."""
    ti.init(arch=ti.cpu, verify_passes=True)
    yield
    ti.reset()


@pytest.fixture
def load_module(tmp_path, monkeypatch):
    """Imports text (dedented) or bytes (as they are) from a file."""

    def load(source, name="loaded"):
        path = tmp_path / f"{name}.py"
        path.write_bytes(source if isinstance(source, bytes) else textwrap.dedent(source).encode())
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        spec.loader.exec_module(module)
        return module

    return load


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
