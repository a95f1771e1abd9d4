"""`assert_close` with a PyTorch function: eager PyTorch passes against itself, and a fault does not."""

import math
import re

import ml_dtypes
import pytest
import torch
from samples import normal, truncated
from torch.nn import functional as F
from torch_functions import FAMILIES, tensors, together

import tpcheck
from tpcheck.torch_export import translate

pytestmark = pytest.mark.filterwarnings("error::tpcheck.LooseWarning")


def lines_of(function, **given):
    return [line.partition("  #")[0] for line in translate(function, given, {})[0].splitlines()]


@pytest.mark.parametrize(
    ("family", "dtype"),
    [(family, torch.bfloat16) for family in FAMILIES]
    + [(family, torch.float32) for family in ("functions", "reductions", "products", "layers")]
    + [(family, torch.float16) for family in ("functions", "layers", "attention")],
)
def test_eager_pytorch_passes_against_itself(family, dtype):
    function, given = together(FAMILIES[family]), tensors(dtype)
    coverage = tpcheck.assert_close(function(**given), function, **given).coverage[0]
    assert coverage["sharp"] >= 0.99 * coverage["values"]


class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(normal(64))

    def forward(self, x, eps=1e-5):
        h = x.float()
        variance = h.pow(2).mean(-1, keepdim=True)
        h = h * torch.rsqrt(variance + eps)
        return self.weight * h.to(x.dtype)


def test_the_lines_follow_the_users_names_and_casts():
    module = Norm()
    text, captured = translate(module, {"x": normal(4, 64)}, {"eps": 0.25})
    first = Norm.forward.__code__.co_firstlineno
    assert text.splitlines() == [
        f"variance = mean(x ^ 2.0, axis = -1, keepdims = true)  # test_torch_export.py:{first + 2}",
        f"h = x * rsqrt(variance + 0.25)  # test_torch_export.py:{first + 3}",
        f"to_1 : bf16 = h  # test_torch_export.py:{first + 4}",
        f"mul_1 : bf16 = weight * to_1  # test_torch_export.py:{first + 4}",
        "mul_1",
    ]
    assert list(captured) == ["weight"] and torch.equal(captured["weight"], module.weight)


def test_whole_operations_become_named_ones():
    x, q = normal(4, 64, dtype=torch.float32), normal(2, 4, 8)
    assert lines_of(lambda x: F.rms_norm(x, [64], eps=0.5), x=x)[0].endswith("= rmsnorm(x, eps = 0.5)")
    assert lines_of(F.silu, x=x)[0].endswith("= silu(x)")
    causal = lines_of(lambda q: F.scaled_dot_product_attention(q, q, q, is_causal=True), q=q)
    assert causal[0].endswith(": bf16 = attention(q, q, q, causal = true, probs = bf16)")


def attention(q, k, **options):
    return F.scaled_dot_product_attention(q[:, :4], k, k, **options)


