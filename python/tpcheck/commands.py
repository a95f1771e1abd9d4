"""The commands. Bad usage or input raises InputError; every other verdict is a report."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from . import _core
from .kernels import Kernel
from .options import (
    AuditOptions,
    CheckOptions,
    FuzzOptions,
    GateOptions,
    KernelOptions,
    ProveOptions,
    RunOptions,
    StrPath,
    command_words,
    listed,
)
from .reports import Report, RunReport
from .tensors import Arrays, Buffer, array_of, is_torch, require_arrays, sources_of

# A path, or the text of a program, which has a line break.
Program = StrPath
Programs = Program | Sequence[StrPath]
# By name, or in a safetensors file.
Tensors = Mapping[str, Any] | StrPath


def check(programs: Programs, kernel: Callable[..., Any] | None = None, **options: Unpack[CheckOptions]) -> Report:
    """The CI gate: proofs, measures, saved cases and generated cases. `kernel` is as for `fuzz`."""
    __tracebackhide__ = True
    return _command("check", programs, options, CheckOptions, kernel_of(kernel, options))[0]


def prove(programs: Programs, kernel: Callable[..., Any] | None = None, **options: Unpack[ProveOptions]) -> Report:
    """Proves each output's range and error, and finds the worst input. `kernel` is as for `fuzz`."""
    __tracebackhide__ = True
    return _command("prove", programs, options, ProveOptions, kernel_of(kernel, options))[0]


def fuzz(programs: Programs, kernel: Callable[..., Any] | None = None, **options: Unpack[FuzzOptions]) -> Report:
    """Checks, and then searches for a failing case and shrinks it, for `time` seconds or a number of `cases`.

    `kernel(**inputs)` replaces the program's launches, and returns its outputs: one, a tuple or a dict. It gets
    PyTorch's tensors, on `device`, if PyTorch has been imported and it takes them, and otherwise NumPy's arrays.
    `arrays` makes that choice instead.
    """
    __tracebackhide__ = True
    return _command("fuzz", programs, options, FuzzOptions, kernel_of(kernel, options))[0]


def run(
    program: Program,
    inputs: Tensors | None = None,
    outputs: StrPath | None = None,
    *,
    arrays: Arrays | None = None,
    **options: Unpack[RunOptions],
) -> RunReport:
    """One run on one target, unjudged; `target="reference"` gives the ideal in f64.

    Without `inputs` it takes the program's data. The results go to the file `outputs`, or else into the report: as
    PyTorch's tensors if an input is one, and otherwise as NumPy's arrays, unless `arrays` says which.
    """
    __tracebackhide__ = True
    require_arrays(arrays)
    report, buffers = _command("run", program, options, RunOptions, None, inputs, {} if outputs is None else outputs)
    if arrays is None:
        arrays = "torch" if isinstance(inputs, Mapping) and any(map(is_torch, inputs.values())) else "numpy"
    return RunReport(report._reports, {name: array_of(Buffer(*fields), arrays) for name, fields in buffers.items()})


def compare(program: Program, inputs: Tensors | None, outputs: Tensors, **options: Unpack[GateOptions]) -> Report:
    """Judges outputs that were computed elsewhere."""
    __tracebackhide__ = True
    return _command("compare", program, options, GateOptions, None, inputs, outputs)[0]


def audit(path: StrPath, **options: Unpack[AuditOptions]) -> Report:
    """What the precision of a checkpoint or of a program costs, and where."""
    __tracebackhide__ = True
    return _command("audit", [path], options, AuditOptions)[0]


def paths_and_text(programs: Programs) -> tuple[Sequence[StrPath], str | None]:
    if isinstance(programs, str) and "\n" in programs:
        return ["<program>"], programs
    return listed(programs), None


def kernel_of(function: Callable[..., Any] | None, options: KernelOptions) -> Kernel | None:
    arrays, device = options.get("arrays"), options.get("device")
    if function is None and (arrays is not None or device is not None):
        raise TypeError("`arrays` and `device` are for a `kernel`")
    return None if function is None else Kernel(function, arrays, device)


def _command(
    name: str,
    programs: Programs,
    options: Mapping[str, Any],
    known: type,
    kernel: Kernel | None = None,
    inputs: Tensors | None = None,
    outputs: Tensors | None = None,
) -> tuple[Report, dict[str, Any]]:
    __tracebackhide__ = True
    paths, text = paths_and_text(programs)
    words = command_words(name, paths, options, known)
    in_memory = []
    for title, tensors in (("inputs", inputs), ("outputs", outputs)):
        in_memory.append(sources_of(tensors) if isinstance(tensors, Mapping) else None)
        if isinstance(tensors, str | os.PathLike):
            words += [f"--{title}".encode(), os.fsencode(tensors)]
        elif not isinstance(tensors, Mapping | None):
            raise TypeError(f"`{title}` is a dict of tensors by name or a path, not {type(tensors).__name__}")
    reports, buffers = _core.command(words, text, kernel, *in_memory)
    report = Report(reports)
    if report.verdict == "error":
        report.raise_for_verdict()
    return report, buffers
