"""From a traceback to its causes. The traceback proves that a line runs and raises, which a check has to work out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from gradpath import catalogue, rules
from gradpath.analysis.analyser import Analyser
from gradpath.analysis.outline import outline
from gradpath.analysis.runs import Entry, Run
from gradpath.analysis.why.clues import Clues
from gradpath.analysis.why.locating import Line, locate
from gradpath.analysis.why.suspects import suspects
from gradpath.analysis.why.tracebacks import LoggedCall, tracebacks_in
from gradpath.autograd.events import Backward, Escape
from gradpath.autograd.faults import StaleSave
from gradpath.domain.guards import ALWAYS
from gradpath.record.recording import Recording
from gradpath.results import Finding, GradpathError, Severity
from gradpath.rules.declaration import Diagnosis

_MAX_RUNS = 4
_MAX_SUSPECTS = 8
_UNPROVED = "This is not proved, but it would raise the error in the traceback."


def causes(analyser: Analyser, log: str, cancelled: Callable[[], bool] | None) -> list[Finding]:
    """The likeliest first. Settings and ignore comments do not apply: the error has happened."""
    found = tracebacks_in(log)
    if not found:
        raise GradpathError("the text holds no Python traceback")
    files = analyser.workspace.all_files()

    def lines_of(calls: Sequence[LoggedCall]) -> list[Line]:
        return [line for call in calls if (line := locate(analyser.workspace, files, call))]

    # A launcher ends the log with an error of its own, so an error of PyTorch's goes first.
    found.sort(key=lambda each: bool(catalogue.rules_for(each.message)))
    for traceback in reversed(found[-_MAX_RUNS:]):
        if stack := lines_of(traceback.calls):
            clues = Clues(traceback.message, next(reversed(lines_of(traceback.forward_calls)), None))
            return _causes(list(_runs_through(analyser, stack, cancelled)), stack[-1], clues)
    raise GradpathError("no frame of the traceback is in this project")


def _causes(runs: Sequence[Run], line: Line, clues: Clues) -> list[Finding]:
    expected = catalogue.rules_for(clues.message)
    recordings = [run.recording for run in runs if run.recording is not None]

    def ranked(diagnoses: Iterator[tuple[Finding, Diagnosis[object]]]) -> list[Finding]:
        raising = [pair for pair in diagnoses if line.is_in(pair[0].raises_at)]
        raising.sort(key=lambda pair: (-_fit(pair[1], clues), pair[0].severity is not Severity.ERROR))
        return [finding for finding, _ in raising]

    proved = ranked(pair for run in runs for pair in run.diagnoses)
    found = [finding for finding in proved if finding.rule in expected]
    if not found:
        unproved = ranked(pair for each in recordings for pair in _given_that_it_raises(each, line))
        found = [_hedged(finding) for finding in unproved if finding.rule in expected]
    found = found or _suspects(recordings, line, expected, clues)
    # Another error that the line can raise may still share its cause with this one.
    return _distinct([*found, *proved])


def _runs_through(analyser: Analyser, stack: Sequence[Line], cancelled: Callable[[], bool] | None) -> Iterator[Run]:
    """The runs that get to the failing line: from the traceback's own script, as a check would, or along its frames."""
    failing = stack[-1]

    def entries() -> Iterator[Entry]:
        yield Entry(stack[0].path)
        outcomes = analyser.analyse([failing.path], cancelled=cancelled).outcomes
        reading = [each for each in outcomes if failing.path in each.texts]
        reading.sort(key=lambda outcome: not any(failing.is_in(each.raises_at) for each in outcome.findings))
        yield from (outcome.entry for outcome in reading[:_MAX_RUNS])
        for path, number in stack:
            for name, first, last in outline(analyser.workspace.source(path)).definitions:
                if first <= number <= last:
                    yield Entry(path, name)

    tried = set()
    for entry in entries():
        if entry not in tried:
            tried.add(entry)
            run = analyser.run(entry, cancelled)
            yield run
            if any(failing.is_in(finding.raises_at) for finding, _ in run.diagnoses):
                return


def _given_that_it_raises(recording: Recording, line: Line) -> Iterator[tuple[Finding, Diagnosis[object]]]:
    """The crash rules again, on the faults of one line, with every doubt about whether they happen taken away."""
    spared = [fault for event in recording.events if isinstance(event, Escape) for fault in event.undecided]
    faults = [each for each in (*recording.faults, *spared) if line.is_in(each.site.user().span)]
    certain = replace(
        recording,
        faults=[replace(each, guard=ALWAYS, reached=ALWAYS, assumption="") for each in faults],
        history=replace(recording.history, aborted=[], unfinished=[], soundness_gaps=[], kills=[]),
        assumption="",
    )
    return takewhile(lambda pair: pair[0].raises_at is not None, rules.diagnose(certain))


def _hedged(finding: Finding) -> Finding:
    return replace(finding, severity=Severity.WARNING, message=f"{finding.message} {_UNPROVED}")


def _fit(diagnosis: Diagnosis[object], clues: Clues) -> int:
    fault = diagnosis.fault
    return clues.fit(fault.node, fault.cause.saved) if fault and isinstance(fault.cause, StaleSave) else 0


def _suspects(recordings: Sequence[Recording], line: Line, expected: Sequence[str], clues: Clues) -> list[Finding]:
    found = [
        (suspect, event)
        for recording in recordings
        for event in recording.events
        if isinstance(event, Backward) and line.is_in(event.site.user().span)
        for suspect in suspects(recording, event, expected, clues)
        if suspect.site.user().frame.module.is_user_code
    ]
    found.sort(key=lambda pair: -pair[0].fit)
    findings = [
        Finding(rule, Severity.WARNING, message, site.user().span, trace.steps(), event.site.user().span)
        for (rule, site, message, trace, fit), event in found
        if fit >= min(0, found[0][0].fit)  # One that the error speaks against is listed only if all are.
    ]
    return _distinct(findings)[:_MAX_SUSPECTS]


def _distinct(findings: Sequence[Finding]) -> list[Finding]:
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault((finding.rule, finding.location), finding)
    return list(first.values())
