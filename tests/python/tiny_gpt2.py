"""A random GPT-2 of one layer, as a folder of Hugging Face's."""

import json

import numpy as np
from safetensors.numpy import save_file


def write_gpt2(folder):
    random = np.random.default_rng(0)
    shapes = {"wte.weight": (96, 32), "wpe.weight": (16, 32)}
    layers = dict.fromkeys(("ln_f", "h.0.ln_1", "h.0.ln_2"), (32,))
    layers |= {"h.0.attn.c_attn": (32, 96), "h.0.attn.c_proj": (32, 32)}
    layers |= {"h.0.mlp.c_fc": (32, 64), "h.0.mlp.c_proj": (64, 32)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    folder.mkdir()
    tensors = {name: random.normal(0, 0.3, shape).astype(np.float16) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2", "n_layer": 1, "n_head": 2}))
