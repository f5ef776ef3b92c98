"""`BatchSampler`, with which programs cut a rollout into minibatches."""

from __future__ import annotations

from gradpath.domain.guards import ALWAYS
from gradpath.domain.values import Arguments, List, Segment, Value
from gradpath.models import api
from gradpath.models.api import Machine


@api.function("torch.utils.data", "BatchSampler", whole=True)
def _batch_sampler(vm: Machine, arguments: Arguments) -> Value:
    """Each batch is a list of positions. Unless it is dropped, the last may be shorter."""
    is_even = arguments.get(2, "drop_last") is True
    size = api.number(vm, arguments.get(1, "batch_size")) if is_even else vm.numbers.symbol(1)

    def batch(_: object) -> List:
        return List(vm, [api.random_draw(scalar="int"), Segment(ALWAYS, vm.numbers.subtract(size, 1))])

    return api.stream(vm.numbers.symbol(1), batch)
