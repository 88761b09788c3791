"""All the threads of a launch."""

from emberjit import _native

memfence = _native.grid_fence
