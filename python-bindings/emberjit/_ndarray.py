"""Arrays that emberjit allocates. Kernels take them, and NumPy's, by reference."""

import contextlib
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeAlias

import numpy as np

from emberjit import _autograd, _native, _observer
from emberjit._annotations import NDArray, subscripts
from emberjit._convert import as_array, as_stored
from emberjit._errors import ArgumentError

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Element = TypeVar("Element", covariant=True, default=Any)
    Axes = TypeVar("Axes", covariant=True, default=Any)
else:
    from typing import TypeVar

    Element, Axes = TypeVar("Element"), TypeVar("Axes")

Array: TypeAlias = np.ndarray[Any, Any]
DLPACK_CPU, DLPACK_CUDA = 1, 2
REDUCTIONS = np.sum, np.min, np.max, np.amin, np.amax, np.any, np.all
MEASURES = np.shape, np.ndim, np.size


class Viewable:
    """The copies and exports that ndarrays and fields share."""

    _memory: Callable[[], _native.Storage]  # with its axes in the user's order
    _is_live: Callable[[], bool]

    def has_grad(self) -> bool:
        """Whether its `grad` has memory."""
        return _has_memory(getattr(self, "grad", None))

    def has_dual(self) -> bool:
        """Whether its `dual` has memory."""
        return _has_memory(getattr(self, "dual", None))

    def to_numpy(self, dtype: Any = None, *, copy: bool | None = True) -> Array:
        """Its values, with the element's axes last.

        `copy=False` gives a view of the same memory, or raises. None gives a view if it can.
        """
        memory = self._memory()
        kind = None if dtype is None else _native.numpy_type(dtype)
        if not copy:
            is_converted = kind is not None and kind != memory._form()[1]
            if _gives_view(copy, "is on a GPU" if memory._on_device else None) and _gives_view(
                copy, f"does not hold {kind}" if is_converted else None
            ):
                return memory._view()
        copied = read(memory)
        return copied if dtype is None else as_stored(copied, kind)

    def from_numpy(self, values: Any) -> None:
        """Copies in an array of the same shape, converting its type. Each value must fit."""
        array = as_array(values)
        if array.dtype == object and not array.ndim:
            raise ArgumentError(
                f"NumPy cannot read a {type(values).__name__}; copy an array that it cannot read, "
                "such as one on a GPU, with ti.cast(source, x.dtype, out=x)"
            )
        write(self._memory(), array)

    def to_torch(self, device: Any = None, *, copy: bool | None = True) -> Any:
        """Its values as a PyTorch tensor. `copy` is as for `to_numpy`.

        Unless `device` is given, a copy is on the CPU and a view is where the array is.
        """
        torch = import_torch()
        if not copy:
            view = torch.from_dlpack(self)
            wanted = view.device if device is None else torch.device(device)
            is_here = wanted.type == view.device.type and wanted.index in (None, view.device.index)
            if _gives_view(copy, None if is_here else f"is not on {wanted}"):
                return view
        if self._memory()._on_device and torch.device(device or "cpu").type == "cuda":
            return torch.from_dlpack(self).to(
                device, copy=True, memory_format=torch.contiguous_format
            )
        return as_tensor(Viewable.to_numpy(self), device)

    def from_torch(self, tensor: Any) -> None:
        """Copies in a PyTorch tensor of the same shape, converting its type."""
        memory = self._memory()
        if not (memory._on_device and tensor.is_cuda and tensor.shape == memory._form()[0]):
            self.from_numpy(tensor.numpy(force=True))
            return
        view, tensor = import_torch().from_dlpack(self), tensor.detach()
        if tensor.is_complex() or not (view.is_floating_point() or view.dtype == tensor.dtype):
            self.from_numpy(tensor.numpy(force=True))  # which checks that the values fit
        else:
            view.copy_(tensor)

    def to_dlpack(self, versioned: bool = False) -> Any:
        """A DLPack capsule over the same memory. A versioned one is of DLPack 1."""
        stream = _native.stream(None) if self._memory()._on_device else None
        return self.__dlpack__(stream=stream, **({"max_version": (1, 0)} if versioned else {}))

    def __dlpack__(self, **options: Any) -> Any:
        memory = self._memory()
        if not memory._on_device:
            return memory._view().__dlpack__(**options)
        from emberjit import _device

        return _device.export_dlpack(memory, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = _native.device() if self._memory()._on_device else None
        return (DLPACK_CUDA, device[0]) if device else (DLPACK_CPU, 0)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if _native.device() is None or _native.in_kernel():
            raise AttributeError("only an array on a GPU has __cuda_array_interface__")
        from emberjit import _device

        return _device.export_interface(self._memory())

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        """PyTorch works on a view. Without this, `tensor += x` would not write the tensor."""
        return _autograd.call_on_views(import_torch(), function, arguments, options or {}, Viewable)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        """NumPy's functions keep NumPy's rules, rather than use attributes of the same names."""
        if not all(issubclass(kind, Viewable | np.ndarray) for kind in types):
            return NotImplemented
        if function in REDUCTIONS or function in MEASURES:
            if arguments and arguments[0] is self:
                arguments = self._for_numpy(function), *arguments[1:]
            elif options.get("a") is self:
                options = options | {"a": self._for_numpy(function)}
        return getattr(function, "_implementation", function)(*arguments, **options)

    def _for_numpy(self, function: Any) -> Array:
        if function in REDUCTIONS:
            return np.asarray(self)
        return np.broadcast_to(0, self._memory()._form()[0])  # which reads no element

    def __bool__(self) -> bool:
        """One number is true unless it is 0. More are true, as `if x.grad:` expects, unless an
        operation computed them. A kernel tests only that the array is there."""
        if _native.in_kernel() or not self._is_live():
            return True
        memory = self._memory()
        if math.prod(memory._form()[0]) == 1:
            value = memory[(0,) * len(memory.shape)]
            return bool(value.any() if memory.element_type.ndim else value)
        if memory._is_result:
            raise ValueError(
                "the result of an operation on arrays is neither true nor false; use its any() or "
                "all()"
            )
        return True

    def __dir__(self) -> list[str]:
        """Programs read each attribute that this names."""
        absent = () if _native.device() else ("__cuda_array_interface__",)
        return [name for name in super().__dir__() if name not in absent]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        memory = self._memory()
        if memory._on_device and copy is not False:
            return np.asarray(read(memory), dtype)
        return to_array(memory._view(), dtype, copy)


def _has_memory(array: Any) -> bool:
    return array is not None and array.shape is not None


def _gives_view(copy: bool | None, obstacle: str | None) -> bool:
    if obstacle and copy is not None:
        raise ValueError(f"copy=False asks for a view, but the array {obstacle}")
    return not obstacle


def unwrapped(array: Any) -> Any:
    """The field or the ndarray of a `ti.Tensor`; any other object as it is."""
    return array._wrapped if isinstance(array, _native.TensorBase) else array


def to_array(view: Array, dtype: Any, copy: bool | None) -> Array:
    """What `__array__` gives. NumPy 1 does not take `copy=None`."""
    return np.asarray(view, dtype) if copy is None else np.array(view, dtype, copy=copy)


def import_torch() -> Any:
    import torch  # type: ignore[import-not-found, unused-ignore]

    return torch


def as_tensor(values: Array, device: Any) -> Any:
    return import_torch().as_tensor(values, device=device)


def read(memory: _native.Storage) -> Array:
    copied: Array = memory._read_into(np.empty(*memory._form()))
    return copied


def write(memory: _native.Storage, source: Array | _native.Storage) -> None:
    """Converts the type, if each value fits, but does not broadcast."""
    shape, dtype = memory._form()
    given, kind = (source.shape, source.dtype) if isinstance(source, np.ndarray) else source._form()
    if given != shape:
        raise ArgumentError(f"expected an array of shape {shape}, but got {given}")
    if kind == dtype:
        memory._write(source)
        return
    recorder = _native.recorder()
    is_launched = recorder and recorder.follows(source)
    # Only a recording can follow NumPy's conversion. Others are told of the source.
    with _observer.observed_by(False if is_launched or not recorder else recorder):
        converted = as_stored(source if isinstance(source, np.ndarray) else read(source), dtype)
    if is_launched:
        _native.cast(source, dtype, out=memory)  # type: ignore[call-overload, unused-ignore]
    else:
        memory._write(converted, source)


def integers(given: Any) -> tuple[int, ...]:
    """Takes one integer or a sequence of them."""
    return tuple(map(operator.index, given if np.iterable(given) else (given,)))


def as_shape(given: Any) -> tuple[int, ...]:
    with contextlib.suppress(TypeError):
        shape = integers(given)
        if all(0 < extent < 2**31 for extent in shape):
            return shape
    raise ArgumentError(f"a shape needs integers from 1 to {2**31 - 1}, but got {given!r}")


def is_real(kind: _native.Type) -> bool:
    return np.issubdtype(_native.numpy_type(kind), np.floating)


def require_real(kind: _native.Type) -> None:
    if not is_real(kind):
        raise ArgumentError(f"only floats have derivatives, but the element type is {kind}")


class ArrayType(NamedTuple):
    element_type: _native.Type
    shape: tuple[int, ...] | None


class Ndarray(_native.Storage, Viewable, Generic[Element, Axes]):
    """A zero-filled array of scalars, vectors or matrices, freed with its last reference.

    As an annotation, `Ndarray[ti.f32, Literal[2]]` gives the element type and the number of axes.
    """

    grad: "Ndarray[Element, Axes] | Any" = None  # unless it was made with needs_grad
    dual: "Ndarray[Element, Axes] | Any" = None  # or with needs_dual
    __array_priority__ = -1.0  # so that NumPy's numbers defer to it, and NumPy's arrays do not

    if TYPE_CHECKING:

        def __getitem__(self, key: Any, /) -> Element: ...

    def __class_getitem__(cls, arguments: Any) -> NDArray:
        return NDArray(*subscripts(arguments))

    def _memory(self) -> _native.Storage:
        return self

    def _is_live(self) -> bool:
        return self.shape is not None

    @property
    def dtype(self) -> _native.Type | None:
        """The type of an element's components."""
        return self.element_type.dtype

    @property
    def element_shape(self) -> tuple[int, ...]:
        return self.element_type.get_shape()

    def get_type(self) -> ArrayType:
        return ArrayType(self.element_type, self.shape)

    def copy_from(self, other: "Ndarray") -> None:
        """Copies in another ndarray of the same shape, converting its type."""
        if not isinstance(other := unwrapped(other), Ndarray):
            raise ArgumentError(f"expected an ndarray, but got {type(other).__name__}")
        write(self, other)

    def _derivatives(self) -> dict[str, "Ndarray"]:
        return {kind: x for kind in ("grad", "dual") if (x := getattr(self, kind)) is not None}

    def __deepcopy__(self, memo: object = None) -> Self:
        self._form()  # raises after a reset
        copied = type(self)(self.element_type, self.shape, layout=self.layout)
        copied.copy_from(self)
        vars(copied).update({kind: x.__deepcopy__() for kind, x in self._derivatives().items()})
        return copied

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy is made where the process that loads it runs kernels."""
        state = self.element_type, self.shape, self.to_numpy(), self.layout
        return _restore, state, self._derivatives()

    def __iter__(self) -> Any:
        raise TypeError("an ndarray cannot be iterated over in Python; use to_numpy()")

    def _shown(self) -> Array | None:
        """Its values, unless it has been freed or a kernel is compiling."""
        with _observer.suspended():  # text is not read back
            return None if self.shape is None or _native.in_kernel() else np.asarray(self)

    def __str__(self) -> str:
        return repr(self) if (values := self._shown()) is None else str(values)

    def __repr__(self) -> str:
        if (values := self._shown()) is None:
            return f"<ndarray of {self.element_type} with shape {self.shape}>"
        text = np.array2string(values, separator=", ", prefix="ndarray(", suffix=",")
        is_whole = 0 < values.size <= np.get_printoptions()["threshold"]
        shape = "" if is_whole else f"shape={self.shape}, "
        return f"ndarray({text}, {shape}dtype={self.element_type})"


class ScalarNdarray(Ndarray):
    pass


class VectorNdarray(Ndarray):
    @property
    def n(self) -> int:
        return self.element_type.n


class MatrixNdarray(Ndarray):
    @property
    def n(self) -> int:
        return self.element_type.n

    @property
    def m(self) -> int:
        return self.element_type.m


_CLASSES = ScalarNdarray, VectorNdarray, MatrixNdarray


def ndarray(
    dtype: Any,
    shape: Any,
    needs_grad: bool = False,
    needs_dual: bool = False,
    *,
    layout: Any = None,
    fill: Any = None,
) -> Ndarray:
    """Allocates zeros, or `fill`. `dtype` is a scalar, vector or matrix type, and `shape` an int or
    a tuple.

    With `needs_grad`, its `grad` is a second ndarray of zeros with the same form, and likewise its
    `dual` with `needs_dual`. `layout` lists the axes from the slowest in memory to the fastest.
    """
    element = _native.as_type(dtype)
    if element is None:
        raise ArgumentError(f"an ndarray holds scalars, vectors or matrices, but got {dtype!r}")
    array = _CLASSES[element.ndim](element, as_shape(shape), layout=layout)
    if fill is not None:
        array.fill(fill)
    for kind in ["grad"] * bool(needs_grad) + ["dual"] * bool(needs_dual):
        require_real(element)
        setattr(array, kind, ndarray(element, array.shape, layout=array.layout))
    if needs_grad:
        _native.note_gradient()
    return array


def _restore(
    element: _native.Type, shape: tuple[int, ...], values: Array, layout: Any = None
) -> Ndarray:
    # As an operation's result, it may be empty.
    array = _CLASSES[element.ndim](element, shape, layout=layout)
    array.from_numpy(values)
    return array
