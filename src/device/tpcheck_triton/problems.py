"""What can go wrong, and where in the user's files."""

from __future__ import annotations

import traceback
from collections.abc import Container
from typing import Any, NoReturn


class Problem(BaseException):
    """Not an `Exception`, so that the user's handlers let it pass. Without a file, it belongs to the launch."""

    def __init__(self, message: str, file: str = "", line: int = 0, *, unsupported: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line
        self.unsupported = unsupported


def problem_of(error: BaseException, user_files: Container[str]) -> Problem:
    """Places an exception at the last line of the user's that it passed through."""
    if isinstance(error, SyntaxError):
        return Problem(f"Python: {error.msg}", error.filename or "", error.lineno or 0)
    if isinstance(error, Problem):
        problem = error
    elif isinstance(error, ModuleNotFoundError):
        problem = Problem(f"the kernel needs the Python module `{error.name}`, which is not found", unsupported=True)
    else:
        problem = Problem(f"Python: {type(error).__name__}: {error}")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in user_files]
    if problem.file or not frames:
        return problem
    return Problem(problem.message, frames[-1].filename, frames[-1].lineno or 0, unsupported=problem.unsupported)


class Missing:
    """Stands for a value that could not be computed. It can be passed around, and raises its problem when used."""

    def __init__(self, problem: Problem, cause: BaseException | None = None) -> None:
        self.problem = problem
        self.cause = cause

    def __getattr__(self, name: str) -> Missing:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __or__(self, other: object) -> Missing:  # As in an annotation.
        return self

    def _use(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.problem

    __ror__ = __or__
    __hash__ = object.__hash__
    __call__ = __bool__ = __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __iter__ = __getitem__ = _use
    __index__ = __float__ = __neg__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _use
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mro_entries__ = __deepcopy__ = __repr__ = _use
