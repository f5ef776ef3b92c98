"""A module's body runs when something from it is first used, but one that registers itself may never be used by name.

So when a table that was made at import time lacks a key, the imported modules that could add it are run.
"""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from gradpath.domain.values import Class, Dict, Function, Instance, Layered
from gradpath.interpreter.evaluation import imports, inlining
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.workspace import ModuleLocation, reads

_MAX_MODULES = 400
_LISTS_A_FOLDER = ("iter_modules(", "walk_packages(", "listdir(", "scandir(", "glob(")
_ENTRIES = (Class, Function, Instance, Layered, Dict)


def complete(vm: Machine, table: Dict, key: str) -> None:
    """Called before `key` is found to be missing."""
    is_registry = table.names and key and all(type(each) in _ENTRIES for each in table.slots.values())
    if is_registry and not _is_importing(vm):
        *_, outermost = table.names[0].stack()
        if outermost.frame.module.is_user_code and outermost.frame.module.name != "__main__":
            run_modules_that_mention(vm, key)


def complete_overloads(vm: Machine, function: str) -> None:
    """Called before a generic function of that name picks among its overloads."""
    if not _is_importing(vm):
        run_modules_that_mention(vm, f"{function}.register")


def _is_importing(vm: Machine) -> bool:
    """While a module registers itself, it is right that the later ones have not."""
    *_, outermost = vm.site().stack()
    return outermost.frame.module is not next(iter(vm.imports.modules.values()))


def run_modules_that_mention(vm: Machine, word: str) -> None:
    """A key is a string in its module, or the name of a class there, or that of the file."""
    word = word.lower()
    for path, text in _imported(vm, len(vm.imports.modules)).items():
        if path not in vm.imports.modules and word in text:
            inlining.follow_in_full(vm)
            is_package = path.stem == "__init__"
            name, folders = (path.parent.name, (path.parent,)) if is_package else (path.stem, ())
            imports.load(vm, name, ModuleLocation(path, folders))


@per_run
def _imported(vm: Machine, loaded: int) -> dict[Path, str]:
    """The user's files that are imported, directly or not, and have not run: name and text, in lower case."""
    workspace = vm.imports.workspace
    paths = [path for path, module in vm.imports.modules.items() if module.is_user_code and module.source is not None]
    known = set(paths)
    for path in paths:
        if len(paths) < _MAX_MODULES:
            imported = workspace.imports(path)
            if workspace.mentions(path, ("import_module(",)) and workspace.mentions(path, _LISTS_A_FOLDER):
                imported += reads.modules_under(workspace, path.parent)
            paths += [each for each in dict.fromkeys(imported) if each not in known]
            known.update(imported)
    return {path: _lowered(path.name, workspace.text(path)) for path in paths if path not in vm.imports.modules}


@lru_cache(maxsize=_MAX_MODULES)
def _lowered(name: str, text: str) -> str:
    return f"{name}\n{text}".lower()
