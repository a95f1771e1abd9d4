"""Checks distilgpt2's first MLP on its real weights, and holds the reference to PyTorch in f64.

Needs GNU time, torch, safetensors and huggingface_hub. Without a file, the weights come from Hugging Face.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch.nn import functional

ROOT = Path(__file__).resolve().parent.parent
TPCHECK = ROOT / "build" / "tpcheck"
PROGRAM = ROOT / "examples" / "gpt2_mlp.tp"


def time_check(checkpoint: str) -> int:
    """Runs the gate, prints its time and memory, and returns its exit code."""
    timed = ["time", "--format", "check: %e s, %M KiB"]
    return subprocess.run([*timed, TPCHECK, "check", PROGRAM, "--checkpoint", checkpoint], check=False).returncode


def pytorch_mlp(x: torch.Tensor, checkpoint: str) -> torch.Tensor:
    prefix = "transformer.h.0."
    w = {name.removeprefix(prefix): t.double() for name, t in load_file(checkpoint).items() if name.startswith(prefix)}
    n = functional.layer_norm(x.double(), [x.shape[-1]], w["ln_2.weight"], w["ln_2.bias"], eps=1e-5)
    h = functional.gelu(n @ w["mlp.c_fc.weight"] + w["mlp.c_fc.bias"], approximate="tanh")
    return h @ w["mlp.c_proj.weight"] + w["mlp.c_proj.bias"]


def reference_mlp(x: torch.Tensor, checkpoint: str) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as folder:
        inputs, outputs = f"{folder}/in.safetensors", f"{folder}/out.safetensors"
        save_file({"x": x}, inputs)
        files = ["--checkpoint", checkpoint, "--inputs", inputs, "--outputs", outputs]
        subprocess.run(
            [TPCHECK, "run", PROGRAM, "--target", "reference", *files], check=True, stdout=subprocess.DEVNULL
        )
        return load_file(outputs)["y"].clone()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?")
    checkpoint = parser.parse_args().checkpoint or hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    code = time_check(checkpoint)
    x = torch.randn(128, 768, generator=torch.Generator().manual_seed(0))
    expected = pytorch_mlp(x, checkpoint)
    gap = (reference_mlp(x, checkpoint) - expected).abs().max().item()
    print(f"reference against PyTorch in f64: largest difference {gap:.2g}, largest value {expected.abs().max():.3g}")
    return code or int(not gap < 1e-10)


if __name__ == "__main__":
    sys.exit(main())
