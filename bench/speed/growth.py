"""Time and memory of a command at its usual size, and at ten times the arithmetic and data."""

import json
import random
from collections.abc import Callable
from pathlib import Path

from speed.programs import attention, delta_rule, from_corpus, of_rows, product
from speed.tables import Goal, Table, worst
from speed.timing import FOLDER, saved, time_command

GROWTH = 10
RUN = ["run", "--outputs", "y.safetensors"]


def checkpoint(tensors: int) -> Path:
    """A safetensors file of 1024 × 1024 bf16 matrices, with magnitudes from 2^-7 to 2."""
    size = 2 << 20
    matrix = bytearray(random.Random(0).randbytes(size))
    matrix[1::2] = matrix[1::2].translate(bytes(byte & 0x83 | 0x3C for byte in range(256)))
    entries = {
        f"w.{i}": {"dtype": "BF16", "shape": [1024, 1024], "data_offsets": [i * size, (i + 1) * size]}
        for i in range(tensors)
    }
    header = json.dumps(entries).encode().ljust(1 << 14)
    path = FOLDER / "weights.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + matrix * tensors)
    return path


def one_tensor_of(path: Path) -> Path:
    return saved(f'checkpoint "{path.name}"\nparam w = load("w.0")\noutput y : f32 = w[0] + 1')


# Each file is made from the factor by which it has grown.
WORKLOADS: list[tuple[str, list[str], Callable[[int], Path]]] = [
    ("a 512 × 1024 × 1024 product, in rows", RUN, lambda f: saved(product(512 * f, 1024, 1024))),
    ("a 512 × 512 × 2048 product, in terms", RUN, lambda f: saved(product(512, 512, 2048 * f))),
    ("attention, 4 × 512 × 64, in heads", RUN, lambda f: saved(attention(4 * f, 512))),
    ("a user's softmax, 768 × 4096", RUN, lambda f: saved(from_corpus("ops/softmax", R=768 * f, N=4096))),
    ("a 64 × 512 × 512 product, in rows", ["check"], lambda f: saved(product(64 * f, 512, 512))),
    ("softmax, 4 × 32,768, in columns", ["check"], lambda f: saved(of_rows("softmax(x)", 4, 32768 * f))),
    ("the delta rule, 500 steps", ["check"], lambda f: saved(delta_rule(500 * f))),
    ("one tensor from a checkpoint of 4", ["check"], lambda f: one_tensor_of(checkpoint(4 * f))),
    ("the weights of that checkpoint", ["audit", "--no-model"], lambda f: checkpoint(4 * f)),
]


def run() -> list[Goal]:
    table = Table("Command", "s", "MiB", f"At {GROWTH} times the size, s", "MiB")
    times, memories = [], []
    for name, command, file in WORKLOADS:
        usual = time_command(*command, file(1))
        large = time_command(*command, file(GROWTH))
        title = f"`{command[0]}` of {name}"
        table.row(title, usual.seconds, usual.mebibytes, large.seconds, large.mebibytes)
        at_worst = f"at {GROWTH} times the size, at worst: {title}"
        times.append(Goal(f"Time {at_worst}", large.seconds, "s", usual.seconds, "usual", most=GROWTH))
        memories.append(Goal(f"Memory {at_worst}", large.mebibytes, "MiB", usual.mebibytes, "usual", most=GROWTH))
    return [worst(times), worst(memories)]
