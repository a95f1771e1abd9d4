"""The exceptions that stand for verdicts."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .reports import Report


class InputError(ValueError):
    """Bad usage or bad input: the verdict `error`. Its `report` also has any other programs of the call."""

    report: Report | None = None


class UnsupportedError(NotImplementedError):
    """A PyTorch function has an operation that the language lacks."""


class CheckError(AssertionError):
    """Something did not pass."""

    report: Report


class FailedError(CheckError):
    """The verdict `fail`."""


class UndecidedError(CheckError):
    """The verdict `undecided`: nothing failed, but something was out of reach, or nothing could have failed."""


class LooseWarning(UserWarning):
    """`assert_close` passed, but most values had too wide a tolerance to tell anything."""
