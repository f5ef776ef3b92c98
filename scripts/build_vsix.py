"""Build the VS Code extension for one platform, with the server inside. Needs Node.js 20.19 or later."""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from environments import CACHE, ROOT, is_current, mark_current, prepare, program, run

CLIENT = ROOT / "vscode-client"
LIBRARIES = CLIENT / "bundled"
BUILD_TOOLS = CACHE / "build"

# VS Code's name for each platform, and uv's.
PLATFORMS = {
    "linux-x64": "x86_64-manylinux_2_28",
    "linux-arm64": "aarch64-manylinux_2_28",
    "alpine-x64": "x86_64-unknown-linux-musl",
    "alpine-arm64": "aarch64-unknown-linux-musl",
    "darwin-x64": "x86_64-apple-darwin",
    "darwin-arm64": "aarch64-apple-darwin",
    "win32-x64": "x86_64-pc-windows-msvc",
}
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
NO_LIBCST_WHEEL = {("darwin-x64", "3.15")}


def this_platform() -> str:
    machine = platform.machine().lower()
    processor = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64"}.get(machine, machine)
    return f"{'alpine' if Path('/etc/alpine-release').exists() else sys.platform}-{processor}"


def npm(*arguments: str | Path, env: Mapping[str, str] = os.environ) -> None:
    command = shutil.which("npm", path=env.get("PATH"))
    if command is None:
        sys.exit("npm is not on PATH. Building the extension needs Node.js 20.19 or later.")
    run(command, *arguments, cwd=CLIENT, env=env)


def install_node_packages(env: Mapping[str, str]) -> None:
    stamp = CLIENT / "node_modules" / "gradpath.stamp"
    lock = (CLIENT / "package-lock.json").read_text(encoding="utf-8")
    if not is_current(stamp, lock):
        npm("ci", "--ignore-scripts", env=env)
        mark_current(stamp, lock)


def install_wheels(folder: Path, target: str, python: str, *requirements: str | Path) -> None:
    where = ("--target", folder, "--python", program(BUILD_TOOLS, "python"), "--link-mode", "copy")
    which = ("--python-platform", PLATFORMS[target], "--python-version", python, "--only-binary", ":all:")
    run(program(BUILD_TOOLS, "uv"), "pip", "install", "--quiet", *where, *which, *requirements)


def bundle_server(target: str) -> None:
    """Fill `bundled` with one tree that every supported Python can import.

    The oldest Python decides the versions. Only libcst needs compiled code, and as each Python looks for
    a file name of its own, their builds can lie side by side.
    """
    prepare(BUILD_TOOLS, "uv")
    shutil.rmtree(LIBRARIES, ignore_errors=True)
    install_wheels(LIBRARIES, target, PYTHONS[0], "--requirement", ROOT / "pyproject.toml")
    shutil.copytree(ROOT / "server" / "gradpath", LIBRARIES / "gradpath", ignore=shutil.ignore_patterns("__pycache__"))

    (libcst,) = LIBRARIES.glob("libcst-*.dist-info")
    same_libcst = libcst.stem.replace("-", "==")
    for python in PYTHONS[1:]:
        if (target, python) in NO_LIBCST_WHEEL:
            continue
        with tempfile.TemporaryDirectory() as folder:
            install_wheels(Path(folder), target, python, "--no-deps", same_libcst)
            for native in Path(folder, "libcst").glob("native.cp*"):
                shutil.copy(native, LIBRARIES / "libcst")

    for tests in list(LIBRARIES.glob("libcst/**/tests")):
        shutil.rmtree(tests)
    shutil.rmtree(LIBRARIES / "bin", ignore_errors=True)
    # PyYAML's optional speed-up would load in the oldest Python alone.
    for native in LIBRARIES.glob("yaml/_yaml.*"):
        native.unlink()


def build(target: str, env: Mapping[str, str] = os.environ) -> Path:
    if target not in PLATFORMS:
        sys.exit(f"The extension cannot be built for {target}. Choose from: {', '.join(PLATFORMS)}.")
    install_node_packages(env)
    bundle_server(target)
    package = ROOT / "dist" / f"gradpath-{target}.vsix"
    package.parent.mkdir(exist_ok=True)
    npm("run", "package", "--", "--target", target, "--out", package, env=env)
    return package


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=PLATFORMS, help="the platform to build for (default: this one)")
    package = build(parser.parse_args().target or this_platform())
    print(f"\nInstall it with: code --install-extension {package}")


if __name__ == "__main__":
    main()
