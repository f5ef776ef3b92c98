"""The map calls what a library holds by the program's names."""

import pytest

from tests.frameworks.listing import CASES
from tests.stacks.support import Folder
from tests.support.marks import split_marks

UPDATES = {
    "torchrl: DDPG with a collector, a buffer and an updater": {("actor_opt", "actor"), ("critic_opt", "critic")},
    "accelerate: an ordinary loop": {("optimizer", "net")},
    "lightning: toggle model": {("g_opt", "self.gen"), ("d_opt", "self.disc")},
    "transformers: a preference loss that scores the rejected answer without a graph": {
        ("trainer.optimizer", "policy")
    },
}
OTHER_NETWORKS = {"reference", "loss_module.target_actor_network", "loss_module.target_value_network"}


@pytest.mark.parametrize("title", UPDATES)
def test_optimizers_and_their_networks(tmp_path, title):
    files, _ = split_marks(next(case for case in CASES if case.title == title).files)
    script = tmp_path / "main.py"
    drawn = Folder(tmp_path, files).project.check([script], explain=True).gradient_map(script)
    labels = {node.id: node.label for node in drawn.nodes}
    assert {(labels[edge.source], labels[edge.target]) for edge in drawn.edges if edge.kind == "update"} == UPDATES[
        title
    ]
    shown = {node.label for node in drawn.nodes if node.kind in ("network", "buffer")}
    assert shown - OTHER_NETWORKS == {network for _, network in UPDATES[title]}
