"""`fixed(...)` marks what a loss is not there to train. gradpath does not see the mark, and PyTorch detaches it."""

import pytest

from gradpath.record.operations import operation
from gradpath.record.roles import Role
from tests.record.support import NETWORKS, executed, networks, recorded

TARGET = "fixed(r + 0.9 * b(x2))"
LOG_PROBABILITY = "F.log_softmax(a(x), 1).gather(1, action)"
LOSSES = {
    "a loss function": f"F.mse_loss(a(x), {TARGET})",
    "the target first": f"F.smooth_l1_loss({TARGET}, a(x))",
    "a square": f"(({TARGET} - a(x)) ** 2).mean()",
    "a residual times itself": f"((d := a(x) - {TARGET}) * d).mean()",
    "the same in functions": f"torch.multiply(d := torch.subtract(a(x), {TARGET}), d).mean()",
    "a norm": f"(a(x) - {TARGET}).norm()",
    "a weighted residual": f"(r * (a(x) - {TARGET})).pow(2).mean()",
    "a dueling prediction": f"F.mse_loss(a(x) + c(x), {TARGET})",
    "two outputs drawn together": "F.mse_loss(a(x), b(x))",
    "an advantage": f"-({LOG_PROBABILITY} * fixed(r - b(x))).mean()",
    "a density written by hand": "-(torch.log(torch.sigmoid(a(x))) * fixed(r - b(x))).mean()",
    "a cross entropy of two policies": "(F.log_softmax(a(x), 1) * F.softmax(b(x), 1)).sum()",
    "a ratio written by hand": "(torch.exp(-a(x) ** 2) / fixed(torch.exp(-a(x2) ** 2)) * fixed(b(x))).sum()",
    "a learned temperature": f"(b(x).exp() * {LOG_PROBABILITY}).mean()",
    "a learned scale": "(a(x).pow(2) / b(x).exp()).mean()",
    "a product of outputs": "(a(x) * b(x)).mean()",
}


def unmarked(loss):
    return recorded(f"({loss.replace('fixed(', '(')}).backward()")


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_loss_trains_what_it_would_with_its_fixed_operands_detached(loss):
    real = executed(f"fixed = torch.Tensor.detach\n({loss}).backward()")
    training = unmarked(loss)
    trained = networks(training, training.roles.trains(training.backwards[0].roots[0]))
    assert trained == {name for name in NETWORKS if real[name].weight.grad is not None}


@pytest.mark.parametrize(
    ("loss", "name", "roles"),
    [
        ("F.mse_loss(a(x), r)", "mse_loss", [Role.PREDICTION, Role.TARGET]),
        ("(a(x) * r).sum()", "mul", [Role.PREDICTION, Role.WEIGHT]),
        ("(a(x) - r).sum()", "sub", [Role.PREDICTION, Role.OFFSET]),
        ("a(x).gather(1, action).sum()", "gather", [Role.PREDICTION, Role.INDEX]),
        ("a(x).sum()", "linear", [Role.DATA]),
        (f"({LOG_PROBABILITY} - {LOG_PROBABILITY}).exp().sum()", "sub", [Role.PREDICTION, Role.REFERENCE]),
    ],
)
def test_each_operand_has_one_role(loss, name, roles):
    training = unmarked(loss)
    [node] = [node for node in training.backwards[0].nodes if operation(node) == name]
    assert [training.roles.of(node, edge) for edge in node.inputs if edge.position >= 0] == roles
