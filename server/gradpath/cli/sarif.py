"""SARIF 2.1.0, for code-scanning services."""

from __future__ import annotations

import json
import os
from pathlib import Path
from urllib.parse import quote

from gradpath import __version__, catalogue
from gradpath.cli.places import Places
from gradpath.results import Finding, Report, Severity, Span

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
_ROOT = "%SRCROOT%"


def sarif(report: Report, places: Places) -> str:
    rules = sorted({finding.rule for finding in report.findings})
    run = {
        "tool": {"driver": {"name": "gradpath", "version": __version__, "rules": [_rule(rule) for rule in rules]}},
        "invocations": [{"executionSuccessful": not report.failures}],
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, rules.index(finding.rule), places) for finding in report.findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(name: str) -> dict[str, object]:
    page = catalogue.page(name)
    return {"id": name, "shortDescription": {"text": catalogue.summary(name)}, "help": {"text": page, "markdown": page}}


def _result(finding: Finding, rule_index: int, places: Places) -> dict[str, object]:
    result: dict[str, object] = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": _message(finding.message, finding.location, places),
        "locations": [_location(finding.location, places)],
    }
    if finding.related:
        steps = [
            {"location": {**_location(step.span, places), "message": _message(step.message, step.span, places)}}
            for step in finding.related
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _message(text: str, span: Span, places: Places) -> dict[str, str]:
    place = places.of(span)
    return {"text": text if place.cell is None else f"Cell {place.cell}, line {place.line}: {text}"}


def _location(span: Span, places: Places) -> dict[str, object]:
    place = places.of(span)
    if Path(place.path).is_absolute():
        artifact = {"uri": span.path.as_uri()}
    else:
        artifact = {"uri": quote(os.fsencode(place.path)), "uriBaseId": _ROOT}
    # A line of a cell is no line of the notebook's file, so the message names the cell instead.
    region = {"startLine": 1}
    if place.cell is None:
        region = {
            "startLine": place.line,
            "startColumn": place.column,
            "endLine": place.end_line,
            "endColumn": place.end_column,
        }
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}
