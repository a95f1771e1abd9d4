"""Fuzzes PyTorch's own CPU operations through `tpcheck.fuzz(program, kernel=f)`, in f32, bf16 and f16.

Each operation runs against its plain definition with one rounding, on usual values and on the widest range in which
that cannot overflow. Where it fails, it runs again with the declarations that docs/pytorch.md lists for it.
The exit code is 1 if a finding is left without an explanation.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter

import torch
from torch_catalogue import OPERATIONS, TYPES, Operation

import tpcheck


def fuzzed(operation: Operation, type_name: str, is_wide: bool, cases: int, seed: int) -> list[tpcheck.Report]:
    """The report on the plain program, and if that fails, on the one that explains it."""
    reports: list[tpcheck.Report] = []
    with tempfile.TemporaryDirectory() as folder:
        for program in operation.programs(type_name, is_wide):
            if not any(reports):
                reports.append(tpcheck.fuzz(program, kernel=operation.kernel, cases=cases, seed=seed, out=folder))
    return reports


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the operations; all by default")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--cases", type=int, default=200, help="new cases for each program, after those of `check`")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="also print the findings that are explained")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(OPERATIONS):
        parser.error(f"there is no {', '.join(unknown)}, only {', '.join(OPERATIONS)}")

    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads")
    outcomes: Counter[str] = Counter()
    cases = 0
    for name in arguments.names or OPERATIONS:
        row, shown = [], []
        for type_name in arguments.types:
            for is_wide in (False, True):
                reports = fuzzed(OPERATIONS[name], type_name, is_wide, arguments.cases, arguments.seed)
                outcome = "pass" if reports[0] else "explained" if reports[-1] else "UNEXPLAINED"
                outcomes[outcome] += 1
                cases += sum(coverage.cases for report in reports for coverage in report.coverage)
                row.append(f"{type_name}{' wide' if is_wide else ''}: {outcome:10}")
                shown += reports[-1:] if not reports[-1] else reports[:-1] if arguments.verbose else []
        print(f"{name:20}", *row, flush=True)
        for report in shown:
            print(report)
    print(*(f"{count} {outcome}," for outcome, count in outcomes.items()), end=" ")
    print(f"{cases} cases in {time.process_time():.0f} s of CPU")
    return int(outcomes["UNEXPLAINED"] > 0)


if __name__ == "__main__":
    sys.exit(main())
