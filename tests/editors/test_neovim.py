"""The server in real Neovim, set up by the lines that the manual gives."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MANUAL = HERE.parents[1] / "docs" / "editors.md"


@pytest.mark.parametrize("kind", ["quickfix", "source.fixAll"])
def test_diagnostics_and_fix(kind, buggy, fixed, tmp_path):
    # Neovim counts columns in UTF-8 bytes, which only a name outside ASCII shows.
    buggy, fixed = (re.sub(r"\bstate\b", "état", text) for text in (buggy, fixed))
    program, configuration = tmp_path / "ddpg.py", tmp_path / "init.lua"
    program.write_text(buggy, encoding="utf-8")
    configuration.write_text(re.search(r"```lua\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    neovim = subprocess.run(
        ["nvim", "--clean", "--headless", "-l", HERE / "neovim.lua", configuration, program, kind],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "XDG_STATE_HOME": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )

    assert neovim.returncode == 0, neovim.stderr
    lines = buggy.encode().splitlines()
    marked = [
        (each["source"], each["code"], lines[each["lnum"]][each["col"] : each["end_col"]].decode())
        for each in json.loads(neovim.stdout)
    ]
    assert sorted(marked) == [
        ("gradpath", "freed-graph", "critic_loss.backward()"),
        ("gradpath", "freed-graph", "self.actor(état) + 0.3 * torch.randn(1)"),
    ]
    assert program.read_text(encoding="utf-8") == fixed
