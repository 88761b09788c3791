"""Arrays on a GPU, as Python and other libraries see them."""

from typing import Any

import numpy as np

from emberjit import _native
from emberjit._ndarray import DLPACK_CPU, DLPACK_CUDA, read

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
