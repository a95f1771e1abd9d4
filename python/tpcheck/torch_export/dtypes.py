"""PyTorch's dtypes and its conversions between them."""

import functools

import torch

from ..tensors import TYPES
from .terms import Comparison, Lacking, Operand, Tensor, Term, Widened, call, infix, term, where

_TYPES = {getattr(torch, dtype): name for dtype, name in TYPES.items()}


def is_known(dtype: torch.dtype) -> bool:
    return dtype in _TYPES


def is_integer(dtype: torch.dtype) -> bool:
    return is_known(dtype) and not dtype.is_floating_point and dtype != torch.bool


def is_narrow(dtype: torch.dtype) -> bool:
    """Whether it is a float that PyTorch computes in f32, and then rounds to."""
    return dtype.is_floating_point and dtype.itemsize < 4


def is_narrow_on_cpu(x: torch.Tensor) -> bool:
    """Some of PyTorch's CPU kernels for such tensors are coarser than one rounding; docs/pytorch.md lists them."""
    return is_narrow(x.dtype) and x.device.type == "cpu"


def _nearest(value: float, dtype: torch.dtype) -> float:
    return float(torch.tensor(value, dtype=torch.float64, device="cpu").to(dtype))


@functools.cache
def type_name(dtype: torch.dtype) -> str:
    # Whether a conversion to e4m3 saturates depends on PyTorch's version.
    saturates = dtype == torch.float8_e4m3fn and _nearest(1e4, dtype) == torch.finfo(dtype).max
    return _TYPES[dtype] + ("(sat)" if saturates else "")


def rounded(x: Operand, dtype: torch.dtype) -> Term:
    """Permits a rounding inside an operation, if the dtype is narrow."""
    if not is_narrow(dtype):
        return term(x)
    name, _, option = type_name(dtype).rstrip(")").partition("(")
    return call(name, x, *option.split())


def holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    """Whether both are floats or both integers, and each value of `narrow` is one of `wide`."""
    if wide.is_floating_point != narrow.is_floating_point or torch.bool in (wide, narrow):
        return wide == narrow
    return wide == narrow or (wide.itemsize > narrow.itemsize and wide.is_signed)


def truncated(x: Term) -> Term:
    return where(x < 0, call("ceil", x), call("floor", x))


def is_nonzero(x: Tensor) -> Term:
    return x if x.dtype == torch.bool else Comparison(infix(x, "!=", 0), x)


def widened(x: Tensor) -> Tensor:
    return Widened(x) if is_integer(x.dtype) and x.dtype != torch.int64 and not isinstance(x, Widened) else x


def wrapped(x: Term, dtype: torch.dtype) -> Term:
    """An integer of 64 bits in a narrower dtype. A rounding may be skipped, and would permit all that lies between."""
    if not is_integer(dtype) or dtype == torch.int64:
        return x
    period = 1 << 8 * dtype.itemsize
    return (x + period // 2) % period - period // 2 if dtype.is_signed else x % period


def product(a: Term, b: Term, dtype: torch.dtype) -> Term:
    """Of int32 factors, a number that wraps as their product does. It stays below 2^48, which f64 holds exactly."""
    return a * (b % 2**16) + a * (b // 2**16) % 2**16 * 2**16 if dtype == torch.int32 else a * b


def before_storing(x: Tensor, dtype: torch.dtype) -> Term:
    """The part of a cast that is no rounding, and that no kernel may skip."""
    if holds(dtype, x.dtype):
        return x
    if dtype == torch.bool:
        return is_nonzero(x)
    if dtype.is_floating_point:
        return x if x.dtype.is_floating_point or is_narrow(dtype) else call("f32", x)
    if x.dtype.is_floating_point:
        return truncated(x)
    return x if x.dtype == torch.bool else wrapped(widened(x), dtype)


def promoted(x: Tensor | float, dtype: torch.dtype) -> Term:
    """An operand or a Python number, as an operation of that dtype may read it."""
    if isinstance(x, Tensor):
        if holds(dtype, x.dtype):
            return widened(x) if dtype == torch.int64 else x
        value = before_storing(x, dtype)
        if dtype.is_floating_point or dtype == torch.bool:
            return rounded(value, dtype)
        return call(type_name(dtype), value)
    if isinstance(x, complex):
        return Lacking("tpcheck has no complex numbers")
    if dtype.is_floating_point:
        return term(float(x)) if _nearest(x, dtype) == x else rounded(float(x), dtype)
    if dtype == torch.bool:
        return term(bool(x))
    limits = torch.iinfo(dtype)
    return term((int(x) - limits.min) % 2**limits.bits + limits.min)
