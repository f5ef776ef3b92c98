"""Probes functions, tensor methods and operators."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from gradpath.models.tables.operations import bind
from gradpath.models.tables.patterns import pattern_of
from tools.probe.calls import Experiment, Sample, Seen, kind_of
from tools.probe.observe import Refused, tensors_in
from tools.probe.operation_samples import samples_by_name
from tools.probe.rows import rows_of, without_repeats
from tools.probe.signatures import resolve, signature
from tools.probe.tensors import seed

# How many derived samples may ask the same question. Each costs about twenty calls of backward.
MAX_TRIES = 3


def probe_operations() -> dict[str, Any]:
    entries = {}
    # Many names are bound to one function, such as `conv2d` and `nn.functional.conv2d`.
    probed: dict[object, dict[str, Any] | None] = {}
    for name, samples in sorted(samples_by_name().items()):
        if (function := resolve(name)) is None:
            continue
        key = (function, *samples)
        if key not in probed:
            probed[key] = _Prober(name, function, samples).entry()
        if entry := probed[key]:
            entries[name] = entry
    # A move between devices copies and a move to the same device does not, which one device cannot show.
    entries["cpu"]["rows"] = {pattern: {**row, "alias": "maybe"} for pattern, row in entries["cpu"]["rows"].items()}
    entries["cuda"] = entries["cpu"]
    return without_repeats(dict(sorted(entries.items())))


class _Prober:
    """Runs an operation's samples, then simpler ones derived from them, and learns which options matter."""

    def __init__(self, name: str, function: Callable[..., object], samples: Sequence[Sample]) -> None:
        self._function = function
        self._samples = samples
        self._parameters, self._positional = signature(name, function, samples)
        self._tried: dict[str, list[Seen]] = {}
        self._options: set[int] = set()

    def entry(self) -> dict[str, Any] | None:
        seed()
        pending = deque(sample for sample in self._samples if self._observe(sample))
        tries: Counter[object] = Counter()
        expanded: set[object] = set()
        while pending:
            sample = pending.popleft()
            for slot, simpler in self._simplified(sample):
                kinds = dict(zip(self._slots(simpler), map(kind_of, simpler.values), strict=True))
                overload = (pattern_of(kinds, self._options), len(simpler.args))
                # An option of unknown effect gets its tries for each of its values.
                purpose: object = overload
                if slot is not None and slot not in self._options:
                    purpose = (slot, repr(sample.values[self._slots(sample).index(slot)]))
                tries[purpose] += 1
                if tries[purpose] > MAX_TRIES and overload in expanded:
                    continue
                if not (observed := self._observe(simpler)):
                    continue
                if slot is not None and _differ(self._observe(sample), observed):
                    self._options.add(slot)
                if overload not in expanded:
                    expanded.add(overload)
                    pending.append(simpler)
        observations = [seen for group in self._tried.values() for seen in group]
        if not observations:
            return None
        return {
            "parameters": self._parameters,
            "positional": self._positional,
            **({"options": sorted(self._options)} if self._options else {}),
            "rows": rows_of(observations, self._options),
        }

    def _slots(self, sample: Sample) -> list[int]:
        slots = bind(self._parameters, self._positional, len(sample.values), list(sample.kwargs))
        return [-1 if slot is None else slot for slot in slots]

    def _identity(self, sample: Sample) -> str:
        described = (
            value if kind_of(value) in "sn" else [(each.shape, each.dtype) for each in tensors_in(value)]
            for value in sample.values
        )
        return repr(dict(zip(self._slots(sample), described, strict=True)))

    def _observe(self, sample: Sample) -> list[Seen]:
        identity = self._identity(sample)
        if identity not in self._tried:
            slots = self._slots(sample)
            try:
                found = (
                    [] if -1 in slots else Experiment(self._function, sample, slots, self._parameters).observations()
                )
            except Refused:
                found = []
            self._tried[identity] = found
        return self._tried[identity]

    def _simplified(self, sample: Sample) -> Iterator[tuple[int | None, Sample]]:
        """The sample with one argument left out, or one tensor made a number. The slot is that of a dropped option."""
        several = sum(isinstance(value, Tensor) for value in sample.values) > 1
        for position, (slot, value) in enumerate(zip(self._slots(sample), sample.values, strict=True)):
            option = slot if kind_of(value) == "s" else None
            if position >= len(sample.args):
                keyword = list(sample.kwargs)[position - len(sample.args)]
                yield option, Sample(sample.args, {key: each for key, each in sample.kwargs.items() if key != keyword})
            elif position == len(sample.args) - 1 and position > 0:
                yield option, Sample(sample.args[:-1], sample.kwargs)
            elif isinstance(value, Tensor) and position > 0:
                yield None, sample.replacing(position, None)
            if several and isinstance(value, Tensor):
                yield None, sample.replacing(position, 1.5 if value.is_floating_point() else 1)


def _differ(with_option: Sequence[Seen], without: Sequence[Seen]) -> bool:
    if bool(with_option[0].shapes | without[0].shapes) and not with_option[0].shapes & without[0].shapes:
        return True

    def essence(seen: Seen) -> object:
        return replace(seen.behaviour, single_node=True)

    return list(map(essence, with_option)) != list(map(essence, without))
