"""Collects `.tp` programs as tests, and each saved case beside them as a test of its own."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from . import _core
from .commands import check, fuzz
from .errors import CheckError, InputError

_SKIP_MARK = ".tpcheck-skip"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tpcheck").addoption
    add("--tpcheck-target", action="append", metavar="T", help="run programs on this target; repeatable")
    add("--tpcheck-checkpoint", metavar="FILE", help="the checkpoint that programs read")
    add("--tpcheck-seed", metavar="N", help="seed of the random inputs")
    add("--tpcheck-out", metavar="DIR", default="tpcheck-out", help="folder for failing cases (default tpcheck-out)")
    add("--tpcheck-fuzz", metavar="TIME", help="fuzz each program for this long, as 30s or 5m")
    add("--tpcheck-save", action="store_true", help="add each failing case to NAME.cases beside NAME.tp")
    add("--tpcheck-skip-undecided", action="store_true", help="skip an undecided program, which otherwise fails")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tpcheck: a .tp program, or one of its saved cases")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> ProgramFile | None:
    if file_path.suffix != ".tp" or _is_skipped(file_path, parent.session):
        return None
    return ProgramFile.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    """Only all the files together show which are libraries."""
    found = {item.path for item in items if isinstance(item, ProgramTest)}
    kept = set(_core.without_libraries(sorted(found))) | set(filter(session.isinitpath, found))
    items[:] = [item for item in items if not isinstance(item, ProgramTest) or item.path in kept]


class ProgramFile(pytest.File):
    def collect(self) -> Iterator[ProgramTest]:
        yield ProgramTest.from_parent(self, name="check")
        for case in _core.cases_beside(self.path):
            name = case.relative_to(self.path.with_suffix(".cases")).with_suffix("")
            yield ProgramTest.from_parent(self, name=f"case[{name}]", case=case)


class ProgramTest(pytest.Item):
    def __init__(self, *, case: Path | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._case = case
        self.add_marker("tpcheck")

    def runtest(self) -> None:
        given = self.config.option
        options = {name: getattr(given, f"tpcheck_{name}") for name in ("target", "checkpoint", "seed", "out", "save")}
        if self._case or given.tpcheck_fuzz is None:
            report = check(self.path, case=self._case, **options)
        else:
            report = fuzz(self.path, time=given.tpcheck_fuzz, **options)
        if report.verdict == "undecided" and given.tpcheck_skip_undecided:
            pytest.skip(str(report))
        report.raise_for_verdict()
        self.add_report_section("call", "tpcheck", str(report))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CheckError | InputError):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name} {self.name}"


def _is_skipped(path: Path, session: pytest.Session) -> bool:
    """As on the command line, a mark counts only in the folders below one that was asked for."""
    for place in (path, *path.parents):
        if session.isinitpath(place):
            return False
        if (place / _SKIP_MARK).exists():
            return True
    return False
