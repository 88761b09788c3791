"""The statements that shape a kernel's tree of tasks, and launching a kernel with checkpoints.

In a kernel, these functions are never called: lowering knows each by its name in this module.
"""

import contextlib
from typing import Any, NamedTuple

from emberjit import _native
from emberjit._definition import RESUME_PARAMETER
from emberjit._errors import ArgumentError, CallError, KernelSyntaxError

_Block = contextlib.AbstractContextManager[None]


def _plain_block(name: str) -> _Block:
    """Outside a kernel a block simply runs, so Python and kernels can share code."""
    if _native.in_kernel():
        raise KernelSyntaxError(f"ti.{name}() can be used only as the head of a `with` statement")
    return contextlib.nullcontext()


def do_while(flag: Any, /) -> bool:
    """`while ti.graph.do_while(flag):` runs its body, and repeats while `flag[()]` is not 0.

    Loops directly in the body are parallel. `flag` is an array of integers with no axes.
    """
    raise KernelSyntaxError(
        "ti.graph.do_while() can be used only as the test of a kernel's `while`"
    )


def parallel_context() -> _Block:
    """Holds `with ti.graph.parallel():` blocks, all of which end before what follows it."""
    return _plain_block("graph.parallel_context")


def parallel() -> _Block:
    """A block that is independent of the others in its `parallel_context`."""
    return _plain_block("graph.parallel")


def stream_parallel() -> _Block:
    """A block that is independent of the others in its kernel, which has only such blocks."""
    return _plain_block("stream_parallel")


def checkpoint(cp_id: int, yield_on: Any) -> _Block:
    """A block after which the launch ends if `yield_on[()]` is not 0.

    `kernel.resume(..., from_checkpoint=cp_id)` starts again at the beginning of the block.
    """
    return _plain_block("checkpoint")


graph_do_while, graph_parallel_context, graph_parallel = do_while, parallel_context, parallel


class GraphStatus(NamedTuple):
    """What a kernel with checkpoints gives: whether it yielded, and if so at which label."""

    yielded: bool
    checkpoint: int | None


_FINISHED = GraphStatus(False, None)


def _run(
    kernel: Any, label: int, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> GraphStatus:
    code = kernel._definition.code
    if kernel._is_derivative or _native.own_observer():
        raise RuntimeError(
            f"{code.co_name} has checkpoints, so Python decides how it goes on; it cannot be "
            "differentiated, or recorded by a tape or a pipeline"
        )
    if len(arguments) > code.co_argcount:
        raise CallError(
            f"{code.co_name}() takes {code.co_argcount} arguments, but got {len(arguments)}"
        )
    keywords[RESUME_PARAMETER] = label
    reached = kernel._launch(*arguments, **keywords)
    return _FINISHED if reached is None else GraphStatus(True, reached)


def launch(kernel: Any, /, *arguments: Any, **keywords: Any) -> GraphStatus:
    """A call of a kernel that has checkpoints."""
    return _run(kernel, _native.NO_CHECKPOINT, arguments, keywords)


def resume(kernel: Any, /, *arguments: Any, from_checkpoint: int, **keywords: Any) -> GraphStatus:
    """Launches the kernel, but skips what comes before the checkpoint with this label."""
    if not kernel._definition.traits & _native.TRAIT_CHECKPOINTS:
        raise RuntimeError("only a @ti.kernel(graph=True, checkpoints=True) can be resumed")
    if not isinstance(from_checkpoint, int) or abs(from_checkpoint) >= -_native.NO_CHECKPOINT:
        raise ArgumentError(
            "from_checkpoint must be an int or IntEnum value that labels a checkpoint, but got "
            f"{from_checkpoint!r}"
        )
    return _run(kernel, int(from_checkpoint), arguments, keywords)
