"""An editor for the tests. It keeps its own texts and counts columns itself, so that it can judge the server."""

import asyncio
import json
import os
import re
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest_lsp
from lsprotocol import types
from pygls.uris import to_fs_path

SERVER = [sys.executable, "-m", "gradpath", "server"]
TIMEOUT = 60
FIX_ALL = "source.fixAll.gradpath"
EVERYTHING = types.Range(types.Position(0, 0), types.Position(100_000, 0))

_LINE_END = re.compile(r"\r\n|\r|\n")


def make_client():
    client = pytest_lsp.make_test_lsp_client()
    client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda params: client.registrations.extend(params.registrations))
    client.feature(types.WORKSPACE_INLAY_HINT_REFRESH)(lambda params: client.hint_refreshes.append(params))
    client.feature("gradpath/coverage")(lambda params: client.coverage.update({params.uri: params}))
    client.feature("gradpath/project")(lambda params: client.statuses.append(params))
    client.statuses = []
    # Replaced, because pytest-lsp's own handler drops the version.
    del client.protocol.fm.features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS]
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
        lambda params: client.published.update({params.uri: params})
    )
    client.registrations, client.hint_refreshes, client.coverage, client.published = [], [], {}, {}
    return client


async def until(condition):
    async def poll():
        while not condition():
            await asyncio.sleep(0.002)

    await asyncio.wait_for(poll(), TIMEOUT)


