"""The hovers on calls and objects, and where a hover appears."""

import json
import pickle

import pytest

from gradpath.results import Span
from tests.explain.programs import ACTOR_CRITIC, PRELUDE, STALE_ROLLOUT, TEAM, TWO_HEADS, WORKER_FRAGMENT
from tests.support.analyse import open_project

HELPER = f"""{PRELUDE}
def descend(loss):
    loss.backward()

one, two = first(data).sum(), second(data).sum()
descend(one)
descend(two)
"""


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        (
            "actor_loss.^backward",
            [
                "`actor_loss.backward()`: backward, traced",
                "Reaches `actor` and `critic`.",
                "`actor_opt` trains `actor` with it.",
                "No step uses the gradient that goes to `critic`.",
            ],
        ),
        (
            "critic_opt.^step",
            ["`critic_opt.step()`: optimizer step", "Updates `critic`.", "Its gradients come from `critic_loss`."],
        ),
        ("actor_opt.^zero_grad", ["`actor_opt.zero_grad()`: clears gradients", "Clears the gradients of `actor`."]),
        (
            "estimate = ^critic",
            [
                "`critic`: network",
                "`critic_opt` trains it on `critic_loss`.",
                "It gets gradient from `actor_loss`, but no step uses that.",
            ],
        ),
        (
            "lagged = ",
            [
                "`lagged`: network",
                "No backward reaches it.",
                "It takes weights from `critic` at `lagged.load_state_dict(critic.state_dict())`.",
            ],
        ),
        ("actor_opt = ", ["`actor_opt`: optimizer", "Holds `actor`.", "Steps at `actor_opt.step()` on `actor_loss`."]),
        ("moves = ", ["`moves`: buffer", "Gets `actor(seen).detach()` with no graph."]),
    ],
)
def test_each_kind_of_thing_answers_its_own_question(explained, position, expected):
    assert explained(ACTOR_CRITIC).says(position) == expected


def test_a_buffer_says_which_graphs_it_keeps(explained):
    assert explained(STALE_ROLLOUT).says("kept = ")[1:] == [
        "Gets `policy(torch.randn(2))` with the graph of `policy`.",
        "The gradient of `loss` can flow back through what it holds.",
    ]


def test_a_step_names_the_weights_that_have_no_gradient(explained):
    program = explained(f"{PRELUDE}first(data).sum().backward()\noptimizer.step()\n")
    assert program.says("optimizer.^step")[-1] == "Leaves `second` unchanged, for lack of a gradient."


def test_a_step_does_not_deny_a_gradient_that_unseen_code_may_give(explained):
    program = explained(
        f"{PRELUDE}import lost\nlost.fit(second(data))\nfirst(data).sum().backward()\noptimizer.step()\n"
    )
    assert program.says("optimizer.^step")[-1] == "Cannot see whether there is a gradient for `second` here."


@pytest.mark.parametrize(
    ("between", "is_open"),
    [("lost.prepare(second)", True), ("", False), ("lost.prepare(second); second.requires_grad_(False)", False)],
)
def test_a_backward_does_not_deny_weights_that_unseen_code_may_have_thawed(explained, between, is_open):
    update = "loss = second(first(data)).sum()\nloss.backward()\n"
    program = explained(f"{PRELUDE}import lost\nsecond.requires_grad_(False)\n{between}\n{update}")
    hedge = "Cannot see whether it reaches more: unseen code may have unfrozen `second`."
    assert (hedge in program.says("loss.^backward")) is is_open


def test_nor_those_that_were_frozen_after_the_forward_pass(explained):
    freezing = "second.requires_grad_(False)\nlost.prepare(second)\n"
    program = explained(f"{PRELUDE}import lost\nloss = second(data).sum()\n{freezing}loss.backward()\n")
    assert program.says("loss.^backward")[1:3] == [
        "Reaches no parameter in sight.",
        "Cannot see whether it reaches more: unseen code may have unfrozen `second`.",
    ]


def test_a_shared_backward_answers_for_each_loss(explained):
    assert explained(HELPER).says("loss.^backward")[1:3] == [
        "For `one` it reaches `first`.",
        "For `two` it reaches `second`.",
    ]


def test_the_agents_of_a_team_count_as_one(explained):
    assert explained(TEAM).says("loss.^backward")[1:] == [
        "Reaches `self.actor`.",
        "`self.optimizer` trains `self.actor` with it.",
    ]


