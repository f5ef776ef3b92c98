"""The calls through which a run came to a crash."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from gradpath.results import Finding, Span
from gradpath.rules.declaration import Diagnosis


class Identity(NamedTuple):
    """What stays the same of a finding, whichever entry point gives it and whatever the settings."""

    rule: str
    location: Span
    raises_at: Span | None

    @classmethod
    def of(cls, finding: Finding) -> Identity:
        return cls(finding.rule, finding.location, finding.raises_at)


def callers(diagnoses: Iterable[tuple[Finding, Diagnosis[object]]]) -> dict[Identity, tuple[Span, ...]]:
    """Innermost first. A call that we made up to drive a definition has no place in the user's text."""
    found: dict[Identity, tuple[Span, ...]] = {}
    for finding, diagnosis in diagnoses:
        sites = list(diagnosis.fault.site.user().stack())[1:] if diagnosis.fault else []
        calls = (each for each in sites if isinstance(each.node, ast.expr | ast.Import | ast.ImportFrom))
        if spans := tuple(each.span for each in calls if each.frame.module.is_user_code):
            found[Identity.of(finding)] = found.get(Identity.of(finding), ()) + spans
    return found
