"""Attention with an online softmax, on [heads, length, D] tensors."""

import triton
import triton.language as tl


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    length: int,
    scale: float,
    D: tl.constexpr,
    TILE: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> None:
    head = tl.program_id(1).to(tl.int64) * length * D + tl.arange(0, D)[None, :]
    first = tl.program_id(0) * TILE
    rows = (first + tl.arange(0, TILE))[:, None]
    queries = tl.load(q + head + rows * D, mask=rows < length, other=0)
    peak = tl.full((TILE, 1), float("-inf"), tl.float32)
    mass = tl.zeros((TILE, 1), tl.float32)
    total = tl.zeros((TILE, D), tl.float32)
    for start in range(0, first + 1 if CAUSAL else length, TILE):
        seen = start + tl.arange(0, TILE)
        keys = tl.load(k + head + seen[:, None] * D, mask=seen[:, None] < length, other=0)
        values = tl.load(v + head + seen[:, None] * D, mask=seen[:, None] < length, other=0)
        visible = seen[None, :] < length
        if CAUSAL:
            visible &= seen[None, :] <= rows
        scores = tl.where(visible, tl.dot(queries, keys.T) * scale, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
        weights, decay = tl.exp(scores - new_peak), tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1, keep_dims=True)
        total = tl.dot(weights.to(values.dtype), values, total * decay)
        peak = new_peak
    tl.store(o + head + rows * D, total / mass, mask=rows < length)
