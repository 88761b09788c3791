"""Automatic differentiation: tapes, forward mode, and gradients written by hand."""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from types import MethodType, TracebackType
from typing import Any, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from emberjit import _field, _native, _observer
from emberjit._autograd import gradient_of, gradients_of_results, set_to_zero, torch_function
from emberjit._errors import ArgumentError, KernelAssertionError, KernelIndexError
from emberjit._native import Storage, stop_grad
from emberjit._ndarray import Ndarray, ndarray, read, write

__all__ = [
    "FwdMode", "Tape", "clear_all_gradients", "grad_for", "grad_replaced", "no_grad", "stop_grad",
    "torch_function",
]  # fmt: skip

LEDGER_ROWS = 256  # launches that one allocation serves
CHECKED_ELEMENTS = 64  # of each array, at most, by `grad_check`


def _placed(kind: str) -> Iterator[tuple[Any, Any]]:
    """Each field that has this derivative, with it."""
    for field in list(_field.primals):
        if field._is_live() and field._derivatives[kind]._is_live():
            yield field, field._derivatives[kind]


def _clear(kind: str) -> None:
    with _observer.suspended():
        for _, derivative in _placed(kind):
            derivative._fill(0)


def clear_all_gradients() -> None:
    """Sets the `grad` of every field to zero."""
    _clear("grad")


def _derivative(array: Any, kind: str) -> Any:
    """That of a field, an ndarray or a tensor, or None."""
    if isinstance(array, _field.DenseField):
        found = getattr(array, kind)
        return found if found is not None and found._is_live() else None
    if isinstance(array, Storage):
        return getattr(array, kind, None)
    return gradient_of(array) if kind == "grad" else None


def _extent(storage: Storage) -> tuple[int, int]:
    """The address of its first component, and the bytes of them all."""
    shape, dtype = storage._form()
    return storage._export()[0], math.prod(shape) * dtype.itemsize


def _holds(whole: Storage, part: Storage) -> bool:
    """Whether `part` is the same array, or one component of each of its elements."""
    (start, size), (at, part_size) = _extent(whole), _extent(part)
    return at == start if size == part_size else size > part_size and 0 <= at - start < size


def _owner(storage: Any, kind: str) -> Any:
    """The ndarray or field whose memory this is, if that has a derivative; else None."""
    if isinstance(storage, Ndarray):
        return storage if _derivative(storage, kind) is not None else None
    if not isinstance(storage, Storage):
        return None
    for field, _ in _placed(kind):
        if _extent(field._storage) == _extent(storage):
            return field
        if isinstance(field, _field.MatrixField) and _holds(_stored(field), storage):
            parts = (field.get_scalar_field(*at) for at in np.ndindex(field.n, field.m))
            return next((x for x in parts if _extent(_stored(x)) == _extent(storage)), None)
    return None


def _fill(array: Any, value: float) -> None:
    if isinstance(array, Storage | _field.DenseField):
        array.fill(value)
    else:
        array.detach().fill_(value)


def _stored(array: Any) -> Any:
    return array._storage if isinstance(array, _field.Field) else array


def _set_zero(derivative: Any, key: Any) -> None:
    if key is ...:
        derivative.fill(0)
    else:
        _stored(derivative)[key] = 0


def _move_gradient(target: Any, source: Any) -> None:
    """The adjoint of a copy."""
    moved = read(target._memory())
    target.fill(0)
    total = read(source._memory())
    write(source._memory(), total + moved.reshape(total.shape))


class _Step(NamedTuple):
    """Something that a tape saw."""

    name: str
    arrays: Sequence[tuple[str, Any, bool]]  # each one's path, storage and whether it was written
    reverse: Callable[[], object]


class _Arrays:
    """A set of storages, in which a field and its components stand for each other. It keeps no
    ndarray alive, since a program may make one on every step."""

    def __init__(self) -> None:
        self._ndarrays: WeakSet[Ndarray] = WeakSet()
        self._fields: set[Storage] = set()

    def add(self, array: Any) -> None:
        if isinstance(array, Ndarray):
            self._ndarrays.add(array)
        elif isinstance(array, Storage):
            self._fields.add(array)

    def __contains__(self, storage: Storage) -> bool:
        if isinstance(storage, Ndarray):
            return storage in self._ndarrays
        live = (x for x in self._fields if x.shape is not None)
        return storage in self._fields or any(
            _holds(x, storage) or _holds(storage, x) for x in live
        )


def _is_reset(old: Any, new: Any) -> bool:
    """Whether an element is plainly being cleared. A float 0 may have been computed from a 0."""
    return not np.any(np.asarray(new)) and (isinstance(new, int | None) or bool(np.any(old)))


