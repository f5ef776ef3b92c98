"""What we say of Gymnasium's environments, against the real ones where they are installed."""

import gymnasium as gym
import pytest

from gradpath.models.tables.environments import ENVIRONMENTS
from tests.support import oracle
from tests.support.analyse import analyse

PRELUDE = "import gymnasium as gym\nimport numpy as np\nimport torch\nfrom torch import nn\n"
VECTOR = 'envs = gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1") for _ in range(3)])\nobs, _ = envs.reset()\n'


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_spaces_are_those_of_every_version(name):
    known, checked = ENVIRONMENTS[name], 0
    for identifier in [key for key, spec in gym.registry.items() if spec.name == name and not spec.namespace]:
        try:
            env = gym.make(identifier)
        except (gym.error.DependencyNotInstalled, ImportError):
            continue
        observation, checked = env.reset(seed=0)[0], checked + 1
        assert observation.shape == (known.observations or len(observation),)
        assert observation.dtype == known.dtype
        assert env.action_space.n == known.actions if known.is_discrete else env.action_space.shape == (known.actions,)
    if not checked:
        pytest.skip("its simulator is not installed")


@pytest.mark.parametrize(
    ("code", "raises"),
    [
        ('obs, _ = gym.make("Pendulum-v1").reset()\nnn.Linear(4, 1)(torch.as_tensor(obs))', True),
        ('obs, _ = gym.make("Pendulum-v1").reset()\nnn.Linear(3, 1)(torch.as_tensor(obs))', False),
        (VECTOR + "torch.as_tensor(obs).view(3, 4) * torch.as_tensor(envs.step(np.zeros(3, int))[1])", True),
        (VECTOR + "obs, reward, done, _, _ = envs.step(np.zeros(3, int))\n1 - torch.as_tensor(done)", True),
        (
            "class Own(gym.Wrapper):\n    pass\n"
            'env = gym.wrappers.FrameStackObservation(Own(gym.make("CartPole-v1")), 2)\n'
            "nn.Linear(8, 1)(torch.as_tensor(env.reset()[0]).flatten())",
            False,
        ),
        (VECTOR + "envs.step(np.zeros(2, int))", True),
        (VECTOR + "nn.Linear(np.prod(envs.single_observation_space.shape), 2)(torch.as_tensor(obs))", False),
        (
            'env = gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2)\n'
            "nn.Linear(8, 1)(torch.as_tensor(env.reset()[0]).flatten())",
            False,
        ),
    ],
)
def test_an_observation_is_refused_where_pytorch_refuses_it(code, raises):
    assert bool(oracle.run(PRELUDE + code, detailed=False).error) == raises
    assert len(analyse(PRELUDE + code).errors) == raises
