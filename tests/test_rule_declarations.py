"""A rule is one module and its page."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gradpath
from gradpath import catalogue
from gradpath.rules import RULES

PACKAGE = Path(gradpath.__file__).parent
PAGE = "<!-- silent 99 -->\n# any-backward\n\nA backward is called.\n"
MODULE = """\
from gradpath.autograd.events import Backward
from gradpath.record.training import Training
from gradpath.rules.declaration import Diagnosis, Rule
from gradpath.rules.trace import Trace


def check(recording, claimed):
    for backward in recording.view(Training).events(Backward):
        yield Diagnosis(backward.site, "Here is a backward.", Trace(), backward)


RULE = Rule("any-backward", check)
"""
PROGRAM = "import torch\nx = torch.ones(1, requires_grad=True)\nx.sum().backward()\nprint(x.grad)\n"


def run(folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    return done.stdout


@pytest.mark.parametrize("name", RULES)
def test_a_declaration_names_itself_and_other_rules_rightly(name):
    rule = RULES[name]
    assert rule.name == name
    assert {*rule.supersedes, *rule.uncovers, *rule.hides} <= RULES.keys() - {name}
    assert all(map(callable, rule.fixes()))


def test_no_declaration_lacks_its_page():
    declaring = {path.stem for path in PACKAGE.glob("rules/*/*.py") if "\nRULE" in path.read_text(encoding="utf-8")}
    assert {name.replace("_", "-") for name in declaring} <= set(catalogue.RULES)


def test_loading_the_rules_loads_no_builder():
    script = "import sys, gradpath.api; print([each for each in sys.modules if 'libcst' in each or '.fixes' in each])"
    assert run(PACKAGE.parent, "-c", script) == "[]\n"


def test_a_module_and_a_page_make_a_rule(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "gradpath")
    (package / "pages" / "any-backward.md").write_text(PAGE)
    (package / "rules" / "silent" / "any_backward.py").write_text(MODULE)
    (tmp_path / "main.py").write_text(PROGRAM)

    def reported(*flags):
        output = json.loads(run(tmp_path, "-m", "gradpath", "check", "main.py", "--output-format", "json", *flags))
        return [finding["rule"] for finding in output]

    assert reported("--select", "any-backward") == ["any-backward"]
    assert reported("--ignore", "any-backward") == []
    assert run(tmp_path, "-m", "gradpath", "rule", "any-backward") == PAGE.partition("\n")[2]
