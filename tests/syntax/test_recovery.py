import ast

import pytest

from gradpath.syntax import UNREAD_NAME
from tests.syntax.programs import AGENT, outline, read, simple_statements

U = UNREAD_NAME

# A broken text, what is read from it, and the line and words of its one problem.
HALF_TYPED = {
    "unclosed bracket": ("a = 1\nb = f(a,\nc = 2", "a = 1\nunread(b, f, a)\nc = 2", 2, "`(` has no matching `)`"),
    "unclosed over lines": ("b = [1,\n     x,\nc = 2", "unread(b, x)\nc = 2", 1, "`[` has no matching `]`"),
    "wrong closer": ("b = f(a]\nc = 2", "unread(b, f, a)\nc = 2", 1, "no matching"),
    "lost opener": ("b = f\n    x,\n    y,\n)\nc = 2", "unread(b, f, x, y)\nc = 2", 1, "`)` closes no bracket"),
    "unclosed string": ("b = 'x\nc = 'y'", "unread(b, x)\nc = 'y'", 1, "never closed"),
    "unclosed field": ('b = f"{x\nc = {1: 2}', "unread(b, f, x)\nc = {1: 2}", 1, "never closed"),
    "dangling dot": ("self.\nc = 2", "unread(self)\nc = 2", 1, "not valid Python"),
    "dangling backslash": ("a = b + \\\nc = 2", "unread(a, b)\nc = 2", 1, "not valid Python"),
    "inside a long call": ("f(\n    a.,\n    b,\n)\nc = 2", "unread(f, a, b)\nc = 2", 1, "not valid Python"),
    "def without colon": ("def f(a, b\n    return a", "def f(a, b):\n    return a", 1, "unfinished"),
    "def in a parameter": (
        "def f(a, b=\n    return a",
        f"def f(*{U}, **{U}):\n    unread(f, a, b)\n    return a",
        1,
        "no matching",
    ),
    "def over lines": ("def f(\n    a,\n    b,\n    c = a\n    d = b", "def f(a, b):\n    c = a\n    d = b", 1, "`(`"),
    "half an if": (
        "if a >\n    b = 1\nelse:\n    b = 2",
        f"if {U}:\n    unread(a)\n    b = 1\nelse:\n    b = 2",
        1,
        "",
    ),
    "half a for": ("for x in\n    b = x", f"for {U} in {U}:\n    unread(x)\n    b = x", 1, "not valid"),
    "half a keyword": ("whi\n    b = 1", f"while {U}:\n    unread(whi)\n    b = 1", 1, "not valid"),
    "half a class": ("class A(nn.\n    b = 1", f"class A({U}):\n    b = 1", 1, "no matching"),
    "no body": ("if a:  # later\nb = 1", "if a:\n    unread()\nb = 1", 1, "no indented block"),
    "no handler": ("try:\n    a = 1\nb = 2", "if 1:\n    a = 1\nb = 2", 1, "no `except`"),
    "lone else": ("a = 1\nelse:\n    b = 2", f"a = 1\nif {U}:\n    unread()\n    b = 2", 2, "takes this `else`"),
    "before else": ("if a:\n    b\nc.\nelse:\n    d", "if a:\n    b\n    unread(c)\nelse:\n    d", 3, "not valid"),
    "lone decorator": ("@wrap\nb = 1", "unread(wrap)\nb = 1", 1, "no definition"),
    "half a decorator": ("@torch.\ndef f():\n    a", "unread(torch)\ndef f():\n    a", 1, "not valid"),
    "stray indent": ("a = 1\n  b = 2\nc = 3", "a = 1\nunread(b)\nc = 3", 2, "indentation"),
    "first line too deep": ("if a:\n      b\n    c\n    d", "if a:\n    unread(b)\n    c\n    d", 2, "indentation"),
    "second line too deep": (
        "if a:\n    b()\n      c\n    d",
        "if a:\n    b()\n    unread(c)\n    d",
        3,
        "indentation",
    ),
    "left of its block": ("if a:\n    b\nc = 1\n    d", "if a:\n    b\n    unread(c)\n    d", 3, "indentation"),
    "tab among spaces": (
        "if a:\n        b\n\tc\n        d",
        "if a:\n    b\n    unread(c)\n    d",
        3,
        "tabs and spaces",
    ),
    "full-width comma": ("f(a\uff0cb)\nc = 2", "unread(f, a, b)\nc = 2", 1, "fullwidth comma (U+FF0C)"),
    "magic in a script": ("%matplotlib inline\nc = 2", "unread(matplotlib, inline)\nc = 2", 1, "IPython"),
    "one old print": ("print(1)\nprint x", "print(1)\nunread(print, x)", 2, "Python 2"),
    "new docstring": (
        'def f():\n    """\n    a = 1\ndef g():\n    """Doc."""\n    b = 2',
        'def f():\n    unread()\n    a = 1\ndef g():\n    """Doc."""\n    b = 2',
        2,
        "never closed",
    ),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("text", "expected", "line", "words"), HALF_TYPED.values(), ids=HALF_TYPED)
