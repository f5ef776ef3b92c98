"""Does any offered fix do harm? Each is applied alone, and the result is run in PyTorch."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import unified_diff
from functools import cached_property

from gradpath.fixes.differences import Difference
from gradpath.results import Applicability
from gradpath.syntax import apply_edits
from tests.differential.generator import Generated
from tests.differential.terms import TermWatcher
from tests.differential.trial import Trial, Verdict, run_steered
from tests.support.analyse import analyse, open_project
from tests.support.oracle import differing_weights
from tests.support.programs import on_disk

HARMS = ("fix-breaks-code", "safe-fix-raises", "safe-fix-changes-weights", "fix-leaves-crash", "fix-loses-term")
MAX_FINDINGS = 4
BROKEN_CODE = ("NameError", "UnboundLocalError", "AttributeError", "SyntaxError", "IndentationError")


class Version:
    """The program, or a fixed copy of it, steered through the same choices."""

    def __init__(self, program: Generated, files: dict[str, str]):
        self.files = files
        tests = {test for text in program.marked.values() for test in re.findall("<<(.*?)>>", text)}
        pattern = "|".join(rf"(?<![\w.]){re.escape(test)}(?![\w.])" for test in sorted(tests, key=len, reverse=True))
        marked = {name: re.sub(pattern, r"<<\g<0>>>", text) if tests else text for name, text in files.items()}
        self._steerable = Generated(marked).steerable

    @cached_property
    def run(self):
        return run_steered(self._steerable, 0, detailed=False)

    @cached_property
    def detailed_run(self):
        return run_steered(self._steerable, 0, detailed=True)

    @cached_property
    def training_terms(self) -> int | None:
        """How many terms train something, or None if the program cannot be made to finish."""
        watcher = TermWatcher()
        with watcher.watching():
            error = run_steered(self._steerable, 0).error
        return None if error else len(watcher.training)


def judge(trial: Trial) -> Iterator[Verdict]:
    original = Version(trial.program, trial.program.files)
    with on_disk(original.files) as root:
        project = open_project(root)
        findings = project.check(sorted(root.rglob("*.py"))).report.findings
        for finding in sorted(findings, key=lambda each: each.raises_at is None)[:MAX_FINDINGS]:
            fixes = project.fixes(finding)
            if finding.raises_at:
                yield Verdict("crash-with-fix" if fixes else "crash-without-fix")
            for fix in fixes:
                edited = {
                    path.name: apply_edits(text, [edit for edit in fix.edits if edit.span.path == path])
                    for path, text in fix.basis.items()
                }
                fixed = Version(trial.program, original.files | edited)
                figure, detail = _harm(original, fixed, finding, fix.applicability is Applicability.SAFE)
                story = f"{finding.rule}: {fix.title} ({fix.applicability.value})\n{detail}\n{_diff(original, fixed)}"
                yield Verdict(figure, story) if figure else Verdict(f"{fix.applicability.value}-fix-harmless")


def _harm(original, fixed, finding, is_safe):
    before, after = original.run, fixed.run
    if after.error.startswith(BROKEN_CODE) or (after.error and not after.rule and not before.error):
        return "fix-breaks-code", f"{after.raised_at} {after.error}"
    if is_safe and not before.error:
        if after.error:
            return "safe-fix-raises", f"{after.raised_at} {after.error}"
        if changed := differing_weights(original.detailed_run, fixed.detailed_run):
            return "safe-fix-changes-weights", ", ".join(sorted(changed))
    if finding.raises_at is None:
        return "", ""
    if _still_crashes(original, fixed, finding):
        return "fix-leaves-crash", f"{after.raised_at} {after.error}"
    if original.training_terms and fixed.training_terms is not None and fixed.training_terms < original.training_terms:
        return "fix-loses-term", f"{original.training_terms} terms trained, and now {fixed.training_terms}"
    return "", ""


def _still_crashes(original, fixed, finding):
    """The same line raises the same error, and not for another cause that gradpath reports."""
    before, after = original.run, fixed.run
    name = finding.raises_at.path.name
    if before.raised_at != (name, finding.raises_at.line) or not before.rule == after.rule == finding.rule:
        return False
    lines = Difference(finding.raises_at.path, original.files[name], fixed.files[name]).lines_after(
        before.raised_at.line
    )
    if after.raised_at.file != name or after.raised_at.line not in lines:
        return False
    analysed = analyse(fixed.files)
    return not any(after.raised_at in analysed.places(other.raises_at) for other in analysed.problems)


def _diff(original, fixed):
    pairs = ((text.splitlines(True), fixed.files[name].splitlines(True)) for name, text in original.files.items())
    return "".join(line for old, new in pairs for line in unified_diff(old, new, n=1))


def summary(figures: Counter) -> str:
    harmful = sum(figures[name] for name in HARMS)
    tried = harmful + figures["safe-fix-harmless"] + figures["unsafe-fix-harmless"]
    crashes = figures["crash-with-fix"] + figures["crash-without-fix"]
    return f"{harmful} of {tried} fixes do harm; {figures['crash-with-fix']} of {crashes} crashes have a fix"


def shortfalls(figures: Counter) -> list[str]:
    return [f"{figures[name]} {name}" for name in HARMS if figures[name]]
