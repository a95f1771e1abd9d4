"""Times long runs of the delta rule, and the reading of one tensor from a large checkpoint.

Needs GNU time, gguf and numpy. Each figure is from start to exit, on every core.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np

ROOT = Path(__file__).resolve().parent.parent

DELTA_RULE = """
steps {steps}
input query : f32[128] in [-1, 1]
input key : f32[128] in [-1, 1]
input v : f32[128] in [-1, 1]
input alpha : f32 in [0.95, 1]
input beta : f32 in [0, 1]
state s : {state}[128, 128] = zeros
q = l2norm(query, eps = 1e-6)
k = l2norm(key, eps = 1e-6)
{update}
next s = s1
output y : f32 = o
measure rms_error(y) <= 0.001
"""
UPDATES = {
    "`delta_rule`": "o, s1 = delta_rule(s, q, k, v, alpha, beta)",
    "Spelled out": """
c = beta * (v - alpha * matmul(s, k))
o = (alpha * matmul(s, q) + c * sum(k * q)) / sqrt(128)
s1 = alpha * s + c[:, None] * k""",
}
LAYERS, SIDE = 512, 4096


def timed_check(folder: Path, text: str) -> str:
    program = folder / "program.tp"
    program.write_text(text)
    command = ["time", "--format", "%e %M", str(ROOT / "build" / "tpcheck"), "check", str(program)]
    seconds, kibibytes = subprocess.run(command, check=True, capture_output=True, text=True).stderr.split()
    return f"{seconds} | {int(kibibytes) // 1024}"


def write_sparse_checkpoint(path: Path, layers: int) -> None:
    """Q8_0 matrices of zeros, which take no room on the disk."""
    writer = gguf.GGUFWriter(path, "bench")
    shape = (SIDE, SIDE // 32 * 34)
    size = shape[0] * shape[1]
    for layer in range(layers):
        writer.add_tensor_info(f"w.{layer}", shape, np.dtype(np.uint8), size, gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, gguf.GGUFWriter.ggml_pad(path.stat().st_size, 32) + layers * size)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("| `check` of a 128 x 128 state | State | Steps | s | MiB |\n|---|---|---|---|---|")
        for label, update in UPDATES.items():
            for state, steps in (("bf16", 1000), ("bf16", 10000), ("f32", 10000)):
                figures = timed_check(folder, DELTA_RULE.format(steps=steps, state=state, update=update))
                print(f"| {label} | {state} | {steps} | {figures} |")
        print("\n| `check` of one 4096 x 4096 tensor, from a file of | s | MiB |\n|---|---|---|")
        for layers in (1, LAYERS):
            path = folder / "large.gguf"
            write_sparse_checkpoint(path, layers)
            text = f'checkpoint "large.gguf"\nparam w = rows("w.{layers - 1}")\noutput y : f32 = w[0] + 1'
            print(f"| {path.stat().st_size / 1e9:.2f} GB | {timed_check(folder, text)} |")


if __name__ == "__main__":
    main()
