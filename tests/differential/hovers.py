"""Is every definite statement of a hover true? The text is read as a user would read it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from tests.differential.trial import Trial, Verdict, run_steered
from tests.support.analyse import open_project
from tests.support.oracle import differing_weights
from tests.support.programs import on_disk

WRONG = ("reach-wrong", "reach-unanswered", "detach-wrong")
MAX_DETACHED = 3
INPUT = "input"
_PLACE = re.compile(r" \(\w+\.py:\d+\)")
_CLAIM = re.compile(r"- (?:Reaches|For `.*?` it reaches) (.*)\.")
_NAME = re.compile(r"(part of )?`(.*?)`")
_KEPT = re.compile(r"net\d|lagged|gain")
_ASSIGNMENT = re.compile(r"( *\w+ = )(.*)")


def weight_path(name: str) -> str:
    """`self.net0[2]` and `agent.net0.2` as `net0.2`. Leaves made for one batch count as one."""
    path = re.sub(r"\[(\d+)\]", r".\1", re.sub(r"^(self|agent)\.|#\d+$", "", name))
    return path if _KEPT.match(path) else INPUT


def _under(name: str, paths) -> set[str]:
    return {path for path in paths if f"{path}.".startswith(f"{name}.")}


@dataclass(frozen=True)
class Claim:
    """One sentence on what a backward reaches. Each name comes with whether it means only a part."""

    always: tuple[tuple[str, bool], ...]
    sometimes: tuple[tuple[str, bool], ...]
    is_open: bool
    """It admits that there may be more."""

    @classmethod
    def read(cls, sentence: str, is_open: bool) -> "Claim":
        sure, _, unsure = sentence.partition(" and, on some paths, ")
        if sentence.endswith("on some paths") or "can be seen" in sure:
            sure, unsure = "", sentence
        names = [
            tuple((weight_path(name), bool(part)) for part, name in _NAME.findall(text)) for text in (sure, unsure)
        ]
        return cls(*names, is_open or bool(re.search(r"\d+ more", sentence)))

    def holds(self, reached: set[str], everything: set[str]) -> bool:
        for name, partly in self.always:
            found = _under(name, reached)
            if not found or (not partly and found != _under(name, everything)):
                return False
        named = set().union(*(_under(name, reached) for name, _ in (*self.always, *self.sometimes)))
        return self.is_open or named == reached


def claims(text: str) -> list[Claim]:
    text = _PLACE.sub("", text)
    is_open = "Cannot see whether it reaches more" in text or "Other callers may differ" in text
    return [Claim.read(sentence, is_open) for sentence in _CLAIM.findall(text)]


def judge(trial: Trial) -> Iterator[Verdict]:
    with on_disk(trial.program.files) as root:
        result = open_project(root).check(sorted(root.rglob("*.py")), explain=True)

        def hover(file, line):
            answer = result.hover(root / file, line)
            return answer.text if answer else ""

        yield from _judge_reach(trial, hover)
        if not trial.run.error:
            yield from _judge_detaching(trial, hover)


def _judge_reach(trial, hover):
    """One verdict for each line, over all the backwards that PyTorch finished there."""
    run = trial.detailed_run
    everything = set(map(weight_path, run.weights))
    for place in dict.fromkeys(backward.place for backward in run.backwards):
        text = hover(*place)
        stated = claims(text)
        outcomes = [set(map(weight_path, each.reached)) for each in run.backwards if each.place == place]
        wrong = [reached for reached in outcomes if not any(claim.holds(reached, everything) for claim in stated)]
        if wrong:
            story = f"{place} reaches {sorted(wrong[0])}, and the hover says\n{text}"
            yield Verdict("reach-wrong" if stated else "reach-unanswered", story)
        else:
            yield Verdict(
                "reach-hedged" if any(claim.sometimes or claim.is_open for claim in stated) else "reach-exact"
            )


def _judge_detaching(trial, hover):
    """Where the hover says that detaching an assigned value loses nothing, do so and run the program again."""
    files, before = trial.program.steerable, trial.detailed_run
    harmless = [
        (file, number, match)
        for file, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if (match := _ASSIGNMENT.fullmatch(line))
        and re.match(rf"`{re.escape(match[1].split()[0])}`: (`[^`]*` )?tensor", said := hover(file, number))
        and "Detaching it here loses nothing" in said
        and "may differ" not in said
    ]
    for file, number, match in harmless[:MAX_DETACHED]:
        lines = files[file].split("\n")
        lines[number - 1] = f"{match[1]}({match[2]}).detach()"
        after = run_steered({**files, file: "\n".join(lines)}, 0, detailed=True)
        changed = {name for name in differing_weights(before, after) if weight_path(name) != INPUT}
        if after.error or changed or _reached(before) != _reached(after):
            effect = after.error or f"changes {sorted(changed) or 'what a backward reaches'}"
            yield Verdict("detach-wrong", f"detaching at {file}:{number}: {effect}\n{hover(file, number)}")
        else:
            yield Verdict("detach-harmless")


def _reached(run):
    return [set(map(weight_path, backward.reached)) for backward in run.backwards]


def summary(figures: Counter) -> str:
    lines = sum(count for name, count in figures.items() if name.startswith("reach-"))
    cuts = figures["detach-harmless"] + figures["detach-wrong"]
    return (
        f"{lines} backward lines: {figures['reach-exact']} stated exactly, {figures['reach-hedged']} hedged, "
        f"{figures['reach-wrong']} wrong; {figures['detach-wrong']} of {cuts} harmless detaches were not"
    )


def shortfalls(figures: Counter) -> list[str]:
    faults = [f"{figures[name]} {name}" for name in WRONG if figures[name]]
    # Hedging everything would make no statement wrong.
    return faults + (["most backwards are hedged"] if figures["reach-exact"] <= figures["reach-hedged"] else [])
