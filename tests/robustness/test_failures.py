"""A fault of gradpath's own costs the entry point that met it, and no other."""

import pytest

from gradpath.cli import main
from gradpath.models.torch import operations
from tests.support.analyse import analyse
from tests.support.programs import write

TWICE = """\
def {name}():
    loss = torch.ones(2, requires_grad=True).{operation}().sum()
    loss.backward()
    loss.backward()
"""
DOOMED, SOUND = TWICE.format(name="doomed", operation="sin"), TWICE.format(name="sound", operation="exp")
SCRIPTS = {"a.py": f"import torch\n{DOOMED}doomed()\n", "b.py": f"import torch\n{SOUND}sound()\n"}


@pytest.fixture(autouse=True)
def sine_fails(monkeypatch):
    real = operations.apply

    def apply(vm, name, arguments):
        if name.endswith("sin"):
            raise KeyError("planted")
        return real(vm, name, arguments)

    monkeypatch.setattr(operations, "apply", apply)


def rules_by_place(analysed):
    return {(finding.rule, *analysed.place(finding.location)) for finding in analysed.report.findings}


def test_another_script_is_still_checked():
    analysed = analyse(SCRIPTS)
    assert {(rule, file) for rule, file, _ in rules_by_place(analysed)} == {
        ("not-analysed", "a.py"),
        ("unchecked", "a.py"),
        ("freed-graph", "b.py"),
    }
    assert {failure.path.name for failure in analysed.report.failures} == {"a.py"}


def test_another_function_of_the_file_is_still_checked():
    analysed = analyse(f"import torch\n{DOOMED}{SOUND}")
    (failure,) = analysed.report.failures
    assert failure.entry == "doomed"
    assert "KeyError: 'planted'" in failure.traceback
    assert ("not-analysed", "main.py", 3) in rules_by_place(analysed)
    assert [finding.rule for finding in analysed.problems] == ["freed-graph"]
    assert [call.traced for call in analysed.report.backward_calls] == [False, False, True, True]


def test_the_command_line_shows_the_rest_and_fails(tmp_path, monkeypatch, capsys):
    write(tmp_path, SCRIPTS)
    monkeypatch.chdir(tmp_path)
    assert main(["check", "--jobs=1", "--output-format=concise"]) == 2
    shown = capsys.readouterr()
    assert "freed-graph" in shown.out
    assert "planted" in shown.err
