"""Takes a launch through a kernel's decorators and Triton's own specialisation, to the parameters of its PTX."""

from __future__ import annotations

import ast
import importlib
import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import triton
from triton.runtime import Autotuner, Heuristics, JITFunction

from . import statements
from .compiling import Compiler, Variant
from .problems import Missing, Problem
from .stand_ins import Device, Tensor

Arguments = dict[str, Any]
MOST_REFUSED_CONFIGS = 16


class Varying:
    """A scalar that changes from step to step, while the compiled kernel stays."""

    def __init__(self, index: int, value: float) -> None:
        self.index = index
        # An integer that is neither 1 nor a multiple of 16 is not specialised.
        self.value = value | 3 if type(value) is int else value


def layers_of(kernel: Any) -> list[Any]:
    """From the outermost decorator to the JITFunction. Empty if this is no kernel."""
    if isinstance(kernel, Missing):
        raise kernel.problem
    if isinstance(kernel, JITFunction):
        return [kernel]
    inner = getattr(kernel, "fn", None) or getattr(kernel, "__wrapped__", None)
    layers = layers_of(inner) if inner is not None else []
    return [kernel, *layers] if layers else []


def describe(arguments: Arguments) -> str:
    return ", ".join(f"{name} = {value!r}" for name, value in arguments.items())


class Launch:
    def __init__(self, module: ModuleType, kernel: Any, device: Device, compiler: Compiler) -> None:
        self.module = module
        self.layers = layers_of(kernel)
        self.function = self.layers[-1]
        self.device = device
        self.compiler = compiler
        self.varying: dict[str, Varying] = {}
        self.tuned: Arguments = {}

    def value_of(self, argument: dict[str, Any], name: str) -> Any:
        if "items" in argument:
            return tuple(self.value_of(item, "") for item in argument["items"])
        if "python" in argument:
            names = statements.read_now(ast.parse(argument["python"], "", "eval")) & set(dir(self.module))
            scope = {"tl": triton.language, "triton": triton} | {name: getattr(self.module, name) for name in names}
            return eval(argument["python"], scope)
        if "box" in argument:
            return self.descriptor(Tensor(argument["index"], argument), argument)
        # A scalar tensor is a value, unless the kernel reads through it.
        is_address = "tensor" in argument and ("value" not in argument or self.loads_from(name))
        if is_address:
            return Tensor(argument["index"], argument)
        value = float.fromhex(argument["value"]) if argument.get("real") else argument["value"]
        if argument.get("varies"):
            self.varying[name] = Varying(argument["index"], value)
            return self.varying[name].value
        return value

    def loads_from(self, name: str) -> bool:
        return name.lower().endswith("ptr") or bool(name and re.search(rf"\bload\(\s*{name}\s*[,)]", self.function.src))

    @staticmethod
    def descriptor(tensor: Tensor, argument: dict[str, Any]) -> Any:
        try:
            descriptors = importlib.import_module("triton.tools.tensor_descriptor")
            padding = ["nan"] if argument["nan"] else []
            return descriptors.TensorDescriptor(tensor, [*tensor.shape], [*tensor.stride()], argument["box"], *padding)
        except ImportError:
            raise Problem("a `tensor_map` needs Triton 3.4 or later", unsupported=True) from None
        except (AssertionError, ValueError) as error:
            raise Problem(f"Triton refuses the `tensor_map` of a {list(tensor.shape)} tensor: {error}") from None

    def bind(self, arguments: list[dict[str, Any]]) -> tuple[list[Any], Arguments]:
        names = self.function.arg_names
        positional = [argument for argument in arguments if "name" not in argument]
        if len(positional) > len(names):
            raise Problem(f"{self.heading()} takes {len(names)} arguments, and the launch gives {len(positional)}")
        keywords = {a["name"]: self.value_of(a, a["name"]) for a in arguments if "name" in a}
        if twice := [name for name in names[: len(positional)] if name in keywords]:
            raise Problem(f"`{twice[0]}` of {self.heading()} is given both by position and by name")
        return [self.value_of(argument, name) for argument, name in zip(positional, names)], keywords

    def heading(self) -> str:
        return f"`{self.function.__name__}({', '.join(self.function.arg_names)})`"

    def candidates(self, layers: list[Any], values: list[Any], keywords: Arguments) -> Iterator[Arguments]:
        """The keywords that reach the JITFunction, for each configuration in turn. What the launch gives, stays."""
        positional = dict(zip(self.function.arg_names, values))
        if not layers:
            yield keywords
        elif isinstance(layers[0], Heuristics):
            keywords = dict(keywords)
            for name, heuristic in layers[0].values.items():
                if name not in positional and name not in keywords:
                    keywords[name] = heuristic(positional | keywords)
            yield from self.candidates(layers[1:], values, keywords)
        elif isinstance(layers[0], Autotuner):
            for config in self.configs(layers[0], positional, keywords):
                tuned = {name: value for name, value in config.all_kwargs().items() if name not in positional}
                is_open = len(layers[0].configs) > 1
                self.tuned = {name: value for name, value in tuned.items() if is_open and name not in keywords}
                if config.pre_hook is not None:
                    config.pre_hook(positional | tuned | keywords)
                yield from self.candidates(layers[1:], values, tuned | keywords)
        else:
            yield from self.candidates(layers[1:], values, keywords)

    @staticmethod
    def configs(tuner: Any, positional: Arguments, keywords: Arguments) -> list[Any]:
        """Those that agree best with the launch come first."""
        configs = tuner.configs
        if len(configs) > 1 and tuner.early_config_prune:
            untuned = {name: value for name, value in keywords.items() if name not in configs[0].all_kwargs()}
            configs = list(tuner.early_config_prune(configs, positional, **untuned)) or configs
        given = positional | keywords
        return sorted(configs, key=lambda c: sum(given.get(name, v) != v for name, v in c.all_kwargs().items()))

    def specialise(self, values: list[Any], keywords: Arguments) -> tuple[Variant, Arguments]:
        names = self.function.arg_names
        given = dict(zip(names, values)) | keywords
        for name, parameter in self.function.signature.parameters.items():
            if parameter.default is not inspect.Parameter.empty:
                given.setdefault(name, parameter.default)
        if absent := [f"`{name}`" for name in names if name not in given]:
            raise Problem(f"the launch gives no {', '.join(absent)} for {self.heading()}")
        try:
            return self.function.run(*values, grid=(1,), warmup=True, **keywords), given
        except KeyError as error:
            if unknown := [name for name in keywords if name not in names and f" {name} " in str(error)]:
                raise Problem(f"`{unknown[0]}` is neither a parameter of {self.heading()} nor an option") from None
            raise

    def resolve(self, arguments: list[dict[str, Any]]) -> tuple[Variant, list[dict[str, Any]], str]:
        """The first configuration that fits the device, its parameters, and what the autotuner chose."""
        problems = []
        values, named = self.bind(arguments)
        for keywords in self.candidates(self.layers[:-1], values, named):
            variant, given = self.specialise(values, keywords)
            constants = {name: given[name] for name, kind in variant.source.signature.items() if kind == "constexpr"}
            words = describe(constants | {name: variant.options[name] for name in ("num_warps", "num_stages")})
            try:
                result = self.compiler.result(variant)
                if result["shared"] > self.device.max_shared_bytes:
                    raise Problem(
                        f"the kernel needs {result['shared']} bytes of shared memory, and the target has "
                        f"{self.device.max_shared_bytes}: use smaller blocks or fewer stages"
                    )
                parameters = list(self.parameters(variant.source.signature, given, result["maps"]))
                return variant, parameters, describe({n: v for n, v in self.tuned.items() if (n, v) != ("num_ctas", 1)})
            except Problem as problem:
                problems.append(Problem(**vars(problem) | {"message": f"{problem.message} (with {words})"}))
            if len(problems) == MOST_REFUSED_CONFIGS:
                break
        raise problems[0]

    def parameters(self, signature: Arguments, given: Arguments, maps: list[Any]) -> Iterator[dict[str, Any]]:
        layouts = iter(maps)
        for name, kind in signature.items():
            if name not in self.varying:
                yield from flattened(kind, given[name], layouts)
            elif kind == "constexpr":
                raise Problem(f"`{name}` is a constexpr, and so cannot be an input that changes at each step")
            else:
                yield {"type": kind, "index": self.varying[name].index}


