from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture(scope="session")
def corpus():
    return Path(__file__).resolve().parents[2] / "corpus"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Failing cases are saved below the current folder."""
    monkeypatch.chdir(tmp_path)
