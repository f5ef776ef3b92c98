"""Checks rows by real writes and real backward calls, on other inputs than the probe's and with none of its code."""

from functools import reduce
from itertools import product

import pytest
import torch
from torch import nn

from gradpath.models.tables import distribution, layer, operation

# A tuple is the shape of a float tensor, and a tensor is passed as it is.
INDEX = torch.zeros(6, 1, dtype=torch.long)
MASK = torch.eye(6, 7, dtype=torch.bool)
X = (6, 7)
F = "nn.functional."
CALLS = [
    *((name, [X]) for name in ("exp", "log", "tanh", "tanh_", "sqrt", "abs", "mean", "std", "max", "clone", "__neg__")),
    *((F + name, [X]) for name in ("relu", "relu_", "elu", "elu_", "softplus", "normalize", "dropout", "silu")),
    *((name, [X, X]) for name in ("add", "mul", "div", "min", "pow", "mul_", "add_", "copy_", "__rtruediv__")),
    *((name, [X, 2]) for name in ("__mul__", "__rsub__", "__pow__", "__rpow__", "__truediv__", "__imul__", "chunk")),
    *((name, [X, 1]) for name in ("sum", "max", "softmax", "log_softmax", "logsumexp", "unsqueeze", "cumsum", "var")),
    *((F + name, [X, X]) for name in ("mse_loss", "smooth_l1_loss", "huber_loss", "l1_loss", "cosine_similarity")),
    ("clamp", [X, 0.2, 0.8]),
    ("clamp", [X, X, X]),
    ("gather", [X, 1, INDEX]),
    ("repeat", [X, 2, 3]),
    ("index_select", [X, 0, INDEX[:2, 0]]),
    ("where", [MASK, X, X]),
    ("where", [MASK, X, 0.0]),
    ("masked_fill", [X, MASK, 0.0]),
    ("matmul", [X, (7, 2)]),
    (F + "linear", [X, (2, 7), (2,)]),
    (F + "cross_entropy", [X, INDEX[:, 0]]),
]


def build(specs, kinds):
    def one(spec, kind):
        if isinstance(spec, tuple):
            return (torch.rand(spec) * 0.8 + 0.1).requires_grad_(kind == "g").clone()
        return spec.clone() if isinstance(spec, torch.Tensor) else spec

    return [one(spec, kind) for spec, kind in zip(specs, kinds, strict=True)]


def patterns(specs):
    choices = ("gt" if isinstance(spec, tuple) else "t" if isinstance(spec, torch.Tensor) else "s" for spec in specs)
    return [kinds for kinds in product(*choices) if "g" in kinds]


def raises(loss):
    try:
        loss.backward()
    except RuntimeError as error:
        assert "inplace" in str(error) or "second time" in str(error)
        return True
    return False


def first(result):
    return first(result[0]) if isinstance(result, tuple) else result


def check(behaviour, run, kinds, state=()):
    """`run` makes the call anew, and returns its arguments and its result."""

    def raises_after_writing(choose):
        arguments, result = run()
        loss = first(result).sum()
        choose(arguments, first(result)).detach().mul_(True)
        return raises(loss)

    for position, kind in enumerate(kinds):
        if kind != "s" and position not in behaviour.may_save and (position or behaviour.alias != "self"):
            assert raises_after_writing(lambda arguments, _, at=position: arguments[at]) == (
                position in behaviour.saves
            )
    for name, tensor in state:
        assert raises_after_writing(lambda *_, tensor=tensor: tensor) == (name in behaviour.saves_state), name
    assert raises_after_writing(lambda _, output: output) == (0 in behaviour.saves_outputs)
    loss = first(run()[1]).sum()
    loss.backward()
    assert raises(loss) == behaviour.frees


@pytest.mark.parametrize(("name", "specs"), CALLS, ids=[f"{name}-{len(specs)}" for name, specs in CALLS])
def test_operation(name, specs):
    function = getattr(torch.Tensor, name, None) if name != "where" else None
    function = function or reduce(getattr, name.split("."), torch)
    for kinds in patterns(specs):

        def run(kinds=kinds):
            arguments = build(specs, kinds)
            return arguments, function(*arguments)

        behaviour = operation(name).behaviour(kinds)
        assert not (behaviour.may_save or behaviour.may_save_outputs or behaviour.may_free)
        check(behaviour, run, kinds)
        arguments, result = run()
        assert behaviour.shape != "same" or first(result).shape == arguments[0].shape


@pytest.mark.parametrize(
    ("module", "specs"),
    [
        (nn.Linear(7, 2), [X]),
        (nn.Conv2d(2, 3, 2), [(1, 2, 5, 5)]),
        (nn.LayerNorm(7), [X]),
        (nn.GRUCell(7, 2), [X, (6, 2)]),
        (nn.Tanh(), [X]),
        (nn.MSELoss(), [X, X]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_layer(module, specs):
    for kinds, trainable in product(product("gt", repeat=len(specs)), (True, False)):
        module.requires_grad_(trainable)

        def run(kinds=kinds):
            arguments = build(specs, kinds)
            return arguments, module(*arguments)

        behaviour = layer(type(module).__name__).behaviour(kinds, trainable)
        assert behaviour.attached == (run()[1].requires_grad,)
        if behaviour.attached[0]:
            check(behaviour, run, kinds, list(module.named_parameters()))


@pytest.mark.parametrize("member", ["log_prob", "entropy", "rsample"])
def test_normal_which_keeps_its_arguments(member):
    normal = distribution("Normal")
    specs = [X] * (3 if member == "log_prob" else 2)
    for kinds in patterns(specs):

        def run(kinds=kinds):
            arguments = build(specs, kinds)
            return arguments, getattr(torch.distributions.Normal(*arguments[:2]), member)(*arguments[2:])

        behaviour = normal.member(member, ("loc", "scale"), kinds[:2], "".join(kinds[2:]))
        assert behaviour.attached == (run()[1].requires_grad,)
        if behaviour.attached[0]:
            check(behaviour, run, kinds)
    constructor = normal.constructor(("loc", "scale"), ("g", "g"))
    assert (constructor.alias, constructor.frees) == ("view", False)


def test_categorical_whose_constructor_records_a_graph():
    categorical = distribution("Categorical")
    constructor = categorical.constructor(("logits",), ("g",))
    assert (constructor.alias, constructor.frees) == ("fresh", True)
    policy = torch.distributions.Categorical(logits=torch.rand(X, requires_grad=True))
    policy.entropy().sum().backward()
    assert raises(policy.log_prob(policy.sample()).sum())

    assert 1 in categorical.member("log_prob", ("logits",), ("g",), "t").saves
    policy = torch.distributions.Categorical(logits=torch.rand(X, requires_grad=True))
    action = policy.sample()
    loss = policy.log_prob(action).sum()
    action.zero_()
    assert raises(loss)
