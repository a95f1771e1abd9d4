"""PyTorch functions by family. Each reads the tensors of `tensors` that its parameters name."""

import inspect
import math

import torch
from torch.nn import functional as F


def tensors(dtype):
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, generator=generator).to(dtype)

    def whole(low, high, *shape):
        return torch.randint(low, high, shape, generator=generator)

    return {
        "x": normal(6, 40) * 3,
        "y": normal(6, 40),
        "p": normal(6, 40).abs() + 0.25,
        "w": normal(40),
        "b": normal(40),
        "a": normal(40, 40),
        "c": normal(2, 6, 40),
        "q": normal(2, 4, 6, 16),
        "k": normal(2, 4, 6, 16),
        "v": normal(2, 4, 6, 16),
        "s": torch.tensor(0.3),
        "m": normal(6, 40) > 0,
        "n": whole(-900, 900, 6, 40),
        "i": whole(0, 6, 5),
        "j": whole(0, 40, 6),
    }


def arguments(function, given):
    return {name: given[name] for name in inspect.signature(function).parameters}


def together(functions):
    """One function with the results of all, since each export has a cost."""

    def all_of_them(**given):
        results = [function(**arguments(function, given)) for function in functions]
        return [one for result in results for one in (result if isinstance(result, tuple) else [result])]

    return all_of_them


def in_place(x, y):
    z = x.clone()
    z.mul_(y).add_(1).relu_()
    z[1] = y[0]
    z[2:4, 5:9] *= 3
    return z


def interleaved(x, y):
    z = torch.empty_like(x)
    z[:, 0::2] = x[:, :20] * y[:, 20:]
    z[:, 1::2] = y[:, :20]
    return z


def through_a_view(x):
    z = x + 1
    z.view(-1)[7:90].neg_()
    z.t()[3].zero_()
    return z


def through_indices(x, y, m, i):
    z = x.clone()
    z[m] = 0.1
    z[i[:1] - 6] = y[2]
    return z


def with_out(x, y):
    z = torch.empty_like(x)
    torch.mul(x, y, out=z)
    return z


@torch.no_grad()
def autocast(x, a):
    with torch.autocast("cpu", torch.bfloat16):
        z = F.linear(x.float(), a.float())
        with torch.autocast("cpu", enabled=False):
            exact = x.float() @ a.float()
    return z, exact


