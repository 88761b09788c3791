"""Python code that the record cannot vouch for is run again at each launch, and compared.

There are two ways. A call that takes and gives plain data, such as `setting("gravity")`, is
repeated by itself. Any other use, such as `scale(x[i])` where `scale` reads a file, can be repeated
only by lowering the whole kernel again. Either way the record gets a step that makes the check.

Code that gives a new result each time, such as `random.random()`, is refused: every iteration of a
loop would get the same one. Inside `ti.static`, that is taken to be meant.
"""

import contextlib
import copy
import enum
import itertools
import pickle
import random
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np

from emberjit import _native, _trust
from emberjit._errors import KernelSyntaxError
from emberjit._matrix import Matrix

reads: Any = _native.reads

RANDOM_TRIALS = 24  # of code that may toss a coin, which can give the same result by chance
SLOW_SECONDS = 1e-4  # for one check; slower ones count towards a warning
SECONDS_BEFORE_WARNING = 1.0

_ATOMS = {type(None), bool, int, str, bytes, range, type(...)}


class _NotDataError(Exception):
    pass


def _snapshot(value: Any) -> object:
    """Something that equals another's snapshot only if no code could tell the two apart."""
    kind = type(value)
    if kind in _ATOMS:
        return kind, value
    if kind in (float, complex):  # NaN equals NaN here, and -0.0 differs from 0.0
        return kind, repr(value)
    if kind in (list, set, frozenset) or (isinstance(value, tuple) and not kind.__dictoffset__):
        return kind, tuple(map(_snapshot, value))
    if kind is dict:
        return kind, tuple(map(_snapshot, value.items()))
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, Matrix):
        return kind, _snapshot(value.entries)
    if isinstance(value, _native.Type | np.dtype | enum.Enum):
        return kind, repr(value)
    raise _NotDataError


def _is_generator(thing: object) -> bool:
    is_numpys = str(type(thing).__module__).startswith("numpy.random") and not callable(thing)
    return is_numpys or isinstance(thing, random.Random)


def _generator_state(thing: Any) -> object:
    """The state of the random number generator that `thing` is or draws from; or None."""
    name = _trust.full_name(thing)
    if isinstance(thing, random.SystemRandom):
        return object()  # it has no state, and never repeats
    if isinstance(thing, random.Random):
        return thing.getstate()
    if _is_generator(thing):
        return pickle.dumps(thing)
    if name.startswith("scipy.stats"):
        return pickle.dumps(np.random.get_state())
    if name.startswith("torch."):
        torch = sys.modules["torch"]
        generator = thing if isinstance(thing, torch.Generator) else torch.default_generator
        return generator.get_state().numpy().tobytes()
    return None


@dataclass
class Use:
    """A place in a kernel that runs unvouched code. `things` are the objects not vouched for."""

    things: list[object]
    is_static: bool
    source: int  # the read that gave the kernel or func
    line: int
    states: object = None  # of the generators among the things, when the call had returned

    def generator_states(self) -> list[object]:
        return list(map(_generator_state, self.things))

    def name(self) -> str:
        thing = next(filter(_trust.is_random, self.things), self.things[0])
        return _trust.full_name(thing).removeprefix("builtins.")

    def refusal(self) -> KernelSyntaxError:
        return KernelSyntaxError(
            f"this uses `{self.name()}` and gives a new result each time, but Python code in a "
            "kernel runs at compile time, so every iteration would get the same one; use "
            "ti.random() for random numbers, or compute the value outside the kernel and pass it "
            "as an argument"
        )


def generators_behind(owner: object, name: str) -> list[object]:
    """The generators that a property draws from, of the global ones and its owner's."""
    candidates = [vars(random)["_inst"], *getattr(owner, "__dict__", {}).values()]
    if "numpy.random" in sys.modules:
        candidates.append(vars(np.random.mtrand)["_rand"])
    found = list(filter(_is_generator, candidates))
    for _ in range(2):  # once may be another thread's doing, or a seed's
        before = list(map(_generator_state, found))
        with contextlib.suppress(Exception):
            if found:
                getattr(owner, name)
        found = [g for g, state in zip(found, before) if _generator_state(g) != state]
    return found


def refuse_random_property(owner: object, name: str) -> None:
    if generators := generators_behind(owner, name):
        raise Use(generators, is_static=False, source=0, line=0).refusal()


def _changes(first: object, again: Callable[[], object], uses: Iterable[Use]) -> Iterator[Any]:
    """Runs something again until it has settled, and gives each pair of outcomes that differ."""
    trials = RANDOM_TRIALS if any(_trust.is_random(t) for u in uses for t in u.things) else 1
    while trials:
        outcome = again()
        if outcome == first:
            trials -= 1
        else:
            yield first, outcome
        first = outcome


def _unsteady(first: object, again: Callable[[], object], uses: Iterable[Use]) -> Any:
    """The second change, or None. One alone may be a file that was written just now."""
    return next(itertools.islice(_changes(first, again, uses), 1, None), None)


