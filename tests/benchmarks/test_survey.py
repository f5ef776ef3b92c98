"""The survey, on tiny git repositories."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from benchmarks.survey import listing, sources
from benchmarks.survey.__main__ import main
from benchmarks.survey.changes import changes
from benchmarks.survey.listing import Label, Place, Repository
from benchmarks.survey.runs import Finding, Run
from benchmarks.survey.scores import score

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks need POSIX")

CORRECT = """\
import torch

net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
loss = net(torch.ones(2)).pow(2).sum()
loss.backward()
optimizer.step()
"""
TWICE = CORRECT.replace("loss.backward()\n", "loss.backward()\nloss.backward()\n")
COMMIT = "0" * 40


def git(folder: Path, *arguments: str) -> str:
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", str(folder), *settings, *arguments], text=True).strip()


def commit(folder: Path, files: dict[str, str]) -> str:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Add files")
    return git(folder, "rev-parse", "HEAD")


@dataclass
class Bench:
    root: Path
    capture: pytest.CaptureFixture[str]
    rows: list[dict[str, object]] = field(default_factory=list)

    def add(self, name: str, files: dict[str, str], label: str = "", group: str = "classic") -> None:
        pinned = commit(self.root / "clones" / name.replace("/", "+"), files) if files else COMMIT
        labels = [{"path": "train.py", "line": 7, "rule": "freed-graph", "label": label, "why": "Read."}]
        self.rows.append({"repo": name, "commit": pinned, "group": group, "findings": labels if label else []})

    def run(self, *options: str) -> tuple[int, str]:
        (self.root / "list.json").write_text(json.dumps({"survey": self.rows}))
        places = [f"{self.root}/clones", f"--list={self.root}/list.json", f"--cache={self.root}/cache"]
        status = main([*places, *options])
        return status, self.capture.readouterr().out


@pytest.fixture
def bench(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> Bench:
    return Bench(tmp_path, capsys)


def finding(line: int, *, through: int = 1, cell: int | None = None, **fields: object) -> Finding:
    def span(line: int) -> dict[str, object]:
        return {"path": "a", "line": line, "end_line": line} | ({"cell": cell} if cell else {})

    plain = {"rule": "freed-graph", "severity": "error", "message": "Freed.", "fixes": []}
    return plain | {"location": span(line), "related": [span(through)]} | fields


def run_with(*findings: Finding, traced: int = 1, cpu: float = 1) -> Run:
    return Run(COMMIT, list(findings), traced, 1, [], [], cpu)


@pytest.mark.parametrize(
    ("program", "label", "status", "expected"),
    [
        (CORRECT, "", 0, "ann/dqn: traced 1 of 1"),
        (TWICE, "true", 0, "1 of 1 true"),
        (TWICE, "false", 0, "false, remains: train.py:"),
        (TWICE, "", 1, "UNREAD: train.py:"),
        (CORRECT, "true", 1, "LOST: train.py:7 freed-graph: Read."),
        (CORRECT, "false", 0, "false, gone: train.py:7"),
        (CORRECT, "harmless", 0, "harmless, gone: train.py:7"),
    ],
    ids=["clean", "kept", "false-remains", "unread", "lost", "false-gone", "harmless-gone"],
)
def test_findings_are_held_against_labels(bench: Bench, program: str, label: str, status: int, expected: str) -> None:
    bench.add("ann/dqn", {"train.py": program}, label)
    given, output = bench.run()
    assert (given, expected in output) == (status, True), output


def test_totals_are_by_group_severity_and_rule(bench: Bench) -> None:
    bench.add("ann/dqn", {"train.py": TWICE}, "true")
    bench.add("bob/gan", {"train.py": TWICE}, "false", group="non-rl")
    rows = {cells[0]: cells[1:] for line in bench.run("--jobs=2")[1].splitlines() if (cells := line.split())}
    assert [rows[group][0] for group in ("classic", "non-rl", "all")] == ["1", "1", "2"]
    assert rows["errors"] == rows["freed-graph"] == ["1", "1", "0", "0", "50%"]


@pytest.mark.parametrize("pattern", ["^bob/", "non-rl"])
def test_only_selects_a_repository_or_a_group(bench: Bench, pattern: str) -> None:
    bench.add("ann/dqn", {})
    bench.add("bob/gan", {"train.py": CORRECT}, group="non-rl")
    _, output = bench.run("--only", pattern)
    assert "bob/gan: traced" in output
    assert "ann/dqn" not in output


def test_without_clones_it_skips(bench: Bench) -> None:
    bench.add("ann/dqn", {}, "true")
    status, output = bench.run()
    assert (status, output.startswith("The survey is skipped")) == (0, True)
    assert main([]) == 0


def test_a_missing_clone_or_commit_is_named(bench: Bench) -> None:
    bench.add("ann/dqn", {}, "true")
    bench.add("bob/gan", {"train.py": CORRECT})
    bench.rows[1]["commit"] = COMMIT
    status, output = bench.run()
    assert status == 0
    assert "Skipped ann/dqn: there is no clone" in output
    assert "Skipped bob/gan: its clone lacks the commit" in output


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("import sys; sys.exit('No gradpath here.')", "FAILED: exit status 1: No gradpath here."),
        (
            "import sys; print([]); print('gradpath: internal failure while X', file=sys.stderr); sys.exit(2)",
            "FAILED: internal failure while X",
        ),
    ],
)
def test_a_failure_is_not_taken_for_a_clean_run(bench: Bench, script: str, expected: str) -> None:
    bench.add("ann/dqn", {"train.py": CORRECT})
    status, output = bench.run("--command", shlex.join([sys.executable, "-c", script]))
    assert (status, expected in output) == (1, True), output


def test_a_module_that_shadows_the_standard_library_is_not_imported(bench: Bench) -> None:
    bench.add("ann/dqn", {"train.py": CORRECT, "argparse.py": "raise SystemExit(9)\n"})
    assert bench.run()[0] == 0


def test_a_saved_run_is_compared_in_full(bench: Bench) -> None:
    bench.add("ann/dqn", {"train.py": TWICE}, "true")
    file = bench.root / "saved.json"
    bench.run(f"--save={file}")
    assert "differ from the saved run: 0 of 1" in bench.run(f"--against={file}")[1]
    saved = json.loads(file.read_text())
    saved["ann/dqn"]["findings"][0]["related"][0]["message"] = "Older words."
    file.write_text(json.dumps(saved))
    _, output = bench.run(f"--against={file}")
    assert "Older words." in output
    assert "differ from the saved run: 1 of 1" in output


def test_another_gradpath_is_timed_in_the_same_run(bench: Bench) -> None:
    bench.add("ann/dqn", {"train.py": CORRECT})
    _, output = bench.run(f"--beside={shlex.quote(sys.executable)} -c pass")
    assert "ann/dqn is slower, with +1 backward calls traced" in output
    assert "CPU beside the other: " in output


def test_changes_show_findings_wording_fixes_coverage_and_time() -> None:
    before = run_with(finding(1), finding(2), finding(3))
    reworded = finding(2, message="Gone.", fixes=[{"title": "Detach"}])
    after = run_with(finding(1), reworded, finding(4, severity="info"), traced=0, cpu=2)
    assert list(changes({"ann/dqn": before}, {"ann/dqn": after, "bob/gan": after})) == [
        "ann/dqn:",
        "  changed: a:2 error freed-graph",
        "    - message: Freed.",
        "    + message: Gone.",
        '    + fixes: {"title": "Detach"}',
        "  gone: a:3 error freed-graph: Freed.",
        "  new: a:4 info freed-graph: Freed.",
        "  traced: 1 of 1 -> 0 of 1",
        "bob/gan: the saved run does not have this commit",
        "Repositories that differ from the saved run: 1 of 1.",
        "Traced: 1 of 1 -> 0 of 1.",
        "CPU: 1.0 s -> 2.0 s, a ratio of 2.00.",
    ]


@pytest.mark.parametrize(
    ("findings", "lost", "unread"),
    [
        pytest.param([finding(9, through=5, cell=2)], 0, 0, id="moved"),
        pytest.param([finding(9, through=5, cell=2), finding(5, cell=2)], 0, 1, id="another-on-the-same-path"),
        pytest.param([finding(8, through=5, cell=2), finding(9, through=5, cell=2)], 0, 1, id="two-moved"),
        pytest.param([finding(5, cell=3)], 1, 1, id="another-cell"),
        pytest.param([finding(5, cell=2, rule="stale-weights")], 1, 1, id="another-rule"),
        pytest.param([finding(5, cell=2, severity="info")], 1, 0, id="only-a-note"),
    ],
)
def test_which_finding_a_label_belongs_to(findings: list[Finding], lost: int, unread: int) -> None:
    label = Label(Place("a", 5, cell=2), "freed-graph", "true", "Read.")
    result = score(Repository("ann/dqn", COMMIT, "notebooks", (label,)), run_with(*findings))
    assert (result.lost, result.unread) == (lost, unread)


@pytest.mark.parametrize("below", ["", "repo"])
@pytest.mark.parametrize("kind", ["--bare", "--no-checkout"])
def test_export_takes_the_pinned_code_from_each_layout(tmp_path: Path, below: str, kind: str) -> None:
    origin = tmp_path / "origin"
    origin.mkdir()
    (origin / "link.py").symlink_to("src/a b.py")
    pinned = commit(origin, {"src/a b.py": "old\n", "empty.py": "", "config.yaml": "lr: 1", "weights.pt": "0"})
    commit(origin, {"src/a b.py": "new\n"})
    git(tmp_path, "clone", "-q", kind, "origin", f"clones/ann+dqn/{below}")
    folder = sources.export(Repository("ann/dqn", pinned, "", ()), tmp_path / "clones", tmp_path / "cache")
    files = {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("[!.]*.*")}
    assert files == {"src/a b.py": "old\n", "empty.py": "", "config.yaml": "lr: 1"}


def test_export_leaves_out_a_file_that_the_clone_lacks(tmp_path: Path) -> None:
    clone = tmp_path / "ann+dqn"
    pinned = commit(clone, {"large.py": "large", "small.py": "small"})
    blob = git(clone, "rev-parse", "HEAD:large.py")
    (clone / ".git/objects" / blob[:2] / blob[2:]).unlink()
    folder = sources.export(Repository("ann/dqn", pinned, "", ()), tmp_path, tmp_path / "cache")
    assert [(path.name, path.read_text()) for path in folder.glob("*.py")] == [("small.py", "small")]


def test_the_cache_is_kept_until_a_file_or_the_commit_changes(tmp_path: Path) -> None:
    def exported(pinned: str) -> Path:
        return sources.export(Repository("ann/dqn", pinned, "", ()), tmp_path, tmp_path / "cache") / "a.py"

    first, second = (commit(tmp_path / "ann+dqn", {"a.py": text}) for text in ("first", "second"))
    written = exported(first).stat().st_mtime_ns
    assert exported(first).stat().st_mtime_ns == written
    exported(first).write_text("fixed by hand")
    assert exported(first).read_text() == "first"
    assert exported(second).read_text() == "second"


def test_a_folder_that_the_survey_did_not_write_is_left_alone(bench: Bench) -> None:
    bench.add("ann/dqn", {"train.py": CORRECT})
    assert "is in the way" in bench.run(f"--cache={bench.root}/clones")[1]
    assert (bench.root / "clones/ann+dqn/.git").is_dir()


@pytest.mark.parametrize(
    "option", ["--only=(", "--only=nobody", "--jobs=0", "--command=no-such-program", "--against=none", "--save=no/x"]
)
def test_a_wrong_option_is_refused_before_the_run(bench: Bench, option: str) -> None:
    bench.add("ann/dqn", {})
    with pytest.raises(SystemExit, match="2"):
        bench.run(option)


def test_a_misspelt_label_is_refused(bench: Bench) -> None:
    bench.add("ann/dqn", {}, "ture")
    with pytest.raises(SystemExit, match="2"):
        bench.run()
    assert "train.py:7 needs a reason and one of the labels" in bench.capture.readouterr().err


def test_the_pinned_list_names_each_repository_and_finding_once() -> None:
    repositories = listing.load()
    assert len({each.name.lower() for each in repositories}) == len(repositories) >= 100
    for each in repositories:
        assert "a" <= each.name[0].lower() <= "l"
        assert len({(label.place, label.rule) for label in each.labels}) == len(each.labels)
