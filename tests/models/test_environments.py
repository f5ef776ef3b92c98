"""Gymnasium's environments read their actions with NumPy."""

import pytest

from tests.stacks.support import Folder


@pytest.mark.parametrize(("ending", "expected"), [("", ["main.py: warning numpy-on-graph"]), (".detach()", [])])
def test_an_action_must_have_no_graph(tmp_path, ending, expected):
    text = f"""
    import gymnasium
    import torch

    env, actor = gymnasium.make("Pendulum-v1"), torch.nn.Linear(3, 1)
    env.step(actor(torch.as_tensor(env.reset()[0])){ending})
    """
    assert Folder(tmp_path, {"main.py": text}).problems() == expected


def test_the_pair_that_reset_gives_has_no_shape(tmp_path):
    text = """
    import gymnasium
    import torch

    torch.nn.Linear(4, 1)(torch.FloatTensor(gymnasium.make("CartPole-v1").reset())).item()
    """
    assert Folder(tmp_path, {"main.py": text}).problems() == []
