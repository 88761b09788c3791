"""Writes random kernels whose results are fully determined.

Every index is in range and every divisor nonzero *where it is evaluated*, though often not in the
lanes beside it. Floats use correctly rounded operations, and a float sum that the compiler may
regroup has only small whole terms. Results of math functions go only to arrays that nothing reads,
which are compared with a tolerance.

The launches are chosen first, and each index is written together with its bounds in each launch.
An array is then made just large enough for its indices, so that a stray access meets a guard page.

In each loop an array has one role, which keeps ordinary statements from depending on other
iterations. Dependences are put in on purpose, and usually one to a loop, since a second one could
make the loop run in order and so hide a fault in the treatment of the first.

Each module uses only those above it in this list:

- `indices`: the text of an index, with its bounds.
- `arrays`: what is known about each array.
- `scope`: the program, the loop and the block that are being written.
- `places`: the choice of arrays, indices and components.
- `expressions`: values.
- `updates`: statements that write arrays, with no dependence.
- `dependences`: statements with dependences, and near misses.
- `blocks`: locals, branches, inner loops and funcs.
- `kernels`: launches, top-level loops and whole programs.
"""
