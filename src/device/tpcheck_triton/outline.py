"""What a file's text tells of its kernels' parameters, for drafting a program. Nothing in the file runs."""

from __future__ import annotations

import ast
import re
from pathlib import Path
from typing import Any

from .statements import executed

ADDRESS_KEYWORDS = ("pointer", "base")
VIEWS = ("make_block_ptr", "make_tensor_descriptor", "advance", "multiple_of", "max_contiguous")


def name_of(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def parameters_of(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


class Uses:
    """Which of a function's parameters it reads and writes through."""

    def __init__(self, function: ast.FunctionDef, functions: dict[str, ast.FunctionDef]) -> None:
        self.bases = {parameter.arg: {parameter.arg} for parameter in parameters_of(function)}
        self.others = {name: other for name, other in functions.items() if other is not function}
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.descriptors: set[str] = set()
        for node in (node for part in function.body for node in executed(part)):
            if isinstance(node, ast.Assign):
                self.assign(node.targets[0], node.value)
            elif isinstance(node, ast.Call):
                self.call(node)

    def base_of(self, address: ast.expr | None) -> set[str]:
        """The parameters that an address may point into. In a sum, the pointer is taken to come first if any does."""
        if isinstance(address, ast.Name):
            return self.bases.get(address.id, set())
        if isinstance(address, ast.BinOp) and isinstance(address.op, (ast.Add, ast.Sub)):
            return self.base_of(address.left) or self.base_of(address.right)
        if isinstance(address, ast.Subscript):
            return self.base_of(address.value)
        if isinstance(address, ast.IfExp):
            return self.base_of(address.body) | self.base_of(address.orelse)
        if isinstance(address, ast.Call) and name_of(address).endswith(VIEWS):
            return self.base_of(self.address_in(address))
        return set()

    @staticmethod
    def address_in(call: ast.Call) -> ast.expr | None:
        if isinstance(call.func, ast.Attribute) and not re.fullmatch(r"tl|.*language", ast.unparse(call.func.value)):
            return call.func.value  # A descriptor's method.
        return next(iter([*call.args, *(word.value for word in call.keywords if word.arg in ADDRESS_KEYWORDS)]), None)

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self.bases[target.id] = self.base_of(value) or self.bases.get(target.id, set())
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for item, item_value in zip(target.elts, value.elts):
                self.assign(item, item_value)

    def call(self, call: ast.Call) -> None:
        name = name_of(call)
        if name in self.others:
            inner = Uses(self.others[name], self.others)
            given = dict(zip((parameter.arg for parameter in parameters_of(self.others[name])), call.args))
            for parameter, value in (given | {word.arg or "": word.value for word in call.keywords}).items():
                self.read |= self.base_of(value) if parameter in inner.read else set()
                self.written |= self.base_of(value) if parameter in inner.written else set()
        elif name in ("load", "store") or name.startswith("atomic_"):
            address = self.address_in(call)
            self.read |= self.base_of(address) if name != "store" else set()
            self.written |= self.base_of(address) if name != "load" else set()
            if isinstance(address, ast.Name) and call.args and isinstance(call.args[0], ast.List):
                self.descriptors |= {address.id} & self.base_of(address)


def decorated_with(function: ast.FunctionDef, word: str) -> list[ast.expr]:
    return [d for d in function.decorator_list if word in ast.unparse(d.func if isinstance(d, ast.Call) else d)]


def keys_in(nodes: list[ast.expr]) -> dict[str, str]:
    """The first value of each key of the dictionaries in them."""
    tables = [node for root in nodes for node in ast.walk(root) if isinstance(node, ast.Dict)]
    items = [item for table in tables for item in zip(table.keys, table.values)]
    return {str(key.value): ast.unparse(value) for key, value in reversed(items) if isinstance(key, ast.Constant)}


def outline_of(function: ast.FunctionDef, functions: dict[str, ast.FunctionDef]) -> dict[str, Any]:
    uses = Uses(function, functions)
    positional = [*function.args.posonlyargs, *function.args.args]
    defaults = dict(zip(reversed(positional), reversed(function.args.defaults)))
    derived, tuned = keys_in(decorated_with(function, "heuristics")), keys_in(decorated_with(function, "autotune"))
    tests = [node.test for node in ast.walk(function) if isinstance(node, (ast.If, ast.IfExp))]
    flags = {name for test in tests for name in re.split(r" and | or |^not | not ", ast.unparse(test))}
    parameters = []
    for parameter in parameters_of(function):
        name = parameter.arg
        annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
        if name not in derived:
            parameters.append(
                {
                    "name": name,
                    "annotation": annotation,
                    "read": name in uses.read,
                    "written": name in uses.written,
                    "descriptor": name in uses.descriptors,
                    "flag": name in flags,
                    "default": ast.unparse(defaults[parameter]) if parameter in defaults else tuned.get(name, ""),
                }
            )
    return {"name": function.name, "parameters": parameters}


def outline(source: Path) -> list[dict[str, Any]]:
    """The kernels: the functions under `jit` that return nothing, and that no other of them calls."""
    tree = ast.parse(source.read_bytes(), source)
    functions = {n.name: n for n in executed(tree) if isinstance(n, ast.FunctionDef) and decorated_with(n, "jit")}
    inner = {name_of(node) for f in functions.values() for node in ast.walk(f) if isinstance(node, ast.Call)}
    return [
        outline_of(function, functions)
        for name, function in functions.items()
        if name not in inner and not any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
    ]
