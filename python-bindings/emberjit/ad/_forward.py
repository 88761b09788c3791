"""Forward mode."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from emberjit import _native
from emberjit._errors import ArgumentError
from emberjit._native import Storage
from emberjit._ndarray import Ndarray, unwrapped, write
from emberjit.ad._constant import Unfollowed
from emberjit.ad._derivatives import derivative_of, stored, stored_derivative
from emberjit.ad._flows import Flows
from emberjit.ad._replaced import Replaced
from emberjit.ad._scope import Scope


class FwdMode(Scope):
    """Inside it, kernels carry derivatives from `param.dual` to the `dual` of what they write.

    `seed` is the direction: a number for each component of `param`, which may be left out if there
    is only one. `loss` is an array, or a list of them, that must have a `dual`.
    """

    def __init__(
        self, loss: Any, param: Any, seed: Any = None, clear_gradients: bool = True
    ) -> None:
        super().__init__("dual", clear_gradients)
        self.loss = [unwrapped(x) for x in (loss if isinstance(loss, list) else [loss])]
        self.param, self.seed = unwrapped(param), seed
        self._is_param_a_result = False

    def __enter__(self) -> Self:
        self._require_first_entry()
        for array in (*self.loss, self.param):
            if derivative_of(array, "dual") is None:
                raise ArgumentError(f"{array!r} has no dual: make it with needs_dual=True")
        memory = self.param.dual._memory()
        shape, dtype = memory._form()
        seed = np.asarray(1 if self.seed is None else self.seed, dtype)
        if seed.size != np.prod(shape):
            raise ArgumentError(f"the seed needs a number for each component of {self.param!r}")
        self._clear()
        for array in (*self.loss, self.param):
            if isinstance(array, Ndarray):
                self._clear_once(array)
        write(memory, seed.reshape(shape))
        self._open()
        return self

    def __exit__(self, kind: type[BaseException] | None, *failure: object) -> None:
        self._close()
        if not any(array is self.param for array in self.loss):
            self.param.dual.fill(0)
        for array in self.loss if kind is None else ():
            if cut := self.cuts.marks.find(stored(array)):
                raise cut.error()

    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held = kernel._hold(_native.FORWARD, arguments)
        leaves, param = held.leaves(), stored(self.param)
        written = (leaves[x.leaf] for x in held.flows(Flows).targets if x.is_followed)
        self._is_param_a_result |= any(array is param for array in written)
        return self._follow(kernel, arguments, held, held.run)

    def _write(self, storage: Storage, key: Any, source: Any, origin: Storage | None) -> None:
        if (derivative := stored_derivative(storage, "dual")) is None:
            return
        is_param = storage._whole is stored(self.param)._whole
        if is_param and origin is None:  # while it is being set, it keeps its seed
            if not (self._is_used(storage) if key is ... else self._is_param_a_result):
                return
        self._use(storage)
        if origin is not None:
            self._use(source)
            self._is_param_a_result |= is_param
            write(derivative, origin)
        elif key is ...:
            derivative.fill(0)
        else:
            derivative[key] = 0

    def replace(self, function: Replaced, run: Callable[[], Any], reverse: object) -> Any:
        """Only the reverse of a `grad_replaced` function was written by hand."""
        return _Constant(self).run(run) if function.is_constant else run()


class _Constant(Unfollowed):
    def launch(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        held = kernel._hold(_native.CUT_FORWARD, arguments)
        self.scope.use_all(held.arrays())
        return held.run()
