"""A loss as a sum. The sign of a term is the sign of the gradient that PyTorch sends it."""

import pytest

from gradpath.record.operations import REDUCTIONS
from gradpath.record.terms import as_sum
from tests.record.support import executed, networks, recorded

TERMS = "p, q = a(x).exp(), b(x).exp()\np.retain_grad()\nq.retain_grad()\n"


@pytest.mark.parametrize(
    "loss",
    [
        "(p + q).sum()",
        "p.mean() - 0.5 * q.mean()",
        "-(p - q).mean()",
        "(1 - p).sum() + q.sum() / 4",
        "torch.subtract(torch.negative(p), torch.multiply(q, 2)).sum()",
        "torch.true_divide(torch.stack([p, -q]), 2).mean()",
        "(p.T - q.transpose(0, 1)).flatten().sum()",
    ],
)
def test_signs_agree_with_pytorch(loss):
    program = f"{TERMS}({loss}).backward()"
    real, training = executed(program), recorded(program)
    roots = training.backwards[0].roots
    terms = as_sum(roots, through=REDUCTIONS).terms
    signs = {name: term.sign for term in terms for name in networks(training, term.node.reach)}
    assert signs == {"a": real["p"].grad.sum().sign(), "b": real["q"].grad.sum().sign()}
    assert set(training.roles.terms(roots)) == {term.node for term in terms}


def test_a_quotient_by_a_learned_value_is_one_term_that_trains_both():
    training = recorded(f"{TERMS}(p / q).sum().backward()")
    [term] = training.roles.terms(training.backwards[0].roots)
    assert networks(training, training.roles.trains(term)) == {"a", "b"}
