from textwrap import indent

import pytest

from gradpath.api import draw_map
from gradpath.results import GradientMap, GradpathError
from tests.explain.programs import ACTOR_CRITIC, STALE_ROLLOUT, TEAM


def edges(found, only_findings=False):
    labels = {node.id: node.label for node in found.nodes}
    chosen = [edge for edge in found.edges if edge.has_finding or not only_findings]
    return {(labels[edge.source], f"{edge.kind} {edge.label}".strip(), labels[edge.target]) for edge in chosen}


def in_two_files(program):
    imports, _, body = program.partition("\n\n")
    return {
        "main.py": "from training import train\n\ntrain()\n",
        "training.py": f"{imports}\ndef train():\n{indent(body, '    ')}",
    }


def test_the_map_has_every_path_and_no_other(explained):
    assert edges(explained(ACTOR_CRITIC).map) == {
        ("critic_loss", "gradient", "critic"),
        ("critic_loss", "cut no_grad", "lagged"),
        ("critic_loss", "cut no_grad", "actor"),
        ("critic_loss", "cut", "moves"),
        ("moves", "cut detach", "actor"),
        ("actor_loss", "gradient", "actor"),
        ("actor_loss", "gradient", "critic"),
        ("actor_opt", "update", "actor"),
        ("critic_opt", "update", "critic"),
        ("critic", "copy", "lagged"),
    }


def test_each_node_has_its_kind_and_place(explained):
    program = explained(ACTOR_CRITIC)
    found = {node.label: (node.kind, node.span.line) for node in program.map.nodes}
    for label, kind, text in [
        ("lagged", "network", "lagged = "),
        ("moves", "buffer", "moves.append"),
        ("actor_loss", "loss", "actor_loss = "),
        ("actor_opt", "optimizer", "actor_opt = "),
    ]:
        assert found[label] == (kind, program.position(text)[0])


def test_the_path_of_a_finding_is_marked_and_no_other(explained):
    found = explained(STALE_ROLLOUT).map
    assert {("loss", "gradient", "kept"), ("kept", "gradient", "policy")} <= edges(found, only_findings=True)
    assert ("loss", "gradient", "policy") in edges(found) - edges(found, only_findings=True)
    assert {"loss", "kept"} <= {node.label for node in found.nodes if node.has_finding}


def test_a_finding_in_another_file_is_marked(explained):
    found = explained(in_two_files(STALE_ROLLOUT)).map
    assert ("kept", "gradient", "policy") in edges(found, only_findings=True)


def test_an_ignored_finding_is_not_marked(explained):
    ignored = STALE_ROLLOUT.replace("retain_graph=True)", "retain_graph=True)  # gradpath: ignore[stale-weights]")
    found = explained(in_two_files(ignored)).map
    assert ("kept", "gradient", "policy") in edges(found) - edges(found, only_findings=True)


def test_the_networks_of_a_team_are_one_node(explained):
    assert edges(explained(TEAM).map) == {
        ("loss", "gradient", "self.actor \u00d73"),
        ("self.optimizer", "update", "self.actor \u00d73"),
    }


def test_networks_of_one_name_in_different_roles_stay_apart(explained):
    program = TEAM.split("team = ")[0] + "left = Member()\nright = Member()\nleft.learn()\nright.learn()\n"
    labels = {node.label for node in explained(program).map.nodes}
    assert {"left.actor", "right.actor", "left.optimizer", "right.optimizer"} <= labels


def test_a_file_without_networks_has_an_empty_map(explained):
    assert explained("print(1)\n").map == GradientMap()


@pytest.mark.parametrize(
    ("notation", "solid", "dashed"), [("dot", "solid, penwidth", "dashed"), ("mermaid", "==>", "-.-")]
)
def test_gradient_paths_are_solid_cuts_dashed_and_findings_red(explained, notation, solid, dashed):
    clean = draw_map(explained(ACTOR_CRITIC).map, notation)
    assert (clean.count(solid), clean.count(dashed), "#d1242f" in clean) == (3, 4, False)
    assert "#d1242f" in draw_map(explained(STALE_ROLLOUT).map, notation)


def test_an_unknown_notation_is_named():
    with pytest.raises(GradpathError, match="`svg`"):
        draw_map(GradientMap(), "svg")


def test_an_attribute_that_two_branches_set_is_one_node(explained):
    program = """\
import sys, torch

class Agent:
    def __init__(self):
        self.net = torch.nn.Linear(1, 1)
        if len(sys.argv) > 1:
            self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.1)
        else:
            self.optimizer = torch.optim.Adam(self.net.parameters())

agent = Agent()
agent.net(torch.ones(1)).sum().backward()
agent.optimizer.step()
"""
    assert [node.kind for node in explained(program).map.nodes].count("optimizer") == 1
