"""scikit-build-core, with NVIDIA's wheels as build requirements where the machine has no nvcc."""

import os
import subprocess
import sys
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_editable, build_sdist, build_wheel, get_requires_for_build_sdist

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

Settings = dict[str, str | list[str]] | None

SCRIPTS = Path(__file__).parent
nvcc_wheels = []
if subprocess.run([SCRIPTS / "find-nvcc"], capture_output=True).returncode != 0:
    nvcc_wheels = (SCRIPTS / "nvcc-wheels.txt").read_text().split()
    os.environ["PATH"] += "".join(f":{folder}/nvidia/cu13/bin" for folder in sys.path)


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + nvcc_wheels


def get_requires_for_build_editable(config_settings: Settings = None) -> list[str]:
    return build.get_requires_for_build_editable(config_settings) + nvcc_wheels
