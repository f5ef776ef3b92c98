"""The formats that give each finding one record: concise, JSON and GitHub annotations."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable

from gradpath.cli.addresses import Address, Addresses
from gradpath.cli.drawing import SEVERITY_STYLES
from gradpath.cli.terminal import Terminal, printable
from gradpath.results import Blocker, Finding, Fix, Severity

_GITHUB_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}
_GITHUB_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_GITHUB_PROPERTY = _GITHUB_DATA | str.maketrans({":": "%3A", ",": "%2C"})


def concise(findings: Iterable[Finding], addresses: Addresses, terminal: Terminal) -> str:
    lines = []
    for finding in findings:
        label = terminal.paint(f"{finding.severity.value}[{finding.rule}]", SEVERITY_STYLES[finding.severity])
        message = printable(" ".join(finding.message.split()))
        lines.append(f"{addresses.of(finding.location)}: {label} {message}\n")
    return "".join(lines)


def as_json(findings: Iterable[Finding], fixes_of: Callable[[Finding], Iterable[Fix]], addresses: Addresses) -> str:
    records = [
        {
            "rule": finding.rule,
            "severity": finding.severity.value,
            "message": finding.message,
            "location": _fields(addresses.of(finding.location)),
            "related": [{**_fields(addresses.of(step.span)), "message": step.message} for step in finding.related],
            "fixes": [{"title": fix.title, "applicability": fix.applicability.value} for fix in fixes_of(finding)],
            **({"blocker": _blocker_fields(finding.blocker)} if finding.blocker else {}),
        }
        for finding in findings
    ]
    return json.dumps(records, indent=2) + "\n"


def _blocker_fields(blocker: Blocker) -> dict[str, str]:
    return {"kind": blocker.kind.value, "subject": blocker.subject, "reason": blocker.reason, "advice": blocker.advice}


def _fields(address: Address) -> dict[str, object]:
    return {name: value for name, value in vars(address).items() if value is not None}


def github(findings: Collection[Finding], addresses: Addresses) -> str:
    addresses = addresses.from_repository(findings)
    return "".join(_annotation(finding, addresses) for finding in findings)


def _annotation(finding: Finding, addresses: Addresses) -> str:
    address = addresses.of(finding.location)
    properties: dict[str, object] = {"title": f"gradpath ({finding.rule})", "file": printable(address.path)}
    # A line of a cell is no line of the notebook's file, and GitHub refuses columns on a range of several lines.
    if address.cell is None:
        properties |= {"line": address.line, "endLine": address.end_line}
        if address.line == address.end_line:
            properties |= {"col": address.column, "endColumn": address.end_column}
    story = [f"{number}. {addresses.of(step.span)}: {step.message}" for number, step in enumerate(finding.related, 1)]
    message = printable("\n".join([f"{address}: {finding.message}", *story]))
    joined = ",".join(f"{name}={str(value).translate(_GITHUB_PROPERTY)}" for name, value in properties.items())
    return f"::{_GITHUB_COMMANDS[finding.severity]} {joined}::{message.translate(_GITHUB_DATA)}\n"
