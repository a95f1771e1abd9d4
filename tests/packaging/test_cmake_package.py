import os

import pytest
from installed import ROOT, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the installation, so that nothing may depend on where that was."""
    folder = tmp_path_factory.mktemp("cmake")
    run("cmake", "--install", os.environ.get("TPCHECK_BUILD", ROOT / "build"), "--prefix", folder / "first")
    return (folder / "first").rename(folder / "a prefix")


def test_a_separate_project_links_the_library_and_checks_a_program(prefix, tmp_path):
    run("cmake", "-S", ROOT / "tests/packaging/project", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    log = run("ctest", "--test-dir", tmp_path, "--verbose")
    assert "0 tests failed out of 2" in log and f"{prefix}/bin/tpcheck" in log.replace("\\ ", " ")


def test_the_library_exports_nothing_of_its_insides(prefix):
    (library,) = prefix.glob("lib*/**/libtpcheck.so")
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library).splitlines()
    assert any(symbol.startswith("tpcheck::api::check") for symbol in symbols)
    assert [symbol for symbol in symbols if "tpcheck::api::" not in symbol and "std::" not in symbol] == []


def test_one_error_names_every_missing_library(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "TBB", "Catch2")]
    log = run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *hidden, exits=1)
    assert log.count("CMake Error") == 1 and "apt-get install libfmt-dev libtbb-dev\n" in log
