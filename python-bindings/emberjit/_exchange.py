"""Other libraries' arrays as kernel arguments, and as the operands of eager operations."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from emberjit import _native
from emberjit._autograd import gradient_of, is_in_function, note_write
from emberjit._ndarray import DLPACK_CUDA, Array, Viewable

DLPACK_MANAGED = 13


def torch_stream_getter() -> Callable[[int], int] | None:
    """What gives PyTorch's current stream on a device, once PyTorch has started CUDA."""
    torch = sys.modules["torch"]
    has_started = hasattr(torch, "cuda") and torch.cuda.is_initialized()
    return torch._C._cuda_getCurrentRawStream if has_started else None


def _from_cuda_tensor(torch: Any, tensor: Any) -> _native.DeviceView:
    if tensor.is_neg() or tensor.layout is not torch.strided:
        raise ValueError("a tensor that is sparse or lazily negated cannot be used in place")
    return _native.DeviceView(torch.utils.dlpack.to_dlpack(tensor.detach()), _native.stream(None))


def _from_tensor(torch: Any, source: Any) -> Array | _native.DeviceView:
    if type(source) is not torch.Tensor:  # a subclass's methods may copy
        source = torch.Tensor.as_subclass(source, torch.Tensor)
    if source.is_cuda:
        return _from_cuda_tensor(torch, source)
    # Unlike DLPack, this refuses a lazily negated tensor rather than dropping its sign.
    return _on_host(source.detach() if source.requires_grad else source, torch.Tensor.numpy)


def _from_interface(source: Any, interface: dict[str, Any]) -> _native.DeviceView:
    if interface.get("mask") is not None:
        raise ValueError("an array with a mask cannot be used in place")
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
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.Tensor):
        if source.requires_grad and is_in_function(torch):
            gradient_of(source)  # which that function's `backward` may expect, as in gstaichi
        return _from_tensor(torch, source)
    # This comes before DLPack, since it names the stream that must wait for the launch.
    if (interface := getattr(source, "__cuda_array_interface__", None)) is not None:
        return _from_interface(source, interface)
    if hasattr(source, "__dlpack__"):
        kind = source.__dlpack_device__()[0] if hasattr(source, "__dlpack_device__") else None
        is_on_device = kind in (DLPACK_CUDA, DLPACK_MANAGED)
        return _from_device_dlpack(source) if is_on_device else _on_host(source, np.from_dlpack)
    if isinstance(source, np.generic):
        raise TypeError(f"a {type(source).__name__} is a number, not an array")
    return _on_host(source, lambda buffer: np.asarray(memoryview(buffer)))


def is_in_graph(source: Any) -> bool:
    """Whether it is a tensor whose operations PyTorch now differentiates, in either mode."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(source, torch.Tensor)):
        return False
    if source.requires_grad and torch.is_grad_enabled():
        return True
    return torch.autograd.forward_ad.unpack_dual(source).tangent is not None


def target(out: Any) -> _native.Storage | Array | _native.DeviceView:
    """What an eager operation writes. It is never a copy, as what `__array__` gives may be."""
    if isinstance(out, Viewable):
        return out._memory()
    return out if isinstance(out, np.ndarray) else view(out)


def written(out: Any) -> _native.Storage | Array | _native.DeviceView:
    """Likewise, for an operation that is about to run."""
    note_write(out, "out")
    return target(out)


def _on_host(source: Any, make_view: Callable[[Any], Array]) -> Array:
    try:
        return make_view(source)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        name = type(source).__name__
        raise TypeError(f"a {name} cannot be used in place as an array: {error}") from error
