"""The structural edits, on layouts that programs with a finding seldom have."""

from pathlib import Path

import pytest

from gradpath.fixes import statements
from gradpath.fixes.code import Code
from gradpath.syntax import apply_edits, parse, parse_cells

LOOP = '''\
for a in b:
    with c:  # why
        # first
        d = e + \\
            f

        if d:
          g("""
  text""", (h,
               i))
    j()
'''
UNWRAPPED = '''\
for a in b:
    # why
    # first
    d = e + \\
        f

    if d:
      g("""
  text""", (h,
           i))
    j()
'''


def code_of(text):
    return Code(parse(Path("a.py"), text))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_only_the_indentation_of_code_changes_with_its_depth(line_end):
    code = code_of(LOOP.replace("\n", line_end))
    edit = statements.unwrapped(code, code.source.tree.body[0].body[0])
    assert apply_edits(code.source.text, [edit]) == UNWRAPPED.replace("\n", line_end)


def test_wrapping_undoes_unwrapping():
    code = code_of(UNWRAPPED.replace("    # why\n    # first\n", ""))
    edit = statements.within(code, code.source.tree.body[0].body[:2], "with c:")
    assert apply_edits(code.source.text, [edit]) == LOOP.replace("  # why\n        # first", "")


def test_a_header_is_copied_whole_around_another_body():
    code = code_of("if a:\n  for b in (c,  # d:\n            e\n            ):\n    f\n    g\n")
    lines = statements.with_body(code, code.source.tree.body[0].body[0], ["g"], code.source.lines)
    assert lines == ["for b in (c,  # d:", "          e", "          ):", "  g"]


def test_a_statement_moves_past_one_that_libcst_cannot_read():
    code = Code(parse_cells(Path("n.ipynb"), enumerate(["a()\nfor b in c:\n    !echo\n    e()", "d()"])))
    first, loop, _ = code.source.tree.body
    edits = statements.moved(code, [first], loop, behind=True)
    assert apply_edits(code.source.text, edits) == "for b in c:\n    !echo\n    e()\na()\nd()\n"
    with pytest.raises(statements.Unsuitable):
        statements.within(code, [loop], "with e:")


@pytest.mark.parametrize(("text", "left"), [("a\nb", "a"), ("a\n# c\nb\n", "a\n# c\n"), ("b", "pass")])
def test_a_removed_statement_takes_one_line_end(text, left):
    code = code_of(text)
    assert apply_edits(text, statements.removed(code, code.source.tree.body[-1:])) == left
