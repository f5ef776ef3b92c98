import pytest
from pygls.exceptions import JsonRpcInvalidParams

from tests.cli.programs import BUGGY, CORRECT, line_of
from tests.lsp.editor import until


async def test_hover_explains_a_tensor_and_nothing_else(any_editor):
    editor = any_editor
    editor.open("train.py", CORRECT)
    await editor.diagnostics("train.py")
    hover = await editor.hover("train.py", "actions).detach")
    assert editor.text_in("train.py", hover.range) == "actions"
    assert "policy" in (await editor.hover("train.py", "loss =")).contents.value
    assert await editor.hover("train.py", "range(20)") is None


async def test_hints_can_be_switched_off_and_are_refreshed(editor):
    editor.open("train.py", CORRECT)
    backward, step = (line_of(CORRECT, call) - 1 for call in ("loss.backward()", "optimizer.step()"))
    assert [hint.position.line for hint in await editor.hints("train.py")] == [backward, step]
    editor.client.hint_refreshes.clear()
    editor.configure(inlayHints={"backward": False})
    await until(lambda: editor.client.hint_refreshes)
    assert [hint.position.line for hint in await editor.hints("train.py")] == [step]


async def test_the_map_of_an_open_or_closed_file(editor):
    editor.write("train.py", BUGGY)
    closed = await editor.command("gradpath.map", editor.uri("train.py"))
    editor.open("train.py")
    drawn = await editor.command("gradpath.map", editor.uri("train.py"))
    assert drawn == closed
    assert {"network", "loss", "optimizer"} <= {node["kind"] for node in drawn["nodes"]}
    network = next(node for node in drawn["nodes"] if node["kind"] == "network")
    assert network["location"]["uri"] == editor.uri("train.py")
    assert network["location"]["range"]["start"]["line"] == line_of(BUGGY, "policy =") - 1
    assert {edge["source"] for edge in drawn["edges"]} <= {node["id"] for node in drawn["nodes"]}
    assert any(part["hasFinding"] for part in (*drawn["nodes"], *drawn["edges"]))
    assert "flowchart" in drawn["mermaid"] and "digraph" in drawn["dot"]


async def test_a_rules_page_and_wrong_commands(editor):
    assert (await editor.command("gradpath.rule", "no-graph")).startswith("# no-graph\n")
    for arguments, cause in [
        (("gradpath.rule", "../README"), "no rule"),
        (("gradpath.rule",), "one string"),
        (("gradpath.map", editor.uri("missing.py")), "neither"),
        (("gradpath.other", ""), "no command"),
    ]:
        with pytest.raises(JsonRpcInvalidParams, match=cause):
            await editor.command(*arguments)
