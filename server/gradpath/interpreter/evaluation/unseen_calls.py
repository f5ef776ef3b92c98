"""Which unknown each call of unseen code called."""

from __future__ import annotations

import ast

from gradpath.domain.values import Unknown
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run


@per_run
def callees(vm: Machine) -> dict[ast.AST, Unknown]:
    return {}
