import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gradpath import __version__
from gradpath.api import Project, Result
from gradpath.results import Failure
from tests.cli.programs import BUGGY, COLLECT, CORRECT, DRIVER, LEARN, SILENT, UNTRACED, line_of, notebook

COMMAND = (sys.executable, "-m", "gradpath")


def test_a_correct_program_is_clean(gradpath, write):
    write("train.py", CORRECT)
    assert dataclasses.astuple(gradpath("check")) == (
        0,
        "No findings in 1 file.\nChecked 1 of 1 training step in full.\n",
        "",
    )
    assert dataclasses.astuple(gradpath("check", "--output-format", "json")) == (0, "[]\n", "")


def test_json_follows_the_contract(gradpath, write):
    write("src/train.py", BUGGY)
    run = gradpath("check", "src", "--output-format", "json")
    (finding,) = run.json
    assert (run.status, finding["severity"], finding["location"]["path"]) == (1, "error", "src/train.py")
    assert list(finding) == ["rule", "severity", "message", "location", "related", "fixes"]
    assert list(finding["related"][-1]) == ["path", "line", "column", "end_line", "end_column", "message"]
    assert finding["related"][-1]["line"] == line_of(BUGGY, "loss.backward()")
    assert finding["fixes"][0]["applicability"] == "safe"


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [("full", "= safe fix: "), ("concise", ": error["), ("github", "::error title="), ("sarif", '"level": "error"')],
)
def test_every_format_reports_the_bug(gradpath, write, output_format, expected):
    write("train.py", BUGGY)
    run = gradpath("check", "--output-format", output_format)
    assert (run.status, run.err) == (1, "")
    assert expected in run.out


def test_the_driver_of_a_named_file_is_found(gradpath, write):
    write("rollout.py", COLLECT)
    write("train.py", DRIVER)
    (finding,) = gradpath("check", "train.py", "--output-format", "json", "rollout.py").json
    assert gradpath("check", finding["location"]["path"], "--output-format", "json").json == [finding]


def test_a_folder_outside_the_working_directory_is_its_own_root(gradpath, write, monkeypatch):
    write("project/rollout.py", COLLECT)
    write("project/train.py", DRIVER)
    monkeypatch.chdir(write("elsewhere/notes.txt", "").parent)
    (finding,) = gradpath("check", "../project", "--output-format", "json").json
    assert finding["related"][-1]["path"] == "../project/train.py"


def test_a_finding_in_a_notebook_names_its_cell(gradpath, write):
    write("n.ipynb", notebook("# Title", "%matplotlib inline\n" + COLLECT, LEARN))
    (finding,) = gradpath("check", "--output-format", "json").json
    assert (finding["related"][-1]["cell"], finding["related"][-1]["line"]) == (3, line_of(LEARN, "loss.backward()"))


def test_rules_can_be_selected_and_ignored(gradpath, write):
    write("train.py", SILENT)
    assert gradpath("check", "--select", "no-graph,stale-gradients").status == 1
    assert gradpath("check", "--select", "no-graph", "--select", "freed-graph").status == 0
    assert gradpath("check", "--ignore", "stale-gradients").status == 0


def test_a_note_alone_does_not_fail_the_run(gradpath, write):
    write("train.py", SILENT)
    write("gradpath.toml", 'severity = { stale-gradients = "info" }\n')
    run = gradpath("check", "--output-format", "concise")
    assert (run.status, run.out.splitlines()[-2]) == (0, "Found 1 note in 1 file.")


def test_stats_say_what_was_not_traced(gradpath, write):
    write("train.py", CORRECT)
    write("opaque.py", UNTRACED)
    assert "Traced 1 of 2 backward calls (50%).\n  opaque.py:4:1: " in gradpath("check", "--stats").out
    run = gradpath("check", "--stats", "--output-format", "json")
    assert [finding["rule"] for finding in run.json] == ["unchecked"]
    assert run.err.startswith("Traced 1 of 2")


def test_standard_input_stands_for_a_file(gradpath, write):
    write("rollout.py", COLLECT)
    write("train.py", "")
    run = gradpath("check", "--stdin-filename", "train.py", "--output-format", "json", stdin=DRIVER.encode())
    assert run.json[0]["related"][-1]["path"] == "train.py"
    assert gradpath("check", "-", "--output-format", "concise", stdin=BUGGY.encode()).out.startswith("<stdin>:")


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["missing.py"], b"", "missing.py: no such file"),
        ([""], b"", "empty"),
        (["--select", "freed-grahp"], b"", "`freed-graph`"),
        (
            ["--select", "FREED_GRAPH"],
            b"",
            "--select names an unknown rule, `FREED_GRAPH`. Did you mean `freed-graph`?",
        ),
        (["--ignore", "zzzz"], b"", "`zzzz`. `gradpath rule` lists the rules."),
        (["--environment", "nowhere"], b"", "nowhere"),
        (["-", "a.py"], b"", "standard input"),
        (["-"], b"x = '\xff'", "UTF-8"),
        (["--stdin-filename", "n.ipynb"], b"{", "broken notebook"),
    ],
)
def test_a_wrong_call_gets_one_line(gradpath, arguments, stdin, cause):
    run = gradpath("check", *arguments, stdin=stdin)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert cause in run.err


