"""What the tests of each kind of installation share."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# A machine with a C++ compiler, and with no CUDA toolkit or Python environment in sight.
PLAIN = {name: value for name, value in os.environ.items() if name not in ("CUDA_HOME", "TPCHECK_PYTHON")}
PLAIN["PATH"] = "/usr/bin:/bin"


def run(*words, exits=0, env=PLAIN, **options):
    done = subprocess.run(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == exits, done.stdout
    return done.stdout


class Environment:
    """A new virtual environment, which is never activated."""

    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "bin/python"
        self.command = folder / "bin/tpcheck"
        run(sys.executable, "-m", "venv", folder)
        (self.packages,) = folder.glob("lib/python*/site-packages")

    def install(self, *words):
        return run(self.python, "-m", "pip", "install", "--no-compile", *words)


def assert_checks_and_audits(environment, folder):
    shutil.copy(Path(__file__).parent / "project/product.tp", folder)
    (folder / "false.tp").write_text((folder / "product.tp").read_text() + "prove exact(y)\n")
    runpy.run_path(str(ROOT / "tests/python/tiny_gpt2.py"))["write_gpt2"](folder / "model")
    for command in ([environment.command], [environment.python, "-m", "tpcheck"]):
        assert "proved" in run(*command, "check", "product.tp", cwd=folder)
        assert "refuted" in run(*command, "check", "false.tp", cwd=folder, exits=1)
    assert "KL divergence" in run(environment.command, "audit", "model", "--html", "audit.html", cwd=folder)
    assert "Chart.js" in (folder / "audit.html").read_text()

    script = """
import numpy, tpcheck
x = numpy.arange(1, 9, dtype=numpy.float32)
tpcheck.assert_close(x / 3, "x / 3", x=x)
print(tpcheck.check("product.tp").verdict, tpcheck.check("false.tp").verdict, tpcheck.audit("model").verdict)
"""
    assert run(environment.python, "-c", script, cwd=folder) == "pass fail pass\n"
