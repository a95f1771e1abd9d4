"""Compiles each specialisation of a kernel to PTX, in a process of its own."""

from __future__ import annotations

import fcntl
import gc
import hashlib
import importlib
import inspect
import json
import os
import re
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import triton

from .importing import user_files
from .problems import Missing, Problem, problem_of

LIBRARY = os.path.dirname(triton.__file__) + os.sep
triton_compile = triton.compiler.compile


class Uncompiled(BaseException):
    """A request needs the variant with this key."""

    def __init__(self, key: str) -> None:
        self.key = key


@dataclass
class Variant:
    """What Triton's JIT asks its compiler for."""

    source: Any
    target: Any
    options: dict[str, Any]
    key: str


@cache
def toolchain() -> str:
    own = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    binary = os.stat(importlib.import_module("triton._C.libtriton").__file__ or "")
    return hashlib.sha256(repr((own, triton.__version__, binary.st_size, binary.st_mtime_ns)).encode()).hexdigest()


def variant_of(source: Any, target: Any = None, options: Any = None, **ignored: Any) -> Variant:
    """Takes the place of `triton.compile`. Triton's own hash covers the functions and constants of any module."""
    settings = sorted(item for item in os.environ.items() if re.match("TRITON_|MLIR_|LLVM_|DISABLE_|NVPTX_", item[0]))
    parts = (toolchain(), source.hash(), target, sorted(options.items()), settings, sorted(user_files.items()))
    return Variant(source, target, options, hashlib.sha256(repr(parts).encode()).hexdigest())


def at_users_lines(llvm: str) -> str:
    """Gives code that was inlined from Triton's library, such as `tl.sum`, the location of its call."""
    nodes = dict(re.findall(r"^(!\d+) = (.*)$", llvm, re.MULTILINE))

    def part(node: str, name: str) -> str:
        found = re.search(rf"\b{name}: (!\d+)", node)
        return nodes[found[1]] if found else ""

    def outside_library(match: re.Match[str]) -> str:
        location = match[0]
        while LIBRARY[:-1] in part(part(location, "scope"), "file") and part(location, "inlinedAt"):
            location = part(location, "inlinedAt").removeprefix("distinct ")
        return location

    return re.sub(r"!DILocation\(.*\)", outside_library, llvm)


def without_lines_of_assembly(ptx: str) -> str:
    """The LLVM of Triton 3.9 puts the second line of an inline assembly on the source's next line."""
    return re.sub(r"(?s)// begin inline asm.*?// end inline asm", lambda part: re.sub(r"\.loc\s.*", "", part[0]), ptx)


def stop_at_ptx() -> None:
    """Leaves out ptxas, and the hash of Triton's whole installation, which take longer than many a kernel."""
    backend = triton.backends.backends["nvidia"].compiler
    make_ptx = backend.make_ptx
    backend.make_ptx = lambda self, llvm, *rest: make_ptx(self, at_users_lines(llvm), *rest)
    backend.make_cubin = lambda *args: b""
    for name in ("triton.compiler.compiler", "triton.runtime.cache"):
        vars(importlib.import_module(name))["triton_key"] = toolchain


def compile_problem(error: BaseException, log: str) -> Problem:
    """The innermost cause, at the innermost of the user's lines."""
    functions = {value.src: value.fn for value in gc.get_objects() if issubclass(type(value), triton.JITFunction)}
    file, line, message = "", 0, ""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, Problem):
            return problem_of(cause, user_files)
        is_placed = isinstance(cause, triton.CompilationError)
        message = getattr(cause, "error_message" if is_placed else "", str(cause)) or message or type(cause).__name__
        function = functions.get(getattr(cause, "src", None))
        if function is not None and not function.__code__.co_filename.startswith(LIBRARY):
            lines, first = inspect.getsourcelines(function)
            index = next(i for i, text in enumerate(lines) if text.lstrip().startswith("def "))
            index += getattr(getattr(cause, "node", None), "lineno", 1) - 1
            file, line = function.__code__.co_filename, first + index
            for name in re.findall(r"\w+", lines[index]):
                if isinstance(value := function.__globals__.get(name), Missing):
                    return value.problem
        cause = cause.__cause__
    if file:
        return Problem(f"Triton: {message}", file, line)
    # The front end accepted the kernel, so the compiler's passes are at fault.
    if found := re.search(r"^(.+?):(\d+):\d+: error: (.*)", log, re.MULTILINE):
        return Problem(f"Triton's compiler failed: {found[3]}", found[1], int(found[2]), unsupported=True)
    return Problem(f"Triton's compiler failed: {message}", unsupported=True)


def compiled(variant: Variant, log: Path) -> dict[str, Any]:
    try:
        kernel = triton_compile(variant.source, target=variant.target, options=variant.options)
    except (Exception, Problem) as error:
        return {"problem": vars(compile_problem(error, log.read_text(errors="replace")))}
    metadata = kernel.metadata._asdict()
    return {
        "ptx": without_lines_of_assembly(kernel.asm["ptx"]),
        "entry": metadata["name"],
        "threads": 32 * metadata["num_warps"],
        "shared": metadata["shared"],
        "cluster": metadata.get("cluster_dims") or [metadata["num_ctas"], 1, 1],
        "scratch": metadata.get("global_scratch_size") or 0,
        "maps": metadata.get("tensordesc_meta") or [],
    }


class Compiler:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.variants: dict[str, Variant] = {}
        self.results: dict[str, dict[str, Any]] = {}
        self.children: dict[str, int] = {}
        triton.compiler.compile = variant_of
        stop_at_ptx()

    def result(self, variant: Variant) -> dict[str, Any]:
        if variant.key not in self.results:
            self.variants[variant.key] = variant
            raise Uncompiled(variant.key)
        if problem := self.results[variant.key].get("problem"):
            raise Problem(**problem)
        return self.results[variant.key]

    def start(self, key: str) -> Path:
        """Returns a file that stays locked until the compilation ends, however it ends. Several may run at once."""
        folder = self.work / key
        folder.mkdir()
        with open(folder / "log", "w") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            self.children[key] = os.fork()
            if self.children[key] == 0:
                try:
                    os.dup2(log.fileno(), sys.stderr.fileno())
                    os.environ["TRITON_CACHE_DIR"] = str(folder)  # The user's cache gets no kernel without its binary.
                    (folder / "result").write_text(json.dumps(compiled(self.variants[key], folder / "log")))
                finally:
                    os._exit(0)
        return folder / "log"

    def collect(self, key: str) -> dict[str, Any]:
        folder = self.work / key
        os.waitpid(self.children.pop(key), 0)
        try:
            self.results[key] = json.loads((folder / "result").read_text())
        except (OSError, ValueError):
            last_words = (folder / "log").read_text(errors="replace").strip()[-500:]
            self.results[key] = {"problem": vars(Problem(f"Triton's compiler crashed: {last_words}", unsupported=True))}
        shutil.rmtree(folder, ignore_errors=True)
        return self.results[key]
