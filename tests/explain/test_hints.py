from gradpath.results import HintKind
from tests.explain.programs import ACTOR_CRITIC, PRELUDE, TWO_HEADS


def test_each_backward_and_step_has_one_hint(explained):
    assert explained(ACTOR_CRITIC).hints() == {
        "critic_loss.backward()": "reaches critic",
        "critic_opt.step()": "updates critic",
        "actor_loss.backward()": "reaches actor, critic",
        "actor_opt.step()": "updates actor",
    }


def test_each_kind_can_be_asked_for_alone(explained):
    program = explained(TWO_HEADS)
    assert program.hints(HintKind.STEP) == {"optimizer.step()": "updates heads"}
    assert program.hints(HintKind.BUFFER) == {
        "chances.append(choice.log_prob(picked))": "keeps the graph of heads",
        "worths.append(worth)": "keeps the graph of heads",
    }


def test_a_hint_for_a_row_of_a_tensor_follows_the_value(explained):
    program = f"{PRELUDE}rows = torch.zeros(3, 2)\nfor i in range(3):\n    rows[i] = first(data)\n"
    assert explained(program).hints() == {"rows[i] = first(data)": "keeps the graph of first"}


def test_a_list_that_serves_one_computation_is_no_buffer(explained):
    program = (
        f"{PRELUDE}out = first(data)\nterms = []\nfor i in range(2):\n    terms.append(out[i] * 2)\nout[0] = out[1]\n"
    )
    assert explained(program).hints() == {}


def test_doubt_is_marked(explained):
    program = f"""{PRELUDE}import lost
first(second(data) if random.random() < 0.5 else data).sum().backward()
first(lost.batch()).sum().backward()
"""
    assert list(explained(program).hints().values()) == ["reaches first, second?", "reaches first, …"]


def test_a_long_list_of_networks_is_counted(explained):
    made = "".join(f"net{i} = nn.Linear(2, 2)\ndata = net{i}(data)\n" for i in range(5))
    assert list(explained(f"{PRELUDE}{made}data.sum().backward()\n").hints().values()) == ["reaches net0, net1, 3 more"]
