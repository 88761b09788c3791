"""Kernels that yield at a checkpoint, and are resumed."""

import enum

import pytest

import emberjit as ti
from support import AnyArray, Ints, raises_mentioning, zeros

resumable = ti.kernel(graph=True, checkpoints=True)


class Stage(enum.IntEnum):
    BUILD = 0
    SOLVE = 7


@ti.func
def note(log: Ints, digit):
    for i in log:
        log[i] = log[i] * 10 + digit


@resumable
def step(log: Ints, left: AnyArray, full: AnyArray, fills_at: ti.i32):
    last = log.shape[0] + 2
    left[()] = 2
    note(log, 1)
    while ti.graph.do_while(left):
        note(log, 2)
        with ti.checkpoint(Stage.SOLVE, yield_on=full):
            note(log, 3)
            full[()] = left[()] == fills_at
        left[()] -= 1
    with ti.checkpoint(-1, full):
        note(log, last)


def test_a_launch_yields_and_is_resumed_from_that_block_or_a_later_one(native):
    log, left, full = zeros(2), zeros(()), zeros(())
    assert step(log, left, full, 0) == ti.GraphStatus(yielded=False, checkpoint=None)
    assert log.tolist() == [123234] * 2

    log[:] = 0
    status = step(log, left, full, fills_at=2)
    assert status.yielded
    assert status.checkpoint is Stage.SOLVE
    assert (log[0], left, full) == (123, 2, 1)
    assert step.resume(log, left, full, 1, from_checkpoint=status.checkpoint).yielded
    assert (log[0], left) == (123_323, 1)
    assert step.resume(log, left, full, 0, from_checkpoint=-1) == (
        True,
        -1,
    )  # the flag is still set
    assert (log[0], left) == (123_323_4, 1)


def test_a_label_that_the_kernel_lacks_runs_nothing(native):
    log, left, full = zeros(2), zeros(()), zeros(())
    with raises_mentioning(RuntimeError, "from_checkpoint=5", "[7, -1]"):
        step.resume(log, left, full, 0, from_checkpoint=5)
    assert (log[0], left) == (0, 0)
    with raises_mentioning(RuntimeError, "must be an int"):
        step.resume(log, left, full, 0, from_checkpoint="solve")
    with raises_mentioning(ti.CallError, "takes 4 arguments"):
        step(log, left, full, 0, 7)


def test_a_method_with_static_control_and_a_variable_that_ends_before_its_checkpoint(native):
    class Solver:
        def __init__(self):
            self.full = ti.field(ti.i32, ())

        @resumable
        def run(self, x: Ints):
            for k in ti.static(range(2)):
                total = 0
                for i in x:
                    total += x[i]
                x[0] = total
                with ti.checkpoint(k, yield_on=self.full):
                    self.full[None] = x[0] == 5

    solver, x = Solver(), zeros(3) + 1
    assert solver.run(x) == (True, 1)
    x[0] = 6
    assert solver.run.resume(x, from_checkpoint=1) == (False, None)
    assert x[0] == 6


def test_a_label_is_the_enums_member_in_a_process_that_lowers_nothing(project):
    project.write(
        main="""
        import enum

        Stage = enum.IntEnum("Stage", "BUILD SOLVE")

        @ti.kernel(graph=True, checkpoints=True)
        def step(left: ti.types.NDArray):
            while ti.graph.do_while(left):
                with ti.checkpoint(Stage.SOLVE, yield_on=left):
                    left[()] += 1

        def main():
            return step(ti.ndarray(ti.i32, ())).checkpoint is Stage.SOLVE
        """
    )
    cold, warm = project.run(), project.run()
    assert cold.result is warm.result is True
    assert warm.counters == (1, 0, 0)


def test_what_cannot_have_checkpoints(native):
    with raises_mentioning(ti.KernelSyntaxError, "requires graph=True"):
        ti.kernel(checkpoints=True)
    with raises_mentioning(ti.KernelSyntaxError, "no value if there are checkpoints"):

        @resumable
        def gives() -> ti.i32:
            return 1

    @ti.kernel(graph=True)
    def plain(full: AnyArray):
        with ti.checkpoint(0, yield_on=full):
            pass

    with raises_mentioning(ti.KernelSyntaxError, "checkpoints=True"):
        plain(zeros(()))
    with raises_mentioning(RuntimeError, "can be resumed"):
        plain.resume(zeros(()), from_checkpoint=0)
    loss = ti.field(ti.f32, (), needs_grad=True)
    with raises_mentioning(RuntimeError, "step has checkpoints"), ti.ad.Tape(loss):
        step(zeros(2), zeros(()), zeros(()), 0)


PAUSE = "with ti.checkpoint(0, f): pass"
SUM = "s = 0\nfor i in x: s += x[i]\n"
MISTAKES = [
    ("with ti.checkpoint(0): pass", "yield_on=flag"),
    ("with ti.checkpoint(x[0], f): pass", "int literal or an IntEnum"),
    ("with ti.checkpoint(0, x): pass", "no axes"),
    (f"{PAUSE}\n{PAUSE}", "already used"),
    (f"with ti.checkpoint(1, f):\n {PAUSE}", "cannot be nested"),
    (f"if x[0]:\n {PAUSE}", "cannot be nested"),
    (f"{SUM}{PAUSE}\nx[0] = s", "changed before a checkpoint"),
    (f"{SUM}t = s + 1\n{PAUSE}\nx[0] = t", "changed before a checkpoint"),
    (f"s = 0\nwhile ti.graph.do_while(f):\n {PAUSE}\n s += 1", "variable from outside"),
    (f"s = ti.atomic_add(x[0], 1)\n{PAUSE}", "cannot write an array"),
]


@pytest.mark.parametrize(("body", "fact"), MISTAKES)
def test_mistakes(native, load_module, body, fact):
    head = "import emberjit as ti\n@ti.kernel(graph=True, checkpoints=True)\n"
    head += "def run(x: ti.types.NDArray, f: ti.types.NDArray):\n"
    module = load_module(head + "".join(f"    {line}\n" for line in body.split("\n")))
    with raises_mentioning(ti.KernelSyntaxError, fact, "loaded.py"):
        module.run(zeros(2), zeros(()))
