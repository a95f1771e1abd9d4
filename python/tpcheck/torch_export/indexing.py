"""Reading and writing at indices that are tensors, and ranking."""

import functools
import math
from collections.abc import Sequence

import torch

from .dtypes import promoted, widened
from .layout import broadcast
from .operations import translates
from .terms import Comparison, Lacking, Tensor, Term, call, infix, positions, reshape, term, times, where

translates("embedding", exact=True)(lambda out, weight, index, *_: call("gather", weight, index))


@translates("index_select", exact=True)
def _index_select(out: torch.Tensor, x: Tensor, dim: int, index: Tensor) -> Term:
    picked = call("gather", reshape(x, x.shape or [1]), reshape(index, index.shape or [1]), axis=dim)
    return picked if x.rank else reshape(picked, [])


def _flat_index(indices: Sequence[Term], lengths: Sequence[int]) -> Term:
    return functools.reduce(
        Term.__add__, (times(index, math.prod(lengths[axis + 1 :])) for axis, index in enumerate(indices))
    )


def take_along(x: Term, shape: Sequence[int], axis: int, index: Term, index_shape: Sequence[int]) -> Term:
    """NumPy's take_along_axis."""
    indices = [index if each == axis else positions(index_shape, each) for each in range(len(shape))]
    return call("gather", reshape(x, [math.prod(shape)]), _flat_index(indices, shape) if shape else index)


@translates("gather", exact=True)
def _gather(out: torch.Tensor, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Term:
    return take_along(x, x.shape, dim % max(x.rank, 1), index, index.shape)


@translates("index.Tensor", exact=True)
def _index(out: torch.Tensor, x: Tensor, indices: list[Tensor | None]) -> Term:
    """The indices' shape takes the place of their axes if those are adjacent, and else goes first."""
    shape = x.shape
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    first, last = min(given), max(given)
    if first == last:
        return call("gather", x, given[first], axis=first)
    rest = [axis for axis in range(len(shape)) if axis not in given]
    place = first if last - first + 1 == len(given) else 0
    lengths = [shape[axis] for axis in given]
    moved = call("transpose", x, [*rest[:place], *given, *rest[place:]])
    others = [shape[axis] for axis in rest]
    merged = reshape(moved, [*others[:place], math.prod(lengths), *others[place:]])
    flat = _flat_index([index % shape[axis] for axis, index in given.items()], lengths)
    return call("gather", merged, flat, axis=place)


@translates("scatter.src scatter.value", exact=True)
def _scatter(out: torch.Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor | float) -> Term:
    if x.rank == 0 or index.rank == 0:
        return Lacking("the tensor and the index must each have an axis")
    axis = dim % x.rank
    others = [length for each, length in enumerate(x.shape) if each != axis]
    if others != [length for each, length in enumerate(index.shape) if each != axis]:
        return Lacking("the index must be as long as the tensor on each other axis")
    # For each element, the last place along the axis at which the index names it, or -1.
    pairs = [*x.shape[: axis + 1], index.shape[axis], *x.shape[axis + 1 :]]
    is_hit = infix(reshape(index, [*pairs[:axis], 1, *pairs[axis + 1 :]]), "==", positions(pairs, axis))
    place = call("amax", where(is_hit, positions(pairs, axis + 1), -1), axis=axis + 1)
    if isinstance(source, Tensor):
        return where(place < 0, x, take_along(source, source.shape, axis, call("max", place, 0), x.shape))
    return where(place < 0, x, promoted(source, out.dtype))


@translates("index_put", exact=True)
def _index_put(
    out: torch.Tensor, x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False
) -> Term:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if accumulate or len(given) > 1:
        return Lacking("tpcheck can assign through one index or mask, and cannot add through it")
    axis, index = given[0]
    new = promoted(values, out.dtype)
    if index.dtype in (torch.bool, torch.uint8):
        if math.prod(values.shape) > 1:
            return Lacking("tpcheck can assign only one value through a mask")
        return where(reshape(index, index.shape + [1] * (x.rank - axis - index.rank)), reshape(new, []), x)
    length, count = x.shape[axis], math.prod(index.shape)
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    rows = reshape(broadcast(new, values.shape, before + index.shape + after), [*before, count, *after])
    # The last row that is written to a place stays there, as on a CPU.
    place = positions([length, count], 0)
    is_hit = infix(reshape(index, [count]) % length, "==", place)
    source = call("amax", where(is_hit, call("iota", count) + length, place))
    return call("gather", call("concat", [x, rows], axis=axis), source, axis=axis)


def _ranked(x: Tensor, count: int, axis: int, largest: bool, stable: bool) -> list[Term]:
    """The first values in an order, and their indices."""
    keys = reshape(widened(x), x.shape or [1])
    if not largest:  # As a tensor of 64 bits, an integer keeps them on a line of its own.
        keys = -keys if x.dtype.is_floating_point else Tensor(-keys, x.like.long())
    values = call("topk", keys, count, axis=axis)
    # The language breaks a tie by the lowest index. Adding a zero that has a subnormal tolerance leaves it open.
    if x.dtype.is_floating_point:
        blurred = call("max", keys, -(term(2) ** 127)) + call("sin", 0) * 1e-38
    else:  # A float would lose digits, so the tolerance decides one more bit.
        blurred = call("clamp", keys, -(term(2) ** 61), term(2) ** 61) * 2 + (call("sin", 0) > 0)
    indices = call("topk", keys if stable else blurred, count, axis=axis, indices=True)
    return [Comparison(values if largest else -values, x), Comparison(indices, x)]


@translates("topk", exact=True)
def _topk(out: torch.Tensor, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Term]:
    if not sorted and k > 1:
        return [Lacking("the order of its results is open: pass sorted=True")] * 2
    return [part if x.rank else reshape(part, []) for part in _ranked(x, k, dim, largest, stable=False)]


@translates("sort sort.stable", exact=True)
def _sort(out: torch.Tensor, x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> list[Term]:
    return [
        part if x.rank else reshape(part, []) for part in _ranked(x, (x.shape or [1])[dim], dim, descending, stable)
    ]


def _extreme(largest: bool, out: torch.Tensor, x: Tensor, dim: int | None = None, keepdim: bool = False) -> list[Term]:
    row = Tensor(reshape(x, [math.prod(x.shape)]), x.like.flatten()) if dim is None else x
    return [reshape(part, out.shape) for part in _ranked(row, 1, dim or 0, largest, stable=True)]


translates("max.dim", exact=True)(functools.partial(_extreme, True))
translates("min.dim", exact=True)(functools.partial(_extreme, False))
translates("argmax", exact=True)(lambda *arguments: _extreme(True, *arguments)[1])
translates("argmin", exact=True)(lambda *arguments: _extreme(False, *arguments)[1])
