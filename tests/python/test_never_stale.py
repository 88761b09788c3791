"""Whatever changes a kernel's meaning is followed, within a process and through the cache."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import changes
import emberjit as ti
from support import Ints, counting

each_change = pytest.mark.parametrize("name", changes.CHANGES)


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    """The outcomes of a process, and of two that start from its cache with other hash seeds."""
    cache = tmp_path_factory.mktemp("changes") / "cache"

    def run(seed, actions, folder):
        environment = os.environ | {"EMBERJIT_CACHE_DIR": str(folder), "PYTHONHASHSEED": seed}
        command = [sys.executable, changes.__file__, *actions.split()]
        return json.loads(subprocess.check_output(command, env=environment))

    first = run("1", "call call", cache)
    changed = run("2", "change call", shutil.copytree(cache, cache.with_name("copy")))
    return {
        "first": first,
        "changed": changed,
        "second": run("3", "repeat change call call", cache),
    }


@each_change
def test_a_second_call_lowers_nothing(processes, name):
    (first, _), second = processes["first"][name]
    assert (first, second) == (1, [1, False])


@each_change
def test_a_change_is_followed_in_a_fresh_process(processes, name):
    assert processes["changed"][name][0][0] == 2


@each_change
def test_a_change_is_followed_within_a_process(processes, name):
    before, after, again = processes["second"][name]
    assert before == [1, name in changes.LOWERED_IN_EACH_PROCESS]
    assert (after[0], again) == (2, [2, False])


def test_random_edits_give_what_an_uncached_program_does():
    script = Path(__file__).with_name("random_edits.py")
    totals = json.loads(subprocess.check_output([sys.executable, script, "--edits", "150"]))
    assert totals["edits"] == 150
    assert totals["source_hits"] > totals["compiles"] > 10


def test_a_reloaded_module_is_followed(project, monkeypatch, native):
    project.write(reloaded="LEVEL = 1\n@ti.func\ndef level():\n    return LEVEL + 10\n")
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = importlib.import_module("reloaded")
    old_level = module.level

    @ti.kernel
    def read() -> tuple[ti.i32, ti.i32]:
        return module.level(), old_level()

    assert read() == (11, 11)
    for old, new, results in [("= 1", "= 2", (12, 12)), ("+ 10", "+ 20", (22, 12))]:
        project.edit("reloaded", old, new)
        importlib.reload(module)
        assert read() == results
    importlib.reload(module)
    with counting() as counts:
        assert read() == (22, 12)
    assert not any(counts.values())
    del sys.modules["reloaded"]


def test_cells_that_are_run_again_in_ipython_are_followed(project):
    project.write(
        main="""
        from IPython.core.interactiveshell import InteractiveShell

        FUNC = "import emberjit as ti\\n@ti.func\\ndef level():\\n    return {}\\n"
        KERNEL = "@ti.kernel\\ndef read() -> ti.i32:\\n    return level() + {}\\n"

        def main(levels):
            shell, results = InteractiveShell.instance(), []
            shell.run_cell(FUNC.format(0) + KERNEL.format(10))
            for cell in [FUNC.format(level) for level in levels] + [KERNEL.format(20)]:
                shell.run_cell(cell, store_history=True).raise_error()
                results.append(shell.ev("read()"))
            return results
        """
    )
    project.environment["IPYTHONDIR"] = str(project.folder)
    first, second = project.run([1, 2, 1]), project.run([2, 1])
    assert (first.result, first.counters) == ([11, 12, 11, 21], (0, 0, 3))
    assert (second.result, second.counters) == ([12, 11, 21], (3, 0, 0))


def test_code_for_disjoint_arrays_is_not_used_for_overlapping_ones(project):
    project.write(
        main="""
        import numpy as np

        @ti.kernel
        def spread(source: ti.types.ndarray(), target: ti.types.ndarray()):
            ti.loop_config(serialize=True)
            for i in range(target.shape[0]):
                target[i] = source[i] + 1

        def main(overlaps):
            results = []
            for overlap in overlaps:
                x = np.zeros(65, np.int32)
                spread(x[:-1] if overlap else x[:-1].copy(), x[1:])
                results.append(int(x[-1]))
            return results
        """
    )
    assert project.run([False]).result == [1]
    assert project.run([True, False]).result == [64, 1]
    warm = project.run([False, True, False])
    assert (warm.result, warm.counters) == ([1, 64, 1], (2, 0, 0))


@pytest.mark.parametrize("body", ["x + missing", "x.y", "helper(x)", "ti.Vector([x])[3]"])
def test_a_failed_compile_is_not_stored_and_fails_the_same_way_again(project, body):
    project.write(
        main=f"""
        def helper(x):
            raise ValueError("no")

        @ti.kernel
        def faulty(x: ti.i32) -> ti.i32:
            return {body}

        def attempt():
            try:
                faulty(1)
            except ti.CompilationError as error:
                return [type(error).__name__, str(error)]

        def main():
            return [attempt(), attempt()]
        """
    )
    first, second = project.run(), project.run()
    assert body in first.result[0][1]
    assert first.result + second.result == first.result[:1] * 4
    assert first.counters == second.counters == (0, 0, 0)


def test_a_change_that_plain_python_cannot_see_lowers_nothing(native):
    class Clock:
        time, step = 0, 3

        def doubled_step(self):
            return self.step * 2

        @ti.kernel
        def advance(self, x: Ints):
            x[0] += self.doubled_step()

    clock, x = Clock(), np.zeros(1, np.int32)
    clock.advance(x)
    with counting() as counts:
        clock.time = 5
        clock.advance(x)
        Clock().advance(x)
    assert (x[0], any(counts.values())) == (18, False)
