"""The kernel language in plain Python: enough of `ti` to interpret a generated program.

The program's own text runs under CPython, so control flow is Python's and every loop runs in
ascending order. Only values and arrays are modelled. Nothing here uses emberjit.
"""