class _Scope:
    """Observes this thread inside a `with`, once. `kind` is "grad" or "dual"."""

    def __init__(self, kind: str, losses: Sequence[Any], clear_gradients: bool) -> None:
        self._kind, self._losses, self.clear_gradients = kind, losses, clear_gradients
        self._used, self._results = _Arrays(), _Arrays()  # the second were written
        self._has_begun = False
        self._has_read_result = False  # Python has, since the last launch

    def _note(self, arrays: Sequence[tuple[str, Any, bool]], seeded: Any = None) -> None:
        """There is no list of all ndarrays, so a derivative of one is cleared at its first use."""
        self._has_read_result = False
        for _, array, is_written in arrays:
            is_new = isinstance(array, Ndarray) and array not in self._used
            if is_new and self.clear_gradients and array is not seeded:
                if (derivative := _derivative(array, self._kind)) is not None:
                    derivative.fill(0)
            self._used.add(array)
            if is_written:
                self._results.add(array)

    def read_element(self, storage: Storage, key: Any) -> Any:
        if not self._has_read_result and storage in self._results:
            self._has_read_result = _owner(storage, self._kind) is not None
        return storage[key]

    def read(self, storage: Storage, copy: Any = None) -> None:
        pass

    def operate(self, name: str, result: Any, operands: tuple[Any, ...]) -> None:
        if any(_owner(x, kind) is not None for x in operands for kind in ("grad", "dual")):
            raise NotImplementedError(
                f"{name}: an operand has a gradient, and only kernels are differentiated"
            )
        if isinstance(result, Storage):
            self.write(result, ..., None)  # type: ignore[attr-defined]

    def _ends_derivative(self, target: Any, key: Any, value: Any) -> bool:
        """Whether a write from Python does. An input that is being set keeps its own."""
        if key is ...:
            return _stored(target) in self._used
        is_result = _stored(target) in self._results
        matters = is_result or any(target is loss for loss in self._losses)
        if matters and self._has_read_result and not _is_reset(_stored(target)[key], value):
            raise RuntimeError(
                "Python reads a result and then writes an element, which cannot be differentiated; "
                "do that in a kernel, or write a constant in a ti.ad.no_grad function"
            )
        return is_result

    def _begin(self) -> None:
        with _observer.suspended() as outer:
            if outer is not None or self._has_begun:
                raise RuntimeError(
                    f"a {type(self).__name__} can be entered once, and not inside another or in "
                    "a pipeline's recording"
                )
        self._has_begun = True