@pytest.mark.parametrize(
    "arguments", [[], ["check", "--jobs", "0"], ["check", "--fixx"], ["check", "--select="], ["rule", "a", "b"]]
)
def test_wrong_options_show_the_usage(gradpath, arguments):
    run = gradpath(*arguments)
    assert run.status == 2
    assert run.err.startswith("usage: gradpath")


@pytest.mark.parametrize(
    ("options", "remark"),
    [(["--unsafe-fixes"], "does nothing without --fix"), (["--environment", "train.py"], "neither a folder nor")],
)
def test_an_option_without_effect_is_remarked_on(gradpath, write, options, remark):
    write("train.py", CORRECT)
    run = gradpath("check", *options)
    assert (run.status, remark in run.err) == (0, True)


def test_unreadable_code_does_not_pass_as_clean(gradpath):
    Path("data.py").write_bytes(bytes(range(256)))
    run = gradpath("check")
    assert run.status == 1
    assert "warning[not-analysed]" in run.out


def test_an_empty_folder_is_remarked_on(gradpath):
    assert "no Python files" in gradpath("check").err


def test_an_internal_failure_is_logged_and_the_findings_are_kept(gradpath, write, monkeypatch):
    failures = (Failure(write("train.py", BUGGY).absolute(), "the script", "Traceback: KeyError"),)
    report = Result.report.fget
    monkeypatch.setattr(Result, "report", property(lambda self: dataclasses.replace(report(self), failures=failures)))
    run = gradpath("check", "--output-format", "json")
    assert (run.status, len(run.json)) == (2, 1)
    assert all(part in run.err for part in ("train.py (the script)", __version__, "Python 3.", "KeyError"))


@pytest.mark.parametrize(("method", "findings"), [("listed_fixes", 1), ("check", 0)])
def test_an_exception_in_gradpath_is_status_2(gradpath, write, monkeypatch, method, findings):
    write("train.py", BUGGY)
    monkeypatch.setattr(Project, method, lambda *_, **__: 1 / 0)
    run = gradpath("check")
    assert (run.status, run.out.count("error[")) == (2, findings)
    assert "ZeroDivisionError" in run.err


@pytest.mark.parametrize(("program", "output_format"), [(CORRECT, "full"), (BUGGY, "concise")], ids=["clean", "buggy"])
def test_check_imports_only_what_it_needs(write, program, output_format):
    write("train.py", program)
    script = "import sys, gradpath.cli; gradpath.cli.main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", script, "check", "--output-format", output_format]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "gradpath.api" in loaded
    assert {"pygls", "lsprotocol", "libcst", "torch", "numpy"}.isdisjoint(loaded)


def test_running_the_module_imports_nothing_from_the_working_directory(write):
    write("train.py", CORRECT)
    write("argparse.py", "raise SystemExit('the checked code ran')\n")
    run = subprocess.run([sys.executable, "-m", "gradpath", "check"], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_several_processes_give_the_same_output(write):
    for number in range(12):
        write(f"train_{number}.py", (BUGGY, SILENT, CORRECT)[number % 3])
    # These files are too quick to start the workers by themselves.
    script = "import gradpath.cli, gradpath.analysis.workers as w; w._SECONDS_ALONE = -1; gradpath.cli.main()"
    one, two = (
        subprocess.run(
            [sys.executable, "-c", script, "check", "--output-format=concise", "--stats", "-j", jobs],
            capture_output=True,
        )
        for jobs in "12"
    )
    assert one.stdout == two.stdout
    assert b"Found 4 errors, 4 warnings in 12 files." in two.stdout


def test_a_closed_pipe_changes_nothing_else(write):
    write("train.py", BUGGY)
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, "check"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (1, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_cannot_be_written_gets_one_line():
    with open("/dev/full", "w") as full:
        run = subprocess.run([*COMMAND, "rule"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr) == (2, "gradpath: the output cannot be written (No space left on device)\n")


def test_an_ascii_terminal_gets_escapes(write):
    write("train.py", BUGGY)
    run = subprocess.run([*COMMAND, "check"], capture_output=True, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (run.returncode, run.stderr) == (1, b"")
    assert b"\\u72b6" in run.stdout


def test_another_folders_broken_settings_do_not_stop_the_check(gradpath, write):
    write("src/train.py", BUGGY)
    for number in range(50):
        write(f"src/module_{number}.py", "")
    write("old/gradpath.toml", "selct = [")
    write("old/train.py", f"import src.module_1\n{BUGGY}")
    run = gradpath("check", "src", "--output-format", "json")
    assert (run.status, [finding["location"]["path"] for finding in run.json]) == (1, ["src/train.py"])
    assert gradpath("check").status == 2
