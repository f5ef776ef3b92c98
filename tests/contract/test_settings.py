"""Each key of the settings, and the ignore comments, by what they do."""

import re

import pytest

from tests.cli.programs import BUGGY, CAUSE, COLLECT, DRIVER, SILENT, UNTRACED

CRASH = [("freed-graph", "error")]


@pytest.fixture
def check(gradpath):
    def check(*arguments):
        findings = gradpath("check", "--output-format=json", *arguments).json
        return [(finding["rule"], finding["severity"]) for finding in findings if finding["rule"] != "unchecked"]

    return check


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ("", CRASH),
        ('select = ["silent"]', []),
        ('ignore = ["freed-graph"]', []),
        ('select = ["freed-graph"]\nignore = ["crash"]', CRASH),
        ('select = ["crash"]\nignore = ["crash"]', []),
        ('severity = {freed-graph = "info"}', [("freed-graph", "info")]),
        ('exclude = ["old"]', []),
        ('per-file-ignores = {"old/" = ["crash"]}', []),
    ],
)
@pytest.mark.parametrize(("file", "table"), [("gradpath.toml", ""), ("pyproject.toml", "[tool.gradpath]\n")])
def test_what_is_reported(check, write, file, table, settings, found):
    write("old/train.py", BUGGY)
    write(file, table + settings)
    assert check() == found


def test_which_settings_win(check, write):
    write("rl/train.py", BUGGY)
    write("pyproject.toml", "[tool.gradpath]")
    write("gradpath.toml", 'ignore = ["all"]')
    write("rl/pyproject.toml", "[project]")
    assert check() == []
    assert check("--select", "crash") == CRASH
    write("rl/gradpath.toml", "")
    assert check() == CRASH


def test_a_mistake_stops_the_check(gradpath, write):
    write("train.py", BUGGY)
    write("gradpath.toml", 'ignore = ["freed-grpah"]')
    run = gradpath("check")
    assert run.status == 2
    assert re.search(r"gradpath\.toml.*freed-grpah", run.err)


@pytest.mark.parametrize("settings", ['source-roots = ["deep/l*"]', 'environment = "deep/lib"'])
def test_where_imports_are_found(gradpath, write, settings):
    write("train.py", UNTRACED)
    write("deep/lib/unseen_library.py", "import torch\ndef make_loss(x):\n    return torch.nn.Linear(3, 1)(x)\n")
    write("gradpath.toml", settings)
    assert "Traced 1 of 1 " in gradpath("check", "train.py", "--stats").out


def test_entry_points(check, write):
    write("rollout.py", COLLECT)
    # A hidden folder is not searched for scripts.
    write(".scripts/train.py", DRIVER)
    assert check("rollout.py") == []
    write("gradpath.toml", 'entry-points = [".scripts/*.py"]')
    assert check("rollout.py") == CRASH


@pytest.mark.parametrize(
    ("program", "settings", "status"),
    [(SILENT, 'safe-fixes = ["stale-gradients"]', 0), (BUGGY, 'no-fixes = ["freed-graph"]', 1)],
    ids=["safe-fixes", "no-fixes"],
)
def test_which_fixes_are_applied(gradpath, write, program, settings, status):
    write("train.py", program)
    write("gradpath.toml", settings)
    assert gradpath("check", "--fix").status == status


@pytest.mark.parametrize(
    ("line", "comment", "found"),
    [
        (CAUSE, "# gradpath: ignore[freed-graph]", []),
        (CAUSE, "# gradpath: ignore[crash]", []),
        ("loss.backward()", "# type: ignore  # gradpath: ignore[freed-graph] a reason", []),
        ("loss.backward()", "# gradpath: ignore[freed-graph, stale-weights]", [("unused-ignore", "warning")]),
        ("optimizer.step()", "# gradpath: ignore[freed-graph]", [*CRASH, ("unused-ignore", "warning")]),
    ],
)
def test_ignore_comments(check, write, line, comment, found):
    write("train.py", BUGGY.replace(line, f"{line}  {comment}"))
    assert check() == found
