import re
import subprocess
import sys
from pathlib import Path

import pytest

from gradpath.api import Project
from tests.cli.programs import BUGGY, CORRECT, SILENT, UNTRACED, line_of, notebook
from tests.contract.compatibility import json_breaks
from tests.contract.surface import GROUPS, outputs, released, rule_groups

CAUSE, RAISES = line_of(BUGGY, '"old"'), line_of(BUGGY, "loss.backward()")
COLUMN = BUGGY.splitlines()[CAUSE - 1].index("choice.log_prob") + 1
WASTEFUL = CORRECT.replace("loss.backward()", "loss.backward(retain_graph=True)")


def test_the_version():
    run = subprocess.run([sys.executable, "-m", "gradpath", "--version"], capture_output=True, text=True, check=True)
    assert re.fullmatch(r"gradpath \d+\.\d+\S*\n", run.stdout)


@pytest.mark.parametrize(
    ("program", "severity", "status"), [(BUGGY, "error", 1), (SILENT, "warning", 1), (WASTEFUL, "info", 0)]
)
def test_errors_and_warnings_set_the_status(gradpath, write, program, severity, status):
    write("train.py", program)
    run = gradpath("check", "--output-format", "json")
    assert (run.status, run.json[0]["severity"]) == (status, severity)


@pytest.mark.parametrize("call", ["check absent.py", "check --no-such-flag", "check --select nothing", "rule nothing"])
def test_a_wrong_call_exits_with_2(gradpath, call):
    run = gradpath(*call.split())
    assert (run.status, run.out) == (2, "")
    assert call.split()[-1] in run.err


@pytest.mark.parametrize(("error", "status"), [(RuntimeError, 2), (KeyboardInterrupt, 130)])
def test_a_failure_and_an_interruption_have_their_statuses(gradpath, write, monkeypatch, error, status):
    def fail(*_, **__):
        raise error

    write("train.py", CORRECT)
    monkeypatch.setattr(Project, "check", fail)
    assert gradpath("check").status == status


def test_the_keys_and_types_of_json_and_sarif_are_kept(tmp_path):
    for name, types in outputs(tmp_path).items():
        assert json_breaks(released(name), types) == [], name


def test_json_counts_code_points_from_one(gradpath, write):
    write("rl/train.py", BUGGY)
    (finding,) = gradpath("check", "--output-format=json").json
    end = COLUMN + len("choice.log_prob(actions)")
    place = {"path": "rl/train.py", "line": CAUSE, "column": COLUMN, "end_line": CAUSE, "end_column": end}
    assert place.items() <= finding["location"].items()
    assert (finding["related"][-1]["line"], finding["fixes"][0]["applicability"]) == (RAISES, "safe")


def test_json_names_a_cell_and_is_empty_when_clean(gradpath, write):
    write("train.ipynb", notebook("# Notes", BUGGY))
    write("train.py", CORRECT)
    (finding,) = gradpath("check", "train.ipynb", "--output-format=json").json
    assert (finding["location"]["cell"], finding["location"]["line"]) == (2, CAUSE)
    assert gradpath("check", "train.py", "--output-format=json").json == []


@pytest.mark.parametrize(
    ("output_format", "pattern"),
    [
        ("full", rf"error\[freed-graph\]: .*--> train.py:{CAUSE}:{COLUMN}\n.*safe fix: "),
        ("concise", rf"train.py:{CAUSE}:{COLUMN}: error\[freed-graph\] [^\n]+\nFound 1 error in 1 file.\n"),
        ("github", rf"::error title=gradpath \(freed-graph\),file=train.py,line={CAUSE},[^\n]*col={COLUMN},[^\n]+\n$"),
        ("sarif", r'\{.*"version": "2.1.0".*"ruleId": "freed-graph".*"level": "error"'),
    ],
)
def test_the_other_formats(gradpath, write, output_format, pattern):
    write("train.py", BUGGY)
    assert re.match(pattern, gradpath("check", "--output-format", output_format).out, re.DOTALL)


