"""The threads of a block. `ti.loop_config(block_dim=...)` says how many there are."""

from typing import Any

from emberjit import _native

sync = _native.block_sync
sync_all_nonzero = _native.block_all
sync_any_nonzero = _native.block_any
sync_count_nonzero = _native.block_count
mem_sync = _native.block_fence
thread_idx = _native.thread_idx
global_thread_idx = _native.global_thread_idx


def SharedArray(shape: Any, dtype: Any) -> Any:
    """An array that a block's threads share. Its shape is constant, and its values start unset."""
    return _native.shared_array(shape, dtype)
