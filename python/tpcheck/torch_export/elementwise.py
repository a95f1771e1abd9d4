"""Arithmetic, conditions, activations and casts."""

import functools
import math

import torch

from .dtypes import (
    before_storing,
    is_integer,
    is_narrow,
    is_narrow_on_cpu,
    is_nonzero,
    product,
    promoted,
    rounded,
    truncated,
    widened,
    wrapped,
)
from .operations import translates
from .terms import Comparison, Lacking, Tensor, Term, call, infix, term, times, where

Value = Tensor | float


def _same_name(name: str, out: torch.Tensor, x: Tensor) -> Term:
    return call(name, x)


for _name in "sqrt rsqrt exp log log2 tanh sin cos sigmoid silu".split():
    translates(_name)(functools.partial(_same_name, _name))
for _name in "round floor ceil".split():
    translates(_name, exact=True)(functools.partial(_same_name, _name))

translates("abs", exact=True)(lambda out, x: wrapped(call("abs", widened(x)), out.dtype))
translates("neg", exact=True)(lambda out, x: wrapped(-widened(x), out.dtype))
translates("trunc", exact=True)(lambda out, x: truncated(x))
translates("reciprocal")(lambda out, x: 1 / x)
translates("expm1")(lambda out, x: call("exp", x) - 1)
translates("log1p")(lambda out, x: call("log", 1 + x))
translates("exp2")(lambda out, x: term(2.0) ** x)
translates("log10")(lambda out, x: call("log", x) / math.log(10))
translates("tan")(lambda out, x: call("sin", x) / call("cos", x))
translates("sinh")(lambda out, x: (call("exp", x) - call("exp", -x)) / 2)
translates("cosh")(lambda out, x: (call("exp", x) + call("exp", -x)) / 2)


@translates("sign", exact=True)
def _sign(out: torch.Tensor, x: Tensor) -> Term:
    below = where(x < 0, promoted(-1, out.dtype), promoted(0, out.dtype))
    return where(Comparison(x > 0, x), promoted(1, out.dtype), below)


@translates("erf")
def _erf(out: torch.Tensor, x: Tensor) -> Term:
    # The CPU's approximation has an absolute error, which is within that of the plan's sin(0).
    return call("erf", x) + call("sin", 0) if is_narrow_on_cpu(out) else call("erf", x)


@translates("_to_copy")
def _cast(out: torch.Tensor, x: Tensor) -> Term:
    return before_storing(x, out.dtype)


def _addend(out: torch.Tensor, b: Value, alpha: float) -> Term:
    value = promoted(b, out.dtype)
    return value if alpha == 1 else rounded(product(promoted(alpha, out.dtype), value, out.dtype), out.dtype)


@translates("add.Tensor add.Scalar")
def _add(out: torch.Tensor, a: Value, b: Value, alpha: float = 1) -> Term:
    return infix(promoted(a, out.dtype), "or" if out.dtype == torch.bool else "+", _addend(out, b, alpha))


@translates("sub.Tensor sub.Scalar")
def _subtract(out: torch.Tensor, a: Value, b: Value, alpha: float = 1) -> Term:
    return promoted(a, out.dtype) - _addend(out, b, alpha)


def _factor(out: torch.Tensor, b: Value) -> Term:
    """A product or a quotient reads a Python number on its right in f32."""
    return promoted(b, torch.float32 if is_narrow(out.dtype) and not isinstance(b, Tensor) else out.dtype)


@translates("mul.Tensor mul.Scalar")
def _multiply(out: torch.Tensor, a: Value, b: Value) -> Term:
    x, y = promoted(a, out.dtype), _factor(out, b)
    return x & y if out.dtype == torch.bool else product(x, y, out.dtype)


def _wrapped_product(out: torch.Tensor, a: Term, b: Term) -> Term:
    """A product of integers, as a factor of another."""
    return widened(Tensor(wrapped(product(a, b, out.dtype), out.dtype), out))


