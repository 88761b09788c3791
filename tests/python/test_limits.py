"""Kernels at and past the limits. Each runs in a child, so that an overflow fails one test."""

import signal
import subprocess
import sys
import textwrap

import pytest

import emberjit as ti

CHILD = """
import resource, sys, threading
import emberjit as ti

sys.setrecursionlimit(100_000)
import program

def run():
    for name in sys.argv[1:]:
        try:
            print(getattr(program, name)(1))
        except ti.CompilationError as error:
            print(str(error).splitlines()[-1])

resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
threading.stack_size(64 << 10)
threading.Thread(target=run).start()
"""

HELPERS = """
import emberjit as ti

@ti.func
def descend(n, depth: ti.template()):
    if ti.static(depth == 0):
        return n
    else:
        return descend(n, depth - 1) + 1

@ti.func
def descend_in_place(n: ti.template()):
    descend_in_place(n)

def through_python(n):
    return back_again(n)

@ti.func
def back_again(n: ti.template()):
    return through_python(n)

def nested(depth, width):
    items = []
    for _ in range(depth):
        items = [items] * width
    return items

ENDLESS, SHARED = [], nested(50, 2)
ENDLESS.append(ENDLESS)
DEEP = nested(50_000, 1)
"""


def chain(count, test):
    arms = "".join(f"elif {test.format(i + 2)}:\n    n = 0\n" for i in range(count))
    return f"if {test.format(0)}:\n    n = 0\n{arms}else:\n    n = 7"


def outcomes(folder, bodies):
    kernels = (
        f"@ti.kernel\ndef {name}(n0: int) -> int:\n    n = n0\n"
        f"{textwrap.indent(body, '    ')}\n    return n\n"
        for name, body in bodies.items()
    )
    (folder / "program.py").write_text("\n".join((HELPERS, *kernels)))
    command = [sys.executable, "-c", CHILD, *bodies]
    child = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert (child.returncode, child.stderr) == (0, ""), child.stdout
    return dict(zip(bodies, child.stdout.splitlines(), strict=True))


def test_deep_kernels_run_on_a_small_stack(tmp_path):
    bodies = {
        "long_sum": "n = n" + " + n" * 3900,
        "brackets": "n = " + "(n + " * 190 + "n" + ")" * 190,
        "branches": chain(250, "n == {}"),
        "static_branches": chain(900, "ti.static(1 == {})"),
        "calls": "n = descend(n, 250)",
    }
    assert list(outcomes(tmp_path, bodies).values()) == ["3901", "191", "7", "7", "251"]


def test_kernels_past_a_limit_are_refused(tmp_path):
    cases = {
        "long_sum": ("n = n" + " + n" * 5000, "4000 deep"),
        "long_and": ("n = ti.static(1" + " and 1" * 5000 + ")", "4000 deep"),
        "branches": (chain(300, "n == {}"), "256"),
        "calls": ("n = descend(n, -1)", "256"),
        "calls_in_place": ("descend_in_place(n)", "256"),
        "calls_through_python": ("back_again(n)", "256"),
        "endless_list": ("a = ENDLESS", "4000 deep"),
        "endless_vector": ("a = n + ENDLESS", "4000 deep"),
        "endless_print": ("print(ENDLESS)", "4000 deep"),
        "deep_list": ("a = DEEP", "4000 deep"),
        "shared_lists": ("a = SHARED", "10000000 statements"),
        "long_range": ("for i in ti.static(range(10**15)): pass", "1000000"),
        "long_ndrange": ("for i in ti.static(ti.ndrange(10**9)): pass", "1000000"),
        "nested_ranges": ("[0 for i in range(2000) for j in range(2000)]", "1000000 unrolled"),
        "many_steps": (
            "for i in ti.static(range(500_000)):" + " pass;" * 30,
            "10000000 statements",
        ),
        "operations": (
            "m = ti.Matrix.one(int, 64, 64) * n\nfor i in ti.static(range(99)): m = m @ m",
            "4000000",
        ),
    }
    found = outcomes(tmp_path, {name: body for name, (body, _) in cases.items()})
    assert {name: text for name, text in found.items() if cases[name][1] not in text} == {}


def test_a_huge_source_is_refused(native, load_module):
    comment = "    # padding\n" * 310_000
    module = load_module(f"import emberjit as ti\n@ti.kernel\ndef huge():\n{comment}    pass")
    with pytest.raises(ti.CompilationError, match=r"huge .* limit of 4 Mi"):
        module.huge()


@pytest.mark.parametrize(
    "body",
    [
        "for i in ti.static(range(999_000)):" + " pass;" * 30,
        "[(i, i, i, i, i, i, i, i, i, i, i, i) for i in range(999_000)]",
        "a = SHARED",
    ],
    ids=["statements", "one expression", "one value"],
)
def test_ctrl_c_stops_lowering_before_a_limit_does(native, load_module, body):
    source = f"""
        import signal
        import emberjit as ti

        SHARED = []
        for _ in range(50):
            SHARED = [SHARED, SHARED]

        def start_timer():  # it gives nothing, since a kernel may not use a result that varies
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)

        @ti.kernel
        def slow(is_slow: ti.template()) -> int:
            if ti.static(is_slow):
                start_timer()
                {body}
            return 5
    """
    module = load_module(source)
    earlier = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            module.slow(True)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
    assert module.slow(False) == 5
