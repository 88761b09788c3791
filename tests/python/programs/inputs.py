"""Fills a program's arrays for one launch."""

import numpy as np

from programs.datatypes import U1
from programs.generator.arrays import Content


def _anything(rng, dtype, count):
    """Mostly small numbers, so that zeros and equal values are common."""
    if dtype is U1:
        return rng.random(count) < 0.5
    small = rng.integers(-2, 6, count)
    if not dtype.is_float:
        large = rng.integers(-(2**63), 2**63, count)
        return np.where(rng.random(count) < rng.choice([0, 0.3, 0.9]), large, small)
    values = np.where(rng.random(count) < 0.6, rng.normal(0, rng.choice([1, 3, 30]), count), small)
    info = np.finfo(dtype.numpy)
    special = [-0.0, 0.5, -2.5, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    is_special = rng.random(count) < rng.choice([0, 0, 0.05])
    return np.where(is_special, rng.choice(special, count), values)


def _indices(rng, bound, count):
    """Indices that neighbouring lanes share often, seldom or never."""
    style = rng.integers(5)
    if style == 0:
        return np.arange(count) // rng.integers(1, 6) % bound
    if style > 2:
        return rng.integers(0, bound, count)
    values = np.resize(rng.permutation(bound), count)
    if style == 1 and count:
        values[rng.integers(count)] = values[rng.integers(count)]
    return values


def _restricted(rng, array, launch, count):
    if array.content in (Content.INDICES, Content.PERMUTATION):
        bounds = array.bound.high
        bound = max(int(bounds[launch] if np.ndim(bounds) else bounds), 1)
        if array.content is Content.INDICES:
            return _indices(rng, bound, count)
        return np.resize(np.arange(bound) if rng.random() < 0.1 else rng.permutation(bound), count)
    if array.content is Content.POWERS:
        return rng.choice([1, -1, 2, -4], count)
    return np.zeros(count) if array.content is Content.COUNT else rng.integers(-4, 5, count)


def memory_name(array, member):
    """Which of the memories holds one member of an array."""
    name = (array.host or array).name
    return f"{name}.{member}" if member else name


def make_memories(program, seed, launch):
    """Flat NumPy arrays by name. Each array of the program is a view of one, or of several."""
    rng = np.random.default_rng([seed, launch])
    lengths, dtypes = {}, {}
    for array in program.arrays:
        for member, kind in array.element.members.items():
            name = memory_name(array, member)
            lengths[name] = max(lengths.get(name, 0), array.cells(launch, kind))
            dtypes[name] = kind.dtype
    memories = {
        name: _anything(rng, dtype, lengths[name]).astype(dtype.numpy)
        for name, dtype in dtypes.items()
    }
    for array in program.arrays:
        if array.content is not Content.ANYTHING:
            view = array.view(memories[array.name], launch, array.element)
            view[...] = _restricted(rng, array, launch, view.size).reshape(view.shape)
    return memories
