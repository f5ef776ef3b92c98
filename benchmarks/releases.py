"""The pinned releases that the benchmarks read. They are unpacked, and never installed or run."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(__file__).resolve().parent.parent / ".cache"
# Only a wheel can be fetched without running its code. One platform is named, so that everyone reads the same files.
_WHEEL_ONLY = (
    "--no-deps",
    "--only-binary=:all:",
    "--ignore-requires-python",
    "--python-version=3.11",
    "--platform=manylinux_2_28_x86_64",
)


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    builds_on: str = ""
    """The release whose sources are its environment."""

    def sources(self) -> Path:
        folder = CACHE / "corpus" / f"{self.name}-{self.version}"
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                pip(sys.executable, "download", *_WHEEL_ONLY, "--dest", scratch, f"{self.name}=={self.version}")
                unpacked = Path(scratch, "unpacked")
                with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                    wheel.extractall(unpacked, [name for name in wheel.namelist() if name.endswith(".py")])
                # Renamed last, so that an interrupted download is not taken for a whole one.
                if not folder.is_dir():
                    unpacked.rename(folder)
        return folder

    def environment(self) -> Path:
        return RELEASES[self.builds_on].sources() if self.builds_on else empty_environment()


RELEASES = {
    release.name: release
    for release in (
        Release("stable-baselines3", "2.9.2"),
        Release("sb3-contrib", "2.9.2", builds_on="stable-baselines3"),
        Release("cleanrl", "1.2.0"),
        Release("tianshou", "2.0.1"),
        Release("rsl-rl-lib", "5.5.1"),
        Release("skrl", "2.1.1"),
        Release("trl", "1.16.0"),
        Release("torchrl", "0.14.1"),
    )
}


def empty_environment() -> Path:
    """Named in place of the active environment, whose packages would change the results."""
    folder = CACHE / "corpus" / "no-libraries"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def pip(python: str | Path, *arguments: str) -> None:
    command = [str(python), "-m", "pip", "--disable-pip-version-check", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"pip could not {arguments[0]} {arguments[-1]}:\n{done.stderr.strip()}")