@pytest.mark.parametrize(
    "program",
    [WORKER_FRAGMENT, f"{PRELUDE}import lost\nlost.loss().backward()\n", f"{PRELUDE}if False:\n    data.backward()\n"],
)
def test_a_backward_that_was_not_traced_gives_the_reason_of_the_statistics(explained, program):
    checked = explained(program)
    (call,) = checked.result.report.backward_calls
    assert not call.traced
    assert checked.says(".^backward")[0].endswith(f": backward, not traced: {call.detail}")


@pytest.mark.parametrize(
    "position",
    [
        "import ^torch",
        "^limit = ",
        "range(^limit",
        "^print",
        "^torch.randn",
        "lr=^0.1",
        "seen,^ actor",
        "# the ^(fresh",
    ],
)
def test_unrelated_code_has_no_hover(explained, position):
    assert explained(ACTOR_CRITIC).hover(position) is None


def test_self_has_no_hover(explained):
    assert explained(TWO_HEADS).hover("return ^self") is None


def test_a_position_outside_the_analysis_has_no_hover(explained):
    program = explained(ACTOR_CRITIC)
    places = [(program.path, 0, 1), (program.path, 999, None), (program.path, 7, 999), (program.path.parent, 1, 1)]
    assert [program.result.hover(*place) for place in places] == [None] * len(places)


@pytest.mark.parametrize(
    ("line", "title"),
    [("estimate = ", "`estimate`"), ("critic_loss.backward", "`critic_loss.backward()`"), ("moves.append", "`moves`")],
)
def test_without_a_column_the_main_thing_on_the_line_answers(explained, line, title):
    program = explained(ACTOR_CRITIC)
    assert program.result.hover(program.path, program.position(line)[0]).text.startswith(f"{title}:")


def test_columns_count_code_points(explained):
    program = explained(f"{PRELUDE}label = '\U0001f40d\u00e9'; out = first(data)\n")
    line, column = program.position("out = ")
    assert program.hover("out = ").span == Span(program.path, line, column, line, column + 3)


def test_places_are_links_in_markdown_and_plain_in_text(explained):
    files = {"main.py": "from parts.nets import net, torch\nout = net(torch.ones(2))\n"}
    files["parts/nets.py"] = "import torch\n\nnet = torch.nn.Linear(2, 2)\n"
    program = explained(files)
    answer = program.hover("out = ")
    assert f"[`net`]({(program.path.parent / 'parts/nets.py').as_uri()}#L3)" in answer.markdown
    assert "`net` (parts/nets.py:3)" in answer.text


def test_a_place_in_a_notebook_names_its_cell(explained):
    sources = ["import torch", "\nnet = torch.nn.Linear(2, 2)", "out = net(torch.ones(2))"]
    cells = [{"cell_type": "code", "source": source, "metadata": {}} for source in sources]
    program = explained(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}), "book.ipynb")
    answers = [answer for line in range(1, 12) if (answer := program.result.hover(program.path, line))]
    assert "`net` (book.ipynb:cell_2:2)" in answers[-1].text
    assert f"({program.path.as_uri()}#cell_2)" in answers[-1].markdown


def test_scripts_that_disagree_are_not_spoken_for(explained):
    script = (
        "import torch\nfrom shared import descend\n{0} = torch.nn.Linear(2, 2)\ndescend({0}(torch.ones(2)).sum())\n"
    )
    files = {"shared.py": "import torch\ndef descend(loss):\n    loss.backward()\n"}
    files |= {"one.py": script.format("left"), "two.py": script.format("right")}
    assert explained(files, "shared.py").says("loss.^backward")[-1].endswith("Other callers may differ.")


def test_explaining_leaves_the_run_and_the_workspace_alone(explained):
    branching = TWO_HEADS.replace("        worths.append", "        if torch.rand(1) < 0.5:\n            worths.append")
    program = explained(branching)
    analysis = program.result._analysis
    (run,) = analysis.runs
    analysis.workspace = None

    def state():
        logic = run.recording.logic
        return logic.work, pickle.dumps(logic._nodes), len(run.recording.nodes)

    before = state()
    answers = [program.result.hover(program.path, line) for line in range(1, branching.count("\n"))]
    assert any(answers)
    assert program.hints()
    assert program.map.edges
    assert state() == before


def test_a_check_without_explain_has_no_answers(tmp_path):
    path = tmp_path / "main.py"
    path.write_text(ACTOR_CRITIC)
    result = open_project(tmp_path).check([path])
    assert (result.hover(path, 7), result.hints(path), result.gradient_map(path).nodes) == (None, [], ())
