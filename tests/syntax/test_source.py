import ast
import codecs
import re
import warnings

import pytest

from gradpath.results import Edit, Span
from gradpath.syntax import MAX_DEPTH, apply_edits, decode
from gradpath.workspace import Workspace
from tests.syntax.programs import AGENT, PATH, depth, read, simple_statements


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (codecs.BOM_UTF8 + "a = 'é'\r\n".encode(), "a = 'é'\r\n"),
        ("# -*- coding: gbk -*-\n# 奖励\n".encode("gbk"), "# -*- coding: gbk -*-\n# 奖励\n"),
        (b"#!/bin/python\r# vim: fileencoding=latin-1\r'\xe9'", "#!/bin/python\r# vim: fileencoding=latin-1\r'é'"),
        ("# coding: utf-8-unix\n'é'".encode(), "# coding: utf-8-unix\n'é'"),
        ("a = 1\n# coding: gbk\n'é'".encode(), "a = 1\n# coding: gbk\n'é'"),
        (b"# a\ra = 1\rf(encoding=b)\r", "# a\ra = 1\rf(encoding=b)\r"),
        ("# coding: future_fstrings\n'é'".encode(), "# coding: future_fstrings\n'é'"),
        (b"", ""),
    ],
)
def test_decoding_round_trips(data, text):
    decoded = decode(data)
    assert decoded.text == text
    assert decoded.encode(text) == data


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a = 1\n# 奖励\n".encode("gbk"), "line 2 is not valid UTF-8"),
        ("# 奖励\n".encode("gbk"), "line 1 is not valid UTF-8 .byte 0xbd"),
        ("\n# 奖励\n".encode("gbk"), "line 2 is not valid UTF-8"),
        (codecs.BOM_UTF8 + b"a\n\n\xe9", "line 3 is not valid UTF-8 .byte 0xe9"),
        (b"# coding: cp1252\n'\x81'", "line 2 is not valid CP1252"),
        (b"# coding: ascii\n\n'\xe9'", "line 3 is not valid ASCII"),
        (b"# coding: klingon\n", "unknown encoding: klingon"),
        (b"# coding: rot13\n", "'rot13' is not a text encoding"),
        (b"# coding: utf-16\n\n", "not written in utf-16"),
        ("a = 1\n".encode("utf-16"), "UTF-16"),
        ("a = 1\n".encode("utf-16-be"), "UTF-16"),
        ("a = 1\n".encode("utf-32"), "UTF-32"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary data"),
    ],
)
def test_undecodable_bytes_name_the_cause(tmp_path, data, cause):
    (tmp_path / "a.py").write_bytes(data)
    [problem] = Workspace([tmp_path]).problems(tmp_path / "a.py")
    assert problem.whole_file
    assert re.search(cause, problem.message)


@pytest.mark.parametrize("tail", ["", "broken = (\n"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_do_not_move_anything(line_end, tail):
    text = (AGENT + tail).replace("\n", line_end)
    source = read(text)
    assert source.text == text
    found = {(*place, text.replace(line_end, "\n"), scope) for *place, text, scope in simple_statements(source)}
    assert found == simple_statements(read(AGENT))


@pytest.mark.parametrize("tail", ["", "broken = ("])
@pytest.mark.parametrize("before", ["'🚀é'", "'\ud83d'", "'\f\x1c\x85\u2028'", "奖励"])
def test_columns_count_code_points(before, tail):
    source = read(f"\f\nif a:\n\tx = {before} + name\n{tail}")
    name = source.tree.body[0].body[0].value.right
    assert source.span(name) == Span(PATH, 3, len(before) + 9, 3, len(before) + 13)
    assert source.segment(name) == "name"


def test_a_coding_line_in_decoded_text_is_not_applied_again():
    assert read("# coding: gbk\nx = '奖励'").tree.body[0].value.value == "奖励"


def test_the_parser_warns_of_nothing():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        source = read("a = '\\d'\nb = 1if a else 2\n")
    assert (caught, source.problems) == ([], ())


def test_comments_are_not_found_in_strings():
    source = read('a = "# no"  # yes\r\n"""\n# no\n"""\nf"{a:#x}" # too\n')
    assert [source.text_at(span) for span in source.comments] == ["# yes", "# too"]


TOO_DEEP = {
    "brackets": "x = " + "(" * 5000 + ")" * 5000,
    "unclosed brackets": "x = " + "[" * 5000,
    "sum": "x = " + "+".join("a" * 50_000),
    "shorter sum": "x = " + "+".join("a" * 500),
    "sum over lines": "x = (" + "+\n".join(["f(a, b)"] * 500) + ")",
    "sum in an f-string": 'x = f"{' + "+".join("a" * 20_000) + '}"',
    "sum in a header": "if " + "+".join("a" * 500) + ": x = 1",
    "sum in a decorator": "@" + "+".join("a" * 500) + "\ndef x(): pass",
    "method chain": "x = a" + ".b()" * 20_000,
    "negations": "x = " + "not " * 10_000 + "a",
    "lambdas": "x = " + "lambda: " * 500 + "a",
}


@pytest.mark.parametrize("statement", TOO_DEEP.values(), ids=TOO_DEEP)
def test_a_statement_nested_too_deeply_is_unread(statement):
    source = read(f"{statement}\ny = 1\n")
    unread, kept = source.tree.body
    assert "x" in unread.names
    assert source.segment(kept) == "y = 1"
    assert [problem.message for problem in source.problems] == [
        "This statement was not analysed: it is nested too deeply."
    ]


@pytest.mark.parametrize("clauses", [500, 3000])
def test_an_endless_elif_chain_is_cut(clauses):
    source = read("if a:\n b\n" + "elif a:\n b\n" * clauses + "y = 1\n")
    assert 300 < depth(source.tree) <= MAX_DEPTH
    assert isinstance(source.tree.body[-1], ast.Assign)
    assert all("too deeply" in problem.message for problem in source.problems)


def test_long_but_shallow_code_is_read():
    assert not read("x = [" + "-1.5, a.b(2), " * 5000 + "]\ny = " + "+".join("a" * 300)).problems


@pytest.mark.parametrize("text", ["x = 1\n" * 5_000_000, "a\n" * 400_000], ids=["characters", "tokens"])
def test_a_huge_text_is_refused(text):
    [problem] = read(text).problems
    assert problem.whole_file
    assert "too large" in problem.message


def edit(line, column, end_line, end_column, text):
    return Edit(Span(PATH, line, column, end_line, end_column), text)


def test_edits_refer_to_the_original_text():
    edits = [edit(3, 1, 9, 1, "c\n"), edit(1, 6, 1, 6, "("), edit(1, 6, 1, 7, "x"), edit(1, 6, 1, 6, "-")]
    assert apply_edits("'🚀'; a\r\n\fb\rold", [*edits, edit(1, 99, 1, 99, ")")]) == "'🚀'; (-x)\r\n\fb\rc\n"


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlap"):
        apply_edits("abcdef", [edit(1, 1, 1, 4, ""), edit(1, 3, 1, 5, "")])
