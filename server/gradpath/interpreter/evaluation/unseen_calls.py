"""What is known of the unseen code that a program calls."""

from __future__ import annotations

import ast
import sys

from gradpath.domain import reasons
from gradpath.domain.values import Unknown, Value
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run
from gradpath.results import BlockerKind


@per_run
def callees(vm: Machine) -> dict[ast.AST, Unknown]:
    """Which unknown each call of unseen code called."""
    return {}


def is_imported(callee: Unknown) -> bool:
    """Whether it is a name in a module that cannot be seen, and no part of an object that came from there."""
    why = reasons.of_label(callee.label)
    return bool(why.subject) and why.call is None and why.kind is not BlockerKind.NO_CALLER


def is_unpredictable(vm: Machine, code: Value) -> bool:
    """Whether unseen code may have any effect. Those of the standard library and of a tracked package have models."""
    if type(code) is not Unknown or code.is_plain:
        return False
    why = reasons.of_label(code.label)
    package = why.subject.partition(".")[0] if why.kind is BlockerKind.UNMODELLED else ""
    return package not in sys.stdlib_module_names and package not in vm.host.tracked_packages