FAMILIES = {
    "arithmetic": [
        lambda x, y: (x + y, x - y, x * y, x / y, -x, x - (y - x), x / (y * x), (-x) ** 2, -(x**2)),
        lambda x: (x + 0.1, 0.1 - x, x * 0.1, x / 0.3, 0.3 / x, torch.mul(0.1, x), x + 257, x * True),
        lambda x, y: (torch.add(x, y, alpha=0.3), torch.sub(x, y, alpha=3), torch.rsub(x, y, alpha=0.3)),
        lambda x, y, p: (torch.addcmul(x, y, p, value=0.3), torch.addcdiv(x, y, p, value=0.3)),
        lambda x, y, p: (torch.lerp(x, y, 0.3), torch.lerp(x, y, p)),
        lambda x, y, p: (x**3, p**-2, p**0.5, p**-0.5, p**-1, p**1.3, 1.3**x, p**y, x.square(), x**4),
        lambda x, p: (x % p, x.fmod(p), x % 0.3, x.float() // p, torch.div(x.float(), p, rounding_mode="trunc")),
        lambda x: (x.round(), x.floor(), x.ceil(), x.trunc(), x.frac(), x.sign(), x.abs()),
        lambda x, y: (x.maximum(y), x.minimum(y), x.clamp(-0.1, 0.7), x.clamp(min=y), x.clamp_max(0.1)),
    ],
    "functions": [
        lambda p: (p.sqrt(), p.rsqrt(), p.log(), p.log2(), p.log10(), p.log1p(), p.reciprocal()),
        lambda y: (y.exp(), y.exp2(), y.expm1(), y.tanh(), y.erf(), y.sigmoid()),
        lambda y: (y.sin(), y.cos(), y.tan(), y.sinh(), y.cosh()),
        lambda x, y, p: (torch.logaddexp(x, y), torch.xlogy(x, p), y.float().sigmoid().logit()),
        lambda x: torch.special.xlog1py(x, x.abs()),
    ],
    "activations": [
        lambda x: (F.relu(x), F.relu6(x), F.leaky_relu(x, 0.1), F.hardtanh(x, -0.3, 0.7), F.threshold(x, 0.1, 0.3)),
        lambda x: (F.elu(x), F.elu(x, 0.3), F.selu(x), F.celu(x, 0.7), F.silu(x), F.mish(x), F.logsigmoid(x)),
        lambda x: (F.gelu(x), F.gelu(x, approximate="tanh"), F.hardswish(x), F.hardsigmoid(x), F.glu(x)),
        lambda x: (F.softplus(x), F.softplus(x, 2, 3), F.softsign(x), F.tanhshrink(x)),
        lambda x, w: (F.softshrink(x, 0.3), F.hardshrink(x, 0.3), F.prelu(x, w), F.dropout(x, 0.5, training=False)),
    ],
    "conditions": [
        lambda x, y: (x < y, x >= 0.1, x.round() == 1, x != y, (x > 0) == (y > 0)),
        lambda x, m: ((x > 0) & m, (x > 0) | ~m, (x > 0) ^ m, m + (x > 0), m * (x > 0), x.logical_not()),
        lambda x, y, m: (x.where(m, y), torch.where(m, 0.1, x), torch.where(m, 1, 2), x.masked_fill(m, 0.1)),
        lambda x, m: (x.masked_fill(m, -math.inf), x.masked_fill(m, torch.finfo(x.dtype).min)),
        lambda x, m: ((x / m).isinf(), (x * 0.1).isnan(), (x * 0.1).isfinite(), (x * 0.1).nan_to_num()),
        lambda x, m: (m.any(), m.all(0), (x > 5).any(-1, keepdim=True), m.count_nonzero()),
    ],
    "types": [
        lambda x: (x.float(), x.half(), x.bfloat16(), x.double() * 0.1, x.int(), x.long() * 2, x.round().bool()),
        lambda x: (x.to(torch.float8_e4m3fn), x.to(torch.float8_e5m2), (x * 100).to(torch.float8_e4m3fn)),
        lambda x, n, m, s: (x * n, x + n, x * m, x * s, s * x, x + s, x > s, x + x.float(), x.half() + x.bfloat16()),
        lambda n, m: (n / 7, n * 0.1, n.abs().sqrt(), m.float()),
        lambda n: (n // 7, n % -7, n.fmod(7), torch.div(n, -7, rounding_mode="trunc"), n**2, n * 2**40, -n, ~n),
        lambda n: (n.to(torch.int8), n.to(torch.uint8), -n.to(torch.uint8), n & 15, (n >> 4) & 15, n << 3),
        lambda n, m: (n.sum(), n.int().sum(0), m.sum(-1), m.cumsum(-1), n @ n.T, n.amax(0), n.sign(), n[m.long()]),
        lambda x: (x * 20).round().clamp(-127, 127).to(torch.int8),
    ],
    "reductions": [
        lambda x, c: (x.sum(), x.sum(0), c.sum((0, 2), keepdim=True), x.sum(-1, dtype=torch.float32), x[0, 0].sum()),
        lambda x, c: (x.mean(), x.mean(0), c.mean((1, 2)), x.cumsum(-1), x.cumsum(0), x.float().sum(0, dtype=x.dtype)),
        lambda x: (x.max(), x.min(), x.amax(0), x.amin(-1, keepdim=True), *x.aminmax(dim=0)),
        lambda x: (x.logsumexp(-1), x.logsumexp((0, 1), keepdim=True)),
        lambda x: (x.var(), x.var(0, unbiased=False), x.std(-1, keepdim=True), *torch.var_mean(x, 1)),
        lambda x: (x.norm(), x.norm(1, 0), x.norm(3, -1), x.norm(math.inf, -1), torch.linalg.norm(x, dim=0)),
        lambda x, y: (F.normalize(x), F.cosine_similarity(x, y)),
    ],
    "products": [
        lambda x, a, c, w: (x @ a, c @ a, a @ w, w @ a, w @ w, c @ c.mT, torch.bmm(c, c.mT), torch.outer(w, w)),
        lambda x, a, b, c: (F.linear(x, a), F.linear(x, a, b), F.linear(c, a, b), F.linear(c.transpose(0, 1), a, b)),
        lambda x, a, b, w: (torch.addmm(b, x, a, beta=0.3, alpha=0.7), torch.addmv(b, a, w)),
        lambda c: torch.baddbmm(c[..., :6], c, c.mT),
        lambda q, k: (torch.einsum("bhtd,bhsd->bhts", q, k), torch.einsum("bhtd,bhtd->bt", q, k)),
        lambda x, a: torch.tensordot(x, a, 1),
        lambda c, x, b: F.conv1d(c, x[:, None, :4], b[:6], padding=3, groups=6),
        lambda q, k: F.conv2d(q, k[0, :, :, :3].reshape(4, 2, 3, 3), None, (2, 3), (1, 0), (1, 2), groups=2),
    ],
    "layers": [
        lambda x: (x.softmax(-1), x.softmax(0), x.softmax(-1, dtype=torch.float32), F.softmin(x, -1)),
        lambda x: (x.log_softmax(-1), x.log_softmax(0)),
        lambda x, w, c: (F.rms_norm(x, [40], w, 1e-5), F.rms_norm(x * 0.001, [40]), F.rms_norm(c, [6, 40], x)),
        lambda x, w, b, c: (F.layer_norm(x, [40], w, b), F.layer_norm(c, [6, 40], eps=0.1)),
        lambda c, w, b: (F.group_norm(c, 3, w[:6], b[:6]), F.batch_norm(c, b[:6], w[:6].abs(), w[6:12], b[6:12])),
    ],
    "attention": [
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v),
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3),
        lambda q, k, v: F.scaled_dot_product_attention(q[:, :, :3], k, v, is_causal=True),
        lambda q, k, v: F.scaled_dot_product_attention(q, k[:, :, :3], v[:, :, :3], is_causal=True),
        lambda q, k, v: F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], enable_gqa=True),
        lambda q, k, v, m: F.scaled_dot_product_attention(q, k, v, m[:, :6].tril()),
        lambda q, k, v, y: F.scaled_dot_product_attention(q, k, v, y[:, :6]),
        lambda q, k, v: F.scaled_dot_product_attention(q[0], k[0], v[0, ..., :5]),
    ],
    "losses": [
        lambda x, y: (F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y, reduction="none")),
        lambda x, y: (
            F.smooth_l1_loss(x, y, reduction="none", beta=0.3),
            F.huber_loss(x, y, reduction="sum", delta=2.3),
        ),
        lambda x, j: (F.cross_entropy(x, j), F.cross_entropy(x, j, reduction="none"), F.nll_loss(x[0], j[0])),
        lambda a, n, w: (F.cross_entropy(a, n[0] % 40, w.abs()), F.nll_loss(a.abs(), n[0] % 5, None, ignore_index=3)),
        lambda c, n, w: (F.cross_entropy(c, n[:2] % 6), F.nll_loss(c.abs(), n[:2] % 6, w[:6].abs(), ignore_index=3)),
        lambda q, n: F.cross_entropy(q, n[:, :32].reshape(2, 6, 16) % 4, reduction="none"),
        lambda x, j: F.cross_entropy(x, j.where(j > 20, -100), label_smoothing=0.1),
        lambda x, y: F.binary_cross_entropy_with_logits(x.float(), y.float().sigmoid()),
        lambda x, y: F.kl_div(x.float().log_softmax(-1), y.float().softmax(-1), reduction="batchmean"),
    ],
    "layout": [
        lambda x, c: (x.T, c.permute(2, 0, 1), c.transpose(0, 1).reshape(3, -1), c.flatten(1), x[None, :, None]),
        lambda x, c: (x[1], x[-1, 3:], x[:, -7:-2], c[..., 1::3], x[:, :100], x.flip(0, 1), x.roll(3, 1), x[2, 3]),
        lambda x, y: (torch.cat([x, y.float()]), torch.cat([x[:, 40:], y], -1), torch.stack([x, y], 1)),
        lambda x: (*x.chunk(3, -1), *x.split([1, 5]), *x[:2].unbind()),
        lambda x, w: (w.expand(2, 3, 40), x.repeat(2, 1, 3), x.repeat_interleave(3, 0), x.repeat_interleave(2)),
        lambda x: (x.tril(), x.triu(2), F.pad(x, (1, 2, 0, 1), value=0.1), F.pad(x, (-3, 2)), x.diagonal(1)),
        lambda x: (torch.ones_like(x), torch.full((2, 3), 0.1), torch.eye(3), torch.tensor([1.5, 2]) * x[0, :2]),
        lambda x: (torch.arange(3, 900, 7), torch.arange(0, 900, 7, dtype=x.dtype), torch.linspace(0, 1, 9)),
    ],
    "indices": [
        lambda x, i, j: (F.embedding(i, x), x.index_select(1, j), x[i], x[:, j - 40], x[i, j[:5] - 40]),
        lambda q, i: (q[:, i % 4, :, i], q[:, :, i, i[:, None]]),
        lambda x, j: (x.gather(1, j[:, None]), x.gather(0, j[None] % 6), F.one_hot(j, 40)),
        lambda x, y, j: (x.scatter(1, j[:, None], y), x.scatter(1, j[:, None], 0.1), x.index_fill(1, j, 2)),
        lambda x: (*x.topk(3), *x.round().topk(9), *x.topk(2, 0, largest=False), *x.round().sort(stable=True)),
        lambda x: (*x.round().max(-1), *x.min(0, keepdim=True), x.round().argmax(), x.argmin(-1), x.argsort()),
        lambda x, m: (*x.masked_fill(m, -math.inf).sort(descending=True), x.relu().topk(30).indices),
    ],
    "mutation": [in_place, interleaved, through_a_view, through_indices, with_out, autocast],
}
