"""The hover on a tensor."""

import pytest

from tests.explain.programs import ACTOR_CRITIC, AGENT_FRAGMENT, PRELUDE, TWO_HEADS, WORKER_FRAGMENT
from tests.support import oracle


def test_an_attached_tensor_is_explained_both_ways(explained):
    assert explained(ACTOR_CRITIC).says("move = actor") == [
        "`move`: `float32 [5, 1]` tensor",
        "Attached to `actor`.",
        "Carries the gradient of `actor_loss`.",
        "`actor_opt` trains `actor` through it.",
        "Detaching it here would cut `actor_loss` off from `actor`.",
    ]


def test_a_tensor_with_no_graph_names_its_cut(explained):
    assert explained(ACTOR_CRITIC).says("goal = ")[1:3] == [
        "No graph: cut from `actor` and `lagged` by `torch.no_grad()`.",
        "It can enter `critic_loss`, but only as data.",
    ]


def test_detaching_is_judged_for_the_use_under_the_cursor(explained):
    program = explained(ACTOR_CRITIC)
    assert "Detaching it here loses nothing: no gradient flows through this use." in program.says("print(^move")
    assert "Detaching it here would cut `actor_loss` off from `actor`." in program.says("[seen, ^move]")


def test_a_term_of_a_loss_and_a_part_of_a_network_are_named(explained):
    assert explained(TWO_HEADS).says("error = ")[1:5] == [
        "Attached to `heads.judge`.",
        "Carries the gradient of `fit_loss` in `total`.",
        "`optimizer` trains `heads.judge` through it.",
        "Detaching it here would cut `fit_loss` off from `heads.judge`.",
    ]


@pytest.mark.parametrize("program", [TWO_HEADS, WORKER_FRAGMENT], ids=["script", "fragment"])
def test_a_later_detach_makes_an_earlier_one_harmless(explained, program):
    checked = explained(program)
    harmless = "No gradient flows through it, because of `trace.detach()`. Detaching it here loses nothing."
    assert harmless in checked.says("surprise = ")
    assert checked.says("error = ")[2].startswith("Carries the gradient of `fit_loss`")


def test_pytorch_agrees_on_what_detaching_changes():
    def detaching(expression):
        return oracle.differing_weights(before, oracle.run(TWO_HEADS.replace(expression, f"({expression}).detach()")))

    before = oracle.run(TWO_HEADS)
    assert detaching("0.9 * worths[i + 1] - worths[i]") == set()
    after = oracle.run(TWO_HEADS.replace("1.0 - worths[i]", "(1.0 - worths[i]).detach()"))
    assert before.trained - after.trained == {"heads.judge.weight", "heads.judge.bias"}


def test_a_saved_tensor_must_not_change_until_its_backward(explained):
    program = explained(AGENT_FRAGMENT)
    assert program.says("world.apply(^move")[-1] == (
        "`options.log_prob(picked)` saved it for backward. Changing it in place here would break `backward()`."
    )
    assert program.says("picked = ")[-1].startswith("`options.log_prob(picked)` saves it for backward, so it must not")
    assert not any("saved" in line or "saves" in line for line in program.says("world.record(^move"))


def test_pytorch_agrees_that_the_change_breaks_the_backward(explained):
    assert "Changing it in place here would break `total.backward()`." in explained(TWO_HEADS).says("print(^picked")[-1]
    assert oracle.run(TWO_HEADS.replace("print(picked)", "picked.add_(0)")).rule == "saved-tensor-mutated"


