"""Kernels in PyTorch's autograd."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from emberjit import _native, _observer
from emberjit._errors import ArgumentError
from emberjit._ndarray import import_torch, ndarray


def gradient_of(array: Any) -> Any:
    """The `grad` of a tensor that requires one, made if need be. For anything else, None."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(array, torch.Tensor) and array.requires_grad):
        return None
    if array.is_leaf and array.grad is not None:
        return array.grad
    with warnings.catch_warnings(action="ignore"):  # that autograd fills only a leaf's
        if array.grad is None:
            array.grad = torch.zeros_like(array, memory_format=torch.contiguous_format)
        return array.grad


def gradients_of_results(arrays: Iterable[Any], reverse: Any, are_ours: bool) -> list[Any]:
    """Given a launch's arrays and its gradient's launch, the gradients of those that it writes:
    of the ndarrays and fields if they `are_ours`, and otherwise of the tensors."""
    wanted = {
        f"{path}.grad"
        for path, array, is_written in arrays
        if is_written and isinstance(array, _native.Storage) == are_ours
    }
    return [array for path, array, _ in reverse.arrays() if path in wanted] if wanted else []


def set_to_zero(array: Any) -> None:
    """It takes any library's array of floats, on either device."""
    _native.cast(0, _native.f32, out=array)


@functools.lru_cache(maxsize=1)
def _cleared_in(backward_pass: int) -> set[int]:
    return set()


def _clear_once(gradients: list[Any], backward_pass: int) -> None:
    """A field carries gradients from one call to another in a pass, but not to the next pass."""
    for gradient in gradients:
        if (address := gradient._export()[0]) not in _cleared_in(backward_pass):
            _cleared_in(backward_pass).add(address)
            set_to_zero(gradient)


@functools.cache
def _function_class() -> Any:
    torch = import_torch()

    def forward(context: Any, kernel: Any, written: list[int], *arguments: Any) -> Any:
        values = [a.detach() if torch.is_tensor(a) else a for a in arguments]
        tensors = [i for i, a in enumerate(values) if torch.is_tensor(a)]
        wanted = [i for i in tensors if context.needs_input_grad[2 + i]]
        for i in written:  # the caller's tensor is the output's first value
            values[i] = values[i].clone(memory_format=torch.contiguous_format)
        differentiable = {i for i in (*wanted, *written) if values[i].is_floating_point()}
        for i in differentiable:
            values[i].requires_grad_()
        context.held = values, *_hold(kernel, values, written)
        context.written, context.wanted = written, wanted
        return tuple(values[i].detach() for i in written)

    def backward(context: Any, *seeds: Any) -> Any:
        if context.held is None:
            raise RuntimeError("to run backward through a kernel twice, pass retain_graph=True")
        values, reverse, ledger, balance, scratch = context.held
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            context.held = None  # as PyTorch frees what its own functions saved
        for value in values:
            if torch.is_tensor(value) and value.requires_grad:
                gradient_of(value).zero_()
        for i, seed in zip(context.written, seeds, strict=True):
            if values[i].requires_grad:
                values[i].grad.copy_(seed)
        with _observer.suspended():
            _clear_once(scratch, torch._C._current_graph_task_id())
            ledger.copy_from(balance)  # a graph may be run backwards more than once
            reverse.run()
        found = [v.grad.clone() if i in context.wanted else None for i, v in enumerate(values)]
        return None, None, *found

    methods = {
        "forward": staticmethod(forward),
        "backward": staticmethod(torch.autograd.function.once_differentiable(backward)),
    }
    return type("Kernel", (torch.autograd.Function,), methods)


def _hold(kernel: Any, values: list[Any], written: list[int]) -> tuple[Any, ...]:
    """Runs the kernel. Gives its gradient's launch, the ledger of that, a copy of the ledger, and
    the gradients of the fields and ndarrays that it writes."""
    ledger, balance = (ndarray(_native.u32, (1, _native.LEDGER_COLUMNS)) for _ in range(2))
    arguments = *values, ledger, 0
    forward = kernel._hold(_native.CHECKED_PRIMAL, arguments)
    names = list(inspect.signature(kernel).parameters)
    for path, _, is_written in forward.arrays():
        if is_written and path in names and names.index(path) not in written:
            raise ArgumentError(f"{kernel.__name__} writes `{path}`, so list it among the outputs")
    reverse = kernel._hold(_native.CHECKED_REVERSE, arguments)
    for path, array, _ in reverse.arrays():
        primal = path.removesuffix(".grad")
        if primal != path and primal not in names and not isinstance(array, _native.Storage):
            raise ArgumentError(f"autograd cannot see the tensor `{primal}`; make it a parameter")
    scratch = gradients_of_results(forward.arrays(), reverse, are_ours=True)
    with _observer.suspended():
        forward.run()
        balance.copy_from(ledger)
    return reverse, ledger, balance, scratch


def torch_function(kernel: Any, outputs: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """A kernel as a function of tensors that PyTorch can differentiate.

    `outputs` names the parameters that the kernel writes. The function takes the others, in order,
    and gives the outputs: a tensor, or a tuple if there are several. Each name maps to what makes
    that output's first value from those same arguments, such as `torch.zeros_like`.
    """
    leading = [kernel.__self__] if inspect.ismethod(kernel) else []
    kernel = getattr(kernel, "__func__", kernel)
    if not isinstance(kernel, _native.Kernel):
        raise ArgumentError(f"expected a kernel, but got {kernel!r}")
    names = list(inspect.signature(kernel).parameters)
    inputs = [name for name in names[len(leading) :] if name not in outputs]
    if not outputs or not outputs.keys() <= set(names):
        raise ArgumentError(f"outputs must name some of {', '.join(names)}: {list(outputs)}")
    written = [names.index(name) for name in outputs]

    def apply(*arguments: Any) -> Any:
        if len(arguments) != len(inputs):
            raise ArgumentError(f"expected {', '.join(inputs)}, but got {len(arguments)} arguments")
        given = dict(zip(inputs, arguments, strict=True))
        given |= {name: make(*arguments) for name, make in outputs.items()}
        ordered = [given[name] for name in names[len(leading) :]]
        results = _function_class().apply(kernel, written, *leading, *ordered)
        return results[0] if len(results) == 1 else results

    return apply
