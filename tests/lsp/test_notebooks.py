import asyncio

from lsprotocol import types

from tests.cli.programs import CAUSE, COLLECT, LEARN, MENDED, line_of
from tests.lsp.editor import FIX_ALL, until

CELLS = ("%matplotlib inline\n!ls", COLLECT.rstrip(), "", LEARN)


async def test_findings_and_hovers_are_in_the_right_cell(any_editor):
    editor = any_editor
    magics, collect, _, learn = editor.open_notebook("n.ipynb", *CELLS)
    (cause,), (raises,) = await editor.diagnostics(collect), await editor.diagnostics(learn)
    assert await editor.diagnostics(magics) == []
    assert "choice.log_prob(actions)" in editor.text_in(collect, cause.range)
    assert raises.range.start == types.Position(line_of(LEARN, "loss.backward") - 1, 8)
    assert cause.related_information[-1].location == types.Location(learn, raises.range)
    assert f"[`policy`]({collect})" in (await editor.hover(learn, "loss =")).contents.value
    editor.replace(collect, CAUSE, MENDED)
    assert await editor.diagnostics(learn) == []


async def test_cells_can_be_removed_added_and_closed(editor):
    _, collect, _, learn = editor.open_notebook("n.ipynb", *CELLS)
    await editor.diagnostics(learn)
    removal = types.NotebookCellArrayChange(3, 1)
    editor.change_cells(
        "n.ipynb", structure=types.NotebookDocumentCellChangeStructure(removal, None, [editor.identifier(learn)])
    )
    assert await editor.diagnostics(collect) == []
    assert not editor.client.published[learn].diagnostics

    cell, item = editor.new_cell("n.ipynb", LEARN)
    addition = types.NotebookCellArrayChange(2, 0, [cell])
    editor.change_cells("n.ipynb", structure=types.NotebookDocumentCellChangeStructure(addition, [item]))
    assert len(await editor.diagnostics(item.uri)) == 1

    closing = types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(editor.uri("n.ipynb")), [])
    editor.client.notebook_document_did_close(closing)
    await until(lambda: not any(params.diagnostics for params in editor.client.published.values()))


async def test_a_quick_fix_edits_the_cell_with_the_cause(editor):
    _, collect, _, learn = editor.open_notebook("n.ipynb", *CELLS)
    editor.apply((await editor.actions(learn, only="quickfix"))[0])
    assert editor.texts[collect] != CELLS[1]
    assert await editor.diagnostics(learn) == []


async def test_fix_on_save_is_applied_once_when_every_cell_asks(editor):
    cells = editor.open_notebook("n.ipynb", *CELLS)
    answers = await asyncio.gather(*(editor.actions(cell, only=FIX_ALL) for cell in cells))
    (action,) = [action for answer in answers for action in answer]
    (for_notebook,) = await editor.actions(cells[0], only="notebook.source.fixAll")
    assert for_notebook.edit == action.edit
    editor.apply(action)
    assert editor.texts[cells[0]] == CELLS[0]
    assert await editor.diagnostics(cells[-1]) == []
