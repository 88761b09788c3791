"""Python functions whose gradient is written by hand, or that have none."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

from emberjit import _observer
from emberjit._errors import ArgumentError


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


class Replaced:
    """A Python function or method, with a gradient of its own."""

    __name__: str

    def __init__(self, run: Callable[..., Any], grad: Callable[..., Any] | None) -> None:
        functools.update_wrapper(self, run, updated=())
        self.run, self.grad = run, grad

    @property
    def is_constant(self) -> bool:
        return self.grad is _nothing

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        observer = _observer.current()
        if hasattr(observer, "replace"):
            return observer.replace(
                self,
                functools.partial(self.run, *arguments, **keywords),
                functools.partial(self.grad or _nothing, *arguments, **keywords),
            )
        if not self.is_constant:
            return self.run(*arguments, **keywords)
        with _observer.unaudited():
            return self.run(*arguments, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> "Replaced":
        if instance is None:
            return self
        grad = self.grad
        if grad is not None and not self.is_constant:
            grad = MethodType(grad, instance)
        return Replaced(MethodType(self.run, instance), grad)


def grad_replaced(function: Callable[..., Any]) -> Replaced:
    """Marks a Python function whose gradient is the one that `grad_for` gives it."""
    return Replaced(function, None)


def grad_for(primal: Replaced) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes a function, with the same parameters, the gradient of a `grad_replaced` one."""
    if not isinstance(primal, Replaced) or primal.grad is not None:
        raise ArgumentError(f"grad_for needs a grad_replaced function with no gradient: {primal!r}")

    def attach(gradient: Callable[..., Any]) -> Callable[..., Any]:
        primal.grad = gradient
        return gradient

    return attach


def no_grad(function: Callable[..., Any]) -> Replaced:
    """Marks a Python function all of whose results are constants: what its kernels and its Python
    code write, and what it reads and returns."""
    return Replaced(function, _nothing)
