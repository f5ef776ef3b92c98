"""`torch.utils.data`: datasets, samplers and loaders."""

from __future__ import annotations

from functools import partial

from gradpath.autograd.graph import Tensor
from gradpath.domain.guards import ALWAYS
from gradpath.domain.integers import Number
from gradpath.domain.values import ABSENT, Arguments, Dict, Instance, List, Part, Unknown, Value, datum, sources_of
from gradpath.interpreter.containers import dicts, lists
from gradpath.interpreter.evaluation import attributes, calls, operators
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.models.numpy import arrays
from gradpath.models.registry import alias, autograd_of, define, define_class, function, nothing
from gradpath.models.torch import operations
from gradpath.models.torch.modules import on_instance

PACKAGE = "torch.utils.data"


def _hold_tensors(vm: Machine, dataset: Instance, arguments: Arguments) -> None:
    dataset.attrs["tensors"] = List(vm, arguments.entries or arguments.positional, "tuple")


def _row(vm: Machine, dataset: Instance, arguments: Arguments) -> Value:
    tensors = attributes.get(vm, dataset, "tensors")
    row = iteration.mapped(vm, tensors, lambda tensor, give: give(operators.subscript(vm, tensor, arguments.get(0))))
    return iteration.collect(vm, row, "tuple")


def _hold_loader(vm: Machine, loader: Instance, arguments: Arguments) -> None:
    loader.attrs.update(
        dataset=arguments.get(0, "dataset"),
        batch_size=arguments.get(1, "batch_size", 1),
        collate_fn=arguments.get(6, "collate_fn"),
    )
    loader.state = vm.numbers.symbol(1)


def collate(vm: Machine, sample: Value, depth: int = 3) -> Value:
    """A batch of samples like this one."""
    if isinstance(sample, Tensor):
        batch = operations.apply(vm, "stack", Arguments([List(vm, [sample])]))
        batch.shape = None if sample.shape is None else (None, *sample.shape)
        return batch
    if type(sample) is List and depth and sample.is_exact:
        return lists.like(
            vm, sample, [vm.each(vm.read(entry), partial(collate, vm, depth=depth - 1)) for entry in sample.entries]
        )
    if type(sample) is Dict and depth:
        batch = dicts.copy(vm, sample)
        batch.slots = {
            key: vm.each(vm.read(value), partial(collate, vm, depth=depth - 1)) for key, value in sample.slots.items()
        }
        return batch
    if isinstance(sample, (int, float, arrays.Array)):
        return autograd_of(vm).constant(None, None, "tensor", sources_of([sample]))
    return sample if type(sample) is Unknown or sample is ABSENT else Unknown()


def _batches(vm: Machine, loader: Instance, arguments: Arguments) -> Value:
    """Batch number n holds sample number n, so no sample comes twice in one epoch."""
    dataset, custom = attributes.get(vm, loader, "dataset"), attributes.get(vm, loader, "collate_fn")
    node = vm.node

    def batch(sample: Value) -> Value:
        vm.node = node
        if custom is not None:
            return calls.call(vm, custom, Arguments([List(vm, [sample])]))
        return vm.each(sample, partial(collate, vm))

    if type(dataset) is Instance and dataset.cls.find("__getitem__") is ABSENT and dataset.payload is None:
        return iteration.mapped(vm, dataset, lambda sample, give: give(batch(sample)))

    def at(position: Number) -> Value:
        vm.node = node
        return batch(operators.subscript(vm, dataset, position))

    return iteration.Stream([Part(ALWAYS, loader.state or vm.numbers.symbol(1), at)])


@function(PACKAGE, "default_collate")
def _default_collate(vm: Machine, arguments: Arguments) -> Value:
    return vm.each(operators.subscript(vm, arguments.get(0), 0), partial(collate, vm))


for _name in ("Dataset", "IterableDataset", "Sampler"):
    define_class(f"{PACKAGE}.{_name}", {"__init__": nothing})
define_class(
    f"{PACKAGE}.TensorDataset",
    {
        "__init__": on_instance(_hold_tensors),
        "__getitem__": on_instance(_row),
        "__len__": lambda vm, given: iteration.length(
            vm, operators.subscript(vm, attributes.get(vm, given.get(0), "tensors"), 0)
        ),
    },
    f"{PACKAGE}.Dataset",
)
define_class(
    f"{PACKAGE}.DataLoader",
    {
        "__init__": on_instance(_hold_loader),
        "__iter__": on_instance(_batches),
        "__len__": on_instance(lambda vm, loader, _: loader.state),
    },
)
define(
    PACKAGE,
    "RandomSampler SequentialSampler SubsetRandomSampler WeightedRandomSampler BatchSampler DistributedSampler",
    lambda vm, _: datum(),
    whole=True,
)
define(PACKAGE, "Subset", lambda vm, given: given.get(0, "dataset"))
for _name in ("dataset", "dataloader", "sampler", "distributed"):
    alias(f"{PACKAGE}.{_name}", PACKAGE)
