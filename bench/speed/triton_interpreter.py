"""The corpus's Triton kernels in `tpcheck run`, with every check on, and in Triton's own interpreter.

tpcheck's time is the whole command on one thread, with the PTX in its cache. The interpreter's is the launch alone. The
results must agree. The interpreter of Triton 3.6 needs a NumPy before 2.4.
"""

import math
import runpy
from dataclasses import dataclass
from functools import partial
from typing import Any

from speed.tables import Goal, Table, worst
from speed.timing import FOLDER, ROOT, peer, saved, seconds, time_command

TITLE = "Triton's interpreter over `run`"
KERNELS = ROOT / "corpus" / "triton"


@dataclass
class Workload:
    file: str
    kernel: str
    inputs: dict[str, list[int]]  # All are f16, as is the output `out`.
    formula: str
    grid: str
    arguments: str  # Python and tpcheck both read these two.


WORKLOADS = [
    Workload("add.py", "add", {"x": [1 << 22], "y": [1 << 22]}, "x + y", "4096,", "x, y, out, 4194304, BLOCK = 1024"),
    Workload("rows.py", "softmax", {"x": [4096, 1000]}, "softmax(x)", "4096,", "x, out, 1000, BLOCK = 1024"),
    Workload(
        "rows.py",
        "layernorm",
        {"x": [4096, 1024], "g": [1024], "b": [1024]},
        "layernorm(x, eps = 1e-5) * g + b",
        "4096,",
        "x, g, b, out, 1024, 1e-5",
    ),
    Workload(
        "matmul.py",
        "matmul",
        {"a": [1024, 1024], "b": [1024, 1024]},
        "matmul(a, b)",
        "16, 16",
        "a, b, out, 1024, 1024, 1024, TILE = 64, DEPTH = 32",
    ),
    Workload(
        "attention.py",
        "attention",
        {"q": [8, 1024, 64], "k": [8, 1024, 64], "v": [8, 1024, 64]},
        "attention(q, k, v, scale = 0.125, causal = true, probs = f16)",
        "16, 8",
        "q, k, v, out, 1024, 0.125, D = 64, TILE = 64, CAUSAL = True",
    ),
]


def in_tpcheck(work: Workload, target: str) -> float:
    lines = [f"input {name} : f16{shape} in [-8, 8]" for name, shape in work.inputs.items()]
    lines += [f"output out : f16 = {work.formula}", f'source "{KERNELS / work.file}"']
    program = saved("\n".join([*lines, f"launch {work.kernel}[{work.grid}]({work.arguments})"]))
    options = f"--inputs in.safetensors --outputs out.safetensors --threads 1 --target {target}"
    return time_command("run", program, *options.split(), repeats=2).seconds


def in_interpreter(work: Workload, tensors: dict[str, Any]) -> float:
    kernel = runpy.run_path(str(KERNELS / work.file))[work.kernel]
    if hasattr(kernel, "configs"):  # Autotuning needs a GPU.
        kernel = kernel.fn
    return seconds(partial(eval, f"kernel[{work.grid}]({work.arguments})", {"kernel": kernel, **tensors}), 1)


def run() -> list[Goal]:
    if not all(map(peer, ("torch", "triton", "safetensors"))):
        return [Goal(TITLE, math.nan, "", math.nan, "tpcheck", least=2)]
    torch, files = peer("torch"), peer("safetensors.torch")
    torch.manual_seed(0)
    table = Table("Triton kernel", "First input", "Interpreter, s", "`sm_80`, s", "`sm_90`, s", "Times as fast")
    goals = []
    for work in WORKLOADS:
        tensors = {name: torch.randn(shape).half() for name, shape in work.inputs.items()}
        files.save_file(tensors, FOLDER / "in.safetensors")
        first = next(iter(tensors.values()))
        out = torch.empty_like(first)
        interpreted = in_interpreter(work, tensors | {"out": out})
        times = []
        for target in ("sm_80", "sm_90"):
            times.append(in_tpcheck(work, target))
            torch.testing.assert_close(files.load_file(FOLDER / "out.safetensors")["out"], out, atol=2e-3, rtol=4e-3)
        table.row(work.kernel, " × ".join(map(str, first.shape)), interpreted, *times, interpreted / max(times))
        goals.append(Goal(f"{TITLE}, at worst: {work.kernel}", interpreted, "s", max(times), "tpcheck", least=2))
    return [worst(goals)]
