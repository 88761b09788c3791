"""Tapes: recording launches, and running their gradients in reverse."""

import copy
import functools
import threading
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np

from emberjit import _autograd, _native, _observer
from emberjit._errors import ArgumentError, KernelAssertionError, KernelIndexError
from emberjit._memory import Memory
from emberjit._native import HeldLaunch, Storage
from emberjit._ndarray import Array, Ndarray, ndarray, read, unwrapped, write
from emberjit._observer import Uses
from emberjit.ad._constant import Unfollowed
from emberjit.ad._cuts import CutFinder
from emberjit.ad._derivatives import derivative_of, fill, stored, stored_derivative
from emberjit.ad._differences import FiniteDifferences
from emberjit.ad._flows import Flows
from emberjit.ad._marks import Cut
from emberjit.ad._replaced import Replaced
from emberjit.ad._scope import Scope

LEDGER_ROWS = 256  # launches that one allocation serves


class _Step(NamedTuple):
    """Something that a tape saw."""

    name: str
    uses: Callable[[], Uses]
    reverse: Callable[[], object]


def _add_to(gradient: Storage, values: Array) -> None:
    total = read(gradient)
    total += values.reshape(total.shape)
    write(gradient, total)


def _move_gradient(target: Storage, source: Storage) -> None:
    """The adjoint of a copy."""
    moved = read(target)
    target.fill(0)
    _add_to(source, moved)


class _SetAside:
    """The gradients of values that were set as constants, such as an initial state. They must not
    pass to what was there before, so they are taken out, and put back when the tape is done."""

    def __init__(self) -> None:
        self._arrays: dict[Memory, tuple[Storage, Array]] = {}
        self._elements: list[tuple[Storage, Any, Any]] = []

    def take(self, gradients: Sequence[Storage], zero: Callable[[], object]) -> None:
        """Takes what `zero` removes from them."""
        before = [read(gradient) for gradient in gradients]
        zero()
        for gradient, values in zip(gradients, before, strict=True):
            taken, memory = np.where(read(gradient) == 0, values, 0), Memory.of(gradient)
            known = self._arrays.get(memory)
            self._arrays[memory] = gradient, taken + known[1] if known else taken

    def take_element(self, gradient: Storage, key: Any) -> None:
        self._elements.append((gradient, key, +gradient[key]))
        gradient[key] = 0

    def put_back(self) -> None:
        for gradient, values in self._arrays.values():
            _add_to(gradient, values)
        for gradient, key, value in self._elements:
            gradient[key] += value


