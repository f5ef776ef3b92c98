"""SARIF 2.1.0, for code-scanning services."""

from __future__ import annotations

import json
import os
from pathlib import Path
from urllib.parse import quote

from gradpath import __version__, catalogue
from gradpath.cli.addresses import Addresses
from gradpath.cli.terminal import printable
from gradpath.results import Finding, Report, Severity, Span

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
_ROOT = "%SRCROOT%"
# SARIF reads `{0}` in any text as a placeholder, and `[0](1)` in a message as a link. Both are common in Python.
_BRACES = str.maketrans({"{": "{{", "}": "}}"})
_BRACES_AND_LINKS = _BRACES | str.maketrans({"[": "\\[", "]": "\\]", "\\": "\\\\"})


def sarif(report: Report, addresses: Addresses) -> str:
    addresses = addresses.from_repository(report.findings)
    rules = sorted({finding.rule for finding in report.findings})
    run = {
        "tool": {"driver": {"name": "gradpath", "version": __version__, "rules": [_rule(rule) for rule in rules]}},
        "invocations": [{"executionSuccessful": not report.failures}],
        "originalUriBaseIds": {_ROOT: {"uri": addresses.base.as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, rules.index(finding.rule), addresses) for finding in report.findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(name: str) -> dict[str, object]:
    summary, page = catalogue.summary(name).translate(_BRACES), catalogue.page(name).translate(_BRACES)
    return {"id": name, "shortDescription": {"text": summary}, "help": {"text": page, "markdown": page}}


def _result(finding: Finding, rule_index: int, addresses: Addresses) -> dict[str, object]:
    result: dict[str, object] = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": _message(finding.message, finding.location, addresses),
        "locations": [_location(finding.location, addresses)],
    }
    if finding.related:
        steps = [
            {"location": {**_location(step.span, addresses), "message": _message(step.message, step.span, addresses)}}
            for step in finding.related
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _message(text: str, span: Span, addresses: Addresses) -> dict[str, str]:
    address, text = addresses.of(span), printable(text).translate(_BRACES_AND_LINKS)
    return {"text": text if address.cell is None else f"Cell {address.cell}, line {address.line}: {text}"}


def _location(span: Span, addresses: Addresses) -> dict[str, object]:
    address = addresses.of(span)
    if Path(address.path).is_absolute():
        artifact = {"uri": span.path.as_uri()}
    else:
        artifact = {"uri": quote(os.fsencode(address.path)), "uriBaseId": _ROOT}
    # A line of a cell is no line of the notebook's file, so the message names the cell instead.
    region = {"startLine": 1}
    if address.cell is None:
        region = {
            "startLine": address.line,
            "startColumn": address.column,
            "endLine": address.end_line,
            "endColumn": address.end_column,
        }
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}
