import os
import re

import numpy as np
import pytest
import torch
from samples import normal, truncated
from torch.nn import functional

import tpcheck

RMSNORM = "rmsnorm(x, eps=1e-5) * w"


def normed(x):
    return functional.rms_norm(x.float(), x.shape[-1:], eps=1e-5)


def failure(*arguments, **tensors):
    with pytest.raises(tpcheck.FailedError) as caught:
        tpcheck.assert_close(*arguments, **tensors)
    (finding,) = caught.value.report.findings
    assert isinstance(caught.value, AssertionError)
    assert finding.message in str(caught.value)
    return finding


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_a_right_result_passes_and_a_wrong_eps_fails(dtype):
    x, w = normal(7, 333, dtype=dtype) / 16, normal(333, dtype=dtype)
    y = (normed(x) * w.float()).to(dtype)
    assert tpcheck.assert_close(y, RMSNORM, x=x, w=w).coverage[0].values == y.numel()
    assert failure(y, "rmsnorm(x, eps=1e-6) * w", x=x, w=w).kind == "outside-plan"
    assert os.listdir() == []


def test_one_wrong_step_is_found_and_measured():
    x = torch.tensor([1.0, 2, 3]).bfloat16()
    y = x * 2
    y[1] += 2**-5
    finding = failure(y, "x * 2", x=x)
    assert finding.details.element == "y[1]"
    assert (finding.details.computed, finding.details.allowed) == ("4.03125", "4")
    assert finding.details["off by"].startswith("0.0312")


def summed_in_bf16(x):
    total = torch.zeros_like(x[:, 0])
    for column in x.T:
        total += column
    return total


def as_tf32(x):
    return (x.view(torch.int32) & -8192).view(torch.float32)


@pytest.mark.parametrize("rows", [16, 700])
@pytest.mark.parametrize(
    ("expression", "kernel", "declarations"),
    [
        (RMSNORM, lambda x, w: normed(x).bfloat16() * w, ["bf16(rmsnorm(x, eps=1e-5))"]),
        (RMSNORM, lambda x, w: truncated(normed(x) * w), ["y : bf16(rz)"]),
        ("n = silu(x)\nn * w", lambda x, w: functional.silu(x) * w, ["n : bf16"]),
        ("x * w + x * x", lambda x, w: x * w + x * x, ["bf16(x * w)", "bf16(x * x)"]),
        ("sum(x * w)", lambda x, w: (x * w).sum(-1), ["bf16(x * w)"]),
        ("sum(x)", lambda x, w: summed_in_bf16(x), ["partials = bf16", "acc = bf16"]),
        ("softmax(x * w)", lambda x, w: (x * w).softmax(-1), ["bf16(x * w)"]),
        ("x + 0.1", lambda x, w: x + torch.tensor(0.1).bfloat16(), ["bf16(0.1)"]),
        ("gelu(x)", lambda x, w: functional.silu(x), []),
    ],
)
def test_a_failure_names_the_declarations_that_explain_it(rows, expression, kernel, declarations):
    x, w = normal(rows, 200), normal(200)
    cause = failure(kernel(x, w), expression, x=x, w=w).details.cause
    assert sorted(re.findall("`(.*?)`", cause)) == sorted(declarations), cause


def test_tf32_is_named_in_a_product():
    a, b = normal(40, 96, dtype=torch.float32), normal(96, 24, dtype=torch.float32)
    y = as_tf32(a) @ as_tf32(b)
    assert re.findall("`(.*?)`", failure(y, "matmul(a, b)", a=a, b=b).details.cause) == ["tf32(a, rz)", "tf32(b, rz)"]
    tpcheck.assert_close(y, "matmul(tf32(a, rz), tf32(b, rz))", a=a, b=b)


@pytest.mark.parametrize(
    "expression",
    [
        "bf16(rmsnorm(x, eps=eps)) * w",
        "\n  n : bf16 = rmsnorm(x, eps=1e-5)  # rounded\n\n  n * w\n  ",
        "n : bf16 = rmsnorm(x,\n eps=1e-5)\r\ny = n * w\r\nmath fast",
        "y : bf16 = rmsnorm(x, eps=1e-5)\nout : bf16 = y * w",
        "y : bf16 = rmsnorm(x, eps=1e-5)\ny * w",
        "output z : bf16 = bf16(rmsnorm(x, eps=1e-5)) * w\nmeasure error(z) <= 10",
        "function norm(x) {\n return bf16(rmsnorm(x, eps=1e-5))\n}\nnorm(x) * w",
    ],
)
def test_the_last_line_is_the_result(expression):
    x, w = normal(4, 64), normal(64)
    y = normed(x).bfloat16() * w
    tpcheck.assert_close(y, expression, x=x, w=w, eps=1e-5)
    failure(y * 1.02, expression, x=x, w=w, eps=1e-5)


@pytest.mark.parametrize(
    "expression", ["x + 1, x > 0", "(x + 1, x > 0)", "a, b = x + 1, x > 0", "a : bf16, b = x + 1, x > 0"]
)
def test_several_results_are_each_judged(expression):
    x = normal(9)
    tpcheck.assert_close((x + 1, x > 0), expression, x=x)
    assert failure((x + 1, x < 0), expression, x=x).tensor in ("y1", "b")
    with pytest.raises(tpcheck.InputError, match="has 2 results, and 1 was passed"):
        tpcheck.assert_close(x + 1, expression, x=x)


