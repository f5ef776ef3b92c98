"""Stubs stand for a library that cannot be seen."""

import re
from pathlib import Path

import pytest

from gradpath.results import GradpathError
from tests.stacks.support import Folder

MANUAL = (Path(__file__).parents[2] / "docs" / "stubs.md").read_text(encoding="utf-8")
STUB = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[0]
PROGRAM = """
import torch
from acme import Policy, load_batch, make_optimizer

policy = Policy()
optimizer = make_optimizer(policy)
for _ in range(10):
    states, _ = load_batch()
    policy(states).mean().backward()
    optimizer.step()
"""
FORGOTTEN = ["main.py: warning stale-gradients"]
TWICE = """
import torch
import acme
weights = torch.ones(3, requires_grad=True)
loss = acme.score(weights).sum()
loss.backward()
loss.backward()
"""


def score(body):
    return f"from gradpath.intrinsics import *\ndef score(x):\n    return {body}\n"


def test_the_manuals_stub_reveals_a_bug(tmp_path):
    folder = Folder(tmp_path, {"main.py": PROGRAM})
    assert not folder.is_traced()
    folder.edit("gradpath_stubs/acme.py", STUB)
    assert folder.is_traced()
    assert folder.problems() == FORGOTTEN
    folder.edit("main.py", PROGRAM + "    optimizer.zero_grad()\n")
    assert folder.problems() == []


def test_a_setting_names_another_folder_which_is_not_checked(tmp_path):
    files = {"main.py": PROGRAM, "lib/models/acme/__init__.py": STUB, "gradpath.toml": 'stubs = ["lib/models"]'}
    folder = Folder(tmp_path, files)
    assert folder.problems() == FORGOTTEN
    assert folder.report().files == (tmp_path / "main.py",)


def test_a_missing_folder_is_a_mistake(tmp_path):
    with pytest.raises(GradpathError, match="`stubs` names `nowhere`, but there is no such folder"):
        Folder(tmp_path, {"main.py": PROGRAM, "gradpath.toml": 'stubs = ["nowhere"]'}).report()


def test_a_stub_answers_for_the_modules_below_it(tmp_path):
    program = PROGRAM.replace("from acme ", "from acme.nets.mlp ")
    assert Folder(tmp_path, {"main.py": program, "gradpath_stubs/acme.py": STUB}).problems() == FORGOTTEN


def test_a_stub_adds_to_a_modelled_library(tmp_path):
    program = TWICE.replace("acme.score", "torch.special.brand_new.score")
    files = {"main.py": program, "gradpath_stubs/torch/special/brand_new.py": score("x.exp()")}
    assert Folder(tmp_path, files).problems() == ["main.py: error freed-graph"]


def test_the_users_own_module_is_never_replaced(tmp_path):
    files = {"main.py": TWICE, "acme.py": "def score(x):\n    return x + 1", "gradpath_stubs/acme.py": score("x.exp()")}
    assert Folder(tmp_path, files).problems() == []


def test_a_module_hook_gives_the_other_names(tmp_path):
    stub = "def __getattr__(name):\n    return (lambda x: x.exp()) if name.startswith('s') else None"
    folder = Folder(tmp_path, {"main.py": TWICE, "gradpath_stubs/acme.py": stub})
    assert folder.problems() == ["main.py: error freed-graph"]
    folder.edit("main.py", TWICE.replace("score", "other"))
    assert not folder.is_traced()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tensor(x)", []),
        ("tensor(x, saves=True)", ["error freed-graph"]),
        ("tensor({'key': x}, saves=True)", ["error freed-graph"]),
        ("tensor(data(x))", ["error no-graph"]),
        ("x.exp() if data() else x", ["error freed-graph"]),
        ("x.exp() if setting('exact', False) else x", ["warning freed-graph"]),
        ("x.exp() if is_known(x) else x", ["error freed-graph"]),
        ("x.exp() if is_known(data()) else x", []),
    ],
)
def test_intrinsics(tmp_path, body, expected):
    folder = Folder(tmp_path, {"main.py": TWICE, "gradpath_stubs/acme.py": score(body)})
    assert folder.problems() == [f"main.py: {each}" for each in expected]


def test_an_unknown_gives_its_reason(tmp_path):
    folder = Folder(tmp_path, {"main.py": TWICE, "gradpath_stubs/acme.py": score("unknown('it is remote')")})
    assert "it is remote" in str(folder.report().backward_calls[0])


def test_a_broken_stub_is_reported_where_it_is_used(tmp_path):
    folder = Folder(tmp_path, {"main.py": TWICE, "gradpath_stubs/acme.py": score("x.exp(")})
    (message,) = folder.messages("not-analysed")
    assert message.startswith("The stub `acme.py` has a mistake at line 3.")
