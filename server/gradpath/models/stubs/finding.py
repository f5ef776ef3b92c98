"""Finds the stub that defines a library name."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeAlias
from weakref import WeakKeyDictionary

from gradpath.domain.sites import Module
from gradpath.domain.values import ABSENT, Arguments, Class, Value
from gradpath.interpreter.evaluation import imports
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.launch import launch_of
from gradpath.syntax import Source
from gradpath.workspace import reads

_Index: TypeAlias = Mapping[str, Sequence[Path]]
"""By dotted name, the files that stand for a module. A folder without `__init__.py` has none."""
_OWN_STUBS = Path(__file__).with_name("library")
_ANY_OTHER_NAME = "__getattr__"
_EXPORTS: WeakKeyDictionary[Source, frozenset[str]] = WeakKeyDictionary()


def _bound_names(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
            yield name
        case ast.Assign(targets):
            yield from (node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
        case ast.ImportFrom(names=aliases):
            # As in a type stub, only `import x as x` passes a name on.
            yield from (alias.name for alias in aliases if alias.asname == alias.name)


def _exports(source: Source) -> frozenset[str]:
    if source not in _EXPORTS:
        _EXPORTS[source] = frozenset(name for statement in source.tree.body for name in _bound_names(statement))
    return _EXPORTS[source]


@lru_cache(maxsize=8)
def _index(users: tuple[tuple[Path, tuple[Path, ...]], ...]) -> _Index:
    """`users` has each folder of the user's with its files."""
    found: dict[str, list[Path]] = {}
    for root, paths in (*users, (_OWN_STUBS, tuple(_OWN_STUBS.rglob("*.py")))):
        for path in paths:
            parts = path.parent.relative_to(root).parts + (() if path.stem == "__init__" else (path.stem,))
            for depth in range(1, len(parts)):
                found.setdefault(".".join(parts[:depth]), [])
            found.setdefault(".".join(parts), []).append(path)
    return found


class Stubs:
    """The stubs of one run: the user's, then ours. A stub runs when one of its names is first used."""

    def __init__(self, vm: Machine) -> None:
        self._vm, self._launch = vm, launch_of(vm)
        self._made: dict[str, Value] = {}
        self._definers: dict[str, dict[str, Path]] = {}
        """By module and name, the first stub that defines it."""

    @cached_property
    def _paths(self) -> _Index:
        ask = self._launch.ask
        folders = ask(reads.stub_folders, self._launch.script)
        return _index(tuple((folder, ask(reads.modules_under, folder)) for folder in folders))

    def has_module(self, dotted: str) -> bool:
        return dotted in self._paths

    def covers(self, module: str) -> bool:
        """Whether a module has a stub, or lies in a package that has."""
        return any(self._paths.get(each) for each in _outwards(module))

    def defined(self, dotted: str) -> Value:
        """What the stub of this very module defines, or ABSENT."""
        module, _, name = dotted.rpartition(".")
        if module not in self._definers:
            paths = reversed(self._paths.get(module, ()))
            self._definers[module] = {each: path for path in paths for each in _exports(self._source(path))}
        path = self._definers[module].get(name)
        return ABSENT if path is None else self._member(module, path, name)

    def inherited(self, dotted: str) -> Value:
        """A library passes its names up to its packages, so the stub of a package answers for the modules in it."""
        module, _, name = dotted.rpartition(".")
        found = (self.defined(f"{package}.{name}") for package in _outwards(module))
        return next((value for value in found if value is not ABSENT), ABSENT)

    def made(self, dotted: str) -> Value:
        """What the nearest module-level `__getattr__` gives, or ABSENT."""
        module, _, name = dotted.rpartition(".")
        if dotted not in self._made:
            hook = self.inherited(f"{module}.{_ANY_OTHER_NAME}")
            self._made[dotted] = ABSENT if hook is ABSENT else api.call(self._vm, hook, Arguments([name]))
        return ABSENT if self._made[dotted] is None else self._made[dotted]

    def _source(self, path: Path) -> Source:
        source = self._launch.source(path)
        for problem in source.problems[:1]:
            self._launch.note(f"The stub `{path.name}` has a mistake at line {problem.span.line}. {problem.message}")
        return source

    def _member(self, dotted: str, path: Path, name: str) -> Value:
        vm = self._vm
        module = vm.imports.modules.get(path)
        if module is None:
            module = vm.imports.modules[path] = Module(dotted, None, self._source(path), is_user_code=False)
            module.is_bystander = False
            imports.run_module(vm, module)
            for cls in module.names.values():
                if type(cls) is Class and cls.frame is not None and cls.frame.module is module and "." not in cls.name:
                    cls.name = f"{dotted}.{cls.name}"
        return imports.member(vm, module, name)


def _outwards(dotted: str) -> Iterator[str]:
    while dotted:
        yield dotted
        dotted = dotted.rpartition(".")[0]
