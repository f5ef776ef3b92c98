import pytest

from tests.record.support import NETWORKS, recorded


@pytest.mark.parametrize(
    ("use", "name"),
    [
        ("for x in critics:\n    x.train()", "critics"),
        ("optimizers = [torch.optim.SGD(x.parameters()) for x in critics]", "critics"),
        ("for critic in reversed(critics):\n    critic.train()", "critic"),
    ],
)
def test_a_network_that_only_a_loop_names_is_called_after_its_collection(use, name):
    training = recorded(f"critics = [nn.Linear(2, 1) for _ in range(2)]\n{use}\n")
    assert [network.name for network in training.networks.all] == [*NETWORKS, name, name]
