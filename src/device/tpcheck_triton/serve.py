"""Answers tpcheck's requests about one source. Each request and reply is a line of JSON on standard input, a socket.

| Request              | Reply                                                                                |
|----------------------|--------------------------------------------------------------------------------------|
| `outline`            | `kernels`, each with its parameters. This needs no Triton.                           |
| `find`               | `found`: whether the source has that kernel                                          |
| `launch, arguments`  | A `variant`. Once that is compiled or remembered, also `parameters` and `tuned`.     |
| `start`              | The `lock` that is held while that variant is compiled                               |
| `collect`            | What was compiled                                                                    |
| `remember, compiled` | Its `ptx`, with the user's names for the files                                       |

Any reply may instead be a `problem`.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import signal
import sys
from functools import cached_property, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from . import stand_ins
from .importing import ignore_settings, import_source, user_files
from .outline import outline
from .problems import Problem, problem_of

OLDEST_TRITON = (3, 3)


def import_triton(tools: str) -> None:
    ignore_settings()
    if tools:
        sys.path.append(f"{tools}/triton-{sys.implementation.cache_tag}")
    try:
        version = importlib.import_module("triton").__version__
    except (ImportError, AttributeError) as error:
        advice = "`pip install triton`, or set $TPCHECK_PYTHON"
        raise Problem(f"{sys.executable} cannot import Triton ({error}): {advice}", unsupported=True) from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TRITON:
        raise Problem(f"{sys.executable} has Triton {version}, and tpcheck needs 3.3 or later", unsupported=True)


class Server:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.folder = os.getcwd()
        self.source = Path(os.path.abspath(setup["source"]))
        self.device = stand_ins.Device(setup["capability"], setup["max_shared_bytes"])

    def shown(self, path: str) -> str:
        """As the user would name it."""
        is_relative = path in user_files or path == str(self.source)
        return os.path.relpath(path, self.folder) if is_relative and not os.path.isabs(self.setup["source"]) else path

    @cached_property
    def module(self) -> ModuleType:
        import_triton(self.setup["tools"])
        from .compiling import Compiler

        stand_ins.install(self.device)
        self.compiler = Compiler(Path(self.setup["work"]))
        return import_source(self.source, [os.path.abspath(folder) for folder in self.setup["include"]])

    def kernel(self, name: str) -> Any:
        first, *rest = name.split(".")
        if first not in dir(self.module):
            return None
        return reduce(lambda owner, part: getattr(owner, part, None), rest, getattr(self.module, first, None))

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if "outline" in request:
            return {"kernels": outline(self.source)}
        module = self.module
        from .compiling import Uncompiled
        from .launching import Launch, layers_of

        if "find" in request:
            return {"found": bool(layers_of(self.kernel(request["find"])))}
        if "start" in request:
            return {"lock": str(self.compiler.start(request["start"]))}
        if "collect" in request:
            return self.compiler.collect(request["collect"])
        if "remember" in request:
            ptx = request["compiled"].pop("ptx")
            self.compiler.results[request["remember"]] = request["compiled"]
            return {"ptx": re.sub(r'(\.file\s+\d+\s+")([^"]*)', lambda found: found[1] + self.shown(found[2]), ptx)}
        try:
            launch = Launch(module, self.kernel(request["launch"]), self.device, self.compiler)
            variant, parameters, tuned = launch.resolve(request["arguments"])
        except Uncompiled as uncompiled:
            return {"variant": uncompiled.key}
        return {"variant": variant.key, "parameters": parameters, "tuned": tuned}

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return self.answer(request)
        except (Exception, Problem, SystemExit) as error:
            problem = problem_of(error, user_files)
            return {"problem": vars(problem) | {"file": self.shown(problem.file)}}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # tpcheck may go on after an interrupt, and ends this process itself.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(0), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    server = Server(json.loads(sys.argv[1]))
    for line in requests:
        replies.write(json.dumps(server.reply(json.loads(line))).encode() + b"\n")
        replies.flush()
    os._exit(0)
