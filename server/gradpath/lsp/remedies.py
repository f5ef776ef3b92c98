"""The clicks that help with a training step that was not checked. Each text is valid before it is filled in."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gradpath.results import Blocker, BlockerKind
from gradpath.syntax import split_lines
from gradpath.workspace import Workspace
from gradpath.workspace.settings import STUBS_FOLDER

Remedy = dict[str, object]

_OWN_TABLE = re.compile(r"\s*\[\s*tool\.gradpath\s*\]")
_STUB = '''\
"""What `{package}` does to weights and graphs. gradpath reads this in place of the library, and never runs it.

`tensor(*inputs, saves=True)` is a differentiable result, `data()` is anything without a graph, and a subclass of
`torch.nn.Module` with a `torch.nn.Parameter(tensor())` is a network.
"""

import torch
from gradpath.intrinsics import data, tensor, unknown
'''
_DEFINITION = """

def {name}(*args, **kwargs):
    return unknown("the stub of `{name}` is still to be written", args, kwargs)
"""


def remedies(workspace: Workspace, blocker: Blocker, script: Path | None) -> Iterator[Remedy]:
    """`script` is one that runs the step's file, if any does."""
    place = script or blocker.span.path
    if blocker.kind is BlockerKind.MISSING_MODULE:
        yield {"kind": "environment", "title": "Choose the environment…"}
    if blocker.kind in (BlockerKind.MISSING_MODULE, BlockerKind.UNMODELLED):
        yield from _stub(workspace.project_of(place), blocker.subject)
    elif blocker.kind in (BlockerKind.UNKNOWN_VALUE, BlockerKind.UNREACHED) and script and os.path.isfile(script):
        file = _settings_file(workspace, script)
        name = json.dumps(Path(os.path.relpath(script, file.parent)).as_posix(), ensure_ascii=False)
        title = f"Choose a configuration or flags for {script.name}"
        yield _setting(workspace, file, title, "arguments", f'{{ {name} = "" }}  # as in "--config sac.yaml"')
    elif blocker.kind is not BlockerKind.UNDECIDED:
        file = _settings_file(workspace, place)
        yield _setting(workspace, file, "Name a script that runs this", "entry-points", '[]  # as in ["train.py"]')


def _stub(project: Path, dotted: str) -> Iterator[Remedy]:
    package, *rest = dotted.split(".")
    if all(map(str.isidentifier, (package, *rest))):
        file = project / STUBS_FOLDER / f"{package}.py"
        text = _STUB.format(package=package) + "".join(_DEFINITION.format(name=name) for name in rest[-1:])
        is_new = not os.path.exists(file)
        yield _insertion(f"{'Create a' if is_new else 'Open the'} stub for {package}", file, 0, text if is_new else "")


def _settings_file(workspace: Workspace, path: Path) -> Path:
    return workspace.settings_file(path) or workspace.project_of(path) / "gradpath.toml"


def _setting(workspace: Workspace, file: Path, title: str, key: str, value: str) -> Remedy:
    """Add a key to gradpath's table or, if it is there, go to it."""
    lines = split_lines(workspace.text(file))
    own_key = re.compile(rf"\s*(\[\s*(tool\.gradpath\.)?)?{key}\s*[]=.]")
    table = next((number + 1 for number, line in enumerate(lines) if _OWN_TABLE.match(line)), None)
    present = next((number for number, line in enumerate(lines) if own_key.match(line)), None)
    if present is not None:
        return _insertion(title, file, present, "")
    if table is None and any("tool.gradpath" in line for line in lines):
        return _insertion(title, file, len(lines), f"\n[tool.gradpath]\n{key} = {value}\n")
    return _insertion(title, file, table or 0, f"{key} = {value}\n")


def _insertion(title: str, file: Path, line: int, text: str) -> Remedy:
    return {"kind": "file", "title": title, "uri": file.as_uri(), "line": line, "text": text}
