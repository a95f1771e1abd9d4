"""Checks low-precision kernels against a high-precision reference, with derived tolerances."""

from ._core import version as __version__
from .assertion import assert_close
from .commands import audit, check, compare, fuzz, prove, run
from .errors import CheckError, FailedError, InputError, LooseWarning, UndecidedError, UnsupportedError
from .reports import Bound, Claim, Finding, Report, RunReport

__all__ = [
    "Bound",
    "CheckError",
    "Claim",
    "FailedError",
    "Finding",
    "InputError",
    "LooseWarning",
    "Report",
    "RunReport",
    "UndecidedError",
    "UnsupportedError",
    "__version__",
    "assert_close",
    "audit",
    "check",
    "compare",
    "fuzz",
    "prove",
    "run",
]
