"""The table of PyTorch's operations that have a translation. PyTorch decomposes the others into these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .terms import Term

# Takes a tensor with the shape and dtype of the (first) result, and then the operation's arguments.
Translation = Callable[..., Term | Sequence[Term]]
T = TypeVar("T", bound=Translation)


@dataclass(frozen=True)
class Operation:
    translation: Translation
    exact: bool  # Its dtype holds each result, so there is nothing to round.


OPERATIONS: dict[str, Operation] = {}


def translates(names: str, exact: bool = False) -> Callable[[T], T]:
    """Enters a function for the ATen operations in `names`, each with its overload unless that is the default."""

    def enter(translation: T) -> T:
        for name in names.split():
            OPERATIONS[f"aten.{name}" if "." in name else f"aten.{name}.default"] = Operation(translation, exact)
        return translation

    return enter
