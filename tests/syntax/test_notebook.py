import ast
import json
from pathlib import Path

import pytest

from gradpath.syntax import Unreadable, join_cells, parse, parse_cells, read_notebook, split_cells, update_notebook
from tests.support.analyse import open_project
from tests.syntax.programs import outline


def read(*cells):
    return parse_cells(Path("/project/train.ipynb"), enumerate(cells))


def notebook(*sources, **metadata):
    outputs = [{"output_type": "stream", "text": ['"source": ["é"]\n'], "source": 1e-05}]
    cells = [{"cell_type": "code", "outputs": outputs, "source": source, "metadata": {}} for source in sources]
    return {"metadata": metadata, "cells": [{"cell_type": "markdown", "source": ["a = 1"]}, *cells], "nbformat": 4}


def test_lines_map_back_to_cells():
    source = parse_cells(Path("/n.ipynb"), read_notebook(json.dumps(notebook(["a = 1\n", "b = 2\n"], [], "c = 3"))))
    assert source.text == "a = 1\nb = 2\n\n\nc = 3\n"
    places = [source.locate(statement.lineno) for statement in source.tree.body]
    assert [(cell.index, line) for cell, line in places] == [(1, 1), (1, 2), (3, 1)]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("%matplotlib inline\n!pip install 'a (b\na = 1", "pass\npass\na = 1"),
        ("!wget x \\\n  --quiet\na = 1", "pass\na = 1"),
        ("for a in b:\n    !echo {a}:\n    c", "for a in b:\n    pass\n    c"),
        ("pip install torch\ntorch.nn??\n?a", "pass\npass\npass"),
        ("%time a = f(b,\n    c)", "pass\na = f(b, c)"),
        ("a = %time f(b)", "a = f(b)"),
        ("%timeit -n 1 f(b)", "pass"),
        ("a = !ls -l", "a = __unread__"),
        ("%%time\na = 1", "a = 1"),
        ("#@title Set-up\n%%capture out\n!ls\na = 1", "pass\na = 1"),
        ("%%bash\na=1\nif [ x ]; then", ""),
        ("%%writefile a.py\na = 1", ""),
        ("%ls\na = (b\n  % c\n  != d)\ne = '''\n!f\n'''", "pass\na = b % c != d\ne = '\\n!f\\n'"),
        ("  a = 1\n  if a:\n    b", "a = 1\nif a:\n    b"),
        ("await a", "await a"),
    ],
)
def test_magics_are_passed_over(cell, expected):
    for before in ([], ["# é"]):
        source = read(*before, cell, "z = 1")
        assert outline(source) == f"{expected}\nz = 1".lstrip()
        assert not source.problems
        names = [node for node in ast.walk(source.tree) if isinstance(node, ast.Name) and node.id != "__unread__"]
        assert all(source.segment(node) == node.id for node in names)


@pytest.mark.parametrize("broken", ["b = (", 'b = """', "if b:", "print 'b'", "b\0"])
def test_a_broken_cell_costs_only_itself(broken):
    source = read("a = 1", broken, '  c = """x"""')
    assert outline(source).split("\n")[0] == "a = 1"
    assert outline(source).split("\n")[-1] == "c = 'x'"
    assert [(problem.span.line, problem.whole_file) for problem in source.problems] == [(2, False)]


