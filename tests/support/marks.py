"""Expectations written as comments beside the lines they speak of. `tests/cases/README.md` lists them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gradpath.catalogue import CRASH_RULES, RULES
from gradpath.results import Finding, Severity
from tests.support.analyse import Analysed
from tests.support.programs import Place

KNOWN_FAULTS = ("misses", "false error", "false warning")
"""Marks that assert what gradpath gets wrong today. Each gives a reason."""
_RULES_OF_KIND = {
    "raises": CRASH_RULES,
    "then raises": CRASH_RULES,
    "warns": RULES,
    "cause": ("",),
    **dict.fromkeys(KNOWN_FAULTS, RULES),
}
_KIND = "|".join(_RULES_OF_KIND)
_ONE = rf"({_KIND})(?:: ([a-z-]+)( \(warning\))?)?(?:, because ([^;]+))?"
COMMENT = re.compile(rf"  # ({_ONE}(?:; {_ONE})*)$")
_ATTEMPT = re.compile(rf"#\s*({_KIND})\b")


@dataclass(frozen=True)
class Mark:
    place: Place
    kind: str
    rule: str
    severity: Severity
    reason: str

    @property
    def raises_first(self) -> bool:
        """Whether PyTorch stops here."""
        return self.kind == "raises" or (self.kind == "misses" and self.rule in CRASH_RULES)

    def __str__(self):
        return f"{self.kind} {self.rule} ({self.severity.value})" if self.rule else self.kind


def split_marks(files: Mapping[str, str]) -> tuple[dict[str, str], list[Mark]]:
    """The files without their marks, so that gradpath cannot read them, and the marks."""
    plain, marks = {}, []
    for name, text in files.items():
        lines = text.split("\n")
        for number, line in enumerate(lines, 1):
            if comment := COMMENT.search(line):
                lines[number - 1] = line[: comment.start()]
                marks += [_mark(Place(name, number), *parts) for parts in re.findall(_ONE, comment[1])]
            elif _ATTEMPT.search(line):
                raise ValueError(f"malformed mark: {line.strip()}")
        plain[name] = "\n".join(lines)
    return plain, marks


def _mark(place, kind, rule, warning, reason):
    if rule not in _RULES_OF_KIND[kind]:
        raise ValueError(f"{place}: `{kind}` does not take {rule!r}")
    if bool(reason) != (kind in KNOWN_FAULTS):
        raise ValueError(f"{place}: malformed mark: a known fault, and no other mark, ends in `, because REASON`")
    is_error = kind in ("raises", "then raises", "false error") and not warning
    return Mark(place, kind, rule, Severity.ERROR if is_error else Severity.WARNING, reason)


def _claims(mark: Mark, finding: Finding, analysed: Analysed) -> bool:
    if mark.rule != finding.rule:
        return False
    if mark.kind == "misses":
        return mark.place in analysed.touched(finding)
    places = (
        analysed.touched(finding) if mark.kind in ("warns", "false warning") else analysed.places(finding.raises_at)
    )
    return mark.severity is finding.severity and mark.place in places


def unmet(marks: list[Mark], analysed: Analysed) -> list[str]:
    """Every way in which gradpath's report differs from the marks."""
    faults = [f"gradpath failed on {failure.entry}:\n{failure.traceback}" for failure in analysed.report.failures]
    claimed = []
    for mark in marks:
        findings = [finding for finding in analysed.problems if _claims(mark, finding, analysed)]
        claimed += findings
        is_expected = mark.kind not in ("misses", "cause")
        if bool(findings) != is_expected and mark.kind in KNOWN_FAULTS:
            faults.append(f"relabel {mark.place}: the known fault `{mark.kind}: {mark.rule}` is gone ({mark.reason})")
        elif is_expected and not findings:
            faults.append(f"missing at {mark.place}: {mark}")
        if len(findings) > 1:
            faults.append(f"{len(findings)} findings for one bug at {mark.place}: {mark}")
    touched = set().union(*(analysed.touched(finding) for finding in claimed))
    causes = [mark.place for mark in marks if mark.kind == "cause"] if claimed else []
    faults += [f"no finding points at the cause, {cause}" for cause in causes if cause not in touched]
    return faults + [f"unexpected {analysed.describe(f)}" for f in analysed.problems if f not in claimed]
