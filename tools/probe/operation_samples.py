"""The sample calls of each operation: those of PyTorch's own test database, and ours."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db

from tools.probe.calls import Sample, is_unusual, kind_of
from tools.probe.observe import tensors_in
from tools.probe.own_samples import ALIASES, added_samples, replacement_samples
from tools.probe.signatures import has_option, resolve
from tools.probe.tensors import seed

# Private operations, prototypes that training code does not call, and solvers that crash on pivots of a wrong shape.
_LEFT_OUT = re.compile(
    r"^(_|torch\.|jiterator|masked\.|signal\.|sparse\.|native_|resize|to_sparse|chalf)"
    r"|(_backward|_forward|(?<!index)_copy|linear_cross_entropy|histogramdd|ldl_solve|lu_solve|lu_unpack)$"
)
MAX_READ = 120
MAX_PER_OVERLOAD = 4


def samples_by_name() -> dict[str, list[Sample]]:
    """Every name that may exist, with its samples. An in-place form is tried on those of the plain one."""
    samples: dict[str, list[Sample]] = defaultdict(list)
    aliases = dict(ALIASES)
    for info in op_db:
        if not _LEFT_OUT.search(info.name):
            samples[info.name] += _varied(resolve(info.name), _database_samples(info))
            aliases.update({alias.name.removeprefix("torch."): info.name for alias in info.aliases})
    # The database calls these two with their arguments in the order of the method.
    samples["Tensor.where"], samples["Tensor.polygamma"] = samples.pop("where"), samples.pop("polygamma")
    seed()
    samples.update(replacement_samples())
    for name, added in added_samples().items():
        samples[name] += added
    for name, found in samples.items():
        if has_option(resolve(name), "reduction"):
            samples[name] = found + [Sample(each.args, {**each.kwargs, "reduction": "none"}) for each in found[:2]]
    for alias, name in aliases.items():
        if not samples[alias]:
            samples[alias] = samples[name]
    for name in list(samples):
        # `detach_` changes a tensor's place in the graph and not its values, which no row can say.
        if not name.endswith("_") and name != "detach":
            samples.setdefault(f"{name}_", samples[name])
    return {name: found for name, found in samples.items() if found}


def _database_samples(info: Any) -> list[Sample]:
    supported = info.supported_dtypes("cpu")
    dtype = next((each for each in (torch.float32, torch.int64) if each in supported), None)
    if dtype is None:
        return []
    seed()
    found = []
    for each in islice(info.sample_inputs_func(info, "cpu", dtype, False), MAX_READ):
        # `inplace` is the business of the operation's `NAME_` form.
        kwargs = {key: value for key, value in each.kwargs.items() if key not in ("inplace", "requires_grad", "device")}
        sample = Sample((each.input, *each.args), kwargs)
        if not sample.degenerate and not any(isinstance(value, complex) for value in sample.values):
            found.append(sample.converted(Tensor.contiguous))
    return found


def _varied(function: Callable[..., object] | None, samples: Iterable[Sample]) -> list[Sample]:
    """A few samples for each set of arguments, chosen so that each shows the most that the others do not."""
    groups: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[repr(([kind_of(value) for value in sample.values], list(sample.kwargs)))].append(sample)
    chosen = []
    for group in groups.values():
        traits = [_traits(function, sample) for sample in group]
        for _ in range(MAX_PER_OVERLOAD):
            best = max(traits, key=len)
            if best:
                chosen.append(group[traits.index(best)])
                traits = [each - best for each in traits]
    return chosen


def _traits(function: Callable[..., object] | None, sample: Sample) -> set[str]:
    """What a sample can show. Nothing, if its result is degenerate."""
    copy = sample.converted(Tensor.clone)
    outputs = []
    # The name may exist only in its in-place form, or take its arguments in another order.
    with suppress(Exception):
        outputs = list(tensors_in(function(*copy.args, **copy.kwargs) if function else None))
    if any(map(is_unusual, outputs)):
        return set()
    tensors = list(tensors_in(sample.values))
    shapes = [tensor.shape for tensor in tensors]
    result_like = [output.shape == shape for output in outputs[:1] for shape in shapes]
    traits = {
        f"ranks {[len(shape) for shape in shapes]}",
        f"dtypes {[tensor.dtype for tensor in tensors]}",
        f"like the first {[shape == shapes[0] for shape in shapes]}",
        f"larger {[shape.numel() > shapes[0].numel() for shape in shapes]}",
        f"square {[len(set(shape)) == 1 for shape in shapes]}",
        f"outputs {len(outputs)}",
        f"result like {result_like}",
        f"result like the first {result_like[:1]}",
    }
    return traits | {f"{index} {value!r}" for index, value in enumerate(sample.values) if kind_of(value) == "s"}
