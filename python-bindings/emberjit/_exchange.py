"""Other libraries' arrays as kernel arguments."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._ndarray import DLPACK_CUDA, Array

DLPACK_MANAGED = 13


def torch_stream_getter() -> Callable[[int], int] | None:
    """What gives PyTorch's current stream on a device, once PyTorch has started CUDA."""
    torch = sys.modules["torch"]
    has_started = hasattr(torch, "cuda") and torch.cuda.is_initialized()
    return torch._C._cuda_getCurrentRawStream if has_started else None


def _from_torch(torch: Any, source: Any) -> Array | _native.DeviceView:
    if type(source) is not torch.Tensor:  # a subclass's methods may copy
        source = torch.Tensor.as_subclass(source, torch.Tensor)
    if not source.is_cuda:
        # Unlike DLPack, this refuses a lazily negated tensor rather than dropping its sign.
        values: Array = source.detach().numpy()
        return values
    if source.is_neg():
        raise ValueError("it is lazily negated; call resolve_neg()")
    return _native.DeviceView(torch.utils.dlpack.to_dlpack(source.detach()), _native.stream(None))


def _from_interface(source: Any, interface: dict[str, Any]) -> _native.DeviceView:
    if interface.get("mask") is not None:
        raise ValueError("it has a mask")
    form = np.dtype(interface["typestr"]), tuple(interface["shape"]), interface.get("strides")
    return _native.DeviceView(source, interface.get("stream"), (*interface["data"], *form))


def _from_device_dlpack(source: Any) -> _native.DeviceView:
    stream = _native.stream(None)
    try:
        capsule = source.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # it is older than DLPack 1
        capsule = source.__dlpack__(stream=stream)
    return _native.DeviceView(capsule, None)


def view(source: Any) -> Array | _native.DeviceView:
    """A view of a PyTorch tensor, or of an object with DLPack, CUDA's interface or a buffer."""
    name = type(source).__name__
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(source, torch.Tensor):
            return _from_torch(torch, source)
        # This comes before DLPack, since it names the stream that must wait for the launch.
        if (interface := getattr(source, "__cuda_array_interface__", None)) is not None:
            return _from_interface(source, interface)
        if hasattr(source, "__dlpack__"):
            kind = source.__dlpack_device__()[0] if hasattr(source, "__dlpack_device__") else None
            is_on_device = kind in (DLPACK_CUDA, DLPACK_MANAGED)
            return _from_device_dlpack(source) if is_on_device else np.from_dlpack(source)
        if not isinstance(source, np.generic):
            return np.asarray(memoryview(source))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"a {name} cannot be used in place as an array: {error}") from error
    raise TypeError(f"a {name} is a number, not an array")
