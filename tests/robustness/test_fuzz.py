"""A short run of the fuzzer, and checks that it would notice a fault."""

import os
import sys
import time

from gradpath.api import Project
from gradpath.workspace import Workspace
from tests.robustness import seeds, serving
from tests.robustness.fuzz import Tally
from tests.robustness.inputs import fuzzed, programs
from tests.robustness.serving import through_server
from tests.robustness.watched import Fault, Watched, faults_in
from tests.support.cases import CASES
from tests.support.programs import write

PATIENCE = 120


def test_damaged_programs_crash_nothing():
    with Watched(PATIENCE) as watched:
        faults = {seed: watched.check(fuzzed(seed), features=seed % 4 == 0) for seed in range(200)}
    assert {seed: found for seed, found in faults.items() if found} == {}


async def test_the_server_answers_for_damaged_programs():
    assert [faults async for faults in through_server(map(fuzzed, range(200, 220)))] == [[]] * 20


def test_inputs_repeat_and_are_damaged():
    inputs = [fuzzed(seed) for seed in range(50)]
    assert inputs == [fuzzed(seed) for seed in range(50)]
    intact = [*programs(), *seeds.CONFIGURED, *seeds.STUBBED, *(case.files for case in CASES)]
    assert sum(files not in intact for files in inputs) > 40


def test_the_intact_projects_use_their_configuration_and_stubs(tmp_path):
    for number, files in enumerate([*seeds.CONFIGURED, *seeds.STUBBED]):
        write(root := tmp_path / str(number), files)
        result = Project(Workspace([root], environment=root)).check([root / "main.py"])
        assert result.files_read >= {root / name for name in files.keys() - {"gradpath.toml"}}
        assert [step.checked for step in result.report.training_steps] == [True]


def misbehave(files, root):
    if "hang.py" in files:
        time.sleep(3600)
    if "die.py" in files:
        os._exit(1)
    return faults_in(files, root)


def test_a_hang_and_a_death_are_noticed_and_survived():
    with Watched(1, misbehave) as watched:
        (hang,) = watched.check({"hang.py": ""})
    with Watched(PATIENCE, misbehave) as watched:
        (death,) = watched.check({"die.py": ""})
        assert watched.check({"main.py": "x = 1"}) == []
    assert (hang.kind, death.kind) == ("hang", "crash")


async def test_a_failure_that_the_server_survives_is_noticed(monkeypatch):
    monkeypatch.setattr(serving, "SERVER", [sys.executable, "-m", "tests.lsp.faulty_server"])
    (fault,), after = [faults async for faults in through_server([{"main.py": "# fail"}, {"main.py": "x = 1"}])]
    assert "planted" in fault.traceback
    assert after == []


def test_the_smallest_input_of_each_cause_is_kept(tmp_path):
    def fault(line):
        return Fault(
            "crash", f'File "/a/gradpath/api.py", line 1, in check\nFile "/a/gradpath/b.py", line {line}, in c'
        )

    tally = Tally(tmp_path)
    for seed, (text, line) in enumerate([("long", 5), ("s", 5), ("longer", 5), ("other", 6)]):
        tally.add(seed, {"main.py": text}, [fault(line)])
    assert tally.counts == {"crash at b.py:5 in c": 3, "crash at b.py:6 in c": 1}
    assert sorted(path.read_text() for path in tmp_path.glob("*/main.py")) == ["other", "s"]
