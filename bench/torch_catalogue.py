"""PyTorch's operations, each with its plain definition, and with what explains it where it departs from that.

In the texts, `T` is the type under test and `top` its largest value. Inputs lie within `R`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.nn import functional as F

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}

_DIMS = {
    "M": "1..9",
    "N": "1..300",
    "K": "1..200",
    "P": "1..40",
    "B": "1..3",
    "S": "1..70",
    "D": "{8, 40, 64}",
    "L": "1..70000",
}


@dataclass(frozen=True)
class Operation:
    kernel: Callable[..., torch.Tensor]
    inputs: str
    definition: str
    wide: str = "top"  # The widest R at which the definition cannot overflow.
    explanations: dict[str, str] = field(default_factory=dict)  # What PyTorch really computes, by the types.
    explained_wide: str | None = None  # The widest R at which PyTorch does not overflow, if that is less.

    def programs(self, type_name: str, is_wide: bool) -> list[str]:
        """The plain program, and any that explains a finding in that type."""
        reach = self.wide if is_wide else f"min(8, {self.wide})"
        forms = [(self.definition, reach)]
        forms += [(text, reach) for types, text in self.explanations.items() if type_name in types.split()]
        if is_wide and self.explained_wide:
            forms.append((self.definition, self.explained_wide))
        return [self._program(*form, type_name) for form in forms]

    def _program(self, definition: str, reach: str, type_name: str) -> str:
        *steps, result = definition.split("; ")
        inputs = [f"input {text}" + ("" if " in " in text else " in [-R, R]") for text in self.inputs.split("; ")]
        dims = [f"dim {dim} in {sizes}" for dim, sizes in _DIMS.items() if re.search(rf"\b{dim}\b", self.inputs)]
        limits = [f"top = {torch.finfo(TYPES[type_name]).max!r}", f"R = {reach}"]
        return re.sub(r"\bT\b", type_name, "\n".join([*dims, *limits, *inputs, *steps, f"output y : T = {result}"]))


VECTOR = "x : T[N]"
POSITIVE = "x : T[N] in [1 / R, R]"
PAIR = "x : T[N]; z : T[N]"
ROWS = "x : T[M, N]"
COLUMNS = "x : T[K, P]"
HEADS = "q : T[1, 2, P, D]; k : T[1, 2, S, D]; v : T[1, 2, S, D]"
SQUARES = "min(top, 1e17)"
SIXTEEN = "bf16 f16"
# Formula 7.1.26 of Abramowitz and Stegun.
ERF = (
    "t = 1 / (1 + 0.3275911 * abs(x)); "
    "p = (((1.061405429 * t - 1.453152027) * t + 1.421413741) * t - 0.284496736) * t + 0.254829592; "
    "where(x < 0, -1, 1) * (1 - p * (t * exp(-min(abs(x), 100) ^ 2)))"
)
FOLDED_NORM = (
    "m = mean(x, axis = [1, 2], keepdims = true); "
    "scale = rsqrt(mean((x - m) ^ 2, axis = [1, 2], keepdims = true) + 1e-5) * w[:, None]; "
    "x * scale + (b[:, None] - m * scale)"
)

OPERATIONS = {
    "add": Operation(lambda x, z: x + z, PAIR, "x + z", "top / 2"),
    "add_number": Operation(lambda x: x + 0.1, VECTOR, "x + 0.1", "top / 2", explanations={SIXTEEN: "x + T(0.1)"}),
    "add_alpha": Operation(
        lambda x, z: torch.add(x, z, alpha=0.3),
        PAIR,
        "x + 0.3 * z",
        "top / 2",
        explanations={SIXTEEN: "x + T(T(0.3) * z)"},
    ),
    "sub": Operation(lambda x, z: x - z, PAIR, "x - z", "top / 2"),
    "mul": Operation(lambda x, z: x * z, PAIR, "x * z", "sqrt(top)"),
    "mul_number": Operation(lambda x: x * 0.1, VECTOR, "x * 0.1"),
    "div": Operation(lambda x, z: x / z, "x : T[N]; z : T[N] in [1 / R, R]", "x / z", "sqrt(top) / 2"),
    "reciprocal": Operation(lambda x: x.reciprocal(), POSITIVE, "1 / x", "top / 2"),
    "addcmul": Operation(lambda x, z, w: x.addcmul(z, w), f"{PAIR}; w : T[N]", "x + z * w", "sqrt(top) / 2"),
    "lerp": Operation(lambda x, z: x.lerp(z, 0.3), PAIR, "x + 0.3 * (z - x)", "top / 4"),
    "clamp": Operation(lambda x: x.clamp(-0.3, 0.7), VECTOR, "clamp(x, -0.3, 0.7)"),
    "round": Operation(lambda x: x.round(), VECTOR, "round(x)"),
    "sqrt": Operation(lambda x: x.sqrt(), "x : T[N] in [0, R]", "sqrt(x)"),
    "rsqrt": Operation(lambda x: x.rsqrt(), POSITIVE, "rsqrt(x)"),
    "cube": Operation(lambda x: x**3, VECTOR, "x ^ 3", "exp(log(top) / 3) / 2", explanations={"bf16": "T(x * x) * x"}),
    "pow": Operation(lambda x, z: x**z, f"{POSITIVE}; z : T[N] in [-4, 4]", "x ^ z", "sqrt(sqrt(top)) / 2"),
    "exp": Operation(lambda x: x.exp(), VECTOR, "exp(x)", "log(top) - 0.1"),
    "exp2": Operation(lambda x: x.exp2(), VECTOR, "2 ^ x", "log2(top) - 0.1"),
    "expm1": Operation(lambda x: x.expm1(), VECTOR, "exp(x) - 1", "log(top) - 0.1"),
    "log": Operation(lambda x: x.log(), POSITIVE, "log(x)"),
    "log2": Operation(lambda x: x.log2(), POSITIVE, "log2(x)"),
    "log1p": Operation(lambda x: x.log1p(), "x : T[N] in [-0.99, R]", "log(1 + x)", "top / 2"),
    "sin": Operation(lambda x: x.sin(), VECTOR, "math ieee; sin(x)"),
    "cos": Operation(lambda x: x.cos(), VECTOR, "math ieee; cos(x)"),
    "tanh": Operation(lambda x: x.tanh(), VECTOR, "tanh(x)"),
    "erf": Operation(lambda x: x.erf(), VECTOR, "erf(x)", explanations={SIXTEEN: ERF}),
    "sigmoid": Operation(lambda x: x.sigmoid(), VECTOR, "sigmoid(x)"),
    "silu": Operation(lambda x: F.silu(x), VECTOR, "silu(x)"),
    "gelu": Operation(lambda x: F.gelu(x), VECTOR, "gelu(x)", "top * 0.99", explained_wide="top * 0.49"),
    "gelu_tanh": Operation(
        lambda x: F.gelu(x, approximate="tanh"), VECTOR, "gelu(x, approximate = tanh)", "top * 0.99"
    ),
    "gelu_strided": Operation(lambda x: F.gelu(x[:, 1:]), "x : T[M + 1, N + 1]", "gelu(x[:, 1:])", "top * 0.99"),
    "softplus": Operation(lambda x: F.softplus(x), VECTOR, "softplus(x)", "top * 0.99"),
    "logsigmoid": Operation(lambda x: F.logsigmoid(x), VECTOR, "-softplus(-x)", "top * 0.99"),
    "mish": Operation(lambda x: F.mish(x), VECTOR, "x * tanh(softplus(x))", "top * 0.99"),
    "elu": Operation(lambda x: F.elu(x), VECTOR, "where(x > 0, x, exp(min(x, 0)) - 1)"),
    "leaky_relu": Operation(lambda x: F.leaky_relu(x), VECTOR, "where(x > 0, x, 0.01 * x)"),
    "hardswish": Operation(lambda x: F.hardswish(x), VECTOR, "x * clamp(x + 3, 0, 6) / 6", "top / 8"),
    "glu": Operation(lambda x, z: F.glu(torch.cat([x, z])), PAIR, "x * sigmoid(z)", "top * 0.99"),
    "sum": Operation(lambda x: x.sum(-1), ROWS, "sum(x)", "top / 512"),
    "sum_columns": Operation(lambda x: x.sum(0), COLUMNS, "sum(x, axis = 0)", "top / 512"),
    "sum_long": Operation(
        lambda x: x.sum(), "x : T[L]", "sum(x)", "top / 2^18", {"bf16": "sum(x, partials = T, order = pairwise)"}
    ),
    "mean": Operation(lambda x: x.mean(-1), ROWS, "mean(x)", "min(top * 0.99, 1e35)"),
    "mean_columns": Operation(lambda x: x.mean(0), COLUMNS, "mean(x, axis = 0)", "min(top * 0.99, 1e35)"),
    "sum_outer_axes": Operation(lambda x: x.sum((0, 2)), "x : T[M, B, P]", "sum(x, axis = [0, 2])", "top / 512"),
    "cumsum": Operation(lambda x: x.cumsum(-1), ROWS, "cumsum(x)", "top / 512"),
    "amax": Operation(lambda x: x.amax(-1), ROWS, "amax(x)"),
    "topk": Operation(lambda x: x.topk(3).values, "x : T[M, N + 2]", "topk(x, 3)"),
    "var": Operation(
        lambda x: x.var(-1, correction=0), ROWS, "mean((x - mean(x, keepdims = true)) ^ 2)", "sqrt(top) / 64"
    ),
    "norm": Operation(lambda x: x.norm(dim=-1), ROWS, "sqrt(sum(x * x))", "min(top / 32, 1e17)"),
    "logsumexp": Operation(
        lambda x: x.logsumexp(-1),
        ROWS,
        "logsumexp(x)",
        "top / 4",
        explanations={SIXTEEN: "m = amax(x); T(log(T(sum(T(exp(T(x - m[:, None]))))))) + m"},
    ),
    "softmax": Operation(lambda x: x.softmax(-1), ROWS, "softmax(x)", "top / 4"),
    "softmax_columns": Operation(
        lambda x: x.softmax(0),
        COLUMNS,
        "softmax(x, axis = 0)",
        "top / 4",
        explanations={SIXTEEN: "T(softmax(x, axis = 0))"},
    ),
    "softmax_masked": Operation(
        lambda x: x.softmax(-1),
        "x : T[M, N] in [-inf, R]",
        "softmax(x)",
        "top / 4",
        {"f32 bf16 f16": "softmax(x, empty = any)"},
    ),
    "log_softmax": Operation(
        lambda x: x.log_softmax(-1),
        ROWS,
        "log_softmax(x)",
        "top / 4",
        explanations={SIXTEEN: "d = x - amax(x, keepdims = true); d - T(log(T(sum(exp(d), keepdims = true))))"},
    ),
    "rms_norm": Operation(
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-5),
        f"{ROWS}; w : T[N] in [-4, 4]",
        "rmsnorm(x, eps = 1e-5) * w",
        SQUARES,
    ),
    "layer_norm": Operation(
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        f"{ROWS}; w : T[N] in [-4, 4]; b : T[N] in [-4, 4]",
        "layernorm(x, eps = 1e-5) * w + b",
        SQUARES,
    ),
    "group_norm": Operation(
        lambda x, w, b: F.group_norm(x, 1, w, b),
        "x : T[B, M + 1, P]; w : T[M + 1] in [-4, 4]; b : T[M + 1] in [-4, 4]",
        "reshape(layernorm(reshape(x, [B, -1]), eps = 1e-5), shape(x)) * w[:, None] + b[:, None]",
        SQUARES,
        explanations={"f32 bf16 f16": FOLDED_NORM},
    ),
    "dot": Operation(lambda x, z: x @ z, PAIR, "matmul(x, z)", "sqrt(top) / 32"),
    "mv": Operation(lambda x, z: x @ z, f"{ROWS}; z : T[N]", "matmul(x, z)", "sqrt(top) / 32"),
    "mv_transposed": Operation(lambda x, z: x.T @ z, f"{COLUMNS}; z : T[K]", "matmul(z, x)", "sqrt(top) / 32"),
    "mm": Operation(lambda x, w: x @ w, "x : T[M, K]; w : T[K, P]", "matmul(x, w)", "sqrt(top) / 32"),
    "mm_transposed": Operation(
        lambda x, w: x.T @ w, "x : T[K, P]; w : T[K, M]", "matmul(transpose(x), w)", "sqrt(top) / 32"
    ),
    "mm_large": Operation(lambda x, w: x @ w, "x : T[S, 8 * K]; w : T[8 * K, P]", "matmul(x, w)", "sqrt(top) / 64"),
    "addmm": Operation(
        lambda x, w, b: torch.addmm(b, x, w, beta=0.3, alpha=0.7),
        "x : T[M, K]; w : T[K, P]; b : T[P]",
        "0.7 * matmul(x, w) + 0.3 * b",
        "sqrt(top) / 32",
        # Either operand may be scaled first, and each quotient's tolerance covers that.
        explanations={"f32": "matmul(x / 1, w / (1 / 0.7)) + 0.3 * b"},
    ),
    "addmv": Operation(
        lambda x, z, b: torch.addmv(b, x, z),
        f"{ROWS}; z : T[N]; b : T[M]",
        "matmul(x, z) + b",
        "sqrt(top) / 32",
        explanations={SIXTEEN: "T(matmul(x, z)) + b"},
    ),
    "bmm": Operation(lambda x, w: x @ w, "x : T[B, M, S]; w : T[B, S, P]", "matmul(x, w)", "sqrt(top) / 32"),
    "linear": Operation(
        lambda x, w, b: F.linear(x, w, b),
        "x : T[M, K]; w : T[P, K]; b : T[P]",
        "matmul(x, transpose(w)) + b",
        "sqrt(top) / 32",
    ),
    "attention": Operation(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v),
        HEADS,
        "attention(q, k, v)",
        "1000",
        explanations={SIXTEEN: "attention(q, k, v, probs = T)"},
    ),
    "attention_causal": Operation(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
        "q : T[1, 2, S, D]; k : T[1, 1, S, D]; v : T[1, 1, S, D]",
        "attention(q, k, v, causal = true)",
        "1000",
        explanations={SIXTEEN: "attention(q, k, v, causal = true, probs = T)"},
    ),
    "conv1d": Operation(
        lambda x, w: F.conv1d(x[None], w[:, None], groups=len(w))[0],
        "x : T[M, S + 3]; w : T[M, 4]",
        "sum(gather(x, iota(S)[:, None] + iota(4), axis = 1) * w[:, None])",
        "sqrt(top) / 4",
    ),
    "avg_pool1d": Operation(lambda x: F.avg_pool1d(x, 3), "x : T[M, 3 * S]", "mean(reshape(x, [M, S, 3]))", "top / 4"),
    "nll_loss": Operation(
        lambda x: F.nll_loss(x, torch.zeros(len(x), dtype=torch.int64)),
        COLUMNS,
        "-mean(x[:, 0])",
        "top / 512",
        {SIXTEEN: "-sum(x[:, 0], acc = T) / K"},
    ),
    "mse_loss": Operation(
        lambda x, z: F.mse_loss(x, z),
        PAIR,
        "mean((x - z) ^ 2)",
        "sqrt(top) / 64",
        explanations={SIXTEEN: "mean(T(T(x - z) ^ 2))"},
    ),
}
