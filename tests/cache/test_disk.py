"""The cache of the command line: what it saves, and that it never changes an answer."""

import shutil
import zlib
from pathlib import Path

import pytest

from gradpath.api import Project
from gradpath.workspace import Workspace, store

AGENT = """\
import torch

def train(keeps):
    net = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    loss = net(torch.ones(2)).pow(2).sum()
    optimizer.zero_grad()
    loss.backward()
    if keeps:
        loss.backward()
    optimizer.step()
"""
MAIN = "from agent import train\nfrom options import TWICE\n\ntrain(TWICE)\n"
FROM_YAML = "import yaml\nTWICE = yaml.safe_load(open('run.yaml'))['twice']\n"
BY_VERSION = "import torch\nw = torch.ones(2, requires_grad=True)\noptimizer = torch.optim.SGD([w], lr=0.1)\n"
BY_VERSION += "loss = (w * w).sum()\nloss.backward(retain_graph=True)\noptimizer.step()\nloss.backward()\n"
TORCH = "env/lib/python3.11/site-packages/torch"
BUGGY = {"agent.py": AGENT, "main.py": MAIN, "options.py": "TWICE = True\n"}

# What the project has besides, and the files that are then written or, with None, removed.
CHANGES = {
    "an imported module": ({}, {"options.py": "TWICE = False\n"}),
    "a module that goes": ({"options.py": "TWICE = False"}, {"options.py": None}),
    "a package that hides a module": ({}, {"options/__init__.py": "TWICE = False\n"}),
    "a configuration": ({"options.py": FROM_YAML, "run.yaml": "twice: true"}, {"run.yaml": "twice: false"}),
    "a missing configuration": ({"options.py": FROM_YAML}, {"run.yaml": "twice: false"}),
    "a new stub": ({"options.py": "from lab import TWICE"}, {"gradpath_stubs/lab.py": "TWICE = False"}),
    "a submodule": ({"options.py": "from lab import b\nTWICE = b.B", "lab/__init__.py": ""}, {"lab/b.py": "B = False"}),
    "a setting": ({}, {"gradpath.toml": 'severity = { freed-graph = "info" }'}),
    "a setting on fixes": ({}, {"gradpath.toml": 'no-fixes = ["all"]'}),
    "an ignore comment": ({}, {"agent.py": AGENT.replace("backward()", "backward()  # gradpath: ignore[all]")}),
    "a new importer": ({"options.py": "TWICE = False"}, {"other.py": "import agent\nagent.train(True)\n"}),
    "the release of torch": (
        {"agent.py": BY_VERSION, "env/pyvenv.cfg": "", f"{TORCH}/__init__.py": "", f"{TORCH}-1.4.0.dist-info/A": ""},
        {f"{TORCH}-2.13.0.dist-info/A": ""},
    ),
}


@pytest.fixture
def check(gradpath, write):
    for name, text in BUGGY.items():
        write(name, text)
    return lambda *flags: gradpath("check", "--output-format=json", "--stats", *flags)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_any_input_is_noticed(check, write, change):
    start, then = CHANGES[change]
    for name, text in start.items():
        write(name, text)
    before = check("agent.py")
    for name, text in then.items():
        Path(name).unlink() if text is None else write(name, text)
    assert before != check("agent.py") == check("agent.py", "--no-cache")


def test_flags_count_and_need_no_run(check, ran):
    assert check("--output-format=concise").status == 1
    ran.clear()
    assert check("--ignore=freed-graph", "--output-format=concise").status == 0
    assert ran == []


def test_a_second_check_parses_nothing_and_has_the_fixes(check, monkeypatch):
    first = check()
    monkeypatch.setattr("gradpath.workspace.disk.Content.parse", None)
    assert first.json[0]["fixes"]
    assert check() == first


def test_an_edit_runs_only_the_entry_points_that_read_it(check, write, ran):
    write("apart.py", "import torch\nprint(torch.ones(2, requires_grad=True).sum().backward())\n")
    check()
    ran.clear()
    write("apart.py", Path("apart.py").read_text().replace("2", "3"))
    assert check().json[0]["fixes"]
    assert ran == ["apart.py"]


def test_a_comment_runs_nothing(check, write, ran):
    check("--output-format=concise")
    ran.clear()
    write("agent.py", f"# A note.\n\n{AGENT}")
    moved = check("--output-format=sarif")
    assert ran == []
    assert moved == check("--output-format=sarif", "--no-cache")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-3],
        lambda data: zlib.compress(b"[1, 2]"),
        lambda data: zlib.compress(zlib.decompress(data).replace(b'"error"', b"[7]").replace(b'"imports"', b'"write"')),
    ],
)
def test_damage_costs_only_time(check, cache_folder, ran, damage):
    first = check("--output-format=concise")
    for file in cache_folder.glob("*/*"):
        file.write_bytes(damage(file.read_bytes()))
    ran.clear()
    assert check("--output-format=concise") == first
    assert ran


def test_a_cache_that_cannot_be_written_costs_only_time(check, cache_folder):
    cache_folder.write_text("a file in the folder's place")
    assert check() == check("--no-cache")


def test_no_cache_and_the_api_leave_none(check, cache_folder, tmp_path):
    check("--no-cache")
    Project(Workspace([tmp_path])).report([tmp_path / "main.py"])
    assert not cache_folder.exists()
    check()
    assert cache_folder.exists()
    assert {path.name for path in tmp_path.iterdir()} == set(BUGGY)


def test_the_version_follows_the_source(tmp_path, monkeypatch):
    table = shutil.copytree(store._PACKAGE / "pages", tmp_path / "package") / "freed-graph.md"
    monkeypatch.setattr(store, "_PACKAGE", table.parent)
    before = store._version.__wrapped__()
    table.write_bytes(table.read_bytes().swapcase())
    assert store._version.__wrapped__() != before


def test_the_size_is_bounded_and_the_newest_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_SHARD_BYTES", 1 << 14)
    kept = store.Store(tmp_path)
    for number in range(600):
        kept.put(number, [number])
    assert max(len(list(shard.iterdir())) for shard in tmp_path.iterdir()) == 1
    assert kept.get(599) == [599]