class Editor:
    def __init__(self, client, root):
        self.client = client
        self.root = root
        self.texts = {}
        self.versions = {}
        self.notebooks = {}

    async def start(self, name, options=None):
        capabilities = pytest_lsp.client_capabilities(name)
        capabilities.workspace.inlay_hint = types.InlayHintWorkspaceClientCapabilities(refresh_support=True)
        if watching := capabilities.workspace.did_change_watched_files:
            watching.relative_pattern_support = True
        await self.start_with(capabilities, options)

    async def start_with(self, capabilities, options=None):
        folders = [types.WorkspaceFolder(self.root.as_uri(), "root")]
        params = types.InitializeParams(capabilities, workspace_folders=folders, initialization_options=options)
        self.encoding = (await self.client.initialize_session(params)).capabilities.position_encoding

    def uri(self, name):
        return name if ":" in name else Path(os.path.abspath(self.root / name)).as_uri()

    def name(self, uri):
        return Path(os.path.relpath(to_fs_path(uri), self.root)).as_posix() if uri.startswith("file:") else uri

    def identifier(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    # Positions

    def position(self, text, offset):
        *above, line = _LINE_END.split(text[:offset])
        return types.Position(
            len(above), len(line.encode()) if self.encoding == "utf-8" else len(line.encode("utf-16-le")) // 2
        )

    def offset(self, text, position):
        start = [0, *(match.end() for match in _LINE_END.finditer(text))][position.line]
        codec, size = ("utf-8", 1) if self.encoding == "utf-8" else ("utf-16-le", 2)
        return start + len(text[start:].encode(codec)[: position.character * size].decode(codec))

    def text_in(self, name, place):
        text = self.texts[self.uri(name)]
        return text[self.offset(text, place.start) : self.offset(text, place.end)]

    # The disk

    def write(self, name, text, *, notify=True):
        path = self.root / name
        kind = types.FileChangeType.Changed if path.exists() else types.FileChangeType.Created
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if notify:
            self.report(name, kind)

    def delete(self, name):
        (self.root / name).unlink()
        self.report(name, types.FileChangeType.Deleted)

    def rename(self, old, new):
        (self.root / old).rename(self.root / new)
        self.client.workspace_did_rename_files(
            types.RenameFilesParams([types.FileRename(self.uri(old), self.uri(new))])
        )

    def move(self, old, new):
        """Rename a file or a folder outside the editor."""
        (self.root / old).rename(self.root / new)
        self.report(old, types.FileChangeType.Deleted)
        self.report(new, types.FileChangeType.Created)

    def is_watched(self, name):
        patterns = [
            each["globPattern"] for one in self.client.registrations for each in one.register_options["watchers"]
        ]
        return {"baseUri": self.uri(name).rpartition("/")[0], "pattern": "*"} in patterns

    def report(self, name, kind):
        params = types.DidChangeWatchedFilesParams([types.FileEvent(self.uri(name), kind)])
        self.client.workspace_did_change_watched_files(params)

    # Documents

    def _item(self, uri, text):
        self.texts[uri], self.versions[uri] = text, self.versions.get(uri, 0) + 1
        return types.TextDocumentItem(uri, "python", self.versions[uri], text)

    def open(self, name, text=None):
        text = (self.root / name).read_bytes().decode() if text is None else text
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(self._item(self.uri(name), text)))

    def close(self, name):
        del self.texts[self.uri(name)]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.identifier(name)))

    def save(self, name):
        self.write(name, self.texts[self.uri(name)], notify=False)
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.identifier(name)))

    def splice(self, name, start, end, new):
        uri = self.uri(name)
        text = self.texts[uri]
        place = types.Range(self.position(text, start), self.position(text, end))
        changes = [types.TextDocumentContentChangePartial(place, new)]
        self.texts[uri] = text[:start] + new + text[end:]
        self.versions[uri] += 1
        document = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        if uri in self.notebooks:
            self.change_cells(
                self.notebooks[uri], text_content=[types.NotebookDocumentCellContentChanges(document, changes)]
            )
        else:
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    def replace(self, name, old, new):
        start = self.texts[self.uri(name)].index(old)
        self.splice(name, start, start + len(old), new)

    def new_cell(self, name, text):
        """A code cell and its text document."""
        uri = f"vscode-notebook-cell:/{name}#{len(self.notebooks)}"
        self.notebooks[uri] = name
        return types.NotebookCell(types.NotebookCellKind.Code, uri), self._item(uri, text)

    def open_notebook(self, name, *texts):
        cells, items = zip(*(self.new_cell(name, text) for text in texts), strict=True)
        document = types.NotebookDocument(self.uri(name), "jupyter-notebook", 1, cells)
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))
        return [item.uri for item in items]

    def change_cells(self, name, **changes):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        document = types.VersionedNotebookDocumentIdentifier(sum(self.versions.values()), self.uri(name))
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(document, event))

    def configure(self, **settings):
        self.client.workspace_did_change_configuration(types.DidChangeConfigurationParams({"gradpath": settings}))

    def apply(self, action):
        """Apply an action's edit as an editor does. A file that is not open is opened."""
        changes = dict(action.edit.changes or {})
        for change in action.edit.document_changes or ():
            uri = change.text_document.uri
            assert change.text_document.version == (self.versions[uri] if uri in self.texts else None)
            changes[uri] = change.edits
        for uri, edits in changes.items():
            if uri not in self.texts:
                self.open(self.name(uri))
            for edit in reversed(edits):
                text = self.texts[uri]
                self.splice(uri, self.offset(text, edit.range.start), self.offset(text, edit.range.end), edit.new_text)

    # Questions

    async def hints(self, name):
        params = types.InlayHintParams(self.identifier(name), EVERYTHING)
        return list(await asyncio.wait_for(self.client.text_document_inlay_hint_async(params), TIMEOUT))

    async def diagnostics(self, name):
        """What is shown once the server has caught up, which is when it answers a request for hints."""
        await self.hints(name)
        published = self.client.published[self.uri(name)]
        assert published.version == self.versions[self.uri(name)]
        return list(published.diagnostics)

    async def shown(self):
        """What the diagnostics of each file mark, once the server has caught up with the whole project."""
        await asyncio.wait_for(self.command("gradpath.project"), TIMEOUT)
        published = self.client.published.values()
        marks = {
            self.name(each.uri): [(d.data or {}).get("marks") for d in each.diagnostics if d.code != "unchecked"]
            for each in published
            if each.diagnostics
        }
        return {name: found for name, found in marks.items() if found}

    async def hover(self, name, fragment):
        text = self.texts[self.uri(name)]
        params = types.HoverParams(self.identifier(name), self.position(text, text.index(fragment)))
        return await self.client.text_document_hover_async(params)

    async def actions(self, name, place=EVERYTHING, only=None):
        params = types.CodeActionParams(self.identifier(name), place, types.CodeActionContext([], only and [only]))
        return list(await asyncio.wait_for(self.client.text_document_code_action_async(params), TIMEOUT))

    async def command(self, name, *arguments):
        return await self.client.workspace_execute_command_async(types.ExecuteCommandParams(name, arguments))

    def causes(self, name):
        """The findings shown in a file, in the terms of the JSON output."""
        return sorted((line, column, each.code, each.message) for line, column, each in self._causes(name))

    def rules(self, name):
        """The place and rule of each finding, also of those that are shown as part of another."""
        return {(line, column, rule) for line, column, each in self._causes(name) for rule in each.data["rules"]}

    def _causes(self, name):
        uri = self.uri(name)
        for diagnostic in self.client.published[uri].diagnostics if uri in self.client.published else ():
            if diagnostic.data["marks"] == "cause":
                text = self.texts[uri] if uri in self.texts else (self.root / name).read_bytes().decode()
                *above, line = _LINE_END.split(text[: self.offset(text, diagnostic.range.start)])
                yield len(above) + 1, len(line) + 1, diagnostic


async def fresh_check(folder, *names):
    """The findings of a new `gradpath check`, by file."""
    process = await asyncio.create_subprocess_exec(
        *SERVER[:-1],
        "check",
        "--no-cache",
        *names,
        "--output-format=json",
        "--jobs=1",
        cwd=folder,
        stdout=PIPE,
        stderr=PIPE,
    )
    output, errors = await process.communicate()
    assert process.returncode in (0, 1), errors
    found = {}
    for finding in json.loads(output):
        place = finding["location"]
        found.setdefault(place["path"], []).append(
            (place["line"], place["column"], finding["rule"], finding["message"])
        )
    return {name: sorted(findings) for name, findings in found.items()}
