"""The lines that close a run: the totals, and the coverage that `--stats` asks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from gradpath.cli.addresses import Addresses
from gradpath.cli.terminal import counted, printable
from gradpath.results import Applicability, Fix, FixedTexts, Report, Severity


def totals(report: Report) -> str:
    files = counted(len(report.files), "file")
    counts = Counter(finding.severity for finding in report.findings)
    nouns = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}
    found = ", ".join(counted(counts[severity], noun) for severity, noun in nouns.items() if counts[severity])
    return f"Found {found} in {files}.\n" if found else f"No findings in {files}.\n"


def steps_checked(report: Report) -> str:
    steps = report.training_steps
    if not steps:
        return "No training steps were found.\n"
    return f"Checked {sum(step.checked for step in steps)} of {counted(len(steps), 'training step')} in full.\n"


def fixable(fixes_by_finding: Iterable[Sequence[Fix] | None]) -> str:
    kinds = [{fix.applicability for fix in fixes} for fixes in fixes_by_finding if fixes]
    safe = sum(Applicability.SAFE in kind for kind in kinds)
    offers = ((safe, "--fix"), (len(kinds) - safe, "--fix --unsafe-fixes"))
    return "".join(f"{count} can be fixed with `{flags}`.\n" for count, flags in offers if count)


def unsearched(fixes_by_finding: Iterable[Sequence[Fix] | None]) -> str:
    count = sum(fixes is None for fixes in fixes_by_finding)
    advice = "`--diff --unsafe-fixes` looks for all."
    return f"To save time, no fix was looked for in {counted(count, 'finding')}. {advice}\n" if count else ""


def applied(fixed: FixedTexts) -> str:
    heading = f"Applied {counted(len(fixed.applied), 'fix', 'fixes')} to {counted(len(fixed.after), 'file')}:\n"
    return heading + "".join(f"  {printable(title)}\n" for title in fixed.applied)


def coverage(report: Report, addresses: Addresses) -> str:
    calls = report.backward_calls
    if not calls:
        return "No backward calls were found.\n"
    blocked = sorted((call for call in calls if not call.traced), key=lambda call: call.span)
    traced = len(calls) - len(blocked)
    # Rounded down, so that 100% means all.
    heading = f"Traced {traced} of {counted(len(calls), 'backward call')} ({100 * traced // len(calls)}%).\n"
    return heading + "".join(f"  {addresses.of(call.span)}: {printable(call.detail)}\n" for call in blocked)
