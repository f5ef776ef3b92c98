"""A tensor's value as Python sees it. The same reading of the same values is the same unknown."""

from __future__ import annotations

from collections.abc import Hashable

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import Basis
from gradpath.domain.values import Draw, Unknown, Value, datum
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.operands import read_out
from gradpath.models.torch import constancy


def note_question(answer: Value, subject: Value, question: Hashable) -> None:
    """Say how a tensor with no graph was read off another, so that a test of it goes the same way each time."""
    if isinstance(answer, Tensor) and isinstance(subject, Tensor) and not answer.node.attached:
        answer.question = (len(answer.storage.writes), (identity(subject), question))


def identity(tensor: Tensor) -> Hashable:
    """A key that is equal for tensors which are known to hold the same values."""
    version = len(tensor.storage.writes)
    asked = tensor.question
    return asked[1] if asked and asked[0] == version else (tensor, version)


def scalar(vm: Machine, tensor: Tensor) -> Value:
    """What `item()` and a truth test see."""
    if tensor.comparison is not None and not tensor.storage.writes:
        return api.compare(vm, *tensor.comparison)
    if tensor.arms and not any(real.node.attached for _, real in tensor.arms):
        return vm.merge([(guard, scalar(vm, real)) for guard, real in tensor.arms])
    return _number(vm, tensor, len(tensor.storage.writes))


@api.per_run
def _number(vm: Machine, tensor: Tensor, version: int) -> Unknown:
    number = datum(read_out(vm, tensor, "item"))
    number.is_read_out = True
    number.basis = Basis.DATA if tensor.arms else constancy.basis_of(vm, tensor.node)
    if tensor.question is not None:
        number = _answers(vm).setdefault(identity(tensor), number)
    if tensor.node.op in ("randint", "multinomial") or tensor.is_random:
        number.draw = Draw.WITH_REPLACEMENT
    return number


@api.per_run
def _answers(vm: Machine) -> dict[Hashable, Unknown]:
    return {}
