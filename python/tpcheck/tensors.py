"""Tensors from and to other libraries. None of those is imported until it is needed."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Arrays = Literal["torch", "numpy"]


# By the names that NumPy, ml_dtypes and PyTorch share.
TYPES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "int8": "i8",
    "uint8": "u8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "bool": "bool",
}
_DTYPES = {ours: theirs for theirs, ours in TYPES.items()} | {"tf32": "float32"}
_DLPACK_CPU = 1


class Source(NamedTuple):
    """Memory for the library."""

    dlpack: Any
    type: str | None  # In place of DLPack's own.
    title: str  # For errors.


class Buffer(NamedTuple):
    """Memory from the library. The strides and the offset count elements."""

    memory: Any
    type: str
    shape: list[int]
    strides: list[int]
    offset: int


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def source_of(value: Any, title: str) -> Source:
    """Shares the value's memory, unless that is on another device. `title` names it in an error."""
    if is_torch(value):
        torch = sys.modules["torch"]
        name = _type_of(str(value.dtype).removeprefix("torch."), title)
        if value.layout != torch.strided or value.is_nested or not _has_memory(value):
            raise TypeError(f"{title} is no dense tensor with values of its own: make a plain tensor of it")
        # PyTorch has not always exported fp8.
        plain = value.detach().cpu().resolve_neg()
        return Source(torch.to_dlpack(plain.view(torch.uint8) if plain.element_size() == 1 else plain), name, title)
    # DLPack knows no TPU, and a GPU's arrays refuse to become NumPy's.
    if hasattr(value, "__dlpack__") and (hasattr(value, "__cuda_array_interface__") or not hasattr(value, "__array__")):
        return Source(_capsule_of(value), None, title)

    import numpy as np

    array = np.asarray(value)
    if array.dtype.kind in "OUS" and not isinstance(value, np.ndarray):
        raise TypeError(f"{title} must be a tensor, and is {type(value).__name__}")
    name = _type_of(array.dtype.name, title)
    # NumPy exports no type of ml_dtypes.
    return Source(np.require(array, array.dtype.newbyteorder("="), "A").view(f"u{array.itemsize}"), name, title)


def sources_of(values: Mapping[str, Any]) -> dict[str, Source]:
    return {name: source_of(value, f"`{name}`") for name, value in values.items()}


def array_of(buffer: Buffer, arrays: Arrays, device: Any = None) -> Any:
    dtype = _DTYPES[buffer.type]
    if arrays == "torch":
        import torch

        flat = torch.from_numpy(buffer.memory).to(device).view(getattr(torch, dtype))
        return flat.as_strided(buffer.shape, buffer.strides, buffer.offset)

    import ml_dtypes
    import numpy as np

    kind = np.dtype(getattr(ml_dtypes, dtype, dtype))
    strides = [step * kind.itemsize for step in buffer.strides]
    return np.ndarray(buffer.shape, kind, buffer.memory, buffer.offset * kind.itemsize, strides)


def require_arrays(arrays: object) -> None:
    if arrays not in (None, "torch", "numpy"):
        raise ValueError(f'`arrays` is "torch" or "numpy", not {arrays!r}')


def _has_memory(tensor: Any) -> bool:
    """A wrapper, a fake tensor and one whose storage was freed would be exported all the same."""
    if tensor.device.type not in ("cpu", "cuda", "meta") or tensor.numel() == 0:
        return True  # Such a device may have no pointers.
    start = tensor.storage_offset() * tensor.element_size()
    span = 1 + sum((length - 1) * step for length, step in zip(tensor.shape, tensor.stride(), strict=True))
    return bool(tensor.data_ptr() > start and start + span * tensor.element_size() <= tensor.untyped_storage().nbytes())


def _capsule_of(value: Any) -> Any:
    if value.__dlpack_device__()[0] != _DLPACK_CPU:
        return value.__dlpack__(max_version=(1, 1), dl_device=(_DLPACK_CPU, 0))
    try:
        return value.__dlpack__(max_version=(1, 1))
    except TypeError:  # As the standard has it, for a source from before its versions.
        return value.__dlpack__()


def _type_of(dtype: str, title: str) -> str:
    if dtype not in TYPES:
        raise TypeError(f"{title} has the dtype {dtype}, which tpcheck does not support; it takes {', '.join(TYPES)}")
    return TYPES[dtype]