def test_the_default_format_is_full_and_colour_follows_the_environment(gradpath, write, monkeypatch):
    write("train.py", BUGGY)
    plain = gradpath("check", "--output-format=full").out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[" in gradpath("check").out
    monkeypatch.setenv("NO_COLOR", "1")
    assert gradpath("check").out == plain


@pytest.mark.parametrize("output_format", ["full", "concise", "json", "sarif", "github"])
def test_stats_keeps_its_line_out_of_a_machines_way(gradpath, write, output_format):
    write("train.py", CORRECT)
    write("unseen.py", UNTRACED)
    run = gradpath("check", "--stats", "--output-format", output_format)
    notes, other = (run.out, run.err) if output_format in ("full", "concise") else (run.err, run.out)
    assert re.search(r"^Traced 1 of 2 backward calls\b", notes, re.MULTILINE)
    assert "unseen.py:4:1" in notes
    assert "Traced" not in other


def test_diff_writes_nothing_and_fix_does(gradpath, write):
    path = write("train.py", BUGGY)
    run = gradpath("check", "--diff", "--fix", "--output-format=json")
    assert run.out.startswith("--- a/train.py\n+++ b/train.py\n@@ ")
    assert (run.status, path.read_bytes().decode()) == (1, BUGGY)
    assert (gradpath("check", "--fix").status, path.read_bytes().decode()) == (0, CORRECT)


def test_an_unsafe_fix_must_be_asked_for(gradpath, write):
    path = write("train.py", SILENT)
    assert (gradpath("check", "--fix").status, path.read_bytes().decode()) == (1, SILENT)
    assert gradpath("check", "--fix", "--unsafe-fixes").status == 0
    assert b"zero_grad()" in path.read_bytes()


def test_standard_input(gradpath):
    run = gradpath("check", "--stdin-filename", "piped.py", "--output-format=json", stdin=BUGGY.encode())
    assert run.json[0]["location"]["path"] == "piped.py"
    run = gradpath("check", "-", "--fix", stdin=BUGGY.encode())
    assert (run.status, run.out, list(Path().glob("*.py"))) == (0, CORRECT, [])


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--select graph-leak,freed-graph", 1),
        ("--select silent", 0),
        ("--ignore graph-leak,crash", 0),
        ("--jobs 1", 1),
        ("-j 1", 1),
    ],
)
def test_select_ignore_and_jobs(gradpath, write, flags, status):
    write("train.py", BUGGY)
    assert gradpath("check", *flags.split()).status == status


@pytest.mark.parametrize("call", ["check train.py --stats", "explain train.py:4", "map train.py"])
def test_the_environment_is_followed(gradpath, write, call):
    write("train.py", UNTRACED)
    write("packages/unseen_library.py", "import torch\ndef make_loss(x):\n    return torch.nn.Linear(3, 1)(x)\n")
    without, run = gradpath(*call.split()), gradpath(*call.split(), "--environment", "packages")
    assert (without.status, run.status) == (0, 0)
    assert run.out != without.out


@pytest.mark.parametrize("position", [f"train.py:{RAISES}", f"train.py:{RAISES}:9", f"train.ipynb:cell_2:{RAISES}:9"])
def test_explain(gradpath, write, position):
    write("train.py", BUGGY)
    write("train.ipynb", notebook("# Notes", BUGGY))
    run = gradpath("explain", position)
    assert run.status == 0
    assert "policy" in run.out


@pytest.mark.parametrize(
    ("flags", "start"), [("", "flowchart"), ("--format mermaid", "flowchart"), ("--format dot", "digraph")]
)
def test_map(gradpath, write, flags, start):
    write("train.py", BUGGY)
    run = gradpath("map", "train.py", *flags.split())
    assert (run.status, run.out.split()[0]) == (0, start)


def test_every_rule_keeps_its_name_and_its_page(gradpath):
    listed = gradpath("rule").out.split()
    for rule in released("rules")["all"]:
        assert rule in listed
        assert gradpath("rule", rule).out.startswith(f"# {rule}\n")


@pytest.mark.parametrize("group", GROUPS)
def test_every_rule_keeps_its_group(tmp_path, group):
    old = released("rules")
    assert [rule for rule in rule_groups(tmp_path)[group] if rule in old["all"]] == old[group]
