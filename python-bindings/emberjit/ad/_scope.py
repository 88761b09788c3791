"""What a tape and forward mode share: observing one thread, and keeping arrays' derivatives in step
with what Python writes."""

from collections.abc import Callable, Sequence
from typing import Any

from emberjit import _native, _observer
from emberjit._native import HeldLaunch, Storage
from emberjit._ndarray import Ndarray
from emberjit._observer import Uses
from emberjit.ad import _derivatives
from emberjit.ad._cuts import CutFinder
from emberjit.ad._derivatives import stored_derivative
from emberjit.ad._flows import Flows


class Scope:
    """Observes this thread inside a `with`, once. `kind` is "grad" or "dual"."""

    def __init__(self, kind: str, clear_gradients: bool) -> None:
        self._kind, self.clear_gradients = kind, clear_gradients
        self._has_begun = False
        self._used: set[int] = set()  # the ids of whole storages
        self._cleared: set[int] = set()  # of the ndarrays whose derivatives need no more clearing
        self.cuts = CutFinder(kind, self._used)

    def _require_first_entry(self) -> None:
        if _observer.current() is not None or self._has_begun:
            raise RuntimeError(
                f"a {type(self).__name__} can be entered once, and not inside another or in a "
                "pipeline's recording"
            )
        self._has_begun = True

    def _open(self) -> None:
        self.cuts.start()
        self._outer = _native.observe(self)

    def _close(self) -> None:
        _native.observe(self._outer)
        self.cuts.stop()

    # ---- Clearing derivatives ----

    def _clear(self) -> None:
        if self.clear_gradients:
            self._cleared.update(map(id, _derivatives.clear(self._kind)))

    def _clear_once(self, array: Ndarray) -> None:
        """An ndarray that no earlier scope has used is not known until its first use."""
        if id(array) not in self._cleared:
            self._cleared.add(id(array))
            if (derivative := stored_derivative(array, self._kind)) is not None:
                _derivatives.note_use(array, self._kind)
                if self.clear_gradients:
                    derivative.fill(0)

    def _use(self, storage: Storage) -> None:
        self._used.add(id(whole := storage._whole))
        if isinstance(whole, Ndarray):
            self._clear_once(whole)

    def use_all(self, uses: Uses) -> None:
        for _, array, _ in uses:
            if isinstance(array, Storage):
                self._use(array)

    def _is_used(self, storage: Storage) -> bool:
        return id(storage._whole) in self._used

    # ---- What it is told ----

    def _follow(
        self, kernel: Any, arguments: tuple[Any, ...], derived: HeldLaunch, run: Callable[[], Any]
    ) -> Any:
        """Runs a launch, given that of its derivative, and gives its result."""
        flows, leaves, used, foreign = derived.flows(Flows), derived.leaves(), self._used, []
        for leaf in flows.arrays:
            if id(array := leaves[leaf]) not in used:
                if isinstance(array, Storage):
                    self._use(array)
                else:
                    foreign.append(leaf)
                    if leaf in flows.followed:
                        self._use_tensor(kernel, array, flows, leaf)
        if foreign or flows.loses_derivatives or self.cuts.is_active():
            return self.cuts.launch(kernel, arguments, derived, foreign, run)
        return run()

    def _use_tensor(self, kernel: Any, tensor: Any, flows: Flows, leaf: int) -> None:
        """Only on a tape has a tensor a derivative."""

    def read_element(self, storage: Storage, key: Any) -> Any:
        return self.cuts.read_element(storage, key)

    def read(self, storage: Storage, copy: Any = None) -> None:
        self.cuts.read(storage, copy)

    def note_made(self, components: Any, source: Any) -> None:
        self.cuts.note_made(components, source)

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        cut = self.cuts.of_write(storage, source)
        self._write(storage, key, source, stored_derivative(source, self._kind))
        self.cuts.set(storage, key, cut)

    def write_constant(self, storage: Storage, key: Any, source: Any) -> None:
        self._write(storage, key, source, None)
        self.cuts.set(storage, key, None)

    def operate(self, name: str, result: Any, operands: tuple[Any, ...]) -> None:
        if any(stored_derivative(operand, self._kind) is not None for operand in operands):
            raise NotImplementedError(
                f"{name}: an operand has a gradient, and only kernels are differentiated"
            )
        if isinstance(result, Storage):
            self._write(result, ..., None, None)
        self.cuts.operate(name, result, operands)

    def rewrite(self, title: str, storages: Sequence[Storage]) -> None:
        """Comes before an operation that is not differentiated changes each array in place."""
        for storage in storages:
            self._write(storage, ..., None, None)
        self.cuts.rewrite(title, storages)

    def _write(self, storage: Storage, key: Any, source: Any, origin: Storage | None) -> None:
        """Python is about to write a constant, or to copy an array whose derivative is `origin`."""
        raise NotImplementedError
