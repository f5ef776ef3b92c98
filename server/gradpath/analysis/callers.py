"""The calls through which a run came to a crash."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from gradpath.analysis.runs import Run
from gradpath.results import Finding, Span


def callers(runs: Iterable[Run], finding: Finding) -> list[Span]:
    """Innermost first, run by run. A call that we made up to drive a definition has no place in the user's text."""
    faults = (
        diagnosis.fault
        for run in runs
        for found, diagnosis in run.diagnoses
        if diagnosis.fault
        and (found.rule, found.location, found.raises_at) == (finding.rule, finding.location, finding.raises_at)
    )
    return [
        site.span
        for fault in faults
        for site in list(fault.site.user().stack())[1:]
        if site.frame.module.is_user_code and isinstance(site.node, ast.expr | ast.Import | ast.ImportFrom)
    ]
