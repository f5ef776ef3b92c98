"""Inputs built to exhaust the analyser end with the planted finding, or with a message that says what was left out."""

import pytest

from gradpath.analysis import Entry, run_entry
from gradpath.interpreter.state import MAX_WORK
from tests.robustness import limits
from tests.robustness.watched import Watched
from tests.support.analyse import open_project

# Far beyond any of the runs. It only turns an endless one into a failure.
PATIENCE = 120


def findings_of(name, root):
    folder = root / str(limits.NAMES.index(name))
    folder.mkdir()
    limits.write(name, folder)
    project = open_project(folder)
    report = project.check(project.workspace.discover([folder])).report
    return [failure.traceback for failure in report.failures], [(each.rule, each.message) for each in report.findings]


@pytest.fixture(scope="module")
def watched():
    with Watched(PATIENCE, findings_of) as process:
        yield process


@pytest.mark.parametrize("name", limits.NAMES)
def test_it_ends_with_a_result_or_a_refusal(watched, name):
    answer = watched.check(name)
    assert isinstance(answer, tuple), answer
    failures, findings = answer
    rules = {rule for rule, _ in findings}
    assert not failures
    assert "freed-graph" in rules or (name in limits.MAY_BE_REFUSED and "not-analysed" in rules), findings


@pytest.mark.parametrize("name", [name for name in limits.NAMES if name.startswith(("huge", "endless loop"))])
def test_the_size_of_a_constant_costs_no_steps(tmp_path, name):
    main = limits.write(name, tmp_path)
    run = run_entry(open_project(tmp_path).workspace, Entry(main))
    assert 0 < run.recording.steps < MAX_WORK / 100
