"""Running out of memory raises MemoryError, and the program goes on. Each test limits a child."""

import subprocess
import sys

import pytest

PRELUDE = """
import contextlib, os, resource, sys, threading
import numpy as np
import emberjit as ti

@contextlib.contextmanager
def room(mebibytes):
    "Leaves this much address space, and prints what became of the block."
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + int(mebibytes * 2**20), before[1]))
    outcome = "fine"
    try:
        yield
    except MemoryError as error:
        outcome = f"MemoryError: {error}"
    resource.setrlimit(resource.RLIMIT_AS, before)
    print(outcome, file=sys.stderr)

@ti.kernel
def add(n: int, k: ti.template()) -> int:
    return n + k
"""


@pytest.fixture
def outcomes(tmp_path):
    def run(program):
        (script := tmp_path / "program.py").write_text(PRELUDE + program)
        child = subprocess.run(
            # With one heap, no thread has address space set aside before the limit.
            ["env", "MALLOC_ARENA_MAX=1", sys.executable, script],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            timeout=120,
            check=False,
        )
        assert child.returncode == 0, child.stderr
        return child.stderr.splitlines()

    return run


def test_printing_too_much_on_any_thread(outcomes):
    failed, later = outcomes("""
ti.init(cpu_max_num_threads=3)

@ti.kernel
def report(n: int):
    for i in range(n):
        print(f"{i:500d}")

report(1000)
with room(8):
    report(1_000_000)
with room(8):
    report(1000)
""")
    assert "report has printed more than there is memory for" in failed
    assert later == "fine"


def test_a_loop_runs_without_the_threads_that_cannot_start(outcomes):
    assert outcomes("""
ti.init(cpu_max_num_threads=8)

@ti.kernel
def count(x: ti.types.NDArray):
    for i in x:
        x[i] += 1

count(np.zeros(2, np.int32))
x = np.zeros(1 << 22, np.int32)
with room(1):
    count(x)
assert (x == 1).all()
""") == ["fine"]


def test_each_stage_of_compiling(outcomes):
    """As the room grows, the shortage moves from lowering through the passes to LLVM's thread."""
    *short, later = outcomes("""
ti.init(offline_cache=False)

@ti.func
def mix(x):
    for k in ti.static(range(400)):
        x = x * x + k
    return x

@ti.kernel
def large(x: ti.types.NDArray, y: ti.types.NDArray):
    for k in ti.static(range(6000)):
        y[k] = mix(x[k + 1]) if k % 500 == 0 else x[k + 1] * x[k + 2]

x, y = (ti.ndarray(ti.f32, 8000, needs_grad=True) for _ in range(2))
assert add(1, 1) == 2
for mebibytes in 0, 1, 2, 4, 8, 16, 32, 64:
    for call in large, large.grad:
        with room(mebibytes):
            call(x, y)
with room(400):
    assert add(1, 2) == 3
""")
    assert all(outcome.startswith("MemoryError") for outcome in short), short
    assert len(set(short)) >= 3
    assert later == "fine"


def test_llvm_itself(outcomes):
    failed, later = outcomes("""
ti.init(offline_cache=False)

@ti.kernel
def large(x: ti.types.NDArray):
    for i in x:
        for k in ti.static(range(3000)):
            x[i] = ti.tanh(x[i]) ** x[i]

assert add(1, 1) == 2
with room(310):
    large(np.zeros(8, np.float32))
with room(400):
    assert add(1, 2) == 3
""")
    assert failed == "MemoryError: LLVM failed: the process is out of memory"
    assert later == "fine"


def test_a_heap_that_the_program_has_filled(outcomes):
    """Small allocations draw on the reserve, and a thread with a small stack needs another."""
    results = outcomes("""
assert add(1, 1) == 2
x = ti.ndarray(ti.i32, 4)

def attempt():
    with room(1):
        add(1, 3)

for call in lambda: add(1, 2), lambda: x + 1:
    with room(1):
        ballast = []
        try:
            with contextlib.suppress(MemoryError):
                while True:
                    ballast.append(bytes(600))
            call()
        finally:
            ballast.clear()
threading.stack_size(256 << 10)
(thread := threading.Thread(target=attempt)).start()
thread.join()
assert add(1, 2) == 3
""")
    assert [outcome.split(":")[0] for outcome in results] == ["MemoryError"] * 3
