"""Automatic differentiation: tapes, forward mode, and gradients written by hand."""

from emberjit._native import stop_grad
from emberjit.ad._bare import no_validation
from emberjit.ad._derivatives import clear_all_gradients
from emberjit.ad._forward import FwdMode
from emberjit.ad._marks import LostGradientError
from emberjit.ad._replaced import grad_for, grad_replaced, no_grad
from emberjit.ad._tape import Tape
from emberjit.ad._torch import torch_function

__all__ = [
    "FwdMode", "LostGradientError", "Tape", "clear_all_gradients", "grad_for", "grad_replaced",
    "no_grad", "no_validation", "stop_grad", "torch_function",
]  # fmt: skip
