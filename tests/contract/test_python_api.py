import pickle

import pytest

from gradpath.api import Project, draw_map
from gradpath.results import Applicability, Cancelled, GradpathError, HintKind, Severity
from gradpath.workspace import Workspace
from tests.cli.programs import BUGGY, CORRECT, line_of
from tests.contract.compatibility import python_breaks
from tests.contract.surface import python_api, released


def test_names_signatures_and_fields_are_kept():
    old = released("python")
    assert python_breaks(old, python_api(name for name in old if name.count(".") == 2)) == []


def test_an_unsaved_text_is_checked_explained_and_fixed(tmp_path):
    path, workspace = tmp_path / "train.py", Workspace([tmp_path], overrides={"select": ["crash"]})
    workspace.set_text(path, BUGGY)
    project = Project(workspace)
    assert (project.workspace, workspace.roots) == (workspace, (tmp_path,))

    result = project.check([path], explain=True)
    (finding,) = result.report.findings
    backward = line_of(BUGGY, "loss.backward()")
    assert (finding.rule, finding.severity, finding.raises_at.line) == ("freed-graph", Severity.ERROR, backward)
    assert [(call.span.line, call.traced) for call in result.report.backward_calls] == [(backward, True)]
    assert pickle.loads(pickle.dumps(result.report)) == result.report

    assert "policy" in result.hover(path, backward).text
    assert [hint.span.line for hint in result.hints(path, [HintKind.BACKWARD])] == [backward]
    assert "digraph" in draw_map(result.gradient_map(path), "dot")

    assert project.fixes(finding)[0].applicability is Applicability.SAFE
    assert "# gradpath: ignore[freed-graph]" in project.ignore(finding).edits[0].text
    assert project.fix_all([path]).after == {path: CORRECT}
    assert not path.exists()


def test_errors_have_their_types(tmp_path, write):
    with pytest.raises(Cancelled):
        Project(Workspace([tmp_path])).check([write("train.py", BUGGY).absolute()], cancelled=lambda: True)
    with pytest.raises(GradpathError):
        Workspace([tmp_path]).discover([tmp_path / "absent.py"])
