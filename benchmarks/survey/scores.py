"""A run, held against the labels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.survey.listing import VERDICTS, Label, Repository
from benchmarks.survey.runs import Finding, Run, describe, start_of


@dataclass(frozen=True)
class Score:
    repository: Repository
    run: Run
    alarms: list[tuple[Finding, Label | None]]
    unreported: list[Label]

    @property
    def lost(self) -> int:
        return sum(label.verdict == "true" for label in self.unreported)

    @property
    def unread(self) -> int:
        return sum(label is None for _, label in self.alarms)

    @property
    def passes(self) -> bool:
        return not (self.lost or self.unread or self.run.failures)

    def lines(self) -> Iterator[str]:
        run = self.run
        steps = f"{run.steps_checked} of {run.steps} steps checked"
        yield f"{self.repository.name}: traced {run.traced} of {run.backwards}, {steps}, {run.cpu:.1f} s"
        for label in self.unreported:
            change = "LOST" if label.verdict == "true" else f"{label.verdict}, gone"
            yield f"  {change}: {label.place} {label.rule}: {label.why}"
        for finding, known in self.alarms:
            if known is None:
                yield f"  UNREAD: {describe(finding)}: {finding['message']}"
            elif known.verdict == "false":
                yield f"  false, remains: {describe(finding)}: {known.why}"
        for failure in run.failures:
            yield "  FAILED: " + failure.replace("\n", "\n    ")


def score(repository: Repository, run: Run) -> Score:
    """A label belongs to the findings of its rule on its line.

    If there is none, it follows one finding that has moved and still passes through that line. Only one, since many
    bugs can share a backward call and each must be read.
    """
    alarms = run.alarms()
    by_place = {(label.place, label.rule): label for label in repository.labels}
    labels = [by_place.get((start_of(each["location"]), each["rule"])) for each in alarms]
    for label in repository.labels:
        moved = [index for index, each in enumerate(alarms) if labels[index] is None and _passes_through(each, label)]
        if moved and label not in labels:
            labels[moved[0]] = label
    unreported = [label for label in repository.labels if label not in labels]
    return Score(repository, run, list(zip(alarms, labels, strict=True)), unreported)


def _passes_through(finding: Finding, label: Label) -> bool:
    place = label.place
    return finding["rule"] == label.rule and any(
        (span["path"], span.get("cell")) == (place.path, place.cell) and span["line"] <= place.line <= span["end_line"]
        for span in (finding["location"], *finding["related"])
    )


def totals(scores: Sequence[Score]) -> Iterator[str]:
    yield from _coverage(scores)
    yield ""
    yield from _precision(scores)
    yield ""
    labelled = Counter(label.verdict for each in scores for label in each.repository.labels)
    kept = labelled - Counter(label.verdict for each in scores for label in each.unreported)
    reported = ", ".join(f"{kept[verdict]} of {labelled[verdict]} {verdict}" for verdict in VERDICTS)
    lost, unread = sum(each.lost for each in scores), sum(each.unread for each in scores)
    yield f"Labelled findings still reported: {reported}. Lost: {lost}. Unread: {unread}."


def _coverage(scores: Sequence[Score]) -> Iterator[str]:
    yield _row("group", "checked", "traced", "share", "full steps", "failures", "CPU s")
    groups: dict[str, list[Run]] = defaultdict(list)
    for each in scores:
        groups[each.repository.group].append(each.run)
    for name, runs in [*sorted(groups.items()), ("all", [each.run for each in scores])]:
        traced, backwards = sum(run.traced for run in runs), sum(run.backwards for run in runs)
        failures, cpu = sum(len(run.failures) for run in runs), sum(run.cpu for run in runs)
        steps = f"{sum(run.steps_checked for run in runs)}/{sum(run.steps for run in runs)}"
        yield _row(name, len(runs), f"{traced}/{backwards}", _share(traced, backwards), steps, failures, f"{cpu:.1f}")


def _precision(scores: Sequence[Score]) -> Iterator[str]:
    yield _row("findings", *VERDICTS, "unread", "precision")
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for finding, label in (alarm for each in scores for alarm in each.alarms):
        for rule in ("", finding["rule"]):
            counts[finding["severity"], rule][label.verdict if label else "unread"] += 1
    for (severity, rule), count in sorted(counts.items()):
        read = [count[verdict] for verdict in VERDICTS]
        yield _row(f"  {rule}" if rule else f"{severity}s", *read, count["unread"], _share(count["true"], sum(read)))


def _share(part: int, whole: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{100 * part // whole}%" if whole else "-"


def _row(heading: str, *cells: object) -> str:
    return f"{heading:30}" + "".join(f"{cell:>11}" for cell in cells)
