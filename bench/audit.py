"""Audits distilgpt2 and SmolLM2-135M in bf16, Q8_0 and Q4_K_M, holds the reference's logits to transformers in f64
and the weights' figures to NumPy and gguf-py, and times both. With `families`, it does the first for a small random
model of each architecture instead.

Usage: audit.py FOLDER [families]. Needs what checkpoints.py does, GNU time, torch and transformers.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gguf
import ml_dtypes
import numpy as np
import torch
import transformers
from checkpoints import DISTILGPT2, SMOLLM2, ggml_tensors, original_folder, quantized_files
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tpcheck_command import timed

PROMPT = (
    "The harbour was quiet that morning. A few boats had gone out before dawn, and the rest lay along the wall with"
    " their nets drying in the sun. Maria walked to the end of the pier, counted them twice, and wrote the number in"
    " her book. There should have been twelve. She turned back towards the town to find out which one was missing."
)
# gguf-py has no quantizer for the other block formats.
BLOCK_FORMATS = ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "mxfp4")
FLOATS = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def audit(*arguments: str | Path) -> tuple[Any, float, int]:
    """The audit's data, its seconds and its MiB."""
    outcome = timed("audit", *arguments)
    return outcome.report["audit"], round(outcome.seconds, 2), int(outcome.mebibytes)


