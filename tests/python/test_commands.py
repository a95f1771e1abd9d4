import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import tpcheck

SUM = "dim N in 1..64\ninput x : bf16[N] in [-1, 1]\noutput y : bf16 = sum(x)\n"


def test_a_report_has_the_fields_of_the_json():
    Path("-sum é.tp").write_text(SUM + "prove finite(y)\nprove error(y) <= 1e-6\n")
    report = tpcheck.check("-sum é.tp", target=["sm_80", "rdu"], dims={"N": 9}, seed=3, out="cases", json="report.json")
    assert report.verdict == "fail" and not report
    assert [(claim.line, claim.target, claim.status) for claim in report.claims][:2] == [
        (4, "sm_80", "proved"),
        (5, "sm_80", "refuted"),
    ]
    assert all(bound.range == [-9, 9] and bound.found_error <= bound["proved_error"] for bound in report.bounds)
    finding = report.findings[0]
    assert (finding.kind, finding.source.line, Path(finding.case).parent.name) == ("refuted", 5, "cases")
    assert json.loads(Path("report.json").read_text()) == report.data
    assert "refuted prove error(y) <= 1e-6" in str(report)
    with pytest.raises(AssertionError, match="refuted") as caught:
        report.raise_for_verdict()
    assert pickle.loads(pickle.dumps(caught.value)).report.data == report.data


def test_bad_input_raises_and_loses_no_other_program():
    Path("a.tp").write_text(SUM)
    Path("b.tp").write_text(SUM + "prove finit(y)\n")
    with pytest.raises(tpcheck.InputError, match="b.tp:4: error") as caught:
        tpcheck.check(Path("."))
    assert [one.verdict for one in caught.value.report.programs] == ["pass", "error"]


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"time": 1}, TypeError, r"check\(\) has no option `time`"),
        ({"seed": -1}, tpcheck.InputError, "expected a whole number from 0"),
        ({"target": "sm_70"}, tpcheck.InputError, "sm_70"),
        ({"dims": {"M": 1}}, tpcheck.InputError, "no dim `M`"),
        ({"json": "a.tp"}, tpcheck.InputError, "no name for a report"),
        ({"target": "sm_80", "kernel": print}, tpcheck.InputError, "only one of them"),
    ],
)
def test_a_bad_option_is_named(options, kind, cause):
    with pytest.raises(kind, match=cause):
        tpcheck.check(SUM, **options)


@pytest.mark.parametrize(
    ("options", "flag"),
    [({"seed": -1}, "--seed"), ({"dims": {"N": "x"}}, "--dim"), ({"cases": -1}, "--cases"), ({"time": "x"}, "--time")],
)
def test_an_error_names_its_option_once(options, flag):
    with pytest.raises(tpcheck.InputError, match=f"{flag}: expected") as caught:
        tpcheck.fuzz(SUM, **options)
    assert str(caught.value).count(flag) == 1


def test_prove_saves_a_witness_that_run_replays():
    (bound,) = tpcheck.prove(SUM).bounds
    computed, ideal = (tpcheck.run(SUM, bound.witness, target=target)["y"] for target in ("sm_90", "reference"))
    assert (computed.dtype, ideal.dtype) == (ml_dtypes.bfloat16, np.float64)
    assert abs(float(computed) - ideal) == pytest.approx(bound.found_error)
    assert tpcheck.prove(SUM, search=False).bounds[0].witness is None


def test_run_and_compare_take_tensors_or_files():
    inputs = {"x": torch.tensor([0.5, 0.25, 1]).bfloat16()}
    outputs = tpcheck.run(SUM, inputs)
    assert outputs.verdict == "pass" and dict(outputs) == {"y": torch.tensor(1.75).bfloat16()}
    save_file(inputs, "in.safetensors")
    tpcheck.run(SUM, "in.safetensors", "out.safetensors")
    assert load_file("out.safetensors") == outputs.outputs
    assert tpcheck.compare(SUM, inputs, outputs) and tpcheck.compare(SUM, "in.safetensors", Path("out.safetensors"))
    assert tpcheck.compare(SUM, inputs, {"y": outputs["y"] + 1}).findings[0].kind == "outside-plan"
    with pytest.raises(tpcheck.InputError, match=r"`x\[2\]` in `inputs` is 2, outside its range"):
        tpcheck.run(SUM, {"x": inputs["x"] * 2})


def test_a_run_that_faults_has_no_outputs():
    Path("k.cu").write_text('extern "C" __global__ void k(float* y) { y[1] = 0; }')
    result = tpcheck.run('input x : f32\noutput y : f32 = x\nsource "k.cu"\nlaunch k<<<1, 1>>>(y)')
    assert result.verdict == "fail" and "y" not in result
    with pytest.raises(tpcheck.FailedError, match="out-of-bounds"):
        result["y"]


def test_an_audit_of_a_checkpoint():
    save_file({"<b>w": torch.randn(64, 64, generator=torch.Generator().manual_seed(0))}, "model.safetensors")
    report = tpcheck.audit("model.safetensors", html="audit.html", model=False)
    assert report.verdict == "pass" and "<b>w" in json.dumps(report.audit)
    assert Path("audit.html").read_text() == report.to_html()
    assert report._repr_html_().startswith("<iframe sandbox") and report._repr_html_().count("<") == 2


def test_a_notebook_shows_tables_and_keeps_names_as_text():
    Path("<i>.tp").write_text(SUM + "prove error(y) <= 1e-6\n")
    html = tpcheck.check("<i>.tp")._repr_html_()
    assert "<table>" in html and "&lt;i&gt;.tp" in html and "<i>" not in html and "<script" not in html


def test_other_threads_run_and_an_interrupt_ends_a_call():
    """The timer's thread needs the GIL, and nothing else would end this call."""
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        tpcheck.fuzz(SUM, time="10h", json="report.json")
    assert not Path("report.json").exists()
    assert tpcheck.check(SUM)


def test_calls_from_several_threads_agree():
    reports = []
    threads = [
        threading.Thread(target=lambda n=n: reports.append(tpcheck.check(SUM, threads=n).data)) for n in (1, 2, 5)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert reports == [tpcheck.check(SUM).data] * 3


def test_importing_loads_no_other_library_and_numpy_is_the_default_without_torch():
    script = f"""
import sys, tpcheck
assert not {{"numpy", "torch", "ray", "pytest"}} & set(sys.modules)
assert tpcheck.check({SUM!r}, lambda x: x.astype("f4").sum().astype(x.dtype))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(tpcheck.__file__).parents[1])
