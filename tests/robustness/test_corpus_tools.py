"""The corpus benchmark must notice what it is there to notice."""

from dataclasses import replace

from benchmarks import corpus, expectations
from gradpath.results import Report
from tests.cli.programs import BUGGY, CORRECT
from tests.support.programs import write


def surveyed(tmp_path):
    write(tmp_path / "release", {"buggy.py": BUGGY, "correct.py": CORRECT.replace("\n", "\r\n")})
    (tmp_path / "environment").mkdir()
    return corpus.survey(tmp_path / "release", tmp_path / "environment")


def test_differences_and_evidence(tmp_path):
    (found,) = surveyed(tmp_path).problems()
    proved = replace(found, evidence="It raises when run.", message="older words")

    def kinds(now, expected):
        return [line.partition(":")[0] for line in expectations.differences(now, expected)]

    assert kinds([found], [proved]) == []
    assert kinds([found], []) == ["new"]
    assert kinds([], [proved]) == ["lost"]
    assert kinds([found], [found]) == ["no evidence yet"]
    assert kinds([replace(found, severity="warning")], [proved]) == ["new", "lost"]

    file = tmp_path / "expected.json"
    expectations.save({"release": expectations.with_evidence([found], [replace(proved, column=1)])}, file)
    (kept,) = expectations.load(file)["release"]
    assert (kept, kept.message, kept.evidence) == (found, found.message, proved.evidence)


def test_a_fix_is_allowed_only_where_there_is_a_finding(tmp_path):
    checked = surveyed(tmp_path)
    assert corpus.faults_of_fixing(checked) == []
    assert corpus.faults_of_fixing(replace(checked, report=Report())) == [
        "--fix changed buggy.py, which has no finding"
    ]
    assert (checked.root / "buggy.py").read_text(encoding="utf-8") == BUGGY
