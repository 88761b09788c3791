"""What type checkers take for an array. Nothing imports this at run time unless it is asked for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

if TYPE_CHECKING:
    from emberjit._ndarray import Axes, Element

    class ArrayParameter(Protocol[Element, Axes]):  # pyright: ignore[reportInvalidTypeVarUse]
        """Any library's array, as a kernel sees it. `Any` admits those whose elements are boxed."""

        @property
        def shape(self) -> Any: ...
        def __getitem__(self, key: Any, /) -> Element | Any: ...
        def __setitem__(self, key: Any, value: Any, /) -> None: ...
        def __iter__(self) -> Iterator[Any]: ...


@runtime_checkable
class SupportsDLPack(Protocol):
    """An array that shares its memory through DLPack."""

    def __dlpack__(self, *arguments: Any, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> Any: ...


@runtime_checkable
class SupportsArray(Protocol):
    """An array that NumPy can view or copy."""

    def __array__(self) -> Any: ...


@runtime_checkable
class SupportsCudaArray(Protocol):
    """An array on a GPU that describes itself by CUDA's array interface."""

    @property
    def __cuda_array_interface__(self) -> Any: ...


TensorLike: TypeAlias = SupportsDLPack | SupportsArray | SupportsCudaArray
