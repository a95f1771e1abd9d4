"""Matrix products and convolutions."""

import math

import torch

from .dtypes import is_narrow_on_cpu, promoted, rounded
from .layout import padded
from .operations import translates
from .reductions import accumulator
from .terms import Lacking, Tensor, Term, call, positions, reshape, times


@translates("matmul mm bmm mv dot _int_mm")
def _matmul(out: torch.Tensor, a: Tensor, b: Tensor) -> Term:
    return call("matmul", a, b, acc=accumulator(out))


translates("mm.dtype bmm.dtype")(lambda out, a, b, dtype: _matmul(out, a, b))


def _plus(product: Term, bias: Term, beta: float) -> Term:
    return product if beta == 0 else product + times(bias, beta)


@translates("addmm baddbmm")
def _biased_matmul(out: torch.Tensor, bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Term:
    if alpha not in (0, 1) and out.dtype == torch.float32:
        # BLAS may scale either operand first. The tolerances of quotients cover that in each term.
        return _plus(call("matmul", a / 1, b / (1 / alpha)), bias, beta)
    return _plus(times(_matmul(out, a, b), alpha), bias, beta)


@translates("addmv")
def _biased_matvec(out: torch.Tensor, bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Term:
    if not is_narrow_on_cpu(out):
        return _biased_matmul(out, bias, a, b, beta, alpha)
    product = rounded(_matmul(out, a, b), out.dtype)
    scaled = product if alpha == 1 else rounded(product * promoted(alpha, out.dtype), out.dtype)
    return _plus(scaled, bias if beta == 1 else rounded(bias * promoted(beta, out.dtype), out.dtype), beta != 0)


@translates("linear")
def _linear(out: torch.Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Term:
    product = call("matmul", x, call("transpose", weight), acc=accumulator(out))
    if bias is None:
        return product
    # PyTorch adds the bias in a second operation, unless it can view x as a matrix.
    is_fused = x.rank == 2 or (x.rank > 2 and x.like.is_contiguous() and bias.rank == 1 and bias.like.is_contiguous())
    return (product if is_fused else rounded(product, out.dtype)) + bias


@translates("convolution")
def _convolution(
    out: torch.Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Term:
    """Each group's weights times its windows."""
    if transposed:
        return Lacking("tpcheck has no transposed convolution")
    space = x.rank - 2
    # One number stands for every axis.
    stride, padding, dilation = (each * (space // len(each)) for each in (stride, padding, dilation))
    windows = padded(x, [width for width in reversed(padding) for _ in range(2)], 0)
    for axis in reversed(range(space)):
        shape = [weight.shape[2 + axis], out.shape[2 + axis]]
        index = times(positions(shape, 0), dilation[axis]) + times(positions(shape, 1), stride[axis])
        windows = call("gather", windows, index, axis=2 + axis)
    taps_first = call("transpose", windows, [0, 1, *range(2, 2 + 2 * space, 2), *range(3, 2 + 2 * space, 2)])
    depth = math.prod(weight.shape[1:])
    columns = reshape(taps_first, [x.shape[0], groups, depth, -1])
    product = call("matmul", reshape(weight, [groups, -1, depth]), columns, acc=accumulator(out))
    if bias is not None:  # A GPU adds it in a second operation.
        stored = product if out.device.type == "cpu" else rounded(product, out.dtype)
        product = stored + reshape(bias, [groups, -1, 1])
    return reshape(product, out.shape)
