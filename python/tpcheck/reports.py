"""Reports, as views of the JSON that the command line writes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, cast

from . import _core
from .errors import FailedError, InputError, UndecidedError

Verdict = Literal["pass", "fail", "undecided", "error"]


class Record(dict[str, Any]):
    """An object of the JSON report. Its keys are also attributes."""

    def __getattribute__(self, key: str) -> Any:
        return self[key] if key in self else super().__getattribute__(key)


class Bound(Record):
    tensor: str
    target: str | None
    range: list[float | None]
    proved_error: float | None
    found_error: float | None
    measured_error: float | None
    witness: str | None


class Claim(Record):
    line: int
    text: str
    target: str | None
    status: Literal["proved", "held", "refuted", "unknown"]
    reason: str | None


class Finding(Record):
    kind: str
    target: str | None
    tensor: str | None
    message: str
    source: Record
    case: str | None
    details: Record


class Report:
    """What a call found, in one program or in several. It is true if the verdict is `pass`."""

    def __init__(self, reports: _core.Reports) -> None:
        self._reports = reports

    @property
    def verdict(self) -> Verdict:
        return cast(Verdict, self._reports.verdict())

    @cached_property
    def data(self) -> Record:
        """The whole JSON report."""
        return cast(Record, json.loads(self.to_json(), object_hook=Record))

    @property
    def programs(self) -> list[Report]:
        return [Report(one) for one in self._reports.each()]

    @property
    def path(self) -> str:
        """That of the first program."""
        return cast(str, self.data.programs[0].path)

    @property
    def bounds(self) -> list[Bound]:
        return [Bound(bound) for bound in self._all("bounds")]

    @property
    def claims(self) -> list[Claim]:
        return [Claim(claim) for claim in self._all("claims")]

    @property
    def findings(self) -> list[Finding]:
        return [Finding(finding) for finding in self._all("findings")]

    @property
    def coverage(self) -> list[Record]:
        return self._all("coverage")

    @property
    def fuzzing(self) -> list[Record]:
        return self._all("fuzzing")

    @property
    def notes(self) -> list[str]:
        # Each `assert_close` asks, and most need no JSON.
        return self._all("notes") if self._reports.has_notes() else []

    @property
    def audit(self) -> Record | None:
        return cast(Record | None, self.data.programs[0].audit)

    def raise_for_verdict(self) -> None:
        """Raises FailedError, UndecidedError or InputError, unless the verdict is `pass`."""
        __tracebackhide__ = True
        if self.verdict == "pass":
            return
        kind = {"fail": FailedError, "undecided": UndecidedError, "error": InputError}[self.verdict]
        error = kind(str(self))
        setattr(error, "report", self)  # noqa: B010 - the three share no base that has it
        raise error

    def to_json(self) -> str:
        return self._reports.json()

    def to_junit(self) -> str:
        return self._reports.junit()

    def to_sarif(self) -> str:
        return self._reports.sarif()

    def to_markdown(self) -> str:
        return self._reports.markdown()

    def to_html(self) -> str:
        """The page of an audit."""
        return self._reports.html()

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return self._reports.text().rstrip("\n")

    def _repr_html_(self) -> str:
        return self._reports.embedded_html()

    def _all(self, key: str) -> list[Any]:
        return [item for program in self.data.programs for item in program[key]]


class RunReport(Report, Mapping[str, Any]):
    """The report of `run`, which is also a mapping of the outputs and final states by name."""

    def __init__(self, reports: _core.Reports, outputs: dict[str, Any]) -> None:
        super().__init__(reports)
        self.outputs = outputs

    def __getitem__(self, name: str) -> Any:
        if name not in self.outputs:
            self.raise_for_verdict()
        return self.outputs[name]

    def __contains__(self, name: object) -> bool:
        return name in self.outputs

    def __iter__(self) -> Iterator[str]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)
