import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, total: tl.tensor, count: int, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    tl.store(total + index, tl.load(x + index, mask=inside) + tl.load(y + index, mask=inside), mask=inside)
