"""From terms to lines of the language, which follow the lines and names of the user's code."""

import itertools
import linecache
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from ..errors import UnsupportedError
from .dtypes import type_name
from .terms import Binding, Captured, Comparison, Lacking, Origin, Tensor, Term, Widened

_LONGEST_INLINE = 60
# The language's reserved words, and those that stand as options in the lines.
_WORDS = (
    "and or not in inf true false True False None null undefined any tanh _ f64 f32 f16 bf16 e4m3 e5m2 sat i64 bool"
).split()


def _operands_first(results: Sequence[Term]) -> list[Term]:
    """A loop, since a model's graph is deeper than Python's stack."""
    order: dict[Term, None] = {}
    pending = list(reversed(results))
    while pending:
        waiting = [operand for operand in pending[-1].operands if operand not in order]
        if waiting:
            pending += reversed(waiting)
        else:
            order.setdefault(pending.pop())
    return list(order)


def _place(origin: Origin | None) -> tuple[str, int] | None:
    return None if origin is None else (origin.file, origin.line)


def _call_at(origin: Origin | None) -> str:
    return f"{origin.file}:{origin.line}: `{origin.function}`" if origin else "an operation"


class Listing:
    """The lines of some results, and the captured tensors that they name."""

    def __init__(self, results: Sequence[Tensor], taken: Iterable[str], stored: Sequence[str | None]) -> None:
        self.lines: list[str] = []
        self.captured: dict[str, torch.Tensor] = {}
        self.compared: dict[str, str] = {}  # Each float that a comparison reads, and the first place that does.
        self._taken = {*taken, *_WORDS}
        self._readers: dict[Term, list[Term | None]] = defaultdict(list)
        self._origins: dict[Term | None, Origin | None] = {None: None}
        self._texts: dict[Term, tuple[str, int]] = {}

        order = _operands_first(results)
        for result in results:
            self._readers[result].append(None)
        for term in reversed(order):
            own = term.origin if isinstance(term, Tensor) else None
            self._origins[term] = own or self._origins[self._readers[term][-1]]
            for operand in term.operands:
                self._readers[operand].append(term)
        # Where the caller stores a result in its own type, that is its one rounding.
        self._left_to_caller = {
            result
            for result, name in zip(results, stored, strict=False)
            if self._readers[result] == [None] and result.stored and name == type_name(result.dtype)
        }
        self._last_of_line = {_place(self._origins[term]): term for term in order}
        for term in order:
            self._texts[term] = self._written(term)
        last = ", ".join(self._texts[result][0] for result in results)
        self.lines.append(last if len(results) == 1 else f"({last})")

    def _written(self, term: Term) -> tuple[str, int]:
        """The text by which readers know a term, and its binding. This may add a line."""
        origin = self._origins[term]
        if isinstance(term, Lacking):
            raise UnsupportedError(f"{_call_at(origin)} is not supported: {term.reason}")
        if isinstance(term, Captured):
            name = self._new_name(term.hint)
            self.captured[name] = term.values
            return name, Binding.ATOM
        text = "".join(part if isinstance(part, str) else self._bracketed(*part) for part in term.parts)
        if isinstance(term, Comparison):
            for x in term.compared:
                self.compared.setdefault(self._texts[x][0], _call_at(origin))
        if isinstance(term, Widened):
            return text, Binding.ATOM
        readers = self._readers[term]
        is_tensor = isinstance(term, Tensor)
        ends_line = is_tensor and any(_place(self._origins[reader]) != _place(origin) for reader in readers)
        is_word = re.fullmatch(r"-?[\w.+-]+", text) is not None
        wants_line = len(readers) > 1 or ends_line or (is_tensor and len(text) > _LONGEST_INLINE)
        rounds = isinstance(term, Tensor) and term.stored and term not in self._left_to_caller
        if not rounds and (is_word or not wants_line):
            return text, self._texts[term.operands[0]][1] if is_tensor else term.binding
        return self._define(term, text, rounds), Binding.ATOM

    def _bracketed(self, operand: Term, least: int) -> str:
        text, binding = self._texts[operand]
        return text if binding >= least else f"({text})"

    def _define(self, term: Term, text: str, rounds: bool) -> str:
        origin = self._origins[term]
        source = linecache.getline(origin.file, origin.line) if origin else ""
        assigned = re.match(r"\s*(\w+)\s*[-+*/]?=[^=]", source) if self._last_of_line[_place(origin)] is term else None
        function = origin.function.strip("_") if origin else "value"
        name = self._new_name(assigned[1]) if assigned else self._new_name(function, numbered=True)
        # With no type, a line would hold 32 bits.
        typed = isinstance(term, Tensor) and (rounds or term.dtype.itemsize == 8)
        declaration = f" : {type_name(term.dtype)}" if isinstance(term, Tensor) and typed else ""
        comment = "  # " + " ".join(f"{Path(origin.file).name}:{origin.line}".split()) if origin else ""
        self.lines.append(f"{name}{declaration} = {text}{comment}")
        return name

    def _new_name(self, hint: str, numbered: bool = False) -> str:
        stem = re.sub(r"\W", "_", hint, flags=re.ASCII)
        stem = stem if re.match(r"[A-Za-z_]", stem) else f"_{stem}"
        names = (f"{stem}_{count}" if count else stem for count in itertools.count(int(numbered)))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name
