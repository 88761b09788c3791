"""The 32 threads of a warp. A `mask` has a bit for each lane that takes part."""

from typing import Any

from emberjit import _native

active_mask = _native.warp_active


def _lanes(mask: Any) -> Any:
    """Lets a mask be written as 0xFFFFFFFF, which no i32 holds."""
    return _native.u32(mask % 2**32) if isinstance(mask, int) else mask


def sync(mask: Any) -> None:
    """Waits for the lanes in the mask."""
    _native.warp_sync(_lanes(mask))


def all_nonzero(mask: Any, predicate: Any) -> Any:
    return _native.warp_all(_lanes(mask), predicate)


def any_nonzero(mask: Any, predicate: Any) -> Any:
    return _native.warp_any(_lanes(mask), predicate)


def unique(mask: Any, predicate: Any) -> Any:
    """1 if every lane's predicate is nonzero, or none is."""
    return _native.warp_unique(_lanes(mask), predicate)


def ballot(predicate: Any) -> Any:
    """The mask of the whole warp's lanes whose predicate is nonzero."""
    return _native.warp_ballot(-1, predicate)


def match_any(mask: Any, value: Any) -> Any:
    """The mask of the lanes that have this one's value."""
    return _native.cast(_native.warp_match_any(_lanes(mask), value), _native.u32)


def match_all(mask: Any, val: Any) -> Any:
    """The mask, if all of its lanes have one value; else 0."""
    return _native.cast(_native.warp_match_all(_lanes(mask), val), _native.u32)


def shfl_sync(mask: Any, val: Any, offset: Any) -> Any:
    """What lane `offset` has for `val`, which may be a number, vector or matrix of any type."""
    return _native.shuffle(_lanes(mask), val, offset)


def shfl_up(mask: Any, val: Any, offset: Any) -> Any:
    """What the lane `offset` below has, or this one if there is none."""
    return _native.shuffle_up(_lanes(mask), val, offset)


def shfl_down(mask: Any, val: Any, offset: Any) -> Any:
    """What the lane `offset` above has, or this one if there is none."""
    return _native.shuffle_down(_lanes(mask), val, offset)


def shfl_xor(mask: Any, val: Any, offset: Any) -> Any:
    """What the lane has whose number differs from this one's in the bits of `offset`."""
    return _native.shuffle_xor(_lanes(mask), val, offset)


shfl_sync_i32 = shfl_sync_f32 = shfl_sync
shfl_up_i32 = shfl_up_f32 = shfl_up
shfl_down_i32 = shfl_down_f32 = shfl_down
shfl_xor_i32 = shfl_xor
