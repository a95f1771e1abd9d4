"""Expressions of the language, as a graph that Python's operators build."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from enum import IntEnum
from typing import TypeAlias

import torch


class Binding(IntEnum):
    """How tightly an operator binds."""

    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    SUM = 5
    PRODUCT = 6
    SIGN = 7
    POWER = 8
    ATOM = 9


@dataclass(frozen=True)
class Origin:
    """The line of the user's code, the function that it called, and the dtype of that call's first argument."""

    file: str
    line: int
    function: str = ""
    dtype: torch.dtype | None = None


class Term:
    """Pieces of text, and operands with the binding that each must have to go without brackets."""

    def __init__(self, *parts: str | tuple[Term, int], binding: int = Binding.ATOM) -> None:
        self.parts = parts
        self.binding = binding

    @property
    def operands(self) -> list[Term]:
        return [part[0] for part in self.parts if not isinstance(part, str)]

    def __add__(self, other: Operand) -> Term:
        return infix(self, "+", other)

    def __radd__(self, other: Operand) -> Term:
        return infix(other, "+", self)

    def __sub__(self, other: Operand) -> Term:
        return infix(self, "-", other)

    def __rsub__(self, other: Operand) -> Term:
        return infix(other, "-", self)

    def __mul__(self, other: Operand) -> Term:
        return infix(self, "*", other)

    def __truediv__(self, other: Operand) -> Term:
        return infix(self, "/", other)

    def __rtruediv__(self, other: Operand) -> Term:
        return infix(other, "/", self)

    def __floordiv__(self, other: Operand) -> Term:
        return infix(self, "//", other)

    def __mod__(self, other: Operand) -> Term:
        return infix(self, "%", other)

    def __lt__(self, other: Operand) -> Term:
        return infix(self, "<", other)

    def __le__(self, other: Operand) -> Term:
        return infix(self, "<=", other)

    def __gt__(self, other: Operand) -> Term:
        return infix(self, ">", other)

    def __ge__(self, other: Operand) -> Term:
        return infix(self, ">=", other)

    def __and__(self, other: Operand) -> Term:
        return infix(self, "and", other)

    def __or__(self, other: Operand) -> Term:
        return infix(self, "or", other)

    def __pow__(self, other: Operand) -> Term:
        return Term((self, Binding.ATOM), " ^ ", (term(other), Binding.SIGN), binding=Binding.POWER)

    def __neg__(self) -> Term:
        return Term("-", (self, Binding.POWER), binding=Binding.SIGN)

    def __invert__(self) -> Term:
        return Term("not ", (self, Binding.ATOM), binding=Binding.NOT)


Operand: TypeAlias = Term | float


class Tensor(Term):
    """The result of one of PyTorch's operations. If it is `stored`, it may be rounded to its dtype."""

    def __init__(self, value: Term, like: torch.Tensor, origin: Origin | None = None, stored: bool = False) -> None:
        super().__init__((value, 0))
        self.like = like
        self.shape: list[int] = list(like.shape)
        self.rank = len(self.shape)
        self.dtype: torch.dtype = like.dtype
        self.origin = origin
        self.stored = stored
        self.is_lacking: bool = isinstance(value, Lacking) or (isinstance(value, Tensor) and value.is_lacking)


class Widened(Tensor):
    """An integer tensor as an operand of arithmetic in 64 bits. The language's own would wrap at 32, or not."""

    def __init__(self, x: Tensor) -> None:
        super().__init__(call("i64", x), x.like)


class Comparison(Term):
    """A result that PyTorch settles for a NaN among these operands, and that the language then leaves open."""

    def __init__(self, condition: Term, *compared: Tensor | float) -> None:
        super().__init__(*condition.parts, binding=condition.binding)
        self.compared = [x for x in compared if isinstance(x, Tensor) and x.dtype.is_floating_point]


class Captured(Term):
    """A tensor that the function holds, which gets a name if the result reads it."""

    def __init__(self, hint: str, values: torch.Tensor) -> None:
        super().__init__()
        self.hint = hint
        self.values = values


class Lacking(Term):
    """What the language cannot say. It is an error only if the result reads it."""

    def __init__(self, reason: str) -> None:
        super().__init__()
        self.reason = reason


def _literal(value: float) -> str:
    if isinstance(value, int):
        return str(value).lower()
    if math.isnan(value):
        return "undefined"
    # A literal is its exact decimal value, and `repr` shortens one such as finfo.min that f32 holds.
    if math.isfinite(value) and (value * 2.0 ** -math.frexp(value)[1] * 2**24).is_integer() and abs(value) > 2**-150:
        return (
            repr(value)
            if Decimal(repr(value)) == Decimal(value)
            else f"{Decimal(value).normalize(Context(prec=200)):e}"
        )
    return repr(value)


def term(value: Operand) -> Term:
    if isinstance(value, Term):
        return value
    text = _literal(value)
    return Term(text, binding=Binding.SIGN if text.startswith("-") else Binding.ATOM)


_BINDINGS = {
    "or": Binding.OR,
    "and": Binding.AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), Binding.COMPARISON),
    **dict.fromkeys(("+", "-"), Binding.SUM),
    **dict.fromkeys(("*", "/", "//", "%"), Binding.PRODUCT),
}


def infix(left: Operand, operator: str, right: Operand) -> Term:
    binding = _BINDINGS[operator]
    of_left = binding + 1 if binding == Binding.COMPARISON else binding
    return Term((term(left), of_left), f" {operator} ", (term(right), binding + 1), binding=binding)


Argument: TypeAlias = "Operand | str | Sequence[Argument]"


def _listed(labelled: Sequence[tuple[str, Argument]]) -> list[str | tuple[Term, int]]:
    parts: list[str | tuple[Term, int]] = []
    for label, item in labelled:
        parts.append(", " + label if parts else label)
        if isinstance(item, str):
            parts.append(item)
        elif isinstance(item, Sequence):
            parts += ["[", *_listed([("", inner) for inner in item]), "]"]
        else:
            parts.append((term(item), 0))
    return parts


def call(function: str, *arguments: Argument, **options: Argument | None) -> Term:
    """An option that is None is left out."""
    named = [(f"{name} = ", value) for name, value in options.items() if value is not None]
    return Term(f"{function}(", *_listed([*(("", argument) for argument in arguments), *named]), ")")


def subscript(x: Term, axis: int, index: str) -> Term:
    return Term((x, Binding.ATOM), f"[{':, ' * axis}{index}]")


def where(condition: Term, a: Operand, b: Operand) -> Term:
    return call("where", condition, a, b)


def reshape(x: Operand, shape: Sequence[int]) -> Term:
    return x if isinstance(x, Tensor) and x.shape == list(shape) else call("reshape", x, shape)


def positions(shape: Sequence[int], axis: int) -> Term:
    """The index along one axis, which broadcasts to the shape."""
    iota = call("iota", shape[axis])
    later = len(shape) - 1 - axis % len(shape)
    return subscript(iota, 1, ", ".join(["None"] * later)) if later else iota


def times(x: Term, factor: float) -> Term:
    return x if factor == 1 else x * factor
