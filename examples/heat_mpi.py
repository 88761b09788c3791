"""Heat spreads through a plate that is split by rows over MPI ranks.

    mpiexec -n 4 python examples/heat_mpi.py

Each rank keeps its rows in an ndarray, with one halo row at each end. MPI sends from that memory
and receives into it, through NumPy views, so the program copies nothing.
"""

import argparse
from typing import Literal

import numpy as np
from mpi4py import MPI

import emberjit as ti

Plate = ti.types.NDArray[ti.f64, Literal[2]]
RATE = 0.2  # diffusivity * time step / spacing ** 2; stable up to 0.25


@ti.kernel
def warm(plate: Plate, first_row: ti.i32, size: ti.i32) -> None:
    """One arch of a sine along each axis, and zero on the edges."""
    for i, j in ti.ndrange((1, plate.shape[0] - 1), (1, size + 1)):
        angle = ti.f64(np.pi) / (size + 1)
        plate[i, j] = ti.sin((first_row + i) * angle) * ti.sin(j * angle)


@ti.kernel
def diffuse(old: Plate, new: Plate) -> None:
    for i, j in ti.ndrange((1, old.shape[0] - 1), (1, old.shape[1] - 1)):
        around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
        new[i, j] = old[i, j] + RATE * (around - 4 * old[i, j])


@ti.kernel
def heat(plate: Plate) -> ti.f64:
    total = ti.f64(0.0)
    for i, j in ti.ndrange((1, plate.shape[0] - 1), plate.shape[1]):
        total += plate[i, j]
    return total


def exchange_halos(world: MPI.Intracomm, plate: ti.Ndarray) -> None:
    rows = np.from_dlpack(plate)
    above = world.rank - 1 if world.rank else MPI.PROC_NULL
    below = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL
    world.Sendrecv(rows[1], above, recvbuf=rows[-1], source=below)
    world.Sendrecv(rows[-2], below, recvbuf=rows[0], source=above)


def main() -> None:
    parser = argparse.ArgumentParser(description="Spreads heat through a plate, over MPI ranks.")
    parser.add_argument("--size", type=int, default=512, help="cells along each side")
    parser.add_argument("--steps", type=int, default=2000)
    options, world = parser.parse_args(), MPI.COMM_WORLD
    if options.size < world.size:
        parser.error(f"--size needs at least a row for each of the {world.size} ranks")
    ti.init(arch=ti.cpu, cpu_max_num_threads=1)  # the ranks share the cores

    first, end = (options.size * rank // world.size for rank in (world.rank, world.rank + 1))
    old, new = (ti.ndarray(ti.f64, (end - first + 2, options.size + 2)) for _ in range(2))
    warm(old, first, options.size)
    before = world.allreduce(heat(old))
    for _ in range(options.steps):
        exchange_halos(world, old)
        diffuse(old, new)
        old, new = new, old
    after, compiles = world.allreduce(heat(old)), world.allreduce(ti.cache.stats()["compiles"])

    if world.rank == 0:
        exact = (1 - 4 * RATE * (1 - np.cos(np.pi / (options.size + 1)))) ** options.steps
        print(f"{after / before:.12f} of the heat is left; the exact figure is {exact:.12f}")
        print(f"{world.size} ranks compiled {compiles} kernels between them")


if __name__ == "__main__":
    main()
