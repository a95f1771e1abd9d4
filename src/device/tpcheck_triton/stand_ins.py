"""What kernels and their modules expect around them: a device, PyTorch, and tensors."""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any

from .problems import Missing, Problem

# By compute capability: the usual device's name and its multiprocessors.
DEVICES = {80: ("NVIDIA A100", 108), 89: ("NVIDIA L40S", 142), 90: ("NVIDIA H100", 132)}

# Bytes; and for a float, its fraction bits, its least normal exponent and its largest value.
FLOATS = {
    "float64": (8, 52, -1022, sys.float_info.max),
    "float32": (4, 23, -126, (2 - 2**-23) * 2.0**127),
    "float16": (2, 10, -14, 65504.0),
    "bfloat16": (2, 7, -126, (2 - 2**-7) * 2.0**127),
    "float8_e4m3fn": (1, 3, -6, 448.0),
    "float8_e5m2": (1, 2, -14, 57344.0),
}
INTEGERS = {"bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8}
ALIASES = {"double": "float64", "float": "float32", "half": "float16", "int": "int32", "long": "int64"}


@dataclass(frozen=True)
class Device:
    """Answers as Triton's CUDA driver does."""

    capability: int
    max_shared_bytes: int

    @property
    def utils(self) -> Device:
        return self

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int = 0) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self.capability, 10)

    def get_current_target(self) -> Any:
        return importlib.import_module("triton.backends.compiler").GPUTarget("cuda", self.capability, 32)

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return importlib.import_module("torch").cuda

    def get_benchmarker(self) -> None:
        return None

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": self.max_shared_bytes,
            "max_num_regs": 65536,
            "multiprocessor_count": DEVICES[self.capability][1],
            "warpSize": 32,
        }


def show_device(torch: Any, device: Device) -> None:
    name, multiprocessors = DEVICES[device.capability]
    major, minor = device.get_device_capability()
    properties = SimpleNamespace(
        name=name,
        major=major,
        minor=minor,
        warp_size=32,
        multi_processor_count=multiprocessors,
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=device.max_shared_bytes,
    )
    torch.cuda.is_available = torch.cuda.is_bf16_supported = lambda *args, **kwargs: True
    torch.cuda.device_count = lambda: 1
    torch.cuda.current_device = device.get_current_device
    torch.cuda.get_device_capability = device.get_device_capability
    torch.cuda.get_device_name = lambda device=None: name
    torch.cuda.get_device_properties = lambda device=None: properties
    torch.version.cuda = torch.version.cuda or "12.8"
    torch.version.hip = None


class DType:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_floating_point = name in FLOATS
        self.itemsize = FLOATS[name][0] if name in FLOATS else INTEGERS[name]

    def __repr__(self) -> str:
        return f"torch.{self.name}"


own_dtype = cache(DType)


def finfo(dtype: DType) -> SimpleNamespace:
    size, fraction, least, most = FLOATS[dtype.name]
    return SimpleNamespace(bits=8 * size, eps=2.0**-fraction, tiny=2.0**least, min=-most, max=most)


def iinfo(dtype: DType) -> SimpleNamespace:
    bits = 8 * dtype.itemsize
    least = 0 if dtype.name == "uint8" else -(2 ** (bits - 1))
    return SimpleNamespace(bits=bits, min=least, max=least + 2**bits - 1)


class Tensor:
    """What Triton's specialisation, and a kernel's heuristics and hooks, ask of a tensor."""

    def __init__(self, index: int, description: dict[str, Any]) -> None:
        self.index = index
        self.description = description
        torch = sys.modules.get("torch")
        self.dtype = getattr(torch, description["tensor"]) if torch else own_dtype(description["tensor"])
        self.shape = tuple(description["shape"])
        self.ndim = len(self.shape)
        self.device = SimpleNamespace(type="cuda", index=0)

    def data_ptr(self) -> int:
        return 2**32 * (self.index + 1) + int(self.description["offset"])

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def stride(self, axis: int | None = None) -> Any:
        return tuple(self.description["strides"]) if axis is None else self.description["strides"][axis]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self.shape)

    def element_size(self) -> int:
        return int(self.dtype.itemsize)

    def is_contiguous(self) -> bool:
        return all(n == 1 or self.stride(i) == math.prod(self.shape[i + 1 :]) for i, n in enumerate(self.shape))

    def zero_(self) -> Tensor:
        if not self.description["filled"]:
            raise Problem(
                "the kernel's hook zeroes a buffer: pass a `scratch` with `= zeros`, and `output ... into` it"
            )
        return self


class TorchPart(ModuleType):
    """A module of a PyTorch that is not installed."""

    def __getattr__(self, name: str) -> Missing:
        if name.startswith("__") or name in ("npu", "mlu", "musa", "hpu"):  # Only other vendors' plug-ins add these.
            raise AttributeError(name)
        needed = f"{self.__name__}.{name}"
        return Missing(Problem(f"the kernel needs `{needed}`, and PyTorch is not installed", unsupported=True))


class TorchFinder:
    """Imports PyTorch with the device in it, or where it is not installed, the little that describes a device."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.installed: Any = None

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name == "torch" and (spec := PathFinder.find_spec(name)) and spec.origin:
            self.installed, spec.loader = spec.loader, self  # type: ignore[assignment]
            return spec
        if name.partition(".")[0] != "torch" or self.installed:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return None if self.installed else TorchPart(spec.name)

    def exec_module(self, module: Any) -> None:
        if module.__name__ != "torch":
            return
        if self.installed:
            self.installed.exec_module(module)
        else:
            for part in ("cuda", "version", "xpu", "mps"):
                importlib.import_module(f"torch.{part}")
            vars(module).update({name: own_dtype(ALIASES.get(name, name)) for name in (*FLOATS, *INTEGERS, *ALIASES)})
            vars(module).update(__version__="2.9.0", Tensor=Tensor, dtype=DType, finfo=finfo, iinfo=iinfo)
            module.device = lambda kind, index=0: SimpleNamespace(type=kind.partition(":")[0], index=index)
            module.xpu.is_available = module.mps.is_available = lambda: False
            module.version.cuda = None
        show_device(module, self.device)


def install(device: Device) -> None:
    sys.meta_path.insert(0, TorchFinder(device))
    for name, backend in importlib.import_module("triton.backends").backends.items():
        backend.driver.is_active = staticmethod(lambda active=name == "nvidia": active)
    importlib.import_module("triton.runtime").driver.set_active(device)
