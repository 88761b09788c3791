"""Compiles a recorded stage for each target, as the bundle's writer takes it."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from emberjit import _observer
from emberjit._annotations import NDArray
from emberjit._definition import kernel
from emberjit._errors import CompilationError
from emberjit._loops import grouped
from emberjit._memory import is_dense, reach, row_major
from emberjit._ndarray import Array
from emberjit.pipeline import _bundle
from emberjit.pipeline._errors import ExportError
from emberjit.pipeline._graph import Stage
from emberjit.pipeline._program import Argument, Kernel, Port, Step, View

CPU_TARGETS = "sse4.2", "avx2", "avx512"  # each runs where the next does
GPU_TARGETS = "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"
GROUPS = {"x64": CPU_TARGETS, "cuda": GPU_TARGETS[:1]}  # newer GPUs run older PTX
DEVICE_ALIGNMENT = 16


def resolve_targets(given: str | Sequence[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    known = *GROUPS, *CPU_TARGETS, *GPU_TARGETS
    if not names or not all(name in known for name in names):
        raise ValueError(f"targets needs some of {', '.join(known)}, but got {given!r}")
    return list(dict.fromkeys(target for name in names for target in GROUPS.get(name, [name])))


@kernel
def strided_copy(target: NDArray, source: NDArray) -> None:
    for index in grouped(target):
        target[index] = source[index]  # type: ignore[index]


def _size_bytes(view: View) -> int:
    return math.prod(view.shape) * view.dtype.itemsize


def _is_dense(view: View) -> bool:
    return is_dense(view.shape, view.strides_bytes, view.dtype)


def _like(view: View) -> Array:
    """An array of the same class, whose memory is never touched."""
    low, high = reach(view.shape, view.strides_bytes, view.dtype)
    return np.ndarray(view.shape, view.dtype, np.empty(high - low, "u1"), -low, view.strides_bytes)


def _port(port: Port) -> _bundle.Port:
    dtype, shape = port.memory.dtype.name, port.memory.shape
    return _bundle.Port(port.name, dtype, shape, port.buffer, port.semantics)


def _stored(view: View) -> _bundle.View:
    return _bundle.View(view.buffer, view.offset_bytes, view.shape, view.strides_bytes)


class _Simplifier:
    """A bundle fills and copies only dense ranges, so any other becomes a launch."""

    def __init__(self, buffers: list[_bundle.Buffer]) -> None:
        self._buffers = buffers

    def _add(self, size_bytes: int, initial: bytes | None = None) -> int:
        self._buffers.append(_bundle.Buffer(size_bytes, initial))
        return len(self._buffers) - 1

    def _copy(self, step: Step, target: View, source: View) -> Iterator[Step | _bundle.Step]:
        if target.buffer == source.buffer:
            strides = row_major(source.shape, source.dtype)
            apart = View(self._add(_size_bytes(source)), 0, source.dtype, source.shape, strides)
            yield from self._copy(step, apart, source)
            yield from self._copy(step, target, apart)
        elif _is_dense(target) and _is_dense(source):
            yield _bundle.Copy(*target[:2], *source[:2], _size_bytes(target))
        else:
            arrays = _like(target), _like(source)
            with _observer.suspended():
                copier: Any = strided_copy
                lowered = copier._hold(0, arrays).lower(arrays)
            arguments = Argument("target", target), Argument("source", source)
            yield step._replace(kernel=Kernel(lowered), arguments=arguments)

    def restart(self, number: int) -> _bundle.Step:
        """Gives a buffer its first values again."""
        size_bytes, initial = self._buffers[number].size_bytes, self._buffers[number].initial or b""
        self._buffers[number] = _bundle.Buffer(size_bytes)
        if initial.count(0) == len(initial):
            return _bundle.Fill(number, 0, size_bytes, bytes(1))
        return _bundle.Copy(number, 0, self._add(size_bytes, initial), 0, size_bytes)

    def simplify(self, step: Step) -> Iterator[Step | _bundle.Step]:
        if step.kernel:
            yield step
            return
        target, source = (argument.value for argument in step.arguments)
        assert isinstance(target, View)
        if isinstance(source, View):
            yield from self._copy(step, target, source)
            return
        assert isinstance(source, bytes)
        low, high = reach(target.shape, target.strides_bytes, target.dtype)
        is_number = len(source) == target.dtype.itemsize
        if _is_dense(target) or (is_number and high - low == _size_bytes(target)):
            yield _bundle.Fill(target.buffer, target.offset_bytes + low, high - low, source)
            return
        axes = len(target.shape)
        while math.prod(target.shape[axes:]) * target.dtype.itemsize < len(source):
            axes -= 1
        strides = (0,) * axes + row_major(target.shape[axes:], target.dtype)
        element = View(self._add(len(source), source), 0, target.dtype, target.shape, strides)
        yield from self._copy(step, target, element)


class Compiler:
    """It compiles each kernel once for each target, however many stages launch it."""

    def __init__(self, targets: Sequence[str]) -> None:
        self._targets = targets
        self._codes: dict[tuple[Kernel, str, tuple[int, ...]], tuple[_bundle.Code, list[bool]]] = {}

    def _launch(self, step: Step, target: str) -> _bundle.Launch:
        assert step.kernel
        values = [argument.value for argument in step.arguments]
        strided = tuple(
            leaf
            for leaf, view in enumerate(values)
            if isinstance(view, View)
            and view.offset_bytes
            % (DEVICE_ALIGNMENT if target in GPU_TARGETS else view.dtype.itemsize)
        )
        key = step.kernel, target, strided
        if key not in self._codes:
            try:
                artifact, places, used = step.kernel.lowered.compile(target, strided)
            except CompilationError as error:
                raise ExportError(
                    f"{step.title} cannot be compiled for {target}: {error}{step.place}"
                ) from error
            lines = (f"{os.path.basename(at[0])}:{at[1]}" if at else "" for at in places)
            self._codes[key] = _bundle.Code(artifact, tuple(lines)), used
        code, used = self._codes[key]
        arguments: list[Any] = [_stored(x) if isinstance(x, View) else x for x in values]
        return _bundle.Launch(code, [x if is_used else None for x, is_used in zip(arguments, used)])

    def stage(self, stage: Stage) -> _bundle.KernelStage | _bundle.OnnxStage:
        program = stage.program
        inputs, outputs = list(map(_port, stage.inputs)), list(map(_port, program.outputs))
        if path := program.backend.model_path:
            if not self._targets:
                return _bundle.OnnxStage(stage.name, inputs, outputs, b"")
            return _bundle.onnx_stage(stage.name, inputs, outputs, path)
        buffers = [_bundle.Buffer(x.size_bytes, x.initial) for x in program.buffers]
        for port in filter(stage.is_constant, program.inputs if buffers else ()):
            buffers[port.buffer] = _bundle.Buffer(port.memory.size_bytes, port.values.tobytes())
        simplifier = _Simplifier(buffers)
        simple: list[Step | _bundle.Step] = [simplifier.restart(x) for x in sorted(stage.restarted)]
        simple += [part for step in program.steps for part in simplifier.simplify(step)]
        steps = {
            target: [self._launch(x, target) if isinstance(x, Step) else x for x in simple]
            for target in self._targets
        }
        return _bundle.KernelStage(stage.name, inputs, outputs, buffers, steps)
