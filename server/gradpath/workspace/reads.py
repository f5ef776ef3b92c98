"""Questions about files and folders, whose answers change less often than the listings and texts behind them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeAlias, TypeVar

from gradpath.workspace.questions import question
from gradpath.workspace.settings import STUBS_FOLDER
from gradpath.workspace.workspace import Workspace, layout_question

CONFIGURATION_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_MAX_LISTED = 2_000
_WAYS_TO_GRADIENTS = frozenset({"zero_grad", "grad", "_grad"})
_Answer = TypeVar("_Answer", bound=Hashable)
Question: TypeAlias = Callable[[Workspace, Path], _Answer]


@question
def is_file(workspace: Workspace, path: Path) -> bool:
    return path.name in workspace.listing(path.parent).files


@question
def is_folder(workspace: Workspace, path: Path) -> bool:
    return path.name in workspace.listing(path.parent).folders


def configurations_under(workspace: Workspace, folder: Path) -> tuple[Path, ...]:
    return workspace.walk(folder, CONFIGURATION_SUFFIXES, _MAX_LISTED)


def modules_under(workspace: Workspace, folder: Path) -> tuple[Path, ...]:
    return workspace.walk(folder, (".py",), _MAX_LISTED)


@layout_question
def stub_folders(workspace: Workspace, script: Path) -> tuple[Path, ...]:
    """The folders of the user's stubs for a program. The first that defines a name wins."""
    chosen = workspace.usable_settings(script).stubs
    project = workspace.project_of(script)
    nearby = (folder / STUBS_FOLDER for folder in script.parents if folder.is_relative_to(project))
    return (*chosen, *(folder for folder in nearby if is_folder(workspace, folder)))


@question
def gets_at_gradients(workspace: Workspace, path: Path) -> bool:
    """Whether a module uses one of torch's ways to a stored gradient. Code that uses none can clear none."""
    if "grad" not in workspace.text(path):
        return False
    source = workspace.source(path)
    nodes = [*ast.walk(source.tree)]
    # `autograd.grad` is called, and a gradient is not.
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Attribute(attr="grad") if node in called:
                pass
            case ast.Attribute(attr=name) | ast.Constant(str(name)) if name in _WAYS_TO_GRADIENTS:
                return True
    return bool(source.problems)
