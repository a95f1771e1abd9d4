"""The reference, from stored tensors, beside dgemm, Arb, and PyTorch in f64. All are on one core."""

import ctypes
import math
import random
from collections.abc import Callable
from typing import Any

from speed.programs import NORM, of_rows, product
from speed.tables import Goal, Table, worst
from speed.timing import dgemm_rate, peer, processor_seconds, time_program

SHAPES = [(1024, 1024, 1024), (333, 1001, 777), (256, 256, 256), (16, 4096, 4096)]
ARB_SHAPE = (256, 256, 256)
BRIEF_REPEATS = 20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

# Each peer takes torch.nn.functional and x.
OPERATIONS: dict[str, Callable[[Any, Any], object]] = {
    "x * x + x": lambda _, x: x * x + x,
    "exp(x)": lambda _, x: x.exp(),
    "gelu(x)": lambda functional, x: functional.gelu(x),
    "softmax(x)": lambda _, x: x.softmax(-1),
    NORM: lambda functional, x: functional.layer_norm(x, x.shape[-1:], eps=1e-5),
    "rmsnorm(x, eps = 1e-5)": lambda functional, x: functional.rms_norm(x, x.shape[-1:], eps=1e-5),
}


def arb_rate(m: int, n: int, k: int) -> float:
    if not (flint := peer("flint")):
        return math.nan
    flint.ctx.prec = 106
    a, b = (flint.arb_mat(r, c, [random.randint(-255, 255) / 256 for _ in range(r * c)]) for r, c in ((m, k), (k, n)))
    return m * n * k / 1e9 / processor_seconds(lambda: a * b)


def torch_seconds(expression: str, rows: int, columns: int) -> float:
    """From the same bf16 tensor as the reference. It keeps freed pages too, which makes it up to ten times as fast."""
    if not (torch := peer("torch")):
        return math.nan
    for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(option, 1 << 30)
    x = (16 * torch.rand(rows, columns) - 8).bfloat16()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    taken = processor_seconds(lambda: OPERATIONS[expression](torch.nn.functional, x.double()), BRIEF_REPEATS)
    torch.set_num_threads(threads)
    return taken


def products() -> list[Goal]:
    table = Table("Enclosed bf16 product", "GMAC/s", "dgemm", "Share", "Arb, 106 bits")
    rates, arb = {}, arb_rate(*ARB_SHAPE)
    for shape in SHAPES:
        rate = rates[shape] = math.prod(shape) / 1e9 / time_program(product(*shape), "--target", "intervals").seconds
        dgemm = dgemm_rate(*shape)
        table.row(" × ".join(map(str, shape)), rate, dgemm, rate / dgemm, arb if shape == ARB_SHAPE else "")
    return [
        Goal("Enclosed product, 1024³", rates[SHAPES[0]], "GMAC/s", dgemm_rate(*SHAPES[0]), "dgemm", least=0.5),
        Goal("Enclosed product, 256³", rates[ARB_SHAPE], "GMAC/s", arb, "Arb", least=4),
    ]


def operations() -> Goal:
    table = Table(
        "Of bf16 `x`, in M values a second", "Shape", "Reference", "PyTorch f64", "Ratio", "Intervals", "RDU model"
    )
    goals = []
    shapes = [(expression, 1000, 1001) for expression in OPERATIONS] + [("softmax(x)", 3, 300007), (NORM, 100003, 7)]
    for expression, rows, columns in shapes:
        program, millions = of_rows(expression, rows, columns), rows * columns / 1e6
        own, intervals, rdu = (
            millions / time_program(program, "--target", target, repeats=BRIEF_REPEATS).seconds
            for target in ("reference", "intervals", "rdu")
        )
        theirs = millions / torch_seconds(expression, rows, columns)
        table.row(f"`{expression}`", f"{rows} × {columns}", own, theirs, own / theirs, intervals, rdu)
        title = f"The reference's slowest operation: `{expression}`, {rows} × {columns}"
        goals.append(Goal(title, own, "M values/s", theirs, "PyTorch f64", least=1))
    return worst(goals)


def run() -> list[Goal]:
    return [*products(), operations()]
