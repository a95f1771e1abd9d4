"""Decodes random blocks of each type beside gguf-py, on one core. The two must give the same bits."""

import math
import zlib
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from speed.tables import Goal, Table, worst
from speed.timing import FOLDER, peer, processor_seconds, time_inside

ROWS, COLUMNS = 1024, 4096
TITLE = "Decoding blocks"


def write_random_blocks(gguf: Any, path: Path) -> None:
    np = peer("numpy")
    np.seterr(all="ignore")
    writer = gguf.GGUFWriter(path, "bench")
    random = np.random.default_rng(0)
    for kind, (values, size) in gguf.GGML_QUANT_SIZES.items():
        if values == 1:
            continue
        blocks = random.integers(0, 256, (1 << 12, size), dtype=np.uint8)
        try:
            # The payload of a NaN depends on the order of operands.
            finite = np.isfinite(gguf.quants.dequantize(blocks, kind)).all(axis=1)
        except NotImplementedError:
            continue
        chosen = random.choice(blocks[finite], ROWS * COLUMNS // values)
        writer.add_tensor(kind.name, chosen.reshape(ROWS, -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def run() -> list[Goal]:
    if not (gguf := peer("gguf")):
        return [Goal(TITLE, math.nan, "", math.nan, "gguf-py", least=4)]
    path = FOLDER / "blocks.gguf"
    write_random_blocks(gguf, path)
    tensors = gguf.GGUFReader(path).tensors
    goals, rows = [], []
    for tensor, timing in zip(tensors, time_inside(path, "--decode", *(each.name for each in tensors)), strict=True):
        decode = partial(gguf.quants.dequantize, tensor.data, tensor.tensor_type)
        if zlib.crc32(decode().tobytes()) != timing.crc:
            raise RuntimeError(f"gguf-py decodes {tensor.name} to other bits")
        own, theirs = (ROWS * COLUMNS / 1e6 / taken for taken in (timing.seconds, processor_seconds(decode)))
        rows.append([tensor.name, own, theirs, own / theirs])
        goals.append(Goal(f"{TITLE}, at worst: {tensor.name}", own, "M values/s", theirs, "gguf-py", least=4))
    table = Table(*2 * ["Type", "M values/s", "gguf-py", "Ratio"])
    half = (len(rows) + 1) // 2
    for left, right in zip_longest(rows[:half], rows[half:], fillvalue=[""] * 4):
        table.row(*left, *right)
    return [worst(goals)]
