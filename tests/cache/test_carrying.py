"""Edits that cannot change a verdict run nothing, and leave what a fresh check would say."""

import ast
import os
import random
import re

import pytest

from gradpath.api import Project
from gradpath.results import HintKind
from gradpath.workspace import Workspace
from tests.robustness.inputs import programs

SEEDS = int(os.environ.get("GRADPATH_CARRYING_SEEDS", "20"))
COMMENTS = ("a note", "é (", "torch", "__main__", "yield", "x.backward()", "import agent", "gradpath: ignore[all]")
STATEMENTS = (
    "count = 1",
    "print(count)",
    "yield 1",
    "self.net = None",
    "a, b, c, d = env.step(0)",
    "a, b, c, d, e = env.step(0)",
    "for p in self.parameters(): p.copy_(0)",
    "loss.backward()",
)


def edited(text, rng):
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    bodies = [node.body for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    match rng.randrange(6):
        case 0:
            lines.insert(at, rng.choice(("", f"# {rng.choice(COMMENTS)}")))
        case 1:
            lines = [
                f"{line}  # {rng.choice(COMMENTS[:2])}" if line.endswith((":", ",", ")")) else line for line in lines
            ]
        case 2:
            lines[at] += f"  # {rng.choice(COMMENTS)}"
        case 3:
            lines = [re.sub(r" *# .*", "", line) for line in lines if line]
        case 4 if bodies:
            last = rng.choice(bodies[-2:] if rng.random() < 0.5 else bodies)[-1]
            lines.insert(last.lineno - 1, " " * last.col_offset + rng.choice(STATEMENTS))
        case _:
            lines += [f"def spare{len(lines)}(self, env=None):", f"    {rng.choice(STATEMENTS)}"]
    return "\n".join(lines)


def with_spare_methods(text):
    return re.sub(r"(?m)^(class .*:\n)(?=    )", r"\1    def spare(self):\n        return 0\n", text)


def opened(root, files):
    workspace = Workspace([root], environment=root)
    for name, text in files.items():
        workspace.set_text(root / name, text)
    return Project(workspace)


def checked(project, files):
    return project.check([project.workspace.roots[0] / name for name in files], explain=True, lazily=True)


def assert_same(kept, fresh, note=""):
    assert kept.report == fresh.report, note
    assert kept.findings_everywhere == fresh.findings_everywhere, note
    for finding in kept.report.findings:
        assert kept.callers(finding) == fresh.callers(finding), note
    for path in filter(kept.can_hint, kept.report.files):
        assert kept.hints(path, list(HintKind)) == fresh.hints(path, list(HintKind)), note


def parses(text):
    try:
        return bool(ast.parse(text))
    except SyntaxError:
        return False


def test_any_edit_leaves_what_a_fresh_check_says(tmp_path, ran):
    spared = 0
    for seed in range(SEEDS):
        rng = random.Random(seed)
        files = {name: with_spare_methods(text) for name, text in rng.choice(programs()).items()}
        project = opened(tmp_path, files)
        checked(project, files)
        for _ in range(3):
            name = rng.choice([name for name in files if name.endswith(".py")])
            files[name] = edited(files[name], rng) if parses(files[name]) else files[name]
            project.workspace.set_text(tmp_path / name, files[name])
            ran.clear()
            kept = checked(project, files)
            if not ran:
                spared += 1
                assert_same(kept, checked(opened(tmp_path, files), files), (seed, files[name]))
    assert spared > 1.5 * SEEDS


PROGRAM = """\
import torch

class Agent:
    def describe(self):
        return "an agent"

    def loss(self):
        return torch.ones(2, requires_grad=True).exp().sum()

def plot(values):
    return values

loss = Agent().loss()
loss.backward()
{last}
"""
TWICE = "loss.backward()"
GATED = """\
net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(9):
    net(torch.ones(2)).sum().backward()
    if step > 20:
        plot(optimizer)
"""
HIDDEN = "for _ in range(9):\n    try:\n        loss.backward()\n    except Exception:\n        pass"


@pytest.mark.parametrize(
    ("last", "old", "new", "runs"),
    [
        (TWICE, "import torch", "# A note.\n\nimport torch  # Another.", False),
        (TWICE, "return values", "values.sort()\n    print(values)", False),
        (TWICE, 'return "an agent"', 'name = "x"\n        return name', False),
        (TWICE, "def plot", "def other(size=2):\n    return size\n\ndef plot", False),
        (TWICE, ".exp()", "", True),
        (TWICE, "def plot", "def Agent():\n    return None\n\ndef plot", True),
        (TWICE, 'return "an agent"', "self.size = 2", True),
        ("globals()['oth' + 'er']()", "def plot", "def other():\n    return 1\n\ndef plot", True),
        (GATED, "return values", "values.step()", True),
        (HIDDEN, "import torch", "\nimport torch", True),
    ],
)
def test_which_edits_need_a_run(tmp_path, ran, last, old, new, runs):
    text = PROGRAM.format(last=last)
    project, files = opened(tmp_path, {"main.py": text}), {"main.py": text.replace(old, new)}
    checked(project, files)
    ran.clear()
    project.workspace.set_text(tmp_path / "main.py", files["main.py"])
    kept = checked(project, files)
    assert bool(ran) == runs
    assert_same(kept, checked(opened(tmp_path, files), files))


def test_hovers_and_fixes_are_for_the_new_text(tmp_path):
    main, text = tmp_path / "main.py", PROGRAM.format(last=TWICE)
    project, fresh = opened(tmp_path, {"main.py": text}), opened(tmp_path, {"main.py": f"# A note.\n{text}"})
    project.check([main], explain=True)
    project.workspace.set_text(main, fresh.workspace.text(main))
    lazy = project.check([main], explain=True, lazily=True)
    assert not lazy.is_explained
    assert lazy.can_hint(main)
    assert project.fixes(lazy.report.findings[0]) == fresh.fixes(lazy.report.findings[0]) != []
    assert project.check([main], explain=True).hover(main, 14) == fresh.check([main], explain=True).hover(main, 14)
