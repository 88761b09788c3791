"""Watches what NumPy and PyTorch do to arrays, as an observer watches what emberjit does.

Arrays are known by their addresses, so a guard sees a use through any view, whenever that was made,
and whether or not the use changes a value. It is told of each use just after it, as an Access:

    np.clip(x, -1, 1, out=x)    reads x and writes x
    x[:2] = 0                   writes x[:2]
    y = x.copy()                reads x and writes y, and is a copy
    x.max()                     reads x, and escapes: Python gets a value that it can branch on
    x[1:], x.shape, print(x)    nothing

It sees NumPy on every thread, and PyTorch on the thread that started it. Of PyTorch's work on other
threads it learns only the writes to the tensors that it tracks, from their version counters. It
does not see other compiled code that is handed an array and goes straight to its memory.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from emberjit import _autograd, _intercept, _native, _observer
from emberjit._matrix import Matrix
from emberjit._memory import Memory
from emberjit._ndarray import Array, Viewable


class Access(NamedTuple):
    title: str  # "NumPy's `clip`"
    read: list[Memory]
    written: list[Memory]  # new arrays too; one that is not also read has all its elements set
    operation: str = ""  # "clip"
    is_copy: bool = False  # of what it reads, which may get another shape or type
    escapes: bool = False  # Python gets some of the values as numbers, or the bare memory


class Scalar:
    """The base of a subclass of float or int whose uses count as reads of the array `cell`."""

    cell: Array


_COPIES = """
    copy __copy__ __deepcopy__ __array__ array asarray asanyarray ascontiguousarray asfortranarray
    astype flatten ravel reshape copyto __setitem__ clone contiguous copy_ to cpu cuda numpy tensor
    as_tensor float double half bfloat16 type type_as
""".split()
_TAKE_A_FORM = "to type_as view_as reshape_as expand_as".split()  # from their second argument
# These write their first argument, and the first group does not read it.
_OVERWRITES = "__setitem__ __setstate__ fill copyto copy_ fill_ zero_".split()
_UPDATES = """
    at put putmask _place _insert sort partition itemset setfield byteswap
    __iadd__ __isub__ __imul__ __itruediv__ __idiv__ __ifloordiv__ __imod__ __ipow__ __iand__
    __ior__ __ixor__ __ilshift__ __irshift__
""".split()
# These use only an array's form, or show its values to a person or a file.
_HARMLESS = """
    __get__ __set__ __len__ __hash__ __dir__ __repr__ __format__ __dlpack__ __dlpack_device__ size
    dim ndimension numel nelement stride storage_offset element_size data_ptr get_device
    untyped_storage is_contiguous is_floating_point is_complex is_conj is_neg is_inference is_pinned
    has_names register_hook requires_grad_ detach_ record_stream result_type tofile
""".split()
# These make an array of the same form as their first argument.
_MAKE_ALIKE = """
    empty_like zeros_like ones_like full_like rand_like randn_like new_empty new_zeros new_ones
    new_full new_tensor
""".split()
# These may give a view of an object that is not known here to be an array.
_WRAPPERS = """
    array asarray asanyarray ascontiguousarray asfortranarray from_dlpack frombuffer as_tensor
""".split()
# The length of what these give depends on values, as in `if len(np.nonzero(x > 1)[0])`.
_COUNTS = """
    nonzero argwhere compress masked_select bincount unique _unique_hash unique_consecutive
""".split()
_PRINTER = os.sep + "arrayprint.py"


# ---- Arrays ----


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def can_watch(array: object) -> bool:
    """Whether a guard sees what Python does with this array of another library's."""
    return isinstance(array, np.ndarray) or is_tensor(array)


def _tensor_memory(tensor: Any) -> Memory | None:
    try:
        size, address, strides = tensor.element_size(), tensor.data_ptr(), tensor.stride()
    except RuntimeError:  # it is sparse, or stands for a tensor in a transform
        return None
    name = str(tensor.dtype).removeprefix("torch.")
    dtype = np.dtype(name if name in np.sctypeDict else f"V{size}")
    strides_bytes = tuple(size * stride for stride in strides)
    return Memory(address, dtype, tuple(tensor.shape), strides_bytes, tensor.is_cuda, tensor)


