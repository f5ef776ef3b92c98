"""Messages at the wrong time or in the wrong form, and clients that can do little."""

import json
import subprocess

import pytest
from lsprotocol import types

from tests.cli.programs import BUGGY, SILENT
from tests.lsp.editor import SERVER, TIMEOUT

HOVER = {"textDocument": {"uri": "file:///a.py"}, "position": {"line": 0, "character": 0}}
ITEM = {"uri": "file:///a.py", "languageId": "python", "version": 1, "text": BUGGY}


def test_each_bad_request_gets_its_error(tmp_path):
    start = {"processId": None, "rootUri": None, "capabilities": {}}
    messages = [
        {"id": "early", "method": "textDocument/hover", "params": HOVER},
        {"method": "textDocument/didOpen", "params": {"textDocument": ITEM}},
        {"id": "bad start", "method": "initialize", "params": {}},
        {"id": "start", "method": "initialize", "params": start},
        {"id": "again", "method": "initialize", "params": start},
        {"id": "no position", "method": "textDocument/hover", "params": {"textDocument": {"uri": "file:///a.py"}}},
        {"id": "no parameters", "method": "textDocument/hover"},
        {"id": "unknown", "method": "textDocument/nothing", "params": {}},
        {"method": "textDocument/didOpen", "params": {}},
        {"id": "good", "method": "textDocument/hover", "params": HOVER},
        {"id": "end", "method": "shutdown"},
        {"id": "late", "method": "textDocument/hover", "params": HOVER},
        {"method": "exit"},
    ]
    bodies = [b"{not json", *(json.dumps({"jsonrpc": "2.0", **message}).encode() for message in messages)]
    sent = b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies)
    server = subprocess.run(SERVER, input=sent, capture_output=True, cwd=tmp_path, timeout=TIMEOUT)
    replies = [json.loads(part.partition(b"\r\n\r\n")[2]) for part in server.stdout.split(b"Content-Length")[1:]]
    codes = types.ErrorCodes
    assert {reply["id"]: reply.get("error", {}).get("code") for reply in replies if "id" in reply} == {
        None: codes.ParseError,
        "early": codes.ServerNotInitialized,
        "bad start": codes.InvalidParams,
        "start": None,
        "again": codes.InvalidRequest,
        "no position": codes.InvalidParams,
        "no parameters": codes.InvalidParams,
        "unknown": codes.MethodNotFound,
        "good": None,
        "end": None,
        "late": codes.InvalidRequest,
    }
    assert "position" in next(reply for reply in replies if reply.get("id") == "no position")["error"]["message"]
    assert b"publishDiagnostics" not in server.stdout and server.returncode == 0


@pytest.mark.parametrize("client_name", ["visual-studio-code", "neovim"])
async def test_an_empty_configuration_keeps_the_options(new_editor, client_name):
    editor = new_editor
    await editor.start(client_name, {"ignore": ["silent"]})
    editor.open("train.py", SILENT)
    for settings in (None, {}, [], {"gradpath": {}}, {"python": {"analysis": {}}}):
        editor.client.workspace_did_change_configuration(types.DidChangeConfigurationParams(settings))
        assert await editor.shown() == {}


async def test_a_client_gets_only_what_it_can_take(new_editor):
    editor, applied = new_editor, []

    @editor.client.feature(types.WORKSPACE_APPLY_EDIT)
    def apply(params):
        applied.append(params)
        return types.ApplyWorkspaceEditResult(applied=True)

    described = types.TextDocumentClientCapabilities(
        publish_diagnostics=types.PublishDiagnosticsClientCapabilities(),
        code_action=types.CodeActionClientCapabilities(),
        hover=types.HoverClientCapabilities(),
    )
    await editor.start_with(types.ClientCapabilities(text_document=described), {"scope": "workspace"})
    editor.open("train.py", BUGGY)
    assert [each.related_information for each in await editor.diagnostics("train.py")] == [None, None]
    assert (await editor.hover("train.py", "loss =")).contents.kind == types.MarkupKind.PlainText
    best = (await editor.actions("train.py"))[0]
    await editor.command(best.command, *best.arguments)
    editor.apply(*applied)
    assert await editor.shown() == {}
    assert not (editor.client.registrations or editor.client.progress_reports or editor.client.hint_refreshes)
