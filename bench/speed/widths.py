"""The same work on two cores, and in AVX2."""

from speed.programs import attention, from_corpus, of_rows, product
from speed.tables import Goal, Table, worst
from speed.timing import HAS_AVX512, time_program

WORKLOADS = [
    ("bf16 product, 1024³", product(1024, 1024, 1024), "sm_90"),
    ("i8 product, 333 × 1001 × 777", product(333, 1001, 777, "i8"), "sm_90"),
    ("attention, 8 × 512 × 64", attention(8, 512), "sm_90"),
    ("`gelu(x)`, 2000 × 2001", of_rows("gelu(x)", 2000, 2001), "sm_90"),
    ("a user's softmax, 2000 × 2001", from_corpus("ops/softmax", R=2000, N=2001), "sm_90"),
    ("bf16 product, 1024³", product(1024, 1024, 1024), "rdu"),
    ("bf16 product, 1024³", product(1024, 1024, 1024), "reference"),
    ("`softmax(x)`, 2000 × 2001", of_rows("softmax(x)", 2000, 2001), "reference"),
]
VARIANTS: tuple[list[str], ...] = ([], ["--threads", "2"], ["--avx2"])


def run() -> list[Goal]:
    table = Table("Work", "Target", "One core, ms", "Two cores, times as fast", "AVX2, times as slow")
    on_two_cores, in_avx2 = [], []
    for name, program, target in WORKLOADS:
        timings = [time_program(program, "--target", target, *more, repeats=7) for more in VARIANTS]
        title = f"{name}, on `{target}`"
        if len({timing.crc for timing in timings}) != 1:
            raise RuntimeError(f"the bits depend on the threads or the vector width: {title}")
        one, two, narrow = (1e3 * timing.seconds for timing in timings)
        narrow = narrow if HAS_AVX512 else float("nan")
        table.row(name, f"`{target}`", one, one / two, narrow / one)
        on_two_cores.append(Goal(f"One core over two, at worst: {title}", one, "ms", two, "two cores", least=1.8))
        in_avx2.append(Goal(f"AVX2, with the same bits, at worst: {title}", narrow, "ms", one, "AVX-512", most=2.5))
    return [worst(on_two_cores), worst(in_avx2)]
