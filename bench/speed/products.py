"""Matrix products on tensor cores through the executor, and on the model of an RDU, beside dgemm on one core."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from speed.programs import from_corpus, product, quantized_product
from speed.tables import Goal, Table, worst
from speed.timing import dgemm_rate, peer, time_program

Shape = tuple[int, int, int]

CUBE = (1024, 1024, 1024)
SMALL_CUBE = (512, 512, 512)
ODD = (333, 1001, 777)
SHAPES = [ODD, (129, 129, 4097), (16, 4096, 4096), (4096, 24, 1000), (2048, 2048, 16), (8, 8, 262144), (1, 4096, 4096)]


@dataclass
class Workload:
    title: str
    shape: Shape
    program: str
    target: str = "sm_90"


def of_user(title: str, name: str, shape: Shape, target: str = "sm_90", kind: str = "bf16") -> Workload:
    m, n, k = shape
    program = from_corpus(name, M=m, N=n, K=k).replace("bf16[", f"{kind}[")
    return Workload(title, shape, program, target)


def workloads() -> Iterator[Workload]:
    for shape in [CUBE, *SHAPES]:
        yield Workload("bf16", shape, product(*shape))
    yield Workload("bf16, transposed", ODD, product(*ODD, transposed=True))
    yield Workload("bf16", ODD, product(*ODD), "sm_80")
    for kind in ("f16", "tf32", "e4m3", "i8"):
        yield Workload(kind, ODD, product(*ODD, kind))
    for kind in ("q4_0", "q4_k", "q6_k"):
        yield Workload(f"{kind} by `quant(x)`", (128, 1024, 4096), quantized_product(128, 1024, 4096, kind))
    yield of_user("A user's `wmma`, f16", "ops/wmma_matmul", SMALL_CUBE)
    yield of_user("A user's `wgmma` with tensor copies, bf16", "ops/hopper_matmul", SMALL_CUBE)
    if peer("triton"):
        for target, kind in (("sm_80", "bf16"), ("sm_90", "bf16"), ("sm_90", "tf32"), ("sm_90", "e4m3")):
            yield of_user(f"Triton, {kind}", "triton/matmul", (500, 528, 528), target, kind)
        yield of_user("Triton with descriptors, f16", "triton/matmul_by_descriptors", SMALL_CUBE)


def on_rdu() -> Iterator[Workload]:
    for kind in ("bf16", "f32", "i8"):
        yield Workload(kind, ODD, product(*ODD, kind), "rdu")
    for target in ("rdu(chips = 8)", "rdu(machine = sn40l_sr)"):
        yield Workload("bf16", ODD, product(*ODD), target)


def run() -> list[Goal]:
    table = Table("Matrix product", "Target", "M × N × K", "GMAC/s", "dgemm", "Share")

    def timed(work: Workload) -> tuple[str, float, float]:
        rate = math.prod(work.shape) / 1e9 / time_program(work.program, "--target", work.target).seconds
        sizes, dgemm = " × ".join(map(str, work.shape)), dgemm_rate(*work.shape)
        table.row(work.title, f"`{work.target}`", sizes, rate, dgemm, rate / dgemm)
        return f"{work.title}, {sizes}", rate, dgemm

    rows = [timed(work) for work in workloads()]
    for work in on_rdu():
        timed(work)
    _, cube, best = rows[0]
    return [
        Goal("Tensor-core product, bf16, 1024³", cube, "GMAC/s", best, "dgemm", least=1 / 6),
        worst(
            Goal(f"The slowest beside dgemm of its shape: {title}", rate, "GMAC/s", dgemm, "dgemm", least=1 / 24)
            for title, rate, dgemm in rows
        ),
        worst(
            Goal(f"The slowest of all: {title}", rate, "GMAC/s", best, "dgemm of 1024³", least=1 / 24)
            for title, rate, _ in rows
        ),
    ]