class Tape(Scope):
    """Records the kernels that run inside it, and at its end runs their gradients in reverse.

    `loss` has one element, and is zeroed at the start. With none, set the outputs' gradients
    yourself and call `grad()`. `clear_gradients` first zeroes the gradient of every field, and of
    each ndarray that this tape or an earlier one uses. `validation` raises if a value that a
    gradient needs has been overwritten, or if a derivative is lost on its way to the loss.
    `grad_check` lists arrays whose gradients are compared with finite differences.
    """

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = True,
        grad_check: Sequence[Any] | None = None,
    ) -> None:
        super().__init__("grad", clear_gradients)
        loss, grad_check = unwrapped(loss), [unwrapped(x) for x in grad_check or ()]
        self.loss, self.validation = loss, validation
        if grad_check and loss is None:
            raise ArgumentError("grad_check needs a loss")
        self._differences = FiniteDifferences(loss, grad_check) if grad_check else None
        self._steps: list[_Step] = []
        self._aside = _SetAside()
        self._set_by_kernels: set[int] = (
            set()
        )  # the ids of arrays that no_grad kernels have written
        self._ledger: Ndarray | None = None
        self._launches = 0
        self._is_spent = False

    def __enter__(self) -> Self:
        self._require_first_entry()
        if self.loss is not None:
            if derivative_of(self.loss, "grad") is None:
                raise ArgumentError(
                    "the loss has no gradient: make it with needs_grad=True, or a tensor with "
                    "requires_grad=True"
                )
            if any(n != 1 for n in self.loss.shape) or getattr(self.loss, "n", 1) != 1:
                raise ArgumentError(f"the loss must be one number, but it is {self.loss!r}")
            with _observer.suspended():
                fill(self.loss, 0)
        self._clear()
        self._open()
        _autograd.taping_threads.add(threading.get_ident())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        _autograd.taping_threads.discard(threading.get_ident())
        self._close()
        if kind is None and self.loss is not None:
            self.grad()

    # ---- Recording ----

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        # Both are bound now, so the gradient has the captured values and arrays that this run has.
        if self.validation:
            row = self._launches % LEDGER_ROWS
            if not row:
                self._ledger = ndarray(_native.u32, (LEDGER_ROWS, _native.LEDGER_COLUMNS))
            self._launches += 1
            extended = *arguments, self._ledger, row
            forward = kernel._hold(_native.CHECKED_PRIMAL, extended)
            reverse = kernel._hold(_native.CHECKED_REVERSE, extended)
        else:
            forward, reverse = kernel._hold(0, arguments), kernel._hold(_native.REVERSE, arguments)
        if self._differences:
            self._differences.add(forward.run, forward.arrays())
        result = self._follow(kernel, arguments, reverse, forward.run)
        self._steps.append(_Step(kernel.__name__, forward.arrays, reverse.run))
        return result

    def _use_tensor(self, kernel: Any, tensor: Any, flows: Flows, leaf: int) -> None:
        if leaf in flows.written and self.clear_gradients:
            fill(tensor.grad, 0)  # it holds the last tape's
        what = f"`{flows.paths[leaf]}` of kernel `{kernel.__name__}`"
        if hand_over := self.cuts.tensors.use(tensor, what):
            self._steps.append(_Step("PyTorch", tuple, hand_over))

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        if self._differences:
            raise RuntimeError("grad_check cannot repeat a write from Python; do it in a kernel")
        super().write(storage, key, source)

    def _write(self, storage: Storage, key: Any, source: Any, origin: Storage | None) -> None:
        self._add_write(storage, self._reverse_of_write(storage, key, source, origin))

    def _add_write(self, storage: Storage, reverse: Callable[[], object]) -> None:
        self._steps.append(_Step("Python code", lambda: [("", storage._whole, True)], reverse))

    def _reverse_of_write(
        self, storage: Storage, key: Any, source: Any, origin: Storage | None
    ) -> Callable[[], object]:
        if (gradient := stored_derivative(storage, "grad")) is None:
            return tuple
        if origin is not None:
            self._use(storage)
            self._use(source)
            return functools.partial(_move_gradient, gradient, origin)
        if not self._is_used(storage):
            return tuple  # no earlier step could get its gradient
        if key is not ...:
            return functools.partial(self._aside.take_element, gradient, copy.deepcopy(key))
        zero = functools.partial(gradient.fill, 0)
        is_cleared = isinstance(source, int | float) and source == 0
        return zero if is_cleared else functools.partial(self._aside.take, [gradient], zero)

    def replace(
        self, function: Replaced, run: functools.partial[Any], reverse: Callable[[], Any]
    ) -> Any:
        if function.grad is None:
            raise RuntimeError(f"{function.__name__} needs a gradient: give it one with grad_for")
        if self._differences:
            self._differences.add(run, ())
        given = (
            self.cuts.host.cut_of(
                [*run.args, *run.keywords.values()], f"passes it to {function.__name__}"
            )
            if self.cuts.host.is_active
            else None
        )
        result = (_Constant(self) if function.is_constant else _ByHand(self, given)).run(run)
        self._steps.append(_Step(function.__name__, tuple, reverse))
        return result

    def _run_unfollowed(self, name: str, held: HeldLaunch, reverse: Callable[[], object]) -> Any:
        if self._differences:
            self._differences.remember(held.arrays())
        self.use_all(held.arrays())
        self._steps.append(_Step(name, held.arrays, reverse))
        result = held.run()
        for leaf in held.leaves():
            self.cuts.tensors.note_unfollowed_write(leaf)
        return result

    def _cut_by(self, kernel: Any, arguments: tuple[Any, ...], uses: Uses) -> Callable[[], object]:
        """What zeroes the gradients of the elements that a no_grad kernel assigns."""
        written = [array for _, array, is_written in uses if is_written]
        own = [x for x in written if stored_derivative(x, "grad") is not None]
        first = [x for x in own if id(x._whole) not in self._set_by_kernels]
        self._set_by_kernels.update(id(x._whole) for x in own)
        if not any(map(self._is_used, own)) and all(isinstance(x, Storage) for x in written):
            return tuple  # no earlier step could get their gradients
        zero = kernel._hold(_native.CUT_REVERSE, arguments).run
        gradients: list[Any] = [stored_derivative(x, "grad") for x in first]
        return functools.partial(self._aside.take, gradients, zero)

    # ---- Running backwards ----

    def grad(self) -> None:
        """Runs the gradients. A tape with a loss does so itself."""
        if not self._has_begun or self._is_spent:
            raise RuntimeError("a tape gives its gradients once, after it has been entered")
        self._is_spent = True
        steps, self._steps = self._steps, []
        with _observer.suspended():
            if self.validation and self.cuts.marks:
                self._refuse_lost_derivatives()
            if self.loss is not None:
                fill(derivative_of(self.loss, "grad"), 1)
            for number in reversed(range(len(steps))):
                try:
                    steps[number].reverse()
                except (KernelAssertionError, KernelIndexError) as error:
                    _name_writers(error, steps[number:])
                    raise
            self._aside.put_back()
            if self._differences:
                self._differences.check()
        self._aside, self.cuts = _SetAside(), CutFinder("grad", ())

    def _refuse_lost_derivatives(self) -> None:
        """They matter in the loss, and in an output whose gradient the program has set."""
        if self.loss is not None and (cut := self.cuts.marks.find(stored(self.loss))):
            raise cut.error()
        for array, cut in self.cuts.marks:
            gradient = stored_derivative(array, "grad")
            if gradient is None:
                gradient = self.cuts.tensors.gradient_over(array)
            if gradient is not None and Memory.of(gradient).values().any():
                raise cut.error()


