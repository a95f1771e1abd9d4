"""Prints one table: each proved bound beside its replayed witness, its peers and its goals.

Needs GNU time and Gappa. Each program under bench/proofs states its goals in comments: `# ratio R` for the bound over
the witness, `# peer B` for a bound that it must match within 5%, `# seconds S` and `# mebibytes M` for the proof alone,
and `# gappa N` to give Gappa the sequential dot of N terms. Exits with 1 if a goal is missed.
"""

import math
import re
import subprocess
import sys
import time
from pathlib import Path

from tpcheck_command import ROOT, timed

CORPUS_SECONDS = 10
GAPPA_SECONDS = 300


def gappa(terms: int) -> tuple[float, float]:
    """Its bound, and the seconds that it took."""
    factors = [f"{name}{i}" for i in range(terms) for name in "ab"]
    dot = " + ".join(f"a{i} * b{i}" for i in range(terms))
    ranges = " /\\ ".join(f"{factor} in [-1, 1]" for factor in factors)
    script = "@rnd = float<ieee_32, ne>;\n" + "".join(f"{factor} = rnd({factor}_);\n" for factor in factors)
    script += f"computed rnd= {dot};\nideal = {dot};\n{{ {ranges} -> |computed - ideal| in ? }}\n"
    start = time.perf_counter()
    done = subprocess.run(["gappa"], input=script, check=True, capture_output=True, text=True, timeout=GAPPA_SECONDS)
    return float(re.findall(r"\{([^,]+), 2\^", done.stderr)[-1]), time.perf_counter() - start


def print_row(cells: list[str], goals: dict[str, bool]) -> bool:
    met = all(goals.values())
    print(f"| {' | '.join(cells)} | {', '.join(goals)} | {'yes' if met else 'NO'} |", flush=True)
    return met


def print_program(program: Path) -> bool:
    wanted = {name: float(value) for name, value in re.findall(r"^# (\w+) ([\d.e+-]+)$", program.read_text(), re.M)}
    alone = timed("prove", program, "--no-search")
    searched = timed("prove", program)
    peers = [f"{wanted['peer']:.4g}"] if "peer" in wanted else []
    if "gappa" in wanted:
        theirs, seconds = gappa(int(wanted["gappa"]))
        wanted["peer"] = min(wanted.get("peer", math.inf), theirs)
        peers.append(f"Gappa {theirs:.4g} in {seconds:.2g} s")

    met = True
    for bound in searched.report["bounds"]:
        proved = math.inf if bound["proved_error"] is None else bound["proved_error"]
        found = bound["found_error"] or 0
        ratio = proved / found if found else math.inf
        tests = {
            "ratio": ("ratio {:g}", ratio),
            "peer": ("peer", proved / 1.05),
            "seconds": ("{:g} s", alone.seconds),
            "mebibytes": ("{:g} MiB", alone.mebibytes),
        }
        goals = {
            text.format(wanted[key]): value <= wanted[key] for key, (text, value) in tests.items() if key in wanted
        }
        cells = [f"`{program.stem}`", f"{bound['tensor']}, {bound['target']}", f"{proved:.4g}", f"{found:.4g}"]
        cells += [f"{ratio:.2f}", "; ".join(peers), f"{alone.seconds:.2f}", f"{alone.mebibytes:.0f}"]
        met &= print_row([*cells, f"{searched.seconds:.1f}"], goals)
    return met


def print_corpus() -> bool:
    programs = [
        path
        for path in sorted((ROOT / "corpus").rglob("*.tp"))
        if re.search("^output", path.read_text(), re.M) and path.parent.name != "faulty"
    ]
    seconds, slowest = max((timed("prove", path).seconds, path) for path in programs)
    cells = [f"The slowest of the corpus, `{slowest.stem}`", *[""] * 7, f"{seconds:.1f}"]
    return print_row(cells, {f"{CORPUS_SECONDS} s": seconds <= CORPUS_SECONDS})


def main() -> int:
    chosen = [Path(argument) for argument in sys.argv[1:]]
    print("| Program | Of | Proved | Witness | Ratio | Peer | Proof, s | MiB | With the search, s | Goals | Met |")
    print("|---" * 11 + "|")
    results = [print_program(program) for program in chosen or sorted((ROOT / "bench" / "proofs").glob("*.tp"))]
    return 0 if all(results if chosen else [*results, print_corpus()]) else 1


if __name__ == "__main__":
    sys.exit(main())
