"""The observer of a recording. It sends a stage's launches, fills and copies to that stage's trace,
and describes all other work on arrays as accesses, which the bundle will not repeat. It never
disturbs the program: the first problem waits for the export."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from emberjit import _guard, _native, _observer
from emberjit._caller import caller
from emberjit._guard import Access, Guard
from emberjit._memory import Memory
from emberjit._ndarray import Array, integers
from emberjit.pipeline._errors import ExportError, Use
from emberjit.pipeline._graph import Graph
from emberjit.pipeline._outside import Outside
from emberjit.pipeline._ports import Number, Tensor, check_name
from emberjit.pipeline._program import Backend, Kernel, Program
from emberjit.pipeline._trace import Launch, Trace


def _element(storage: _native.Storage, key: Any) -> Memory:
    whole = Memory.of(storage)
    try:
        indices = () if key is None else integers(key)
    except TypeError:  # the access itself is about to raise
        return whole
    offset = sum(index * stride for index, stride in zip(indices, whole.strides_bytes))
    shape, strides = whole.shape[len(indices) :], whole.strides_bytes[len(indices) :]
    element = dataclasses.replace(
        whole, address=whole.address + offset, shape=shape, strides_bytes=strides
    )
    return element if whole.begin <= element.begin and element.end <= whole.end else whole


class Recorder(_native.RecorderBase):
    def __init__(self, name: str, save_path: Path, dry_run: bool, sample_count: int) -> None:
        self.name, self.save_path, self.dry_run = name, save_path, dry_run
        self._outside = Outside()
        self.graph = Graph(self._outside, sample_count)
        self.problem: str | None = None
        self.on_cuda = False
        self.thread = threading.get_ident()
        self.lock = threading.RLock()  # other threads report their work too
        self.guard = Guard(self._is_watched, self._note_guarded)
        self._trace: Trace | None = None
        self._stored: object = None  # what the last fill or copy was given
        self._kernels: dict[object, Kernel] = {}  # by variant
        self._modules: dict[str, dict[int, object]] = {}
        self._scratch: dict[str, dict[str, Memory]] = {}

    @contextlib.contextmanager
    def _noting(self, stage: str | None) -> Iterator[None]:
        try:
            yield
        except ExportError as error:
            where = f"in stage `{stage}`, on tick {self.graph.tick + 1}, " if stage else ""
            self.problem = self.problem or f"{where}{error}"

    # ---- Annotations ----

    def enter(self, name: str) -> Trace:
        if self._trace is None:
            self.guard.untrack_unwatched()
            self._trace = Trace(check_name(name, "stage"), self._outside, self.guard)
            self.guard.start()
            self.on_cuda = _native.device() is not None
            for owner in self._modules.get(name, {}).values():
                self._trace.add_module(owner)
            with self._noting(name):
                self.graph.begin(name)
            self._outside.begin_stage(name)
        elif self._trace.name != name:
            raise RuntimeError(
                f"stage `{name}` begins before output_tensors has ended `{self._trace.name}`, "
                f"which began at{self._trace.place}"
            )
        return self._trace

    def add_module(self, stage: str, owner: object) -> None:
        if self._trace and self._trace.name == stage:
            self._trace.add_module(owner)
        else:
            self._modules.setdefault(check_name(stage, "stage"), {})[id(owner)] = owner

    def add_scratch(self, stage: str, tensors: list[Tensor]) -> None:
        known = self._scratch.setdefault(check_name(stage, "stage"), {})
        known |= {tensor.name: tensor.memory for tensor in tensors}

    def leave(self, backend: Backend) -> None:
        trace, self._trace = self._trace, None
        assert trace
        with self._noting(trace.name):
            scratch = self._scratch.get(trace.name, {}).values()
            program = trace.close(backend, scratch, self.dry_run)
            if trace.problems:
                raise ExportError(trace.problems[0])
            if not self.problem:
                self.graph.add(program)
                self._mark(trace, program)
                self._outside.end_stage(program)
        if self.problem:  # ticks are no longer counted, so nothing else would free its arrays
            self._outside = Outside()

    def abandon(self, error: BaseException) -> None:
        trace, self._trace = self._trace, None
        if trace and not self.problem:
            self.problem = f"stage `{trace.name}` raised {error!r}{trace.place}"

    def _mark(self, trace: Trace, program: Program) -> None:
        origins, published = self._outside.origins, {port.memory for port in program.outputs}
        for region in trace.regions:
            if use := region.writer:
                story = (
                    f"stage `{trace.name}`, where {use.user} writes it as {use.array}; make it an "
                    f"output or state of that stage{use.place}"
                )
                has_changed = region.initial is None or hash(region.initial) != region.checksum
                has_changed = has_changed or any(map(origins.is_fresh, region.memories))
                for memory in region.memories:
                    origins.clear(memory)
                for memory in () if region.memories & published else region.memories:
                    if memory.owner is not None:
                        origins.hide(trace.name, memory, story, has_changed)
        untouched = {x.memory for x in program.outputs if not trace.is_written(x.memory)}
        origins.publish(
            trace.name, program.outputs, () if program.backend.model_path else untouched
        )

    def finish(self) -> None:
        with self._noting(None):
            if self._trace:
                raise ExportError(
                    f"output_tensors never ended stage `{self._trace.name}`{self._trace.place}"
                )
            if not self.problem:
                self.graph.finish(self.dry_run)
        self._kernels.clear()
        self._stored = None

    # ---- Work that is not recorded ----

    def _is_watched(self, memory: Memory) -> bool:
        if self._trace and threading.get_ident() == self.thread:
            return True  # a model's results are known only when its stage ends
        with self.lock:
            return not self.problem and self._outside.is_watched(memory)

    def _note(self, access: Access, sets_all: bool = True) -> None:
        is_on_its_thread = threading.get_ident() == self.thread
        with self.lock:
            if self._trace:
                self._trace.model_check.note(access)
                self._trace.note_unrecorded(access, is_on_its_thread, sets_all)
            elif not self.problem:
                self._outside.note_between_stages(access, sets_all)

    def _note_guarded(self, access: Access) -> None:
        if threading.get_ident() != self.thread:
            access = access._replace(title=f"{access.title} on another thread")
        self._note(access)

    def note_other_thread(self, title: str, uses: _observer.Uses) -> None:
        """It is not told whether an array that is written is read too, or what a kernel returns."""
        read = [Memory.of(array) for _, array, _ in uses]
        written = [memory for memory, (_, _, is_written) in zip(read, uses) if is_written]
        self._note(Access(f"{title} on another thread", read, written, escapes=not written))

    # ---- What the extension tells ----

    def _launch(self, launch: Launch, lower: Callable[[], Kernel], is_eager: bool) -> None:
        title = f"the operation `{launch.name}`" if is_eager else f"kernel `{launch.name}`"
        access = launch.access(title, launch.name if is_eager else "")
        if not self._trace:
            self._note(access, sets_all=is_eager)
            return
        kernel = lower()
        for memory in access.written:
            self.guard.track(memory, memory.owner)
        with self.lock:
            self._trace.model_check.note(access)
            self._trace.launch(title, kernel, launch, is_eager)

    def _assign(
        self, title: str, target: Memory, source: Memory | bytes, read: list[Memory]
    ) -> None:
        self.guard.poll()
        access = Access(title, read, [target], "fill", is_copy=isinstance(source, Memory))
        if not self._trace:
            self._note(access)
            return
        with self.lock:
            self._trace.model_check.note(access)
            self._trace.assign(title, target, source)

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        self.guard.poll()
        held, variant, described = kernel._hold(0, arguments, True)

        def lower() -> Kernel:
            if variant not in self._kernels:
                # The guard must see what the kernel's own Python reads of NumPy's arrays.
                with _observer.observed_by(None):
                    self._kernels[variant] = Kernel(held.lower(arguments))
            return self._kernels[variant]

        self._launch(Launch(*described), lower, is_eager=False)
        result = held.run()
        self.settle()
        return result

    def eager(self, captured: tuple[_native.LoweredKernel, Any]) -> None:
        self.guard.poll()
        self._launch(Launch(*captured[1]), lambda: Kernel(captured[0]), is_eager=True)

    def hold(self, owner: object) -> None:
        """An eager operation has memory of its own."""
        if self._trace:
            self._trace.kept.append(owner)

    def convert(self, array: Array) -> None:
        """An eager operation has made this from a list or a vector."""
        self._note(Access("a conversion", [], [Memory.of(array)], "fill"))

    def create(self, storage: _native.Storage) -> None:
        if self._trace and (memory := Memory.of(storage)).size_bytes:
            self._assign("a new array", memory, bytes(memory.dtype.itemsize), [])
            self.settle()

    def fill(self, storage: _native.Storage, element: bytes) -> None:
        read = _guard.memories_in(self._stored)
        if self._trace:
            with self.lock:
                self._trace.freeze(Use("a fill", "the value", caller()), self._stored, read)
        self._assign("a fill", Memory.of(storage), element, read)

    def copy(self, array: Any, given: Any) -> None:
        target, source = Memory.of(array), Memory.of(given)
        is_foreign = not isinstance(given, _native.Storage)
        if self._trace and is_foreign and not self._trace.regions.find(source):
            self._trace.refuse(
                f"Python writes {self._trace.name_of(target)}, from an array that is not an "
                f"input; do that before the stage{caller()}"
            )
        self._assign("a copy", target, source, [source])

    def follows(self, source: Any) -> bool:
        """Whether a copy that converts this must be a launch, so that it is a step of a stage."""
        if not self._trace:
            return False
        found = map(self._trace.regions.find, _guard.memories_in(source))
        return isinstance(source, _native.Storage) or any(found)

    def settle(self) -> None:
        """What was last told of has run."""
        if self._trace:
            self._trace.regions.settle()

    def read(self, storage: _native.Storage, target: Any = None) -> None:
        """The host gets a view of its values, which the guard will watch, or a copy in `target`."""
        memory = Memory.of(storage)
        if self._trace:
            name = self._trace.name_of(memory)
            self._trace.refuse(f"Python reads {name}; do that after the last stage{caller()}")
        if target is not None:
            self._note(Access("`to_numpy`", [memory], [Memory.of(target)], is_copy=True))

    def read_element(self, storage: _native.Storage, key: Any) -> Any:
        element = storage[key]
        self.read(storage)
        self._note(Access("an index", [_element(storage, key)], [], escapes=True))
        return element

    def write(self, storage: _native.Storage, key: Any, source: Any) -> None:
        if key is Ellipsis:  # `fill` or `copy` comes next
            self._stored = source
            return
        if self._trace:
            name = self._trace.name_of(Memory.of(storage))
            self._trace.refuse(f"Python writes to {name}; do that in a kernel{caller()}")
        self._note(Access("an assignment", _guard.memories_in(source), [_element(storage, key)]))

    def compute(self, number: Number) -> None:
        with _observer.suspended():
            cell = Memory.of(number.cell)
            if self._trace and self._trace.regions.find(cell):
                self._trace.refuse(
                    f"Python computes with the input `{number.port}`; do that in a kernel{caller()}"
                )
            self._note(Access("arithmetic", [cell], [], escapes=True))


_active: Recorder | None = None
_finished: Recorder | None = None


def current() -> Recorder | None:
    """This thread's."""
    return _active if _active and _active.thread == threading.get_ident() else None


@contextlib.contextmanager
def annotating(recorder: Recorder) -> Iterator[None]:
    """Hides an annotation's own work, and holds off other threads' reports."""
    with _observer.suspended(), recorder.lock:
        recorder.guard.poll()
        yield


def start(name: str, save_path: Path, dry_run: bool, sample_count: int) -> None:
    global _active, _finished
    if _active:
        raise RuntimeError(f"`{_active.name}` is being recorded; call stop() first")
    with _observer.suspended() as observer:
        if observer is not None:
            raise RuntimeError("a recording cannot start inside a tape")
    _active, _finished = Recorder(name, save_path, dry_run, sample_count), None
    _native.observe(_active)
    _observer.watch_other_threads(_active.note_other_thread)
    _active.guard.start()


def stop() -> None:
    global _active, _finished
    if not (recorder := current()):
        raise RuntimeError("this thread is not recording; call start() first")
    recorder.guard.poll()
    recorder.guard.stop()
    _observer.unwatch_other_threads(recorder.note_other_thread)
    _native.observe(None)
    _active = None
    recorder.finish()
    _finished = recorder


def finished() -> Recorder:
    if not _finished:
        raise RuntimeError("there is no finished recording; call start() and then stop() first")
    return _finished
