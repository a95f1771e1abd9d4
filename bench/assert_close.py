"""Times `tpcheck.assert_close` beside computing the f64 reference in PyTorch and calling its `assert_close`.

Each figure is the best of several calls on every core. The peer's tolerance is one that its result passes.
"""

import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import tpcheck


class Job(NamedTuple):
    expression: str
    function: Callable[..., Tensor]
    shapes: dict[str, tuple[int, ...]]
    dtype: torch.dtype = torch.bfloat16
    target: float | None = None  # For the ratio of the times.


def rmsnorm(x: Tensor, w: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], w, eps=1e-5)


RMSNORM = "rmsnorm(x, eps=1e-5) * w"
JOBS = [
    Job(RMSNORM, rmsnorm, {"x": (4096, 4096), "w": (4096,)}, target=0.5),
    Job(RMSNORM, rmsnorm, {"x": (4096, 4096), "w": (4096,)}, torch.float32, 0.5),
    Job(RMSNORM, rmsnorm, {"x": (100003, 77), "w": (77,)}, torch.float16),
    Job(RMSNORM, rmsnorm, {"x": (4, 64), "w": (64,)}),
    Job("matmul(a, b)", lambda a, b: a @ b, {"a": (1024, 1024), "b": (1024, 1024)}, target=1.5),
    Job("matmul(a, b)", lambda a, b: a @ b, {"a": (1024, 1024), "b": (1024, 1024)}, torch.float32, 1.5),
    Job("matmul(a, transpose(b))", lambda a, b: a @ b.T, {"a": (333, 1001), "b": (777, 1001)}, torch.float16),
    Job("softmax(x)", lambda x: x.softmax(-1), {"x": (61, 50257)}),
    Job("layernorm(x, eps=1e-5)", lambda x: functional.layer_norm(x, x.shape[-1:]), {"x": (3000, 768)}),
    Job("silu(a) * b", lambda a, b: functional.silu(a) * b, {"a": (512, 11008), "b": (512, 11008)}),
    Job(
        "attention(q, k, v, scale=0.125, causal=true)",
        lambda q, k, v: functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0],
        dict.fromkeys("qkv", (8, 512, 64)),
    ),
]


def milliseconds(call: Callable[[], object]) -> float:
    first = timeit.timeit(call, number=1)
    return 1e3 * min(first, *timeit.repeat(call, number=1, repeat=min(max(int(0.5 / first), 3), 500)))


def row_of(job: Job) -> str:
    torch.manual_seed(0)
    tensors = {name: torch.randn(shape).to(job.dtype) for name, shape in job.shapes.items()}
    y = job.function(**{name: x.float() for name, x in tensors.items()}).to(job.dtype)

    def in_torch() -> None:
        reference = job.function(**{name: x.double() for name, x in tensors.items()})
        torch.testing.assert_close(y, reference.to(y.dtype), rtol=0.02, atol=0.02)

    ours = milliseconds(lambda: tpcheck.assert_close(y, job.expression, **tensors))
    theirs = milliseconds(in_torch)
    shapes = ", ".join(" × ".join(map(str, shape)) for shape in dict.fromkeys(job.shapes.values()))
    verdict = "" if job.target is None else f"{job.target}: {'met' if ours <= job.target * theirs else 'missed'}"
    dtype = str(job.dtype).removeprefix("torch.")
    return f"| `{job.expression}` | {dtype}, {shapes} | {ours:.3g} | {theirs:.3g} | {ours / theirs:.2f} | {verdict} |"


def main() -> None:
    print("| `assert_close` of | Tensors | ms | PyTorch, ms | Ratio | Target |\n|---|---|---|---|---|---|")
    for job in JOBS:
        print(row_of(job), flush=True)
    start = milliseconds(lambda: subprocess.run([sys.executable, "-c", "import tpcheck"], check=True))
    print(f"\nStarting Python and importing tpcheck takes {start:.0f} ms.")


if __name__ == "__main__":
    main()
