"""Times the commands from start to exit, and the reference beside PyTorch in f64, which encloses nothing.

Needs torch and safetensors. Each figure is the best of three, on every core.
"""

import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional

ROOT = Path(__file__).resolve().parent.parent

OPERATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "matmul(x, x)": lambda x: x @ x,
    "gelu(x)": functional.gelu,
    "softmax(x)": lambda x: x.softmax(-1),
    "layernorm(x, eps = 1e-5)": lambda x: functional.layer_norm(x, x.shape[-1:], eps=1e-5),
}


def milliseconds(job: Callable[[], object]) -> str:
    return f"{1e3 * min(timeit.repeat(job, number=1, repeat=3)):.1f}"


def tpcheck(*arguments: str | Path) -> str:
    command = [ROOT / "build" / "tpcheck", *arguments]
    return milliseconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def time_operations(folder: Path, size: int) -> None:
    x = torch.randn(size, size, generator=torch.Generator().manual_seed(0)).bfloat16()
    save_file({"x": x}, folder / "x.safetensors")
    program = folder / "program.tp"
    files: list[str | Path] = [program, "--inputs", folder / "x.safetensors", "--outputs", folder / "y.safetensors"]
    for expression, function in OPERATIONS.items():
        program.write_text(f"input x : bf16[{size}, {size}] in [-8, 8]\noutput y : bf16 = {expression}\n")
        times = [
            milliseconds(partial(function, x.double())),
            tpcheck("run", "--target", "reference", *files),
            tpcheck("run", *files),
            tpcheck("compare", *files),
            tpcheck("check", program),
        ]
        print(f"| `{expression}` | {size} | {' | '.join(times)} |")


def main() -> None:
    print("| Square bf16 `x`, in ms | Side | PyTorch f64 | `run` the reference | `run` | `compare` | `check` |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for size in (37, 1000):
            time_operations(Path(folder), size)
    print("\n| `check` | ms |\n|---|---|")
    for path in ("corpus/ops/dot.tp", "corpus/ops/softmax.tp", "corpus"):
        print(f"| `{path}` | {tpcheck('check', ROOT / path)} |")


if __name__ == "__main__":
    main()