@translates("addcmul")
def _add_product(out: torch.Tensor, x: Tensor, a: Tensor, b: Tensor, value: float = 1) -> Term:
    first = promoted(a, out.dtype)
    scaled = _wrapped_product(out, first, promoted(value, out.dtype)) if is_integer(out.dtype) else times(first, value)
    return promoted(x, out.dtype) + product(scaled, promoted(b, out.dtype), out.dtype)


@translates("lerp.Scalar lerp.Tensor")
def _lerp(out: torch.Tensor, start: Tensor, end: Tensor, weight: Value) -> Term:
    share = _factor(out, weight)
    return where(call("abs", share) < 0.5, start + share * (end - start), end - (end - start) * (1 - share))


def _whole_quotient(out: torch.Tensor, a: Term, b: Term, mode: str) -> Term:
    if out.dtype.is_floating_point:
        return call("floor", a / b) if mode == "floor" else truncated(a / b)
    return a // b if mode == "floor" else where(infix(a < 0, "==", b < 0), a // b, -(-a // b))


@translates("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode")
def _divide(out: torch.Tensor, a: Value, b: Value, rounding_mode: str | None = None) -> Term:
    dividend = promoted(a, out.dtype)
    if rounding_mode is None:
        return dividend / _factor(out, b)
    if is_narrow(out.dtype):
        return Lacking("its rounding to a whole number differs from device to device in 16 bits: divide in f32")
    return _whole_quotient(out, dividend, promoted(b, out.dtype), rounding_mode)


def _remainder(mode: str, out: torch.Tensor, a: Value, b: Value) -> Term:
    x, y = promoted(a, out.dtype), promoted(b, out.dtype)
    return x % y if mode == "floor" and not out.dtype.is_floating_point else x - y * _whole_quotient(out, x, y, mode)


