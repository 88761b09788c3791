"""What is said of a cache miss, when it happens."""

import enum
import os
import pty
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import emberjit as ti

SOLVER = """
import emberjit as ti

EPS = 1e-6

@ti.func
def nudged(x):
    return x + EPS

@ti.kernel
def step(x: ti.types.ndarray(), times: ti.template()):
    x[0] = nudged(x[0]) * times
"""


@pytest.fixture
def restart(tmp_path):
    def start(**options):
        ti.init(
            arch=ti.cpu, offline_cache_file_path=tmp_path / "cache", log_level="debug", **options
        )

    start()
    yield start
    ti.reset()


@pytest.fixture
def why(restart, capsys):
    """Makes a call, and gives the cause in its one log line, or None."""

    def call(kernel, *arguments):
        capsys.readouterr()
        kernel(*arguments)
        lines = capsys.readouterr().err.splitlines()
        assert len(lines) <= 1
        return lines[0].split(" missed the cache because ")[1] if lines else None

    return call


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1e-6", "1e-7", "`solver.EPS` changed from 1e-06 to 1e-07"),
        ("x + EPS", "x - EPS", "`solver.nudged` was edited"),
        ("* times", "+ times", "its source changed"),
        ("EPS = ", "\n\nEPS = ", None),
    ],
)
def test_an_edit_is_explained_from_the_store(why, restart, load_module, old, new, cause):
    assert why(load_module(SOLVER, "solver").step, np.zeros(1), 2)
    restart()
    assert why(load_module(SOLVER.replace(old, new), "solver").step, np.zeros(1), 2) == cause


def test_an_argument_is_explained_and_a_hit_says_nothing(why, load_module):
    step = load_module(SOLVER, "solver").step
    step(np.zeros(1), 2)
    assert why(step, np.zeros(5), 2) is None
    assert why(step, np.zeros(1), 3) == "argument `times` changed from 2 to 3"
    assert why(step, np.zeros(1, np.float32), 3) == (
        "argument `x` changed from a 1-d array of f64 to a 1-d array of f32"
    )


Mode = enum.IntEnum("Mode", "SLOW FAST")


@pytest.mark.parametrize("offline_cache", [True, False])
def test_each_kind_of_captured_value_is_explained(why, restart, offline_cache):
    restart(offline_cache=offline_cache)
    scene = SimpleNamespace(mode=Mode.SLOW, sizes=[1], table=np.ones(2), x=ti.field(ti.i32, 1))

    @ti.kernel
    def read() -> ti.f32:
        first = scene.mode + len(scene.sizes) + scene.sizes[0] + scene.table.sum()
        return first + scene.x[0] + getattr(scene, "extra", 0)

    read()
    for name, value, cause in [
        ("mode", Mode.FAST, "`scene.mode` changed from <Mode.SLOW: 1> to <Mode.FAST: 2>"),
        ("sizes", [1, 2], "`len(scene.sizes)` changed from 1 to 2"),
        ("sizes", [3, 2], "`scene.sizes[0]` changed from 1 to 3"),
        ("table", np.zeros(2), "`scene.table` changed"),
        ("extra", 1, "`scene.extra` now exists"),
        ("x", ti.field(ti.u8, 1), "`scene.x` changed from a 1-d array of i32 to a 1-d array of u8"),
    ]:
        setattr(scene, name, value)
        assert why(read) == cause


def test_a_kernel_that_cannot_have_a_manifest_says_why_in_each_session(why, restart):
    @ti.kernel
    def identify() -> ti.i32:
        return os.getpid()

    for _ in range(2):
        assert "`getpid`, which emberjit cannot vouch for" in why(identify)
        restart()


def test_a_repeated_call_is_named_when_it_gives_another_result(why, tmp_path):
    path = tmp_path / "level"

    @ti.kernel
    def read() -> ti.i32:
        return int(path.read_text())

    for text in ("1", "2"):
        path.write_text(text)
        cause = why(read)
    assert cause == "`read_text()` gave another result"


def test_text_that_plain_python_reads_is_not_shown(why, monkeypatch):
    def length():
        return len(os.environ["PASSWORD"])

    @ti.kernel
    def read() -> ti.i32:
        return length()

    for password in ("first", "second"):
        monkeypatch.setenv("PASSWORD", password)
        cause = why(read)
    assert cause.endswith("environ['PASSWORD']` changed")


def test_a_value_is_shown_short_and_with_no_control_characters(why):
    config = SimpleNamespace(**{"a\x1b\n": "{0}%s"})

    @ti.kernel
    def read() -> ti.i32:
        return len(getattr(config, "a\x1b\n"))

    read()
    vars(config)["a\x1b\n"] = "\udc80" + "x" * 10_000
    cause = why(read)
    assert cause.isprintable() and len(cause) < 200 and "from '{0}%s' to" in cause


def test_a_miss_says_nothing_by_default(load_module, native, capfd):
    load_module(SOLVER).step(np.zeros(1), 5)
    assert capfd.readouterr() == ("", "")


def test_a_long_lowering_shows_its_progress_on_a_terminal(project):
    project.write(
        slow="""
        @ti.kernel
        def wait() -> ti.i32:
            return len(input())

        print(wait())
        """
    )
    screen, terminal = pty.openpty()
    command = [sys.executable, project.folder / "slow.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(command, env=project.environment, **pipes) as child:
        os.close(terminal)
        shown = os.read(screen, 1000)
        assert child.communicate(b"abc\n")[0] == b"3\n"
    os.close(screen)
    assert b"slow.wait" in shown


def test_kernel_text_of_the_same_name_is_another_kernel(why, load_module, tmp_path):
    text = tmp_path / "solver.ej"
    text.write_text("kernel step(n: i32) -> i32 { return n }")
    command = [sys.executable, "-m", "emberjit", "compile", text]
    subprocess.run(command, env=os.environ | {"EMBERJIT_CACHE_DIR": tmp_path / "cache"}, check=True)
    step = load_module(SOLVER, "solver").step
    assert why(step, np.ones(1, np.float32), 2) == "the cache had not seen it"
