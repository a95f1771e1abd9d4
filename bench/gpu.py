"""Times the built-in CUDA kernels on a GPU, beside PyTorch and the cuBLAS and attention kernels that it calls.

Needs torch with CUDA. Both sides are timed alike: the median replay of a CUDA graph of 32 runs, on random data of which
several copies take turns, so that the cache does not hold it. Arguments select the rows whose titles contain one.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.nn import functional
from tpcheck_command import ROOT

RUNS_IN_GRAPH = 32
REPLAYS = 5
BYTES_PAST_CACHE = 200e6

TYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32, "i8": torch.int8}
BITS = {"bf16": 16, "f16": 16, "f32": 32, "i8": 8, "q4_0": 4.5, "q4_k": 4.5, "q8_0": 8.5}

Operand = tuple[str, list[int]]


@dataclass
class Row:
    title: str
    operands: dict[str, Operand]
    output: str  # Its type and expression.
    peer: Callable[..., object]  # It gets bf16 in place of a block format.
    flops: float = 0  # Without them, the rate is of bytes:
    written: int = 0  # these, and the operands'.

    def program(self) -> str:
        lines = [
            f"{'input' if kind in TYPES else 'param'} {name} : {kind}{shape} in {[-99, 99] if kind == 'i8' else [-1, 1]}"
            for name, (kind, shape) in self.operands.items()
        ]
        return "\n".join([*lines, f"output y : {self.output}\n"])

    def read(self) -> float:
        return sum(BITS[kind] * math.prod(shape) / 8 for kind, shape in self.operands.values())

    def copies(self) -> int:
        return min(math.ceil(BYTES_PAST_CACHE / self.read()), RUNS_IN_GRAPH)

    def rate(self, microseconds: float) -> str:
        if self.flops:
            return f"{1e-6 * self.flops / microseconds:.0f} TFLOP/s"
        return f"{1e-6 * (self.read() + self.written) / microseconds:.2f} TB/s"


def product(kind: str, m: int, n: int, k: int, transposed: bool = False) -> Row:
    multiply = torch._int_mm if kind == "i8" else torch.mm
    b = "transpose(b)" if transposed else "b"
    return Row(
        f"{kind} `matmul(a, {b})`, {m} x {n} x {k}",
        {"a": (kind, [m, k]), "b": (kind, [n, k] if transposed else [k, n])},
        f"i32 = matmul(a, {b}, acc = i32)" if kind == "i8" else f"{kind} = matmul(a, {b})",
        lambda a, b: multiply(a, b.T if transposed else b),
        flops=2 * m * n * k if m > 16 else 0,
    )


def quantized_product(kind: str, activation: str, m: int, n: int, k: int) -> Row:
    return Row(
        f"{kind} by `{activation}`, {m} x {n} x {k}",
        {"x": ("bf16", [m, k]), "w": (kind, [n, k])},
        f"f32 = matmul({activation}, transpose(w))",
        functional.linear,
        flops=2 * m * n * k if m > 16 else 0,
    )


def on_rows(expression: str, peer: Callable[..., object], rows: int, columns: int) -> Row:
    operands = {name: ("bf16", [rows, columns]) for name in ("x", "z") if name in expression}
    written = 0 if "sum" in expression else 2 * rows * columns
    return Row(f"bf16 `{expression}`, {rows} x {columns}", operands, f"bf16 = {expression}", peer, written=written)


def attention(heads: int, queries: int, keys: int, depth: int, causal: bool = False) -> Row:
    return Row(
        f"bf16 {'causal ' * causal}attention, {heads} heads of {depth}, {queries} x {keys}",
        {name: ("bf16", [1, heads, queries if name == "q" else keys, depth]) for name in "qkv"},
        f"bf16 = attention(q, k, v, causal = {str(causal).lower()}, probs = bf16)",
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=causal),
        flops=(2 if causal else 4) * heads * queries * keys * depth if queries > 1 else 0,
    )


def all_rows() -> Iterator[Row]:
    for kind in ("bf16", "f16", "f32", "i8"):
        for side in (4096, 1024):
            yield product(kind, side, side, side, transposed=kind == "i8")
    yield product("bf16", 4096, 4096, 4096, transposed=True)
    yield product("bf16", 333, 1001, 777)
    for m in (128, 16, 1):
        yield product("bf16", m, 4096, 4096, transposed=True)
    for kind in ("bf16", "f32"):
        yield product(kind, 1, 4096, 4096)
        yield product(kind, 1, 14336, 4096, transposed=True)
    for kind, activation in (("q4_0", "quant(x)"), ("q8_0", "quant(x)"), ("q4_k", "quant(x)"), ("q4_k", "x")):
        yield quantized_product(kind, activation, 1, 14336, 4096)
    yield quantized_product("q4_k", "quant(x)", 512, 4096, 4096)
    for rows, columns in ((4096, 4096), (16384, 1024)):
        yield on_rows("softmax(x)", lambda x: x.softmax(-1), rows, columns)
        yield on_rows("rmsnorm(x, eps = 1e-5)", lambda x: functional.rms_norm(x, x.shape[1:], eps=1e-5), rows, columns)
        yield on_rows("layernorm(x, eps = 1e-5)", lambda x: functional.layer_norm(x, x.shape[1:]), rows, columns)
    yield on_rows("softmax(x)", lambda x: x.softmax(-1), 512, 32000)
    yield on_rows("x + z", torch.add, 4096, 4096)
    yield on_rows("gelu(x)", functional.gelu, 4096, 4096)
    yield on_rows("sum(x)", lambda x: x.sum(-1), 4096, 4096)
    yield on_rows("sum(x, axis = 0)", lambda x: x.sum(0), 4096, 4096)
    yield on_rows("sum(x)", lambda x: x.sum(-1), 1, 1 << 20)
    yield attention(32, 2048, 2048, 128)
    yield attention(32, 2048, 2048, 128, causal=True)
    yield attention(32, 2048, 2048, 64)
    yield attention(32, 1, 4096, 128)
    yield attention(512, 1, 1024, 128)


def random_tensor(kind: str, shape: list[int]) -> torch.Tensor:
    values = torch.empty(shape, device="cuda").uniform_(-1, 1)
    return (99 * values if kind == "i8" else values).to(TYPES.get(kind, torch.bfloat16))


def time_peer(row: Row) -> float:
    copies = [[random_tensor(*operand) for operand in row.operands.values()] for _ in range(row.copies())]
    row.peer(*copies[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = {}  # Each copy has its own, as on the other side.
        for run in range(RUNS_IN_GRAPH):
            results[run % len(copies)] = row.peer(*copies[run % len(copies)])
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    for _ in range(REPLAYS):
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return 1e3 * statistics.median(times) / RUNS_IN_GRAPH


def time_builtin(rows: list[Row]) -> list[str]:
    command: list[str | Path] = [ROOT / "build" / "tpcheck_gpu"]
    with tempfile.TemporaryDirectory() as folder:
        for index, row in enumerate(rows):
            path = Path(folder) / f"{index}.tp"
            path.write_text(row.program())
            command += [path, str(row.copies())]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def main() -> None:
    rows = [row for row in all_rows() if any(word in row.title for word in sys.argv[1:] or [""])]
    copy = on_rows("x", torch.clone, 16384, 16384)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}. A copy moves {copy.rate(time_peer(copy))}.\n")
    print("| Work | Built-in, µs | Rate | PyTorch, µs | Ratio | Each kernel alone, µs | Hash of the results |")
    print("|---|---|---|---|---|---|---|")
    for row, line in zip(rows, time_builtin(rows), strict=True):
        own, peer = json.loads(line), time_peer(row)
        time = own["microseconds"]
        kernels = ", ".join(f"`{name}` {alone:.1f}" for name, alone in own["kernels"])
        print(
            f"| {row.title} | {time:.1f} | {row.rate(time)} | {peer:.1f} | {time / peer:.1f} | {kernels} | {own['hash']} |"
        )


if __name__ == "__main__":
    main()
