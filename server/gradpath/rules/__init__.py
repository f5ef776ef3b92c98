"""The rules. Each reads a finished run, and gives diagnoses with a trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from importlib import import_module

from gradpath import catalogue
from gradpath.record.recording import Recording
from gradpath.results import Finding
from gradpath.rules.declaration import Claim, Diagnosis, Rule


def _load(folder: str, names: Sequence[str]) -> dict[str, Rule[object]]:
    """Evidence only goes back to the builders of the rule that gave it, so its type is erased here."""
    return {name: import_module(f"{__name__}.{folder}.{name.replace('-', '_')}").RULE for name in names}


_CRASHES = _load("crashes", catalogue.CRASH_RULES)
_SILENT = _load("silent", (*catalogue.SILENT_RULES, *catalogue.INFO_RULES))
RULES = _CRASHES | _SILENT
_SUPERSEDED_BY = {name: [rule.name for rule in RULES.values() if name in rule.supersedes] for name in RULES}
_CAUSES_FIRST = tuple(TopologicalSorter(_SUPERSEDED_BY).static_order())


def diagnose(recording: Recording) -> Iterator[tuple[Finding, Diagnosis[object]]]:
    """One finding for each root cause. The crashes come first, so they stand even if the rest runs out of budget."""
    claimed: dict[str, Claim] = defaultdict(Claim)

    def run(rules: dict[str, Rule[object]]) -> list[tuple[Finding, Diagnosis[object]]]:
        found = []
        for name in filter(rules.__contains__, _CAUSES_FIRST):
            for each in rules[name].check(recording, claimed[name]):
                for consequence in rules[name].supersedes:
                    claimed[consequence] |= each.claim
                site, raises_at = each.site.user(), each.fault.site.user().span if each.fault else None
                if site.frame.module.is_user_code and hasattr(site.node, "lineno"):
                    finding = Finding(name, each.severity, each.message, site.span, each.trace.steps(), raises_at)
                    found.append((finding, each))
        found.sort(key=lambda pair: (pair[1].fault.time if pair[1].fault else 0, catalogue.RULES.index(pair[0].rule)))
        return found

    yield from run(_CRASHES)
    if recording.events:
        yield from run(_SILENT)


def without_echoes(findings: Sequence[Finding]) -> list[Finding]:
    """One bug once. Give it what the settings have left, so that an echo still stands in for a rule that is off."""
    told = {(each.rule, each.severity, each.location, each.raises_at) for each in findings}

    def is_echo(finding: Finding) -> bool:
        others = RULES[finding.rule].echoes if finding.rule in RULES else ()
        return any((rule, finding.severity, finding.location, finding.raises_at) in told for rule in others)

    return [finding for finding in findings if not is_echo(finding)]
