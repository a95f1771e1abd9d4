"""Ordinary kernels through the executor, on one core."""

from collections.abc import Iterator
from dataclasses import dataclass

from speed.programs import NORM, delta_rule, from_corpus, of_rows, product, quantized_product
from speed.tables import Goal, Table, worst
from speed.timing import ROOT, peer, time_program


@dataclass
class Workload:
    title: str
    program: str
    steps: int = 1


def of_own_kernel(launch: str, count: int) -> str:
    """bench/ordinary.cu has the kernels. Their results are not judged, so the output needs no true formula."""
    tensors = f"input x : i32[{count}] in [1, 100000]\noutput y : i32 = x"
    return f'{tensors}\nsource "{ROOT}/bench/ordinary.cu"\nlaunch {launch}(x, y, {count})\n'


def workloads() -> Iterator[Workload]:
    for expression in ("x * x + x", "gelu(x)", "softmax(x)", NORM, "transpose(x)"):
        yield Workload(f"`{expression}`, 1000 × 1001", of_rows(expression, 1000, 1001))
    yield Workload("`softmax(x)`, 3 × 300,007", of_rows("softmax(x)", 3, 300007))
    yield Workload("`softmax(x)`, 100,003 × 7", of_rows("softmax(x)", 100003, 7))
    yield Workload("f32 product, 333 × 401 × 377", product(333, 401, 377, "f32"))
    yield Workload("q4_k by `quant(x)`, 1 × 4096 × 4096", quantized_product(1, 4096, 4096, "q4_k"))
    yield Workload("f16 by f32, 1 × 4096 × 4096", quantized_product(1, 4096, 4096, "f16", "x"))
    yield Workload("The delta rule, 200 steps", delta_rule(200), 200)
    yield Workload("Tiny launches: `gelu(x)`, 3 × 37, 5,000 times", of_rows("gelu(x)", 3, 37), 5000)
    yield Workload("A user's softmax, 500 × 1001", from_corpus("ops/softmax", R=500, N=1001))
    yield Workload("A user's tiny launches: softmax, 2 × 37, 5,000 times", from_corpus("ops/softmax", R=2, N=37), 5000)
    yield Workload("A user's Welford LayerNorm, 500 × 1001", from_corpus("ops/welford_layernorm", R=500, N=1001))
    yield Workload("A user's atomic mean, 100 × 10,007", from_corpus("ops/split_mean", R=100, N=10007))
    yield Workload("A user's router, 5000 × 29", from_corpus("ops/route", T=5000, E=29))
    yield Workload("Divergent loops", of_own_kernel("collatz<<<79, 256>>>", 20001))
    yield Workload("A bitonic sort in shared memory", of_own_kernel("sort_blocks<<<391, 256>>>", 100001))
    yield Workload("Scattered loads", of_own_kernel("chase<<<391, 256>>>", 100001))
    yield Workload("A tree of sums in shared memory", of_own_kernel("sum_blocks<<<1954, 256>>>", 500001))
    yield Workload("A product in tiles of shared memory, 192³", of_own_kernel("square<<<(12, 12), 256>>>", 192 * 192))
    yield Workload("One load and one store, 2,000,003", of_own_kernel("scale<<<7813, 256>>>", 2000003))
    if peer("triton"):
        yield Workload("Triton's add, 1,000,003", from_corpus("triton/add", N=1000003))
        yield Workload("Triton's softmax, 1000 × 1001", from_corpus("triton/softmax", R=1000, N=1001))


def run() -> list[Goal]:
    table = Table("Kernel, on `sm_90`", "ms", "M warp instructions a second")
    goals = []
    for work in workloads():
        timing = time_program(work.program, "--steps", str(work.steps))
        rate = timing.instructions / 1e6 / timing.seconds
        table.row(work.title, 1e3 * timing.seconds, rate)
        goals.append(Goal(f"The slowest ordinary kernel: {work.title}", rate, "M warp instructions/s", least=50))
    return [worst(goals)]