translates("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(functools.partial(_remainder, "floor"))
translates("fmod.Tensor fmod.Scalar")(functools.partial(_remainder, "trunc"))


def _power_of_two(exponent: Tensor) -> Term:
    """From a table, since the language's power of a tensor is a float. It is 0 below 1, and past 64 bits."""
    powers = [0, *(2**bit for bit in range(63)), -(2**63), 0]
    return call("gather", powers, call("clamp", exponent, -1, 64) + 1)


def _wrapped_power(out: torch.Tensor, x: Term, exponent: int) -> Term:
    if exponent == 1:
        return x
    root = _wrapped_power(out, x, exponent // 2)
    square = _wrapped_product(out, root, root)
    return _wrapped_product(out, square, x) if exponent % 2 else square


@translates("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def _power(out: torch.Tensor, a: Value, b: Value) -> Term:
    if is_integer(out.dtype) and isinstance(b, Tensor):
        return _power_of_two(b) if a == 2 else Lacking("an integer's exponent must be a number, unless the base is 2")
    x = promoted(a, out.dtype)
    if is_integer(out.dtype) and out.dtype != torch.int64 and isinstance(b, int) and b > 0:
        return _wrapped_power(out, x, b)
    if is_narrow(out.dtype) and b in (3, -2):  # PyTorch multiplies these out in the tensor's own dtype.
        square = rounded(x * x, out.dtype)
        return square * x if b == 3 else 1 / square
    return x ** promoted(b, out.dtype)


def _is_number(x: Tensor) -> Term:
    """Unlike x == x, this is certain of a value that has a tolerance."""
    return Comparison(call("abs", x) <= math.inf, x)


def _compare(operator: str, out: torch.Tensor, a: Tensor, b: Value) -> Term:
    if a is b and operator in ("==", "!="):
        return _is_number(a) if operator == "==" else ~_is_number(a)
    dtype = torch.result_type(a.like, b.like if isinstance(b, Tensor) else b)
    return Comparison(infix(promoted(a, dtype), operator, promoted(b, dtype)), a, b)


for _name, _operator in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    translates(f"{_name}.Tensor {_name}.Scalar")(functools.partial(_compare, _operator))

translates("isnan")(lambda out, x: ~_is_number(x))
translates("isinf")(lambda out, x: Comparison(infix(call("abs", x), "==", math.inf), x))
translates("logical_and")(lambda out, a, b: is_nonzero(a) & is_nonzero(b))
translates("logical_or")(lambda out, a, b: is_nonzero(a) | is_nonzero(b))
translates("logical_not")(lambda out, x: ~is_nonzero(x))
translates("logical_xor")(lambda out, a, b: infix(is_nonzero(a), "!=", is_nonzero(b)))
translates("bitwise_not")(lambda out, x: ~x if out.dtype == torch.bool else (-1 if out.dtype.is_signed else 255) - x)


def _bitwise(operator: str, out: torch.Tensor, a: Tensor, b: Tensor | int) -> Term:
    if out.dtype == torch.bool:
        return infix(a, operator, b)
    if operator == "and" and isinstance(b, int) and 0 <= b < 2**62 and b & (b + 1) == 0:
        return a % (b + 1)
    return Lacking("of the operations on an integer's bits, tpcheck has shifts by a number and masks of the low bits")


for _name, _operator in {"and": "and", "or": "or", "xor": "!="}.items():
    translates(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar")(functools.partial(_bitwise, _operator))

translates("__rshift__.Scalar bitwise_right_shift.Tensor_Scalar")(lambda out, x, bits: x // 2**bits)
translates("__lshift__.Scalar bitwise_left_shift.Tensor_Scalar")(lambda out, x, bits: x * 2**bits)


@translates("where.self", exact=True)
def _where(out: torch.Tensor, condition: Tensor, a: Value, b: Value) -> Term:
    return where(condition, promoted(a, out.dtype), promoted(b, out.dtype))


translates("maximum", exact=True)(lambda out, a, b: call("max", promoted(a, out.dtype), promoted(b, out.dtype)))
translates("minimum", exact=True)(lambda out, a, b: call("min", promoted(a, out.dtype), promoted(b, out.dtype)))


@translates("clamp clamp.Tensor", exact=True)
def _clamp(out: torch.Tensor, x: Tensor, lo: Value | None = None, hi: Value | None = None) -> Term:
    bounds = {name: promoted(bound, out.dtype) for name, bound in (("lo", lo), ("hi", hi)) if bound is not None}
    return call("clamp", promoted(x, out.dtype), **bounds)


translates("hardtanh", exact=True)(lambda out, x, lo=-1, hi=1: _clamp(out, x, lo, hi))
translates("relu", exact=True)(lambda out, x: call("max", x, 0))
translates("leaky_relu")(lambda out, x, slope=0.01: where(x > 0, x, x * slope))


@translates("elu")
def _elu(out: torch.Tensor, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Term:
    return where(x > 0, times(x, scale), times(times(call("exp", times(x, input_scale)) - 1, alpha), scale))


@translates("gelu")
def _gelu(out: torch.Tensor, x: Tensor, approximate: str = "none") -> Term:
    return call("gelu", x, approximate=None if approximate == "none" else approximate)


@translates("softplus")
def _softplus(out: torch.Tensor, x: Tensor, beta: float = 1, threshold: float = 20) -> Term:
    scaled = times(x, beta)
    smooth = call("softplus", scaled) if beta == 1 else call("softplus", scaled) / beta
    # The language's own softplus may return x from 20 on.
    return smooth if threshold >= 20 else where(scaled > threshold, x, smooth)


@translates("xlogy.Tensor")
def _xlogy(out: torch.Tensor, a: Tensor, b: Tensor) -> Term:
    x, y = promoted(a, out.dtype), promoted(b, out.dtype)
    zero_unless_nan = call("tanh", y) * 0.0
    return where(Comparison(infix(x, "==", 0), a), zero_unless_nan, x * rounded(call("log", y), out.dtype))
