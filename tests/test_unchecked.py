"""Which training steps count as checked, and what the notes on the others say."""

import pytest

from gradpath.api import Project
from gradpath.domain.guards import OutOfBudget
from gradpath.results import BlockerKind, Severity
from gradpath.workspace import Workspace
from tests.support.analyse import analyse
from tests.support.programs import on_disk

NETWORK = "nn.Linear(4, 4)"
OPTIMIZER = "torch.optim.SGD(model.parameters(), lr=0.1)"
HEAD = """\
from torch import nn

class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x):
        y = self.layer(x).tanh()
        y += 1
        return y
"""


def loop(network=NETWORK, optimizer=OPTIMIZER, output="model(x)", before="", after="pass"):
    return f"""\
import absent
import torch
from torch import nn
{before}
model = {network}
optimizer = {optimizer}
for _ in range(100):
    x = torch.randn(2, 4)
    optimizer.zero_grad()
    {output}.pow(2).mean().backward()
    optimizer.step()
    {after}
"""


def notes(report):
    return [finding for finding in report.findings if finding.rule == "unchecked"]


@pytest.mark.parametrize(
    "program",
    [
        loop(),
        loop(output="model(torch.as_tensor(absent.Loader().batch()))"),
        loop(output="model(absent.augment(x))"),
        loop(after="absent.log(x)"),
        loop(before="class Base(nn.Module):\n    def forward(self, x):\n        raise NotImplementedError"),
    ],
)
def test_unseen_data_hides_no_part_of_a_step(program):
    report = analyse(program).report
    assert ([step.checked for step in report.training_steps], notes(report)) == ([True], [])


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (loop(optimizer="absent.Adam(model.parameters())"), "The optimizer comes from `absent.Adam("),
        (loop(network="absent.build()"), "`absent.build()`"),
        (loop(output="absent.rearrange(model(x))"), "The loss passes through `absent.rearrange("),
        (loop(before="trunk = absent.build()", output="model(trunk(x))"), "network comes from `absent.build()`"),
        (loop(after="absent.average(model)"), "The weights of `model` are given to `absent.average(model)`"),
    ],
)
def test_a_note_names_the_unseen_call(program, words):
    report = analyse(program).report
    (step,), (note,) = report.training_steps, notes(report)
    assert words in note.message
    assert (step.blocker.kind, step.blocker.subject) == (BlockerKind.MISSING_MODULE, "absent")
    assert (note.severity, note.blocker, note.related[0].span) == (Severity.INFO, step.blocker, step.span)


def test_one_blocker_is_one_note():
    report = analyse(loop(network="absent.build()", after="model(x).sum().backward()")).report
    (note,) = notes(report)
    assert [step.span for step in note.related] == [step.span for step in report.training_steps]
    assert len(note.related) == 2


def test_a_branch_that_is_never_taken_is_named():
    (note,) = notes(analyse("import torch\nTRAIN = False\nif TRAIN:\n    torch.ones(1).backward()\n").report)
    assert (note.blocker.kind, note.location.line) == (BlockerKind.UNREACHED, 3)
    assert "`if TRAIN`" in note.message


def test_a_forward_that_no_run_enters_matters_only_in_a_project_that_trains():
    assert notes(analyse({"head.py": HEAD}).report) == []
    (note,) = notes(analyse({"head.py": HEAD, "main.py": loop()}).report)
    assert (note.blocker.kind, note.blocker.subject) == (BlockerKind.UNENTERED, "Head.forward")


def test_a_loss_that_an_unseen_trainer_computes_is_an_unchecked_step():
    program = (
        "import torch, absent\nclass Mine(absent.Trainer):\n    def compute_loss(self, net):\n        return net()\n"
    )
    (step,) = analyse(program).report.training_steps
    assert step.blocker.kind is BlockerKind.UNENTERED


def test_the_severity_can_be_raised():
    program = {"main.py": loop(network="absent.build()"), "gradpath.toml": '[severity]\nunchecked = "error"\n'}
    assert [finding.rule for finding in analyse(program).errors] == ["unchecked"]


@pytest.mark.parametrize("explain", [False, True])
@pytest.mark.parametrize("folder", [".", "models"])
def test_a_file_has_the_same_findings_wherever_the_check_starts(folder, explain):
    program = {f"eval{index}.py": "from models.head import Head\nprint(Head())\n" for index in range(12)}
    program |= {"models/head.py": HEAD, "pyproject.toml": ""}
    program["train.py"] = loop(before="from models.head import Head", network="Head()")
    with on_disk(program) as root:
        whole = Project(Workspace([root])).check(sorted(root.rglob("*.py"))).report
        alone = Project(Workspace([root / folder])).check([root / "models/head.py"], explain=explain).report
    assert [finding.rule for finding in whole.findings] == ["saved-tensor-mutated"]
    assert alone.findings == whole.findings


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("absent.FLAG", "`absent.FLAG` is true"),
        ("not absent.FLAG", "`absent.FLAG` is false"),
        ("absent.MODE != 'safe'", "`absent.MODE != 'safe'` is true"),
        ("absent.LIMIT is None", "`absent.LIMIT is None` is true"),
    ],
)
def test_an_assumption_names_the_test_and_its_outcome(test, words):
    program = "import absent, torch\ny = torch.ones(2, requires_grad=True).exp()\n"
    program += f"if {test}:\n    y += 1\ny.sum().backward()\n"
    (problem,) = analyse(program).problems
    assert words in problem.message


