"""Replays the recorded ticks through the runtime that will run the bundle."""

import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from emberjit import _native
from emberjit._ndarray import Array
from emberjit.pipeline._errors import ExportError
from emberjit.pipeline._graph import Graph, Stage
from emberjit.pipeline._inference import InferenceManager
from emberjit.pipeline._stages import CPU_TARGETS, GPU_TARGETS


@dataclasses.dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float
    is_strict: bool

    def excess(self, got: Array, expected: Array) -> str | None:
        """Describes the first element that is beyond it. Integers must be equal."""
        if expected.dtype.kind == "f":
            wrong = ~np.isclose(got, expected, self.rtol, self.atol, equal_nan=True)
        else:
            wrong = got != expected
        if not wrong.any():
            return None
        at = np.unravel_index(np.argmax(wrong), expected.shape)
        return (
            f"{got[at]} at {list(map(int, at))} where the recording has {expected[at]} "
            f"({wrong.sum()} of {wrong.size} elements differ)"
        )


def _runnable(targets: list[str]) -> list[str]:
    found = [
        x for x in CPU_TARGETS[: CPU_TARGETS.index(_native.best_cpu_target()) + 1] if x in targets
    ]
    device = _native.device()
    if device and any(int(x[3:]) <= device[2] for x in targets if x in GPU_TARGETS):
        found.append("cuda")
    return found


def _suspects(stage: Stage) -> str:
    uses = [buffer.carried for buffer in stage.program.buffers if buffer.carried]
    return "".join(
        f"\n{use.array} of {use.user} may hold values of the tick before; if so, declare it as "
        f"state, or fill it in the stage{use.place}"
        for use in uses
    )


class _Replayer:
    def __init__(self, manager: InferenceManager, graph: Graph, tolerance: Tolerance) -> None:
        self._manager, self._graph, self._tolerance = manager, graph, tolerance
        self._stages = list(graph.stages.values())

    def _compare(self, stage: Stage, tick: int, when: str) -> Iterator[str]:
        for name, expected in stage.samples[tick].outputs.items():
            got = self._manager.get_output_value(f"{stage.name}/{name}")
            if excess := self._tolerance.excess(got, expected):
                yield f"`{stage.name}/{name}` gives {excess}, {when}{_suspects(stage)}"

    def _alone(self, tick: int, when: str) -> Iterator[str]:
        for number, stage in enumerate(self._stages):
            sample = stage.samples[tick]
            for port in stage.inputs:
                self._manager._write(f"{stage.name}/{port.name}", sample.inputs[port.name])
            self._manager._replay.seed(*sample.random_state)
            self._manager._replay.run_stage(number)
            yield from self._compare(stage, tick, when)

    def _chained(self, tick: int) -> Iterator[str]:
        for name, ports in self._graph.inputs().items():
            for port in ports:
                values = self._graph.stages[name].samples[tick].inputs[port]
                self._manager.set_input_value(name, port, values)
        self._manager._replay.seed(*self._stages[0].samples[tick].random_state)
        self._manager.run()
        for stage in self._stages:
            yield from self._compare(stage, tick, f"on tick {tick + 1} of a chained run")

    def differences(self) -> Iterator[str]:
        samples = self._stages[0].samples
        for tick in range(len(samples)):
            yield from self._alone(tick, f"for the inputs of tick {tick + 1}")
        yield from self._alone(0, "when it is given the inputs of tick 1 again")
        self._manager.reset()
        for tick in range(len(samples.in_memory)):  # over many, rounding errors would add up
            yield from self._chained(tick)


def validate(description: Path, graph: Graph, targets: list[str], tolerance: Tolerance) -> None:
    if not (runnable := _runnable(targets)):
        raise ExportError(
            f"this session cannot run code for {', '.join(targets)}, to validate it; add a target "
            "that it runs, or pass validate=False"
        )
    device = _native.device()
    for target in runnable:
        try:
            manager = InferenceManager(description, target, cuda_device=device[0] if device else 0)
            with closing(manager):
                found = next(_Replayer(manager, graph, tolerance).differences(), None)
        except (RuntimeError, ArithmeticError) as error:
            raise ExportError(f"the bundle does not run on {target}: {error}") from error
        if found and tolerance.is_strict:
            raise ExportError(f"on {target}, {found}")
        if found:
            warnings.warn(f"on {target}, {found}", RuntimeWarning, stacklevel=4)