class Tape(_Scope):
    """Records the kernels that run inside it, and at its end runs their gradients in reverse.

    `loss` has one element, and is zeroed at the start. With none, set the outputs' gradients
    yourself and call `grad()`. `clear_gradients` first zeroes the gradient of every field, and of
    each ndarray that is used. `validation` raises if a value that a gradient needs has been
    overwritten. `grad_check` lists arrays whose gradients are compared with finite differences.
    """

    def __init__(
        self,
        loss: Any = None,
        clear_gradients: bool = True,
        validation: bool = True,
        grad_check: Sequence[Any] | None = None,
    ) -> None:
        super().__init__("grad", [loss], clear_gradients)
        self.loss, self.validation = loss, validation
        self._checked = list(grad_check or ())
        if self._checked and loss is None:
            raise ArgumentError("grad_check needs a loss")
        self._steps: list[_Step] = []
        self._ledger: Ndarray | None = None
        self._is_spent = False
        self._replays: list[Callable[[], object]] = []  # these two for `grad_check`
        self._originals: dict[int, tuple[Storage, Any]] = {}
        self._launches = 0

    def __enter__(self) -> Self:
        self._begin()
        if self.loss is not None:
            seed = _derivative(self.loss, "grad")
            if seed is None:
                raise ArgumentError(
                    "the loss has no gradient: make it with needs_grad=True, or a tensor with "
                    "requires_grad=True"
                )
            if np.prod(self.loss.shape) != 1 or getattr(self.loss, "n", 1) != 1:
                raise ArgumentError(f"the loss must be one number, but it is {self.loss!r}")
            _fill(self.loss, 0)
        if self.clear_gradients:
            clear_all_gradients()
        _native.observe(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        _native.observe(None)
        if kind is None and self.loss is not None:
            self.grad()

    def _add(self, step: _Step) -> None:
        self._steps.append(step)
        self._note(step.arrays)

    def _remember(self, arrays: Sequence[tuple[str, Any, bool]]) -> None:
        for _, array, _ in arrays:
            if isinstance(array, Storage) and id(array) not in self._originals:
                self._originals[id(array)] = array, read(array)

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        # Both are bound now, so the gradient has the captured values and arrays that this run has.
        modes, extended = (0, _native.REVERSE), arguments
        if self.validation:
            row = self._launches % LEDGER_ROWS
            if not row:
                self._ledger = ndarray(_native.u32, (LEDGER_ROWS, _native.LEDGER_COLUMNS))
            self._launches += 1
            modes = _native.CHECKED_PRIMAL, _native.CHECKED_REVERSE
            extended += self._ledger, row
        forward, reverse = kernel._hold(modes[0], extended), kernel._hold(modes[1], extended)
        arrays = forward.arrays()
        if self._checked:
            self._remember(arrays)
            self._replays.append(forward.run)
        if self.clear_gradients:
            for gradient in gradients_of_results(arrays, reverse, are_ours=False):
                set_to_zero(gradient)  # a tensor's holds the last tape's
        result = forward.run()
        self._add(_Step(kernel.__name__, arrays, reverse.run))
        return result

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        if self._checked:
            raise RuntimeError("grad_check cannot repeat a write from Python; do it in a kernel")
        target = _owner(storage, "grad")
        origin = None if target is None else _owner(source, "grad")
        arrays = [("", storage if target is None else _stored(target), True)]
        reverse: Callable[[], object] = tuple
        if origin is not None:
            arrays.append(("", _stored(origin), False))
            reverse = functools.partial(_move_gradient, target.grad, origin.grad)
        elif target is not None and self._ends_derivative(target, key, source):
            reverse = functools.partial(_set_zero, target.grad, copy.deepcopy(key))
        else:  # an input is being set, and keeps its gradient
            self._steps.append(_Step("Python code", arrays, reverse))
            return
        self._add(_Step("Python code", arrays, reverse))

    def replace(self, function: "_Replaced", *arguments: Any, **keywords: Any) -> Any:
        if function.grad is None:
            raise RuntimeError(f"{function.__name__} needs a gradient: give it one with grad_for")
        if self._checked:
            self._replays.append(functools.partial(function.run, *arguments, **keywords))
        # What it writes is noted, but not differentiated.
        _native.observe(_Bystander(self, is_constant=function.grad is _nothing))
        try:
            result = function.run(*arguments, **keywords)
        finally:
            _native.observe(None)
        reverse = functools.partial(function.grad, *arguments, **keywords)
        self._steps.append(_Step(function.__name__, (), reverse))
        return result

    def grad(self) -> None:
        """Runs the gradients. A tape with a loss does so itself."""
        if not self._has_begun or self._is_spent:
            raise RuntimeError("a tape gives its gradients once, after it has been entered")
        self._is_spent = True
        steps, self._steps, self._used, self._results = self._steps, [], _Arrays(), _Arrays()
        with _observer.suspended():
            if self.loss is not None:
                _fill(_derivative(self.loss, "grad"), 1)
            for number in reversed(range(len(steps))):
                try:
                    steps[number].reverse()
                except (KernelAssertionError, KernelIndexError) as error:
                    _name_writers(error, steps[number:])
                    raise
            for array in self._checked:
                self._check(array)

    def _loss_with(self, memory: Storage | None, values: Any) -> float:
        for storage, original in self._originals.values():
            write(storage, original)
        if memory is not None:
            write(memory, values)
        for replay in self._replays:
            replay()
        return float(self.loss.to_numpy().item())

    def _check(self, array: Any) -> None:
        memory = _stored(array)
        start = self._originals.get(id(memory), (memory, read(memory)))[1]
        found = read(_stored(array.grad)).ravel()
        step = float(np.finfo(start.dtype).eps) ** (1 / 3)
        count = min(start.size, CHECKED_ELEMENTS)
        for index in np.linspace(0, start.size - 1, count, dtype=int):
            nudge = np.zeros_like(start)
            nudge.flat[index] = width = step * max(1, abs(start.flat[index]))
            above, below = (self._loss_with(memory, np.asarray(start + n)) for n in (nudge, -nudge))
            expected = (above - below) / (2 * width)
            self._loss_with(None, None)
            if not np.isclose(found[index], expected, 100 * step, step * max(1, abs(above))):
                raise KernelAssertionError(
                    f"component {index} of the gradient of {array!r} is {found[index]}, but finite "
                    f"differences give {expected}"
                )


class _Bystander:
    """Tells a tape which arrays are used by code whose gradient is written by hand."""

    def __init__(self, tape: Tape, is_constant: bool) -> None:
        self._tape, self._is_constant = tape, is_constant

    def read_element(self, storage: Storage, key: Any) -> Any:
        return storage[key]

    read, operate = _Scope.read, _Scope.operate

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held = kernel._hold(0, arguments)
        if self._tape._checked:
            self._tape._remember(held.arrays())
        self._tape._add(_Step(kernel.__name__, held.arrays(), tuple))
        return held.run()

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        if self._is_constant and not self._tape._checked:
            self._tape.write(storage, key, None)
        else:
            self._tape._add(_Step("Python code", [("", storage, True)], tuple))

    def replace(self, function: "_Replaced", *arguments: Any, **keywords: Any) -> Any:
        _native.observe(self)
        return function.run(*arguments, **keywords)


def _name_writers(error: Exception, steps: Sequence[_Step]) -> None:
    """Adds which steps, from the one that failed on, wrote the arrays that the error names. Any of
    its arrays may have spoilt an index."""
    for path, array, is_written in steps[0].arrays:
        if f"`{path}`" in str(error) or (isinstance(error, IndexError) and not is_written):
            names = (s.name for s in steps if any(a is array and w for _, a, w in s.arrays))
            if writers := ", ".join(dict.fromkeys(names)):
                error.add_note(f"From that launch on, `{path}` was written by {writers}.")


class FwdMode(_Scope):
    """Inside it, kernels carry derivatives from `param.dual` to the `dual` of what they write.

    `seed` is the direction: a number for each component of `param`, which may be left out if there
    is only one. `loss` is an array, or a list of them, that must have a `dual`.
    """

    def __init__(
        self, loss: Any, param: Any, seed: Any = None, clear_gradients: bool = True
    ) -> None:
        self.loss = loss if isinstance(loss, list) else [loss]
        super().__init__("dual", self.loss, clear_gradients)
        self.param, self.seed, self._is_constant = param, seed, False

    def __enter__(self) -> Self:
        self._begin()
        for array in (*self.loss, self.param):
            if _derivative(array, "dual") is None:
                raise ArgumentError(f"{array!r} has no dual: make it with needs_dual=True")
        memory = self.param.dual._memory()
        shape, dtype = memory._form()
        seed = np.asarray(1 if self.seed is None else self.seed, dtype)
        if seed.size != np.prod(shape):
            raise ArgumentError(f"the seed needs a number for each component of {self.param!r}")
        if self.clear_gradients:
            _clear("dual")
        self._note([("", x, False) for x in self.loss if isinstance(x, Ndarray)], self.param)
        write(memory, seed.reshape(shape))
        _native.observe(self)
        return self

    def __exit__(self, *failure: object) -> None:
        _native.observe(None)
        if not any(array is self.param for array in self.loss):
            self.param.dual.fill(0)

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held = kernel._hold(0 if self._is_constant else _native.FORWARD, arguments)
        self._note(held.arrays(), self.param)
        return held.run()

    def write(self, storage: Storage, key: Any, source: Any) -> None:
        source = None if self._is_constant else source
        target, origin = _owner(storage, "dual"), _owner(source, "dual")
        if target is not None and origin is not None:
            self._note([("", _stored(target), True), ("", _stored(origin), False)], self.param)
            target.dual.copy_from(origin.dual)
        elif target is not None:
            if self._ends_derivative(target, key, source) or target is not self.param:
                _set_zero(target.dual, key)

    def replace(self, function: "_Replaced", *arguments: Any, **keywords: Any) -> Any:
        outer = self._is_constant
        self._is_constant |= function.grad is _nothing  # else only its reverse was written by hand
        _native.observe(self)
        try:
            return function.run(*arguments, **keywords)
        finally:
            self._is_constant = outer


class _Replaced:
    """A Python function or method, with a gradient of its own."""

    __name__: str

    def __init__(self, run: Callable[..., Any], grad: Callable[..., Any] | None) -> None:
        functools.update_wrapper(self, run, updated=())
        self.run, self.grad = run, grad

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with _observer.suspended() as observer:
            if observer is not None:
                return observer.replace(self, *arguments, **keywords)
        return self.run(*arguments, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> "_Replaced":
        if instance is None:
            return self
        grad = self.grad
        if grad is not None and grad is not _nothing:
            grad = MethodType(grad, instance)
        return _Replaced(MethodType(self.run, instance), grad)


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def grad_replaced(function: Callable[..., Any]) -> _Replaced:
    """Marks a Python function whose gradient is the one that `grad_for` gives it."""
    return _Replaced(function, None)


def grad_for(primal: _Replaced) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function, with the same parameters, the gradient of a `grad_replaced` one."""
    if not isinstance(primal, _Replaced) or primal.grad is not None:
        raise ArgumentError(f"grad_for needs a grad_replaced function with no gradient: {primal!r}")

    def attach(gradient: Callable[..., Any]) -> Callable[..., Any]:
        primal.grad = gradient
        return gradient

    return attach


def no_grad(function: Callable[..., Any]) -> _Replaced:
    """Marks a Python function whose kernels are not differentiated."""
    return _Replaced(function, _nothing)
