"""Tensors that several test files use."""

import math

import torch


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(math.prod(shape))).to(dtype)


def truncated(x):
    """From f32 to bf16, toward zero."""
    return (x.view(torch.int32) & -0x10000).view(torch.float32).bfloat16()
