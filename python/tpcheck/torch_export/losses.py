"""Losses whose kernels round each step to the tensors' dtype, unlike their decompositions."""

import torch

from .dtypes import is_narrow_on_cpu, promoted, rounded, type_name
from .indexing import take_along
from .layout import broadcast
from .operations import translates
from .terms import Tensor, Term, call, infix, reshape, term, where

_NONE, _MEAN = 0, 1
_CASCADE = 16


def _distance(out: torch.Tensor, x: Tensor, target: Tensor) -> Term:
    return call("abs", rounded(promoted(x, out.dtype) - promoted(target, out.dtype), out.dtype))


def _total(out: torch.Tensor, x: Tensor, target: Tensor, losses: Term, reduction: int) -> Term:
    if reduction == _NONE or max(x.rank, target.rank) == 0:
        return losses
    return call("mean" if reduction == _MEAN else "sum", rounded(losses, out.dtype), axis="None")


@translates("mse_loss")
def _squared(out: torch.Tensor, x: Tensor, target: Tensor, reduction: int = _MEAN) -> Term:
    return _total(out, x, target, _distance(out, x, target) ** 2, reduction)


@translates("smooth_l1_loss")
def _smooth_l1(out: torch.Tensor, x: Tensor, target: Tensor, reduction: int = _MEAN, beta: float = 1) -> Term:
    distance, knee = _distance(out, x, target), promoted(beta, out.dtype)
    near = rounded(distance**2 * 0.5, out.dtype) / knee
    return _total(out, x, target, where(distance < knee, near, distance - knee * 0.5), reduction)


@translates("huber_loss")
def _huber(out: torch.Tensor, x: Tensor, target: Tensor, reduction: int = _MEAN, delta: float = 1) -> Term:
    distance, knee = _distance(out, x, target), promoted(delta, out.dtype)
    far = knee * rounded(distance - knee * 0.5, out.dtype)
    return _total(out, x, target, where(distance < knee, distance**2 * 0.5, far), reduction)


def _batch_sum(out: torch.Tensor, values: Term, count: int) -> Term:
    """A CPU adds a batch's losses in their own dtype: in runs of 16, and then those sums in the same way."""
    if not is_narrow_on_cpu(out):
        return rounded(call("sum", values), out.dtype)
    while count > _CASCADE:
        if missing := -count % _CASCADE:
            values = call("concat", [values, broadcast(term(0.0), [], [missing])])
        values = call("sum", reshape(values, [-1, _CASCADE]), acc=type_name(out.dtype))
        count = (count + missing) // _CASCADE
    return call("sum", values, acc=type_name(out.dtype))


@translates("nll_loss_forward nll_loss2d_forward")
def _likelihood(
    out: torch.Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> list[Term]:
    batch = target.like.numel()
    is_kept = infix(reshape(target, [batch]), "!=", ignore_index)
    classes = where(is_kept, reshape(target, [batch]), 0)
    # The axis of classes comes before those of an image or a sequence.
    rows = call("transpose", x, [0, *range(2, x.rank), 1]) if x.rank > 2 else x
    shape = [batch, x.like.numel() // batch]
    losses = -reshape(take_along(rows, shape, 1, reshape(classes, [batch, 1]), [batch, 1]), [batch])
    total_weight = rounded(call("sum", is_kept), out.dtype)
    if weight is not None:
        weights = where(is_kept, call("gather", weight, classes), 0.0)
        losses, total_weight = rounded(losses * weights, out.dtype), _batch_sum(out, weights, batch)
    losses = where(is_kept, losses, 0.0)
    if reduction == _NONE:
        return [reshape(losses, out.shape), total_weight]
    total = _batch_sum(out, losses, batch)
    return [total / total_weight if reduction == _MEAN else total, total_weight]
