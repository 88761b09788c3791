"""The inputs and the NumPy references of the programs outside the suite."""

from typing import Any

import numpy as np

from benchmarks.references import Array

# The D2Q9 lattice: each direction's step and weight, and the direction opposite to it.
STEPS = (0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)
WEIGHTS = 4 / 9, *[1 / 9] * 4, *[1 / 36] * 4
OPPOSITE = 0, 3, 4, 1, 2, 7, 8, 5, 6
CLOTH_ITERATIONS, RELAXATION, GRAVITY = 8, 0.2, -9.8
LONGEST_QUERY = 31


def channel(side: int) -> tuple[Any, ...]:
    """A disturbed flow past a cylinder, inside four walls."""
    i, j = np.indices((side, side)) / side
    solid = np.hypot(i - 0.3, j - 0.5) < 0.12
    solid[[0, -1]] = solid[:, [0, -1]] = True
    noise = np.random.default_rng(side).uniform(0.95, 1.05, (side, side, 9))
    f = (noise * WEIGHTS * (1 + 0.3 * np.array(STEPS)[:, 0])).astype(np.float32)
    return 1.7, solid.astype(np.int32), f, np.zeros_like(f)


def lattice_boltzmann(rows: Array, omega: float, solid: Array, f: Array, _: Array) -> Any:
    arrived = np.empty((len(rows), *f.shape[1:]))
    for k, step in enumerate(STEPS):
        blocked, streamed = (np.roll(x, step, (0, 1))[rows] for x in (solid, f[..., k]))
        arrived[..., k] = np.where(blocked, f[rows, :, OPPOSITE[k]], streamed)
    density = arrived.sum(-1, keepdims=True)
    u = arrived @ np.array(STEPS) / density
    along, square = u @ np.array(STEPS).T, (u * u).sum(-1, keepdims=True)
    equilibrium = density * WEIGHTS * (1 + 3 * along + 4.5 * along**2 - 1.5 * square)
    return np.where(solid[rows, :, None], 0, arrived + omega * (equilibrium - arrived))


def sheet(side: int) -> tuple[Any, ...]:
    """A wrinkled square of triangles, pinned along one edge. A step leaves its inputs alone."""
    random, count = np.random.default_rng(side), side * side
    ids = np.arange(count, dtype=np.int32).reshape(side, side)
    pairs = (ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:]), (ids[:-1, :-1], ids[1:, 1:])
    edges = np.concatenate([np.stack(pair, -1).reshape(-1, 2) for pair in pairs])
    edges = edges[edges[:, 0].argsort(kind="stable")]
    flat = 0.05 * np.stack([ids // side, 0 * ids, ids % side], -1).reshape(-1, 3)
    rest = np.linalg.norm(flat[edges[:, 0]] - flat[edges[:, 1]], axis=1)
    x, v = flat + random.normal(0, 0.004, flat.shape), random.normal(0, 0.2, flat.shape)
    arrays = rest, ids.ravel() >= side, x, v, *np.zeros((3, count, 3))
    return 1 / 60, edges, *(array.astype(np.float32) for array in arrays)


def cloth(
    rows: Array, dt: float, edges: Array, rest: Array, w: Array, x: Array, v: Array, *_: Array
) -> Any:
    a, b = edges.T
    p = x + (w[:, None] > 0) * dt * (v + dt * np.array([0, GRAVITY, 0]))
    for _iteration in range(CLOTH_ITERATIONS):
        way = p[b] - p[a]
        length, total = np.linalg.norm(way, axis=1), w[a] + w[b]
        pull = way * ((length - rest) / (length * np.where(total > 0, total, 1)))[:, None]
        np.add.at(p, a, RELAXATION * w[a, None] * pull)
        np.add.at(p, b, -RELAXATION * w[b, None] * pull)
    return p[rows], ((p - x) / dt)[rows]


def blobs(count: int) -> tuple[Any, ...]:
    """Doubles, in 12 dimensions. The first 20 points are the centres to start from."""
    random = np.random.default_rng(count)
    points = random.normal(0, 2, (20, 12))[random.integers(20, size=count)]
    points += random.normal(size=points.shape)
    labels, members = np.zeros(count, np.int32), np.zeros(20, np.int32)
    return points, points[:20].copy(), labels, members, np.zeros((20, 12))


def kmeans(rows: Array, points: Array, centres: Array, *_: Array) -> Any:
    labels = np.argmin([((points - centre) ** 2).sum(1) for centre in centres], axis=0)
    return np.array([points[labels == k].mean(0) for k in rows])


def dictionary(words: int) -> tuple[Any, ...]:
    """A query, and words of 3 to 20 letters stored end to end."""
    random = np.random.default_rng(words)
    start = np.concatenate([[0], random.integers(3, 21, words).cumsum()]).astype(np.int32)
    text = random.choice(np.frombuffer(b"eeettaaooiinnsshrdlcumwfgyp", np.uint8), start[-1])
    return np.array(list(b"internasional"), np.uint8), text, start, np.zeros(words, np.int32)


def edit_distance(rows: Array, query: Array, text: Array, start: Array, _: Array) -> Any:
    lengths, columns = np.diff(start)[rows], np.arange(len(query) + 1)
    table = [np.tile(columns, (len(rows), 1))]
    for i in range(lengths.max()):
        above, differs = table[-1], text.take(start[rows] + i, mode="clip")[:, None] != query
        row = above + 1
        row[:, 1:] = np.minimum(row[:, 1:], above[:, :-1] + differs)
        table.append(np.minimum.accumulate(row - columns, axis=1) + columns)
    return np.array(table)[lengths, np.arange(len(rows)), -1]


def photograph(side: int) -> tuple[Any, ...]:
    """Noisy patches of colour in 8-bit RGB, after the filter's radius and its two deviations."""
    random = np.random.default_rng(side)
    i, j = np.indices((side, side)) // 11
    patches = random.uniform(30, 225, (side, side, 3))[i, j]
    image = random.normal(patches, 10).clip(0, 255).astype(np.uint8)
    return 3, 2.0, 30.0, image, np.zeros_like(image)


def bilateral(
    rows: Array, radius: int, sigma_space: float, sigma_colour: float, image: Array, _: Array
) -> Any:
    padded = np.pad(image.astype(float), [(radius, radius)] * 2 + [(0, 0)], "edge")
    total, weights = np.zeros((2, *image[rows].shape))
    for i, j in np.ndindex(2 * radius + 1, 2 * radius + 1):
        other = padded[rows + i, j : j + image.shape[1]]
        space = ((i - radius) ** 2 + (j - radius) ** 2) / sigma_space**2
        colour = ((other - image[rows]) ** 2).sum(-1, keepdims=True) / sigma_colour**2
        weight = np.exp(-0.5 * (space + colour))
        total += weight * other
        weights += weight
    return np.floor(total / weights + 0.5)
