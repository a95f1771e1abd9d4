"""Keyword options, as the words of a command line."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict

from .tensors import Arrays

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Each is the command line's option of that name. `None` leaves one out."""

    target: str | Sequence[str] | None
    dims: Mapping[str, int] | None
    checkpoint: StrPath | None
    state: Literal["f32", "bf16"] | None
    record: Literal["half"] | None
    seed: int | None
    threads: int | None
    out: StrPath | None
    json: StrPath | None
    junit: StrPath | None
    sarif: StrPath | None
    markdown: StrPath | None


class GateOptions(Options, total=False):
    baseline: StrPath | None
    slack: float | str | None


class LogOptions(TypedDict, total=False):
    """For the commands that run kernels."""

    verbose: bool


class RunOptions(Options, LogOptions):
    pass


class KernelOptions(TypedDict, total=False):
    """What a `kernel` is given. The command line has no such options."""

    arrays: Arrays | None
    device: object


class ProveOptions(GateOptions, LogOptions, KernelOptions, total=False):
    smt: StrPath | None
    search: bool


class CheckOptions(GateOptions, LogOptions, KernelOptions, total=False):
    smt: StrPath | None
    save: bool
    case: StrPath | None


class FuzzOptions(GateOptions, LogOptions, KernelOptions, total=False):
    smt: StrPath | None
    save: bool
    time: float | str | None
    cases: int | None
    shard: tuple[int, int] | str | None


class AuditOptions(GateOptions, LogOptions, total=False):
    html: StrPath | None
    against: StrPath | None
    tokens: StrPath | None
    weights: str | None
    budget: float | None
    ranges: StrPath | None
    logits: StrPath | None
    model: bool


def listed(paths: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def command_words(command: str, paths: Sequence[StrPath], options: Mapping[str, Any], known: type) -> list[bytes]:
    """`known` is the class of the options that the command takes."""
    words = [command]
    for name, value in options.items():
        if name not in known.__annotations__:
            raise TypeError(f"{command}() has no option `{name}`; it has {', '.join(sorted(known.__annotations__))}")
        if value is not None and name not in KernelOptions.__annotations__:
            words += _words_of(name, value)
    # A path that begins with a dash would be an option.
    words += [f"./{path}" if path.startswith("-") else path for path in map(os.fsdecode, paths)]
    return [os.fsencode(word) for word in words]


def _words_of(name: str, value: Any) -> Iterator[str]:
    if name in ("verbose", "save"):
        yield from [f"--{name}"] if value else []
    elif name in ("search", "model"):
        yield from [] if value else [f"--no-{name}"]
    elif name == "dims":
        yield from (f"--dim={dim}={size}" for dim, size in value.items())
    elif name == "target" and not isinstance(value, str):
        yield from (f"--target={target}" for target in value)
    elif name == "shard" and not isinstance(value, str):
        yield "--shard=" + "/".join(map(str, value))
    else:
        yield from (f"--{name}", os.fsdecode(value) if isinstance(value, os.PathLike) else str(value))
