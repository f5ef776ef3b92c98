"""What the scripts share: virtual environments that set themselves up. Standard library only."""

from __future__ import annotations

import compileall
import hashlib
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache"
OLDEST_PYTHON = (3, 10)


def succeeds(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> bool:
    words = [str(word) for word in command]
    print("+", Path(words[0]).name, *words[1:], flush=True)
    return subprocess.run(words, cwd=cwd, env=env).returncode == 0


def run(*command: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> None:
    """Run a command, and end the script if it fails."""
    if not succeeds(*command, cwd=cwd, env=env):
        sys.exit(f"Stopped, because {Path(command[0]).name} failed. Its output is above.")


def program(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def is_current(stamp: Path, inputs: str) -> bool:
    return stamp.is_file() and stamp.read_text(encoding="utf-8") == _digest(inputs)


def mark_current(stamp: Path, inputs: str) -> None:
    stamp.write_text(_digest(inputs), encoding="utf-8")


def prepare(environment: Path, *requirements: str) -> None:
    """Make the virtual environment if it is missing, and install into it unless that is already done.

    An environment that exists is added to and never cleared.
    """
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"gradpath needs Python 3.10 or later, and {sys.executable} is {sys.version.split()[0]}.")
    python = program(environment, "python")
    if not python.exists() and not succeeds(sys.executable, "-m", "venv", environment):
        python.unlink(missing_ok=True)  # or the next run would take the half-made environment for a whole one
        sys.exit("Python could not make a virtual environment. On Debian and Ubuntu, install python3-venv.")

    # Where PYTHONDONTWRITEBYTECODE is set, each start of an editable install would compile the whole package.
    compileall.compile_dir(ROOT / "server", quiet=1)

    stamp = environment / "gradpath.stamp"
    inputs = repr((ROOT, requirements, (ROOT / "pyproject.toml").read_bytes()))
    if is_current(stamp, inputs):
        return
    # An environment made by uv has no pip.
    if not program(environment, "pip").exists():
        run(python, "-m", "ensurepip", "--default-pip")
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)
    mark_current(stamp, inputs)


def _digest(inputs: str) -> str:
    return hashlib.sha256(inputs.encode()).hexdigest()