class _Check:
    """What a step of the record calls, with the results of some reads, to ask if it holds."""

    name: str
    _slow_seconds = 0.0

    def _holds(self, objects: tuple[object, ...]) -> bool:
        raise NotImplementedError

    def __call__(self, *objects: object) -> bool:
        start = time.perf_counter()
        holds = self._holds(objects)
        seconds = time.perf_counter() - start
        if seconds > SLOW_SECONDS and self._slow_seconds <= SECONDS_BEFORE_WARNING:
            self._slow_seconds += seconds
            if self._slow_seconds > SECONDS_BEFORE_WARNING:
                warnings.warn(
                    f"each call of this kernel runs `{self.name}` again, which is slow; use it "
                    "outside the kernel, and pass what it gives as an argument",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return holds


class _Read(NamedTuple):
    """Stands for the object that one of the record's reads gives."""

    number: int


class Call(_Check):
    """A call that used unvouched code. It is made before that call, and told of the result."""

    def __init__(
        self, uses: list[Use], callee: Any, values: Sequence[object], names: Sequence[str] | None
    ) -> None:
        self._uses, self._names = uses, tuple(names or ())
        self._given = callee, *values
        self._objects: list[object] = []
        self._positions: list[int] = []
        self._expected: object = None
        self._recipe: tuple[object, ...] | None
        try:
            self._recipe = self._describe(self._given)
        except (_NotDataError, RecursionError):
            self._recipe = None

    def _describe(self, value: Any) -> Any:
        """A copy with a `_Read` for each object of the program's, which a launch finds anew."""
        if (position := reads.position(value)) is not None:
            self._objects.append(value)
            self._positions.append(position)
            return _Read(len(self._positions) - 1)
        if type(value) in (list, tuple):
            return type(value)(map(self._describe, value))
        if type(value) is dict:
            return {self._describe(key): self._describe(item) for key, item in value.items()}
        if not (isinstance(value, BuiltinFunctionType) and type(value.__self__) in _ATOMS):
            _snapshot(value)
        return copy.deepcopy(value)

    def _build(self, part: Any, objects: Sequence[object]) -> Any:
        kind = type(part)
        if kind is _Read:
            return objects[part.number]
        if kind in (list, tuple):
            return kind([self._build(item, objects) for item in part])
        if kind is dict:
            return dict([self._build(item, objects) for item in part.items()])
        return part if kind in _ATOMS or kind is float else copy.deepcopy(part)

    def _run(self, objects: Sequence[object]) -> object:
        callee, *values = self._build(self._recipe, objects)
        count = len(values) - len(self._names)
        return _snapshot(callee(*values[:count], **dict(zip(self._names, values[count:]))))

    def _holds(self, objects: tuple[object, ...]) -> bool:
        return self._run(objects) == self._expected

    def _identity(self) -> object:
        """What tells it from other calls. It raises if the call changed an argument of its own."""
        assert self._recipe is not None
        before = _snapshot(self._recipe[1:])
        self._objects, self._positions = [], []
        if _snapshot(self._describe(self._given)[1:]) != before:
            raise _NotDataError
        callee = repr(self._recipe[0])
        return callee, before, self._names, tuple(self._positions), self._expected

    def note(self, result: object, used_kernel: bool) -> object:
        """Gives what identifies the call, or None if it cannot be repeated by itself."""
        for use in self._uses:
            use.states = use.generator_states()
        if self._recipe is None or used_kernel:
            return None
        try:
            self._expected = _snapshot(result)
            return self._identity()
        except (_NotDataError, RecursionError):
            return None

    def step(self) -> tuple[object, ...]:
        """The key of the step that repeats it. This runs outside the kernel, as a launch does."""
        uses, objects, callee = self._uses, self._objects, self._given[0]

        def again() -> object:
            return self._run(objects), [use.generator_states() for use in uses]

        first = self._expected, [use.states for use in uses]
        if not uses[0].is_static and callee is not input and _unsteady(first, again, uses):
            raise uses[0].refusal()
        self.name = f"{getattr(callee, '__name__', type(callee).__name__)}()"
        self._uses, self._objects, self._given = [], [], ()  # so as to keep none of them alive
        return self, self.name, *self._positions


class Outcome(NamedTuple):
    """What one lowering of a kernel gave."""

    code: tuple[object, ...]  # the hash of its IR, and the paths of its leaves
    arrays: list[object]
    uses: list[Use]


class Lowering(_Check):
    """Lowers a kernel again. It is called with the kernel, its arguments and its arrays."""

    def __init__(self, form: object, argument_count: int, first: tuple[Any, ...]) -> None:
        """`form` is how the kernel was lowered, for `reads.lower_again`."""
        self._form, self._argument_count = form, argument_count
        self._code, _, uses = Outcome(*first)
        self.name = f"{uses[0].name()}()"

    def _lower(self, kernel: object, arguments: tuple[object, ...]) -> Outcome:
        return Outcome(*reads.lower_again(kernel, arguments, self._form))

    def _holds(self, objects: tuple[object, ...]) -> bool:
        end = 1 + self._argument_count
        code, arrays, _ = self._lower(objects[0], objects[1:end])
        return code == self._code and list(map(id, arrays)) == list(map(id, objects[end:]))

    def culprit(
        self, kernel: object, arguments: tuple[object, ...], uses: list[Use]
    ) -> tuple[Exception, int, int] | None:
        """If the kernel comes out differently each time: the error, and its source and line."""
        suspects = [use for use in uses if not use.is_static]
        # A static use may change the code, so then only the others' generators are compared.
        compares_code = len(suspects) == len(uses)

        def observe(code: object, uses: list[Use]) -> object:
            return compares_code and code, [use.states for use in uses if not use.is_static]

        def again() -> object:
            outcome = self._lower(kernel, arguments)
            return observe(outcome.code, outcome.uses)

        change = suspects and _unsteady(observe(self._code, uses), again, suspects)
        if not change:
            return None
        (_, before), (_, after) = change
        drawing = (use for use, a, b in zip(suspects, before, after) if a != b)
        use = next(drawing, suspects[0])
        return use.refusal(), use.source, use.line