def _memory_of(value: Any) -> Memory | None:
    """Unlike Memory.of, this takes the arrays that no kernel does, and leaves a tensor as it is."""
    if isinstance(value, np.ndarray):
        address = value.__array_interface__["data"][0]
        return Memory(address, value.dtype, value.shape, value.strides, False, value)
    if isinstance(value, np.flatiter):
        return _memory_of(value.base)
    if isinstance(value, Scalar):
        return _memory_of(value.cell)
    if isinstance(value, Matrix):
        return _memory_of(value._element if hasattr(value, "_element") else value.entries)
    if isinstance(value, Viewable | _native.Storage):
        return Memory.of(value)
    return _tensor_memory(value) if is_tensor(value) else None


def _leaves(value: Any, depth: int = 4) -> Iterator[Any]:
    """What it is, or what it holds if it is a list or a tuple."""
    if not isinstance(value, list | tuple):
        yield value
    elif depth:
        for item in value:
            if type(item) not in (int, float):
                yield from _leaves(item, depth - 1)


def memories_in(value: Any) -> list[Memory]:
    return [x for x in map(_memory_of, _leaves(value)) if x and x.size_bytes]


def _indexed(array: Any, key: Any) -> Any:
    """The view that an index of integers and slices selects, or None for any other index."""
    parts = key if isinstance(key, tuple) else (key,)
    kinds = int, slice, np.integer, type(None), type(...)
    if not all(isinstance(part, kinds) and not isinstance(part, bool) for part in parts):
        return None
    plain = np.asarray(array) if isinstance(array, np.ndarray) else array
    return plain[parts if ... in parts else (*parts, ...)]


# ---- From a call to an access ----


def _targets(
    name: str, arguments: list[Any], keywords: dict[str, Any], result: Any, is_torch: bool
) -> tuple[Any, bool]:
    """Takes what a call writes out of its arguments. Also gives whether it reads that too."""
    is_masked = keywords.get("where", True) is not True
    if memories_in(keywords.get("out")):
        return keywords.pop("out"), is_masked
    if name == "__setitem__":
        array = arguments.pop(0)
        view = _indexed(array, arguments[0])
        return (array, True) if view is None else (view, False)
    if name in _OVERWRITES:
        return arguments.pop(0) if arguments else keywords.pop("dst"), is_masked
    is_update = name in _UPDATES
    if is_torch and not name.startswith("__"):
        is_update = name.endswith("_") or bool(keywords.get("inplace"))
    if arguments and is_update:
        return arguments.pop(0), True
    if len(arguments) > 1 and arguments[-1] is result and not is_torch:  # as in np.abs(x, x)
        return arguments.pop(), is_masked
    return None, False


def _access(
    name: str, given: tuple[Any, ...], keywords: dict[str, Any], result: Any, is_torch: bool
) -> Access | None:
    arguments, operation = list(given), name
    if arguments and isinstance(arguments[0], np.ufunc):
        operation = arguments.pop(0).__name__
    if name == "__getitem__" and (view := _indexed(*arguments)) is not None:
        arguments = [view]
    if name in _MAKE_ALIKE:
        del arguments[:1]
    if name in _TAKE_A_FORM:
        del arguments[1:]
    target, is_updated = _targets(name, arguments, keywords, result, is_torch)
    read, written = memories_in([arguments, *keywords.values()]), memories_in(target)
    what = {"__getitem__": "index", "__setitem__": "assignment"}.get(name, f"`{operation}`")
    title = f"{'PyTorch' if is_torch else 'NumPy'}'s {what}"
    is_copy = name in _COPIES and len(read) == 1 and not is_updated
    if target is not None:
        return Access(title, read + written * is_updated, written, operation, is_copy)
    is_literal = given and isinstance(given[0], list | tuple | range | int | float | np.generic)
    if name in _WRAPPERS and not (read or is_literal):
        return None
    results = [x for x in _leaves([result]) if x is not None]
    made = [x for x in memories_in(results) if not any(map(x.overlaps, read))]
    is_array = [isinstance(x, np.ndarray) or is_tensor(x) for x in results]
    escapes = not all(is_array) or (not results and result is not None)
    is_masked = name == "__getitem__" and any(x.dtype == bool for x in memories_in(given[1]))
    counts = name in _COUNTS or is_masked or (name == "where" and len(given) == 1)
    escapes = (escapes or counts) and bool(read)
    if any(isinstance(x, Scalar) for x in given) and escapes:
        title = f"`{operation}`"
    return Access(title, read, made, operation, is_copy, escapes) if made or escapes else None


