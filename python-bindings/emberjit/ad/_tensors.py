"""PyTorch's tensors on a tape.

Each has a `grad` of its own, even if it is a slice of another or was computed from one. The tape
hands the gradient of such a tensor to autograd, which takes it on to the leaves. That is too late
for a leaf that the tape's kernels wrote, so there it is a cut.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from emberjit._caller import caller
from emberjit._memory import Memory, MemoryMap
from emberjit.ad._marks import Cut, Marks

_REMEDY = (
    "On a tape, pass each tensor that a kernel writes whole from kernel to kernel. To mix kernels "
    "with PyTorch's operations, use ti.ad.torch_function."
)


def _history(tensor: Any) -> Iterator[Any]:
    """The nodes of autograd's graph that lead to it."""
    waiting, seen = [x for x, _ in tensor.grad_fn.next_functions], {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            yield node
            waiting += (x for x, _ in node.next_functions)


def _hand_over(tensor: Any) -> None:
    gradient, tensor.grad = tensor.grad, None
    tensor.backward(gradient, retain_graph=True)  # which other tensors may share


class Tensors:
    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self._seen: dict[int, Any] = {}  # by id
        self._new: set[int] = set()  # those that only one launch has used
        self._over = MemoryMap[Any]()  # the same tensors
        self._versions: dict[int, int] = {}  # of those that kernels wrote, when they last did
        self._written_nodes: set[Any] = set()

    def use(self, tensor: Any, what: str) -> Callable[[], None] | None:
        """A kernel is about to use it. Gives any step that must come before that launch."""
        if id(tensor) in self._seen:
            self._new.discard(id(tensor))
            if self._versions.get(id(tensor), tensor._version) != tensor._version:
                self._cut(tensor, f"{what} was changed in place after a kernel wrote it")
            return None
        self._new.add(id(tensor))
        memory = Memory.of(tensor)
        if any(id(other) in self._versions for _, other in self._over.overlapping(memory)):
            self._cut(tensor, f"{what} is a view of a tensor that a kernel wrote")
        self._seen[id(tensor)] = self._over[memory] = tensor
        if tensor.is_leaf:
            return None
        if self._versions and any(map(self._was_written, _history(tensor))):
            self._cut(tensor, f"PyTorch computed {what} from a tensor that a kernel wrote")
        return functools.partial(_hand_over, tensor)

    def is_new(self, tensor: Any) -> bool:
        return id(tensor) in self._new

    def _was_written(self, node: Any) -> bool:
        if not hasattr(node, "variable"):
            return node in self._written_nodes
        sharers = self._over.overlapping(Memory.of(node.variable))
        return any(id(tensor) in self._versions for _, tensor in sharers)

    def note_write(self, tensor: Any) -> None:
        for _, other in self._over.overlapping(Memory.of(tensor)):
            if other is not tensor:
                self._cut(other, "a kernel writes a tensor that shares memory with another")
        self._versions[id(tensor)] = tensor._version
        self._written_nodes.add(tensor.grad_fn)

    def note_unfollowed_write(self, tensor: Any) -> None:
        """It was written in a `no_grad` or `grad_replaced` function, which answers for it."""
        if id(tensor) in self._versions:
            self._versions[id(tensor)] = tensor._version

    def _cut(self, tensor: Any, story: str) -> None:
        self._marks.add(tensor, Cut(f"{story}{caller()}", _REMEDY))

    def varies(self, array: Any) -> bool:
        """Whether it requires a gradient, or shares the memory of a tensor that does."""
        shares = self._seen and self._over.overlapping(Memory.of(array))
        return bool(shares or getattr(array, "requires_grad", False))

    def gradient_over(self, array: Any) -> Any:
        """That of the tensor that has this memory, or None."""
        tensor = self._over.values.get(Memory.of(array))
        return None if tensor is None else tensor.grad
