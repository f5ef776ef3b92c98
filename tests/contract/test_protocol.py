import pytest

from tests.cli.programs import BUGGY, line_of
from tests.contract.compatibility import json_breaks
from tests.contract.surface import MESSAGES, protocol, released
from tests.contract.wire import converse

INVALID_PARAMS = -32602
ACTION_KINDS = ("quickfix", "source.fixAll.gradpath", "notebook.source.fixAll.gradpath")


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    return converse(tmp_path_factory.mktemp("project"))


@pytest.mark.parametrize("message", MESSAGES)
def test_keys_and_types_are_kept(said, message):
    assert json_breaks(released(message), protocol(said)[message]) == []


def test_the_extensions_are_announced(said):
    assert {"gradpath.rule", "gradpath.map"} <= set(said["capabilities"]["executeCommandProvider"]["commands"])
    assert set(ACTION_KINDS) <= set(said["capabilities"]["codeActionProvider"]["codeActionKinds"])


def test_the_hover_at_a_cause_names_the_rule(said):
    assert "freed-graph" in said["hover"]["contents"]["value"]


def test_a_crash_marks_its_cause_and_the_line_that_raises(said):
    assert said["diagnostics"]["version"] == 7
    marks = [(each["source"], each["code"], each["data"]["marks"]) for each in said["diagnostics"]["diagnostics"]]
    assert marks == [("gradpath", "freed-graph", "cause"), ("gradpath", "freed-graph", "raises")]


def test_coverage_counts_the_backward_calls(said):
    counts = [(each["traced"], each["total"], len(each["blocked"])) for each in said["gradpath/coverage"]]
    assert counts == [(1, 1, 0), (0, 1, 1)]


@pytest.mark.parametrize("kind", ACTION_KINDS)
def test_each_kind_of_action_is_offered(said, kind):
    assert {action["kind"] for action in said[kind]} == {kind}


def test_the_best_fix_comes_first_and_the_ignore_comment_last(said):
    assert said["quickfix"][0]["isPreferred"]
    assert "gradpath: ignore[freed-graph]" in str(said["quickfix"][-1]["edit"]["changes"])


def test_the_commands_answer(said):
    assert said["gradpath.rule"].startswith("# freed-graph\n")
    assert {"network", "loss", "optimizer"} <= {node["kind"] for node in said["gradpath.map"]["nodes"]}
    assert {"gradient", "update"} <= {edge["kind"] for edge in said["gradpath.map"]["edges"]}
    assert said["wrong argument"]["code"] == INVALID_PARAMS


def test_settings_apply_at_the_start_and_when_they_change(said):
    def lines(hints):
        return {hint["position"]["line"] + 1 for hint in hints}

    assert lines(said["all hints"]) - lines(said["hints"]) == {line_of(BUGGY, "optimizer.step()")}
    assert said["diagnostics when ignored"]["diagnostics"] == []


def test_it_exits_cleanly_after_shutdown(said):
    assert said["exit status"] == 0
