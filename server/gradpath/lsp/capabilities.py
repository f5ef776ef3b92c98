"""What the client said that it can do."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter

from lsprotocol import types


@dataclass(frozen=True)
class Capabilities:
    watches_files: bool
    watches_any_folder: bool
    answers_for_settings: bool
    takes_versioned_edits: bool
    refreshes_hints: bool
    shows_progress: bool
    shows_markdown: bool
    shows_related_information: bool
    needs_commands: bool
    """It takes no edit in a code action, only a command that makes the server send one."""

    @classmethod
    def of(cls, declared: types.ClientCapabilities) -> Capabilities:
        def said(name: str) -> object:
            try:
                return attrgetter(name)(declared)
            except AttributeError:
                return None

        def lacks(feature: str, part: str) -> bool:
            """Minimal clients describe no feature at all, and read its usual form."""
            return said(feature) is not None and not said(f"{feature}.{part}")

        hover = declared.text_document and declared.text_document.hover
        formats = (hover and hover.content_format) or [types.MarkupKind.PlainText]
        return cls(
            watches_files=bool(said("workspace.did_change_watched_files.dynamic_registration")),
            watches_any_folder=bool(said("workspace.did_change_watched_files.relative_pattern_support")),
            answers_for_settings=bool(said("workspace.configuration")),
            takes_versioned_edits=bool(said("workspace.workspace_edit.document_changes")),
            refreshes_hints=bool(said("workspace.inlay_hint.refresh_support")),
            shows_progress=bool(said("window.work_done_progress")),
            shows_markdown=formats[0] == types.MarkupKind.Markdown,
            shows_related_information=not lacks("text_document.publish_diagnostics", "related_information"),
            needs_commands=lacks("text_document.code_action", "code_action_literal_support"),
        )
