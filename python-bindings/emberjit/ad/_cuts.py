"""Finds the cuts in what a tape or forward mode sees, and marks the arrays that they reach.

There are four kinds: an array with no derivative, a value that passes through Python, a view that
another library holds, and another thread.
"""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Container, Sequence
from typing import Any

from emberjit import _native, _observer
from emberjit._caller import caller
from emberjit._guard import Access, Guard
from emberjit._matrix import Matrix
from emberjit._memory import Memory, MemoryMap
from emberjit._native import HeldLaunch, Storage
from emberjit._observer import Uses
from emberjit.ad._derivatives import has_floats, name_of, stored_derivative
from emberjit.ad._flows import RESULT, Flows
from emberjit.ad._host import HostValues
from emberjit.ad._marks import Cut, Marks
from emberjit.ad._tensors import Tensors


@functools.lru_cache(maxsize=256)
def _leaves_by_parameter(flows: Flows) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for leaf in flows.values:
        found.setdefault(re.split(r"\W", flows.paths[leaf])[0], []).append(leaf)
    return found


class CutFinder:
    """`used` has the ids of the storages that the scope's kernels have used."""

    def __init__(self, kind: str, used: Container[int]) -> None:
        self._kind, self._used = kind, used
        self.marks, self.host = Marks(kind), HostValues(self._guard_views)
        self.tensors = Tensors(self.marks)
        self._viewed = MemoryMap[Storage]()  # the arrays of floats that other libraries can reach
        self._written_tensors = MemoryMap[str]()  # with what a kernel called each
        self._guard: Guard | None = None

    def start(self) -> None:
        with _observer.suspended():
            for storage in _native.viewed_arrays():
                self.add_view(storage)
        _observer.watch_other_threads(self._see_other_thread)

    def stop(self) -> None:
        _observer.unwatch_other_threads(self._see_other_thread)
        if self._guard:
            self._guard.stop()
        self._guard, self._viewed, self._written_tensors = None, MemoryMap(), MemoryMap()
        self.host.close()

    def is_active(self) -> bool:
        """Whether a launch on our own arrays, all with derivatives, needs a look."""
        return self.host.is_active or bool(self.marks) or len(_observer.watchers) > 1

    def _varies(self, array: Any) -> bool:
        """Whether its values depend on what is being differentiated by."""
        if self.marks.find(array):
            return True
        if isinstance(array, Storage):
            return stored_derivative(array, self._kind) is not None
        if self._kind == "grad" and self.tensors.varies(array):
            return True
        return any(self._varies(x) for _, x in self._viewed.overlapping(Memory.of(array)))

    def _mark(self, array: Any, cut: Cut) -> None:
        self.marks.add(array, cut)
        if not self.marks.find(array):
            return
        if not isinstance(array, Storage):
            self.host.escape(cut.story)  # Python can read it unseen
        elif self._viewed.values and self._viewed.overlapping(Memory.of(array)):
            self._guard_views()

    def make_constant(self, value: Any) -> None:
        """The program says so, of a number or an array with no derivative."""
        if stored_derivative(value, self._kind) is not None:
            raise TypeError(
                "in Python, ti.stop_grad takes no array that has a derivative; call it in a "
                "kernel, or use the array in a @ti.ad.no_grad function"
            )
        self.host.take_back(value)
        self.host.add_constant(value)
        if _observer.is_array(value) or hasattr(value, "__dlpack__"):
            self.marks.make_constant(value)

    # ---- Launches ----

    def launch(
        self,
        kernel: Any,
        arguments: tuple[Any, ...],
        derived: HeldLaunch,
        foreign: list[int],
        run: Callable[[], Any],
    ) -> Any:
        """Runs it. `foreign` has the leaves that are other libraries' arrays of floats."""
        flows, leaves, title = derived.flows(Flows), derived.leaves(), f"kernel `{kernel.__name__}`"
        if len(_observer.watchers) > 1:
            writes = [(flows.paths[leaf], leaves[leaf], True) for leaf in flows.written]
            _observer.tell_watchers(title, writes, but=self._see_other_thread)
        given = self._of_arguments(kernel, arguments, flows) if self.host.is_active else {}
        for leaf in foreign:
            if cut := self._of_foreign(
                leaves[leaf], flows.paths[leaf], title, leaf in flows.followed
            ):
                given[leaf] = cut
        reached = self.marks.pass_through(derived, flows, given)
        if self.host.is_active and (cut := self._of_constants(kernel, arguments, derived)):
            reached = dict.fromkeys((target.leaf for target in flows.targets), cut) | reached
        result_varies = reached.pop(RESULT, None) or flows.result_is_varied
        result = run()
        for leaf, cut in reached.items():
            self._mark(leaves[leaf], cut)
        for leaf in flows.written.keys() & foreign:
            self._note_write_through_view(title, Memory.of(leaves[leaf]))
            if leaf in flows.followed:
                self.tensors.note_write(leaves[leaf])
                self._written_tensors[Memory.of(leaves[leaf])] = flows.paths[leaf]
                self._guard_views()
            elif self.host.escaped and not self.marks.find(leaves[leaf]):
                self.host.add_constant(leaves[leaf])
        if result_varies:
            return self.host.give(result, f"the result of {title}")
        if self.host.escaped:
            self.host.add_constants_in(result)
        return result

    def _of_arguments(
        self, kernel: Any, arguments: tuple[Any, ...], flows: Flows
    ) -> dict[int, Cut]:
        cuts: dict[int, Cut] = {}
        for name, argument in zip(inspect.unwrap(kernel).__code__.co_varnames, arguments):
            use = f"passes `{name}` to kernel `{kernel.__name__}`"
            if (leaves := _leaves_by_parameter(flows).get(name)) and (
                cut := self._of_value(argument, use)
            ):
                cuts |= dict.fromkeys(leaves, cut)
        return cuts

    def _of_constants(
        self, kernel: Any, arguments: tuple[Any, ...], derived: HeldLaunch
    ) -> Cut | None:
        """For the templates and the captured values, which may reach anything that it writes."""
        bound = _leaves_by_parameter(derived.flows(Flows))
        for name, argument in zip(inspect.unwrap(kernel).__code__.co_varnames, arguments):
            use = f"passes `{name}` to kernel `{kernel.__name__}`"
            is_template = name not in bound and isinstance(argument, float | tuple)
            if is_template and (cut := self.host.cut_of(argument, use)):
                return cut
        for path, value in derived.constants():
            if cut := self.host.cut_of_captured(
                value, f"kernel `{kernel.__name__}` reads `{path}`"
            ):
                return cut
        return None

    def _of_foreign(self, array: Any, path: str, title: str, is_followed: bool) -> Cut | None:
        for _, storage in self._viewed.overlapping(Memory.of(array)) if self._viewed.values else ():
            if self._varies(storage):
                return Cut(
                    f"`{path}` of {title} is a view of {name_of(storage)}, whose derivative it "
                    f"does not share{caller()}",
                    "Pass the array itself, and index it in the kernel. If the view is meant as a "
                    f"constant, call ti.stop_grad({path}) in the kernel.",
                )
        if is_followed and (
            isinstance(array, sys.modules["torch"].nn.Parameter) or not self.tensors.is_new(array)
        ):
            return None
        return self.host.cut_of(array, f"passes `{path}` to {title}")

    # ---- What Python reads and writes ----

    def read_element(self, storage: Storage, key: Any) -> Any:
        value = storage[key]
        if type(value) is float and self._varies(storage):
            return self.host.give(value, name_of(storage))
        if isinstance(value, Matrix):  # whose components are read when they are used
            self.host.is_active = True
        elif self.host.escaped:
            self.host.add_constant(value)
        return value

    def read(self, storage: Storage, copy: Any) -> None:
        if not has_floats(storage):
            return
        if copy is None:
            self.add_view(storage._whole)
        if self._varies(storage):
            self.host.escape(f"Python reads {name_of(storage)}{caller()}", copy)
        elif self.host.escaped and copy is not None:
            self.host.add_constant(copy)

    def of_write(self, storage: Storage, source: Any) -> Cut | None:
        if type(source) is int or not has_floats(storage):
            return None
        origin, derivative = (stored_derivative(x, self._kind) for x in (source, storage))
        if origin is not None and derivative is None:
            return Cut(
                f"{name_of(source)} is copied to {name_of(storage)}, which has no "
                f"`{self._kind}`{caller()}",
                f"Make that with needs_{self._kind}=True, or if its values are meant as constants, "
                "call ti.stop_grad on it.",
            )
        return self._of_operand(source, f"writes to {name_of(storage)}")

    def set(self, storage: Storage, key: Any, cut: Cut | None) -> None:
        """Python writes an element, or with `...` all of it."""
        if self.marks and (key is ... or not any(n > 1 for n in storage.shape or ())):
            self.marks.remove(storage)
        if cut:
            self._mark(storage, cut)

    def operate(self, name: str, result: Any, operands: tuple[Any, ...]) -> None:
        cuts = (self._of_operand(operand, f"passes it to `{name}`") for operand in operands)
        cut = next(filter(None, cuts), None)
        if result is None:
            if cut:
                self.host.escape(cut.story)
        elif isinstance(result, Storage):
            self.set(result, ..., cut if has_floats(result) else None)
        elif has_floats(result):
            self._note_write_through_view(f"`{name}`", Memory.of(result))
            if cut:
                self._mark(result, cut)

    def rewrite(self, title: str, storages: Sequence[Storage]) -> None:
        uses = [("", storage, True) for storage in storages]
        _observer.tell_watchers(title, uses, but=self._see_other_thread)
        for storage in filter(self._varies, storages):
            story = f"{title} changes {name_of(storage)}, and is not differentiated{caller()}"
            remedy = "If the result is meant as a constant, call it in a @ti.ad.no_grad function."
            self._mark(storage, Cut(story, remedy))

    def note_made(self, components: Any, source: Any) -> None:
        """Python has made a vector or a matrix."""
        if self.host.escaped and not self._of_value(source, ""):
            self.host.add_constant(components)

    def _of_operand(self, source: Any, use: str) -> Cut | None:
        if isinstance(source, Storage):
            return self.marks.find(source)
        if (
            _observer.is_array(source)
            and not self.marks.is_constant(source)
            and self._varies(source)
        ):
            return self.marks.find(source) or Cut(
                f"Python {use}, from a view of an array that has a derivative{caller()}",
                "Copy it in a kernel. If it is meant as a constant, pass ti.stop_grad(values).",
            )
        return self._of_value(source, use)

    def _of_value(self, value: Any, use: str) -> Cut | None:
        element = getattr(value, "_element", None) if isinstance(value, Matrix) else None
        if element is None:
            return self.host.cut_of(value, use) if self.host.is_active else None
        if not self._varies(element):
            return None
        return self.host.cut_of(self.host.give(0.0, f"an element of {name_of(element)}"), use)

    # ---- Views of our arrays, through which other libraries read and write unasked ----

    def add_view(self, storage: Storage) -> None:
        if has_floats(storage):
            self._viewed[Memory.of(storage)] = storage
            if self.host.escaped or self._varies(storage):
                self._guard_views()

    def _guard_views(self) -> None:
        """A guard slows NumPy down, so it starts only once a view could matter."""
        if (self._viewed.values or self._written_tensors.values) and not self._guard:
            self._guard = Guard(self._is_guarded, self._see_access)
            self._guard.start()

    def _is_guarded(self, memory: Memory) -> bool:
        return bool(self._viewed.overlapping(memory) or self._written_tensors.overlapping(memory))

    def _see_access(self, access: Access) -> None:
        own = (x for memory in access.read for _, x in self._viewed.overlapping(memory))
        varied = [name_of(storage) for storage in own if self._varies(storage)]
        for memory in access.read:
            varied += (f"`{path}`" for _, path in self._written_tensors.overlapping(memory))
        if varied:
            self.host.escape(f"{access.title} reads {varied[0]}{caller()}")
        for memory in access.written:
            if varied:
                self.host.forget(memory)
            self._note_write_through_view(access.title, memory)

    def _note_write_through_view(self, title: str, memory: Memory) -> None:
        for _, storage in self._viewed.overlapping(memory):
            if self.host.escaped or (id(storage) in self._used and self._varies(storage)):
                story = f"{title} writes to {name_of(storage)} through a view{caller()}"
                remedy = "Write it in a kernel, or by `x[i] = value`, `fill` or `from_numpy`."
                self._mark(storage, Cut(story, remedy))

    # ---- Other threads ----

    def _see_other_thread(self, title: str, uses: Uses) -> None:
        varied = [x for _, x, is_written in uses if not is_written and self._varies(x)]
        written = [(path, x) for path, x, is_written in uses if is_written and has_floats(x)]
        if varied and not written:
            self.host.escape(f"{title} reads {name_of(varied[0])} on another thread{caller()}")
        for path, array in written:
            is_used = not isinstance(array, Storage) or id(array._whole) in self._used
            if varied or self.host.is_active or (is_used and self._varies(array)):
                if not isinstance(array, Storage):
                    self._note_write_through_view(title, Memory.of(array))
                story = f"{title} writes {name_of(array, path)} on another thread{caller()}"
                remedy = "Derivatives follow one thread, so do that on the one that takes them."
                self.marks.add(array, Cut(story, remedy))
