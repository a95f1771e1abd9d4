"""Measures `check` and `fuzz`. Needs GNU time. Exits with 1 if a verdict is wrong.

bugs     Each faulty and repaired program of corpus/bugs: verdict, time and cause.
alarms   Fuzzes each correct kernel of the corpus that has a second form, in both, for a million cases in all.
speed    Cases a second on a 64 x 256 softmax, on one thread and on two.
memory   Resident memory through ten minutes of the same.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tpcheck_command import ROOT, TPCHECK, timed

SOFTMAX = [str(ROOT / "corpus" / "ops" / "softmax.tp"), "--dim", "R=64", "--dim", "N=256"]

# Launches of the kernels in second_forms.cu.
SECOND_FORMS = {
    "delta_rule_in_place": "delta_step<<<H, D>>>(s, q, k, v, alpha, beta, y)",
    "fast_rope": "rope<<<T, D>>>(x, position, y, 10000)",
    "flash_attention": "attend_causally<<<(T, 2), D>>>(q, k, v, y)",
    "online_attention": "attend_masked<<<(T, 4), D>>>(q, k, v, visible, y, S)",
    "online_softmax": "softmax_f16<<<R, 32>>>(x, y, N)",
    "q4_matvec": "quantized_matvec<<<1, N>>>(x, null, w, y, K // 32)",
    "quantize_then_matvec": "quantized_matvec<<<1, N>>>(x, g, w, y, K // 32)",
    "route": "route<<<1, T>>>(logits, weights, experts, E, K)",
    "softmax": "softmax_bf16<<<R, 32>>>(x, y, N)",
    "split_attention": "attend_cache<<<2, D>>>(q, k, v, used, y, S)",
    "split_mean": "mean<<<1, R>>>(x, y, N)",
    "welford_layernorm": "layernorm<<<R, 32>>>(x, gain, shift, y, N, 1e-5)",
    "wmma_matmul": "matmul<<<M, N>>>(a, b, y, K)",
}


def report_of(*arguments: str) -> dict[str, Any]:
    return timed(*arguments, must_pass=False).report


def bugs() -> bool:
    print("| Bug | Faulty | Seconds | Repaired | Seconds | Cause |")
    right = True
    for faulty in sorted((ROOT / "corpus" / "bugs" / "faulty").glob("*.tp")):
        cells, causes = [], []
        for path, wanted in ((faulty, "fail"), (faulty.parent.parent / "repaired" / faulty.name, "pass")):
            outcome = timed("check", path, must_pass=False)
            report = outcome.report
            cells += [report["verdict"], f"{outcome.seconds:.1f}"]
            causes += [finding["details"].get("cause", "") for finding in report["findings"]]
            right &= report["verdict"] == wanted
        print(f"| {faulty.stem} | {' | '.join(cells)} | {'; '.join(causes).replace(f'{ROOT}/corpus/bugs/', '')} |")
    return right


def both_forms(folder: Path) -> list[Path]:
    programs = []
    for path in sorted((ROOT / "corpus").glob("**/*.tp")):
        text = path.read_text()
        if path.parent.name == "repaired":
            text = re.sub(r'source "(.*)"', rf'source "{path.parent}/\1" "-DOTHER_ORDER"', text)
        elif path.parent.name != "ops" or path.stem not in SECOND_FORMS:
            continue
        else:
            text = re.sub(r"(?m)^(source|launch|scratch) .*\n", "", text)
            text += f'source "{ROOT}/bench/second_forms.cu"\nlaunch {SECOND_FORMS[path.stem]}\n'
        second = folder / f"{path.stem}-second.tp"
        second.write_text(text)
        programs += [path, second]
    return programs


def alarms(cases: int, seed: int) -> bool:
    print("| Program | Verdict | Cases | Seconds | Branches taken | Nearness |")
    right, total = True, 0
    with tempfile.TemporaryDirectory() as folder:
        programs = both_forms(Path(folder))
        for path in programs:
            report = report_of("fuzz", str(path), "--cases", str(math.ceil(cases / len(programs))), "--seed", str(seed))
            right &= report["verdict"] == "pass"
            for run in report["fuzzing"]:
                total += run["cases"]
                print(
                    f"| {path.stem} | {report['verdict']} | {run['cases']} | {run['seconds']:.1f} "
                    f"| {run['branches_taken']} of {run['branches']} | {run['nearness']:.2f} |",
                    flush=True,
                )
            for finding in report["findings"]:
                print(path.stem, json.dumps(finding))
    print(f"{total} cases over {len(programs)} programs: {'no alarm' if right else 'ALARMS'}")
    return right


def speed() -> bool:
    right = True
    for threads in (1, 2):
        report = report_of("fuzz", *SOFTMAX, "--time", "10s", "--threads", str(threads))
        run = report["fuzzing"][0]
        print(f"{threads} thread(s): {run['cases'] / run['seconds'] / threads:.0f} cases a second for each")
        right &= report["verdict"] == "pass"
    return right


def memory() -> bool:
    command = [str(TPCHECK), "fuzz", *SOFTMAX, "--time", "605s", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        for minute in range(1, 11):
            time.sleep(60)
            status = Path(f"/proc/{process.pid}/status").read_text()
            print(f"minute {minute}: {int(re.findall(r'VmRSS:.(.*) kB', status)[0]) / 1024:.1f} MiB", flush=True)
        return process.wait() == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["bugs", "alarms", "speed", "memory"])
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    parts = {"bugs": bugs, "alarms": lambda: alarms(options.cases, options.seed), "speed": speed, "memory": memory}
    return 0 if parts[options.part]() else 1


if __name__ == "__main__":
    sys.exit(main())
