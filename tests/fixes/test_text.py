"""A fix changes only what it must, in the file's own style."""

import json

import pytest

from gradpath.fixes import expressions
from gradpath.fixes.differences import Difference
from gradpath.syntax import apply_edits
from tests.fixes.support import fix_all, load_cases, offers
from tests.support import oracle
from tests.support.analyse import open_project

SOFT_UPDATE = '''\
"""Entraînement."""
import torch as th
w = th.ones(2, requires_grad=True)  # le poids
for step in range(2):
    (w * w).sum().backward()
    # by hand
    w -= (0.1  # the rate
          * w.grad * len("""é
  """))  # descend
    w.grad = None
'''
SOFT_UPDATE_FIXED = '''\
"""Entraînement."""
import torch as th
w = th.ones(2, requires_grad=True)  # le poids
for step in range(2):
    (w * w).sum().backward()
    # by hand
    with th.no_grad():
        w -= (0.1  # the rate
              * w.grad * len("""é
  """))  # descend
    w.grad = None
'''
STYLES = {
    "as written": lambda text: text,
    "tabs": lambda text: text.replace("    ", "\t"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final line end": lambda text: text.rstrip("\n"),
}


@pytest.mark.parametrize("style", STYLES)
def test_a_new_block_keeps_comments_strings_and_style(style):
    restyled = STYLES[style]
    fixed = fix_all(restyled(SOFT_UPDATE), unsafe=True)[0]
    assert fixed["main.py"] == restyled(SOFT_UPDATE_FIXED)
    assert not oracle.run(fixed, fork=False).error


@pytest.mark.parametrize("case", load_cases()[::3], ids=lambda case: case.name)
def test_the_style_of_a_file_does_not_change_its_fix(case):
    def restyled(files):
        return {name: text.replace("    ", "\t").replace("\n", "\r\n").rstrip() for name, text in files.items()}

    assert fix_all(restyled(case.buggy), unsafe=True)[0] == restyled(fix_all(case.buggy, unsafe=True)[0])


@pytest.mark.parametrize(("header", "encoding"), [("# coding: latin-1\n", "latin-1"), ("", "utf-8-sig")])
def test_a_written_file_keeps_its_encoding(tmp_path, header, encoding):
    path = tmp_path / "main.py"
    path.write_bytes((header + SOFT_UPDATE).encode(encoding))
    project = open_project(tmp_path)
    fixed = project.fix_all([path], unsafe=True)
    project.workspace.write(path, fixed.before[path], fixed.after[path])
    assert path.read_bytes() == (header + SOFT_UPDATE_FIXED).encode(encoding)


TRAINER = """\
import torch
from update import descend
w = torch.ones(2, requires_grad=True)
(w * w).sum().backward()
descend(w)
"""


@pytest.mark.parametrize(
    ("head", "expected_head", "mode"),
    [
        ('"""Doc."""\nfrom __future__ import annotations\n', "{head}import torch\n", "torch.no_grad"),
        ("import os\nfrom torch import nn\n", "import os\nimport torch\nfrom torch import nn\n", "torch.no_grad"),
        ("import torch.nn\n", "{head}", "torch.no_grad"),
        ("from torch import no_grad as quiet\n", "{head}", "quiet"),
        ("torch = 'a light'\n", "import torch as torch_module\n{head}", "torch_module.no_grad"),
    ],
)
def test_torch_is_spelt_as_the_file_does_or_imported(head, expected_head, mode):
    fixed = fix_all({"main.py": TRAINER, "update.py": f"{head}def descend(w):\n  w -= w.grad\n"}, unsafe=True)[0]
    body = f"def descend(w):\n  with {mode}():\n    w -= w.grad\n"
    assert fixed == {"main.py": TRAINER, "update.py": expected_head.format(head=head) + body}
    assert not oracle.run(fixed, fork=False).error


def test_a_statement_that_shares_its_line_is_not_wrapped():
    text = "import torch\nw = torch.nn.Parameter(torch.ones(2))\nif len(w): w -= 1; print(w)\n"
    [(finding, fixes)] = offers(text)
    assert (finding.rule, fixes) == ("leaf-mutated", [])


def test_a_notebook_is_fixed_in_its_cells(tmp_path):
    case = next(case for case in load_cases() if "computed once for several epochs" in case.name)
    head, loop = case.buggy["main.py"].split("for epoch")
    sources = ["%matplotlib inline", head.rstrip(), f"for epoch{loop.rstrip()}"]
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": source} for source in sources]
    path = tmp_path / "train.ipynb"
    path.write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))
    project = open_project(tmp_path)
    fixed = project.fix_all([path], unsafe=True)
    project.workspace.write(path, fixed.before[path], fixed.after[path])
    magic, setup, training = ("".join(cell["source"]) for cell in json.loads(path.read_text())["cells"])
    assert (magic, setup.splitlines()[-1]) == (sources[0], "x = torch.randn(3, 4)")
    assert training.startswith("for epoch in range(3):\n") and "\n    out = net(x)\n" in training
    run, reference = oracle.run(f"{setup}\n{training}", fork=False), oracle.run(case.mended, fork=False)
    assert not run.error
    assert not oracle.differing_weights(run, reference)


@pytest.mark.parametrize(
    ("call", "values", "expected"),
    [
        ("f(keep = True)", {"keep": None}, "f()"),
        ("f(a, keep=True)", {"keep": None}, "f(a)"),
        ("f(keep=True, b=1)", {"keep": None}, "f(b=1)"),
        ("f(\n    a,  # why\n    keep=True,\n)", {"keep": None}, "f(\n    a,  # why\n    )"),
        ("f(\n    a,\n    keep=True,\n)", {"keep": None}, "f(\n    a,\n)"),
        ("f(x for x in y)", {"keep": "True"}, "f((x for x in y), keep=True)"),
        ("f(a, keep = False)", {"keep": "True"}, "f(a, keep = True)"),
    ],
)
def test_keywords_are_set_and_dropped(call, values, expected):
    assert expressions.call_with_keywords(call, **values) == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\r\nb\r\n", "a\r\nx\r\nb\r\n"),
        ("a\r\nb", "a\r\nb\r\nc"),
        ("ab\r\n", "a\r\nb\r\n"),
        ("a\nb\nc", "c"),
        ("a", "b"),
    ],
)
def test_a_difference_gives_edits_that_make_the_new_text(tmp_path, before, after):
    assert apply_edits(before, Difference(tmp_path, before, after).edits()) == after
