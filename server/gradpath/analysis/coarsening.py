"""Starts a run again with less to follow, when its conditions grow so fast that it would end with nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from gradpath.autograd.host import autograd_of
from gradpath.interpreter.machine import Machine
from gradpath.workspace import ModuleLocation

_FEW_SETTINGS = 3
# How much logic a run may take: with many settings as a script and as a driven definition, and before any backward.
_SCRIPT_PATIENCE = 60_000
_DRIVEN_PATIENCE = 4_000
_PATIENCE_BEFORE_BACKWARD = 25_000
_MAX_LEFT_OUT = 2


@dataclass(frozen=True)
class Coarsening:
    defaults_only: bool = False
    left_out: tuple[Path, ...] = ()
    """The packages and modules that count as unseen code."""
    keeps_settings: bool = False
    """The defaults alone were tried, and were not enough."""


class CoarserRestart(Exception):
    """The run should start again."""

    def __init__(self, coarsening: Coarsening) -> None:
        self.coarsening = coarsening


def watch(vm: Machine, coarsening: Coarsening, start: Path, is_script: bool) -> None:
    """Apply a coarsening to a new run, and have it raise `CoarserRestart` if that is not enough."""

    def check() -> None:
        spent = vm.logic.work
        patience = _PATIENCE_BEFORE_BACKWARD // (1 + len(coarsening.left_out))
        is_stuck = spent > patience and not autograd_of(vm).has_run_backward
        may_pin = len(vm.history.settings) > _FEW_SETTINGS and not (
            coarsening.defaults_only or coarsening.keeps_settings
        )
        if may_pin and (is_stuck or spent > (_SCRIPT_PATIENCE if is_script else _DRIVEN_PATIENCE)):
            raise CoarserRestart(replace(coarsening, defaults_only=True))
        tried = len(coarsening.left_out)
        if is_stuck and tried < _MAX_LEFT_OUT and (package := _busy_package(vm, start, whole=tried > 0)):
            raise CoarserRestart(replace(coarsening, left_out=(*coarsening.left_out, package)))

    vm.budget.defaults_only, vm.imports.left_out, vm.budget.checkpoint = (
        coarsening.defaults_only,
        coarsening.left_out,
        check,
    )


def _busy_package(vm: Machine, start: Path, whole: bool) -> Path | None:
    """The part of a package, or the `whole` of it, that holds the running code and not the entry point."""
    busy = vm.frame.source.path
    if busy.parent == start.parent:
        return None
    folders = (each for each in reversed(busy.parents) if not start.is_relative_to(each))
    packages = [each for each in folders if vm.imports.workspace.submodule(ModuleLocation(None, (each,)), "__init__")]
    return [*packages, busy][0 if whole or not packages else 1]
