"""Networks that we cannot see. One leaf stands for all the weights of each."""

from __future__ import annotations

from gradpath.autograd.graph import Leaf
from gradpath.autograd.objects import presumed_weights
from gradpath.domain.guards import ALWAYS, Basis
from gradpath.domain.integers import ARITHMETIC
from gradpath.domain.values import Unknown
from gradpath.models.api import Machine, autograd_of

ALL_WEIGHTS = "weights of its own"
"""The name of the one parameter of a pretrained network. No program can spell it."""


def may_be_network(value: Unknown) -> bool:
    """Whether an unknown attribute of a module may be a submodule."""
    if value.hidden_state is not None:
        return True
    is_operand = any(type(question) is tuple and question[0] in ARITHMETIC for question in value.derived or ())
    return value.basis is Basis.DATA and not (is_data(value) or is_operand) and value.proxy is None


def is_data(value: Unknown) -> bool:
    """Whether an unknown is plain, or has been used as a number."""
    return value.is_plain or value.formula is not None or value.number is not None


def network(vm: Machine, value: Unknown) -> Leaf:
    """The one leaf that stands for all the weights of an unknown network."""
    if value.hidden_state is None:
        autograd = autograd_of(vm)
        tensor = autograd.constant()
        tensor.born = tensor.node.guard = tensor.trainable = ALWAYS
        leaf, value.hidden_state = autograd.make_leaf(tensor), tensor
        leaf.presumed, leaf.is_parameter, leaf.owner = True, True, value
    found = presumed_weights(value)
    assert found is not None
    return found
