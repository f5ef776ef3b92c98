"""skrl, in releases 1 and 2: its trainers, memories and environments. What an environment gives is data."""

import torch

from gradpath.intrinsics import data, defines, is_known, tensor, unknown


class _Data:
    def __init__(self, *args, **options):
        pass

    def __getattr__(self, name):
        return data()


RandomMemory = Memory = RunningStandardScaler = wrap_env = set_seed = _Data


class SequentialTrainer:
    def __init__(self, env=None, agents=None, *args, **options):
        self.agents = agents if is_known(agents) and isinstance(agents, list) else [agents]

    def train(self):
        for _ in range(data()):
            for agent in self.agents:
                agent._interact() if defines(agent, "_interact") else unknown("the agent cannot be seen", agent)

    def eval(self):
        pass


ParallelTrainer = SequentialTrainer


def _act(models):
    """Each role in turn, since a shared model may keep for one what it computed for the last."""
    inputs = {"states": data(), "observations": data(), "taken_actions": data()}
    return [model._differentiable(model.act(inputs, role=role)) for role, model in models.items()]


class _Agent(_Data):
    """One loss and one optimizer stand for all those of an algorithm. A role `target_NAME` follows the role `NAME`."""

    def __init__(self, models, *args, **options):
        self.models = {role: model for role, model in models.items() if not role.startswith("target_")}
        self._targets = {role: model for role, model in models.items() if role.startswith("target_")}
        for role, model in models.items():
            setattr(self, role, model.to(device=data()))
        for target in self._targets.values():
            target.freeze_parameters(True)
        self._follow(1)
        self.optimizer = torch.optim.Adam([each for model in self.models.values() for each in model.parameters()])

    def _follow(self, polyak):
        for role, target in self._targets.items():
            target.update_parameters(self.models[role.removeprefix("target_")], polyak=polyak)

    def _interact(self):
        with torch.no_grad():
            _act(self.models)
            targets = _act(self._targets)
        loss = tensor(_act(self.models), targets, saves=True).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self._follow(data())


PPO = A2C = RPO = CEM = SAC = DDPG = TD3 = DQN = DDQN = _Agent
