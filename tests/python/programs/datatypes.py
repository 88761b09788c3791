"""The types of the kernel language. Each prints as it is spelt in a program."""

import dataclasses

import numpy as np


class DType:
    """The type of one number."""

    def __init__(self, name):
        self.name = name
        self.bits = int(name[1:])
        self.is_float = name[0] == "f"
        self.least = -(2 ** (self.bits - 1)) if name[0] == "i" else 0
        self.mask = 2**self.bits - 1
        self.numpy = np.dtype(f"{name[0]}{self.bits // 8}" if self.bits > 1 else bool).type
        # Floats beat integers, then the wider type wins, then the unsigned one.
        self.rank = (self.is_float, self.bits, name[0] == "u")

    def __repr__(self):
        return f"ti.{self.name}"

    def wrap(self, integer):
        """The value that an integer of any size has when it is stored in this integer type."""
        return ((integer - self.least) & self.mask) + self.least


INTEGERS = I8, I16, I32, I64, U8, U16, U32, U64 = [
    DType(f"{kind}{bits}") for kind in "iu" for bits in (8, 16, 32, 64)
]
FLOATS = F16, F32, F64 = [DType(f"f{bits}") for bits in (16, 32, 64)]
U1 = DType("u1")
DTYPES = [U1, *INTEGERS, *FLOATS]


def promote(left, right):
    return left if left.rank >= right.rank else right


@dataclasses.dataclass(frozen=True)
class Type:
    """The type of a number, a vector or a matrix."""

    dtype: DType
    shape: tuple[int, ...] = ()

    def __repr__(self):
        if not self.shape:
            return repr(self.dtype)
        maker = "vector" if len(self.shape) == 1 else "matrix"
        return f"ti.types.{maker}({', '.join(map(str, self.shape))}, {self.dtype})"

    @property
    def members(self):
        """Lets this stand wherever a struct may: it is like one with a single, nameless member."""
        return {"": self}

    def of(self, dtype):
        """The type with this shape and another type of component."""
        return Type(dtype, self.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class StructType:
    name: str
    members: dict[str, Type]

    def __repr__(self):
        return self.name
