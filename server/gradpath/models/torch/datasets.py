"""`torch.utils.data`: datasets, samplers and loaders."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from gradpath.autograd.faults import GraphCopied
from gradpath.autograd.graph import Tensor
from gradpath.autograd.types import UNKNOWN_TYPE, Axis, AxisKind
from gradpath.domain.guards import ALWAYS
from gradpath.domain.integers import Number
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Dict,
    Instance,
    List,
    Segment,
    Slice,
    State,
    Unknown,
    Value,
    datum,
    scalar_of,
)
from gradpath.models import api, shapes
from gradpath.models.api import Machine, autograd_of
from gradpath.models.numpy import arrays
from gradpath.models.operands import nodes_of, operand
from gradpath.models.torch import operations

PACKAGE = "torch.utils.data"


@dataclass
class _Loader(State):
    batches: Number


def _hold_tensors(vm: Machine, dataset: Instance, arguments: Arguments) -> None:
    dataset.attrs["tensors"] = List(vm, arguments.entries or arguments.positional, "tuple")


def _row(vm: Machine, dataset: Instance, arguments: Arguments) -> Value:
    tensors = api.get_attribute(vm, dataset, "tensors")
    row = api.mapped(vm, tensors, lambda tensor, give: give(api.get_item(vm, tensor, arguments.get(0))))
    return api.collect(vm, row, "tuple")


def _hold_loader(vm: Machine, loader: Instance, arguments: Arguments) -> None:
    loader.attrs.update(
        dataset=arguments.get(0, "dataset"),
        batch_size=arguments.get(1, "batch_size", 1),
        num_workers=arguments.get(5, "num_workers", 0),
        collate_fn=arguments.get(7, "collate_fn"),
    )
    batches = vm.numbers.symbol(1)
    # A loader that is made anew in a loop holds a rollout or the like, and not a whole dataset.
    batches.is_large = vm.passes.write_set is None
    loader.state = _Loader(batches)


def _batch_count(vm: Machine, loader: Instance, arguments: Arguments) -> Number:
    state = loader.state_as(_Loader)
    return vm.numbers.symbol(1) if state is None else state.batches


def collate(vm: Machine, sample: Value, depth: int = 3, size: Number | None = None) -> Value:
    """A batch of samples like this one."""
    size = vm.numbers.symbol(1) if size is None else size
    own = shapes.of_data(vm, sample) if type(sample) is not List else UNKNOWN_TYPE
    axes = None if own.axes is None else (Axis(size, AxisKind.BATCH, "batch_size", vm.site()), *own.axes)
    if isinstance(sample, Tensor):
        batch = operations.apply(vm, "stack", Arguments([List(vm, [sample])]))
        return operations.reshaped(batch, axes)
    inner = partial(collate, vm, depth=depth - 1, size=size)
    if type(sample) is List and depth and sample.is_exact:
        return api.list_like(vm, sample, [vm.each(vm.read(each), inner) for each in sample.elements])
    if type(sample) is Dict and depth:
        mapping = api.copy_dict(vm, sample)
        mapping.slots = {key: vm.each(vm.read(value), inner) for key, value in sample.slots.items()}
        return mapping
    if isinstance(sample, arrays.Array) or scalar_of(sample):
        return autograd_of(vm).constant(own._replace(axes=axes, is_array=False), "tensor", nodes_of(sample))
    return sample if type(sample) is Unknown or sample is ABSENT else Unknown()


def _hand_back(vm: Machine, loader: Instance, batch: Value, is_collated: bool) -> None:
    """A worker process can return no tensor that has a graph."""
    autograd, workers = autograd_of(vm), api.get_attribute(vm, loader, "num_workers")
    if workers == 0 or type(batch) is Unknown:
        return
    for guard, tensor in operand(autograd, List(vm, vm.contents(batch)) if type(batch) is Dict else batch):
        attached = vm.logic.and_(guard, tensor.node.attached)
        if attached and not tensor.node.assumption:
            where = vm.logic.and_(attached, api.truth(vm, workers))
            autograd.fault(GraphCopied(is_deepcopy=False, is_collated=is_collated), tensor.node, where)


def _batch_size(vm: Machine, loader: Instance) -> Number:
    """The last batch may be short."""
    most, sizes = api.get_attribute(vm, loader, "batch_size"), shapes.sizes_of(vm)
    return sizes.collected(sizes.fresh()) if isinstance(most, int) and most > 1 else sizes.fresh()


def _batches(vm: Machine, loader: Instance, arguments: Arguments) -> Value:
    """Batch number n holds sample number n, so no sample comes twice in one epoch."""
    dataset, custom = api.get_attribute(vm, loader, "dataset"), api.get_attribute(vm, loader, "collate_fn")
    node, is_unbatched = vm.node, api.get_attribute(vm, loader, "batch_size") is None

    def converted(sample: Value) -> Value:
        return sample if isinstance(sample, Tensor) else Unknown()

    def batch(sample: Value) -> Value:
        vm.node = node
        if is_unbatched:
            result = api.call(vm, custom, Arguments([sample])) if custom else vm.each(sample, converted)
        elif custom is not None:
            result = api.call(vm, custom, Arguments([List(vm, [sample, Segment(ALWAYS, vm.numbers.symbol(0))])]))
        else:
            result = vm.each(sample, partial(collate, vm, size=_batch_size(vm, loader)))
        vm.node = node
        _hand_back(vm, loader, result, is_collated=custom is None)
        return result

    if type(dataset) is Instance and dataset.cls.find("__getitem__") is ABSENT and dataset.payload is None:
        return api.mapped(vm, dataset, lambda sample, give: give(batch(sample)))

    def at(position: Number) -> Value:
        vm.node = node
        return batch(api.get_item(vm, dataset, position))

    return api.stream(_batch_count(vm, loader, arguments), at)


@api.function(PACKAGE, "default_collate")
def _default_collate(vm: Machine, arguments: Arguments) -> Value:
    return vm.each(api.get_item(vm, arguments.get(0), 0), partial(collate, vm))


def _part_of(vm: Machine, dataset: Value, length: Value) -> Value:
    if type(dataset) is Unknown:
        return dataset
    part = api.instantiate(vm, f"{PACKAGE}.Subset")
    part.attrs.update(dataset=dataset, _length=length if type(length) is int else vm.numbers.symbol(1))
    return part


@api.function(PACKAGE, "random_split")
def _random_split(vm: Machine, arguments: Arguments) -> Value:
    dataset, lengths = arguments.get(0, "dataset"), arguments.get(1, "lengths")
    return api.collect(vm, api.mapped(vm, lengths, lambda length, give: give(_part_of(vm, dataset, length))))


def _hold_subset(vm: Machine, part: Instance, arguments: Arguments) -> None:
    indices = arguments.get(1, "indices")
    length = None if indices is None else api.length(vm, indices)
    part.attrs.update(dataset=arguments.get(0, "dataset"), indices=indices, _length=length)


def _subset_row(vm: Machine, part: Instance, arguments: Arguments) -> Value:
    """The sample at a position stands for the one that it means. A slice takes rows that we cannot count."""
    key = arguments.get(0)
    return api.get_item(vm, api.get_attribute(vm, part, "dataset"), datum() if type(key) is Slice else key)


for _name in ("Dataset", "IterableDataset", "Sampler"):
    api.define_class(f"{PACKAGE}.{_name}", {"__init__": api.nothing})
api.define_class(
    f"{PACKAGE}.TensorDataset",
    {
        "__init__": _hold_tensors,
        "__getitem__": _row,
        "__len__": lambda vm, dataset, _: api.length(
            vm, api.get_item(vm, api.get_attribute(vm, dataset, "tensors"), 0)
        ),
    },
    f"{PACKAGE}.Dataset",
)
api.define_class(f"{PACKAGE}.DataLoader", {"__init__": _hold_loader, "__iter__": _batches, "__len__": _batch_count})
api.define(
    PACKAGE,
    "RandomSampler SequentialSampler SubsetRandomSampler WeightedRandomSampler DistributedSampler",
    api.plain_data,
    whole=True,
)
api.define_class(
    f"{PACKAGE}.Subset",
    {
        "__init__": _hold_subset,
        "__getitem__": _subset_row,
        "__len__": lambda vm, part, _: api.get_attribute(vm, part, "_length"),
    },
    f"{PACKAGE}.Dataset",
)
for _name in ("dataset", "dataloader", "sampler", "distributed"):
    api.alias(f"{PACKAGE}.{_name}", PACKAGE)
