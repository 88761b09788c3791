"""Arrays on a GPU, as Python and other libraries see them."""

from typing import Any, Self

import numpy as np

from emberjit import _matrix, _native
from emberjit._ndarray import DLPACK_CPU, DLPACK_CUDA, Array, read

DEFAULT_STREAM, NO_STREAM = 1, -1  # as DLPack names them


def export_dlpack(
    memory: _native.Storage,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """What `__dlpack__` gives. `stream` is the consumer's, which is made to wait for ours."""
    device = _native.device()
    if dl_device == (DLPACK_CPU, 0) and copy is not False:
        return read(memory).__dlpack__(max_version=max_version)
    if device is None or dl_device not in (None, (DLPACK_CUDA, device[0])):
        raise BufferError(f"the array cannot be given for device {dl_device}")
    if copy:
        original, memory = memory, _native.Storage(memory.element_type, memory.shape)
        memory._write(original)
    if stream != NO_STREAM:
        _native.stream(stream or DEFAULT_STREAM)
    return memory._dlpack(max_version is not None and max_version[0] >= 1)


def export_interface(memory: _native.Storage) -> dict[str, Any]:
    """What `__cuda_array_interface__` gives."""
    (shape, dtype), (address, strides) = memory._form(), memory._export()
    return {
        "version": 3,
        "data": (address, False),
        "typestr": np.dtype(dtype).str,
        "shape": shape,
        "strides": strides,
        "stream": _native.stream(None),
    }


class _Snapshot(np.ndarray[Any, Any]):
    """An element's components. Assigning to them, or to a view of them, writes the element."""

    _origin: "tuple[_native.Storage, Array] | None" = None

    def __array_finalize__(self, source: Any) -> None:
        origin = getattr(source, "_origin", None)
        self._origin = origin if origin and np.may_share_memory(self, origin[1]) else None

    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)
        if self._origin:
            self._origin[0]._write(self._origin[1])

    @classmethod
    def of(cls, memory: _native.Storage) -> Self:
        components = read(memory)
        snapshot = components.view(cls)
        snapshot._origin = memory, components
        return snapshot


class _OnDevice:
    """Reads the element each time that its components are used, as a view on the CPU would."""

    __slots__ = ()
    _element: _native.Storage

    @property
    def entries(self) -> Array:
        return _Snapshot.of(self._element)


class Matrix(_OnDevice, _matrix.Matrix):  # type: ignore[override]
    __slots__ = ("_element",)


class Vector(_OnDevice, _matrix.Vector):  # type: ignore[override]
    __slots__ = ("_element",)


def element(memory: _native.Storage) -> _matrix.Matrix:
    """The vector or matrix that is the one element of `memory`."""
    made = object.__new__(Vector if memory.element_type.ndim == 1 else Matrix)
    object.__setattr__(made, "_element", memory)
    return made