def test_a_notebook_with_nothing_readable_is_not_clean():
    [problem] = read("print 'a'", "print 'b'").problems
    assert problem.whole_file
    assert "Python 2" in problem.message


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ('{\n"cells": [', "JSON is invalid at line 2"),
        ("[]", "no list of `cells`"),
        ('{"worksheets": []}', "format 3"),
        ('{"cells": [3]}', "cell 1 has no `cell_type`"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "`source` of cell 1"),
        ('{\n<<<<<<< HEAD\n"cells": []', "merge conflict"),
        ("version https://git-lfs", "Git LFS"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_broken_notebook_names_the_cause(document, cause):
    with pytest.raises(Unreadable, match=cause):
        read_notebook(document)


def test_other_languages_and_new_files_have_no_code():
    assert read_notebook(json.dumps(notebook("x <- 1", kernelspec={"language": "R"}))) == []
    assert read_notebook("") == []


def test_a_notebook_with_no_kernel_chosen_is_python():
    assert read_notebook(json.dumps(notebook("a = 1", language_info={"name": "plaintext"}))) == [(1, "a = 1")]


@pytest.mark.parametrize("name", ["Untitled0", "kaggle.xpynb", "renamed.py"])
def test_a_notebook_under_another_name_is_not_clean(name):
    [problem] = parse(Path(name), json.dumps(notebook("a = 1"), indent=1)).problems
    assert problem.whole_file
    assert "ends in `.ipynb`" in problem.message


def test_a_mistake_in_a_written_module_is_reported_and_stops_no_fix(tmp_path):
    training = "import torch\nw = torch.ones(2, requires_grad=True)\nw.sum().backward()\nw -= w.grad"
    path = tmp_path / "n.ipynb"
    path.write_text(json.dumps(notebook("%%writefile a.txt\na", "%%writefile -a src/train.py\nb = 1\na = (", training)))
    project = open_project(tmp_path)
    unread, crash = project.check([path]).report.findings
    assert (unread.rule, unread.location.line, crash.rule) == ("not-analysed", 5, "leaf-mutated")
    assert "no_grad" in project.fix_all([path], unsafe=True).after[path]


@pytest.mark.parametrize(
    ("call", "is_code"),
    [
        ("run_cell_magic('time', '', 'a = f(b)')", True),
        ("run_line_magic('time', 'a = f(b)')", True),
        ("run_cell_magic('bash', '', 'a=b')", False),
        ("run_line_magic('matplotlib', 'inline')", False),
    ],
)
def test_code_that_an_export_left_in_a_string_is_unread(call, is_code):
    source = parse(Path("exported.py"), f"if c:\n    get_ipython().{call}\n")
    assert [problem.span.line for problem in source.problems] == ([2] if is_code else [])
    assert ("unread(a, f, b)" in outline(source)) == is_code


@pytest.mark.parametrize(
    "layout",
    [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"indent": "\t"}, {}, {"separators": (",", ":")}],
    ids=str,
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_writing_back_changes_only_the_sources(layout, line_end):
    def dump(*sources):
        return json.dumps(notebook(*sources), **layout).replace("\n", line_end) + line_end

    before = dump(["a = 1\n", "b = 'é'"], "c = 2\nd = 3", ["e = ", "4"])
    after = dump(["a = 1\n", "n = 'ü'\n", "b = 'é'"], "c = 2\nd = f(3)", ["e = ", "4"])
    assert update_notebook(before, "a = 1\nn = 'ü'\nb = 'é'\nc = 2\nd = f(3)\ne = 4\n") == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["a = 1", "b = 2"], ["a = f(1)", "b = f(2)"]),
        (["a = 1", "b = 2"], ["a = 1", "new()\nb = 2"]),
        (["if a:\n    b", "c"], ["if a:\n    b\n    new()", "c"]),
        (["import a", "b"], ["import a\nimport torch", "b"]),
        (["a", "%%time\nb"], ["a\nnew()", "%%time\nb"]),
        (["a = 1", "b = 2", "c = 3"], ["a = 1", "", "c = 3"]),
        (["a = net(x)", "b = net(y)"], ["a = net(x).detach()", "with no_grad():\n    b = net(y)"]),
        (["a\r\nb\r", "c\n"], ["a\r\nx\r", "c\n"]),
    ],
)
def test_an_edited_text_returns_to_the_right_cells(before, after):
    _, cells = join_cells(enumerate(before))
    joined = join_cells((index, text) for index, text in enumerate(after) if text)[0]
    assert split_cells(cells, joined) == list(enumerate(after))
