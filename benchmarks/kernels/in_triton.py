"""Triton's launch, on PyTorch's tensors."""

import torch
import triton
import triton.language as tl

from benchmarks.kernels import Launch
from benchmarks.references import Array

sync = torch.cuda.synchronize


# Triton reads annotations, and infers the types that are left out.
@triton.jit
def add_scaled(a, x, y, length, block: tl.constexpr):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * block + tl.arange(0, block)
    inside = i < length
    tl.store(y + i, tl.load(y + i, mask=inside) + a * tl.load(x + i, mask=inside), mask=inside)


def bind_launch(a: float, x: Array, y: Array) -> Launch:
    tensors = torch.tensor(x, device="cuda"), torch.tensor(y, device="cuda")
    function = add_scaled[(triton.cdiv(len(x), 256),)]
    return Launch(function, (a, *tensors, len(x), 256), tensors, lambda t: t.cpu().numpy())
