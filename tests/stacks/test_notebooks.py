"""Notebooks that are not one run from top to bottom."""

import pytest

from tests.cli.programs import notebook
from tests.stacks.support import Folder

DEFINITIONS = "import torch\ndef loss():\n    return torch.ones(1, requires_grad=True).exp()\n"
TWICE = "value = loss()\nvalue.backward()\nvalue.backward()\n"
IN_NOTEBOOK = ["main.ipynb: error freed-graph"]
MARIMO = """
import marimo

app = marimo.App(width="medium")

with app.setup:
    import torch

@app.cell
def _(loss, mo):
    loss.backward()
    mo.md(f"{loss}")
    return

@app.function
def score(x):
    return x.exp()

@app.cell(hide_code=True)
def _():
    import marimo as mo
    loss = score(torch.ones(1, requires_grad=True))
    return loss, mo

@app.cell(OPTIONS)
def _(loss):
    loss.backward()
    return

if __name__ == "__main__":
    app.run()
"""


def code(*cells):
    return notebook("# Notes", *cells)


@pytest.mark.parametrize(("options", "expected"), [("", ["main.py: error freed-graph"]), ("disabled=True", [])])
def test_marimo_runs_cells_after_those_that_they_read(tmp_path, options, expected):
    assert Folder(tmp_path, {"main.py": MARIMO.replace("OPTIONS", options)}).problems() == expected


@pytest.mark.parametrize("line", ["%run parts.py", "%run -i ./parts  # A comment.", '%run "shared.ipynb"'])
def test_run_defines_a_files_names(tmp_path, line):
    files = {"main.ipynb": code(line, TWICE), "parts.py": DEFINITIONS, "shared.ipynb": code(DEFINITIONS)}
    folder = Folder(tmp_path, files)
    assert [each.raises_at.path.name for each in folder.report("main.ipynb").findings] == ["main.ipynb"]
    folder.edit("parts.py", DEFINITIONS.replace(".exp()", " + 1"))
    folder.edit("shared.ipynb", code(DEFINITIONS.replace(".exp()", " + 1")))
    assert folder.problems("main.ipynb") == []


@pytest.mark.parametrize(("argument", "expected"), [("exp", ["parts.py: error freed-graph"]), ("neg", [])])
def test_run_passes_arguments(tmp_path, argument, expected):
    script = "import sys\nname = sys.argv[1]\n" + DEFINITIONS.replace("torch.ones", "getattr(torch, name)(torch.ones")
    script = script.replace(".exp(", "")
    folder = Folder(tmp_path, {"main.ipynb": code(f"%run parts.py {argument}", TWICE), "parts.py": script})
    assert folder.problems() == expected


@pytest.mark.parametrize(("name", "cause"), [("gone.py", "is not in the project"), ("main.ipynb", "after 16 others")])
def test_run_says_what_it_could_not_follow(tmp_path, name, cause):
    (message,) = Folder(tmp_path, {"main.ipynb": code(f"%run {name}")}).messages("not-analysed")
    assert cause in message


@pytest.mark.parametrize(
    "cells",
    [
        ["%%writefile train.py\n" + DEFINITIONS + TWICE, "!python train.py"],
        ["%%writefile train.py\n" + DEFINITIONS, "%%writefile -a train.py\n" + TWICE],
        ["%%writefile src/parts.py\n" + DEFINITIONS, "from src.parts import loss\n" + TWICE],
        ["%%writefile parts.py\n" + DEFINITIONS, "%%writefile train.py\nfrom parts import *\n" + TWICE],
        ["%%writefile parts.py\n" + DEFINITIONS, "%run parts.py", TWICE],
    ],
    ids=["script", "appended", "imported", "imported by another", "run"],
)
def test_a_written_cell_is_a_module(tmp_path, cells):
    folder = Folder(tmp_path, {"main.ipynb": code(*cells)})
    assert folder.problems() == IN_NOTEBOOK
    assert folder.is_traced()


def test_a_written_cell_defines_nothing_in_the_notebook(tmp_path):
    assert Folder(tmp_path, {"main.ipynb": code("%%writefile parts.py\n" + DEFINITIONS, TWICE)}).problems() == []
