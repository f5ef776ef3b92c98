from lsprotocol import types

from tests.cli.programs import BUGGY, CAUSE, COLLECT, CORRECT, DRIVER, MENDED, SILENT, UNTRACED
from tests.lsp.editor import fresh_check, until

MENDED_COLLECT = COLLECT.replace(CAUSE, MENDED)


async def marks(editor, name):
    return [diagnostic.data["marks"] for diagnostic in await editor.diagnostics(name)]


async def test_diagnostics_follow_the_unsaved_text(any_editor):
    editor = any_editor
    # Python's `splitlines` ends a line at each of these characters, and no editor does.
    editor.write("train.py", ("# \f \u2028 \x85\n" + CORRECT).replace("\n", "\r\n"))
    editor.open("train.py")
    assert await editor.diagnostics("train.py") == []
    editor.replace("train.py", MENDED, CAUSE)
    cause, raises = await editor.diagnostics("train.py")
    assert cause.related_information[-1].location == types.Location(editor.uri("train.py"), raises.range)
    assert raises.related_information[0].location.range == cause.range
    editor.save("train.py")
    assert editor.causes("train.py") == (await fresh_check(editor.root))["train.py"]


async def test_saving_publishes_again_and_closing_clears(editor):
    uri, published = editor.uri("train.py"), editor.client.published
    editor.open("train.py", BUGGY)
    await editor.diagnostics("train.py")
    published.clear()
    editor.save("train.py")
    await until(lambda: uri in published)
    editor.close("train.py")
    await until(lambda: not published[uri].diagnostics)


async def test_an_unsaved_edit_refreshes_the_files_that_depend_on_it(editor):
    editor.write("rollout.py", COLLECT)
    editor.write("train.py", DRIVER)
    editor.open("train.py")
    assert await marks(editor, "train.py") == ["raises"]
    editor.open("rollout.py")
    assert await marks(editor, "rollout.py") == ["cause"]
    editor.replace("rollout.py", CAUSE, MENDED)
    assert await marks(editor, "train.py") == []
    editor.close("rollout.py")
    assert await marks(editor, "train.py") == ["raises"]


async def test_changes_on_disk_refresh_open_files(editor):
    editor.write("rollout.py", MENDED_COLLECT)
    editor.open("train.py", DRIVER)
    assert await marks(editor, "train.py") == []
    editor.write("rollout.py", COLLECT)
    assert await marks(editor, "train.py") == ["raises"]
    editor.rename("rollout.py", "other.py")
    assert [each.code for each in await editor.diagnostics("train.py")] == ["unchecked"]
    editor.rename("other.py", "rollout.py")
    assert await marks(editor, "train.py") == ["raises"]
    editor.delete("rollout.py")
    assert [each.code for each in await editor.diagnostics("train.py")] == ["unchecked"]
    (registration,) = editor.client.registrations
    assert registration.register_options["watchers"] == [{"globPattern": "**/*"}]


async def test_without_a_watcher_saving_notices_the_disk(new_editor):
    editor = new_editor
    await editor.start("neovim")
    editor.write("rollout.py", MENDED_COLLECT, notify=False)
    editor.open("train.py", DRIVER)
    assert await marks(editor, "train.py") == []
    editor.write("rollout.py", COLLECT, notify=False)
    editor.save("train.py")
    assert await marks(editor, "train.py") == ["raises"]


async def test_an_untitled_document_can_import_the_project(editor):
    editor.write("rollout.py", COLLECT)
    editor.open("untitled:Untitled-1", DRIVER)
    (raises,) = await editor.diagnostics("untitled:Untitled-1")
    assert {step.location.uri for step in raises.related_information} == {
        "untitled:Untitled-1",
        editor.uri("rollout.py"),
    }


async def test_a_hover_in_an_untitled_document_links_to_it(editor):
    editor.open("untitled:Untitled-1", CORRECT)
    await editor.diagnostics("untitled:Untitled-1")
    markdown = (await editor.hover("untitled:Untitled-1", "loss =")).contents.value
    assert "](untitled:Untitled-1#L" in markdown and "file:" not in markdown


async def test_a_second_workspace_folder(editor):
    other = editor.root.parent / "other"
    editor.write("../other/train.py", DRIVER)
    editor.open("rollout.py", COLLECT)
    alone = await editor.diagnostics("rollout.py")
    event = types.WorkspaceFoldersChangeEvent([types.WorkspaceFolder(other.as_uri(), "other")], [])
    editor.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))
    assert (alone, await marks(editor, "rollout.py")) == ([], ["cause"])


async def test_coverage_is_reported(editor):
    editor.open("opaque.py", UNTRACED)
    editor.open("train.py", CORRECT)
    await until(lambda: len(editor.client.coverage) == 2)
    traced, opaque = (editor.client.coverage[editor.uri(name)] for name in ("train.py", "opaque.py"))
    assert (traced.traced, traced.total, traced.blocked) == (1, 1, [])
    assert (opaque.traced, opaque.total, opaque.blocked[0].range.start.line) == (0, 1, 3)
    assert opaque.blocked[0].detail


async def test_the_editors_settings_apply_live(new_editor):
    editor = new_editor
    await editor.start("visual-studio-code", {"select": [], "ignore": ["stale-gradients"], "environment": ""})
    editor.open("train.py", SILENT)
    assert await marks(editor, "train.py") == []
    editor.configure(ignore=[])
    assert await marks(editor, "train.py") == ["cause"]
    editor.client.set_configuration({"select": ["crash"]}, section="gradpath")
    editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(None))
    await until(lambda: not editor.client.published[editor.uri("train.py")].diagnostics)
    assert editor.client.messages == []


async def test_mistakes_in_the_editors_settings_are_named(editor):
    editor.open("train.py", SILENT)
    editor.configure(select=["freed-grahp"], ignore="all", environment="nowhere", inlayHints=3)
    assert await marks(editor, "train.py") == ["cause"]
    shown = "\n".join(message.message for message in editor.client.messages)
    assert all(cause in shown for cause in ("`freed-graph`", "gradpath.ignore", "nowhere", "gradpath.inlayHints"))


async def test_a_mistake_in_the_settings_file_is_shown_once(editor):
    editor.write("gradpath.toml", "selct = []\n")
    for name in ("a.py", "b.py"):
        editor.open(name, SILENT)
        editor.replace(name, "import", "import ")
        assert [diagnostic.code for diagnostic in await editor.diagnostics(name)] == ["not-analysed"]
    (message,) = editor.client.messages
    assert "gradpath.toml" in message.message and "`select`" in message.message
    editor.write("gradpath.toml", "")
    assert [diagnostic.code for diagnostic in await editor.diagnostics("a.py")] == ["stale-gradients"]
