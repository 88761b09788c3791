"""The observer of a recording. It sends what happens in a stage to that stage's trace, and follows
arrays between stages. It never disturbs the program: the first problem waits for the export."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from emberjit import _native, _observer
from emberjit._memory import Memory
from emberjit.pipeline._errors import ExportError, caller
from emberjit.pipeline._graph import Graph
from emberjit.pipeline._ports import Number, Tensor, check_name
from emberjit.pipeline._program import Backend, Kernel, Program
from emberjit.pipeline._trace import Launch, Trace


class Recorder(_native.RecorderBase):
    def __init__(self, name: str, save_path: Path, dry_run: bool, sample_count: int) -> None:
        self.name, self.save_path, self.dry_run = name, save_path, dry_run
        self.graph = Graph(sample_count)
        self.problem: str | None = None
        self.on_cuda = False
        self.thread = threading.get_ident()
        self._trace: Trace | None = None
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
            self._trace = Trace(check_name(name, "stage"))
            self.on_cuda = _native.device() is not None
            for owner in self._modules.get(name, {}).values():
                self._trace.add_module(owner)
            with self._noting(name):
                self.graph.begin(name)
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
            program = trace.close(backend, scratch, self.dry_run or bool(backend.model_path))
            if trace.problems:
                raise ExportError(trace.problems[0])
            if not self.problem:
                self.graph.add(program)
                self._mark(trace, program)

    def abandon(self, error: BaseException) -> None:
        trace, self._trace = self._trace, None
        if trace and not self.problem:
            self.problem = f"stage `{trace.name}` raised {error!r}{trace.place}"

    def _mark(self, trace: Trace, program: Program) -> None:
        origins, published = self.graph.origins, {port.memory for port in program.outputs}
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
                self.graph.finish(checks_numbers=not self.dry_run)
        self._kernels.clear()

    # ---- What the extension tells ----

    def _between_stages(self, title: str, launch: Launch) -> None:
        arrays = [(x, x.content) for x in launch.leaves.values() if isinstance(x.content, Memory)]
        read = [memory for leaf, memory in arrays if leaf.is_read]
        written = [memory for leaf, memory in arrays if leaf.is_written]
        story = f"{title}, which uses an earlier stage's results but is in no stage{caller()}"
        self.graph.origins.compute(read, written, story)

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held, variant, described = kernel._hold(0, arguments, True)
        launch = Launch(*described)
        title = f"kernel `{launch.name}`"
        if not self._trace:
            self._between_stages(title, launch)
            return held.run()
        if variant not in self._kernels:
            self._kernels[variant] = Kernel(held.lower(arguments))
        self._trace.launch(title, self._kernels[variant], launch, is_eager=False)
        result = held.run()
        self.settle()
        return result

    def eager(self, captured: tuple[_native.LoweredKernel, Any]) -> None:
        lowered, launch = captured[0], Launch(*captured[1])
        title = f"the operation `{launch.name}`"
        if self._trace:
            self._trace.launch(title, Kernel(lowered), launch, is_eager=True)
        else:
            self._between_stages(title, launch)

    def hold(self, owner: object) -> None:
        """An eager operation has memory of its own."""
        if self._trace:
            self._trace.kept.append(owner)

    def create(self, storage: _native.Storage) -> None:
        if self._trace and (memory := Memory.of(storage)).size_bytes:
            self._trace.assign("a new array", memory, bytes(memory.dtype.itemsize))
            self.settle()

    def fill(self, storage: _native.Storage, element: bytes) -> None:
        if self._trace:
            self._trace.assign("a fill", Memory.of(storage), element)
        else:
            self.graph.origins.clear(Memory.of(storage))

    def copy(self, array: Any, given: Any) -> None:
        target, source = Memory.of(array), Memory.of(given)
        if not self._trace:
            self.graph.origins.copy(target, source)
            return
        if not isinstance(given, _native.Storage) and not self._trace.regions.find(source):
            self._trace.refuse(
                f"Python writes {self._trace.name_of(target)}, from an array that is not an "
                f"input; do that before the stage{caller()}"
            )
        self._trace.assign("a copy", target, source)

    def follows(self, source: Any) -> bool:
        """Whether a copy that converts this must be a launch, since NumPy's would lose track."""
        try:
            memory = Memory.of(source)
        except TypeError:
            return False
        if self._trace:
            return isinstance(source, _native.Storage) or bool(self._trace.regions.find(memory))
        return self.graph.origins.is_fresh(memory)

    def settle(self) -> None:
        """What was last told of has run."""
        if self._trace:
            self._trace.regions.settle()

    def read(self, storage: _native.Storage, target: Any = None) -> None:
        """The host gets some of its values, or a view of them, or all of them in `target`."""
        if self._trace:
            name = self._trace.name_of(Memory.of(storage))
            self._trace.refuse(f"Python reads {name}; do that after the stage{caller()}")
        elif target is not None:
            self.graph.origins.copy(Memory.of(target), Memory.of(storage))

    def read_element(self, storage: _native.Storage, key: Any) -> Any:
        element = storage[key]
        self.read(storage)
        return element

    def write(self, storage: _native.Storage, key: Any, source: Any) -> None:
        if key is Ellipsis:  # which is a fill or a copy
            return
        memory = Memory.of(storage)
        if self._trace:
            name = self._trace.name_of(memory)
            self._trace.refuse(f"Python writes to {name}; do that in a kernel{caller()}")
        else:
            story = f"Python, which writes to an earlier stage's results in no stage{caller()}"
            self.graph.origins.compute([memory], [memory], story)

    def leave_to_numpy(self, operands: tuple[Any, ...]) -> None:
        """One of the language's functions is about to run on the host."""
        for array in operands:
            if self._trace and isinstance(array, np.ndarray) and self.follows(array):
                self._trace.refuse(
                    f"NumPy computes with {self._trace.name_of(Memory.of(array))}; do that in a "
                    f"kernel, or on an ndarray{caller()}"
                )

    def compute(self, number: Number) -> None:
        if self._trace and self._trace.regions.find(Memory.of(number.cell)):
            self._trace.refuse(
                f"Python computes with the input `{number.port}`; do that in a kernel{caller()}"
            )


_active: Recorder | None = None
_finished: Recorder | None = None


def current() -> Recorder | None:
    """This thread's."""
    return _active if _active and _active.thread == threading.get_ident() else None


def start(name: str, save_path: Path, dry_run: bool, sample_count: int) -> None:
    global _active, _finished
    if _active:
        raise RuntimeError(f"`{_active.name}` is being recorded; call stop() first")
    with _observer.suspended() as observer:
        if observer is not None:
            raise RuntimeError("a recording cannot start inside a tape")
    _active, _finished = Recorder(name, save_path, dry_run, sample_count), None
    _native.observe(_active)


def stop() -> None:
    global _active, _finished
    if not (recorder := current()):
        raise RuntimeError("this thread is not recording; call start() first")
    _native.observe(None)
    _active = None
    recorder.finish()
    _finished = recorder


def finished() -> Recorder:
    if not _finished:
        raise RuntimeError("there is no finished recording; call start() and then stop() first")
    return _finished