def test_a_marimo_notebook_runs_in_the_order_of_its_dependencies():
    program = """\
import marimo
app = marimo.App()

@app.cell(hide_code=True)
def _(loss):
    loss.backward()
    loss.backward()
    return

@app.cell
def _():
    import torch
    loss = torch.nn.Linear(4, 1)(torch.ones(4)).exp().sum()
    return (loss,)

app.run()
"""
    assert [(finding.rule, finding.raises_at.line) for finding in analyse(program).errors] == [("freed-graph", 7)]


def test_running_out_of_budget_while_judging_a_step_is_a_limit_and_no_failure(monkeypatch):
    def give_up(*_):
        raise OutOfBudget

    monkeypatch.setattr("gradpath.analysis.steps.undecided_of", give_up)
    report = analyse(loop()).report
    assert ([step.blocker.kind for step in report.training_steps], report.failures) == ([BlockerKind.LIMIT], ())


def test_a_step_that_only_an_unseen_loop_repeats_is_unchecked():
    step = "def train(x):\n    model(x).sum().backward()\n    optimizer.step()\nabsent.Engine(train).run()\n"
    (step,) = analyse(loop().partition("for _")[0] + step).report.training_steps
    assert (step.blocker.kind, step.blocker.subject) == (BlockerKind.NO_CALLER, "train")


@pytest.mark.parametrize(
    ("call", "rules"),
    [
        ("if torch.rand(()) < 0.1: absent.save(model)", ["stale-gradients"]),
        ("absent.save(model)", []),
        ("if absent.FLAG: absent.save(model)", []),
    ],
)
def test_unseen_code_clears_nothing_on_the_passes_that_skip_it(call, rules):
    program = loop(after=call).replace("optimizer.zero_grad()", "pass")
    assert [finding.rule for finding in analyse(program).problems] == rules


def test_a_loop_that_an_unseen_object_ends_is_judged():
    program = loop(before="task = absent.Task()").replace("for _ in range(100)", "while not task.finished")
    assert not analyse(program).problems
    program = program.replace("optimizer.zero_grad()", "pass")
    assert [finding.rule for finding in analyse(program).problems] == ["stale-gradients"]


def test_nested_networks_of_one_class_are_no_recursion():
    wrapper = """\
class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x, context):
        return self.inner(x, context) if isinstance(self.inner, Wrapper) else self.inner(x)
"""
    network = "Wrapper(" * 4 + NETWORK + ")" * 4
    report = analyse(loop(network, output="model(x, absent.context())", before=wrapper)).report
    assert [step.checked for step in report.training_steps] == [True]


def test_a_step_on_a_path_that_must_raise_is_not_checked():
    program = (
        "import torch\nif torch.rand(()) < 0.5:\n    torch.ones(1, requires_grad=True).backward()\n    raise OSError\n"
    )
    (step,) = analyse(program).report.training_steps
    assert step.blocker.kind is BlockerKind.UNREACHED


def test_a_call_that_never_happens_leaves_the_step_of_the_others_checked():
    program = """\
import torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

def update():
    optimizer.zero_grad()
    model(torch.randn(4)).sum().backward()
    optimizer.step()

for step in range(100):
    update()
    if step % 2 == 0 and step % 4 == 1:
        update()
"""
    assert [step.checked for step in analyse(program).report.training_steps] == [True]


def test_one_groups_network_does_not_stand_for_anothers():
    program = """\
import absent
import torch

groups = absent.environment().groups
networks = {}
for group in groups.keys():
    networks[group] = torch.nn.Linear(2, 1) if absent.is_small(group) else torch.nn.Linear(2, 2)
for _ in range(10):
    for group in groups.keys():
        networks[group](torch.randn(2)).sum().backward()
"""
    (step,) = analyse(program).report.training_steps
    assert "looked up by a key that cannot be seen" in step.blocker.reason


AGENTS = """\
import copy, torch, unseen
class Agent:
    def __init__(self, width):
        self.net = torch.nn.Linear(width, 1)
        self.target = copy.deepcopy(self.net)
        self.optimizer = torch.optim.SGD(self.net.parameters())
count = unseen.count()
agents = [Agent({width}) for i in range(count)]
def learn(index):
    agent = agents[index]
    loss = sum(other.net(unseen.batch()).detach() for i, other in enumerate(agents) if i != index)
    {clear}
    (agent.net(unseen.batch()) - loss - agent.target(unseen.batch()).detach()).pow(2).mean().backward()
    agent.optimizer.step()
for step in range(9000):
    if step > 100:
        for index in range(count):
            learn(index)
        for agent in agents:
            agent.target.load_state_dict(agent.net.state_dict())
"""


