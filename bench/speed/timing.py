"""Times a program inside tpcheck_bench, a command from start to exit, or a peer's call."""

import functools
import importlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
REPEATS = 3
HAS_AVX512 = "avx512bw" in Path("/proc/cpuinfo").read_text()

# Commands run as a user's would. NumPy's OpenBLAS keeps to one core, with its best kernel, which it does not always find.
os.environ["TPCHECK_PYTHON"] = sys.executable
USERS_ENVIRONMENT = dict(os.environ)
os.environ.update(OPENBLAS_NUM_THREADS="1", TRITON_INTERPRET="1")
if HAS_AVX512:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"

_folder = tempfile.TemporaryDirectory()
FOLDER = Path(_folder.name)


def peer(module: str) -> Any:
    """The module, or None if it is not installed."""
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def seconds(job: Callable[[], object], repeats: int = REPEATS) -> float:
    return min(timeit.repeat(job, number=1, repeat=repeats))


def processor_seconds(job: Callable[[], object], repeats: int = REPEATS) -> float:
    return min(timeit.repeat(job, timer=time.process_time, number=1, repeat=repeats))


@functools.cache
def dgemm_rate(m: int, n: int, k: int) -> float:
    """OpenBLAS through NumPy on one core, in GMAC/s."""
    if not (np := peer("numpy")):
        return math.nan
    a, b, c = np.full((m, k), 0.3), np.full((k, n), 0.7), np.empty((m, n))
    return m * n * k / 1e9 / processor_seconds(lambda: np.matmul(a, b, out=c), 5)


def saved(program: str) -> Path:
    path = FOLDER / "program.tp"
    path.write_text(program)
    return path


@dataclass
class Timing:
    seconds: float  # On one thread, processor time.
    instructions: int  # Of warps.
    crc: int  # Of the results.


def time_inside(path: Path, *options: str, repeats: int = REPEATS) -> list[Timing]:
    command = [str(ROOT / "build" / "tpcheck_bench"), str(path), "--repeats", str(repeats), *options]
    printed = subprocess.run(command, check=True, env=USERS_ENVIRONMENT, stdout=subprocess.PIPE, text=True).stdout
    return [Timing(**json.loads(line)) for line in printed.splitlines()]


def time_program(program: str, *options: str, repeats: int = REPEATS) -> Timing:
    return time_inside(saved(program), *options, repeats=repeats)[0]


@dataclass
class Usage:
    seconds: float
    mebibytes: float


def time_command(*arguments: str | Path, repeats: int = REPEATS, **variables: str) -> Usage:
    """On every core. GNU time is the parent, since a child's peak memory starts from its parent's."""
    peak = FOLDER / "peak"
    command: list[str | Path] = ["time", "--format", "%M", "--output", peak, ROOT / "build" / "tpcheck", *arguments]

    def run() -> None:
        done = subprocess.run(
            command, check=False, cwd=FOLDER, env=USERS_ENVIRONMENT | variables, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"tpcheck {arguments[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")

    return Usage(seconds(run, repeats), int(peak.read_text()) / 1024)