def flattened(kind: Any, value: Any, layouts: Iterator[Any]) -> Iterator[dict[str, Any]]:
    """As `make_launcher` and `make_tensordesc_arg` in Triton's NVIDIA driver pass it."""
    if isinstance(kind, tuple):
        for item_kind, item in zip(kind, value):
            yield from flattened(item_kind, item, layouts)
    elif kind.startswith("tensordesc"):
        if layout := next(layouts, None):
            yield {"type": "map", "index": value.base.index, "box": layout["block_size"], "swizzle": layout["swizzle"]}
        else:  # Without the hardware, Triton takes the descriptor apart.
            yield {"type": "*", "index": value.base.index}
            yield from ({"type": "i64", "value": number} for number in (*value.shape, *value.strides))
            flags = [getattr(value, name) for name in ("padding", "round_f32_to_tf32") if hasattr(value, name)]
            yield from ({"type": "u1", "value": int(flag in ("nan", True))} for flag in flags)
        yield from ({"type": "i32", "value": size} for size in value.shape)
        yield from ({"type": "i64", "value": stride} for stride in value.strides)
    elif kind.startswith("*"):
        if value is not None and not isinstance(value, Tensor):
            raise Problem(f"the number {value} is given for a pointer")
        yield {"type": "*"} if value is None else {"type": "*", "index": value.index}
    elif kind != "constexpr":
        is_real = kind.startswith(("f", "b"))
        if not isinstance(value, (int, float) if is_real else int):
            raise Problem(f"a parameter of type {kind} is given a {type(value).__name__}")
        yield {"type": kind, "value": float(value).hex() if is_real else int(value)}