def test_it_says_where_a_tensor_is_stored_and_made(explained):
    lines = explained(TWO_HEADS).says("worths.append(^worth")
    assert lines[1] == "Attached to `heads.judge`. Made by `heads(torch.randn(2))`."
    assert "Stored in `worths`." in lines


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out = first(data) if random.random() < 0.5 else data", "Attached to `first`, on some paths."),
        ("out = first(data) if random.random() < 0.5 else 2 * first(data)", "Attached to `first`."),
        (
            "mid = second(data) if random.random() < 0.5 else data\nout = first(mid)",
            "Attached to `first` and, on some paths, `second`.",
        ),
        (
            "for on in (True, False):\n    first.requires_grad_(on)\n    out = first(data)",
            "Attached to `first`, on some paths.",
        ),
        ("first.requires_grad_(False)\nout = first(data)", "No graph: cut from `first` by the frozen weights in"),
        ("out = torch.tensor(first(data).tolist())", "No graph: cut from `first` by `first(data).tolist()`"),
        ("out = torch.tensor(first(data))", "No graph: cut from `first` by `torch.tensor(first(data))`"),
        ("import lost\nout = lost.mix(first(data))\nsecond(out)", "Cannot see whether it keeps the graph of `first`"),
        ("import lost\nout = data * lost.scale", "Cannot see whether it has a graph (`lost` was not found)."),
    ],
)
def test_the_graph_is_definite_only_if_it_is_there_on_every_path(explained, body, expected):
    assert explained(f"{PRELUDE}{body}\n").says("out = ")[1].startswith(expected)


@pytest.mark.parametrize(
    "body",
    [
        "if random.random() < 0.5:\n    out.sum().backward()",
        "loss = second(data).sum()\nif random.random() < 0.5:\n    loss = loss + out.sum()\nloss.backward()",
        "loss = second(data).sum() if random.random() < 0.5 else out.sum()\nloss.backward()",
        "a, b = out.sum(), second(data).sum()\nloss = b if random.random() < 0.5 else a\nloss.backward()",
    ],
)
def test_a_gradient_that_comes_on_some_paths_is_said_to(explained, body):
    assert explained(f"{PRELUDE}out = first(data)\n{body}\n").says("out = ")[2].endswith(", on some paths.")


@pytest.mark.parametrize(
    "program",
    [
        f"{PRELUDE}import lost\nout = first(data)\nlost.fit(out * 2)\n",
        f"{PRELUDE}def make():\n    second(data).sum().backward()\n    out = first(data)\n    return out * 2\n",
        f"{PRELUDE}def make(log):\n    second(data).sum().backward()\n    out = first(data)\n    log.append(out)\n",
        f"{PRELUDE}out = first(data)\nloss = out.sum(\n",
    ],
    ids=["escapes", "returned", "kept", "unread"],
)
def test_no_detach_is_called_harmless_if_unseen_code_may_train_through_it(explained, program):
    text = "\n".join(explained(program).says("out = "))
    assert "No gradient was seen to flow through it, but" in text
    assert "loses nothing" not in text


def test_a_view_is_followed_through_a_later_write(explained):
    program = f"{PRELUDE}out = first(data).flatten()\nout[0] = 0.0\nloss = out.sum()\nloss.backward()\n"
    assert explained(program).says("out = ")[2] == "Carries the gradient of `loss`."


def test_an_evaluation_that_was_not_kept_still_counts(explained):
    calls = ["pass_on(data)\n"] * 40
    program = f"{PRELUDE}def pass_on(x):\n    out = x * 2\n{''.join(calls)}pass_on(first(data))\n{''.join(calls)}"
    lines = explained(program).says("out = ")
    assert "on some paths" in lines[1] or lines[-1].endswith("Other callers may differ.")


def test_a_gradient_that_no_step_uses_changes_no_weights(explained):
    program = f"{PRELUDE}spare = nn.Linear(2, 2)\nout = spare(data)\n(first(data) - out).sum().backward()\n"
    assert "Detaching it here changes no weights." in explained(f"{program}optimizer.step()\n").says("out = ")


def test_another_path_to_the_same_weights_survives_a_detach(explained):
    program = f"{PRELUDE}out = first(data)\nloss = (out * first(data)).sum()\nloss.backward()\noptimizer.step()\n"
    assert "Detaching it here would change the gradient that `loss` sends to `first`." in explained(program).says(
        "out = "
    )
