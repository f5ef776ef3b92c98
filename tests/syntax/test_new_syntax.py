import ast
import sys

import pytest

from tests.syntax.programs import outline, read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def f[Té: int, *Ts](a: T) -> T: return a", "def f(a: T) -> T: return a"),
        ("async def f[T = int](a): return a", "async def f(a): return a"),
        ("class A[\n    T,  # item\n\n    U,\n](Base): b = 1", "class A(Base): b = 1"),
        ("class A[T]:\n    b = 1", "class A: b = 1"),
        ("type Pair[T] = tuple[T, T]", "pass; Pair = tuple[T, T]"),
        ("try: a\nexcept* E as e: b", "try: a\nexcept E as e: b"),
        ("try: a\nexcept E, F: b", "try: a\nexcept (E, F): b"),
        ("try: a\nexcept* E, F:\n    b", "try: a\nexcept (E, F): b"),
        ('x = t"é {a!r}" rt"\\d{b}"', 'x = f"é {a!r}" rf"\\d{b}"'),
        ('x = t"{d["k"]}"', "x = f\"{d['k']}\""),
        ("lazy import torch", "pass; import torch"),
        ("type = type(a); case = match; lazy = 1", "type = type(a); case = match; lazy = 1"),
    ],
)
def test_only_syntax_newer_than_the_running_python_is_lowered(text, expected):
    source = read(text)
    assert not source.problems
    try:
        tree = ast.parse(text)
    except SyntaxError:
        tree = ast.parse(expected)
    assert ast.dump(source.tree) == ast.dump(tree)
    assert all(source.segment(node) == node.id for node in ast.walk(source.tree) if isinstance(node, ast.Name))


@pytest.mark.parametrize(
    ("string", "value"),
    [
        ('f"é {d["k"]} {{b}}"', "é v {b}"),
        ('f"{d["k"]!r:>{w}}|{d["k"] = }"', "  'v'|d[\"k\"] = 'v'"),
        ('f"{"\\n".join([d["k"], "u"])}\\t"', "v\nu\t"),
        ('f"{f"{d["k"]}" * 2}"', "vv"),
        ('f"{\n    w  # a "width"\n}"', "5"),
        ('"{a} "  # first\n    rf"\\n{d["k"]}" \'"\'', '{a} \\nv"'),
        ('f"{d["k"] != "}"}"', "True"),
    ],
)
def test_f_strings_of_python_3_12_keep_their_value_and_positions(string, value):
    source = read(f"x = ['🚀', {string}][1]\ny = 1\n")
    assert not source.problems
    scope = {"d": {"k": "v"}, "w": 5}
    exec(compile(source.tree, "test", "exec"), scope)
    assert scope["x"] == value
    assert source.segment(source.tree.body[0].value.value.elts[1]) == string
    assert all(source.segment(node) == node.id for node in ast.walk(source.tree) if isinstance(node, ast.Name))


def test_an_index_after_an_f_string_is_not_one_of_its_fields():
    assert ast.dump(read('f"{d["k"]}"[0]').tree) == ast.dump(ast.parse("f\"{d['k']}\"[0]"))


def test_starred_annotations():
    source = read("def f(*args: *Ts) -> tuple[int, *Ts]: return args")
    assert not source.problems
    assert source.segment(source.tree.body[0].body[0]) == "return args"


def test_new_syntax_beside_a_half_typed_statement():
    header = "def f[T](a):" if sys.version_info >= (3, 12) else "def f(a):"
    assert outline(read("def f[T](a):\n    b = (\n    return a")) == f"{header}\n    unread(b)\n    return a"


def test_a_half_typed_handler_beside_a_starred_one():
    source = read("try:\n    a\nexcept* E:\n    b\nexcept* F.\n    c")
    assert [(problem.span.line, problem.whole_file) for problem in source.problems] == [(5, False)]


@pytest.mark.parametrize("broken", ['f(a f"{d["k"]}")', 'f"{d["k"]} {}"', 'f"{d["k"] +}"', 'b"" f"{d["k"]}"'])
def test_lowering_hides_no_mistake(broken):
    assert [problem.span.line for problem in read(f"a = 1\n{broken}\nb = 2").problems] == [2]


def test_libcst_is_not_needed(monkeypatch):
    monkeypatch.setitem(sys.modules, "libcst", None)
    assert not read('type A = int\nf"{"a"}"').problems
