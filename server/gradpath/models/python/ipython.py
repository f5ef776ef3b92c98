"""IPython's `%run`. The reader writes it as the call that IPython makes of it."""

from __future__ import annotations

import shlex
from contextlib import suppress
from itertools import takewhile

from gradpath.domain.sites import Module
from gradpath.domain.values import Arguments, Unknown, Value
from gradpath.interpreter.evaluation import imports, scopes
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.launch import launch_of
from gradpath.syntax import Source
from gradpath.workspace import ModuleLocation, reads

_MAX_RUNS = 16


@api.per_run
def _started(vm: Machine) -> list[Source]:
    return []


def _source(vm: Machine, name: str) -> Source | None:
    launch, written = launch_of(vm), vm.imports.workspace.source(vm.frame.source.path).written
    for spelling in (name, f"{name}.py", f"{name}.ipynb"):
        if spelling.removeprefix("./") in written:
            return written[spelling.removeprefix("./")]
        if spelling.endswith((".py", ".ipynb")) and (path := launch.find(spelling, reads.is_file)):
            return launch.source(path)
    return None


def _run(vm: Machine, line: str) -> None:
    """The file runs as a script, and then its names are the notebook's. With `-i` it also starts with those."""
    launch, notebook, words = launch_of(vm), vm.frame.module, []
    with suppress(ValueError):
        words = shlex.split(line, comments=True)
    flags = list(takewhile(lambda word: word.startswith("-"), words))
    name, *arguments = words[len(flags) :] or [""]
    source = _source(vm, name.replace(".", "/") if "-m" in flags else name)
    if source is None or len(_started(vm)) >= _MAX_RUNS:
        cause = "its file is not in the project" if source is None else f"it comes after {_MAX_RUNS} others"
        vm.note_exhaustion(f"`%run {name}` was not followed, as {cause}")
        return
    _started(vm).append(source)
    module = Module(source.path.stem if "-n" in flags else "__main__", ModuleLocation(source.path), source, True)
    if "-i" in flags or source.path.suffix == ".ipynb":
        module.names, module.stars = notebook.names, notebook.stars
    vm.imports.modules[source.path.with_name(f"{source.path.name} {len(_started(vm))}")] = module
    if source.path.parent not in vm.imports.search:
        vm.imports.search.append(source.path.parent)
    outer, launch.arguments = launch.arguments, tuple(arguments)
    imports.run_module(vm, module)
    launch.arguments = outer
    if module.names is not notebook.names:
        notebook.stars += module.stars
        for defined in [each for each in module.names if not each.startswith("__")]:
            scopes.store(vm, defined, imports.member(vm, module, defined))


@api.function("IPython.shell", "run_line_magic")
def _line_magic(vm: Machine, arguments: Arguments) -> Value:
    if arguments.get(0) == "run" and isinstance(line := arguments.get(1), str):
        _run(vm, line)
    return Unknown("it comes from an IPython magic")


for _module in ("builtins", "IPython"):
    api.define(_module, "get_ipython", lambda vm, _: api.Library("IPython.shell"))
