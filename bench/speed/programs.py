"""The texts of the programs that are timed."""

import re

from speed.timing import ROOT

NORM = "layernorm(x, eps = 1e-5)"


def product(m: int, n: int, k: int, kind: str = "bf16", *, transposed: bool = False) -> str:
    span, result, options = ("[-127, 127]", "i32", ", acc = i32") if kind == "i8" else ("[-1, 1]", "f32", "")
    shape, b = ([n, k], "transpose(b)") if transposed else ([k, n], "b")
    inputs = f"input a : {kind}[{m}, {k}] in {span}\ninput b : {kind}{shape} in {span}\n"
    return f"{inputs}output y : {result} = matmul(a, {b}{options})\n"


def quantized_product(m: int, n: int, k: int, kind: str, activation: str = "quant(x)") -> str:
    inputs = f"input x : f32[{m}, {k}] in [-1, 1]\nparam w : {kind}[{n}, {k}] in [-1, 1]\n"
    return f"{inputs}output y : f32 = matmul({activation}, transpose(w))\n"


def of_rows(expression: str, rows: int, columns: int) -> str:
    return f"input x : bf16[{rows}, {columns}] in [-8, 8]\noutput y : bf16 = {expression}\n"


def attention(heads: int, tokens: int) -> str:
    inputs = "".join(f"input {name} : f16[{heads}, {tokens}, 64] in [-4, 4]\n" for name in "qkv")
    return f"{inputs}output y : f16 = attention(q, k, v, causal = true, probs = f16)\n"


def delta_rule(steps: int) -> str:
    inputs = "".join(f"input {name} : f32[128] in [-1, 1]\n" for name in "qkv")
    return f"""steps {steps}
{inputs}input alpha : f32 in [0.95, 1]
input beta : f32 in [0, 1]
state s : bf16[128, 128] = zeros
o, s1 = delta_rule(s, l2norm(q, eps = 1e-6), l2norm(k, eps = 1e-6), v, alpha, beta)
next s = s1
output y : f32 = o
measure rms_error(y) <= 0.001
"""


def from_corpus(name: str, **dims: int) -> str:
    """A program of the corpus at other sizes, without its targets and claims."""
    path = ROOT / "corpus" / f"{name}.tp"
    text = re.sub(r"(?m)^(target|prove|measure) .*\n", "", path.read_text())
    for dim, size in dims.items():
        text = re.sub(rf"(?m)^dim {dim} .*", f"dim {dim} = {size}", text)
    return text.replace('source "', f'source "{path.parent}/')
