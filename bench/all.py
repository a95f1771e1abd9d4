"""Times every command and Python call beside its peers, and prints the Markdown tables of docs/speed.md.

The last table holds each speed target to its figure. Exits with 1 if one is missed. A peer that is not installed is
shown as skipped: they are numpy, torch, triton, python-flint, gguf and safetensors from PyPI, and Gappa.
"""

import argparse
import sys
from collections.abc import Callable
from subprocess import CalledProcessError

from speed import bounds, calls, commands, decoding, enclosures, growth, kernels, products, triton_interpreter, widths
from speed.tables import Goal, Table
from speed.timing import ROOT

SECTIONS: dict[str, Callable[[], list[Goal]]] = {
    "products": products.run,
    "kernels": kernels.run,
    "widths": widths.run,
    "enclosures": enclosures.run,
    "commands": commands.run,
    "corpus": commands.run_corpus,
    "calls": calls.run,
    "growth": growth.run,
    "triton": triton_interpreter.run,
    "decoding": decoding.run,
    "bounds": bounds.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    chosen = parser.parse_args().sections
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}")
    sys.path.append(str(ROOT / "python"))

    goals: list[Goal] = []
    failed = False
    for name in chosen or SECTIONS:
        try:
            goals += SECTIONS[name]()
        except (RuntimeError, CalledProcessError) as error:
            print(f"\nThe section {name} failed: {error}", flush=True)
            failed = True
    table = Table("Target", "tpcheck", "Peer", "Ratio", "Goal", "Result")
    for goal in goals:
        table.row(*goal.cells())
    return 1 if failed or any(goal.result() == "missed" for goal in goals) else 0


if __name__ == "__main__":
    sys.exit(main())
