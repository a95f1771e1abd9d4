"""Views, copies, joins and new tensors."""

import itertools
import math
from collections.abc import Sequence

import torch

from .dtypes import promoted
from .operations import translates
from .terms import Lacking, Tensor, Term, call, positions, reshape, subscript, times, where


def broadcast(x: Term, shape: Sequence[int], to: Sequence[int]) -> Term:
    padded = [1] * (len(to) - len(shape)) + list(shape)
    result = x if len(shape) == len(to) else reshape(x, padded)
    for axis, (length, wanted) in enumerate(zip(padded, to, strict=True)):
        if length != wanted:
            result = call("repeat", result, wanted, axis=axis)
    return result


def _filled(value: float, dtype: torch.dtype, shape: Sequence[int]) -> Term:
    return broadcast(promoted(value, dtype), [], shape)


translates("alias clone detach lift_fresh_copy", exact=True)(lambda out, x: x)
translates("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims", exact=True)(
    lambda out, x, *_: reshape(x, out.shape)
)
translates("expand", exact=True)(lambda out, x, size, implicit=False: broadcast(x, x.shape, out.shape))
translates("copy", exact=True)(lambda out, _, x, *__: broadcast(promoted(x, out.dtype), x.shape, out.shape))
translates("full full_like", exact=True)(lambda out, _, value: _filled(value, out.dtype, out.shape))
translates("scalar_tensor", exact=True)(lambda out, value: promoted(value, out.dtype))
translates("empty.memory_format empty_like empty_strided empty_permuted", exact=True)(
    lambda out, *_: broadcast(Term("undefined"), [], out.shape)
)


@translates("arange.start_step")
def _arange(out: torch.Tensor, start: float, end: float, step: float = 1) -> Term:
    index = call("iota", out.shape[0])
    if not out.dtype.is_floating_point:
        if any(each != int(each) for each in (start, end, step)):
            return Lacking("a range of integers needs whole ends and a whole step")
        index, start, step = call("i64", index), int(start), int(step)
    # PyTorch adds fractional steps to a rounded base, which the tolerance of a quotient covers.
    offsets = times(index, step) if step == int(step) else index / (1 / step)
    values = offsets if start == 0 else offsets + start
    return call("f32", values) if out.dtype.is_floating_point else values


@translates("permute", exact=True)
def _permute(out: torch.Tensor, x: Tensor, dims: list[int]) -> Term:
    axes = [axis % x.rank for axis in dims]
    if axes == sorted(axes):
        return x
    return call("transpose", x) if axes[:-2] == list(range(x.rank - 2)) else call("transpose", x, axes)


def _part(x: Tensor, axis: int, picks: range) -> Term:
    if len(picks) == x.shape[axis]:
        return x
    ends = f"{picks.start or ''}:{picks.stop if picks.stop < x.shape[axis] else ''}"
    return subscript(x, axis % x.rank, ends if picks.step == 1 else f"{ends}:{picks.step}")


@translates("slice.Tensor", exact=True)
def _slice(
    out: torch.Tensor, x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Term:
    return _part(x, dim, range(x.shape[dim])[start:end:step])


translates("select.int", exact=True)(lambda out, x, dim, index: subscript(x, dim % x.rank, str(index)))


@translates("split_with_sizes", exact=True)
def _split(out: torch.Tensor, x: Tensor, sizes: list[int], dim: int = 0) -> list[Term]:
    return [_part(x, dim, range(*ends)) for ends in itertools.pairwise([0, *itertools.accumulate(sizes)])]


@translates("diagonal", exact=True)
def _diagonal(out: torch.Tensor, x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Term:
    rows, columns = dim1 % x.rank, dim2 % x.rank
    moved = call("transpose", x, [*(axis for axis in range(x.rank) if axis not in (rows, columns)), rows, columns])
    first = offset if offset >= 0 else -offset * x.shape[columns]
    index = call("iota", out.shape[-1]) * (x.shape[columns] + 1) + first
    return call("gather", reshape(moved, [*out.shape[:-1], -1]), index, axis=-1)


@translates("flip", exact=True)
def _flip(out: torch.Tensor, x: Tensor, dims: list[int]) -> Term:
    result: Term = x
    for axis in dims if x.rank else []:
        result = subscript(result, axis % x.rank, "::-1")
    return result


def _joined(parts: list[Term], axis: int) -> Term:
    return parts[0] if len(parts) == 1 else call("concat", parts, axis=axis)


@translates("cat", exact=True)
def _cat(out: torch.Tensor, tensors: list[Tensor], dim: int = 0) -> Term:
    return _joined([promoted(x, out.dtype) for x in tensors if math.prod(x.shape)], dim)


@translates("repeat", exact=True)
def _tile(out: torch.Tensor, x: Tensor, repeats: list[int]) -> Term:
    shape = [1] * (len(repeats) - x.rank) + x.shape
    result = reshape(x, shape)
    for axis, count in enumerate(repeats):
        if count > 1:
            result = call("gather", result, call("iota", out.shape[axis]) % shape[axis], axis=axis)
    return result


@translates("repeat_interleave.self_int", exact=True)
def _repeat_each(
    out: torch.Tensor, x: Tensor, repeats: int, dim: int | None = None, output_size: object = None
) -> Term:
    return call("repeat", reshape(x, [math.prod(x.shape)]) if dim is None else x, repeats, axis=dim)


def padded(x: Tensor, pad: list[int], value: float) -> Term:
    """`pad` has the widths before and after each axis, from the last one back. A negative width cuts."""
    result: Term = x
    shape = list(x.shape)
    for axis, before, after in zip(reversed(range(x.rank)), pad[::2], pad[1::2], strict=False):
        left, right = (
            [_filled(value, x.dtype, [*shape[:axis], count, *shape[axis + 1 :]])] if count > 0 else []
            for count in (before, after)
        )
        result = _joined([*left, result, *right], axis)
        shape[axis] += before + after
        if min(before, after) < 0:
            result = subscript(result, axis, f"{max(-before, 0)}:{max(-before, 0) + shape[axis]}")
    return result


translates("constant_pad_nd", exact=True)(lambda out, x, pad, value=0: padded(x, pad, value))


@translates("slice_scatter", exact=True)
def _replace_slice(
    out: torch.Tensor,
    x: Tensor,
    part: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Term:
    length = x.shape[dim]
    picks = range(length)[start:end:step]
    if not picks:
        return x
    new = promoted(part, out.dtype)
    if step == 1:
        before, after = (
            [_part(x, dim, rest)] if rest else [] for rest in (range(picks.start), range(picks.stop, length))
        )
        return _joined([*before, new, *after], dim)
    offset = call("iota", length) - picks.start
    is_new = (offset >= 0) & (offset < len(picks) * step) & ~(offset % step)
    index = where(is_new, offset // step + length, call("iota", length))
    return call("gather", _joined([x, new], dim), index, axis=dim)


def _triangle(out: torch.Tensor, x: Tensor, is_kept: Term) -> Term:
    return where(is_kept, x, promoted(0, out.dtype))


@translates("tril", exact=True)
def _lower(out: torch.Tensor, x: Tensor, diagonal: int = 0) -> Term:
    return _triangle(out, x, positions(x.shape, -1) - positions(x.shape, -2) <= diagonal)


@translates("triu", exact=True)
def _upper(out: torch.Tensor, x: Tensor, diagonal: int = 0) -> Term:
    return _triangle(out, x, positions(x.shape, -1) - positions(x.shape, -2) >= diagonal)