class _Constant(Unfollowed):
    """Inside a `no_grad` function."""

    scope: Tape

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held = kernel._hold(0, arguments)
        reverse = self.scope._cut_by(kernel, arguments, held.arrays())
        return self.scope._run_unfollowed(kernel.__name__, held, reverse)

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        if self.scope._differences:
            self.scope._differences.remember([("", storage, True)])
        super().write(storage, key, source)


class _ByHand(Unfollowed):
    """Inside a `grad_replaced` function. Its gradient cannot mend a cut that came before it."""

    scope: Tape

    def __init__(self, scope: Tape, given: Cut | None) -> None:
        super().__init__(scope)
        self._given = given  # that of its arguments

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held, marks = kernel._hold(0, arguments), self.scope.cuts.marks
        uses = held.arrays() if marks or self._given else []
        if cut := next(filter(None, (marks.find(array) for _, array, _ in uses)), self._given):
            for _, array, is_written in uses:
                if is_written and stored_derivative(array, "grad") is not None:
                    marks.add(array, cut)
        return self.scope._run_unfollowed(kernel.__name__, held, tuple)

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        self.scope.use_all([("", storage, True)])
        self.scope._add_write(storage, tuple)


def _name_writers(error: Exception, steps: Sequence[_Step]) -> None:
    """Adds which steps, from the one that failed on, wrote the arrays that the error names. Any of
    its arrays may have spoilt an index."""
    for path, array, is_written in steps[0].uses():
        if f"`{path}`" in str(error) or (isinstance(error, IndexError) and not is_written):
            names = (s.name for s in steps if any(a is array and w for _, a, w in s.uses()))
            if writers := ", ".join(dict.fromkeys(names)):
                error.add_note(f"From that launch on, `{path}` was written by {writers}.")
    if not isinstance(error, IndexError):
        error.add_note(
            "Give each step's values a place of their own. Tape(validation=False) would take the "
            "gradient at the new values."
        )
