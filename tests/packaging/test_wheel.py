"""The wheel that scripts/build-wheel left in dist/."""

import importlib.util
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from installed import PLAIN, ROOT, Environment, assert_checks_and_audits, run

RUNTIMES = {"libc", "libm", "libstdc++", "libgcc_s", "libpthread", "libdl"}


@pytest.fixture(scope="module")
def wheel():
    (path,) = ROOT.glob("dist/tpcheck-*.whl")
    return path


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    made = Environment(tmp_path_factory.mktemp("wheel") / "an environment")
    made.install(wheel)
    return made


def binaries(environment):
    return [environment.packages / "tpcheck/bin/tpcheck", *environment.packages.glob("tpcheck/_core.*.so")]


def test_it_checks_a_program_and_audits_a_checkpoint(environment, tmp_path):
    assert_checks_and_audits(environment, tmp_path)


def test_it_loads_only_its_own_libraries_and_the_runtimes(environment):
    for binary in binaries(environment):
        loaded = dict(re.findall(r"(\S+)\.so\S* => (.+) \(", run("ldd", binary)))
        outside = {name for name, path in loaded.items() if not Path(path).is_relative_to(environment.packages)}
        assert "libc" in outside and outside <= RUNTIMES


def test_it_is_stripped_and_has_no_path_of_the_build(environment):
    for binary in binaries(environment):
        assert ".symtab" not in run("readelf", "--sections", binary)
        assert bytes(ROOT / ".tools") not in binary.read_bytes()


def test_it_has_the_licence_of_each_library(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    licences = " ".join(name for name in names if ".dist-info/licenses/" in name)
    bundled = set(re.findall(r"tpcheck\.libs/lib(z3|[a-z]+)", " ".join(names)))
    for library in bundled | {"chart.js", "nanobind", "LGPL-3"}:
        assert library in licences
    assert "z3" in bundled and "tpcheck/py.typed" in names


def test_the_command_starts_no_python(environment, wheel, tmp_path):
    version = wheel.name.split("-")[1]
    (tmp_path / "link").symlink_to(environment.command)
    assert run(tmp_path / "link", "--version", env={"PYTHONHOME": "/none"}) == f"tpcheck {version}\n"
    shutil.copy(environment.command, tmp_path / "astray")
    assert "python3 -m tpcheck" in run(tmp_path / "astray", "--version", exits=2)


def assert_both_fronts_pass(environment, program, folder):
    env = PLAIN | {"TPCHECK_CACHE": str(folder / "cache")}
    run(environment.command, "check", program, cwd=folder, env=env)
    script = f"import tpcheck; print(tpcheck.check({str(program)!r}).verdict)"
    assert run(environment.python, "-c", script, cwd=folder, env=env) == "pass\n"


def test_it_takes_nvcc_from_its_environment(environment, wheel, tmp_path):
    program = ROOT / "corpus/ops/softmax.tp"
    assert "tpcheck[cuda]" in run(environment.command, "check", program, cwd=tmp_path, env={}, exits=3)
    environment.install(f"{wheel}[cuda]", "cuda-toolkit==13.0.2")
    assert_both_fronts_pass(environment, program, tmp_path)
    # The fault lies in a function of cuda_fp16.hpp, and is reported where the user calls that.
    log = run(environment.command, "check", ROOT / "corpus/bugs/faulty/14_f16_square.tp", cwd=tmp_path, exits=1)
    assert "14_f16_square.cu:8: outside-plan" in log


def test_it_takes_triton_from_its_environment(environment, tmp_path):
    # The one that PyTorch brought.
    for folder in Path(importlib.util.find_spec("triton").origin).parents[1].glob("triton*"):
        (environment.packages / folder.name).symlink_to(folder)
    assert_both_fronts_pass(environment, ROOT / "corpus/triton/add.tp", tmp_path)
