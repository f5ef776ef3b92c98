"""Code actions: quick fixes, ignore comments and fix-all. Each is computed on the worker, when it is asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from lsprotocol import types

from gradpath.api import Project
from gradpath.lsp.documents import Buffer, Document
from gradpath.lsp.locator import BOM, Locator
from gradpath.lsp.markers import Bug, Marker
from gradpath.lsp.text import Text, differences
from gradpath.lsp.view import View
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
    marked_files: frozenset[Path]
    """The files with a finding in one of the document's runs. A fix for any of those may lie in the document."""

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
        findings = (*view.result.report.findings, *view.result.findings_everywhere) if view.result else ()
        marked_files = frozenset(finding.location.path for finding in findings)
        return cls(uri, markers, fix_all if findings else None, not only and not automatic, marked_files)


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
        diagnostics: dict[Bug, list[types.Diagnostic]] = {}
        for marker in request.markers:
            if marker.bug:
                diagnostics.setdefault(marker.bug, []).append(marker.diagnostic)

        actions: list[types.CodeAction] = []
        ignores: list[types.CodeAction] = []
        offered: list[Fix] = []
        for bug, marked in diagnostics.items():
            for rank, fix in enumerate(self._fixes_for(bug, cancelled)):
                if all(fix.edits != each.edits for each in offered):
                    offered.append(fix)
                    actions += self._quick_fix(
                        fix.title, self._texts(fix), marked, document, locator, preferred=rank == 0
                    )
            title, texts = self._ignoring(bug)
            ignores += self._quick_fix(title, texts, marked, document, locator, preferred=False)

        any_safe = any(fix.applicability is Applicability.SAFE for fix in offered)
        kind = request.fix_all or (FIX_ALL if request.open_ended and any_safe else None)
        fix_all = self._fix_all(document, request, kind, locator, cancelled) if kind else []
        return [*actions, *ignores, *fix_all]

    def _fixes_for(self, bug: Bug, cancelled: Callable[[], bool]) -> Sequence[Fix]:
        """Those of the first of its findings that has any. The others would propose the same edits again."""
        for finding in bug:
            if finding not in self._fixes:
                self._fixes[finding] = self._checked_fixes(finding, cancelled)
            if self._fixes[finding]:
                return self._fixes[finding]
        return ()

    def _texts(self, fix: Fix, earlier: Mapping[Path, str] | None = None) -> dict[Path, str]:
        """The new text of each file that a fix edits, on top of any earlier edits."""
        texts = dict(earlier or {})
        for path in dict.fromkeys(edit.span.path for edit in fix.edits):
            before = texts.get(path, self._project.workspace.text(path))
            texts[path] = apply_edits(before, [edit for edit in fix.edits if edit.span.path == path])
        return texts

    def _ignoring(self, bug: Bug) -> tuple[str, dict[Path, str]]:
        """One comment for all the rules of a bug, since the next would show as soon as one is ignored."""
        texts: dict[Path, str] = {}
        rules = {finding.rule: finding for finding in bug}
        for finding in rules.values():
            if comment := Project(self._project.workspace.with_texts(texts)).ignore(finding):
                texts = self._texts(comment, texts)
        return f"Ignore {' and '.join(f'`{rule}`' for rule in rules)} here", texts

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
        self,
        title: str,
        texts: Mapping[Path, str],
        diagnostics: list[types.Diagnostic],
        document: Document,
        locator: Locator,
        *,
        preferred: bool,
    ) -> list[types.CodeAction]:
        if not texts or not all(map(locator.is_addressable, texts)):
            return []
        workspace = self._project.workspace
        edits: dict[Buffer, Sequence[types.TextEdit]] = {}
        for path, after in texts.items():
            before = workspace.text(path)
            if locator.document(path) is None:
                # The editor has no version of a closed file to check the edit against.
                workspace.refresh(path)
                if workspace.text(path) != before:
                    raise DiskChanged
            edits.update(self._edits(path, after, locator))
        edit = self._workspace_edit(edits)
        return [
            types.CodeAction(
                _naming_files(title, texts, document.path), QUICK_FIX, diagnostics, is_preferred=preferred, edit=edit
            )
        ]

    def _fix_all(
        self, document: Document, request: Request, kind: str, locator: Locator, cancelled: Callable[[], bool]
    ) -> list[types.CodeAction]:
        path = document.path
        if self._project.workspace.source(path).problems:
            return []
        if path not in self._fixed_texts:
            others = sorted(request.marked_files - {path})
            files = [path, *filterfalse(self._project.workspace.settings_mistake, others)]
            self._fixed_texts[path] = self._project.fix_all(files, cancelled=cancelled, editable=[path]).after.get(path)
        after = self._fixed_texts[path]
        edits = {} if after is None else self._edits(path, after, locator)
        # On saving a notebook, editors ask once for each cell, and may apply all the answers unchecked. A fix can span
        # cells, so the first cell that changes answers for all of them.
        if not edits or (kind == FIX_ALL and document.is_notebook and next(iter(edits)).uri != request.uri):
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


def _naming_files(title: str, edited: Collection[Path], asking: Path) -> str:
    """No one expects a quick fix to edit a file that they cannot see."""
    others = ", ".join(_name_from(asking.parent, path) for path in edited if path != asking)
    if not others:
        return title
    return f"{title} (also in {others})" if asking in edited else f"{title.removesuffix(' here')} (in {others})"


def _name_from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix() if path.anchor == folder.anchor else str(path)
