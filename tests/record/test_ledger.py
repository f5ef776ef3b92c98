"""A step uses a backward's gradients exactly if doubling that loss changes the weights in PyTorch."""

import pytest
import torch

from gradpath.autograd.leaves import LeafSet
from gradpath.fixes.learning import Learning
from tests.record.support import NETWORKS, executed, networks, recorded

FIRST = "(a(x) + b(x)).sum().backward()\n"
PROGRAMS = {
    "one of two networks steps": "opt_a.step()",
    "cleared before the step": "opt_a.zero_grad()\nopt_a.step()\nopt_b.step()",
    "zeroed before the step": "b.zero_grad(set_to_none=False)\nopt_a.step()\nopt_b.step()",
    "overwritten before the step": "for p in a.parameters():\n    p.grad = p.data * 1\nopt_a.step()\nopt_b.step()",
    "many other losses follow": "a(x2).sum().backward()\n" * 9 + "opt_a.step()",
    "handed to another network": (
        "opt_c = torch.optim.SGD(c.parameters(), lr=0.1)\n"
        "for own, shared in zip(a.parameters(), c.parameters()):\n    shared.grad = own.grad\nopt_c.step()"
    ),
}


def moved_by_first_loss(rest):
    plain, doubled = (executed(first + rest) for first in (FIRST, FIRST.replace(".sum()", ".sum().mul(2)")))
    return {name for name in NETWORKS if not torch.equal(plain[name].weight, doubled[name].weight)}


@pytest.mark.parametrize("rest", PROGRAMS.values(), ids=PROGRAMS)
def test_deliveries_agree_with_pytorch(rest):
    training = recorded(FIRST + rest)
    deliveries = training.ledger.deliveries(training.backwards[0])
    assert networks(training, LeafSet.union(each.leaves for each in deliveries)) == moved_by_first_loss(rest)


@pytest.mark.parametrize("name", ["overwritten before the step", "many other losses follow"])
def test_the_rules_and_the_fixes_agree_on_what_a_loss_trains(name):
    training = recorded(FIRST + PROGRAMS[name] + "\nb.zero_grad()\nopt_b.step()")
    first, real = training.backwards[0], moved_by_first_loss(PROGRAMS[name])
    assert networks(training, training.trained_by(first)) == real
    assert networks(training, Learning(training.recording).trained_at(first)) == real


def test_an_update_by_hand_is_a_use():
    rest = "with torch.no_grad():\n    for p in b.parameters():\n        p -= 0.1 * p.grad"
    training = recorded(FIRST + rest)
    assert networks(training, training.trained_by(training.backwards[0])) == moved_by_first_loss(rest) == {"b"}


def test_a_step_under_a_condition_is_not_certain():
    training = recorded(FIRST + "opt_a.step()\nif x.sum() > 0:\n    opt_b.step()")
    deliveries = training.ledger.deliveries(training.backwards[0])
    assert [(networks(training, each.leaves), each.is_certain) for each in deliveries] == [
        ({"a"}, True),
        ({"b"}, False),
    ]


def test_unseen_code_may_use_a_gradient_that_no_step_does():
    training = recorded(FIRST + "import elsewhere\nb.zero_grad()\nelsewhere.optimizer.step()")
    assert not training.trained
    assert networks(training, training.ledger.may_use(training.backwards[0])) == {"a"}
