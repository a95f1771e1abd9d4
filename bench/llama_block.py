"""Checks the first block of SmolLM2-135M from GGUF files in Q4_K_M and Q8_0, and holds the reference to NumPy in f64.

Usage: llama_block.py FOLDER. The files are made there, unless it has them. Needs GNU time, llama.cpp's llama-quantize
on the path, gguf, ml_dtypes, safetensors and huggingface_hub.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import TypeAlias

import gguf
import ml_dtypes  # noqa: F401  NumPy learns bf16 from it.
import numpy as np
from gguf.quants import dequantize
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parent.parent
TPCHECK = ROOT / "build" / "tpcheck"
PROGRAM = ROOT / "examples" / "llama_block.tp"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

Array: TypeAlias = NDArray[np.float64]


def write_f16(path: Path) -> None:
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    pairs = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, stored in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        # GGUF has the two members of each rotary pair side by side.
        turns = "q_proj" in name or "k_proj" in name
        values = stored.reshape(-1, 2, pairs, stored.shape[1]).swapaxes(1, 2).reshape(stored.shape) if turns else stored
        own_name = str(names.get_name(name, try_suffixes=[".weight"]))
        writer.add_tensor(own_name, values.astype(np.float16 if values.ndim == 2 else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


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
    given: list[str | Path] = [PROGRAM, "--checkpoint", checkpoint]
    timed = ["time", "--format", f"check of {checkpoint.name}: %e s, %M KiB"]
    code = subprocess.run([*timed, TPCHECK, "check", *given], check=False).returncode

    inputs, outputs = checkpoint.with_name("in.safetensors"), checkpoint.with_name("out.safetensors")
    x = np.random.default_rng(0).standard_normal((16, 576), dtype=np.float32)
    save_file({"x": x}, inputs)
    given += ["--target", "reference", "--inputs", inputs, "--outputs", outputs]
    subprocess.run([TPCHECK, "run", *given], check=True, stdout=subprocess.DEVNULL)
    expected = numpy_block(x.astype(np.float64), checkpoint)
    gap = np.abs(load_file(outputs)["y"] - expected).max()
    print(f"reference against NumPy in f64: largest difference {gap:.2g}, rms value {np.std(expected):.3g}")
    return code == 0 and bool(gap < 1e-9)


def main() -> int:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    original = folder / "smollm2-F16.gguf"
    if not original.exists():
        write_f16(original)
    files = {kind: folder / f"smollm2-{kind}.gguf" for kind in ("Q4_K_M", "Q8_0")}
    for kind, path in files.items():
        if not path.exists():
            subprocess.run(["llama-quantize", original, path, kind], check=True, capture_output=True)
    results = [passes(path) for path in files.values()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
