import threading

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import tpcheck

DOUBLE = "dim N in 1..40\ninput x : bf16[N] in [-8, 8]\noutput y : bf16 = 2 * x"


def test_a_function_replaces_the_launches(corpus):
    report = tpcheck.fuzz(corpus / "ops/softmax.tp", kernel=lambda x: x.softmax(-1), cases=50)
    assert report.verdict == "pass"
    assert [claim.status for claim in report.claims] == ["proved", "proved"]
    assert report.fuzzing[0].cases == 50 and report.coverage[0].cases > 500


def test_a_fault_is_shrunk_saved_and_replayed(corpus):
    def unshifted(x):
        powers = np.exp(x.astype(np.float32))
        return (powers / powers.sum(-1, keepdims=True)).astype(ml_dtypes.bfloat16)

    program = corpus / "ops/softmax.tp"
    with np.errstate(all="ignore"):
        (finding,) = tpcheck.fuzz(program, kernel=unshifted, cases=0).findings
        assert (finding.kind, finding.target) == ("non-finite", "kernel")
        assert load_file(finding.case)["x"].shape == (1, 1)
        assert tpcheck.check(program, unshifted, case=finding.case).verdict == "fail"
    assert tpcheck.check(program, lambda x: x.softmax(-1), case=finding.case).verdict == "pass"


def test_a_fault_at_one_size_is_found():
    (finding,) = tpcheck.fuzz(DOUBLE, kernel=lambda x, N: x * (3 if N == 33 else 2), cases=0).findings
    assert finding.details.sizes.startswith("N = 33")


@pytest.mark.parametrize("calls_before_end", [3, 4, 500])
def test_one_wrong_call_is_a_finding(calls_before_end):
    calls = []
    wrong = None

    def kernel(x):
        calls.append(None)
        return x + x + (100 if len(calls) == wrong else 0)

    assert tpcheck.fuzz(DOUBLE, kernel=kernel, cases=100)
    wrong = len(calls) - calls_before_end
    calls.clear()
    (finding,) = tpcheck.fuzz(DOUBLE, kernel=kernel, cases=100).findings
    assert "another run on the same inputs was right" in finding.details.cause


def test_it_runs_on_the_callers_thread_with_copies_of_its_own():
    threads = set()
    reused = torch.empty(40, dtype=torch.bfloat16)

    def kernel(x):
        threads.add((threading.get_ident(), torch.is_grad_enabled(), x.data_ptr() % 256))
        return reused[: len(x)].copy_(x.mul_(2))

    with torch.no_grad():
        assert tpcheck.fuzz(DOUBLE, kernel=kernel, cases=200)
    assert threads == {(threading.get_ident(), False, 0)}


@pytest.mark.parametrize(
    ("options", "kind"), [({}, torch.Tensor), ({"arrays": "numpy"}, np.ndarray), ({"device": "cpu"}, torch.Tensor)]
)
def test_the_arrays_can_be_chosen(options, kind):
    seen = set()
    assert tpcheck.check(DOUBLE, lambda **inputs: seen.add(type(inputs["x"])) or inputs["x"] + inputs["x"], **options)
    assert seen == {kind}


def test_params_givens_and_strides_reach_it():
    program = """
        dim R in 2..5
        input x : f32[R, 3] strides [7, 2] offset 1 in [-1, 1]
        input length : i32 in [0, 3]
        given seen : bool = iota(3) < length
        param w : f32[3] = [1, 2, 4]
        output y : f32 = where(seen, x * w, 0)
        output n : i32 = length + 1
    """

    def kernel(x, length, seen, w):
        assert (x.stride(), x.storage_offset()) == ((7, 2), 1)
        return {"n": length + 1, "y": torch.where(seen, x * w, 0)}

    def as_if_packed(x, length, seen, w):
        return torch.where(seen, x.as_strided(x.shape, (3, 1)) * w, 0), length + 1

    assert tpcheck.check(program, kernel)
    assert tpcheck.check(program, as_if_packed).verdict == "fail"


def test_a_state_goes_from_step_to_step():
    program = """
        input x : f32[4] in [-1, 1]
        state h : bf16[4] = zeros
        next h = 0.5 * h + x
        output y : f32 = h
        steps 6
    """
    assert tpcheck.check(program, lambda x, h: ((0.5 * h.float() + x).bfloat16(), h.float()))
    assert tpcheck.check(program, lambda x, h: (x.bfloat16(), h.float())).findings[0].details.step == "2"


def test_a_module_is_a_kernel():
    assert tpcheck.check("input input : f32[9]\noutput y : f32 = max(input, 0)", torch.nn.ReLU())


@pytest.mark.parametrize("kind", [RuntimeError, TypeError, KeyboardInterrupt])
@pytest.mark.parametrize("calls", [0, 400])
def test_its_exception_comes_out_as_it_is(kind, calls):
    count = 0

    def kernel(x):
        nonlocal count
        if (count := count + 1) > calls:
            raise kind("from the kernel")
        return x + x

    with pytest.raises(kind, match="from the kernel") as caught:
        tpcheck.fuzz(DOUBLE, kernel=kernel, time=60)
    assert count <= calls + 2
    assert kind is KeyboardInterrupt or "x : bf16[" in caught.value.__notes__[-1]
    assert tpcheck.check(DOUBLE, lambda x: x + x)


@pytest.mark.parametrize(
    ("kernel", "kind", "cause"),
    [
        (lambda x: x[None], tpcheck.InputError, r"`y` in the kernel's return value has the shape \[1, "),
        (lambda x: x[:0], tpcheck.InputError, r"has the shape \[0\]"),
        (lambda x: None, tpcheck.InputError, "must return y, and it returned 0"),
        (lambda x: (x, x), tpcheck.InputError, "must return y, and it returned 2"),
        (lambda x: {"z": x}, tpcheck.InputError, "has no tensor `y`"),
        (lambda x: x.float() / 3, tpcheck.InputError, "which bf16 does not hold"),
        (lambda x: x.to(torch.complex64), TypeError, "the kernel's `y` has the dtype complex64"),
        (lambda q: q, TypeError, "'q'"),
        ("name", TypeError, "must be callable"),
    ],
)
def test_a_wrong_answer_is_a_clear_exception(kernel, kind, cause):
    with pytest.raises(kind, match=cause):
        tpcheck.fuzz(DOUBLE, kernel=kernel, cases=1)
