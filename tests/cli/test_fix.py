import json
import subprocess

import pytest

from tests.cli.programs import BUGGY, COLLECT, CORRECT, LEARN, SILENT, notebook


def test_fix_mends_the_file_and_a_second_run_changes_nothing(gradpath, write):
    path = write("train.py", BUGGY)
    first, mended = gradpath("check", "--fix"), path.read_bytes()
    assert (first.status, first.out.splitlines()[0]) == (0, "Applied 1 fix to 1 file:")
    assert mended != BUGGY.encode()
    assert gradpath("check", "--fix").out == "No findings in 1 file.\nChecked 1 of 1 training step in full.\n"
    assert path.read_bytes() == mended


def test_an_unsafe_fix_must_be_asked_for(gradpath, write):
    path = write("train.py", SILENT)
    run = gradpath("check", "--fix")
    assert (run.status, path.read_bytes()) == (1, SILENT.encode())
    assert "1 can be fixed with `--fix --unsafe-fixes`." in run.out
    assert gradpath("check", "--fix", "--unsafe-fixes", "--output-format", "json").json == []
    assert b"zero_grad()" in path.read_bytes()


@pytest.mark.parametrize("text", [BUGGY, BUGGY.replace("\n", "\r\n"), BUGGY.rstrip()], ids=["lf", "crlf", "no-end"])
def test_the_diff_is_what_fix_would_write(gradpath, write, text):
    path = write("my train.py", text)
    run = gradpath("check", "--diff")
    assert (run.status, path.read_bytes()) == (1, text.encode())
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=run.out.encode(), check=True)
    patched = path.read_bytes()
    write("my train.py", text)
    gradpath("check", "--fix")
    assert path.read_bytes() == patched != text.encode()


def test_a_read_only_file_is_left_and_the_others_are_fixed(gradpath, write):
    first, locked = write("a.py", BUGGY), write("b.py", BUGGY)
    locked.chmod(0o444)
    run = gradpath("check", "--fix", "--output-format", "json")
    assert run.status == 2
    assert "b.py was left as it is: it is read-only" in run.err
    assert [finding["location"]["path"] for finding in run.json] == ["b.py"]
    assert locked.read_bytes() == BUGGY.encode() != first.read_bytes()


def test_a_notebook_is_fixed_in_its_cell(gradpath, write):
    original = notebook("# Title", "%matplotlib inline\n" + COLLECT, LEARN)
    path = write("n.ipynb", original)
    assert gradpath("check", "--diff").out.startswith("--- a/n.ipynb:cell_")
    piped = gradpath("check", "--fix", "--stdin-filename", "n.ipynb", stdin=original.encode())
    assert gradpath("check", "--fix").status == 0
    assert piped.out.encode() == path.read_bytes()
    cells = zip(json.loads(original)["cells"], json.loads(path.read_bytes())["cells"], strict=True)
    assert [key for old, new in cells for key in old if old[key] != new[key]] == ["source"]


@pytest.mark.parametrize("program", [BUGGY, CORRECT], ids=["buggy", "correct"])
def test_fixing_standard_input_prints_the_text_and_writes_nothing(gradpath, write, program):
    path = write("train.py", program)
    run = gradpath("check", "-", "--fix", "--stdin-filename", "train.py", stdin=program.encode())
    assert (run.status, path.read_bytes()) == (0, program.encode())
    gradpath("check", "--fix")
    assert run.out.encode() == path.read_bytes()
