"""Imports. A module's body runs when something from it is first used, so unused imports cost nothing."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path

from gradpath.domain import reasons
from gradpath.domain.guards import ALWAYS, NEVER, Basis
from gradpath.domain.sites import Frame, Module, Package
from gradpath.domain.values import ABSENT, Class, Content, Deferred, Function, Unknown, Value
from gradpath.interpreter.evaluation import attributes, installed, scopes, statements
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.interpreter.protocol import Model, Native
from gradpath.results import BlockerKind
from gradpath.workspace import ModuleLocation

_MAX_LIBRARY_MODULES = 150


class Library(Model):
    """A module that `Host.library` models."""

    type_names = ("builtins.module",)

    def __init__(self, dotted: str) -> None:
        self.dotted = dotted

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "__dict__":
            return attributes.ModuleNames(self)
        dotted, patches = f"{self.dotted}.{name}", _patches(vm)
        if dotted in patches:
            return vm.read(patches[dotted])
        value = vm.host.library(dotted)
        name = dotted.removeprefix("fallback.")
        return unseen(vm, name, f"`{name}` is not modelled") if value is ABSENT else value

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        vm.escape(value)
        vm.write(_patches(vm), f"{self.dotted}.{name}", value, ALWAYS, self.attribute(vm, name))


@per_run
def _patches(vm: Machine) -> dict[str, Content]:
    """By dotted name, what the program has put in the place of a library's own, as of `torch.FloatTensor`."""
    return {}


FIXED = frozenset({Deferred, Library, Module, Function, Class, Native, Unknown, str})
"""The kinds of global that a program does not change as it runs."""


@per_run
def _unseen_names(vm: Machine) -> dict[str, Unknown]:
    return {}


@per_run
def _left_out_so_far(vm: Machine) -> set[Path]:
    return set()


def unseen(vm: Machine, dotted: str, reason: str, kind: BlockerKind = BlockerKind.UNMODELLED) -> Unknown:
    """The one unknown for a dotted name that cannot be followed."""
    return _unseen_names(vm).setdefault(dotted, Unknown(reasons.reason(reason, kind, dotted), Basis.UNSEEN))


def force(vm: Machine, deferred: Deferred, names: dict[str, Content], name: str) -> Value:
    if deferred.started:
        return Unknown("it is imported in a cycle", Basis.UNSEEN)
    deferred.started = True
    frame, node = vm.frame, vm.node
    vm.frame, vm.node = deferred.site.frame, deferred.site.node
    value = deferred.fetch()
    vm.frame, vm.node = frame, node
    deferred.started = False
    if names.get(name) is deferred:
        names[name] = value
    return value


def run_module(vm: Machine, module: Module) -> Frame | None:
    """Run a module's body as if at the start of the program, and return its scope."""
    if module.source is None:
        return None
    frame = Frame(module, module.source, None, None, ALWAYS)
    frame.names = module.names
    module.names["__file__"] = str(module.source.path)
    saved = getattr(vm, "frame", frame), getattr(vm, "node", module.source.tree), vm.path_condition, vm.unwinding
    write_set, handlers = vm.passes.write_set, vm.handlers
    vm.frame, vm.node, vm.path_condition, vm.unwinding, vm.passes.write_set, vm.handlers = (
        frame,
        module.source.tree,
        ALWAYS,
        NEVER,
        None,
        [],
    )
    vm.host.isolated(partial(statements.run, vm, module.source.tree.body))
    vm.frame, vm.node, vm.path_condition, vm.unwinding = saved
    vm.passes.write_set, vm.handlers = write_set, handlers
    return frame


@per_run
def packages_around(vm: Machine, path: Path) -> list[Path]:
    """The packages that hold a file or a folder, outermost first."""
    is_package = partial(vm.imports.workspace.submodule, name="__init__")
    return [*takewhile(lambda each: is_package(ModuleLocation(None, (each,))), path.parents)][::-1]


@per_run
def replaced_by_models(vm: Machine) -> dict[str, None]:
    """The project's own copies of libraries that were left out, and for which the libraries' models stood in."""
    return {}


def _model_of(vm: Machine, path: Path) -> Value:
    """The model for a module in the project's own copy of a library, or ABSENT."""
    packages = [each.name for each in packages_around(vm, path)]
    dotted = ".".join(packages if path.stem == "__init__" else [*packages, path.stem])
    model = vm.host.module(dotted) if packages else ABSENT
    if model is not ABSENT:
        replaced_by_models(vm)[packages[0]] = None
    return model


def load(vm: Machine, name: str, location: ModuleLocation) -> Value:
    key = location.file or location.folders[0]
    if (module := vm.imports.modules.get(key)) is not None:
        return module
    if left_out := next((each for each in vm.imports.left_out if key.is_relative_to(each)), None):
        model = _model_of(vm, key)
        return _leave_out(vm, name, left_out) if model is ABSENT else model
    if vm.imports.workspace.is_user_code(key):
        installed.lead_out(vm)
        return _read(vm, name, location, None)
    if sum(not other.is_user_code for other in vm.imports.modules.values()) >= _MAX_LIBRARY_MODULES:
        return unseen(vm, name, f"`{name}` lies too deep in other people's libraries", BlockerKind.LIMIT)
    root, *_ = *packages_around(vm, key), key
    package = installed.package_at(vm, root)
    read = partial(_read, vm, name, location, package)
    return installed.load(vm, package, location.file, read) if location.file else read()


