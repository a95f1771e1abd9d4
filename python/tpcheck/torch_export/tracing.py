"""From a function to a graph without mutation, whose nodes know the lines of the user's code that made them."""

import inspect
import logging
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from ..errors import InputError, UnsupportedError
from ..tensors import source_of
from .operations import OPERATIONS
from .terms import Origin

Place = tuple[str, int]
# Their kernels round the weights, and their decompositions do not. Left whole, they are refused by name.
_INTERPOLATION = re.compile(r"aten\._?upsample_(?!nearest)")


def _place(frames: Iterable[tuple[FrameType, int]], otherwise: Place = ("<unknown>", 0)) -> Place:
    """The file and line of the first frame that is the user's, within the traced function if the frames reach it."""
    for frame, line in frames:
        if frame.f_code is _Call.forward.__code__:
            break
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "tpcheck"):
            return frame.f_code.co_filename, line
    return otherwise


def origin_of(node: torch.fx.Node) -> Origin | None:
    origin: Origin | None = node.meta.get("custom", {}).get("tpcheck")
    return origin


class _Origins(torch.overrides.TorchFunctionMode):
    """An export's own stack traces keep only the frames of `forward` methods."""

    def __init__(self, caller: Place) -> None:
        super().__init__()
        self._caller = caller

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        dtype = args[0].dtype if args and isinstance(args[0], torch.Tensor) else None
        place = _place(traceback.walk_stack(inspect.currentframe()), self._caller)
        with torch.fx.traceback.annotate({"tpcheck": Origin(*place, getattr(function, "__name__", ""), dtype)}):
            return function(*args, **(kwargs or {}))


def _takes_by_name(function: Callable[..., object], name: str) -> bool:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except ValueError:  # PyTorch's built-in functions have no signature.
        return False
    if name in parameters:
        return parameters[name].kind != inspect.Parameter.POSITIONAL_ONLY
    return all(each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) for each in parameters.values())


class _Call(torch.nn.Module):
    """Calls a function with tensors and constants by name. A lone tensor is its first argument under any other name."""

    def __init__(self, function: Callable[..., object], names: list[str], constants: Mapping[str, object]) -> None:
        super().__init__()
        self.owner = getattr(function, "__self__", function)  # The parameters of a module then keep their names.

        def call(*tensors: torch.Tensor) -> object:
            if len(names) == 1 and not _takes_by_name(function, names[0]):
                return function(*tensors, **constants)
            return function(**dict(zip(names, tensors, strict=True)), **constants)

        self.call = call
        self.caller = _place(traceback.walk_stack(inspect.currentframe()))

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        with torch.fx.traceback.preserve_node_meta(), _Origins(self.caller):
            result = self.call(*tensors)
        results = [leaf for leaf in torch.utils._pytree.tree_leaves(result) if leaf is not None]
        if not results or not all(isinstance(leaf, torch.Tensor) for leaf in results):
            raise InputError(f"the function must return a tensor or several, and returns {type(result).__name__}")
        return results


def _stand_in(name: str, tensor: Any) -> torch.Tensor:
    """An export reads only the shape, dtype and layout."""
    if isinstance(tensor, torch.Tensor):
        return tensor.detach()
    source_of(tensor, f"`{name}`")  # It refuses a dtype that tpcheck lacks.
    if hasattr(tensor, "dtype"):
        return torch.empty(tensor.shape, dtype=getattr(torch, tensor.dtype.name), device="cpu")
    return torch.utils.dlpack.from_dlpack(tensor)


def traced(
    function: Callable[..., object], tensors: Mapping[str, Any], constants: Mapping[str, object]
) -> torch.export.ExportedProgram:
    """Its operations are those that have a translation, and those that PyTorch cannot decompose."""
    decompositions = torch.export.default_decompositions()
    for operation in [each for each in decompositions if str(each) in OPERATIONS or _INTERPOLATION.match(str(each))]:
        del decompositions[operation]
    # pytest listens to this log, and would show a blank record for each traced tensor below a failure.
    with torch.no_grad(), mock.patch.object(logging.getLogger("torch.__trace"), "handlers", []):
        try:
            arguments = tuple(_stand_in(name, tensor) for name, tensor in tensors.items())
            program = torch.export.export(_Call(function, list(tensors), constants), arguments, strict=False)
        except GuardOnDataDependentSymNode as error:
            file, line = _place(reversed(list(traceback.walk_tb(error.__traceback__))))
            raise UnsupportedError(
                f"{file}:{line}: a branch or a shape depends on a tensor's values: use `torch.where`"
            ) from error
        except RuntimeError as error:
            error.add_note("tpcheck was tracing the function with torch.export, on tensors that have no values")
            raise
        # The nodes of an autocast region keep their origins only if it is interpreted.
        for region in program.graph_module.children():
            region.forward = torch.fx.Interpreter(region).run
        decomposed: torch.export.ExportedProgram = program.run_decompositions(decompositions)
    return decomposed
