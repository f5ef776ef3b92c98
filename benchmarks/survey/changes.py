"""A run, held against a saved one. Every finding counts here, whatever its severity."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from difflib import ndiff

from benchmarks.survey.runs import Finding, Run, describe, start_of


def changes(saved: Mapping[str, Run], runs: Mapping[str, Run]) -> Iterator[str]:
    pairs = []
    differing = 0
    for name, run in runs.items():
        if name not in saved or saved[name].commit != run.commit:
            yield f"{name}: the saved run does not have this commit"
            continue
        pairs.append((saved[name], run))
        if lines := [*_findings(saved[name], run), *_coverage(saved[name], run)]:
            differing += 1
            yield f"{name}:"
            yield from (f"  {line}" for line in lines)
    yield f"Repositories that differ from the saved run: {differing} of {len(pairs)}."
    if pairs:
        before, after = zip(*pairs, strict=True)
        traced = [f"{sum(r.traced for r in side)} of {sum(r.backwards for r in side)}" for side in (before, after)]
        old_cpu, new_cpu = (sum(run.cpu for run in side) for side in (before, after))
        yield f"Traced: {traced[0]} -> {traced[1]}."
        yield f"CPU: {old_cpu:.1f} s -> {new_cpu:.1f} s, a ratio of {new_cpu / old_cpu:.2f}."


def times(others: Mapping[str, Run], runs: Mapping[str, Run]) -> Iterator[str]:
    """The repositories that are slower than with another gradpath, and the ratio over all."""
    for name, run in runs.items():
        if run.cpu > (other := others[name]).cpu:
            more = run.traced - other.traced
            yield f"{name} is slower, with {more:+} backward calls traced: {other.cpu:.1f} s -> {run.cpu:.1f} s."
    if runs:
        before, after = (sum(side[name].cpu for name in runs) for side in (others, runs))
        yield f"CPU beside the other: {before:.1f} s -> {after:.1f} s, a ratio of {after / before:.2f}."


def _findings(before: Run, after: Run) -> Iterator[str]:
    added = [each for each in after.findings if each not in before.findings]
    for old in (each for each in before.findings if each not in after.findings):
        new = next((each for each in added if _identity(each) == _identity(old)), None)
        if new is None:
            yield f"gone: {describe(old)}: {old['message']}"
        else:
            added.remove(new)
            yield f"changed: {describe(new)}"
            yield from (f"  {line}" for line in _difference(_parts(old), _parts(new)))
    yield from (f"new: {describe(each)}: {each['message']}" for each in added)


def _identity(finding: Finding) -> tuple[object, ...]:
    return start_of(finding["location"]), finding["rule"]


def _parts(finding: Finding) -> list[str]:
    """A line for each field, step and fix."""
    return [
        f"{field}: {part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)}"
        for field, value in finding.items()
        for part in (value if isinstance(value, list) else [value])
    ]


def _coverage(before: Run, after: Run) -> Iterator[str]:
    if (before.traced, before.backwards) != (after.traced, after.backwards):
        yield f"traced: {before.traced} of {before.backwards} -> {after.traced} of {after.backwards}"
    yield from _difference(*([f"not traced: {call}" for call in run.untraced] for run in (before, after)))
    if len(before.failures) != len(after.failures):
        yield f"failures: {len(before.failures)} -> {len(after.failures)}"


def _difference(before: list[str], after: list[str]) -> list[str]:
    return [line for line in ndiff(before, after) if line[0] in "+-"]
