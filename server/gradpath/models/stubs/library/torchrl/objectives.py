"""Loss modules, advantages and target updaters. Each loss says which networks it trains and which it only reads."""

import copy
from contextlib import contextmanager, nullcontext

import torch
import torch.nn.functional as F
from tensordict import TensorDict, _of_data, _readable_copy
from tensordict.nn import ProbabilisticTensorDictSequential, TensorDictModuleBase

from gradpath.intrinsics import data, defines, is_known, tensor, unknown


def _outputs(network, batch):
    """One tensor for all that a network computes from a batch, which is left as it was."""
    if not is_known(network):
        return unknown("the network of this loss cannot be seen", network, batch)
    if not isinstance(network, TensorDictModuleBase):
        return network(tensor())
    result = network(_readable_copy(batch))
    outputs = [result[key] for key in network.out_keys]
    return outputs[0] if len(outputs) == 1 else tensor(outputs)


def _policy(actor, batch):
    """One tensor for the parameters of the actor's distribution."""
    if is_known(actor) and isinstance(actor, ProbabilisticTensorDictSequential):
        return tensor(actor.module[-1]._parameters_in(actor.get_dist_params(_readable_copy(batch))))
    return _outputs(actor, batch)


def _fit(outputs):
    return tensor(outputs, saves=True).mean()


def group_optimizers(*optimizers):
    return torch.optim.Adam([group for each in optimizers if each is not None for group in each.param_groups])


def _acted(actor, batch):
    return actor(_readable_copy(batch))


@contextmanager
def hold_out_net(network):
    before = [(each, each.requires_grad) for each in network.parameters()]
    network.requires_grad_(False)
    yield
    for each, wanted in before:
        each.requires_grad = wanted


def distance_loss(v1, v2, loss_function="l2", strict_shape=True):
    return F.mse_loss(v1, v2, reduction="none")


class _Weights:
    """What a loss module has as `NAME_params`."""

    def __init__(self, network):
        self._network = network

    def values(self, *args, **options):
        return list(self._network.parameters())

    parameters = values

    def flatten_keys(self, *args):
        return self

    def to_module(self, module, *args, **options):
        return nullcontext() if module is self._network else TensorDict.from_module(self._network).to_module(module)

    def __getattr__(self, name):
        return getattr(TensorDict.from_module(self._network), name)


class _Keys:
    """The `tensor_keys` of a loss module."""

    priority = "td_error"

    def __getattr__(self, name):
        return name


