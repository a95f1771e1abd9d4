"""Times decoding beside gguf-py, and checks that the two give the same bits.

Usage: decoding.py [FILE.gguf]. Without a file, it makes a tensor of random blocks in each type that gguf-py decodes.
Needs gguf, and `cmake --build build --target tpcheck_decoding`. Each figure is the least processor time of five, on
one core.
"""

import subprocess
import sys
import tempfile
import time
import timeit
import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path

import gguf
import numpy as np
from gguf.quants import dequantize

ROOT = Path(__file__).resolve().parent.parent
ROWS, COLUMNS = 2048, 4096


def write_random_blocks(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "bench")
    random = np.random.default_rng(0)
    for kind, (values, size) in gguf.GGML_QUANT_SIZES.items():
        blocks = random.integers(0, 256, (1 << 14, size), dtype=np.uint8)
        try:
            # The payload of a NaN depends on the order of operands.
            finite = np.isfinite(dequantize(blocks, kind)).all(axis=1)
        except NotImplementedError:
            continue
        chosen = random.choice(blocks[finite], ROWS * COLUMNS // values)
        writer.add_tensor(kind.name, chosen.reshape(ROWS, -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def compare(path: Path) -> bool:
    tensors = gguf.GGUFReader(path).tensors
    command = [str(ROOT / "build" / "tpcheck_decoding"), str(path), *(tensor.name for tensor in tensors)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    rows = defaultdict(list)
    for tensor, line in zip(tensors, lines, strict=True):
        seconds, crc = line.split()
        decode = partial(dequantize, np.asarray(tensor.data), tensor.tensor_type)
        peer = min(timeit.repeat(decode, timer=time.process_time, number=1, repeat=5))
        same = zlib.crc32(decode().tobytes()) == int(crc)
        rows[tensor.tensor_type.name].append((tensor.n_elements / 1e6, float(seconds), peer, same, 1))

    print("| Type | tpcheck, M values/s | gguf-py, M values/s | Ratio | Tensors with the same bits |")
    print("|---|---|---|---|---|")
    for name, own_rows in rows.items():
        millions, own, peer, equal, count = np.sum(own_rows, axis=0)
        speeds = f"{millions / own:.0f} | {millions / peer:.0f} | {peer / own:.1f}" if name != "F32" else "in place | |"
        print(f"| {name} | {speeds} | {equal:.0f} of {count:.0f} |")
    return all(row[3] for own_rows in rows.values() for row in own_rows)


def main() -> int:
    np.seterr(all="ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1] if len(sys.argv) > 1 else f"{folder}/blocks.gguf")
        if len(sys.argv) == 1:
            write_random_blocks(path)
        return 0 if compare(path) else 1


if __name__ == "__main__":
    sys.exit(main())
