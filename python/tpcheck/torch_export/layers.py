"""Softmax, normalisation and attention."""

import math

import torch

from .dtypes import is_narrow, is_narrow_on_cpu, rounded, type_name
from .operations import translates
from .terms import Lacking, Tensor, Term, call, positions, reshape


def _along(name: str, x: Tensor, dim: int, empty: str | None) -> Term:
    result = call(name, reshape(x, x.shape or [1]), axis=dim, empty=empty)
    return result if x.rank else reshape(result, [])


def _is_last(x: Tensor, dim: int) -> bool:
    return dim in (-1, x.rank - 1)


# A row that is all -inf gives NaN in PyTorch, but for the form that its attention uses.
translates("_safe_softmax")(lambda out, x, dim, dtype=None: _along("softmax", x, dim, None))


@translates("_softmax")
def _softmax(out: torch.Tensor, x: Tensor, dim: int, half_to_float: bool) -> Term:
    result = _along("softmax", x, dim, "any")
    # Along another axis, the CPU also rounds before it divides.
    return rounded(result, out.dtype) if is_narrow_on_cpu(out) and not _is_last(x, dim) else result


@translates("_log_softmax")
def _log_softmax(out: torch.Tensor, x: Tensor, dim: int, half_to_float: bool) -> Term:
    if not (is_narrow_on_cpu(out) and x.rank and _is_last(x, dim)):
        return _along("log_softmax", x, dim, "any")
    shifted = x - call("amax", x, keepdims=True)
    total = rounded(call("sum", call("exp", shifted), keepdims=True), out.dtype)
    return shifted - rounded(call("log", total), out.dtype)


def _normalized(name: str, x: Tensor, length: int, eps: float) -> Term:
    """Normalises each run of `length` elements."""
    if length == x.shape[-1]:
        return call(name, x, eps=eps)
    return reshape(call(name, reshape(x, [-1, length]), eps=eps), x.shape)


def _affine(x: Term, weight: Term | None, bias: Term | None) -> Term:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def _folded(x: Term, mean: Term, variance: Term, eps: float, weight: Term | None, bias: Term | None) -> Term:
    """PyTorch folds the statistics and weights of a channel into one scale and one shift."""
    scale = _affine(call("rsqrt", variance + eps), weight, None)
    return x * scale + _affine(-(mean * scale), None, bias)


def _reshaped(x: Tensor | None, shape: list[int]) -> Term | None:
    return None if x is None else reshape(x, shape)


_STATISTICS = [Lacking("tpcheck gives the result of a normalisation, and not the statistics that it saves")] * 2


@translates("rms_norm")
def _rms_norm(
    out: torch.Tensor, x: Tensor, shape: list[int], weight: Tensor | None = None, eps: float | None = None
) -> Term:
    if eps is None:
        eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    return _affine(_normalized("rmsnorm", x, math.prod(shape), eps), weight, None)


@translates("native_layer_norm")
def _layer_norm(
    out: torch.Tensor, x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> list[Term]:
    return [_affine(_normalized("layernorm", x, math.prod(shape), eps), weight, bias), *_STATISTICS]


@translates("native_group_norm")
def _group_norm(
    out: torch.Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
) -> list[Term]:
    channel = [groups, channels // groups, 1]
    grouped = reshape(x, [batch, groups, channels // groups, area])
    mean = call("mean", grouped, axis=[2, 3], keepdims=True)
    variance = call("mean", (grouped - mean) ** 2, axis=[2, 3], keepdims=True)
    result = _folded(grouped, mean, variance, eps, _reshaped(weight, channel), _reshaped(bias, channel))
    return [reshape(result, x.shape), *_STATISTICS]


@translates("_native_batch_norm_legit_no_training")
def _batch_norm(
    out: torch.Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> list[Term]:
    channel = [x.shape[1]] + [1] * (x.rank - 2)
    statistics = reshape(mean, channel), reshape(variance, channel)
    return [_folded(x, *statistics, eps, _reshaped(weight, channel), _reshaped(bias, channel)), *_STATISTICS]


@translates("scaled_dot_product_attention")
def _attention(
    out: torch.Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Term:
    if dropout_p != 0:
        return Lacking("dropout is random")
    mask: Term | None = attn_mask
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        mask = call("bool", attn_mask)  # A mask of any other type would be added.
    scores = [q.shape[-2], k.shape[-2]]
    aligned = scores[0] == scores[1]
    # PyTorch aligns the first query with the first key, and the language the last ones.
    if is_causal and not aligned:
        if mask is not None:
            return Lacking("it has both a mask and is_causal")
        mask = positions(scores, 1) <= positions(scores, 0)
    probs = type_name(out.dtype) if is_narrow(out.dtype) else None
    return call("attention", q, k, v, scale=scale, causal=(is_causal and aligned) or None, mask=mask, probs=probs)
