"""Turns a PyTorch function into lines of tpcheck's language, through `torch.export`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .comparisons import Lines
from .graph import results_of
from .lines import Listing
from .tracing import traced

__all__ = ["translate"]


def translate(
    function: Callable[..., object],
    tensors: Mapping[str, Any],
    constants: Mapping[str, object],
    stored: Sequence[str | None] = (),
) -> tuple[str, dict[str, torch.Tensor]]:
    """The lines for a call with these arguments, and the further tensors that they name, such as a module's weights.

    The last line is the result, or a tuple of the results. The lines declare each rounding of eager PyTorch, and hold
    for these shapes and dtypes. `stored` may name the types in which the results will be stored, whose roundings the
    lines then leave out. An operation that the language lacks raises `UnsupportedError`.
    """
    results = results_of(traced(function, tensors, constants), list(tensors))
    listing = Listing(results, [*tensors, *constants], stored)
    lines = Lines("\n".join(listing.lines))
    lines.compared = listing.compared
    return lines, listing.captured