FAULTS = {
    "a truncating cast": (lambda x: (x.float() * 0.3).bfloat16(), lambda x: truncated(x.float() * 0.3)),
    "a number in 16 bits": (lambda x: x * 0.3, lambda x: x * torch.tensor(0.3).bfloat16()),
    "another eps": (Norm(), lambda x: Norm()(x, eps=1e-2)),
    "squares in 16 bits": (
        lambda x: F.rms_norm(x, [64], eps=1e-5),
        lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5),
    ),
    "the other gelu": (lambda x: F.gelu(x.float()), lambda x: F.gelu(x.float(), approximate="tanh")),
    "truncated probabilities": (lambda x: x.softmax(-1), lambda x: truncated(x.float().softmax(-1))),
    "a biased variance": (lambda x: x.var(-1), lambda x: x.var(-1, correction=0)),
    "a lost term": (lambda x: x @ x.T, lambda x: x[:, 1:] @ x[:, 1:].T),
    "the other causal alignment": (
        lambda x: attention(x[None], x[None], is_causal=True),
        lambda x: attention(x[None], x[None], attn_mask=torch.ones(4, 8).tril(4).bool()),
    ),
    "rounding for truncation": (lambda x: (x * 9).int(), lambda x: (x * 9).round().int()),
    "the last of equal maxima": (lambda x: x.sign().argmax(-1), lambda x: 63 - x.sign().flip(-1).argmax(-1)),
    "an index twice": (lambda x: x.sign().topk(2).indices, lambda x: x.sign().topk(1).indices.repeat(1, 2)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found(name):
    reference, faulty = FAULTS[name]
    x = normal(8, 64)
    with pytest.raises(tpcheck.FailedError, match="outside-plan"):
        tpcheck.assert_close(faulty(x), reference, x=x)


def integers():
    return {
        "u": torch.tensor([0, 100, 200, 255], dtype=torch.uint8),
        "b": torch.tensor([-128, 5, 127, -1], dtype=torch.int8),
        "h": torch.tensor([-32768, 300, 32767, -7], dtype=torch.int16),
        "p": torch.tensor([-(2**31), 70000, 2**31 - 1, 3], dtype=torch.int32),
        "k": torch.tensor([30, -1, 0, 52]),
        "c": torch.tensor([2**30 + 2, 2**30 + 1, 2**30]),
    }


INTEGER_FUNCTIONS = [
    lambda p, u, k: (p.long() * 65536, u.long() << 24, p * k[:1], torch.cat([p, k]) * 65536, p.long().fmod(7) << 30),
    lambda u, k: (torch.full_like(k, 70000) * 65536, torch.where(u > 0, 7, 1) << 30, k.sign() << 31, k.argmax() << 31),
    lambda u: (((u & 15) - 8).float(), ((u << 4).to(torch.int8) >> 4).float(), (u << 30).float(), (u**5).float()),
    lambda b, h, p: ((b + b).float(), (b // -1).float(), (h * h).float(), (p * 65536).long(), (p + 1).long()),
    lambda b, h, p, u: (b.abs().float(), (-b).float(), h.abs().float(), (-p).long(), p.abs().long(), (-u).float()),
    lambda b, p, c: (b.sum(dtype=b.dtype), b.cumsum(0, dtype=b.dtype).long(), (c * 4).int().long(), p.fmod(-7), ~b),
    lambda c, p, b: (c.argsort(), c.int().topk(2).indices, *p.sort(), *b.min(0), (c * 1024).topk(2, largest=False)[0]),
    lambda p, h, b: (
        p * 1103515245 + 12345,
        p * p,
        p.add(p, alpha=-(2**31) + 1),
        p.addcmul(p, p, value=70001),
        p**7,
        h**5,
    ),
    lambda k, u: (2**k, (2 ** k.int()).long(), 2 ** (u % 9), torch.arange(0.0, 2.0**33, 2**31, dtype=torch.int64)),
]


def test_integers_have_one_allowed_value():
    function, given = together(INTEGER_FUNCTIONS), integers()
    coverage = tpcheck.assert_close(function(**given), function, **given).coverage[0]
    assert coverage["pinned"] == coverage["values"]


def test_equal_integers_may_rank_in_any_order():
    tpcheck.assert_close(torch.tensor([2, 1, 0]), torch.argsort, x=torch.tensor([2**30 + 1, 2**30 + 1, 2**30]))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("nan_to_num", lambda x, n: (x / n).nan_to_num()),
        ("nan_to_num", lambda x, n: x.masked_fill(n == 0, -math.inf).softmax(-1).nan_to_num(0.0)),
        ("isnan", lambda x, n: torch.where((x / n).isnan(), 1, x)),
        ("gt", lambda x, n: torch.where(x / n > 0, x, 1)),
        ("bool", lambda x, n: (x / n).bool()),
        ("any", lambda x, n: (x / n)[:, :1].any(-1)),
        ("sign", lambda x, n: (x / n).sign()),
        ("argmax", lambda x, n: (x / n).argmax(-1)),
        ("logical_and", lambda x, n: torch.logical_and(x / n, x + 1)),
        ("xlogy", lambda x, n: torch.xlogy(x / n, x + 2)),
    ],
)
def test_a_comparison_with_nan_is_undecided(name, function):
    x, n = torch.arange(12.0).view(4, 3), torch.arange(4.0)[:, None]
    lines, _ = translate(function, {"x": x, "n": n}, {})
    tpcheck.assert_close(function(x, n + 1), lines, x=x, n=n + 1)
    with pytest.raises(tpcheck.UndecidedError, match=f"test_torch_export.py:.*{name}.* may meet a NaN"):
        tpcheck.assert_close(function(x, n), lines, x=x, n=n)


def test_a_nan_that_no_comparison_reads_is_no_obstacle():
    x, n = torch.arange(12.0).view(4, 3), torch.arange(4.0)[:, None]
    tpcheck.assert_close(x.abs() / n, lambda x, n: torch.where(x > 0, x, -x) / n, x=x, n=n)
    with pytest.raises(tpcheck.UndecidedError, match="may meet a NaN"):
        tpcheck.assert_close(x / x, torch.nan_to_num, x=x / x)


def test_xlogy_of_zero_is_zero_but_for_a_nan():
    x, y = torch.tensor([0.0, 0, 0, 0, 0, 3]), torch.tensor([0, -1, math.inf, -math.inf, math.nan, 2])
    coverage = tpcheck.assert_close(torch.xlogy(x, y), lambda x, y: x.xlogy(y), x=x, y=y).coverage[0]
    assert coverage["pinned"] == 4


def test_a_kernel_may_be_more_precise_than_eager_pytorch():
    x, module = normal(8, 64), Norm()
    fused = (F.rms_norm(x.double(), [64], eps=1e-5) * module.weight).bfloat16()
    assert not torch.equal(fused, module(x))
    tpcheck.assert_close(fused, module, x=x)


def test_the_sums_of_pytorchs_threads_may_be_rounded(monkeypatch):
    x = torch.zeros(65536, dtype=torch.bfloat16)
    x[[0, 1, -1]] = torch.tensor([256, 1, 1], dtype=x.dtype)
    by_halves = x.view(2, -1).float().sum(1).bfloat16().sum()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    tpcheck.assert_close(by_halves, torch.sum, x=x)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    with pytest.raises(tpcheck.FailedError):
        tpcheck.assert_close(by_halves, torch.sum, x=x)


def test_the_losses_of_a_sequence_may_be_added_in_their_own_type():
    x, target = -normal(3, 5, 111).abs(), torch.arange(333).view(3, 111) % 5
    y = F.nll_loss(x, target, reduction="sum")
    assert y != F.nll_loss(x.float(), target, reduction="sum").bfloat16()
    tpcheck.assert_close(y, F.nll_loss, input=x, target=target, reduction="sum")


def test_names_do_not_collide():
    captured = normal(3)

    def function(mul_1, constant_0, y):
        inf = mul_1 * constant_0 * captured
        mul_1 = inf + 1
        return y - mul_1

    given = {"mul_1": normal(2, 3), "constant_0": normal(1, 3), "y": normal(4, 1, 3)}
    tpcheck.assert_close(function(**given), function, **given)


def test_each_call_sees_the_present_state():
    x, module = normal(2, 64), torch.nn.Sequential(torch.nn.Linear(64, 5), torch.nn.LeakyReLU(0.5)).bfloat16()
    tpcheck.assert_close(module(x), module, x=x)
    module[1].negative_slope = 0.25
    module[0].weight.data.neg_()
    tpcheck.assert_close(module(x), module.forward, x=x)


@pytest.mark.filterwarnings("error")
def test_a_function_may_close_over_a_module():
    x, module = normal(2, 64), Norm()
    tpcheck.assert_close(module(x) + 1, lambda x: module(x) + 1, x=x)


def test_the_tensors_may_be_numpys():
    x = normal(4, 64)
    y, array = (one.float().numpy().astype(ml_dtypes.bfloat16)[::-1] for one in (Norm()(x).detach(), x))
    tpcheck.assert_close(y, Norm(), x=array)


def test_an_argument_that_is_changed_in_place_is_left_alone():
    x = normal(8)
    tpcheck.assert_close(x * 3, lambda x: x.mul_(3), x=x)
    assert torch.equal(x, normal(8))


def test_autocast_around_the_call_declares_its_casts():
    x = normal(8, 64, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        y = x @ x.T
        tpcheck.assert_close(y, lambda x: x @ x.T, x=x)
    with pytest.raises(tpcheck.FailedError):
        tpcheck.assert_close(y, lambda x: x @ x.T, x=x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.erfinv() + 1, "`erfinv` is not supported: tpcheck has no operation for aten.erfinv"),
        (lambda x: torch.fft.rfft(x).abs(), "`fft_rfft` is not supported: tpcheck has no type for torch.complex64"),
        (lambda x: F.dropout(x, 0.5), "`dropout` is not supported"),
        (lambda x: x.view(torch.int32), "aten.view.dtype"),
        (lambda x: x[x > 0].sum(), "depends on a tensor's values"),
        (lambda x: x / x.max().item(), "`item` is not supported"),
        (lambda x: x if x.sum() > 0 else -x, "depends on a tensor's values"),
        (lambda x: x[:0].sum(), "no empty tensors"),
        (lambda x: F.interpolate(x[None, None], scale_factor=1.5, mode="linear"), "`interpolate` is not supported"),
        (lambda x: F.interpolate(x.view(1, 1, 2, 4), 5, mode="bicubic"), "aten.upsample_bicubic2d"),
        (lambda x: torch.arange(0.5, 4.4, 0.5, dtype=torch.int64), "whole ends and a whole step"),
        (lambda x: x[0].scatter(0, x[1].long() * 0, 1.5), "must each have an axis"),
        (lambda x: 3 ** x.long(), "exponent must be a number"),
    ],
)
def test_what_is_lacking_is_named_with_its_line(function, message):
    place = f"test_torch_export.py:{function.__code__.co_firstlineno}: "
    with pytest.raises(tpcheck.UnsupportedError, match=f"{re.escape(place)}.*{re.escape(message)}"):
        translate(function, {"x": normal(8, dtype=torch.float32)}, {})


def test_a_function_must_return_tensors_and_its_own_errors_come_through():
    x = normal(8)
    with pytest.raises(tpcheck.InputError, match="returns NoneType"):
        tpcheck.assert_close(x, lambda x: None, x=x)
    with pytest.raises(ZeroDivisionError):
        tpcheck.assert_close(x, lambda x: x * (1 // 0), x=x)