@pytest.mark.parametrize("width", ["unseen.width", "unseen.width if i < 50 else unseen.other"])
@pytest.mark.parametrize(("clear", "rules"), [("agent.optimizer.zero_grad()", []), ("pass", ["stale-gradients"])])
def test_any_number_of_agents_that_are_taken_by_index_is_checked(width, clear, rules):
    report = analyse(AGENTS.format(width=width, clear=clear)).report
    assert [each.rule for each in report.findings] == rules
    assert [step.checked for step in report.training_steps] == [True]


def test_einops_leaves_data_as_data_and_names_what_hid_a_tensor():
    before = "import einops, numpy\nrows = torch.as_tensor(einops.rearrange(numpy.load('rows.npy'), 'a b -> b a'))"
    assert notes(analyse(loop(before=before, output="model(rows)")).report) == []
    hidden = loop(before="import einops", output="einops.rearrange(absent.mix(model(x)), 'a b -> b a')")
    (note,) = notes(analyse(hidden).report)
    assert (note.blocker.kind, note.blocker.subject) == (BlockerKind.MISSING_MODULE, "absent")


def test_an_optional_parameter_takes_the_library_class_of_its_annotation():
    program = """\
import torch
from accelerate import Accelerator

def train(accelerator: Accelerator | None = None):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    if accelerator is not None:
        model, optimizer = accelerator.prepare(model, optimizer)
        for _ in range(100):
            optimizer.zero_grad()
            accelerator.backward(model(torch.randn(4)).sum())
            optimizer.step()
"""
    assert [step.checked for step in analyse(program).report.training_steps] == [True]


def test_a_call_that_leaves_out_an_argument_is_not_followed():
    before = "def error(output, target):\n    return output.detach()"
    report = analyse(loop(before=before, output="error(model(x))")).report
    assert [each.rule for each in report.findings] == ["unchecked"]
    assert "`error` is not given `target`, which is a `TypeError`" in report.findings[0].message


def test_training_that_outgrows_the_share_of_one_loop_is_checked_in_full():
    heavy = "def heavy(x):\n" + "    x = x + 1 - 1 + 1 - 1\n" * 80 + "    return x\n"
    heavier = "def heavier(x):\n" + "    x = heavy(x)\n" * 70 + "    return x\n"
    report = analyse(loop(before=heavy + heavier, output="model(heavier(x))", after="is_due = _ > 50")).report
    assert not report.findings and [step.blocker for step in report.training_steps] == [None]


def test_a_broken_statement_that_names_the_network_is_the_place_of_the_note():
    before = "def save(network):\n    torch.save({1: network.state_dict() 2: 0}, 'file')"
    (note,) = notes(analyse(loop(before=before, after="save(model)")).report)
    assert note.location.line == 5 and note.message.startswith("A statement that is not valid Python")


@pytest.mark.parametrize("imports", ["import pytest", "from unittest import mock", "import os"])
def test_a_backward_with_no_caller_is_unchecked_whatever_its_file_imports(imports):
    code = f"{imports}\nimport torch\ndef probe():\n    torch.nn.PReLU()(torch.ones(4)).sum().backward()\n"
    assert [step.checked for step in analyse(code).report.training_steps] == [False]


@pytest.mark.parametrize(
    ("before", "taken", "given"),
    [
        ("import heapq\nkept = [(0, torch.zeros(4))]", "heapq.heappop(kept)[1]", "heapq.heappush(kept, (1, {}))"),
        ("kept = absent.Buffer()", "kept.sample()", "kept.add({})"),
        ("import numpy\nkept = numpy.empty(9, dtype=object)", "kept[absent.index]", "kept[absent.other] = {}"),
    ],
)
def test_unseen_code_may_give_back_a_graph_that_it_keeps(before, taken, given):
    def is_checked(value):
        program = loop(before=before, output=f"model({taken})", after=given.format(value))
        return all(step.checked for step in analyse(program).report.training_steps)

    assert (is_checked("model(x)"), is_checked("model(x).detach()")) == (False, True)


def test_a_step_that_no_run_is_proved_to_repeat():
    program = loop().replace("for _ in range(100):", "for step in range(900):\n    if not max(0, step - 99): continue")
    (note,) = notes(analyse(program).report)
    assert (note.blocker.kind, "neither found nor ruled out" in note.message) == (BlockerKind.UNDECIDED, True)


def test_what_an_unseen_network_gives_need_not_be_a_tensor():
    (note,) = notes(analyse(loop(network="absent.build()", output="model(x).logits")).report)
    assert "`absent` was not found" in note.message


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (loop("nn.GRU(4, 4)", output="(model(x)[0] + x.mul_(2))"), "only with some shapes or options"),
        (
            loop(before="kept = [torch.zeros(4)] * 20", output="model(kept.pop(0))", after="kept += [model(model(x))]"),
            "an element of a list that was not located",
        ),
        (
            loop(before="stream = (model(torch.ones(4)) for _ in range(100))", output="next(stream)"),
            "in a generator that is read piecemeal",
        ),
    ],
)
def test_a_fault_that_is_only_suspected(program, words):
    (note,) = notes(analyse(program).report)
    assert (note.blocker.kind, words in note.message) == (BlockerKind.UNDECIDED, True)
