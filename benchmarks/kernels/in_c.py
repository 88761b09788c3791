"""C with vector intrinsics: the most that this CPU and its memory give."""

from benchmarks.kernels.compiled import bind, build

__all__ = ["bind"]

FLAGS = "-fPIC -march=native -mprefer-vector-width=512 -fopenmp -ffp-contract=fast -lmvec -lm"
library, VERSION = build("cc", "vector.c", *FLAGS.split())
copy, saxpy, total = library.copy, library.saxpy, library.total
mandelbrot, nbody, math_map = library.mandelbrot, library.nbody, library.math_map


def sync() -> None:
    """A call is finished when it returns."""
