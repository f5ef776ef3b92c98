"""What a command costs, its child processes included. POSIX only."""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.releases import empty_environment

_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    mebibytes: float
    """The peak resident size of the largest process."""
    status: int
    output: str


def cost(command: Sequence[str | Path], folder: Path, *, patience: float = 3600, gibibytes: int = 0) -> Cost:
    """The command is killed after `patience` seconds. With `gibibytes`, it cannot allocate more than that."""

    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (gibibytes << 30, gibibytes << 30))

    def kill() -> None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
            preexec_fn=confine if gibibytes else None,
        )
        timer = threading.Timer(patience, kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            kill()
            raise
        finally:
            timer.cancel()
        wall, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read().decode(errors="replace")
    peak = usage.ru_maxrss * _BYTES_PER_UNIT / 2**20
    return Cost(usage.ru_utime + usage.ru_stime, wall, peak, process.returncode, text)


def finished(command: Sequence[str | Path], folder: Path) -> Cost:
    """The cost of a linter that did its work. A run that broke off would look fast."""
    result = cost(command, folder)
    if result.status not in (0, 1) or "Traceback (most recent call last)" in result.output:
        sys.exit(f"{' '.join(map(str, command))} failed in {folder}:\n{result.output[-3000:]}")
    return result


def gradpath_check(*options: str, cached: bool = False) -> list[str]:
    flags = [f"--environment={empty_environment()}", *(() if cached else ["--no-cache"])]
    return [sys.executable, "-m", "gradpath", "check", *flags, *options]
