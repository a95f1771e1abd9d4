"""`prove --no-search` from start to exit, beside Gappa. bench/proofs.py has the bounds themselves."""

import math
import shutil

from proofs import gappa

from speed.tables import Goal
from speed.timing import ROOT, time_command

GAPPA_TERMS = 64  # It takes half a minute for 256.
PROOFS = [
    ("a dot of 256 terms", "dot_sequential_f32_256", 0.1),
    ("a dot of 2²⁰ terms", "dot_of_a_million", 1),
    ("a 128 × 128 product", "matmul_128", 0.1),
    ("a softmax of 4096 columns", "softmax_bf16_4096", 1),
]


def proof_seconds(name: str) -> float:
    return time_command("prove", "--no-search", ROOT / "bench" / "proofs" / f"{name}.tp").seconds


def run() -> list[Goal]:
    own = proof_seconds(f"dot_sequential_f32_{GAPPA_TERMS}")
    theirs = gappa(GAPPA_TERMS)[1] if shutil.which("gappa") else math.nan
    goals = [Goal(f"Bound for a dot of {GAPPA_TERMS} terms", own, "s", theirs, "Gappa", most=1)]
    return goals + [Goal(f"Bound for {title}", proof_seconds(name), "s", most=most) for title, name, most in PROOFS]
