"""Run the linters, the type checker and the tests. Installs what they need, PyTorch included, in .venv.

With arguments, only pytest runs, and they go to it. The tests use the CPU alone: on Linux, point pip at
PyTorch's CPU index (PIP_EXTRA_INDEX_URL) to save the download of the CUDA build.
"""

import os
import sys

from environments import ROOT, prepare, program, succeeds

CHECKS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("mypy",),
    ("mypy", "scripts", "benchmarks/survey", "vscode-client/launch.py"),
    ("lint-imports",),
    ("pytest", "--numprocesses", "2"),
)


def main() -> int:
    environment = ROOT / ".venv"
    prepare(environment, "--editable", ".[test]")
    checks = [("pytest", *sys.argv[1:])] if sys.argv[1:] else CHECKS
    # The test programs are tiny, so more threads would only compete with the other worker.
    env = {**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    failed = [check for check in checks if not succeeds(program(environment, check[0]), *check[1:], env=env)]
    for check in failed:
        print("FAILED:", *check, file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
