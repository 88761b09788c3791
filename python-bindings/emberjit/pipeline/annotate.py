"""Marks the stages of a pipeline. While nothing records, these only give back what they get."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

from emberjit.pipeline import _ports, _recorder
from emberjit.pipeline._ports import Tensors, TensorSemantics
from emberjit.pipeline._program import Backend, Kind

_P = ParamSpec("_P")
_R = TypeVar("_R")


def _one_or_all(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def _unchanged(tensors: Tensors) -> Any:
    if isinstance(tensors, dict):
        return _one_or_all(list(tensors.values()))
    return _one_or_all([entry.ref for entry in _ports.entries(tensors)])


def _declare(node_name: str, tensors: Tensors, kind: Kind) -> Any:
    if not (recorder := _recorder.current()):
        return _unchanged(tensors)
    with _recorder.annotating(recorder):
        trace = recorder.enter(node_name)
        return _one_or_all([trace.declare(entry, kind) for entry in _ports.entries(tensors)])


def input_tensors(node_name: str, tensors: Tensors) -> Any:
    """Opens a stage, or adds to the open one. Gives the value, or a tuple of several.

    A value is an array, an object that holds some, or a number. Pass kernels the number that this
    gives, since any other is frozen into the bundle.
    """
    return _declare(node_name, tensors, Kind.INPUT)


def state_tensors(node_name: str, tensors: Tensors) -> Any:
    """As input_tensors, for arrays whose values at the stage's end are those of its next tick."""
    return _declare(node_name, tensors, Kind.STATE)


def update_state(node_name: str, tensors: Tensors) -> Any:
    """Names the arrays that hold the next tick's state, where it was not changed in place."""
    if recorder := _recorder.current():
        with _recorder.annotating(recorder):
            trace = recorder.enter(node_name)
            for entry in _ports.entries(tensors):
                trace.update(entry)
    return _unchanged(tensors)


def output_tensors(
    node_name: str,
    tensors: Tensors,
    static_outputs: Tensors | None = None,
    export_with: str | None = None,
    backend_params: Mapping[str, Any] | None = None,
) -> Any:
    """Closes a stage. Gives the value, or a tuple of several.

    `static_outputs` are constants that become ports. With `backend_params={"model_path": path}`,
    that ONNX model stands for whatever ran in the stage. Otherwise `export_with="onnx"` also writes
    the stage as an ONNX model of one custom operator.
    """
    if recorder := _recorder.current():
        with _recorder.annotating(recorder):
            backend = Backend.of(export_with, backend_params)
            if backend.model_path and static_outputs:
                raise ValueError(
                    "an ONNX model gives all of its stage's outputs, so none is static"
                )
            trace = recorder.enter(node_name)
            trace.publish(_ports.entries(tensors), _ports.entries(static_outputs or {}))
            recorder.leave(backend)
    return _unchanged(tensors)


def module(node_name: str, owner: object) -> None:
    """Makes state of each array in `owner`, at any depth, that the stage writes or replaces.

    Call it once before the stage runs, or in the stage each time.
    """
    if recorder := _recorder.current():
        with _recorder.annotating(recorder):
            recorder.add_module(node_name, owner)


def register_buffer(node_name: str, tensors: Tensors) -> Any:
    """Declares arrays that the stage writes before it reads them. Call it as you would `module`."""
    if recorder := _recorder.current():
        with _recorder.annotating(recorder):
            for entry in _ports.entries(tensors):
                recorder.add_scratch(node_name, _ports.tensors_of(entry, entry.ref))
    return _unchanged(tensors)


def _results(result: Any) -> list[TensorSemantics]:
    if isinstance(result, Mapping) or hasattr(result, "_asdict"):
        return _ports.entries(result if isinstance(result, Mapping) else result._asdict())
    values = () if result is None else result if isinstance(result, tuple) else (result,)
    return [TensorSemantics(f"output{n}", value) for n, value in enumerate(values, 1)]


def method(
    node_name: str | None = None,
    export_with: str | None = None,
    backend_params: Mapping[str, Any] | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Makes each call of a function a stage, named after it by default.

    Arrays among its arguments are inputs if it reads them, and outputs if it writes them. What it
    returns is output too: under a dict's or a named tuple's keys, or as output1, output2...
    """
    if callable(node_name):
        raise TypeError("annotate.method needs parentheses: @annotate.method()")

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        name = function.__name__ if node_name is None else node_name

        @functools.wraps(function)
        def stage(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
            if not (recorder := _recorder.current()):
                return function(*arguments, **keywords)
            with _recorder.annotating(recorder):
                backend = Backend.of(export_with, backend_params)
                given = inspect.signature(function).bind(*arguments, **keywords).arguments
                trace = recorder.enter(name)
                for key, value in given.items():
                    if key not in ("self", "cls") and any(_ports.arrays_in(value, key)):
                        trace.declare(TensorSemantics(key, value), Kind.ARGUMENT)
            try:
                result = function(*arguments, **keywords)
            except BaseException as error:
                recorder.abandon(error)
                raise
            with _recorder.annotating(recorder):
                recorder.enter(name).publish(_results(result), [])
                recorder.leave(backend)
            return result

        return stage

    return decorate
