"""Times the corpus's Triton kernels in `tpcheck run`, with every check on, and in Triton's own interpreter.

tpcheck's time is the whole command on one thread, from start to exit, with the PTX in its cache. The interpreter's is
the launch alone. Each is the best of three, and the results must agree. Needs triton, torch and safetensors; the
interpreter of Triton 3.6 needs a NumPy before 2.4.
"""

import os
import runpy
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL
from subprocess import run as run_command

import torch
from safetensors.torch import load_file, save_file

ROOT = Path(__file__).resolve().parent.parent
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


def seconds(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, number=1, repeat=3))


def in_tpcheck(work: Workload, folder: Path, target: str) -> tuple[float, torch.Tensor]:
    lines = [f"input {name} : f16{shape} in [-8, 8]" for name, shape in work.inputs.items()]
    lines += [f"output out : f16 = {work.formula}", f'source "{KERNELS / work.file}"']
    (folder / "program.tp").write_text("\n".join([*lines, f"launch {work.kernel}[{work.grid}]({work.arguments})"]))
    command = f"run program.tp --inputs in.safetensors --outputs out.safetensors --threads 1 --target {target}"
    run = partial(run_command, [ROOT / "build" / "tpcheck", *command.split()], cwd=folder, check=True, stdout=DEVNULL)
    run()
    return seconds(run), load_file(folder / "out.safetensors")["out"]


def in_interpreter(work: Workload, tensors: dict[str, torch.Tensor]) -> float:
    kernel = runpy.run_path(str(KERNELS / work.file))[work.kernel]
    if hasattr(kernel, "configs"):  # Autotuning needs a GPU.
        kernel = kernel.fn
    return seconds(partial(eval, f"kernel[{work.grid}]({work.arguments})", {"kernel": kernel, **tensors}))


def main() -> None:
    os.environ.update(TRITON_INTERPRET="1", TPCHECK_PYTHON=sys.executable)
    torch.manual_seed(0)
    print("| Kernel | First input | Interpreter, s | `sm_80`, s | Times as fast | `sm_90`, s | Times as fast |")
    print("|---|---|---|---|---|---|---|")
    for work in WORKLOADS:
        tensors = {name: torch.randn(shape).half() for name, shape in work.inputs.items()}
        with tempfile.TemporaryDirectory() as folder:
            save_file(tensors, Path(folder) / "in.safetensors")
            runs = [in_tpcheck(work, Path(folder), target) for target in ("sm_80", "sm_90")]
        out = torch.empty_like(runs[0][1])
        interpreted = in_interpreter(work, tensors | {"out": out})
        for _, result in runs:
            torch.testing.assert_close(result, out, atol=2e-3, rtol=4e-3)
        figures = " | ".join(f"{time:.2f} | {interpreted / time:.1f}" for time, _ in runs)
        print(f"| {work.kernel} | {next(iter(work.inputs.values()))} | {interpreted:.2f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
