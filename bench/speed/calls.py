"""The Python calls, on every core. bench/assert_close.py times that one."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from speed.programs import product
from speed.tables import Goal, Table
from speed.timing import ROOT, USERS_ENVIRONMENT, peer, saved, seconds

PROGRAMS = {
    "Product, 37 × 41 × 43": product(37, 41, 43, "f16"),
    "Product, 129 × 1001 × 333": product(129, 1001, 333, "f16"),
}


def calls_of(tpcheck: Any, program: str, target: str) -> dict[str, Callable[[], Any]]:
    path = saved(program)
    outputs = dict(tpcheck.run(path, target=target))
    calls = {
        "`check`": partial(tpcheck.check, path),
        "`prove`": partial(tpcheck.prove, path),
        "`fuzz`, 10 cases": partial(tpcheck.fuzz, path, cases=10),
        "`run`": partial(tpcheck.run, path),
        "`compare`": partial(tpcheck.compare, path, None, outputs),
        "`audit`": partial(tpcheck.audit, path),
    }
    return {name: partial(call, target=target) for name, call in calls.items()}


def passed(call: Callable[[], Any]) -> None:
    call().raise_for_verdict()


def run() -> list[Goal]:
    if not (peer("numpy") and peer("tpcheck._core")):
        print("\nThe Python calls are skipped: they need NumPy and the package tpcheck.")
        return []
    table = None
    for title, program in PROGRAMS.items():
        for target in ("sm_90", "rdu"):
            calls = calls_of(peer("tpcheck"), program, target)
            table = table or Table("From Python, in ms", "Target", *calls)
            times = [seconds(partial(passed, call), 1) for call in calls.values()]
            table.row(title, f"`{target}`", *(1e3 * taken for taken in times))
    print("" if peer("torch") else "\n`assert_close` is skipped: its benchmark needs PyTorch.", flush=True)
    if peer("torch"):
        environment = USERS_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, ROOT / "bench" / "assert_close.py"], check=True, env=environment)
    return []
