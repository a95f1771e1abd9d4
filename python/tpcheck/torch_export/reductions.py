"""Sums, extremes and statistics along axes."""

import functools
import math

import torch

from .dtypes import is_narrow, is_narrow_on_cpu, is_nonzero, promoted, rounded
from .operations import translates
from .terms import Argument, Tensor, Term, call, infix, reshape, subscript, where

# None and [] both mean every axis.
Axes = list[int] | int | None
_GRAIN = 32768  # at::internal::GRAIN_SIZE


def _axes(x: Tensor, dim: Axes) -> list[int]:
    return [dim] if isinstance(dim, int) else list(dim or range(x.rank))


def _reduced(name: str, values: Term, x: Tensor, dim: Axes, keepdim: bool, acc: str | None = None) -> Term:
    """Reduces values that have the shape of x."""
    if x.rank == 0:
        return values
    axes = _axes(x, dim)
    axis: Argument = axes if len(axes) > 1 else axes[0]
    return call(name, values, axis=axis, keepdims=keepdim or None, acc=acc)


def accumulator(out: torch.Tensor) -> str | None:
    return None if out.dtype.is_floating_point else "i64"


def _thread_sums(x: Tensor) -> Term:
    """A CPU gives each thread an equal run of a long sum, and stores each one's result in bf16."""
    count = math.prod(x.shape)
    run = math.ceil(count / min(torch.get_num_threads(), math.ceil(count / _GRAIN)))
    runs = [subscript(reshape(x, [count]), 0, f"{start}:{start + run}") for start in range(0, count, run)]
    return call("sum", [rounded(call("sum", each), x.dtype) for each in runs])


@translates("sum sum.dim_IntList")
def _sum(out: torch.Tensor, x: Tensor, dim: Axes = None, keepdim: bool = False) -> Term:
    is_long = out.numel() == 1 and x.like.numel() > _GRAIN and x.like.is_contiguous()
    if is_long and is_narrow_on_cpu(out) and x.dtype == out.dtype == torch.bfloat16:
        return reshape(_thread_sums(x), out.shape)
    total = _reduced("sum", promoted(x, out.dtype), x, dim, keepdim, accumulator(out))
    return infix(total, "!=", 0) if out.dtype == torch.bool else total


@translates("mean mean.dim")
def _mean(out: torch.Tensor, x: Tensor, dim: Axes = None, keepdim: bool = False) -> Term:
    return _reduced("mean", promoted(x, out.dtype), x, dim, keepdim)


@translates("cumsum")
def _cumsum(out: torch.Tensor, x: Tensor, dim: int) -> Term:
    values = promoted(x, out.dtype)
    return call("cumsum", values, axis=dim, acc=accumulator(out)) if x.rank else values


def _extreme(name: str, out: torch.Tensor, x: Tensor, dim: Axes = None, keepdim: bool = False) -> Term:
    return _reduced(name, x, x, dim, keepdim)


translates("amax max", exact=True)(functools.partial(_extreme, "amax"))
translates("amin min", exact=True)(functools.partial(_extreme, "amin"))


@translates("any any.dim any.dims", exact=True)
def _any(out: torch.Tensor, x: Tensor, dim: Axes = None, keepdim: bool = False) -> Term:
    is_true = is_nonzero(x)
    return is_true if dim == [] else _reduced("amax", is_true, x, dim, keepdim)


@translates("logsumexp")
def _logsumexp(out: torch.Tensor, x: Tensor, dim: Axes, keepdim: bool = False) -> Term:
    if not is_narrow(out.dtype):
        return _reduced("logsumexp", promoted(x, out.dtype), x, dim, keepdim)
    # PyTorch composes it of other operations, and each of those rounds.
    largest = _reduced("amax", x, x, dim, True)
    shift = where(call("abs", largest) < math.inf, largest, 0)
    terms = rounded(call("exp", rounded(x - shift, out.dtype)), out.dtype)
    total = rounded(_reduced("sum", terms, x, dim, True), out.dtype)
    return reshape(rounded(call("log", total), out.dtype) + shift, out.shape)


@translates("var.correction")
def _variance(
    out: torch.Tensor, x: Tensor, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> Term:
    count = math.prod(x.shape) // out.numel()
    deviation = x - _reduced("mean", x, x, dim, True)
    return _reduced("sum", deviation**2, x, dim, keepdim) / max(count - (1 if correction is None else correction), 0)


@translates("var_mean.correction")
def _variance_and_mean(
    out: torch.Tensor, x: Tensor, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> list[Term]:
    return [_variance(out, x, dim, correction, keepdim), _mean(out, x, dim, keepdim)]


@translates("linalg_vector_norm")
def _norm(out: torch.Tensor, x: Tensor, order: float = 2, dim: Axes = None, keepdim: bool = False) -> Term:
    size = call("abs", x)
    if math.isinf(order):
        return _reduced("amax" if order > 0 else "amin", size, x, dim, keepdim)
    if order in (0, 1):
        return _reduced("sum", size if order else is_nonzero(x), x, dim, keepdim)
    if order == 2:
        return call("sqrt", _reduced("sum", x * x, x, dim, keepdim))
    return _reduced("sum", size**order, x, dim, keepdim) ** (1 / order)
