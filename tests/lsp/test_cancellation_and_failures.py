"""The server during a long analysis, after a failure, and when its client goes."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest_lsp
from lsprotocol import types

from tests.cli.programs import BUGGY, CORRECT
from tests.lsp.editor import EVERYTHING, TIMEOUT, make_client, until

FAULTY_SERVER = [sys.executable, str(Path(__file__).with_name("faulty_server.py"))]


@pytest_lsp.fixture(config=pytest_lsp.ClientServerConfig(server_command=FAULTY_SERVER, client_factory=make_client))
async def client(lsp_client: pytest_lsp.LanguageClient):
    yield
    if lsp_client._server.returncode is None:
        await lsp_client.shutdown_session()


async def start_endless_analysis(editor, name):
    editor.replace(name, "import torch", "# endless\nimport torch")
    await until((editor.root / "started").exists)


async def exit_status(editor):
    return await asyncio.wait_for(editor.client._server.wait(), TIMEOUT)


async def test_a_file_gets_its_own_findings_before_its_importers_are_followed(editor):
    editor.open("train.py", f"# slow importers\n{BUGGY}")
    await until(lambda: editor.uri("train.py") in editor.client.published)
    assert editor.client.published[editor.uri("train.py")].diagnostics


async def test_hover_answers_from_the_last_result_while_an_analysis_runs(editor):
    editor.open("train.py", CORRECT)
    await editor.diagnostics("train.py")
    before = await editor.hover("train.py", "loss =")
    editor.replace("train.py", "        loss =", "        fresh = 1; loss =")
    await start_endless_analysis(editor, "train.py")
    during = await editor.hover("train.py", "loss =")
    assert editor.text_in("train.py", during.range) == "loss"
    assert during.range.start.line == before.range.start.line + 1
    assert await editor.hover("train.py", "fresh") is None


async def test_an_edit_cancels_stale_work_and_its_file_goes_first(editor):
    editor.open("edited.py", BUGGY)
    editor.open("slow.py", CORRECT)
    await start_endless_analysis(editor, "slow.py")
    editor.replace("edited.py", "import torch", "\nimport torch")
    await until(lambda: getattr(editor.client.published.get(editor.uri("edited.py")), "version", None) == 2)


async def test_a_request_does_not_wait_for_the_files_that_are_not_open(editor):
    editor.write("slow.py", f"# endless\n{CORRECT}")
    editor.open("train.py", BUGGY)
    editor.configure(scope="workspace")
    await until((editor.root / "started").exists)
    assert await editor.actions("train.py")
    await until(lambda: any(status.isBusy for status in editor.client.statuses))


async def test_a_failure_on_a_file_that_is_not_open_is_shown(editor):
    editor.write("train.py", f"# fail\n{CORRECT}")
    editor.configure(scope="workspace")
    await editor.shown()
    assert [each.code for each in editor.client.published[editor.uri("train.py")].diagnostics] == ["not-analysed"]


async def test_no_action_is_sent_for_text_that_changed_after_the_request(editor):
    editor.open("train.py", BUGGY)
    await start_endless_analysis(editor, "train.py")
    params = types.CodeActionParams(editor.identifier("train.py"), EVERYTHING, types.CodeActionContext([]))
    reply = editor.client.text_document_code_action(params)
    editor.replace("train.py", "# endless", "")
    assert not await asyncio.wrap_future(reply)
    assert await editor.actions("train.py")


async def test_a_failure_is_logged_and_shown_and_the_server_lives_on(editor, capfd):
    editor.open("train.py", "# fail\n" + CORRECT)
    assert [diagnostic.code for diagnostic in await editor.diagnostics("train.py")] == ["not-analysed"]
    editor.replace("train.py", "# fail", "")
    assert await editor.diagnostics("train.py") == []
    sys.stderr.flush()
    assert "KeyError: 'planted'" in capfd.readouterr().err


async def test_a_failure_to_find_fixes_leaves_the_ignore_action(editor):
    editor.open("train.py", "# no fixes\n" + BUGGY)
    (action,) = await editor.actions("train.py")
    editor.apply(action)
    assert await editor.diagnostics("train.py") == []


async def test_messages_about_unknown_documents_are_harmless(editor):
    editor.texts[editor.uri("never.py")], editor.versions[editor.uri("never.py")] = "x", 1
    editor.replace("never.py", "x", "y")
    assert await editor.hover("never.py", "y") is None
    assert await editor.hints("never.py") == await editor.actions("never.py") == []
    editor.close("never.py")
    editor.open("train.py", BUGGY)
    assert await editor.diagnostics("train.py")
    assert editor.client.messages == []


async def test_it_shuts_down_during_an_analysis(editor):
    editor.open("train.py", CORRECT)
    await start_endless_analysis(editor, "train.py")
    await editor.client.shutdown_session()
    assert await exit_status(editor) == 0


async def test_it_exits_when_its_input_closes(editor):
    editor.open("train.py", CORRECT)
    await start_endless_analysis(editor, "train.py")
    editor.client._server.stdin.close()
    assert await exit_status(editor) == 1


async def test_it_exits_when_its_client_dies(new_editor):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as owner:
        await new_editor.client.initialize_session(types.InitializeParams(types.ClientCapabilities(), owner.pid))
    assert await exit_status(new_editor) == 1
