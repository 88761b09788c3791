"""Which of a kernel's inputs reach what it writes, as compiler/autodiff/autodiff.h describes."""

import struct
from typing import NamedTuple

from emberjit import _native

_ROW = struct.Struct("5I")
RESULT = -1  # stands for the kernel's result, in place of a leaf


class Target(NamedTuple):
    leaf: int
    location: tuple[int, ...]  # of a store to it
    sources: int  # a bit for each leaf
    lost_in: tuple[int, ...]  # the plain arrays that lose a derivative, on its way here or here
    is_varied: bool  # some source has a derivative
    is_followed: bool  # it has one itself


def _bits_of(number: int) -> tuple[int, ...]:
    return tuple(i for i, digit in enumerate(reversed(f"{number:b}")) if digit == "1")


class Flows:
    """Leaves are named by their numbers, which index `paths` and a held launch's `leaves()`."""

    def __init__(self, paths: tuple[str, ...], stored: bytes) -> None:
        count = len(paths)

        def in_role(role: int) -> tuple[int, ...]:
            return tuple(leaf for leaf in range(count) if stored[leaf] == role)

        self.paths = paths
        self.followed = in_role(_native.FLOW_FOLLOWED)
        self.plain = in_role(_native.FLOW_PLAIN_ARRAY)
        self.values = in_role(_native.FLOW_VALUE)
        self.arrays = self.followed + self.plain
        with_derivatives = sum(1 << leaf for leaf in self.followed)
        self.targets: list[Target] = []
        row_bytes = _ROW.size + count // 4 + 1
        for start in range(count, len(stored), row_bytes):
            leaf, *location = _ROW.unpack_from(stored, start)
            bits = int.from_bytes(stored[start + _ROW.size : start + row_bytes], "little")
            is_varied, lost_in = bool(bits & with_derivatives), _bits_of(bits >> count)
            self.targets.append(
                Target(
                    leaf if leaf < count else RESULT,
                    tuple(location),
                    sources=bits & ((1 << count) - 1),
                    lost_in=(*lost_in, leaf) if is_varied and leaf in self.plain else lost_in,
                    is_varied=is_varied,
                    is_followed=bool(with_derivatives >> leaf & 1),
                )
            )
        self.written = {target.leaf: target for target in self.targets if target.leaf != RESULT}
        self.result_is_varied = any(x.is_varied for x in self.targets if x.leaf == RESULT)
        self.loses_derivatives = any(x.is_varied and not x.is_followed for x in self.targets)
