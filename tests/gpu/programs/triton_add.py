"""Runs a Triton kernel, which reaches the driver by link time and by dlsym."""

import torch
import triton
import triton.language as tl


@triton.jit
def add(left, right, total, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(total + offsets, tl.load(left + offsets) + tl.load(right + offsets))


left = torch.arange(4096, device="cuda")
total = torch.empty_like(left)
add[(16,)](left, left * 3, total, BLOCK=256)
print(total.sum().item())
