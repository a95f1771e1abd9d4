"""Checks distilgpt2's first MLP on its real weights, and holds the reference to PyTorch in f64.

Needs GNU time, torch, safetensors and huggingface_hub. Without a file, the weights come from Hugging Face.
"""

import argparse
import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional
from tpcheck_command import ROOT, check_passes, ideal_of

PROGRAM = ROOT / "examples" / "gpt2_mlp.tp"


def pytorch_mlp(x: torch.Tensor, checkpoint: str) -> torch.Tensor:
    prefix = "transformer.h.0."
    w = {name.removeprefix(prefix): t.double() for name, t in load_file(checkpoint).items() if name.startswith(prefix)}
    n = functional.layer_norm(x.double(), [x.shape[-1]], w["ln_2.weight"], w["ln_2.bias"], eps=1e-5)
    h = functional.gelu(n @ w["mlp.c_fc.weight"] + w["mlp.c_fc.bias"], approximate="tanh")
    return h @ w["mlp.c_proj.weight"] + w["mlp.c_proj.bias"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?")
    checkpoint = parser.parse_args().checkpoint or hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    passes = check_passes(PROGRAM, Path(checkpoint))
    x = torch.randn(128, 768, generator=torch.Generator().manual_seed(0))
    expected = pytorch_mlp(x, checkpoint)
    gap = (torch.from_numpy(ideal_of(PROGRAM, Path(checkpoint), x.numpy())) - expected).abs().max().item()
    print(f"reference against PyTorch in f64: largest difference {gap:.2g}, largest value {expected.abs().max():.3g}")
    return 0 if passes and gap < 1e-10 else 1


if __name__ == "__main__":
    sys.exit(main())
