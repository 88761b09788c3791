"""`python -m emberjit.compat`, and how the conformance runner judges results."""

import subprocess
import sys
import textwrap

import pytest

from tests.conformance.verdict import judge, read_known_failures


@pytest.fixture
def run(tmp_path):
    """Writes {path: source} into a folder, and runs the command there."""

    def run(files, *arguments):
        for name, source in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(source))
        command = [sys.executable, "-m", "emberjit.compat", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize("name", ["gstaichi", "taichi", "quadrants"])
def test_a_script_runs_unedited(run, name):
    script = f"""
        import sys
        import {name} as ti
        from sibling import FACTOR

        @ti.kernel
        def scale(n: int) -> int:
            return FACTOR * n

        if __name__ == "__main__":
            print(ti.__name__, scale(int(sys.argv[1])), sys.argv[2:])
            sys.exit(3)
    """
    files = {"app/main.py": script, "app/sibling.py": "FACTOR = 6"}
    done = run(files, "app/main.py", "7", "-m")
    assert (done.stdout, done.returncode) == ("emberjit 42 ['-m']\n", 3), done.stderr


def test_a_module_runs_as_main(run):
    source = "import sys, taichi; print(__name__, taichi.__name__, sys.argv[1:])"
    done = run({"app/__main__.py": source}, "-m", "app", "--fast")
    assert done.stdout == "__main__ emberjit ['--fast']\n", done.stderr


def test_submodules_are_ours_and_not_copies(run):
    script = """
        import numpy as np
        import pytest
        import emberjit
        import gstaichi.lang.util
        import taichi.math as tm
        from gstaichi.lang import impl
        from gstaichi.lang.exception import GsTaichiTypeError
        from quadrants.types.primitive_types import f32
        from taichi.ui import Window

        assert tm is emberjit.math and tm.__spec__.name == "emberjit.math"
        assert GsTaichiTypeError is emberjit.KernelTypeError
        assert impl.current_cfg().arch == gstaichi._lib.core.Arch.x64
        assert gstaichi.lang.util.to_numpy_type(f32) is np.float32
        with pytest.warns(DeprecationWarning, match="ti.real_func"):
            @gstaichi.experimental.real_func
            def one() -> int:
                return 1
        pytest.raises(NotImplementedError, Window)
        pytest.raises(ModuleNotFoundError, __import__, "taichi.nothing")
        with pytest.raises(AttributeError, match="private"):
            impl.expr_init
    """
    done = run({"main.py": script}, "main.py")
    assert done.returncode == 0, done.stderr


def test_a_replaced_materialize_runs_before_new_fields_are_used(run):
    script = """
        import quadrants as qd
        from quadrants.lang import impl

        queue = []

        def materialize(runtime):
            while queue:
                field, value = queue.pop()
                field.fill(value)
            runtime.prog.synchronize()

        def constant(value):
            queue.append((qd.field(qd.i32, ()), value))
            return queue[-1][0]

        impl.PyQuadrants.materialize = materialize
        impl.PyQuadrants.clear = lambda runtime: queue.clear()

        @qd.kernel
        def read(x: qd.Template) -> int:
            return x[None] + qd.static(impl.get_runtime().default_fp == qd.f64)

        qd.init()
        print(read(constant(1)), read(constant(2)), constant(3)[None], constant(4).to_numpy())
        constant(5)
        qd.init(default_fp=qd.f64)
        print(queue, read(constant(6)), qd.cache.stats()["source_hits"])
    """
    outputs = [run({"main.py": script}, "main.py") for _ in range(2)]
    assert [x.stdout for x in outputs] == [f"1 2 3 4\n[] 7 {n}\n" for n in (0, 2)], outputs


def test_the_private_copy_kernels_fill_an_array(run):
    script = """
        import numpy as np
        import gstaichi as ti
        from gstaichi import _kernels

        scalar, vectors = ti.field(ti.i32, ()), ti.Vector.ndarray(3, ti.f32, 2)
        scalar[None], vectors[1] = 7, [1, 2, 3]
        one, many = np.zeros((), np.int32), np.zeros((2, 3), np.float32)
        _kernels.tensor_to_ext_arr(scalar, one)
        _kernels.ndarray_matrix_to_ext_arr(vectors, many, 1, True)
        print(one, many[1])
    """
    done = run({"main.py": script}, "main.py")
    assert done.stdout == "7 [1. 2. 3.]\n", done.stderr


def test_a_kernel_tells_what_the_cache_did_for_it(run):
    script = """
        import gstaichi as ti

        def report():
            source = seven._primal.src_ll_cache_observations
            lowered = seven._primal.fe_ll_cache_observations
            print(*map(int, [source.cache_key_generated, source.cache_loaded, lowered.cache_hit]))

        @ti.kernel
        def seven() -> int:
            return 7654321  # COMMENT

        report()
        seven()
        report()
    """
    reports = [
        run({"main.py": script.replace("COMMENT", comment)}, "main.py").stdout.splitlines()
        for comment in ("first", "first", "edited")
    ]
    assert reports == [["0 0 0", after] for after in ("1 0 0", "1 1 0", "1 0 1")]


def test_children_and_their_children_get_emberjit(run):
    script = """
        import multiprocessing, subprocess, sys
        import gstaichi

        def child():
            print(gstaichi.__name__, flush=True)
            for name in ("gstaichi", "taichi", "quadrants"):
                source = f"from {name}.math import __name__ as name; print(name)"
                subprocess.run([sys.executable, "-c", source])

        if __name__ == "__main__":
            process = multiprocessing.get_context("spawn").Process(target=child)
            process.start()
            process.join()
    """
    done = run({"main.py": script}, "main.py")
    assert done.stdout.split() == ["emberjit", *["emberjit.math"] * 3], done.stderr


@pytest.mark.parametrize(
    ("arguments", "fact"), [((), "usage"), (("-m",), "usage"), (("absent.py",), "absent.py")]
)
def test_a_bad_command_line_is_explained(run, arguments, fact):
    done = run({}, *arguments)
    assert done.returncode == 1 and fact in done.stderr and "Traceback" not in done.stderr


def test_a_listed_failure_is_explained_only_by_its_own_evidence():
    rows = [{"test": f"a.py::{n}", "reason": "tier", "evidence": "sparse"} for n in ("t", "fixed")]
    results = {
        "a.py::t[0]": ("passed", ""),
        "a.py::t[1]": ("failed", "no sparse layouts"),
        "a.py::t[2]": ("failed", "1 != 2"),
        "a.py::t[3]": ("crashed", "sparse"),
        "a.py::fixed": ("passed", ""),
        "a.py::skipped": ("skipped", "no arch"),
    }
    unimportable = {"b.py": ("failed", "ImportError")}
    verdict = judge([*results, "b.py::t"], results | unimportable, read_known_failures(rows))
    assert verdict.passed == 2
    assert verdict.lines() == [
        "1 need another tier",
        "unexplained: a.py::t[2]: 1 != 2",
        "crashed: a.py::t[3]",
        "unexplained: a.py::skipped: no arch",
        "unexplained: b.py::t: ImportError",
        "listed, but passes: a.py::fixed",
    ]