class LossModule(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self._targets = []

    def convert_to_functional(self, module, module_name, expand_dim=None, create_target_params=False, **options):
        """An ensemble gets weights of its own, so the network that was given is not trained."""
        if is_known(module) and isinstance(module, (list, tuple)):
            module = module[0]
        network = module if expand_dim is None else copy.deepcopy(module)
        target = copy.deepcopy(network).requires_grad_(False) if create_target_params else network
        if create_target_params:
            self._targets.append((target, network))
            setattr(self, f"target_{module_name}", target)
        setattr(self, module_name, network)
        setattr(self, f"{module_name}_params", _Weights(network))
        setattr(self, f"target_{module_name}_params", _Weights(target))

    def make_value_estimator(self, *args, **options):
        self.value_estimator = GAE()

    def set_keys(self, **keys):
        pass

    def _value_loss(self, critic, target_critic, batch, target_actor=None):
        with torch.no_grad():
            following = _of_data() if target_actor is None else _acted(target_actor, _of_data())
            target = tensor() + 0.99 * _outputs(target_critic._network, following)
        return F.mse_loss(_outputs(critic, batch), target)

    def _actor_loss(self, critic, acted):
        with hold_out_net(critic):
            return -_outputs(critic, acted).mean()


class _OwnLoss(LossModule):
    """One of the library's, whose keys have their defaults."""

    tensor_keys = _Keys()


class DQNLoss(_OwnLoss):
    def __init__(self, value_network, *, delay_value=True, **options):
        super().__init__()
        self.convert_to_functional(value_network, "value_network", create_target_params=delay_value)

    def forward(self, tensordict):
        return TensorDict({"loss": self._value_loss(self.value_network, self.target_value_network_params, tensordict)})


DistributionalDQNLoss = DQNLoss


class DDPGLoss(_OwnLoss):
    def __init__(self, actor_network, value_network, *, delay_actor=False, delay_value=True, **options):
        super().__init__()
        self.convert_to_functional(actor_network, "actor_network", create_target_params=delay_actor)
        self.convert_to_functional(value_network, "value_network", create_target_params=delay_value)

    def loss_actor(self, tensordict):
        return self._actor_loss(self.value_network, _acted(self.actor_network, tensordict)), data()

    def loss_value(self, tensordict):
        actor = self.target_actor_network_params._network
        return self._value_loss(self.value_network, self.target_value_network_params, tensordict, actor), data()

    def forward(self, tensordict):
        losses = {"loss_value": self.loss_value(tensordict)[0], "loss_actor": self.loss_actor(tensordict)[0]}
        return TensorDict({**losses, "pred_value": tensor(), "target_value": tensor(), "td_error": tensor()})


class TD3Loss(_OwnLoss):
    def __init__(self, actor_network, qvalue_network, *, delay_actor=True, delay_qvalue=True, **options):
        super().__init__()
        self.convert_to_functional(actor_network, "actor_network", create_target_params=delay_actor)
        self.convert_to_functional(qvalue_network, "qvalue_network", 2, delay_qvalue)

    def actor_loss(self, tensordict):
        """Some releases run the ensemble on copies of its weights, so a step before this backward does no harm."""
        acted = _acted(self.actor_network, tensordict)
        return tensor(tensor([acted[key] for key in self.actor_network.out_keys]), saves=True).mean(), data()

    def value_loss(self, tensordict):
        actor = self.target_actor_network_params._network
        return self._value_loss(self.qvalue_network, self.target_qvalue_network_params, tensordict, actor), data()

    def forward(self, tensordict):
        return TensorDict({"loss_actor": self.actor_loss(tensordict)[0], "loss_qvalue": self.value_loss(tensordict)[0]})


class TD3BCLoss(TD3Loss):
    qvalue_loss = qvalue_v2_loss = TD3Loss.value_loss


class SACLoss(TD3BCLoss):
    def __init__(self, actor_network, qvalue_network, *args, delay_qvalue=True, fixed_alpha=False, **options):
        super().__init__(actor_network, qvalue_network, delay_actor=False, delay_qvalue=delay_qvalue)
        self.log_alpha = tensor() if fixed_alpha else torch.nn.Parameter(tensor())

    def alpha_loss(self, *args, **options):
        return (self.log_alpha * tensor()).mean()

    def forward(self, tensordict):
        alpha = {"loss_alpha": SACLoss.alpha_loss(self), "alpha": tensor(), "entropy": tensor()}
        return super().forward(tensordict).update(alpha)


class CrossQLoss(SACLoss):
    def __init__(self, actor_network, qvalue_network, **options):
        super().__init__(actor_network, qvalue_network, **options, delay_qvalue=False)


DiscreteSACLoss = REDQLoss = TQCLoss = SACLoss


class CQLLoss(SACLoss):
    """The penalty shares its pass through the critic with the Bellman error."""

    def __init__(self, actor_network, qvalue_network, *, with_lagrange=False, **options):
        super().__init__(actor_network, qvalue_network, **options)
        self.with_lagrange = with_lagrange
        self.log_alpha_prime = torch.nn.Parameter(tensor()) if with_lagrange else None

    def q_loss(self, tensordict):
        with torch.no_grad():
            following = _acted(self.actor_network, _of_data())
            target = tensor() + 0.99 * _outputs(self.target_qvalue_network_params._network, following)
        self._predicted = _outputs(self.qvalue_network, tensordict)
        return F.mse_loss(self._predicted, target), data()

    def cql_loss(self, tensordict):
        return tensor(self._predicted, _outputs(self.qvalue_network, _of_data()), saves=True).mean(), data()

    def actor_bc_loss(self, tensordict):
        return _fit(_policy(self.actor_network, tensordict)), data()

    def alpha_loss(self, *args, **options):
        return super().alpha_loss(), data()

    def alpha_prime_loss(self, tensordict):
        return (self.log_alpha_prime.exp() * tensor()).mean(), data()

    def forward(self, tensordict):
        losses = {"loss_qvalue": self.q_loss, "loss_cql": self.cql_loss, "loss_actor_bc": self.actor_bc_loss}
        losses.update(loss_actor=self.actor_loss, loss_alpha=self.alpha_loss)
        if self.with_lagrange:
            losses["loss_alpha_prime"] = self.alpha_prime_loss
        statistics = {"alpha": tensor(), "entropy": tensor()}
        return TensorDict({**statistics, **{name: loss(tensordict)[0] for name, loss in losses.items()}})


class DiscreteCQLLoss(DQNLoss):
    def forward(self, tensordict):
        with torch.no_grad():
            target = tensor() + 0.99 * _outputs(self.target_value_network_params._network, _of_data())
        values = _outputs(self.value_network, tensordict)
        losses = {"loss_qvalue": F.mse_loss(values, target), "loss_cql": tensor(values, saves=True).mean()}
        return TensorDict({**losses, "td_error": tensor(), "pred_value": tensor(), "target_value": tensor()})


class IQLLoss(TD3Loss):
    """The actor is fitted to the actions of the batch, and reads neither critic with a graph."""

    def __init__(self, actor_network, qvalue_network, value_network, **options):
        super().__init__(actor_network, qvalue_network, delay_actor=False)
        self.convert_to_functional(value_network, "value_network")

    def actor_loss(self, tensordict):
        return _fit(_policy(self.actor_network, tensordict)), data()

    def value_loss(self, tensordict):
        with torch.no_grad():
            target = tensor(_outputs(self.target_qvalue_network_params._network, tensordict))
        return F.mse_loss(tensor(_outputs(self.value_network, tensordict)), target), data()

    def qvalue_loss(self, tensordict):
        return self._value_loss(self.qvalue_network, self.value_network_params, tensordict), data()

    def forward(self, tensordict):
        names = {"loss_actor": self.actor_loss, "loss_qvalue": self.qvalue_loss, "loss_value": self.value_loss}
        return TensorDict({"entropy": tensor(), **{name: loss(tensordict)[0] for name, loss in names.items()}})


DiscreteIQLLoss = IQLLoss


class PPOLoss(_OwnLoss):
    """The objective and the entropy share one pass through the actor."""

    def __init__(self, actor_network=None, critic_network=None, *, actor=None, critic=None, **options):
        super().__init__()
        self.convert_to_functional(actor_network if actor is None else actor, "actor_network")
        self.convert_to_functional(critic_network if critic is None else critic, "critic_network")
        self.value_estimator = GAE()

    def forward(self, tensordict):
        policy = _policy(self.actor_network, tensordict)
        losses = {
            "loss_objective": _fit(policy),
            "loss_entropy": _fit(policy),
            "loss_critic": F.mse_loss(_outputs(self.critic_network, tensordict), tensor()),
        }
        statistics = ("entropy", "kl_approx", "clip_fraction", "ESS", "explained_variance")
        return TensorDict({**losses, **{name: tensor() for name in statistics}})


ClipPPOLoss = KLPENPPOLoss = A2CLoss = MAPPOLoss = IPPOLoss = PPOLoss


class ReinforceLoss(PPOLoss):
    def forward(self, tensordict):
        value = F.mse_loss(_outputs(self.critic_network, tensordict), tensor())
        return TensorDict({"loss_actor": _fit(_policy(self.actor_network, tensordict)), "loss_value": value})


class BCLoss(_OwnLoss):
    def __init__(self, actor_network, **options):
        super().__init__()
        self.convert_to_functional(actor_network, "actor_network")

    def forward(self, tensordict):
        return TensorDict({"loss_bc": _fit(_policy(self.actor_network, tensordict))})


class DTLoss(BCLoss):
    def forward(self, tensordict):
        return TensorDict({"loss": _fit(_policy(self.actor_network, tensordict))})


class OnlineDTLoss(BCLoss):
    """The likelihood and the entropy share one pass through the actor."""

    def __init__(self, actor_network, *, fixed_alpha=False, **options):
        super().__init__(actor_network)
        self.log_alpha = tensor() if fixed_alpha else torch.nn.Parameter(tensor())

    def forward(self, tensordict):
        policy = _policy(self.actor_network, tensordict)
        losses = {"loss_log_likelihood": _fit(policy), "loss_entropy": _fit(policy)}
        alpha = {"loss_alpha": (self.log_alpha.exp() * tensor()).mean(), "alpha": tensor(), "entropy": tensor()}
        return TensorDict({**losses, **alpha})


class GAILLoss(_OwnLoss):
    def __init__(self, discriminator_network, **options):
        super().__init__()
        self.convert_to_functional(discriminator_network, "discriminator_network")

    def forward(self, tensordict):
        return TensorDict({"loss": _fit(_outputs(self.discriminator_network, _of_data())), "gp_loss": tensor()})


class QMixerLoss(_OwnLoss):
    def __init__(self, local_value_network, mixer_network, *, delay_value=True, **options):
        super().__init__()
        self.convert_to_functional(local_value_network, "local_value_network", create_target_params=delay_value)
        self.convert_to_functional(mixer_network, "mixer_network", create_target_params=delay_value)

    def forward(self, tensordict):
        with torch.no_grad():
            targets = (self.target_local_value_network_params, self.target_mixer_network_params)
            target = tensor([_outputs(each._network, _of_data()) for each in targets])
        mixed = tensor(_outputs(self.local_value_network, tensordict), _outputs(self.mixer_network, _of_data()))
        return TensorDict({"loss": F.mse_loss(mixed, target)})


class GAE:
    """It writes estimates with no graph, unless it is `differentiable`."""

    def __init__(self, *args, value_network=None, differentiable=False, **options):
        self._estimate = lambda batch: _outputs(value_network, batch) if differentiable else tensor()

    def __call__(self, tensordict, *args, **options):
        estimate = self._estimate(tensordict)
        tensordict["advantage"], tensordict["value_target"] = tensor(estimate), tensor()
        return tensordict

    def to(self, *args, **options):
        return self

    set_keys = to


TD0Estimator = TD1Estimator = TDLambdaEstimator = VTrace = GAE


class TargetNetUpdater:
    def __init__(self, loss_module, *args, **options):
        self._loss_module = loss_module
        self.init_()

    def _pairs(self):
        if defines(self._loss_module, "convert_to_functional"):
            return self._loss_module._targets
        unknown("the loss module cannot be seen", self._loss_module)
        return []

    def init_(self):
        for target, network in self._pairs():
            target.load_state_dict(network.state_dict())


class SoftUpdate(TargetNetUpdater):
    def step(self):
        for target, network in self._pairs():
            for old, new in zip(target.parameters(), network.parameters(), strict=False):
                old.data.lerp_(new.data, data())


class HardUpdate(TargetNetUpdater):
    def step(self):
        if data():
            self.init_()
