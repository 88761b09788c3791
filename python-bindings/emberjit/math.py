"""Constants, and tests of bits and floats."""

from math import e, inf, nan, pi

from emberjit._native import clz, isinf, isnan, popcnt

__all__ = ["clz", "e", "inf", "isinf", "isnan", "nan", "pi", "popcnt"]
