"""From an exported graph to the terms of its results."""

import operator
from collections.abc import Sequence
from typing import Any, TypeGuard

import torch
from torch.export.graph_signature import InputKind, OutputKind

from . import elementwise, indexing, layers, layout, losses, products, reductions  # noqa: F401 (They fill the table.)
from .dtypes import holds, is_integer, is_known, rounded, widened, wrapped
from .operations import OPERATIONS, Operation
from .terms import Captured, Lacking, Tensor, Term
from .tracing import origin_of

# The result's dtype is known, and the others do not bear on values.
_IGNORED_OPTIONS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
# Their decompositions compute in f32, and their kernels in the tensors' own dtype.
_ROUND_EACH_STEP = (
    "addr binary_cross_entropy cross linalg_cross logit soft_margin_loss special_entr special_logit special_xlog1py"
).split()


def _has_fixed_shape(like: object) -> TypeGuard[torch.Tensor]:
    return isinstance(like, torch.Tensor) and all(isinstance(length, int) for length in like.shape)


def _obstacle(like: object) -> Lacking | None:
    """Why the language has no such tensor."""
    if not _has_fixed_shape(like):
        return Lacking(
            "a Python number or a shape depends on a tensor's values: keep it a tensor, or use `torch.where`"
        )
    if not is_known(like.dtype):
        return Lacking(f"tpcheck has no type for {like.dtype}")
    return Lacking("tpcheck has no empty tensors") if like.numel() == 0 else None


def _tensor(node: torch.fx.Node, value: Term, like: object, exact: bool = True) -> Tensor:
    known = like if _has_fixed_shape(like) else torch.empty([], device="meta")
    origin = origin_of(node)
    if origin and origin.function in _ROUND_EACH_STEP and origin.dtype and not exact and known.dtype == torch.float32:
        value = rounded(value, origin.dtype)
    stored = not exact and known.dtype not in (torch.float32, torch.float64, torch.bool)
    # A literal, an index or a widened tensor would otherwise have 32 bits.
    is_wide = known.dtype == torch.int64 and node.op != "placeholder"
    return Tensor(value, known, origin, stored or is_wide)


def _wrapping(operation: Operation, like: torch.Tensor, arguments: Sequence[Any], options: dict[str, Any]) -> Term:
    """Arithmetic on integers."""
    result = operation.translation(like, *(widened(x) if isinstance(x, Tensor) else x for x in arguments), **options)
    assert isinstance(result, Term)
    return result if isinstance(result, Lacking) else wrapped(result, like.dtype)


def _results(node: torch.fx.Node, likes: list[Any], arguments: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    # What is lacking passes on, so that the error names its first cause. An empty tensor does no harm until it is read.
    for x in torch.utils._pytree.tree_leaves([arguments, options]):
        if isinstance(x, Tensor) and x.is_lacking and x.like.numel() > 0:
            return [_tensor(node, x, like) for like in likes]
    obstacles = [_obstacle(like) for like in likes]
    operation = OPERATIONS.get(str(node.target))
    if operation is None or all(obstacles):
        unknown = Lacking(f"tpcheck has no operation for {str(node.target).removesuffix('.default')}")
        return [_tensor(node, obstacle or unknown, like) for obstacle, like in zip(obstacles, likes, strict=True)]
    is_cast = node.target is torch.ops.aten._to_copy.default
    exact = holds(likes[0].dtype, arguments[0].dtype) if is_cast else operation.exact
    if is_integer(likes[0].dtype) and not exact and not is_cast:
        return [_tensor(node, _wrapping(operation, likes[0], arguments, options), likes[0], exact)]
    results = operation.translation(likes[0], *arguments, **options)
    each = zip([results] if isinstance(results, Term) else results, obstacles, likes, strict=True)
    return [_tensor(node, obstacle or result, like, exact) for result, obstacle, like in each]


def results_of(program: torch.export.ExportedProgram, names: Sequence[str]) -> list[Tensor]:
    """`names` are those of the program's arguments."""
    given = iter(names)
    held = {**program.state_dict, **program.constants}
    inputs = iter(program.graph_signature.input_specs)
    values: dict[torch.fx.Node, Any] = {}
    for node in program.graph.nodes:
        arguments, options = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        like = node.meta.get("val")
        if node.op == "placeholder":
            spec = next(inputs)
            source: Term = Lacking("it has effects beyond its result")
            if spec.kind == InputKind.USER_INPUT:
                source = Term(next(given))
            elif spec.target in held:
                hint = spec.target.removeprefix("owner.").replace("lifted_tensor", "constant")
                source = Captured(hint, held[spec.target].detach())
            values[node] = _tensor(node, _obstacle(like) or source, like)
        elif node.target is operator.getitem and not isinstance(arguments[0], Tensor):
            values[node] = arguments[0][arguments[1]]
        elif node.op != "output":
            kept = {name: value for name, value in options.items() if name not in _IGNORED_OPTIONS}
            if isinstance(like, tuple | list):
                values[node] = _results(node, list(like), arguments, kept)
            else:
                values[node] = _results(node, [like], arguments, kept)[0]
    outputs = zip(program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True)
    return [values[node] for spec, node in outputs if spec.kind == OutputKind.USER_OUTPUT]
