"""The protocol's messages, each handed to the session."""

from __future__ import annotations

import inspect
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Protocol

from cattrs import BaseValidationError
from lsprotocol import converters, types
from pygls.exceptions import FeatureNotificationError, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from gradpath import __version__
from gradpath.lsp import actions, commands, watchdog
from gradpath.lsp.documents import file_path
from gradpath.lsp.lifecycle import StrictProtocol
from gradpath.lsp.session import Session
from gradpath.lsp.worker import BUG, log
from gradpath.results import GradpathError

_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithCells(cells=[types.NotebookCellLanguage("python")])], save=True
)
_ANY_PATH = types.FileOperationRegistrationOptions(
    [types.FileOperationFilter(types.FileOperationPattern("**"), "file")]
)

# pygls's own handlers for these keep a second copy of each text, and one future for every message ever received.
_REPLACED = (
    types.TEXT_DOCUMENT_DID_OPEN,
    types.TEXT_DOCUMENT_DID_CHANGE,
    types.TEXT_DOCUMENT_DID_CLOSE,
    types.NOTEBOOK_DOCUMENT_DID_OPEN,
    types.NOTEBOOK_DOCUMENT_DID_CHANGE,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE,
    types.WORKSPACE_EXECUTE_COMMAND,
)


class Server(LanguageServer):
    session: Session
    protocol: StrictProtocol

    def __init__(self) -> None:
        super().__init__("gradpath", __version__, notebook_document_sync=_NOTEBOOKS, protocol_cls=StrictProtocol)
        self.exit_status = 1
        for method in _REPLACED:
            del self.protocol.fm.builtin_features[method]
        for register in (_lifecycle, _documents, _workspace, _requests, _commands):
            register(self)

    def report_server_error(self, error: Exception, source: object) -> None:
        """Log a failure. pygls would show a popup for each, which can mean one for every keystroke."""
        # pygls itself logs every other kind.
        if source is FeatureNotificationError:
            log.error("A notification failed. %s", BUG, exc_info=sys.exc_info()[1] or error)
        elif isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
            self.protocol.refuse_unparsable(error)


def _lifecycle(server: Server) -> None:
    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        server.session = Session(server, params.initialization_options)
        if params.process_id is not None:
            watchdog.exit_with(params.process_id)

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        server.session.watcher.start()
        server.session.ask_for_folder_settings()

    @server.feature(types.SHUTDOWN)
    def shutdown(_: None) -> None:
        server.exit_status = 0

    @server.feature(types.EXIT)
    def leave(_: None) -> None:
        os._exit(server.exit_status)


class _TabParams(Protocol):
    uri: str
    hasTab: bool


def _documents(server: Server) -> None:
    @server.feature("gradpath/tab")
    def tab_changed(params: _TabParams) -> None:
        server.session.tab_changed(params.uri, has_tab=params.hasTab)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        with server.session.editing(params.text_document.uri) as documents:
            documents.open(params.text_document)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        with server.session.editing(params.text_document.uri, is_typing=True) as documents:
            documents.change(params)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.session.saved(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        with server.session.editing(params.text_document.uri) as documents:
            documents.close(params.text_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def notebook_opened(params: types.DidOpenNotebookDocumentParams) -> None:
        with server.session.editing(params.notebook_document.uri) as documents:
            documents.open_notebook(params)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def notebook_changed(params: types.DidChangeNotebookDocumentParams) -> None:
        with server.session.editing(params.notebook_document.uri, is_typing=True) as documents:
            documents.change_notebook(params)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
    def notebook_saved(params: types.DidSaveNotebookDocumentParams) -> None:
        server.session.saved(params.notebook_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def notebook_closed(params: types.DidCloseNotebookDocumentParams) -> None:
        with server.session.editing(params.notebook_document.uri) as documents:
            documents.close(params.notebook_document.uri)


def _workspace(server: Server) -> None:
    def changed(uris: Iterable[str]) -> None:
        server.session.disk_changed([path for path in map(file_path, uris) if path])

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def configured(params: types.DidChangeConfigurationParams) -> None:
        server.session.configure(params.settings)

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(_: types.DidChangeWorkspaceFoldersParams) -> None:
        server.session.folders_changed()

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def files_changed(params: types.DidChangeWatchedFilesParams) -> None:
        server.session.disk_changed(server.session.watcher.relevant(params.changes))

    @server.feature(types.WORKSPACE_DID_CREATE_FILES, _ANY_PATH)
    def files_created(params: types.CreateFilesParams) -> None:
        changed(file.uri for file in params.files)

    @server.feature(types.WORKSPACE_DID_RENAME_FILES, _ANY_PATH)
    def files_renamed(params: types.RenameFilesParams) -> None:
        changed(uri for file in params.files for uri in (file.old_uri, file.new_uri))

    @server.feature(types.WORKSPACE_DID_DELETE_FILES, _ANY_PATH)
    def files_deleted(params: types.DeleteFilesParams) -> None:
        changed(file.uri for file in params.files)


def _requests(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        return await server.session.hover(params.text_document.uri, params.position)

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def hints(params: types.InlayHintParams) -> Sequence[types.InlayHint]:
        return await server.session.hints(params.text_document.uri, params.range)

    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=actions.KINDS))
    async def code_actions(params: types.CodeActionParams) -> Sequence[types.CodeAction | types.Command]:
        found = await server.session.code_actions(params)
        if server.session.client.needs_commands:
            write = converters.get_converter().unstructure
            return [
                types.Command(each.title, commands.APPLY, arguments=[json.dumps(write(each.edit))]) for each in found
            ]
        return found


def _commands(server: Server) -> None:
    @server.command(commands.MAP)
    async def gradient_map(uri: str) -> object:
        return await server.session.gradient_map(uri)

    @server.command(commands.RULE)
    async def rule(name: str) -> object:
        return commands.rule_page(name)

    @server.command(commands.WHY)
    async def why(text: str) -> object:
        return await server.session.why(text)

    @server.command(commands.PROJECT)
    async def project() -> object:
        return await server.session.project_status()

    @server.command(commands.APPLY)
    async def apply(edit: str) -> None:
        try:
            parsed = converters.get_converter().structure(json.loads(edit), types.WorkspaceEdit)
        except (ValueError, TypeError, BaseValidationError):
            raise GradpathError(f"`{commands.APPLY}` takes the argument of a code action.") from None
        await server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(parsed))

    @server.feature(types.WORKSPACE_EXECUTE_COMMAND)
    async def execute(params: types.ExecuteCommandParams) -> object:
        command, arguments = server.protocol.fm.commands.get(params.command), params.arguments or ()
        if command is None:
            raise JsonRpcInvalidParams(f"There is no command `{params.command}`.")
        count = len(inspect.signature(command).parameters)
        if len(arguments) != count or not all(isinstance(argument, str) for argument in arguments):
            raise JsonRpcInvalidParams(f"`{params.command}` takes {'one string' if count else 'no argument'}.")
        try:
            return await command(*arguments)
        except GradpathError as error:
            raise JsonRpcInvalidParams(str(error)) from None
