"""The committed tables are what the installed PyTorch and NumPy do."""

import json
import subprocess
import sys
from pathlib import Path

from gradpath.models.tables import storage
from tools.probe.__main__ import differences, render

ROOT = Path(__file__).parents[2]


def probe(*arguments):
    # A process of its own, because importing PyTorch's sample databases changes global settings.
    command = [sys.executable, "-m", "tools.probe", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_every_row_agrees_with_a_new_probe():
    result = probe("--check")
    assert result.returncode == 0, f"{result.stdout}{result.stderr}\nRun `python -m tools.probe` and read the diff."


def test_a_disagreement_names_the_row_and_both_values():
    stored = {"exp": {"rows": {"g": {"saves": [0], "frees": True}}}}
    probed = {"exp": {"rows": {"g": {"frees": True}}}}
    assert differences(stored, probed, "operations") == [
        "operations/exp/rows/g/saves: the table has [0], the probe found None"
    ]


def test_an_unknown_table_is_refused():
    result = probe("opertions")
    assert result.returncode == 2
    assert "there is no table named opertions" in result.stderr


def test_reading_line_by_line_gives_what_a_json_parser_does():
    files = sorted(storage.DATA.glob("*.json"))
    assert len(files) == 5
    for path in files:
        text = path.read_text(encoding="utf-8")
        entries = {name: storage.entry(path.stem, name) for name in storage.names(path.stem)}
        assert entries == json.loads(text)
        assert render(entries) == text