def _leave_out(vm: Machine, name: str, left_out: Path) -> Unknown:
    parts = name.split(".")
    shown = parts[: parts.index(left_out.stem) + 1] if left_out.stem in parts else [left_out.stem]
    reason = f"`{'.'.join(shown)}` takes too long to follow"
    if left_out not in (told := _left_out_so_far(vm)):
        told.add(left_out)
        vm.note_exhaustion(reason)
    return unseen(vm, name, reason, BlockerKind.LIMIT)


def _read(vm: Machine, name: str, location: ModuleLocation, package: Package | None) -> Value:
    source = vm.imports.workspace.source(location.file) if location.file else None
    module = Module(name, location, source, is_user_code=package is None)
    vm.imports.modules[location.file or location.folders[0]], module.package = module, package
    if source is not None and any(problem.whole_file for problem in source.problems):
        return unseen(vm, name, f"`{name}` could not be read")
    run_module(vm, module)
    return module


def _written_by_cell(vm: Machine, name: str, notebook: Path) -> Module | None:
    file = f"{name.replace('.', '/')}.py"
    source, path = vm.imports.workspace.source(notebook).written.get(file), notebook.parent / file
    if source is not None and path not in vm.imports.modules:
        vm.imports.modules[path] = Module(name, None, source, is_user_code=True)
        run_module(vm, vm.imports.modules[path])
    return None if source is None else vm.imports.modules[path]


def find(vm: Machine, name: str, importer: Path, level: int = 0) -> Value:
    """The module of that name: the user's own, else a model of it, else the installed library's source."""
    if importer.suffix == ".ipynb" and (written := _written_by_cell(vm, name, importer)):
        return written
    if not level and importer in vm.imports.modules and vm.imports.modules[importer].is_stub:
        # A stub gets the libraries that the program would, and what lies beside it is none of them.
        importer = next(iter(vm.imports.modules))
    location = vm.imports.workspace.resolve(name, importer, level, vm.imports.search)
    vm.imports.lookups[name, importer, level, tuple(vm.imports.search)] = location
    # Only the user's code can mean a file in place of a model.
    own = location is not None and vm.imports.workspace.is_user_code(location.file or location.folders[0])
    own = own and vm.frame.module.is_user_code
    if not level and not (own and location is not None and location.file is not None):
        value = vm.host.module(name)
        if value is not ABSENT:
            return value
        if name.partition(".")[0] in sys.stdlib_module_names:
            return unseen(vm, name, f"`{name}` is not modelled")
    if location is None and name == importer.stem and vm.imports.search[:1] == [importer.parent] and not level:
        location = ModuleLocation(importer)  # A script can import itself.
    if location is None:
        # Some libraries are better read than modelled, so their models serve only when the source is missing.
        fallback = ABSENT if level else vm.host.library(f"fallback.{name}")
        return (
            fallback
            if fallback is not ABSENT
            else unseen(vm, "." * level + name, f"`{'.' * level}{name}` was not found", BlockerKind.MISSING_MODULE)
        )
    return load(vm, name or "package", location)


def starred(vm: Machine, module: Module, name: str, seen: frozenset[Module] = frozenset()) -> Value:
    """A name that `import *` brought into a module, or ABSENT."""
    for position in reversed(range(len(module.stars))):
        source = module.stars[position]
        if type(source) is Deferred:
            source = module.stars[position] = force(vm, source, {}, "")
        value: Value = ABSENT
        if type(source) is Module and source is not module and source not in seen:
            value = member(vm, source, name) if name in source.names else starred(vm, source, name, seen | {module})
        elif isinstance(source, Library) and vm.host.library(f"builtins.{name}") is ABSENT:
            value = vm.host.library(f"{source.dotted}.{name}", guess=False)
        if value is not ABSENT:
            return value
    return ABSENT


def member(vm: Machine, module: Module, name: str) -> Value:
    content = module.names.get(name, ABSENT)
    if type(content) is Deferred and not content.started:
        return force(vm, content, module.names, name)
    if content is not ABSENT and type(content) is not Deferred:
        vm.counts.outer_reads += type(content) not in FIXED
        return vm.read(content)
    location = module.location and vm.imports.workspace.submodule(module.location, name)
    if location:
        return load(vm, f"{module.name}.{name}", location)
    value = starred(vm, module, name)
    return unseen(vm, f"{module.name}.{name}", f"`{name}` is not in `{module.name}`") if value is ABSENT else value


def _bind(vm: Machine, name: str, fetch: Callable[[], Value]) -> None:
    frame = vm.frame
    if frame.parent is None and (name not in frame.names or vm.path_condition == frame.born):
        frame.names[name] = Deferred(fetch, vm.site())
    else:
        scopes.store(vm, name, fetch())


def run_import(vm: Machine, node: ast.Import) -> None:
    vm.node = node
    for alias in node.names:
        target = alias.name if alias.asname else alias.name.partition(".")[0]
        _bind(vm, alias.asname or target, partial(find, vm, target, vm.frame.source.path))


def run_import_from(vm: Machine, node: ast.ImportFrom) -> None:
    vm.node = node
    module = partial(find, vm, node.module or "", vm.frame.source.path, node.level)

    def fetch(name: str) -> Value:
        return attributes.get(vm, module(), name)

    for alias in node.names:
        if alias.name == "*":
            vm.frame.module.stars.append(Deferred(module, vm.site()))
        else:
            _bind(vm, alias.asname or alias.name, partial(fetch, alias.name))
