import pytest
from lsprotocol import types

from tests.cli.programs import BUGGY, COLLECT, DRIVER, SILENT
from tests.lsp.editor import FIX_ALL


async def test_the_line_that_raises_has_the_same_fixes(editor):
    editor.open("train.py", BUGGY)
    markers = await editor.diagnostics("train.py")
    at_cause, at_raise = [await editor.actions("train.py", marker.range, "quickfix") for marker in markers]
    assert [action.edit for action in at_cause] == [action.edit for action in at_raise]
    assert [action.is_preferred for action in at_cause] == [True] + [False] * (len(at_cause) - 1)
    assert await editor.actions("train.py", types.Range(types.Position(0, 0), types.Position(0, 1))) == []


async def test_the_ignore_action_silences_the_finding(editor):
    editor.open("train.py", BUGGY)
    editor.apply((await editor.actions("train.py", only="quickfix"))[-1])
    assert "# gradpath: ignore[" in editor.texts[editor.uri("train.py")]
    assert await editor.diagnostics("train.py") == []


async def test_a_fix_can_edit_a_closed_file_but_saving_cannot(any_editor):
    editor = any_editor
    editor.write("rollout.py", COLLECT)
    editor.open("train.py", DRIVER)
    for action in await editor.actions("train.py", only=FIX_ALL):
        edited = action.edit.changes or [change.text_document.uri for change in action.edit.document_changes]
        assert list(edited) == [editor.uri("train.py")]

    # Nothing tells the server of this change.
    editor.write("rollout.py", "# moved\n# down\n" + COLLECT, notify=False)
    best = (await editor.actions("train.py", only="quickfix"))[0]
    assert (best.edit.document_changes is None) == (editor.encoding == "utf-8")
    editor.apply(best)
    assert editor.uri("rollout.py") in editor.texts
    assert await editor.diagnostics("train.py") == await editor.diagnostics("rollout.py") == []


@pytest.mark.parametrize("start", ["", "\ufeff"], ids=["plain", "bom"])
async def test_fix_on_save_makes_small_edits_once(any_editor, start):
    editor = any_editor
    editor.open("train.py", start + BUGGY.replace("\n", "\r\n"))
    (action,) = await editor.actions("train.py", only="source.fixAll")
    edits = (
        action.edit.document_changes[0].edits
        if action.edit.document_changes
        else action.edit.changes[editor.uri("train.py")]
    )
    assert action.kind == FIX_ALL
    assert sum(len(edit.new_text) for edit in edits) < 40
    editor.apply(action)
    assert await editor.diagnostics("train.py") == []
    assert await editor.actions("train.py", only=FIX_ALL) == []


@pytest.mark.parametrize("program", [SILENT, BUGGY + "total = (1 +\n"], ids=["unsafe-fix", "syntax-error"])
async def test_fix_on_save_holds_back(editor, program):
    editor.open("train.py", program)
    assert {diagnostic.code for diagnostic in await editor.diagnostics("train.py")} - {"not-analysed"}
    assert await editor.actions("train.py", only=FIX_ALL) == []


async def test_only_the_kinds_asked_for_are_sent(editor):
    editor.open("train.py", BUGGY)
    for only, kinds in [
        (None, {"quickfix", FIX_ALL}),
        ("quickfix", {"quickfix"}),
        ("source", {FIX_ALL}),
        ("source.fix", set()),
        ("source.fixAll.ruff", set()),
    ]:
        assert {action.kind for action in await editor.actions("train.py", only=only)} == kinds