def test_a_half_typed_statement_costs_only_itself(text, expected, line, words, line_end):
    source = read(text.replace("\n", line_end))
    assert outline(source) == expected
    [problem] = source.problems
    assert (problem.span.line, problem.whole_file) == (line, False)
    assert words in problem.message


def test_an_unread_statement_and_its_parents_cover_the_text():
    source = read("def f():\n    é = g('🚀',  # why\n")
    [function] = source.tree.body
    assert isinstance(function.body[0].value, ast.Constant)
    assert source.segment(function.body[0]) == source.text_at(source.problems[0].span) == "é = g('🚀',"
    assert source.segment(function) == "def f():\n    é = g('🚀',"


@pytest.mark.parametrize("header", ["class Agent(", "    def __init__(", "    def update(", "        for state"])
@pytest.mark.parametrize("shift", [1, 2, 6])
def test_a_header_with_wrong_indentation_keeps_its_body(header, shift):
    source = read(AGENT.replace(header, " " * shift + header))
    assert source.problems
    assert {found[:3] for found in simple_statements(source)} >= {found[:3] for found in simple_statements(read(AGENT))}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('import os\nfor x in y:\n    print "a", x\n', 3, "Python 2"),
        ("try:\n    a\nexcept E, e:\n    raise F, 'b'\n", 4, "Python 2"),
        ("\n".join(line.strip() for line in AGENT.split("\n")), 16, "indentation was lost"),
        ("    a = 1\n    b = 2\n", 1, "every line is indented"),
        (AGENT.replace("    ", "\xa0" * 4), 4, "no-break space"),
        ("a\n<<<<<<< HEAD\nb\n=======\nc\n>>>>>>> other\n", 2, "merge conflict"),
        ("a = 1\0", 1, "binary data"),
        ("<html>\n" + "<p>Not found</p>\n" * 1000, 1, "too much of it"),
    ],
    ids=range(8),
)
def test_an_unreadable_file_names_the_cause(text, line, cause):
    source = read(text)
    [problem] = source.problems
    assert (problem.whole_file, problem.span.line, source.tree.body) == (True, line, [])
    assert cause in problem.message


@pytest.mark.parametrize("quotes", ["", '"', '""'])
@pytest.mark.parametrize("row", [2, 4])
def test_a_docstring_with_one_end_damaged_costs_no_code(quotes, row):
    function = 'def f():\n    """\n    Says why.\n    """\n'
    lines = f"{function}    a = 1\n    b = 2\n{function}    c = 3".split("\n")
    lines[row - 1] = f"    {quotes}"
    assert {"a = 1", "b = 2", "c = 3"} <= {found[2] for found in simple_statements(read("\n".join(lines)))}
