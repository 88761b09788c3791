"""The cache of compiled kernels."""

from emberjit import _native


def stats() -> dict[str, int]:
    """What the cache has done in this process.

    `source_hits` counts kernels found by their source, with nothing parsed; `ir_hits` those that
    were lowered again and then found; `compiles` those that LLVM compiled; and `store_errors` the
    reads and writes that failed or met damage.
    """
    return _native.counters()
