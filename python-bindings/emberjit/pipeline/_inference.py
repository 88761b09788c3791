"""Running a bundle from Python, on the runtime that C programs link."""

import enum
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self, overload

import numpy as np

from emberjit import _native
from emberjit._errors import ArgumentError
from emberjit._memory import operand
from emberjit._ndarray import Array
from emberjit.pipeline import _bundle
from emberjit.pipeline._ports import is_array

TAKES = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}  # NumPy's kinds of number


class Role(enum.IntEnum):
    """As ej_port_role."""

    INPUT, OUTPUT, FEEDBACK, CONNECTED, INNER = range(5)


class _Port(NamedTuple):
    number: int
    role: Role
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def _find(ports: Mapping[str, _Port], name: str, kind: str) -> _Port:
    if name not in ports:
        raise ArgumentError(f"the pipeline has no {kind} {name!r}; it has {list(ports)}")
    return ports[name]


def _settled(array: Any) -> Any:
    """The pipeline has a stream of its own, so work that is queued on an array must end first."""
    given = operand(array)
    if not isinstance(given, np.ndarray) and _native.device():
        _native.sync(False)
    return given


class InferenceManager:
    """An open bundle, given its YAML file or its folder. Ports are named "stage/port".

    `target` is "cuda", "x64" or a CPU level, and by default the best that this computer runs. A
    bundle holds machine code, so open only what you would run as a program.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str],
        target: str | None = None,
        cpu_max_num_threads: int = 0,
        cuda_device: int = 0,
    ) -> None:
        library = os.environ.get("EMBERJIT_ONNXRUNTIME") or _bundle.onnxruntime_library()
        self._replay = _native.Replay(
            os.fsencode(model_path),
            target,
            cpu_max_num_threads,
            cuda_device,
            os.fsencode(library) if library else None,
        )
        self.target, described = self._replay.describe()
        self._inputs: dict[str, _Port] = {}
        self._outputs: dict[str, _Port] = {}
        for number, (name, role, (_, dtype, shape, *_)) in enumerate(described):
            ports = self._outputs if role in (Role.OUTPUT, Role.INNER) else self._inputs
            ports[name] = _Port(number, Role(role), dtype, shape)
        self.inputs = [name for name, x in self._inputs.items() if x.role is Role.INPUT]
        self.feedback_inputs = [name for name, x in self._inputs.items() if x.role is Role.FEEDBACK]
        self.outputs = [name for name, x in self._outputs.items() if x.role is Role.OUTPUT]
        self._settable = {name: self._inputs[name] for name in self.inputs + self.feedback_inputs}
        self._bound: set[str] = set()

    def _write(self, name: str, value: Any) -> None:
        port = self._inputs[name]
        if not is_array(value):  # a number or a list, which has no dtype of its own
            if np.asarray(value).dtype.kind not in TAKES[port.dtype.kind]:
                raise ArgumentError(f"`{name}` needs {port.dtype}, but got {value!r}")
            value = np.asarray(value, port.dtype)
        self._replay.write(port.number, _settled(value))

    @overload
    def set_input_value(self, name: str, value: Any, /) -> None: ...
    @overload
    def set_input_value(self, stage: str, port: str, value: Any, /) -> None: ...
    def set_input_value(self, *arguments: Any) -> None:
        """Copies into an input, or into a feedback input to change the state."""
        name = "/".join(arguments[:-1])
        _find(self._settable, name, "input")
        if name in self._bound:
            raise ArgumentError(
                f"`{name}` is bound to an array of yours; write to that, or bind None"
            )
        self._write(name, arguments[-1])

    def get_output_value(self, name: str) -> Array:
        """A copy of any stage's output."""
        port = _find(self._outputs, name, "output")
        values = np.empty(port.shape, port.dtype)
        self._replay.read(port.number, values)
        return values

    def get_mock_input(self) -> dict[str, Array]:
        """Zeros of the right type and shape for each input."""
        return {x: np.zeros(self._inputs[x].shape, self._inputs[x].dtype) for x in self.inputs}

    def bind_input(self, name: str, array: Any) -> None:
        """Has each tick read a row-major array in place. None undoes that."""
        port = _find(self._settable, name, "input")
        self._replay.bind(port.number, None if array is None else _settled(array))
        (self._bound.discard if array is None else self._bound.add)(name)

    def bind_output(self, name: str, array: Any) -> None:
        """Has each tick write a row-major array in place. None undoes that."""
        port = _find(self._outputs, name, "output")
        self._replay.bind(port.number, None if array is None else _settled(array))

    def run(self) -> None:
        """Runs a tick on what the inputs hold. Each must have been set or bound."""
        if self.target.startswith("sm_") and _native.device():
            _native.sync(False)
        self._replay.run()

    def run_policy(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Runs a tick, and gives copies of the outputs. An input left out stays as it is."""
        for name, value in inputs.items():
            self.set_input_value(name, value)
        self.run()
        return {name: self.get_output_value(name) for name in self.outputs}

    __call__ = run_policy

    def reset(self) -> None:
        """Puts the state and the random numbers back to where the recording began."""
        self._replay.reset()

    def close(self) -> None:
        self._replay.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
