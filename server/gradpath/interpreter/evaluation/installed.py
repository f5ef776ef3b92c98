"""How far the source of an installed package is followed.

Once a module of it imports a tracked package, it is read like the user's own code. Until then it is worth reading only
while it is short, as a configuration class or a progress bar is. An import or a call of it that is long counts as
unseen code, as it would if the package were missing.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from gradpath.domain import reasons
from gradpath.domain.guards import Basis, OutOfBudget
from gradpath.domain.sites import Module, Package
from gradpath.domain.values import ABSENT, Arguments, Function, Instance, Unknown, Value
from gradpath.interpreter.evaluation import calls, inlining
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.results import BlockerKind

_CHARACTERS_PER_STEP = 200
"""Parsing so many takes as long as a step of the interpreter."""
_LEAST_WORK = 60


@per_run
def package_at(vm: Machine, root: Path) -> Package:
    return Package(root.stem)


def unrelated(module: Module) -> Package | None:
    """The installed package of a module, unless that has to do with a tracked one."""
    return None if module.package is None or module.package.imports_tracked else module.package


def _unseen(package: Package) -> Unknown:
    wording = f"this part of `{package.name}` is too long to follow"
    return Unknown(reasons.reason(wording, BlockerKind.UNMODELLED, package.name), Basis.UNSEEN)


def _briefly(vm: Machine, package: Package, run: Callable[[], Value]) -> Value:
    """Each part that is given up halves the work for the package's next."""
    if inlining.is_bounded(vm) and unrelated(vm.frame.module):
        return run()
    return inlining.briefly(vm, run, max(inlining.WORK >> len(package.given_up), _LEAST_WORK))


def load(vm: Machine, package: Package, file: Path, run: Callable[[], Value]) -> Value:
    """The result of `run`, which reads and runs a module of the package, or an unknown."""
    workspace, modules = vm.imports.workspace, vm.imports.modules
    tracked = "|".join(vm.host.tracked_packages)
    package.imports_tracked |= workspace.matches(file, rf"(?m)^(?:try:\s+)?(?:import|from) (?:{tracked})\b")
    if package.imports_tracked:
        lead_out(vm)
        return run()

    def parse_and_run() -> Value:
        steps = len(workspace.text(file)) // _CHARACTERS_PER_STEP
        if vm.work + steps > vm.budget.limit:
            raise OutOfBudget
        vm.budget.steps += steps
        try:
            return run()
        except OutOfBudget:
            del modules[file]  # Half of its names are missing.
            raise

    module = ABSENT if file in package.given_up else _briefly(vm, package, parse_and_run)
    return package.given_up.setdefault(file, _unseen(package)) if module is ABSENT else module


def call(vm: Machine, package: Package, function: Function, arguments: Arguments, run: Callable[[], Value]) -> Value:
    """The result of `run`, which calls a function of an unrelated package, or else that of unseen code."""
    receiver = arguments.get(0)
    is_half_built = type(receiver) is Instance and receiver in package.half_built
    result = ABSENT if function.node in package.given_up or is_half_built else _briefly(vm, package, run)
    if result is not ABSENT:
        return result
    inlining.havoc(vm, function, arguments.values())
    if type(receiver) is Instance and function.name == "__init__":
        package.half_built.add(receiver)
    unseen = _unseen(package) if is_half_built else package.given_up.setdefault(function.node, _unseen(package))
    return calls.call(vm, unseen, arguments)


def lead_out(vm: Machine) -> None:
    """Code that matters is about to run. If a package has led to it, that can no longer be given up."""
    if vm.frame.module.package is not None:
        inlining.follow_in_full(vm)
