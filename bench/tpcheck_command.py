"""Runs the command that this checkout built. Times and memory need GNU time."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TPCHECK = ROOT / "build" / "tpcheck"


@dataclass
class Outcome:
    report: dict[str, Any]  # The first program's JSON.
    seconds: float
    mebibytes: float


def timed(*arguments: str | Path, must_pass: bool = True) -> Outcome:
    """From start to exit. It keeps no case."""
    with tempfile.TemporaryDirectory() as folder:
        peak = Path(folder) / "peak"
        command: list[str | Path] = ["time", "--quiet", "--format", "%M", "--output", peak, TPCHECK, *arguments]
        start = time.perf_counter()
        done = subprocess.run([*command, "--json", "-", "--out", folder], check=must_pass, capture_output=True)
        seconds = time.perf_counter() - start
        return Outcome(json.loads(done.stdout)["programs"][0], seconds, int(peak.read_text()) / 1024)


def check_passes(program: Path, checkpoint: Path) -> bool:
    """Shows the report of `check`, with its time and memory."""
    timer = ["time", "--format", f"check of {checkpoint.name}: %e s, %M KiB"]
    return subprocess.run([*timer, TPCHECK, "check", program, "--checkpoint", checkpoint], check=False).returncode == 0


def ideal_of(program: Path, checkpoint: Path, x: Any) -> Any:
    """The reference's `y` for this `x`, as NumPy's arrays."""
    from safetensors.numpy import load_file, save_file

    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = f"{folder}/in.safetensors", f"{folder}/out.safetensors"
        save_file({"x": x}, inputs)
        options = ["--target", "reference", "--inputs", inputs, "--outputs", outputs]
        command: list[str | Path] = [TPCHECK, "run", program, "--checkpoint", checkpoint, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return load_file(outputs)["y"].copy()
