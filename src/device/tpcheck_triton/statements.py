"""Which global names a module's top-level statement reads, binds and changes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def body_of(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[ast.AST]:
    return [function.body] if isinstance(function, ast.Lambda) else list(function.body)


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those below it, apart from the bodies of functions."""
    yield node
    skipped = body_of(node) if isinstance(node, FUNCTIONS) else []
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield from executed(child)


def bound(node: ast.AST) -> set[str]:
    """The names that it assigns or deletes in its own scope."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Load) else {node.id}
    if isinstance(node, (ast.Lambda, *COMPREHENSIONS)):
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in bound(child)}


def declared_global(node: ast.AST) -> set[str]:
    return {name for inner in ast.walk(node) if isinstance(inner, ast.Global) for name in inner.names}


def read_now(node: ast.AST) -> set[str]:
    """The names that it reads as it runs."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    skipped = body_of(node) if isinstance(node, FUNCTIONS) else []
    names = {name for child in ast.iter_child_nodes(node) if child not in skipped for name in read_now(child)}
    if isinstance(node, COMPREHENSIONS):
        names -= {name for generator in node.generators for name in bound(generator.target)}
        names |= read_now(node.generators[0].iter)
    return names | bound(node.target) if isinstance(node, ast.AugAssign) else names


def read_later(node: ast.AST) -> set[str]:
    """The names that its functions read when they are called or compiled."""
    names: set[str] = set()
    for function in executed(node):
        if isinstance(function, FUNCTIONS):
            body = body_of(function)
            local = {argument.arg for argument in ast.walk(function.args) if isinstance(argument, ast.arg)}
            local |= {name for part in body for name in bound(part)} - declared_global(function)
            names |= {name for part in body for name in read_now(part) | read_later(part)} - local
    return names


def targets(node: ast.AST) -> Iterator[ast.expr]:
    """The objects that it may change in place: `a` in `a[i] = v`, `a.b = v` and `a.append(v)`."""
    for inner in executed(node):
        if isinstance(inner, (ast.Attribute, ast.Subscript)) and not isinstance(inner.ctx, ast.Load):
            yield inner.value
        elif isinstance(inner, ast.Expr) and isinstance(inner.value, ast.Call):
            if isinstance(inner.value.func, ast.Attribute):
                yield inner.value.func.value


def handed_over(node: ast.AST) -> set[str]:
    """`a` in a statement `fill(a)`."""
    calls = (inner.value for inner in executed(node) if isinstance(inner, ast.Expr))
    arguments = (argument for call in calls if isinstance(call, ast.Call) for argument in call.args)
    return {argument.id for argument in arguments if isinstance(argument, ast.Name)}


def makes_container(node: ast.AST) -> bool:
    value = getattr(node, "value", None)
    if isinstance(value, ast.Call):
        return ast.unparse(value.func).lower().endswith(("list", "dict", "set"))
    return isinstance(value, (ast.List, ast.Dict, ast.Set, *COMPREHENSIONS))


def changed(node: ast.AST) -> set[str]:
    names = set()
    for target in targets(node):
        while isinstance(target, (ast.Attribute, ast.Subscript)):
            target = target.value
        if isinstance(target, ast.Name):
            names.add(target.id)
    return names


def changed_by_call(function: ast.FunctionDef) -> set[str]:
    return declared_global(function) | {name for part in function.body for name in changed(part)} & read_later(function)


def called(node: ast.AST) -> set[str]:
    calls = (inner.func for inner in executed(node) if isinstance(inner, ast.Call))
    return {function.id for function in calls if isinstance(function, ast.Name)}


def sets_environment(node: ast.AST) -> bool:
    """Whether it changes where modules are found, or the variables that Triton reads."""
    augmented = [inner.target for inner in executed(node) if isinstance(inner, ast.AugAssign)]
    return any(ast.unparse(target) in ("sys.path", "os.environ") for target in (*targets(node), *augmented))


def annotates_with_torch(node: ast.AST) -> bool:
    annotations = (getattr(inner, "annotation", None) or getattr(inner, "returns", None) for inner in executed(node))
    return any(annotation and "torch" in read_now(annotation) for annotation in annotations)


def is_main_guard(node: ast.If) -> bool:
    return ast.unparse(node.test) == "__name__ == '__main__'"
