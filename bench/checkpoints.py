"""Real models as GGUF files. Needs llama.cpp's llama-quantize on the path, gguf, ml_dtypes, safetensors and
huggingface_hub."""

import json
import subprocess
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  NumPy learns bf16 from it.
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
DISTILGPT2 = "distilbert/distilgpt2"


def original_folder(model: str) -> Path:
    hf_hub_download(model, "model.safetensors")
    return Path(hf_hub_download(model, "config.json")).parent


def config_of(model: str) -> Any:
    return json.loads((original_folder(model) / "config.json").read_text())


def ggml_tensors(model: str) -> dict[str, NDArray[Any]]:
    """The weights under gguf-py's names for them, laid out as llama.cpp's converter does."""
    config = config_of(model)
    is_llama = config["model_type"] == "llama"
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA if is_llama else gguf.MODEL_ARCH.GPT2, 256)
    tensors = {}
    for name, values in load_file(original_folder(model) / "model.safetensors").items():
        own_name = names.get_name(name, try_suffixes=[".weight", ".bias"])
        if own_name is None:
            continue
        if "q_proj" in name or "k_proj" in name:
            pairs = config["hidden_size"] // config["num_attention_heads"] // 2
            tensors[own_name] = values.reshape(-1, 2, pairs, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        else:
            tensors[own_name] = np.ascontiguousarray(values.T) if ".c_" in name else values
    return tensors


def write_f16(model: str, path: Path) -> None:
    config = config_of(model)
    writer = gguf.GGUFWriter(path, config["model_type"])
    if config["model_type"] == "llama":
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config["rope_theta"])
    else:
        writer.add_block_count(config["n_layer"])
        writer.add_context_length(config["n_ctx"])
        writer.add_embedding_length(config["n_embd"])
        writer.add_feed_forward_length(4 * config["n_embd"])
        writer.add_head_count(config["n_head"])
        writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    for name, values in ggml_tensors(model).items():
        is_matrix = values.ndim == 2 and name != "position_embd.weight"
        writer.add_tensor(name, values.astype(np.float16 if is_matrix else np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantized_files(model: str, folder: Path) -> dict[str, Path]:
    """Makes the files in the folder, unless it has them."""
    folder.mkdir(exist_ok=True)
    stem = model.split("/")[1].split("-")[0].lower()
    whole = folder / f"{stem}-F16.gguf"
    if not whole.exists():
        write_f16(model, whole)
    files = {kind: folder / f"{stem}-{kind}.gguf" for kind in ("Q8_0", "Q4_K_M")}
    for kind, path in files.items():
        if not path.exists():
            subprocess.run(["llama-quantize", whole, path, kind], check=True, capture_output=True)
    return files
