"""What a rule's page says is true: PyTorch and gradpath both run its examples."""

import re
from functools import cache
from importlib import resources
from pathlib import Path

import pytest

from gradpath import catalogue
from gradpath.catalogue import CRASH_RULES, INFO_RULES, RULES, SILENT_RULES
from gradpath.results import Severity
from tests.support import oracle
from tests.support.analyse import analyse
from tests.support.cases import CASES
from tests.support.marks import split_marks

INDEX = Path(__file__).parent.parent / "docs" / "rules.md"


def sections(rule):
    _, *parts = re.split(r"^## (.+)\n", catalogue.page(rule), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def blocks(rule, section):
    return re.findall(r"^```\w+\n(.*?)^```$", sections(rule)[section], re.MULTILINE | re.DOTALL)


def example(rule, side):
    (code,) = blocks(rule, side)
    return code


@cache
def run(rule, side):
    code = example(rule, side)
    if rule == "device-mismatch":
        code = code.replace("import torch", "import torch._subclasses; torch._subclasses.FakeTensorMode().__enter__()")
    return oracle.run(code, detailed=rule not in CRASH_RULES)


def errors_of_cases(rule):
    for case in CASES:
        files, marks = split_marks(case.files)
        if any(mark.kind == "raises" and mark.rule == rule for mark in marks):
            yield oracle.run(files, args=case.args, detailed=False).error


def test_there_is_one_page_for_each_rule():
    pages = {page.name for page in (resources.files("gradpath") / "pages").iterdir()}
    assert pages == {f"{rule}.md" for rule in RULES}


@pytest.mark.parametrize("rule", RULES)
def test_the_page_has_its_parts(rule):
    assert catalogue.page(rule).startswith(f"# {rule}\n\n")
    assert catalogue.summary(rule).endswith(".")
    assert ". " not in catalogue.summary(rule)
    error = ["PyTorch's error"] if rule in CRASH_RULES else []
    assert list(sections(rule)) == [*error, "Why it happens", "Bad", "Good", "When it stays quiet"]


@pytest.mark.parametrize("rule", RULES)
def test_the_index_links_the_page_and_repeats_its_summary(rule):
    row = f"| [`{rule}`](../server/gradpath/pages/{rule}.md) | {catalogue.summary(rule)} |"
    assert row in INDEX.read_text(encoding="utf-8")


@pytest.mark.parametrize("rule", RULES)
def test_the_good_example_runs(rule):
    assert run(rule, "Good").error == ""


@pytest.mark.parametrize("rule", CRASH_RULES)
def test_pytorch_raises_the_quoted_errors(rule):
    first, *others = (" ".join(text.split()) for text in blocks(rule, "PyTorch's error"))
    assert run(rule, "Bad").rule == rule
    if rule == "device-mismatch":
        # Fake tensors raise a subclass, and `tests/shapes/test_devices.py` has the other error.
        assert first.removeprefix("RuntimeError: ") in run(rule, "Bad").error
        return
    assert run(rule, "Bad").error.startswith(first)
    for text in others:
        # The error of a loader's worker ends that worker's traceback, inside the error that the loader raises.
        assert any(line.startswith(text) for error in errors_of_cases(rule) for line in error.splitlines()), text


@pytest.mark.parametrize("rule", [rule for rule in SILENT_RULES if rule != "graph-leak"])
def test_a_silent_bug_changes_what_is_learned(rule):
    bad, good = run(rule, "Bad"), run(rule, "Good")
    assert bad.error == ""
    assert oracle.differing_weights(bad, good) & good.trained & bad.weights.keys()


def test_a_leak_grows_with_every_update():
    bad, good = run("graph-leak", "Bad"), run("graph-leak", "Good")
    assert bad.error == ""
    assert bad.steps[-1].live_nodes - bad.steps[0].live_nodes >= len(bad.steps)
    assert good.steps[-1].live_nodes == good.steps[0].live_nodes


@pytest.mark.parametrize("rule", [*INFO_RULES, "unused-ignore"])
def test_the_weights_come_out_the_same(rule):
    bad, good = run(rule, "Bad"), run(rule, "Good")
    assert bad.error == ""
    assert good.weights
    assert oracle.differing_weights(bad, good) == set()


def test_python_cannot_read_the_code_that_is_not_analysed():
    assert run("not-analysed", "Bad").error.startswith("SyntaxError")


@pytest.mark.parametrize("rule", RULES)
def test_gradpath_reports_the_bad_example(rule):
    analysed = analyse(example(rule, "Bad"))
    is_info = rule in (*INFO_RULES, "not-analysed", "unchecked")
    severity = Severity.ERROR if rule in CRASH_RULES else Severity.INFO if is_info else Severity.WARNING
    findings = [finding for finding in analysed.report.findings if finding.rule == rule or finding in analysed.problems]
    assert [(finding.rule, finding.severity) for finding in findings] == [(rule, severity)]
    if rule in CRASH_RULES:
        assert run(rule, "Bad").raised_at in analysed.places(findings[0].raises_at)


@pytest.mark.parametrize("rule", RULES)
def test_gradpath_passes_the_good_example(rule):
    analysed = analyse(example(rule, "Good"))
    assert analysed.report.failures == ()
    assert [analysed.describe(f) for f in analysed.report.findings if f.rule == rule or f in analysed.problems] == []
