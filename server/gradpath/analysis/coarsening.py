"""Starts a run again with less to follow, when its conditions grow so fast that it would end with nothing."""

from __future__ import annotations

import ast
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from gradpath.autograd.events import NewOptimizer
from gradpath.autograd.host import autograd_of
from gradpath.autograd.objects import is_module
from gradpath.domain.guards import MAX_PRODUCTS
from gradpath.domain.sites import Site
from gradpath.domain.values import ABSENT
from gradpath.interpreter.evaluation import imports
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.state import MAX_WORK
from gradpath.workspace import ModuleLocation

_FEW_SETTINGS = 3
# How much logic a run may take: with many settings as a script and as a driven definition, and before any backward.
_SCRIPT_PATIENCE = 60_000
_DRIVEN_PATIENCE = 4_000
_PATIENCE_BEFORE_BACKWARD = 25_000
_LOGIC_BEFORE_BACKWARD, _WORK_BEFORE_BACKWARD = MAX_PRODUCTS // 4, MAX_WORK // 2
"""Past these, too little is left for the training itself, wherever the work went."""
_SOONER_WITH_A_MODEL = 5
_MAX_LEFT_OUT = 2
_MAX_ROUNDS = 2
"""Of leaving functions out."""
_COSTLY, _DOMINANT = 0.15, 0.5
"""The shares of the work for which a function is left out: once it has returned, and while it still runs."""


@dataclass(frozen=True)
class Coarsening:
    defaults_only: bool = False
    left_out: tuple[Path, ...] = ()
    """The packages and modules that count as unseen code."""
    functions: tuple[frozenset[ast.AST], ...] = ()
    """The functions that do, as each round has found them."""
    keeps_settings: bool = False
    """The defaults alone were tried, and were not enough."""


class CoarserRestart(Exception):
    """The run should start again."""

    def __init__(self, coarsening: Coarsening) -> None:
        self.coarsening = coarsening


def _functions_at(site: Site) -> list[ast.AST]:
    """The user's functions that are running there, innermost first."""
    frames = (each.frame for each in site.stack() if each.frame.module.is_user_code)
    return list(dict.fromkeys(frame.function.node for frame in frames if frame.function is not None))


def _outside_networks(site: Site) -> list[ast.AST]:
    """Those of them that lead to a forward pass. The pass itself is needed again once training starts."""
    frames = (each.frame for each in site.stack() if each.frame.module.is_user_code)
    passes = [
        each.function.node
        for each in frames
        if each.function and each.function.name == "forward" and is_module(each.receiver)
    ]
    functions = _functions_at(site)
    return functions[max(map(functions.index, passes), default=-1) + 1 :]


class _Profile:
    """Where a run spends its work before the first backward."""

    def __init__(self, vm: Machine) -> None:
        self._vm, self._seen = vm, 0
        self._stacks: Counter[tuple[ast.AST, ...]] = Counter()

    def sample(self) -> None:
        spent = self._vm.work + self._vm.logic.work
        self._stacks[tuple(_outside_networks(self._vm.site()))] += spent - self._seen
        self._seen = spent

    def is_mostly_over(self) -> bool:
        """Whether most of the work went to calls that have returned, and that the running package had no part in."""
        running = _functions_at(self._vm.site())
        inner = set(running[:-1])
        over = (
            work for stack, work in self._stacks.items() if inner.isdisjoint(stack) and set(stack).difference(running)
        )
        return sum(over) > _DOMINANT * self._stacks.total()

    def costly_functions(self) -> frozenset[ast.AST]:
        """Among those that made no weights, graph or optimizer: the outermost that returned, else one that runs."""
        autograd, total = autograd_of(self._vm), self._stacks.total()
        sites = [node.site for node in autograd.nodes if node.attached or node.leaf]
        sites += [event.site for event in autograd.events if isinstance(event, NewOptimizer)]
        needed = {each for site in {site.frame: site for site in sites}.values() for each in _functions_at(site)}
        running = [each for each in _outside_networks(self._vm.site()) if each not in needed]
        whole: Counter[ast.AST] = Counter()
        outermost: Counter[ast.AST] = Counter()
        for stack, work in self._stacks.items():
            whole.update(dict.fromkeys(stack, work))
            returned = [each for each in stack if each not in needed and each not in running]
            outermost.update(dict.fromkeys(returned[-1:], work))
        found = [each for each, work in outermost.items() if work >= _COSTLY * total]
        return frozenset(found or [each for each in running if whole[each] >= _DOMINANT * total > 0][:1])


