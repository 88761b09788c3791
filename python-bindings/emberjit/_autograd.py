"""What PyTorch's autograd must be told of kernels, and how they find a tensor's gradient."""

import sys
import warnings
import weakref
from collections.abc import Callable, Container, Sequence
from threading import get_ident
from typing import Any

from emberjit import _native, _observer
from emberjit._errors import ArgumentError
from emberjit._observer import Uses


def _torch_of(array: Any) -> Any:
    """PyTorch, if this is a tensor."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else None


def _existing_gradient(tensor: Any) -> Any:
    if tensor.is_leaf:
        return tensor.grad
    with warnings.catch_warnings(action="ignore"):  # that autograd fills only a leaf's
        return tensor.grad


def gradient_of(array: Any) -> Any:
    """The `grad` of a tensor that requires one, made if need be. For anything else, None."""
    if not ((torch := _torch_of(array)) and array.requires_grad):
        return None
    gradient = _existing_gradient(array)
    if gradient is None:
        array.grad = gradient = torch.zeros_like(array, memory_format=torch.contiguous_format)
    elif 0 in gradient.stride():  # one number stands for many, as after `sum().backward()`
        array.grad = gradient = gradient.clone(memory_format=torch.contiguous_format)
    return gradient


def is_in_function(torch: Any) -> bool:
    """Whether the `forward` of an autograd.Function is running. Unlike `no_grad`, that turns
    forward derivatives off too."""
    return not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())


def prepare_gradients(leaves: Sequence[Any], written: Container[int]) -> bool:
    """Comes before a kernel's gradient, which zeroes the gradients of what the kernel wrote. In a
    backward pass those may be autograd's, which gives one tensor to several functions. So they are
    replaced by copies. Gives whether any was."""
    if not (torch := sys.modules.get("torch")):
        return False
    is_replaced = False
    for leaf, array in enumerate(leaves):
        gradient = None if isinstance(array, _native.Storage) else gradient_of(array)
        if gradient is not None and leaf in written and torch._C._current_graph_task_id() >= 0:
            array.grad, is_replaced = gradient.detach().clone(), True
    return is_replaced


# A tape sees to the gradients of the tensors that its thread writes.
taping_threads: set[int] = set()

# Guard.poll of each guard that is on. It must not take our own writes for another thread's.
version_polls: list[Callable[[bool], None]] = []


def note_write(array: Any, path: str) -> None:
    """Comes before emberjit writes another library's array."""
    if not (torch := _torch_of(array)):
        return
    if array.requires_grad and torch.is_grad_enabled() and get_ident() not in taping_threads:
        if not (array if array._base is None else array._base).is_leaf:
            raise ArgumentError(
                f"`{path}` is written, but it is a tensor that PyTorch computed and would "
                "differentiate as it was; use ti.ad.torch_function, or if no gradient is to pass "
                "through it, pass `tensor.detach()`"
            )
        gradient_of(array)  # for the program to set, before it calls `kernel.grad`
    for poll in version_polls:
        poll(True)
    torch._C._increment_version([array])
    for poll in version_polls:
        poll(False)


# The tensors over our arrays that are operands of PyTorch's, by the id of the ndarray or field.
_views: dict[int, tuple[weakref.ref[Any], Any]] = {}
# The storages of those that autograd may have saved. It raises in the backward pass if one has been
# written since, but only if it is told.
_saved: dict[int, _native.Storage] = {}


def call_on_views(
    torch: Any, function: Any, arguments: Any, options: dict[str, Any], ours: type
) -> Any:
    """Calls a function of PyTorch's, with a tensor over each array of the class `ours`."""
    arrays: list[Any] = []

    def viewed(value: Any) -> Any:
        if isinstance(value, ours):
            arrays.append(value)
            return _view(torch, value)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(viewed, value))
        return value

    arguments, options = viewed(arguments), dict(viewed([*options.items()]))
    result = function(*arguments, **options)
    results = result if isinstance(result, tuple) else (result,)
    if arrays and any(getattr(x, "requires_grad", False) for x in results):
        _saved.update((id(array), array._memory()._whole) for array in arrays)
        _observer.watch_other_threads(_see)
    return result


def _view(torch: Any, array: Any) -> Any:
    key = id(array)
    if key not in _views or (tensor := _views[key][0]()) is None:
        tensor = torch.from_dlpack(array)
        _views[key] = weakref.ref(tensor, lambda _: _forget(key)), array
    return tensor


def _forget(key: int) -> None:
    del _views[key]
    if _saved.pop(key, None) is not None and not _saved:
        _observer.unwatch_other_threads(_see)


def _see(title: str, uses: Uses) -> None:
    ours = (x for _, x, is_written in uses if is_written and isinstance(x, _native.Storage))
    written = {id(storage._whole) for storage in ours}
    for key, storage in list(_saved.items()):
        if id(storage) in written and key in _views:
            note_write(_views[key][0](), "")
