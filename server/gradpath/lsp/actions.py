"""Code actions: quick fixes, ignore comments and fix-all. Each is computed on the worker, when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types

from gradpath.lsp.documents import Buffer, Document
from gradpath.lsp.locator import BOM, Locator
from gradpath.lsp.text import Text, differences
from gradpath.lsp.view import Marker, View
from gradpath.lsp.worker import BUG, Snapshot, Worker, log
from gradpath.results import Applicability, Cancelled, Finding, Fix
from gradpath.syntax import apply_edits

QUICK_FIX = "quickfix"
FIX_ALL = "source.fixAll.gradpath"
NOTEBOOK_FIX_ALL = f"notebook.{FIX_ALL}"
KINDS = (QUICK_FIX, FIX_ALL, NOTEBOOK_FIX_ALL)

Edits = Mapping[Buffer, Sequence[types.TextEdit]]


class DiskChanged(Exception):
    """A file that a fix would edit has changed on disk, and no one said so."""


@dataclass(frozen=True)
class Request:
    uri: str
    markers: tuple[Marker, ...]
    """Those on the lines of the request, if quick fixes were asked for."""
    fix_all: str | None
    """The kind of fix-all that was asked for by name."""
    open_ended: bool
    """A person asked, and named no kind."""

    @classmethod
    def of(cls, params: types.CodeActionParams, view: View) -> Request:
        only, uri, lines = params.context.only, params.text_document.uri, params.range
        kinds = [kind for kind in KINDS if any(f"{kind}.".startswith(prefix + ".") for prefix in only or ())]
        wants_quick_fixes = not only or QUICK_FIX in kinds
        markers = tuple(
            marker
            for marker in view.markers
            if wants_quick_fixes
            and marker.uri == uri
            and marker.diagnostic.range.start.line <= lines.end.line
            and lines.start.line <= marker.diagnostic.range.end.line
        )
        fix_all = next((kind for kind in kinds if kind != QUICK_FIX), None)
        automatic = params.context.trigger_kind == types.CodeActionTriggerKind.Automatic
        return cls(uri, markers, fix_all if view.markers else None, open_ended=not only and not automatic)


class Actions:
    """Editors ask again at every move of the cursor, so answers are kept until something changes."""

    def __init__(self, worker: Worker, *, versioned: bool) -> None:
        self._worker = worker
        self._project = worker.project
        self._versioned = versioned
        self._generation = -1
        self._fixes: dict[Finding, Sequence[Fix]] = {}
        self._fixed_texts: dict[Path, str | None] = {}

    def compute(
        self, snapshot: Snapshot, document: Document, request: Request, cancelled: Callable[[], bool]
    ) -> list[types.CodeAction]:
        """Raises `Cancelled` or `DiskChanged`."""
        locator = self._worker.catch_up(snapshot, document)
        if snapshot.generation != self._generation:
            self._generation, self._fixes, self._fixed_texts = snapshot.generation, {}, {}
        diagnostics: dict[Finding, list[types.Diagnostic]] = {}
        for marker in request.markers:
            if marker.finding:
                diagnostics.setdefault(marker.finding, []).append(marker.diagnostic)

        actions: list[types.CodeAction] = []
        ignores: list[types.CodeAction] = []
        for finding, marked in diagnostics.items():
            if finding not in self._fixes:
                self._fixes[finding] = self._checked_fixes(finding, cancelled)
            for rank, fix in enumerate(self._fixes[finding]):
                actions += self._quick_fix(fix, marked, locator, preferred=rank == 0)
            if comment := self._project.ignore(finding):
                ignores += self._quick_fix(comment, marked, locator, preferred=False)

        any_safe = any(fix.applicability is Applicability.SAFE for found in diagnostics for fix in self._fixes[found])
        kind = request.fix_all or (FIX_ALL if request.open_ended and any_safe else None)
        fix_all = self._fix_all(document, request.uri, kind, locator, cancelled) if kind else []
        return [*actions, *ignores, *fix_all]

    def _checked_fixes(self, finding: Finding, cancelled: Callable[[], bool]) -> Sequence[Fix]:
        try:
            return self._project.fixes(finding, cancelled=cancelled)
        except Cancelled:
            raise
        except Exception:
            # A failed request is a popup in many editors, at every move of the cursor.
            log.exception("Failed to find fixes for %s at %s. %s", finding.rule, finding.location, BUG)
            return ()

    def _quick_fix(
        self, fix: Fix, diagnostics: list[types.Diagnostic], locator: Locator, *, preferred: bool
    ) -> list[types.CodeAction]:
        workspace = self._project.workspace
        edits: dict[Buffer, Sequence[types.TextEdit]] = {}
        for path in dict.fromkeys(edit.span.path for edit in fix.edits):
            if not locator.is_addressable(path):
                return []
            before = workspace.text(path)
            if locator.document(path) is None:
                # The editor has no version of a closed file to check the edit against.
                workspace.refresh(path)
                if workspace.text(path) != before:
                    raise DiskChanged
            after = apply_edits(before, [edit for edit in fix.edits if edit.span.path == path])
            edits.update(self._edits(path, after, locator))
        edit = self._workspace_edit(edits)
        return [types.CodeAction(fix.title, QUICK_FIX, diagnostics, is_preferred=preferred, edit=edit)]

    def _fix_all(
        self, document: Document, uri: str, kind: str, locator: Locator, cancelled: Callable[[], bool]
    ) -> list[types.CodeAction]:
        path = document.path
        if self._project.workspace.source(path).problems:
            return []
        if path not in self._fixed_texts:
            self._fixed_texts[path] = self._project.fix_all([path], cancelled=cancelled).after.get(path)
        after = self._fixed_texts[path]
        edits = {} if after is None else self._edits(path, after, locator)
        # On saving a notebook, editors ask once for each cell, and may apply all the answers unchecked. A fix can span
        # cells, so the first cell that changes answers for all of them.
        if not edits or (kind == FIX_ALL and document.is_notebook and next(iter(edits)).uri != uri):
            return []
        return [types.CodeAction("gradpath: apply all safe fixes", kind, edit=self._workspace_edit(edits))]

    def _edits(self, path: Path, after: str, locator: Locator) -> Edits:
        """Small edits, so that the cursor, the folds and the marks stay where they are."""
        document, texts = locator.document(path), [after]
        if document and document.is_notebook:
            texts = [cell.text for cell in self._project.workspace.with_texts({path: after}).source(path).cells]
        edits = {}
        for buffer, text in zip(locator.buffers(path), texts, strict=True):
            old = buffer.text
            new = Text(BOM + text.removeprefix(BOM) if old.content.startswith(BOM) else text, old.encoding)
            if changes := differences(old, new):
                edits[buffer] = [types.TextEdit(old.range_of(start, end), text) for start, end, text in changes]
        return edits

    def _workspace_edit(self, edits: Edits) -> types.WorkspaceEdit:
        if not self._versioned:
            return types.WorkspaceEdit(changes={buffer.uri: changes for buffer, changes in edits.items()})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(
                    types.OptionalVersionedTextDocumentIdentifier(buffer.uri, buffer.version), changes
                )
                for buffer, changes in edits.items()
            ]
        )
