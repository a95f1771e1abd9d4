"""`assert_close`."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from . import _core
from .errors import LooseWarning
from .reports import Report
from .tensors import source_of, sources_of

if TYPE_CHECKING:
    from .torch_export.comparisons import Lines


def assert_close(actual: Any, expression: str | Callable[..., Any], /, **arguments: Any) -> Report:
    """Asserts that `actual` is a result that the roundings of `expression` permit.

    `expression` is lines of the language that end in the result, or a PyTorch function, whose casts are its roundings.
    It reads the tensors and numbers of `arguments` by name. For several results, `actual` is a tuple.

    Raises FailedError if a value is wrong, and UndecidedError if the permitted values are too many to test anything.
    Both are AssertionErrors. Warns with LooseWarning if that is so for most of the values.
    """
    __tracebackhide__ = True
    if "rtol" in arguments or "atol" in arguments:
        raise TypeError("assert_close takes no `rtol` or `atol`: it derives the tolerance from the expression")
    if not isinstance(expression, str) and not callable(expression):
        raise TypeError(f"assert_close takes an expression or a function, not {type(expression).__name__}")
    is_several = isinstance(actual, tuple) or (isinstance(actual, list) and any(getattr(x, "ndim", 0) for x in actual))
    results = [source_of(one, "the result") for one in (actual if is_several else [actual])]
    constants: dict[str, Any]
    if isinstance(expression, str):
        constants = {name: _plain(value) for name, value in arguments.items() if _is_constant(value)}
        text, tensors = expression, {name: value for name, value in arguments.items() if name not in constants}
    else:
        from .torch_export import translate

        tensors = {name: value for name, value in arguments.items() if hasattr(value, "__dlpack__")}
        constants = {name: value for name, value in arguments.items() if name not in tensors}
        text, captured = translate(expression, tensors, constants, [result.type for result in results])
        tensors, constants = tensors | captured, {}
    report = Report(_core.judge_expression(results, text, sources_of(tensors), constants))
    report.raise_for_verdict()
    if getattr(text, "compared", None) and report.coverage[0]["pinned"] < report.coverage[0]["values"]:
        cast("Lines", text).require_no_compared_nan(tensors)
    for note in report.notes:
        warnings.warn(note, LooseWarning, stacklevel=2)
    return report


def _is_constant(value: object) -> bool:
    return value is None or isinstance(value, numbers.Real)


def _plain(value: Any) -> float | None:
    if value is None or isinstance(value, bool):
        return value
    return int(value) if isinstance(value, numbers.Integral) else float(value)
