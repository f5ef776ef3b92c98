"""From the paths on a command line to a workspace."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from gradpath.cli.terminal import complain
from gradpath.results import GradpathError
from gradpath.workspace import Workspace


def open_workspace(
    paths: Iterable[Path], environment: str | None, overrides: Mapping[str, object] | None = None
) -> Workspace:
    if environment and not os.path.exists(environment):
        raise GradpathError(f"--environment {environment}: no such file or directory")
    if environment and os.path.isfile(environment) and not os.access(environment, os.X_OK):
        complain(f"--environment {environment} is neither a folder nor a Python interpreter")
    chosen = os.path.abspath(environment) if environment else None
    return Workspace([_root(path) for path in paths], overrides={**(overrides or {}), "environment": chosen})


def _root(path: Path) -> Path:
    """Where the scripts that import a path are looked for."""
    here, path = Path.cwd(), Path(os.path.abspath(path))
    if path.is_relative_to(here):
        return here
    return path if os.path.isdir(path) else path.parent
