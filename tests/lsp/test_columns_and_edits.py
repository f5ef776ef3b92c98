import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lsprotocol import types

from gradpath.lsp.text import Text, differences, moved

texts = st.text("ab é状🎲\n\r\f\u2028\x85", max_size=30)
encodings = st.sampled_from(["utf-8", "utf-16", "utf-32"])
seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def change(start, end, text):
    return types.TextDocumentContentChangePartial(types.Range(types.Position(*start), types.Position(*end)), text)


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 9), ("utf-16", 4), ("utf-32", 3)])
def test_columns_count_the_clients_units(encoding, column):
    text = Text("é状🎲x", encoding)
    assert text.position_at(3) == types.Position(0, column)
    assert text.offset_at(types.Position(0, column)) == 3


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        ("a\fb\u2028c\nd", change((1, 0), (1, 1), "e"), "a\fb\u2028c\ne"),
        ("a\r\nb", change((0, 9), (0, 9), "!"), "a!\r\nb"),
        ("a\nb", change((1, 9), (1, 9), "!"), "a\nb!"),
        ("🎲\nb\n", change((1, 0), (7, 0), ""), "🎲\n"),
        ("", change((0, 0), (0, 0), "a"), "a"),
        ("a", types.TextDocumentContentChangeWholeDocument("b"), "b"),
    ],
)
def test_changes_at_the_edges(before, edit, after):
    assert Text(before, "utf-16").changed([edit]).content == after


@seeded
@given(texts, texts, encodings, st.sampled_from([None, 2]))
def test_differences_sent_as_edits_give_the_new_text(before, after, encoding, max_lines):
    old = Text(before, encoding)
    found = differences(old, Text(after, encoding), max_lines=max_lines)
    for start, end, text in reversed(found):
        place = old.range_of(start, end)
        before = before[: old.offset_at(place.start)] + text + before[old.offset_at(place.end) :]
    assert before == after


@seeded
@given(texts, texts)
def test_a_character_that_moves_stays_the_same(before, after):
    found = differences(Text(before, "utf-16"), Text(after, "utf-16"))
    places = {offset: moved(offset, found) for offset in range(len(before))}
    assert all(after[new] == before[old] for old, new in places.items() if new is not None)


def test_differences_are_small():
    found = differences(Text("a = f(x)\nb\nc = y\n", "utf-8"), Text("a = f(x).g()\nb\nc = z\n", "utf-8"))
    assert found == [(8, 8, ".g()"), (15, 16, "z")]
