"""`perf_dispatch`: several functions that do one job, of which calls go to the fastest."""

import dataclasses
import functools
import inspect
import os
import time
import warnings
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from emberjit import _native
from emberjit._errors import KernelSyntaxError
from emberjit._session import sync

P = ParamSpec("P")
R = TypeVar("R")

FORCE_VARIABLE = "QD_PERFDISPATCH_FORCE"
DEFAULT_CALLS_BETWEEN_TRIALS = 300
MOST_GEOMETRIES = 1024  # a geometry that never stops changing must not fill the memory


class Candidate:
    """A registered function. It can still be called directly."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run
        self.__name__: str = getattr(run, "__name__", repr(run))
        functools.update_wrapper(self, run, updated=())

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.run(*arguments, **keywords)


@dataclasses.dataclass
class _Trial:
    """A comparison of the candidates for one geometry. They take turns, a call each."""

    warmup_rounds: int
    seconds: list[float]  # that each candidate's timed calls have taken
    calls: int = 0  # since the trial began, or since it ended if it has a winner
    winner: Candidate | None = None
    ended_at: float = 0.0


def _forced_names() -> dict[str, str]:
    """Maps a dispatcher's name to that of the candidate that the environment chooses for it."""
    forced = {}
    for entry in filter(str.strip, os.environ.get(FORCE_VARIABLE, "").split(",")):
        names = [name.strip() for name in entry.split(":")]
        if len(names) != 2 or not all(names):
            raise ValueError(f"{FORCE_VARIABLE} needs `dispatcher:function`, but got {entry!r}")
        forced[names[0]] = names[1]
    return forced


@dataclasses.dataclass(eq=False, repr=False)
class Dispatcher(_native.DispatcherBase, Generic[P, R]):
    """What `perf_dispatch` makes of a prototype. Each call runs exactly one candidate."""

    prototype: Callable[P, R]
    get_geometry_hash: Callable[..., Hashable]
    first_warmup: int
    warmup: int
    active: int
    repeat_after_count: int | None
    repeat_after_seconds: float | None

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self.prototype, updated=())
        self._name = self.prototype.__name__
        self._forced_name = _forced_names().get(self._name)
        self._candidates: list[Candidate] = []
        self._trials: dict[Hashable, _Trial] = {}

    @overload
    def register(self, function: Callable[..., R], /) -> Callable[P, R]: ...
    @overload
    def register(
        self, /, *, is_compatible: Callable[..., Any] | None = None
    ) -> Callable[[Callable[..., R]], Callable[P, R]]: ...
    def register(
        self,
        function: Callable[..., R] | None = None,
        /,
        *,
        is_compatible: Callable[..., Any] | None = None,
    ) -> Any:
        """Adds a kernel or a Python function that has the prototype's parameters.

        `is_compatible` gets the arguments of each call, and says whether it can take them.
        """
        if function is None:
            return functools.partial(self.register, is_compatible=is_compatible)
        wanted, found = (list(inspect.signature(f).parameters) for f in (self.prototype, function))
        candidate = Candidate(function)
        if found != wanted:
            raise KernelSyntaxError(
                f"{candidate.__name__} needs the parameters of {self._name}, which are "
                f"({', '.join(wanted)}), but has ({', '.join(found)})"
            )
        self._candidates.append(candidate)
        self._add(function, is_compatible, bool(self._forced_name))
        return candidate

    if TYPE_CHECKING:

        def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R: ...

    def _keep_forced(self, compatible: list[Candidate]) -> list[Candidate]:
        if forced := [c for c in compatible if c.__name__ == self._forced_name]:
            return forced[-1:]
        names = [candidate.__name__ for candidate in self._candidates]
        problem = (
            "is not compatible with these arguments"
            if self._forced_name in names
            else f"is none of {', '.join(names)}"
        )
        warnings.warn(
            f"{FORCE_VARIABLE} is ignored for {self._name}, since {self._forced_name} {problem}",
            stacklevel=3,
        )
        return compatible

    def _choose(
        self, numbers: list[int], arguments: tuple[Any, ...], keywords: dict[str, Any] | None
    ) -> Callable[..., Any]:
        """What a call runs: the winner for its geometry, or else the next turn of the trial.

        The base class calls this with the numbers of the compatible candidates.
        """
        compatible = [self._candidates[number] for number in numbers]
        if self._forced_name:
            compatible = self._keep_forced(compatible)
        if len(compatible) == 1:
            return compatible[0].run
        if not compatible:
            raise RuntimeError(f"{self._name} has no function that is compatible with this call")
        # Keeping only the hash keeps no argument alive. A collision can only cost speed.
        key = hash(self.get_geometry_hash(*arguments, **keywords or {})), *compatible
        trial = self._trials.get(key)
        if trial and trial.winner:
            trial.calls += 1
            if not self._is_stale(trial):
                return trial.winner.run
        if not trial or trial.winner:
            if len(self._trials) >= MOST_GEOMETRIES:
                self._trials.clear()
            rounds = self.warmup if trial else self.first_warmup
            trial = self._trials[key] = _Trial(rounds, [0.0] * len(compatible))
        return functools.partial(self._take_turn, trial, compatible)

    def _is_stale(self, trial: _Trial) -> bool:
        count, seconds = self.repeat_after_count or 0, self.repeat_after_seconds or 0
        return 0 < count <= trial.calls or 0 < seconds <= time.perf_counter() - trial.ended_at

    def _take_turn(
        self, trial: _Trial, compatible: list[Candidate], /, *arguments: Any, **keywords: Any
    ) -> Any:
        rounds, turn = divmod(trial.calls, len(compatible))
        if rounds < trial.warmup_rounds:
            result = compatible[turn].run(*arguments, **keywords)
        else:
            sync()
            began = time.perf_counter()
            result = compatible[turn].run(*arguments, **keywords)
            sync()
            trial.ended_at = time.perf_counter()
            trial.seconds[turn] += trial.ended_at - began
        trial.calls += 1
        if trial.calls >= (trial.warmup_rounds + self.active) * len(compatible):
            trial.winner, trial.calls = compatible[trial.seconds.index(min(trial.seconds))], 0
        return result


def perf_dispatch(
    *,
    get_geometry_hash: Callable[..., Hashable],
    first_warmup: int = 1,
    warmup: int = 0,
    active: int = 1,
    repeat_after_count: int | None = None,
    repeat_after_seconds: float | None = None,
) -> Callable[[Callable[P, R]], Dispatcher[P, R]]:
    """Turns a prototype, whose body never runs, into a dispatcher with a `register` method.

    For each value of `get_geometry_hash`, the compatible functions take turns: `first_warmup`
    untimed calls each, and then `active` timed ones. The fastest gets the calls that follow, until
    either `repeat_after` limit starts another trial, which has `warmup` untimed calls.
    """
    if min(first_warmup, warmup) < 0 or active < 1:
        raise ValueError(
            "perf_dispatch needs warm-ups of 0 or more and `active` of 1 or more, but got "
            f"{first_warmup=}, {warmup=} and {active=}"
        )
    if repeat_after_count is None and repeat_after_seconds is None:
        repeat_after_count = DEFAULT_CALLS_BETWEEN_TRIALS
    limits = repeat_after_count, repeat_after_seconds
    return lambda f: Dispatcher(f, get_geometry_hash, first_warmup, warmup, active, *limits)
