"""The commands. Their other options, their reports and their exceptions are those of the plain calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from .. import _core, options as plain
from ..commands import Programs, kernel_of, paths_and_text
from ..options import StrPath, command_words, listed
from ..reports import Report
from .resources import Resources
from .scheduler import Scheduler
from .worker import Job, ShippedKernel

# They name files that only the driver has.
_OF_DRIVER = ("baseline", "slack", "json", "junit", "sarif", "markdown", "html")


class ClusterOptions(TypedDict, total=False):
    tasks: int | None
    num_cpus: float | None
    num_gpus: float | None
    resources: Mapping[str, float] | None
    ray_options: Mapping[str, Any] | None
    retries: int | None
    files: StrPath | Sequence[StrPath] | None
    shipped_bytes: int | None


class FuzzOptions(plain.FuzzOptions, ClusterOptions, total=False):
    pass


class AuditOptions(plain.AuditOptions, ClusterOptions, total=False):
    pass


def fuzz(programs: Programs, kernel: Callable[..., Any] | None = None, **options: Unpack[FuzzOptions]) -> Report:
    """As `tpcheck.fuzz`. One task checks each program, and then `tasks` of them share the searches."""
    __tracebackhide__ = True
    kernel_of(kernel, options)  # Bad usage shows before any task.
    shipped = None if kernel is None else ShippedKernel.of(kernel, options.get("arrays"), options.get("device"))
    return _command("fuzz", programs, options, FuzzOptions, shipped)


def audit(path: StrPath, **options: Unpack[AuditOptions]) -> Report:
    """As `tpcheck.audit`. A checkpoint's tensors are split among `tasks`, and then one task runs its model."""
    __tracebackhide__ = True
    return _command("audit", [path], options, AuditOptions)


def _command(
    name: str, programs: Programs, options: Mapping[str, Any], known: type, kernel: ShippedKernel | None = None
) -> Report:
    __tracebackhide__ = True
    paths, text = paths_and_text(programs)
    own = {key: value for key, value in options.items() if key not in ClusterOptions.__annotations__}
    words = command_words(name, paths, own, known)
    their_words = command_words(name, paths, {key: own[key] for key in own if key not in _OF_DRIVER}, known)
    given = {key: value for key, value in options.items() if value is not None}
    for key, least in (("tasks", 1), ("retries", 0), ("shipped_bytes", 0)):
        if not isinstance(given.get(key, least), int) or given.get(key, least) < least:
            raise ValueError(f"`{key}` is a whole number from {least}, not {given[key]!r}")
    resources = Resources(given)
    # Given a number of tasks, it waits for the nodes that an autoscaler may add.
    slots = resources.slots() or given.get("tasks")
    if not slots:
        raise ValueError(f"no node has the {resources.needs()} that a task needs; pass `tasks` to wait for one")
    scheduler = Scheduler(Job(their_words, text, kernel), resources, given.get("retries", 3))
    tasks = given.get("tasks", slots)
    files = [Path(file) for file in listed(given.get("files", ()))]
    report = Report(
        _core.command_on_cluster(
            words, text, kernel is not None, scheduler, tasks, slots, given.get("shipped_bytes"), files
        )
    )
    if scheduler.ended_by is not None:
        setattr(scheduler.ended_by, "report", report)  # noqa: B010 - it may be of any class
        if report.verdict == "fail":
            scheduler.ended_by.add_note(f"Until then:\n{report}")
        raise scheduler.ended_by
    if report.verdict == "error":
        report.raise_for_verdict()
    return report
