"""Fixtures: a scratch cache, the code generation targets, and source files made by a test.

With --arch=cuda, the tests that take `target`, `native` or `cuda` run on CUDA, and no others run.
"""

import contextlib
import importlib.util
import os
import re
import sys
import textwrap
from pathlib import Path

import pytest

import emberjit as ti

pytest.register_assert_rewrite("pipelines", "support")

from support import TARGETS, Project, init_target, raises_mentioning  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--arch", choices=("x64", "cuda"), default="x64")
    parser.addoption("--double", type=Path, help="a test double to use in place of CUDA's driver")


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        is_cuda = metafunc.config.getoption("arch") == "cuda"
        metafunc.parametrize("target", ["cuda"] if is_cuda else TARGETS, indirect=True)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.getoption("arch") == "x64":
            return "cuda" not in item.fixturenames
        runs_anywhere = {"target", "native", "cuda"} & set(item.fixturenames)
        return runs_anywhere and not item.get_closest_marker("x64_only")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_exception_interact(call):
    """A GPU's own fault spoils a process for good, so have pytest-xdist start another."""
    is_spoilt = call.when == "setup" and "cannot use CUDA" in str(call.excinfo.value)
    if is_spoilt and "PYTEST_XDIST_WORKER" in os.environ:
        os._exit(1)


@pytest.fixture(scope="session", autouse=True)
def driver_double(pytestconfig):
    """The double, if one was asked for, for this process and those that it starts."""
    path = pytestconfig.getoption("double")
    if path is None:
        yield None
        return
    from tests.cuda.double import Double

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(path.resolve().parent), prepend=os.pathsep)
        yield Double(path.resolve())


@pytest.fixture(autouse=True)
def no_misuse_of_the_driver(driver_double):
    yield
    if driver_double:
        violations = driver_double.take_violations()
        driver_double.recover()
        assert violations == []


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    """Keeps the suite, and the processes it starts, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMBERJIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def target(request):
    """Runs a test at width 1 and on each vector target. Call it to restart with other options."""

    def restart(**options):
        if not init_target(request.param, **options):
            pytest.skip(f"this CPU lacks {request.param}")

    restart()
    yield restart
    ti.reset()


@pytest.fixture
def native(pytestconfig):
    """Runs a test once, for behaviour that the number of lanes cannot affect."""
    ti.init(arch=ti.Arch[pytestconfig.getoption("arch")], enable_fallback=False, verify_passes=True)
    yield
    ti.reset()


@pytest.fixture
def cuda():
    """Runs a test on a GPU, or on the double. Call it to restart with other options."""

    def restart(**options):
        ti.init(arch=ti.cuda, enable_fallback=False, verify_passes=True, **options)

    restart()
    yield restart
    ti.reset()


@pytest.fixture
def double(cuda, driver_double):
    """For a test that looks into the driver, or makes it fail."""
    return driver_double or pytest.skip("it needs the double of the driver")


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


@pytest.fixture
def recording():
    """Ends any recording that a test leaves on."""
    yield
    with contextlib.suppress(RuntimeError):
        ti.pipeline.stop()


@pytest.fixture
def refuses(request, tmp_path):
    """Checks that a tick cannot be exported. The error must quote a line that has `# here`."""
    from pipelines import compile_quickly, record

    def check(tick, *facts, ticks=3):
        record(tmp_path, tick, ticks)
        with raises_mentioning(ti.pipeline.ExportError, *facts) as caught:
            compile_quickly()
        assert re.search(rf'File "{request.path}", line \d+\n.*# here', str(caught.value))
        assert list(tmp_path.iterdir()) == []

    return check