def _is_printing() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.endswith(_PRINTER):
        frame = frame.f_back
    return frame is not None


# ---- Guards ----

_guards: list["Guard"] = []
_changing = threading.Lock()


def _tell_guards(name: str, arguments: tuple[Any, ...], keywords: Any, result: Any) -> None:
    for guard in tuple(_guards):
        guard._hear(name, arguments, keywords, result, is_torch=False)


class Guard:
    """Calls `report` for each access that involves some memory for which `is_watched` is true.

    Both run on the thread that made the access. What is hidden from observers is hidden from guards
    too, as these two are.
    """

    def __init__(
        self, is_watched: Callable[[Memory], bool], report: Callable[[Access], None]
    ) -> None:
        self._is_watched, self._report = is_watched, report
        self._torch_mode: Any = None
        self._tracked: dict[Memory, tuple[Any, int]] = {}  # a tensor, and its version

    def start(self) -> None:
        """Call it again if PyTorch may have been imported since."""
        with _changing:
            if not _guards:
                _intercept.listen_to_numpy(_tell_guards)
            if self not in _guards:
                _guards.append(self)
                _autograd.version_polls.append(self.poll)
        if not self._torch_mode and (torch := sys.modules.get("torch")):
            self._torch_mode = _intercept.torch_mode(torch, self._hear_torch).__enter__()

    def stop(self) -> None:
        if self._torch_mode:
            self._torch_mode.__exit__(None, None, None)
            self._torch_mode = None
        self._tracked.clear()
        with _changing:
            _guards.remove(self)
            _autograd.version_polls.remove(self.poll)
            if not _guards:
                _intercept.listen_to_numpy(None)

    def track(self, memory: Memory, array: Any) -> None:
        """Has `poll` look at this array from now on, if it is a tensor or NumPy's view of one."""
        tensor: Any = array.base if isinstance(array, np.ndarray) else array
        if is_tensor(tensor) and not tensor.is_inference():  # which has no version
            self._tracked.setdefault(memory, (tensor, tensor._version))

    def untrack_unwatched(self) -> None:
        self._tracked = {x: y for x, y in self._tracked.items() if self._is_watched(x)}

    def poll(self, reports: bool = True) -> None:
        """Reports each tracked tensor that has been written since the last poll. After a write that
        is known, poll without `reports`."""
        if not self._tracked:
            return
        with _observer.suspended(), sys.modules["torch"]._C.DisableTorchFunction():
            for memory, (tensor, version) in list(self._tracked.items()):
                if tensor._version != version:
                    self._tracked[memory] = tensor, tensor._version
                    if reports:
                        self._report(Access("PyTorch on another thread", [memory], [memory]))

    def _hear_torch(self, call: Callable[[], Any], name: str, arguments: Any, keywords: Any) -> Any:
        if _observer.is_suspended():
            return call()
        self.poll()
        result = call()
        self.poll(reports=False)
        self._hear(name, arguments, keywords, result, is_torch=True)
        return result

    def _hear(
        self,
        name: str,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any] | None,
        result: Any,
        is_torch: bool,
    ) -> None:
        if name in _HARMLESS or _observer.is_suspended():
            return
        with _observer.suspended():
            keywords = dict(keywords or {})
            if any(map(self._is_watched, memories_in([arguments, *keywords.values(), result]))):
                access = _access(name, arguments, keywords, result, is_torch)
                if access and not _is_printing():
                    self._report(access)
