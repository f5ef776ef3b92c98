"""Does gradpath predict the crash on the right line, and only crashes that can happen?"""

from collections import Counter
from collections.abc import Iterator

from tests.differential.trial import Trial, Verdict


def judge(trial: Trial) -> Iterator[Verdict]:
    run, analysed = trial.run, trial.analysed
    for failure in analysed.report.failures:
        yield Verdict("gradpath-failed", failure.traceback)
    said = "".join(f"\n{analysed.describe(finding)}" for finding in analysed.problems if finding.raises_at)
    if run.error:
        yield _judge_crash(trial, f"{run.raised_at} raises {run.rule}: {run.error}{said}")
    elif not analysed.errors:
        yield Verdict("quiet")
    elif any(_findings_at(trial, other) for other in trial.other_runs()):
        yield Verdict("raises-by-another-choice")
    else:
        yield Verdict("false-error", f"no run raises where gradpath says{said}")


def _findings_at(trial, run):
    analysed = trial.analysed
    return [finding for finding in analysed.problems if run.raised_at in analysed.places(finding.raises_at)]


def _judge_crash(trial, story):
    findings = _findings_at(trial, trial.run)
    errors = [finding for finding in findings if finding in trial.analysed.errors]
    if any(error.rule == trial.run.rule for error in errors):
        return Verdict("predicted")
    if not errors and trial.program.has_unseen_calls:
        return Verdict("not-predicted-with-unseen-calls")
    return Verdict("predicted-under-another-rule" if errors else "only-warned" if findings else "missed", story)


def predicted_share(figures: Counter) -> float:
    predicted = figures["predicted"] + figures["predicted-under-another-rule"]
    return predicted / max(1, predicted + figures["only-warned"] + figures["missed"])


def summary(figures: Counter) -> str:
    share = predicted_share(figures)
    return f"{share:.2%} of crashes predicted on the right line, {figures['false-error']} false errors"


def shortfalls(figures: Counter) -> list[str]:
    faults = [f"{figures[name]} {name}" for name in ("false-error", "gradpath-failed") if figures[name]]
    return faults + (["under 98% of crashes predicted"] if predicted_share(figures) < 0.98 else [])
