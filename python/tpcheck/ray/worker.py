"""What all the tasks of a call share, and how a worker does one."""

from __future__ import annotations

import importlib
import inspect
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ray import cloudpickle

from .. import _core
from ..kernels import Kernel
from ..tensors import Arrays


@dataclass
class ShippedKernel:
    function: bytes
    arrays: Arrays | None
    device: object

    @classmethod
    def of(cls, function: Callable[..., Any], arrays: Arrays | None, device: object) -> ShippedKernel:
        """Whose arrays it gets depends on the driver's imports, and not on what a worker has run before."""
        if arrays is None and device is None and "torch" not in sys.modules:
            arrays = "numpy"
        return cls(_pickled(function), arrays, device)

    def load(self) -> Kernel:
        if self.arrays is None:
            importlib.import_module("torch")
        return Kernel(cloudpickle.loads(self.function), self.arrays, self.device)


@dataclass
class Job:
    words: list[bytes]
    text: str | None
    kernel: ShippedKernel | None

    def perform(self, bundle: bytes, order: bytes, threads: int) -> tuple[bytes, bool]:
        kernel = self.kernel.load() if self.kernel else None
        return _core.perform(self.words, self.text, kernel, bundle, order, threads)


def _pickled(function: Callable[..., Any]) -> bytes:
    """A worker could not import the function's own module, unless that is installed. So it travels by value."""
    module = inspect.getmodule(getattr(function, "func", function))
    if module is None or _is_installed(module) or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        return bytes(cloudpickle.dumps(function))
    cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(function))
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _is_installed(module: ModuleType) -> bool:
    file = Path(getattr(module, "__file__", None) or sysconfig.get_path("stdlib"))
    return file.is_relative_to(sysconfig.get_path("stdlib")) or any(part.endswith("-packages") for part in file.parts)
