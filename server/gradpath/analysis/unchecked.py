"""The `unchecked` rule: one verdict on each training step from all the runs, and one note for each blocker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gradpath.analysis import blockers
from gradpath.analysis.outline import Hook
from gradpath.analysis.planning import MAX_IMPORTING_SCRIPTS, Planner
from gradpath.analysis.runs import Outcome
from gradpath.results import Blocker, BlockerKind, Finding, Severity, Span, Step, TrainingStep

_MAX_STEPS_SHOWN = 200


def verdicts(
    planner: Planner, outcomes: Sequence[Outcome], files: Collection[Path]
) -> tuple[list[TrainingStep], list[Finding]]:
    """The training steps in `files`, and the notes on those and on the other steps that the scripts reach."""
    steps = _reached(outcomes)
    known = {step.span for step in steps}
    obstacles = {step.span: step.blocker for outcome in reversed(outcomes) for step in outcome.missed_steps}
    for span, definition in planner.backward_calls(files):
        if span not in known:
            steps.append(TrainingStep(span, obstacles.get(span) or blockers.unreached(span, definition)))
    notes = [_note(blockers.crowded(path, MAX_IMPORTING_SCRIPTS)) for path in planner.crowded]
    entered = frozenset().union(*(outcome.entered for outcome in outcomes))
    for path in files:
        hooks = [hook for hook in planner.hooks(path) if hook.span not in entered]
        for hook in (each for each in hooks if each.is_step):
            steps.append(TrainingStep(hook.span, blockers.unentered(hook.span, [hook.name])))
        if (forwards := [hook for hook in hooks if not hook.is_step]) and planner.project_trains():
            notes.append(_on_forwards(forwards))
    own = sorted({step.span: step for step in steps if step.span.path in files}.values(), key=lambda step: step.span)
    return own, [*_notes(steps), *notes]


def _reached(outcomes: Sequence[Outcome]) -> list[TrainingStep]:
    """A script is a real use, so what blocks it stands. Of the calls that we made ourselves, the best counts."""
    by_span: dict[Span, list[tuple[bool, TrainingStep]]] = defaultdict(list)
    for outcome in outcomes:
        lacks_configuration = not outcome.entry.arguments and any(each.is_needed for each in outcome.alternatives)
        for step in outcome.steps:
            by_span[step.span].append((not outcome.entry.definition and not lacks_configuration, step))
    found = []
    for tries in by_span.values():
        scripted = [step for is_script, step in tries if is_script]
        if scripted:
            found += [step for step in scripted if not step.checked] or scripted[:1]
        else:
            found.append(min((step for _, step in tries), key=_doubt))
    return found


def _doubt(step: TrainingStep) -> int:
    """A run that had the callers in sight knows more than one that had not."""
    return 0 if step.blocker is None else 2 if step.blocker.kind is BlockerKind.NO_CALLER else 1


def _notes(steps: Sequence[TrainingStep]) -> Iterator[Finding]:
    """Blockers at one place are one, and so are those of one file that have the same reason."""
    at_place: dict[Span, tuple[Blocker, set[Span]]] = {}
    for step in steps:
        if step.blocker is not None:
            at_place.setdefault(step.blocker.span, (step.blocker, set()))[1].add(step.span)
    blocked: dict[tuple[Path, str], tuple[Blocker, set[Span]]] = {}
    for place in sorted(at_place):
        blocker, spans = at_place[place]
        blocked.setdefault((place.path, blocker.reason), (blocker, set()))[1].update(spans)
    for blocker, spans in blocked.values():
        related = (Step(span, "this training step is not checked in full") for span in sorted(spans))
        yield replace(_note(blocker), related=tuple(related)[:_MAX_STEPS_SHOWN])


def _on_forwards(hooks: Sequence[Hook]) -> Finding:
    note = _note(blockers.unentered(hooks[0].span, [hook.name for hook in hooks]))
    return replace(note, related=tuple(Step(hook.span, f"no run enters `{hook.name}`") for hook in hooks[1:]))


def _note(blocker: Blocker) -> Finding:
    return Finding("unchecked", Severity.INFO, f"{blocker.reason} {blocker.advice}", blocker.span, blocker=blocker)