def test_a_numpy_scalar_is_one_of_several_results():
    x = np.ones(3, np.float32)
    tpcheck.assert_close((x, x.sum()), "x, sum(x)", x=x)
    assert failure([x, x.sum() + 1], "x, sum(x)", x=x).tensor == "y1"


def test_tensors_may_have_the_names_of_statements_and_parameters():
    x = normal(5, dtype=torch.float32)
    names = dict.fromkeys(["input", "output", "target", "y", "actual", "expression"], x)
    tpcheck.assert_close(x * 4, "output + input + y + actual", **names)
    tpcheck.assert_close(x * x, "target * expression", **names)


def test_numbers_keep_their_kind():
    x = torch.arange(6, dtype=torch.int32)
    tpcheck.assert_close(x.reshape(2, 3) // 2, "reshape(x, [rows, -1]) // n", x=x, rows=np.int64(2), n=2)
    tpcheck.assert_close(x * -0.5, "x * scale", x=x, scale=np.float32(-0.5))
    tpcheck.assert_close(x.sum(0, keepdim=True), "sum(x, keepdims=keep)", x=x, keep=True)
    with pytest.raises(tpcheck.InputError, match="integers"):
        tpcheck.assert_close(x, "x // n", x=x, n=1.0)


def test_masks_and_undefined_inputs():
    x = normal(8, 8, dtype=torch.float32) + torch.full((8, 8), -torch.inf).triu(1)
    x[5, 0] = torch.nan
    y = x.softmax(-1)
    tpcheck.assert_close(y, "softmax(x)", x=x)
    y[2, 7] = torch.nan
    assert failure(y, "softmax(x)", x=x).kind == "non-finite"


def test_blocks_are_declared_in_the_expression():
    codes = np.arange(-32, 32, dtype=np.int8).reshape(2, 32)
    blocks = np.hstack([np.float16([[0.5], [0.25]]).view(np.uint8), codes.view(np.uint8)])
    x = np.ones(32, np.float32)
    tpcheck.assert_close(np.float32([-264, 124]), "input w : q8_0[2, 32]\nmatmul(w, x)", w=blocks, x=x)
    failure(np.float32([-264, 125]), "input w : q8_0[2, 32]\nmatmul(w, x)", w=blocks, x=x)


def test_a_tolerance_that_tests_nothing_is_no_pass():
    x = normal(4, 100_000, dtype=torch.float32)
    with pytest.raises(tpcheck.UndecidedError, match="nothing was checked(.|\n)*order = pairwise"):
        tpcheck.assert_close(x.sum(-1), "sum(x)", x=x)
    tpcheck.assert_close(x.double().sum(-1).float(), "sum(x, order = pairwise)", x=x)
    with pytest.raises(AssertionError, match="nothing was checked"):
        tpcheck.assert_close(torch.ones(3), "x", x=torch.full((3,), torch.nan))
    with pytest.warns(tpcheck.LooseWarning, match="only 1 of 3 values"):
        tpcheck.assert_close(torch.ones(3), "sqrt(x)", x=torch.tensor([1.0, -1, -2]))


def test_a_measure_is_held_to_these_tensors():
    x = normal(100)
    assert failure(x * x, "y = x * x\nmeasure error(y) <= 1e-5", x=x).kind == "refuted"


@pytest.mark.parametrize(
    ("expression", "tensors", "cause"),
    [
        ("x", {"x": np.ones(3)}, r"has the shape \[2\], and the program's is \[3\]"),
        ("x + w", {"x": np.ones(2), "w": np.ones(3)}, r"\[2\].*\[3\]"),
        ("x + w", {"x": np.ones(2)}, "`w` is not defined"),
        ("\n\nfft(x)", {"x": np.ones(2)}, ":3: error: `fft` is not an operation"),
        ("x", {"x": np.ones((0, 2))}, "nothing to check"),
        ("param x : f64[2] = 1\nx", {"x": np.zeros(2)}, "would be ignored"),
        ("# x", {"x": np.ones(2)}, "must end in its result"),
        ("x", {"x": np.ones(2), "a\nallow outside-plan": 1}, "is no name"),
        ("allow outside-plan\nx", {"x": np.ones(2)}, "would check nothing"),
        ("y = x\nprove finite(y)", {"x": np.ones(2)}, "one case proves nothing"),
        ("x * s", {"x": np.ones(2), "s": float("nan")}, "`s` is NaN"),
    ],
)
def test_bad_input_is_no_assertion_error(expression, tensors, cause):
    with pytest.raises(tpcheck.InputError, match=cause):
        tpcheck.assert_close(np.ones(2), expression, **tensors)


def test_the_habits_of_other_asserts_are_refused():
    x = np.ones(2)
    with pytest.raises(TypeError, match="derives the tolerance"):
        tpcheck.assert_close(x, "x", x=x, rtol=1e-2)
    with pytest.raises(TypeError, match="an expression or a function"):
        tpcheck.assert_close(x, x)
