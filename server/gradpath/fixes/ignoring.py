"""Adds an ignore comment, and removes one that ignores nothing."""

from __future__ import annotations

import re

from gradpath.results import Applicability, Edit, Finding, Fix, Span
from gradpath.syntax import Source, apply_edits
from gradpath.workspace import Workspace, apply_settings
from gradpath.workspace.ignores import ignore_comments


def ignore_comment(workspace: Workspace, finding: Finding) -> Fix | None:
    """None if no line of the finding can take a comment, as inside a string or before a backslash."""
    if finding.rule == "unused-ignore":
        return None
    for place in filter(None, (finding.location, finding.raises_at)):
        source = workspace.source(place.path)
        for line in range(place.line, min(place.end_line, len(source.lines)) + 1):
            edit = _comment(source, line, finding.rule)
            after = workspace.with_texts({place.path: apply_edits(source.text, [edit])})
            left = apply_settings(after, [finding], [place.path])
            if len(after.problems(place.path)) <= len(source.problems) and not any(
                (each.rule, each.location.line) == (finding.rule, finding.location.line) for each in left
            ):
                return Fix(f"Ignore `{finding.rule}` here", Applicability.UNSAFE, (edit,), {place.path: source.text})
    return None


def _comment(source: Source, line: int, rule: str) -> Edit:
    for comment in ignore_comments(source):
        if comment.span.line == line and comment.names:
            column = comment.names[-1][1].end_column
            return Edit(Span(source.path, line, column, line, column), f", {rule}")
    text = source.lines[line - 1]
    return Edit(Span(source.path, line, len(text.rstrip()) + 1, line, len(text) + 1), f"  # gradpath: ignore[{rule}]")


def remove_unused(workspace: Workspace, finding: Finding) -> list[Fix]:
    """Never safe: it rests on the absence of a finding, which half-written code is enough to cause."""
    place = finding.location
    source, settings = workspace.source(place.path), workspace.settings(place.path)
    comment = next((each for each in ignore_comments(source) if each.span.contains(place.line, place.column)), None)
    if comment is None or finding.rule in settings.no_fixes:
        return []
    text = source.lines[place.line - 1]
    names = [span for _, span in comment.names]
    if place in names and len(names) > 1:
        index = names.index(place)
        start, end = (names[index - 1].end_column, place.end_column) if index else (place.column, names[1].column)
        title, new = f"Remove `{source.text_at(place)}` from the ignore comment", ""
    else:
        start, end = comment.span.column, comment.span.end_column
        rest = text[end - 1 :]
        if rest.strip():
            end, new = end + len(re.split(r"\S", rest)[0]), "" if rest.lstrip().startswith("#") else "# "
        else:
            start, end, new = len(text[: start - 1].rstrip()) + 1, len(text) + 1, ""
        title = "Remove the ignore comment"
    edit = Edit(Span(place.path, place.line, start, place.line, end), new)
    applicability = Applicability.SAFE if finding.rule in settings.safe_fixes else Applicability.UNSAFE
    return [Fix(title, applicability, (edit,), {place.path: source.text})]
