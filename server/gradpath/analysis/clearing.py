"""Whether the program's own source can clear a gradient, in the parts that a run followed or in the others."""

from __future__ import annotations

from pathlib import Path

from gradpath.autograd.events import Escape
from gradpath.autograd.host import autograd_of
from gradpath.interpreter.machine import Machine
from gradpath.workspace import reads


def is_in_source(vm: Machine) -> bool:
    """True as well where it does not matter, so that the run does not depend on the answer."""
    workspace, known = vm.imports.workspace, dict[Path, bool]()
    if not (vm.history.exhaustions or any(type(each) is Escape and each.leaves for each in autograd_of(vm).events)):
        return True
    modules = (each for each in vm.imports.modules.values() if each.location is not None or each.is_user_code)
    return not all(map(workspace.is_user_code, vm.imports.left_out)) or any(
        workspace.leads_to(each.source.path, reads.gets_at_gradients, known) for each in modules if each.source
    )
