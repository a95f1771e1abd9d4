"""A Python callable as the kernel under test."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .errors import InputError
from .tensors import Arrays, Buffer, Source, array_of, require_arrays, source_of

# What code that is written for one library raises on the arrays of another.
_FOREIGN = (TypeError, AttributeError)


class Kernel:
    """Takes one step of a case from the library, calls the function, and names what it returns."""

    def __init__(self, function: Callable[..., Any], arrays: Arrays | None, device: object) -> None:
        if not callable(function):
            raise TypeError(f"`kernel` must be callable, and is {type(function).__name__}")
        require_arrays(arrays)
        if device is not None and arrays == "numpy":
            raise ValueError("`device` is for PyTorch's tensors: move NumPy's arrays in the kernel")
        self._function = function
        self._device = device
        self._arrays: Arrays | None = "torch" if device is not None else arrays
        self._named, self._takes_any = _parameters_of(function)

    def __call__(self, tensors: dict[str, Any], dims: dict[str, int], results: list[str]) -> dict[str, Source]:
        __tracebackhide__ = True
        buffers = {name: Buffer(*fields) for name, fields in tensors.items() if self._takes_any or name in self._named}
        sizes = {name: size for name, size in dims.items() if name in self._named}
        try:
            returned = self._call(self._arrays, buffers, sizes) if self._arrays else self._call_first(buffers, sizes)
        except Exception as error:
            shown = ", ".join(f"{name} : {kind}{shape}" for name, (_, kind, shape, *_) in tensors.items())
            error.add_note(f"tpcheck was calling the kernel on a case with {shown}, as {self._arrays} arrays")
            raise
        return {name: source_of(value, f"the kernel's `{name}`") for name, value in _by_name(returned, results).items()}

    def _call(self, arrays: Arrays, buffers: dict[str, Buffer], sizes: dict[str, int]) -> Any:
        __tracebackhide__ = True
        self._arrays = arrays
        return self._function(**{name: array_of(one, arrays, self._device) for name, one in buffers.items()}, **sizes)

    def _call_first(self, buffers: dict[str, Buffer], sizes: dict[str, int]) -> Any:
        """The first call settles whose arrays the function takes."""
        __tracebackhide__ = True
        if "torch" not in sys.modules:
            return self._call("numpy", buffers, sizes)
        copies = {name: one._replace(memory=one.memory.copy()) for name, one in buffers.items()}
        try:
            return self._call("torch", buffers, sizes)
        except _FOREIGN as error:
            on_torch = error
        try:
            return self._call("numpy", copies, sizes)
        except _FOREIGN as error:
            on_torch.add_note(f"on numpy arrays it raised {error!r}")
        self._arrays = "torch"
        raise on_torch


def _parameters_of(function: Callable[..., Any]) -> tuple[set[str], bool]:
    """The names of its parameters, and whether it takes others."""
    is_module = "torch" in sys.modules and isinstance(function, sys.modules["torch"].nn.Module)
    try:
        parameters = inspect.signature(getattr(function, "forward") if is_module else function).parameters  # noqa: B009
    except ValueError:  # Many built-in functions have no signature.
        return set(), True
    return set(parameters), any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def _by_name(returned: Any, results: list[str]) -> dict[str, Any]:
    if isinstance(returned, Mapping):
        return {name: returned[name] for name in results if name in returned}
    values = [] if returned is None else list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(values) != len(results):
        raise InputError(f"the kernel must return {', '.join(results)}, and it returned {len(values)} tensors")
    return dict(zip(results, values, strict=True))
