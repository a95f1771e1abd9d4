"""Imports the user's modules, running only the top-level statements that a wanted name depends on.

So a file's benchmarks do not run, and neither do its imports of things that its kernels do not use.
"""

from __future__ import annotations

import __future__

import ast
import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from . import statements
from .problems import Missing, Problem, problem_of

user_files: dict[str, bytes] = {}  # The contents of each module so far.
UNBOUND = object()


def ignore_settings() -> None:
    """With these, Triton would make no PTX, or none with lines for the target."""
    for name in ("TRITON_INTERPRET", "TRITON_DISABLE_LINE_INFO", "TRITON_OVERRIDE_ARCH", "TRITON_CACHE_MANAGER"):
        os.environ.pop(name, None)


@dataclass
class Statement:
    node: ast.stmt
    binds: set[str]
    affects: set[str]  # Those, and the names whose values it may change in place.
    has_run: bool = False
    left: dict[str, object] = field(default_factory=dict)


class Slicer:
    def __init__(self, module: ModuleType, path: str) -> None:
        self.globals = vars(module)
        self.path = path
        self.statements: list[Statement] = []
        self.running: list[int] = []  # More than one in a circular import.
        self.own_getattr: Any = None
        self.globals.update(__getattr__=self.attribute, __dir__=self.names)
        self.has_lazy_annotations = False

    def read(self) -> None:
        user_files[self.path] = Path(self.path).read_bytes()
        effects: dict[str, set[str]] = {}
        imported: set[str] = set()
        containers: set[str] = set()
        for node in self.split(ast.parse(user_files[self.path], self.path).body):
            binds = statements.bound(node)
            imported.update(*(statements.bound(n) for n in statements.executed(node) if isinstance(n, ast.alias)))
            if isinstance(node, ast.FunctionDef):
                effects[node.name] = statements.changed_by_call(node)
            changes = statements.changed(node).union(*(effects.get(name, ()) for name in statements.called(node)))
            containers |= binds if statements.makes_container(node) else set()
            changes |= statements.handed_over(node) & containers
            # `torch.manual_seed(0)` and `kernel.warmup(x)` change nothing that is compiled.
            self.statements.append(Statement(node, binds, binds | (changes - imported - effects.keys())))
            if statements.sets_environment(node):
                self.run({len(self.statements) - 1})
                ignore_settings()
        self.hide_unsettled()

    def split(self, nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
        """Gives each imported name a statement of its own."""
        for node in nodes:
            if isinstance(node, ast.If) and statements.is_main_guard(node):
                yield from self.split(node.orelse)
            elif isinstance(node, ast.Import):
                yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module == "__future__":
                self.has_lazy_annotations |= any(alias.name == "annotations" for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for alias in self.exports(node) if node.names[0].name == "*" else node.names:
                    yield ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
            else:
                yield node

    def exports(self, node: ast.ImportFrom) -> list[ast.alias]:
        try:
            module = importlib.import_module("." * node.level + (node.module or ""), self.globals["__package__"])
        except ImportError:
            return []  # A kernel that needs one of its names is told that the name is not defined.
        names = getattr(module, "__all__", None) or [name for name in dir(module) if not name.startswith("_")]
        return [ast.copy_location(ast.alias(name), node) for name in names]

    def affecting(self, name: str, end: int | None = None) -> set[int]:
        return {index for index, statement in enumerate(self.statements[:end]) if name in statement.affects}

    def run(self, wanted: set[int]) -> None:
        needed: set[int] = set()
        while wanted:
            index = wanted.pop()
            needed.add(index)
            if not self.statements[index].has_run:
                node = self.statements[index].node
                wanted.update(*(self.affecting(name, index) for name in statements.read_now(node)))
                wanted.update(*(self.affecting(name) for name in statements.read_later(node)))
                wanted -= needed
        for index in sorted(needed):
            if not self.statements[index].has_run:
                self.rewind(index)
                self.running.append(index)
                self.execute(self.statements[index])
                self.running.pop()
        if needed and self.running:
            self.rewind(self.running[-1])
        elif needed:
            self.rewind(len(self.statements))
            self.hide_unsettled()

    def hide_unsettled(self) -> None:
        """So that whoever asks for such a name gets the value that it has once the whole module has run."""
        held = {name for statement in self.statements for name in statement.left}
        for statement in self.statements:
            for name in () if statement.has_run else statement.affects & held:
                self.globals.pop(name, None)

    def rewind(self, end: int) -> None:
        """Statements run out of order, and a name that is bound twice must have the value that it had at `end`."""
        for statement in self.statements[:end]:
            for name, value in statement.left.items():
                if value is UNBOUND:
                    self.globals.pop(name, None)
                else:
                    self.globals[name] = value

    def execute(self, statement: Statement) -> None:
        statement.has_run = True
        before = {name: self.globals.get(name, UNBOUND) for name in statement.affects}
        try:
            is_lazy = self.has_lazy_annotations or statements.annotates_with_torch(statement.node)
            flags = __future__.annotations.compiler_flag if is_lazy else 0
            code = compile(ast.Module([statement.node], []), self.path, "exec", flags, dont_inherit=True)
            exec(code, self.globals)
        except (Exception, Problem, SystemExit) as error:
            self.globals.update(dict.fromkeys(statement.affects, Missing(problem_of(error, user_files), error)))
        after = {name: self.globals.get(name, UNBOUND) for name in statement.affects}
        statement.left = {name: value for name, value in after.items() if value is not before[name]}
        if "__getattr__" in statement.left:
            self.own_getattr, self.globals["__getattr__"] = statement.left.pop("__getattr__"), self.attribute

    def attribute(self, name: str) -> Any:
        """The module's `__getattr__`. Triton takes no subclass of ModuleType for a module."""
        self.run(self.affecting(name))
        if name not in self.globals and not name.startswith("__"):
            # The module's own `__getattr__`, or a `setattr`, may give it.
            self.run(self.affecting("__getattr__"))
            if self.own_getattr is not None:
                return self.own_getattr(name)
            if not self.affecting(name) and not self.has_submodule(name):
                self.run({i for i, s in enumerate(self.statements) if isinstance(s.node, (ast.Expr, ast.For))})
        if name not in self.globals:
            raise AttributeError(f"module {self.globals['__name__']!r} has no attribute {name!r}")
        value = self.globals[name]
        if isinstance(value, Missing) and isinstance(value.cause, ImportError):
            raise value.cause  # Whoever imports the name may have a fallback.
        return value

    def names(self) -> list[str]:
        return sorted({name for statement in self.statements for name in statement.binds})

    def has_submodule(self, name: str) -> bool:
        return PathFinder.find_spec(name, self.globals.get("__path__", [])) is not None


class SlicingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        Slicer(module, os.path.abspath(self.path)).read()


@cache
def holds_installed(folder: Path) -> bool:
    standard = folder.is_relative_to(sysconfig.get_path("stdlib"))
    return standard or folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


class SlicingFinder:
    """Slices the source's own package, and whatever else is not installed."""

    def __init__(self, source: Path, package: str) -> None:
        self.source = source
        self.packages = {package}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if path is None:
            # A folder above the source may be a package without `__init__.py`.
            spec = spec or PathFinder.find_spec(name, [str(f.parent) for f in self.source.parents if f.name == name])
            places = spec.submodule_search_locations or [spec.origin or ""] if spec else []
            if name != "torch" and any(not holds_installed(Path(place).parent) for place in places):
                self.packages.add(name)
        if spec is None or name.partition(".")[0] not in self.packages:
            return None
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = SlicingLoader(name, spec.loader.path)
        return spec


def packages_above(source: Path) -> list[Path]:
    """From the outermost, which has an `__init__.py` or is what the source's relative imports reach."""
    imports = (node for node in ast.walk(ast.parse(source.read_bytes(), source)) if isinstance(node, ast.ImportFrom))
    depth = max((node.level for node in imports), default=0)
    for level, folder in enumerate(source.parents, 1):
        if level > depth and not folder.name.isidentifier():
            break
        if (folder / "__init__.py").exists():
            depth = max(depth, level)
    return list(source.parents)[:depth][::-1]


def import_source(source: Path, include: list[str]) -> ModuleType:
    packages = packages_above(source)
    names = [folder.name.replace(".", "_") for folder in packages]
    if names and names[0] in sys.modules:
        names[0] += "_"
    sys.path[:0] = [*include, str((packages[0] if packages else source).parent)]
    sys.path.append(str(source.parent))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), SlicingFinder(source, names[0] if names else ""))

    for depth, folder in enumerate(packages, 1):
        package = load(".".join(names[:depth]), folder / "__init__.py")
    if packages and source.name == "__init__.py":
        return package
    name = ".".join([*names, source.stem.replace(".", "_")])
    return load(name + "_" if not packages and name in sys.modules else name, source)


def load(name: str, path: Path) -> ModuleType:
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path, loader=SlicingLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if path.exists():
        spec.loader.exec_module(module)
    return module
