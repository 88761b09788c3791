"""What `==` and `!=` give for two of emberjit's arrays.

Lists and weak sets find an item with `==`, so its truth must say whether the two are one object. A
plain bool would also pass for a mask, as in `m * (a == b)`, so this answers nothing but `if`.
"""

from typing import Any, NoReturn


class _NotAMaskError(TypeError, AttributeError):
    def __init__(self) -> None:
        super().__init__(
            "`==` and `!=` of two ndarrays or fields only tell whether they are the same object; "
            "to compare their elements, use ti.eq(a, b) or ti.ne(a, b)"
        )


class Identity:
    __slots__ = ("_is_true",)

    def __init__(self, is_true: bool) -> None:
        self._is_true = is_true

    def __bool__(self) -> bool:
        return self._is_true

    def __eq__(self, other: object) -> bool:
        return self._is_true == other

    def __hash__(self) -> int:
        return hash(self._is_true)

    def __repr__(self) -> str:
        return f"<{self._is_true}, by the arrays' identity; ti.eq and ti.ne compare their elements>"

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise _NotAMaskError

    __array__ = __getattr__ = __getitem__ = __index__ = __invert__ = __iter__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _refuse


ANSWERS = Identity(False), Identity(True)
