"""Has the client watch the disk, and picks out the events that can change a finding."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradpath.lsp.capabilities import Capabilities
from gradpath.lsp.documents import file_path
from gradpath.workspace import SETTINGS_FILES, Workspace, is_code
from gradpath.workspace.discovery import LIBRARY_FOLDERS

_NOISY_FOLDERS = frozenset({".git", "__pycache__"})
_LAYOUT_NAMES = frozenset({".gitignore", "pyvenv.cfg", *SETTINGS_FILES})
_LAYOUT_SUFFIXES = (".pth", ".egg-link")
_CONFIGURATION_SUFFIXES = (".yaml", ".yml", ".json", ".toml")


class Watcher:
    def __init__(self, server: LanguageServer, client: Capabilities, workspace: Workspace) -> None:
        self._server = server
        self._client = client
        self._workspace = workspace
        self.is_active = client.watches_files
        self.outside: set[Path] = set()
        """The files outside every workspace folder that an analysis has read."""

    def start(self) -> None:
        """Watch everything in the workspace folders.

        A folder that is created, moved or deleted is reported under its own name alone, and a program can read its
        configuration from a file of any name.
        """

        def note(reply: Future[None]) -> None:
            self.is_active = not reply.cancelled() and reply.exception() is None

        if self.is_active:
            self._register("gradpath-files", ["**/*"]).add_done_callback(note)

    def cover(
        self, files: Iterable[Path], roots: Sequence[Path], on_covered: Callable[[Collection[Path]], None]
    ) -> None:
        """Watch the folders of those files that lie outside the roots. They may change before the watch begins."""
        new = {
            path
            for path in set(files) - self.outside
            if not any(map(path.is_relative_to, roots))
            and LIBRARY_FOLDERS.isdisjoint(path.parts)
            and os.path.isdir(path.parent)
        }
        if not new:
            return
        folders = sorted({path.parent for path in new} - {path.parent for path in self.outside})
        self.outside |= new
        if folders and self.is_active:
            patterns = [
                types.RelativePattern(folder.as_uri(), "*")
                if self._client.watches_any_folder
                else f"{folder.as_posix()}/*"
                for folder in folders
            ]
            self._register(f"gradpath-outside-{len(self.outside)}", patterns).add_done_callback(
                lambda _: on_covered(new)
            )

    def _register(self, name: str, patterns: Sequence[str | types.RelativePattern]) -> Future[None]:
        options = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(each) for each in patterns])
        registration = types.Registration(name, types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        return self._server.client_register_capability(types.RegistrationParams([registration]))

    def relevant(self, events: Iterable[types.FileEvent]) -> list[Path]:
        """A training run writes logs and checkpoints all the time, and each event would cancel an analysis."""
        return [path for event in events if (path := file_path(event.uri)) and self._matters(path, event.type)]

    def _matters(self, path: Path, change: types.FileChangeType) -> bool:
        if not _NOISY_FOLDERS.isdisjoint(path.parts):
            return False
        # What was deleted may have been a folder.
        if change is types.FileChangeType.Deleted or is_code(path) or self._workspace.has_read(path):
            return True
        # Checkpoints are `.pth` files too, but not in site-packages.
        is_installed = path.suffix in _LAYOUT_SUFFIXES and path.parent.name in LIBRARY_FOLDERS
        is_new_configuration = change is types.FileChangeType.Created and path.suffix in _CONFIGURATION_SUFFIXES
        return path.name in _LAYOUT_NAMES or is_installed or is_new_configuration or os.path.isdir(path)
