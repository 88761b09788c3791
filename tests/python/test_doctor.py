"""`emberjit doctor`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import emberjit as ti

PACKAGE = Path(ti.__file__).parent


def doctor(cache, *arguments, status=0, package=PACKAGE, **variables):
    child = subprocess.run(
        [package / "emberjit", "doctor", "--dir", cache, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert child.returncode == status, child.stdout + child.stderr
    return json.loads(child.stdout) if "--json" in arguments else child.stdout


def test_it_describes_the_cpu_and_creates_nothing(tmp_path):
    options = "--option", "cpu_target=sse4.2", "--option", "cpu_max_num_threads=1"
    report = doctor(tmp_path / "new" / "cache", "--json", *options)
    assert report["version"] == ti.__version__
    assert report["cpu"] == {"target": "sse4.2", "threads": 1, "problem": None}
    assert bool(report["gpus"]) != bool(report["why_no_gpu"])
    assert (report["cache"]["entries"], report["cache"]["problem"]) == (0, None)
    assert "sse4.2, 1 thread; a test kernel runs\n" in doctor(tmp_path / "new", *options)
    assert not list(tmp_path.iterdir())


def test_it_counts_the_entries_of_the_cache(project):
    project.write(main="@ti.kernel\ndef one() -> int:\n    return 1\ndef main(): return one()")
    project.run()
    cache = doctor(project.cache, "--json")["cache"]
    assert (cache["path"], cache["entries"]) == (str(project.cache), 1)
    assert f"{project.cache}, 1 entry, " in doctor(project.cache)


def test_a_cache_that_cannot_be_written_is_a_problem(tmp_path):
    (tmp_path / "file").touch()
    assert doctor(tmp_path / "file" / "cache", "--json", status=1)["cache"]["problem"]
    assert doctor(tmp_path / "file" / "cache", status=1).count("PROBLEM") == 1


def test_a_missing_code_generator_is_a_problem(tmp_path):
    copy = tmp_path / "emberjit"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("libemberjit_llvm.so"))
    report = doctor(tmp_path / "cache", "--json", status=1, package=copy)
    assert "libemberjit_llvm.so" in report["cpu"]["problem"]


def test_it_runs_a_kernel_on_each_gpu(double, tmp_path):
    two = {"CUDA_DOUBLE_DEVICE_COUNT": "2", "CUDA_DOUBLE_COMPUTE_CAPABILITY": "87"}
    report = doctor(tmp_path, "--json", **two)
    facts = [(gpu["capability"], gpu["target"], gpu["problem"]) for gpu in report["gpus"]]
    assert facts == [(87, "sm_86", None)] * 2
    assert f"GPU 1     {report['gpus'][1]['name']}, sm_86, " in doctor(tmp_path, **two)


def test_it_says_why_there_is_no_gpu(double, tmp_path):
    assert "none; the NVIDIA driver is too old" in doctor(
        tmp_path, CUDA_DOUBLE_DRIVER_VERSION="11080"
    )