def watch(vm: Machine, coarsening: Coarsening, start: Path, is_script: bool) -> None:
    """Apply a coarsening to a new run, and have it raise `CoarserRestart` if that is not enough."""
    profile, tried = _Profile(vm), len(coarsening.left_out)
    patience = _PATIENCE_BEFORE_BACKWARD // (1 + tried)
    may_profile = len(coarsening.functions) < _MAX_ROUNDS

    def check() -> None:
        nonlocal may_profile, patience
        spent, is_preparing = vm.logic.work, not vm.host.has_differentiated()
        is_stuck = spent > patience and is_preparing
        may_pin = len(vm.history.settings) > _FEW_SETTINGS and not (
            coarsening.defaults_only or coarsening.keeps_settings
        )
        if may_pin and (is_stuck or spent > (_SCRIPT_PATIENCE if is_script else _DRIVEN_PATIENCE)):
            raise CoarserRestart(replace(coarsening, defaults_only=True))
        if is_preparing and spent > patience // _SOONER_WITH_A_MODEL and (library := _busy_library(vm, start)):
            raise CoarserRestart(replace(coarsening, left_out=(*coarsening.left_out, library)))
        package = _busy_package(vm, start, whole=tried > 0) if is_stuck and tried < _MAX_LEFT_OUT else None
        if may_profile and is_preparing:
            profile.sample()
            if package or spent > _LOGIC_BEFORE_BACKWARD or vm.work > _WORK_BEFORE_BACKWARD:
                if functions := profile.costly_functions():
                    raise CoarserRestart(replace(coarsening, functions=(*coarsening.functions, functions)))
                if package and patience <= _PATIENCE_BEFORE_BACKWARD and profile.is_mostly_over():
                    patience += _PATIENCE_BEFORE_BACKWARD
                    return
                may_profile = False
        if package:
            raise CoarserRestart(replace(coarsening, left_out=(*coarsening.left_out, package)))

    vm.budget.left_out = dict.fromkeys(each for found in coarsening.functions for each in found)
    vm.budget.defaults_only, vm.imports.left_out, vm.budget.checkpoint = (
        coarsening.defaults_only,
        coarsening.left_out,
        check,
    )


def _busy_library(vm: Machine, start: Path) -> Path | None:
    """The project's own copy of a library that has a model, if that is running and the entry point is outside it."""
    frames = (each.frame for each in vm.site().stack() if each.frame.module.is_user_code)
    for path in dict.fromkeys(frame.source.path for frame in frames):
        for package in imports.packages_around(vm, path)[:1]:
            if not start.is_relative_to(package) and vm.host.module(package.name) is not ABSENT:
                return package
    return None


def _busy_package(vm: Machine, start: Path, whole: bool) -> Path | None:
    """The part of a package, or the `whole` of it, that holds the running code and not the entry point."""
    frames = (each.frame for each in vm.site().stack())
    # A stub has no location, and its work is its caller's.
    busy = next((frame.source.path for frame in frames if frame.module.location is not None), start)
    if busy.parent == start.parent:
        return None
    folders = (each for each in reversed(busy.parents) if not start.is_relative_to(each))
    packages = [each for each in folders if vm.imports.workspace.submodule(ModuleLocation(None, (each,)), "__init__")]
    return [*packages, busy][0 if whole or not packages else 1]
