"""TorchRL's networks, actors and exploration."""

from contextlib import contextmanager

import torch
from tensordict.nn import AddStateIndependentNormalScale as AddStateIndependentNormalScale
from tensordict.nn import NormalParamExtractor as NormalParamExtractor
from tensordict.nn import (
    ProbabilisticTensorDictModule,
    ProbabilisticTensorDictSequential,
    TensorDictModule,
    TensorDictModuleBase,
    TensorDictSequential,
)

from gradpath.intrinsics import data, is_known, tensor, unknown


class MLP(torch.nn.Module):
    """Two layers stand for all of them."""

    def __init__(self, *args, **options):
        super().__init__()
        self.first, self.last = torch.nn.Linear(data(), data()), torch.nn.Linear(data(), data())

    def forward(self, *inputs):
        return self.last(self.first(tensor(inputs)))

    def __getitem__(self, index):
        return unknown("it is a layer of one of TorchRL's networks", self)


ConvNet = MultiAgentMLP = MultiAgentConvNet = DuelingCnnDQNet = DuelingMlpDQNet = DdpgMlpActor = DdpgMlpQNet = MLP
SafeModule, SafeSequential = TensorDictModule, TensorDictSequential
SafeProbabilisticModule = ProbabilisticTensorDictModule
SafeProbabilisticTensorDictSequential = ProbabilisticTensorDictSequential


class NormalParamWrapper(torch.nn.Module):
    """As it was in the releases that had it."""

    def __init__(self, operator, *args, **options):
        super().__init__()
        self.operator, self._extract = operator, NormalParamExtractor()

    def forward(self, *tensors):
        outputs = self.operator(*tensors)
        return self._extract(*outputs) if is_known(outputs) and isinstance(outputs, tuple) else self._extract(outputs)


class TanhNormal(torch.distributions.Independent):
    def __init__(self, loc, scale, *args, **options):
        self.loc, self.scale = loc, scale
        super().__init__(torch.distributions.Normal(tensor(loc), tensor(scale)), 1)

    @property
    def deterministic_sample(self):
        return self.mean


class TanhDelta(TanhNormal):
    def __init__(self, param, *args, **options):
        super().__init__(param, 1.0)


IndependentNormal = TruncatedNormal = TanhNormal


class OneHotCategorical(torch.distributions.OneHotCategorical):
    def __init__(self, logits=None, probs=None, **options):
        super().__init__(logits=logits) if probs is None else super().__init__(probs=probs)


class MaskedCategorical(torch.distributions.Categorical):
    def __init__(self, logits=None, probs=None, **options):
        super().__init__(logits=tensor(probs if logits is None else logits))


class Actor(TensorDictModule):
    def __init__(self, module, in_keys=None, out_keys=None, **options):
        super().__init__(module, in_keys or ["observation"], out_keys or ["action"])


class ValueOperator(TensorDictModule):
    def __init__(self, module, in_keys=None, out_keys=None):
        in_keys = in_keys or ["observation"]
        super().__init__(module, in_keys, out_keys or ["state_action_value" if "action" in in_keys else "state_value"])


class ProbabilisticActor(ProbabilisticTensorDictSequential):
    def __init__(self, module, in_keys, out_keys=None, **options):
        super().__init__(module, ProbabilisticTensorDictModule(in_keys, out_keys, **options))


class QValueModule(TensorDictModuleBase):
    def __init__(self, *args, action_value_key="action_value", **options):
        super().__init__()
        self.in_keys, self.out_keys = [action_value_key], ["action", action_value_key, "chosen_action_value"]

    def forward(self, tensordict):
        tensordict["action"], tensordict["chosen_action_value"] = tensor(), tensor(tensordict[self.in_keys[0]])
        return tensordict


class QValueActor(TensorDictSequential):
    def __init__(self, module, in_keys=None, **options):
        if not (is_known(module) and isinstance(module, TensorDictModuleBase)):
            module = TensorDictModule(module, in_keys or ["observation"], ["action_value"])
        super().__init__(module, QValueModule())


class ActorValueOperator(TensorDictSequential):
    def __init__(self, common_operator, policy_operator, value_operator):
        super().__init__(common_operator, policy_operator, value_operator)

    def get_policy_operator(self):
        common, policy, _ = self.module
        if isinstance(policy, ProbabilisticTensorDictSequential):
            return ProbabilisticTensorDictSequential(common, *policy.module)
        return TensorDictSequential(common, policy)

    def get_value_operator(self):
        return TensorDictSequential(self.module[0], self.module[2])

    def get_policy_head(self):
        return self.module[1]

    def get_value_head(self):
        return self.module[2]


class GRUModule(TensorDictModuleBase):
    """It reads its state from the batch, and writes the new one under `next`."""

    _states = ("recurrent_state",)

    def __init__(self, *args, in_key=None, in_keys=None, out_key=None, out_keys=None, **options):
        super().__init__()
        self.in_keys = in_keys or [in_key, *self._states, "is_init"]
        self.out_keys = out_keys or [out_key, *[("next", each) for each in self._states]]
        self.cell = options.get("gru", options.get("lstm"))
        self.weights = torch.nn.Parameter(tensor()) if self.cell is None else None

    def forward(self, tensordict):
        given = tensor([tensordict.get(key, None) for key in self.in_keys])
        output = tensor(given, self.parameters(), saves=True)
        for key in self.out_keys:
            tensordict[key] = tensor(output)
        return tensordict

    def set_recurrent_mode(self, mode=True):
        return self

    def make_tensordict_primer(self):
        return data()


class LSTMModule(GRUModule):
    _states = ("recurrent_state_h", "recurrent_state_c")


@contextmanager
def set_recurrent_mode(mode=True):
    yield


def get_primers_from_module(module, *args, **options):
    return data()


class EGreedyModule(TensorDictModuleBase):
    """Noise, or a random choice, that leaves the action's graph as it is."""

    def __init__(self, *args, **options):
        super().__init__()
        self.in_keys, self.out_keys, self.eps, self.sigma = ["action"], ["action"], data(), data()

    def forward(self, tensordict):
        return tensordict

    def step(self, frames=1):
        pass


class TanhModule(TensorDictModule):
    def __init__(self, in_keys, out_keys=None, **options):
        super().__init__(torch.tanh, in_keys, out_keys or in_keys)


AdditiveGaussianModule = OrnsteinUhlenbeckProcessModule = EGreedyModule
