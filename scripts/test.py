"""Run the linters, the type checker and the tests. Installs what they need, PyTorch included, in .venv.

With arguments, only pytest runs, and they go to it. The tests use the CPU alone: on Linux, point pip at
PyTorch's CPU index (PIP_EXTRA_INDEX_URL) to save the download of the CUDA build.
"""

import os
import shutil
import sys
from pathlib import Path

from environments import ROOT, is_current, mark_current, prepare, program, run, succeeds

CHECKS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy",),
    ("mypy", "scripts", "benchmarks/survey", "vscode-client/launch.py"),
    ("lint-imports",),
    ("pytest", "--numprocesses", "2"),
)


def install_apart(environment: Path) -> None:
    """The libraries that only their own cases may import."""
    folder, listed = environment / "apart", ROOT / "tests" / "frameworks" / "apart.txt"
    stamp, inputs = folder / "gradpath.stamp", listed.read_text(encoding="utf-8")
    if not is_current(stamp, inputs):
        shutil.rmtree(folder, ignore_errors=True)
        pip = (program(environment, "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
        run(*pip, "--no-deps", "--target", folder, "--requirement", listed)
        mark_current(stamp, inputs)


def main() -> int:
    environment = ROOT / ".venv"
    prepare(environment, "--editable", ".[test]")
    if sys.platform == "linux":
        install_apart(environment)
    checks = [("pytest", *sys.argv[1:])] if sys.argv[1:] else CHECKS
    # The test programs are tiny, so more threads would only compete with the other worker.
    env = {**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    failed = [check for check in checks if not succeeds(program(environment, check[0]), *check[1:], env=env)]
    for check in failed:
        print("FAILED:", *check, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
