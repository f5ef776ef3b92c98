"""A long part of an installed package counts as unseen code, as it would if the package were missing."""

import pytest

from tests.stacks.support import Folder

SITE = "env/lib/python3.11/site-packages"
# A million calls. They are given a function, so no rule on calls with mere data cuts them short.
LONG = "".join(f"def part{n}(then): part{n + 1}(then), part{n + 1}(then)\n" for n in range(20)) + "def part20(_): pass"
TRAINING = """
import torch
net = torch.nn.Linear(3, 1)
optimizer = torch.optim.SGD(net.parameters())
def train():
    for _ in range(5):
        net(torch.randn(4, 3)).pow(2).mean().backward()
        optimizer.step()
        {extra}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))

    def make(program, **modules):
        installed = {f"{SITE}/kit/{name}.py": text for name, text in {"__init__": "", **modules}.items()}
        return Folder(tmp_path, {**installed, "env/pyvenv.cfg": "", "project/main.py": program})

    return make


def assert_is_checked_in_full(folder):
    report = folder.report("project")
    assert [each.rule for each in report.findings] == ["stale-gradients"]
    assert [step.checked for step in report.training_steps] == [True]


@pytest.mark.parametrize(
    "module",
    [
        f"{LONG}\npart0(part20)\ndef smooth(x): return x",
        f"{LONG}\ndef smooth(x): part0(part20)",
        f"{LONG}\ndef smooth(x): part0(part20)  # Works on torch's tensors too.",
        f"{LONG}\nclass smooth:\n def __init__(self, x): part0(part20)",
    ],
    ids=["import", "call", "call that mentions torch", "constructor"],
)
def test_a_long_part_of_an_unrelated_package_is_unseen_code(project, module):
    program = TRAINING.format(extra="smooth(len)") + "from kit.signal import smooth\ntrain()"
    assert_is_checked_in_full(project(program, signal=module))


def test_a_main_function_behind_a_long_parser_is_still_run(project):
    module = f"""{LONG}
class command:
    def __init__(self, callback): self.callback = callback
    def __call__(self):
        part0(part20)
        self.callback()
"""
    main = "from kit.cli import command\n@command\ndef main(): train()\nif __name__ == '__main__': main()"
    assert_is_checked_in_full(project(TRAINING.format(extra="") + main, cli=module))


def test_a_short_package_is_followed_into_a_long_callback(project):
    busy = "\n        ".join(["total = [sum([1, 2]) for _ in (1, 2, 3)]"] * 150)
    program = TRAINING.format(extra=busy) + "from kit.cli import run\nrun(train)"
    assert_is_checked_in_full(project(program, cli="def run(callback): callback()"))


def test_a_package_that_imports_torch_is_followed_however_long(project):
    module = "import torch\ndef cut(x):\n" + "    x = x + 1\n" * 1_500 + "    return x.detach()"
    program = "import torch\nfrom kit.cuts import cut\ncut(torch.ones(1, requires_grad=True)).backward()"
    assert project(program, cuts=module).problems("project") == ["main.py: error no-graph"]


def test_a_long_part_that_the_loss_passes_through_is_named(project):
    module = "def scale(x):\n" + "    x = x + 1\n" * 1_500 + "    return x"
    program = "import torch\nfrom kit.long import scale\nscale(torch.ones(1, requires_grad=True)).backward()"
    (note,) = project(program, long=module).report("project").findings
    assert note.rule == "unchecked"
    assert "this part of `kit` is too long to follow" in note.message
    assert "gradpath_stubs/kit.py" in note.message


def test_an_object_whose_constructor_was_given_up_is_not_taken_for_empty(project):
    module = f"""{LONG}
class Table:
    size = 0
    def __init__(self):
        part0(part20)
        self.size = 9
    def rows(self): return range(self.size)
"""
    program = TRAINING.format(extra="") + "from kit.table import Table\nfor _ in Table().rows(): train()"
    assert project(program, table=module).problems("project") == ["main.py: warning stale-gradients"]


def test_a_part_that_is_given_up_leaves_the_grad_mode_as_it_was(project):
    module = f"{LONG}\ndef report():\n    import torch\n    with torch.no_grad(): part0(part20)"
    program = TRAINING.format(extra="report()") + "from kit.reports import report\ntrain()"
    assert_is_checked_in_full(project(program, reports=module))


def test_a_part_that_is_given_up_may_set_the_entries_that_it_writes(project):
    module = f"{LONG}\ndef finish(info):\n    part0(part20)\n    info['value'] = info['value'].detach()"
    extra = "info = {'value': net(torch.ones(3))}; finish(info); info['value'].numpy()"
    program = TRAINING.format(extra=extra + "; optimizer.zero_grad()") + "from kit.logs import finish\ntrain()"
    assert project(program, logs=module).problems("project") == []
