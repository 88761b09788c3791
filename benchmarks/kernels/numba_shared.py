"""What Numba's kernels share between the CPU and CUDA. Each compiles these functions itself.

A bare float is f64 in Numba, so constants and scalars are made f32. Small vectors are tuples, since
arrays would be allocated.
"""

from typing import Any

import numpy as np

f32 = np.float32
ZERO, HALF, ONE, TWO = map(f32, (0, 0.5, 1, 2))


def plain_dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def plain_mix(s: Any, a: Any, t: Any, b: Any) -> Any:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


def plain_locate(place: Any) -> Any:
    """Along one axis: the first node near a place, the way from it, and three nodes' weights."""
    base = int(place - HALF)
    f = place - f32(base)
    a, b, c = f32(1.5) - f, f - ONE, f - HALF
    return base, f, (HALF * a * a, f32(0.75) - b * b, HALF * c * c)


def helpers(jit: Any) -> Any:
    return map(jit, (plain_dot, plain_mix, plain_locate))


def particle_steps(jit: Any, add: Any) -> Any:
    """The two halves of a 3-D MPM step for one particle, on a grid with a row for each node.

    `add(grid, node, column, amount)` adds to a node's momentum, or to its mass in the last column.
    """
    dot, mix, locate = helpers(jit)

    @jit
    def scatter(p: int, dt: Any, cells: int, x: Any, v: Any, c: Any, j: Any, grid: Any) -> None:
        scale = f32(cells)
        dx = ONE / scale
        bx, fx, wx = locate(x[p, 0] * scale)
        by, fy, wy = locate(x[p, 1] * scale)
        bz, fz, wz = locate(x[p, 2] * scale)
        stress = -dt * f32(4 * 400) * (j[p] - ONE) * scale * scale
        ax = c[p, 0, 0] + stress, c[p, 0, 1], c[p, 0, 2]
        ay = c[p, 1, 0], c[p, 1, 1] + stress, c[p, 1, 2]
        az = c[p, 2, 0], c[p, 2, 1], c[p, 2, 2] + stress
        vx, vy, vz = v[p, 0], v[p, 1], v[p, 2]
        for a in range(3):
            for b in range(3):
                for d in range(3):
                    weight = wx[a] * wy[b] * wz[d]
                    way = (f32(a) - fx) * dx, (f32(b) - fy) * dx, (f32(d) - fz) * dx
                    node = np.uint64(((bx + a) * cells + by + b) * cells + bz + d)
                    add(grid, node, 0, weight * (vx + dot(ax, way)))
                    add(grid, node, 1, weight * (vy + dot(ay, way)))
                    add(grid, node, 2, weight * (vz + dot(az, way)))
                    add(grid, node, 3, weight)

    @jit
    def gather(
        p: int, dt: Any, cells: int, x: Any, j: Any, grid: Any,
        new_x: Any, new_v: Any, new_c: Any, new_j: Any,
    ) -> None:  # fmt: skip
        scale = f32(cells)
        bx, fx, wx = locate(x[p, 0] * scale)
        by, fy, wy = locate(x[p, 1] * scale)
        bz, fz, wz = locate(x[p, 2] * scale)
        speed = gx = gy = gz = (ZERO, ZERO, ZERO)  # and the columns of its gradient
        for a in range(3):
            for b in range(3):
                for d in range(3):
                    weight = wx[a] * wy[b] * wz[d]
                    node = np.uint64(((bx + a) * cells + by + b) * cells + bz + d)
                    there = grid[node, 0], grid[node, 1], grid[node, 2]
                    speed = mix(ONE, speed, weight, there)
                    gx = mix(ONE, gx, weight * (f32(a) - fx), there)
                    gy = mix(ONE, gy, weight * (f32(b) - fy), there)
                    gz = mix(ONE, gz, weight * (f32(d) - fz), there)
        k = f32(4) * scale
        for axis in range(3):
            new_x[p, axis], new_v[p, axis] = x[p, axis] + dt * speed[axis], speed[axis]
            new_c[p, axis, 0], new_c[p, axis, 1] = k * gx[axis], k * gy[axis]
            new_c[p, axis, 2] = k * gz[axis]
        new_j[p] = j[p] * (ONE + dt * k * (gx[0] + gy[1] + gz[2]))

    return scatter, gather
