"""Kernels in which each program holds one row."""

import triton
import triton.language as tl


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0).to(tl.int64) * width + columns
    row = tl.load(x + places, mask=columns < width, other=float("-inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + places, weights / tl.sum(weights), mask=columns < width)


@triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["width"])})
@triton.jit
def layernorm(
    x: tl.tensor, gain: tl.tensor, bias: tl.tensor, y: tl.tensor, width: int, eps: float, BLOCK: tl.constexpr
) -> None:
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    places = tl.program_id(0).to(tl.int64) * width + columns
    row = tl.load(x + places, mask=inside, other=0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0)
    result = centred * tl.rsqrt(tl.sum(centred * centred) / width + eps) * tl.load(gain + columns, mask=inside)
    if bias is not None:
        result += tl.load(bias + columns, mask=inside)
    tl.store(y + places, result, mask=inside)
