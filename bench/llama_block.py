"""Checks the first block of SmolLM2-135M from GGUF files in Q4_K_M and Q8_0, and holds the reference to NumPy in f64.

Usage: llama_block.py FOLDER. The files are made there, unless it has them. Needs GNU time, llama.cpp's llama-quantize
on the path, gguf, ml_dtypes, safetensors and huggingface_hub.
"""

import sys
from pathlib import Path
from typing import TypeAlias

import gguf
import numpy as np
from checkpoints import SMOLLM2, quantized_files
from gguf.quants import dequantize
from numpy.typing import NDArray
from tpcheck_command import ROOT, check_passes, ideal_of

PROGRAM = ROOT / "examples" / "llama_block.tp"

Array: TypeAlias = NDArray[np.float64]


def numpy_block(x: Array, checkpoint: Path) -> Array:
    reader = gguf.GGUFReader(checkpoint)
    w = {
        tensor.name.split(".")[2]: dequantize(tensor.data, tensor.tensor_type).astype(np.float64)
        for tensor in reader.tensors
        if tensor.name.startswith("blk.0.")
    }
    tokens = len(x)
    heads = reader.fields["llama.attention.head_count"].contents()
    depth = x.shape[1] // heads

    def norm(rows: Array, gain: str) -> Array:
        eps = reader.fields["llama.attention.layer_norm_rms_epsilon"].contents()
        return np.asarray(rows / np.sqrt((rows * rows).mean(-1, keepdims=True) + eps) * w[gain])

    def in_heads(name: str) -> Array:
        own = (norm(x, "attn_norm") @ w[name].T).reshape(tokens, -1, depth).swapaxes(0, 1)
        return np.ascontiguousarray(own.repeat(heads // len(own), axis=0))

    def turned(rows: Array) -> Array:
        frequencies = reader.fields["llama.rope.freq_base"].contents() ** (-np.arange(0, depth, 2) / depth)
        return np.asarray((rows.view(complex) * np.exp(1j * np.outer(np.arange(tokens), frequencies))).view(float))

    scores = turned(in_heads("attn_q")) @ turned(in_heads("attn_k")).swapaxes(1, 2) / np.sqrt(depth)
    p = np.tril(np.exp(scores))
    mixed = (p / p.sum(-1, keepdims=True) @ in_heads("attn_v")).swapaxes(0, 1).reshape(x.shape)
    middle = x + mixed @ w["attn_output"].T
    gate, up = (norm(middle, "ffn_norm") @ w[name].T for name in ("ffn_gate", "ffn_up"))
    return np.asarray(middle + (gate / (1 + np.exp(-gate)) * up) @ w["ffn_down"].T)


def passes(checkpoint: Path) -> bool:
    is_checked = check_passes(PROGRAM, checkpoint)
    x = np.random.default_rng(0).standard_normal((16, 576), dtype=np.float32)
    expected = numpy_block(x.astype(np.float64), checkpoint)
    gap = np.abs(ideal_of(PROGRAM, checkpoint, x) - expected).max()
    print(f"reference against NumPy in f64: largest difference {gap:.2g}, rms value {np.std(expected):.3g}")
    return is_checked and bool(gap < 1e-9)


def main() -> int:
    results = [passes(path) for path in quantized_files(SMOLLM2, Path(sys.argv[1])).values()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
