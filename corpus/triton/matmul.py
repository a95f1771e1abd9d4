"""c[M, N] = a[M, K] b[K, N], through pointers and through tensor descriptors."""

import triton
import triton.language as tl


@triton.autotune([triton.Config({"DEPTH": depth}, num_stages=3) for depth in (32, 64)], key=["K"])
@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: int, N: int, K: int, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, DEPTH):
        terms = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * K + terms[None, :], mask=(rows < M) & (terms[None, :] < K), other=0.0)
        right = tl.load(b + terms[:, None] * N + columns, mask=(terms[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total, mask=(rows < M) & (columns < N))


@triton.jit
def matmul_by_descriptors(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, M: int, N: int, K: int, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    """The host describes `a`, and the kernel describes the others."""
    right = tl.make_tensor_descriptor(b, [K, N], [N, 1], [DEPTH, TILE])
    result = tl.make_tensor_descriptor(c, [M, N], [N, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, DEPTH):
        total = tl.dot(a.load([row, start]), right.load([start, column]), total)
    result.store([row, column], total.to(result.dtype))
