"""Lint and build the VS Code extension, then test it in real VS Code, and the server in Neovim.

Needs micromamba, mamba or conda, which installs code-server, Node.js and Neovim in .cache/editors, and Chromium or
Chrome, which apt installs when this runs as root. Arguments go to pytest. Screenshots go to .cache/editors/screenshots.
"""

from __future__ import annotations

import os
import shutil
import sys

from build_vsix import build, npm, this_platform
from environments import CACHE, ROOT, is_current, mark_current, prepare, program, run

HOME = CACHE / "editors"
EDITORS = HOME / "programs"
CONDA_PACKAGES = ("code-server=4.114.0", "nvim=0.12")
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def on_path(*names: str) -> str | None:
    return next(filter(None, map(shutil.which, names)), None)


def install_editors() -> None:
    stamp = EDITORS / "gradpath.stamp"
    inputs = repr((EDITORS, CONDA_PACKAGES))
    if is_current(stamp, inputs):
        return
    conda = on_path("micromamba", "mamba", "conda")
    if conda is None:
        sys.exit("The editors are installed from conda-forge, and none of micromamba, mamba and conda is on PATH.")
    shutil.rmtree(EDITORS, ignore_errors=True)
    channel = ("--override-channels", "--channel", "conda-forge")
    run(conda, "create", "--yes", "--quiet", "--prefix", EDITORS, *channel, *CONDA_PACKAGES)
    mark_current(stamp, inputs)


def install_browser() -> str:
    browser = os.environ.get("GRADPATH_BROWSER") or on_path(*BROWSERS)
    if browser is None and on_path("apt-get") and os.geteuid() == 0:
        run("apt-get", "update", "-qq")
        run("apt-get", "install", "-qq", "chromium", env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
        browser = on_path(*BROWSERS)
    if browser is None:
        sys.exit("VS Code is driven through a browser. Install Chromium, or name yours in GRADPATH_BROWSER.")
    return browser


def main() -> None:
    environment = HOME / "venv"
    prepare(environment, "--editable", ".[editor-test]", "psutil")
    browser = install_browser()
    install_editors()

    env = {**os.environ, "PATH": f"{EDITORS / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    package = build(this_platform(), env)
    npm("run", "check", env=env)
    npm("test", env=env)

    options = (f"--vsix={package}", f"--browser={browser}", f"--screenshots={HOME / 'screenshots'}")
    run(program(environment, "pytest"), *options, *sys.argv[1:], cwd=ROOT / "tests" / "editors", env=env)


if __name__ == "__main__":
    main()
