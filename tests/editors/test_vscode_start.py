"""How the extension starts where something is against it. Each test has a VS Code of its own."""

import json
import os
import shutil
import sys

from playwright.sync_api import expect


def test_restricted_mode_finds_the_bug_and_runs_nothing_from_the_workspace(launch, buggy, tmp_path):
    folder, mark = tmp_path / "project", tmp_path / "ran"
    python = folder / ".venv" / "bin" / "python3"
    python.parent.mkdir(parents=True)
    python.write_text(f"#!/bin/sh\necho python3 >> '{mark}'\n")
    python.chmod(0o755)
    for module in ("sitecustomize", "json", "attrs", "libcst", "gradpath"):
        (folder / f"{module}.py").write_text(f"open({str(mark)!r}, 'a').write({module!r})\n")
    (folder / ".vscode").mkdir()
    settings = {"gradpath.interpreter": str(python), "gradpath.environment": str(python)}
    (folder / ".vscode" / "settings.json").write_text(json.dumps(settings))
    (folder / "ddpg.py").write_text(buggy, encoding="utf-8")
    # As when VS Code is started from a shell in which the project's environment is active.
    env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(folder)}

    with launch(folder, trusted=False, env=env) as code:
        expect(code.page.locator(".statusbar")).to_contain_text("Restricted Mode")
        code.open("ddpg.py")
        code.expect_problems(1)
        code.screenshot("restricted_mode")
        assert f"{python} is inside the workspace" in code.log()
    assert not mark.exists(), mark.read_text()


def test_without_python_it_says_what_to_do_and_then_starts(launch, buggy, tmp_path):
    folder, tools = tmp_path / "project", tmp_path / "bin"
    folder.mkdir()
    (folder / "ddpg.py").write_text(buggy, encoding="utf-8")
    tools.mkdir()
    for name in ("sh", "bash", "dirname", "readlink", "node"):  # what code-server's own launcher needs
        (tools / name).symlink_to(shutil.which(name))

    with launch(folder, env={"PATH": str(tools)}) as code:
        code.open("ddpg.py")
        expect(code.notifications).to_contain_text("gradpath needs Python 3.10 or later")
        expect(code.status).to_contain_text("needs Python")
        code.screenshot("no_python")
        code.configure({"gradpath.interpreter": sys.executable}, scope="Remote")
        code.expect_problems(1)
