import pytest

from gradpath import __version__, catalogue
from tests.cli.programs import BUGGY, COLLECT, CORRECT, LEARN, line_of, notebook


def test_version(gradpath):
    assert gradpath("--version").out == f"gradpath {__version__}\n"


def test_rule_lists_every_rule_and_prints_a_page(gradpath):
    listed = [line.split()[0] for line in gradpath("rule").out.splitlines() if line.startswith("  ")]
    assert listed == list(catalogue.RULES)
    assert gradpath("rule", "freed-graph").out.startswith("# freed-graph\n")


def test_an_unknown_rule_names_the_nearest(gradpath):
    run = gradpath("rule", "stale-wieghts")
    assert run.status == 2
    assert "`stale-weights`" in run.err


@pytest.mark.parametrize("column", ["", ":9"])
def test_explain_says_what_a_loss_is_attached_to(gradpath, write, column):
    write("train.py", CORRECT)
    run = gradpath("explain", f"train.py:{line_of(CORRECT, 'loss =')}{column}")
    assert run.status == 0
    assert "policy" in run.out


def test_explain_shows_a_finding_at_the_line_that_raises(gradpath, write):
    write("train.py", BUGGY)
    assert gradpath("explain", f"train.py:{line_of(BUGGY, 'loss.backward')}").out.startswith("error[")


def test_explain_in_a_notebook(gradpath, write):
    write("n.ipynb", notebook("# Title", COLLECT, LEARN))
    assert "policy" in gradpath("explain", f"n.ipynb:cell_3:{line_of(LEARN, 'loss =')}:9").out


def test_explain_says_when_there_is_nothing(gradpath, write):
    write("train.py", CORRECT)
    assert gradpath("explain", "train.py:3").out.startswith("No tensor")


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        ("a.py", "expected FILE:LINE"),
        ("a.py:0", "no line 0"),
        ("a.py:2", "has 1 line"),
        ("a.py:1:99", "has 5 columns"),
        ("b.py:1", "no such file"),
        (".:1", "is a folder"),
        ("n.ipynb:1", "n.ipynb:cell_2:1"),
        ("n.ipynb:cell_1:1", "no code cell 1"),
    ],
)
def test_a_wrong_position_names_the_cause(gradpath, write, position, cause):
    write("a.py", "x = 1\n")
    write("n.ipynb", notebook("# Title", "x = 1"))
    run = gradpath("explain", position)
    assert run.status == 2
    assert cause in run.err


@pytest.mark.parametrize(("options", "keyword"), [((), "flowchart"), (("--format", "dot"), "digraph")])
def test_map(gradpath, write, options, keyword):
    write("train.py", CORRECT)
    run = gradpath("map", "train.py", *options)
    assert (run.status, run.err) == (0, "")
    assert keyword in run.out and "policy" in run.out