def logits_in_f64(folder: Path, tokens: list[int]) -> NDArray[np.float64]:
    """transformers casts to f32 in its norms, rotary angles and softmax, so here those casts give f64."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64, attn_implementation="eager")
    with (
        patch.multiple(torch, float32=torch.float64, float=torch.float64),
        patch.object(torch.Tensor, "float", torch.Tensor.double),
    ):
        if rotary := getattr(model.base_model, "rotary_emb", None):
            model.base_model.rotary_emb = type(rotary)(model.config)
        return np.asarray(model(torch.tensor([tokens])).logits[0].detach().numpy())


def rms(values: NDArray[Any]) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def numpy_figures(path: Path, originals: dict[str, NDArray[Any]]) -> dict[str, dict[str, float]]:
    """The figures of the weight audit that NumPy and gguf-py can give. Errors are root mean squares."""
    figures = {}
    for tensor in gguf.GGUFReader(path).tensors:
        x = gguf.quants.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)
        size = np.abs(x)
        own = figures[tensor.name] = {"rms": rms(x), "least": float(x.min()), "greatest": float(x.max())}
        own["outliers"] = float(np.count_nonzero(size > 6 * own["rms"]))
        own["not finite"] = float(np.count_nonzero(~np.isfinite(x)))
        own["flushed"] = float(np.count_nonzero((size <= 2**-25) & (size > 0)))
        own["binades"] = float(np.count_nonzero(np.bincount((x.view(np.uint32) >> 23 & 255).ravel())))
        rounded = {"against": originals[tensor.name].astype(np.float32)}
        for name, dtype in FLOATS.items():
            scale = size.max() / float(ml_dtypes.finfo(dtype).max) if name.startswith("e") else 1
            rounded[name] = (x / scale).astype(dtype).astype(np.float32) * scale
        for name in BLOCK_FORMATS:
            kind = gguf.GGMLQuantizationType[name.upper()]
            rounded[name] = gguf.quants.dequantize(gguf.quants.quantize(x, kind), kind)
        for name, values in rounded.items():
            own[name], own[f"largest {name}"] = rms(values - x), float(np.abs(values - x).max())
    return figures


def weights_agree(model: str, path: Path) -> bool:
    start = time.perf_counter()
    expected = numpy_figures(path, ggml_tensors(model))
    peer = time.perf_counter() - start
    data, seconds, mib = audit(path, "--against", original_folder(model), "--no-model")
    alone = audit(path, "--against", original_folder(model), "--no-model", "--threads", "1")[1]
    gap = 0.0
    for weight in data["weights"]:
        ours = {name: error["rms_error"] for name, error in weight["formats"].items()}
        ours |= {"against": weight["against"]["rms_error"], "rms": weight["rms"], "outliers": weight["outliers"]}
        theirs = expected[weight["name"]]
        gap = max(gap, *(abs(ours[key] - theirs[key]) / (theirs[key] or 1) for key in ours.keys() & theirs.keys()))
    print(
        f"weights of {path.name}: {seconds} s ({alone} s on one core) and {mib} MiB; NumPy and gguf-py {peer:.1f} s; they differ by {gap:.1g}"
    )
    return gap < 1e-5


def model_agrees(model: str, folder: Path) -> bool:
    original = original_folder(model)
    tokens = transformers.AutoTokenizer.from_pretrained(model)(PROMPT).input_ids[:64]
    (folder / "tokens.json").write_text(json.dumps(tokens))
    expected = logits_in_f64(original, tokens)
    files = quantized_files(model, folder)
    runs: dict[str, list[str | Path]] = {"bf16": [original, "--weights", "bf16"]}
    runs |= {kind: [path, "--against", original] for kind, path in files.items()}
    gap = 0.0
    for kind, arguments in runs.items():
        logits, page = folder / "logits.safetensors", folder / f"{model.split('/')[1]}-{kind}.html"
        data, seconds, mib = audit(*arguments, "--tokens", folder / "tokens.json", "--logits", logits, "--html", page)
        gap = max(gap, float(np.abs(load_file(logits)["reference"] - expected).max()))
        run = data["model"]
        worst = run["shares"][0]
        proved = sum(layer["no_overflow"]["for_any_tokens"] for layer in run["layers"])
        print(
            f"| {model} | {kind} | {run['bytes'] / 2**20:.0f} MiB | KL {run['logits']['kl_divergence']:.2g}"
            f" | estimated {sum(share['estimated_kl'] for share in run['shares']):.2g}"
            f" | top-1 {run['logits']['top1_agreement']:.0%} | {worst['tensor']} {worst['share']:.0%}"
            f" | {proved} of {len(run['layers'])} proved | {seconds:.0f} s, {mib} MiB |",
            flush=True,
        )
    print(f"the reference and transformers differ by {gap:.1g}, on logits of up to {np.abs(expected).max():.0f}")
    return weights_agree(model, files["Q4_K_M"]) and gap < 1e-4


def families_agree(folder: Path) -> bool:
    sizes = {
        "vocab_size": 300,
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "pad_token_id": 0,
    }
    llama3 = {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
        "rope_theta": 500.0,
    }
    families: list[tuple[str, dict[str, Any]]] = [
        ("gpt2", {"vocab_size": 300, "n_embd": 64, "n_layer": 2, "n_head": 4}),
        ("llama", sizes | {"attention_bias": True, "mlp_bias": True}),
        ("llama", sizes | {"rope_parameters": llama3}),
        ("llama", sizes | {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0}}),
        ("mistral", sizes),
        ("qwen2", sizes),
        ("qwen3", sizes | {"head_dim": 32}),
        ("smollm3", sizes),
    ]
    gaps: list[float] = []
    for family, settings in families:
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **settings))
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        own = folder / f"{family}-{len(gaps)}"
        model.save_pretrained(own)
        run = audit(own, "--weights", "q8_0", "--logits", folder / "logits.safetensors")[0]["model"]
        gaps.append(
            np.abs(load_file(folder / "logits.safetensors")["reference"] - logits_in_f64(own, run["tokens"])).max()
        )
        estimate = sum(share["estimated_kl"] for share in run["shares"])
        print(
            f"{own.name}: logits differ by {gaps[-1]:.1g}; KL {run['logits']['kl_divergence']:.2g}, estimated {estimate:.2g}"
        )
    return bool(max(gaps) < 1e-5)


def main() -> int:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    results = (
        [families_agree(folder)] if sys.argv[2:] else [model_agrees(model, folder) for model in (DISTILGPT2, SMOLLM2)]
    )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
