"""Probes the classes of `torch.distributions` whose parameters are tensors."""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch import distributions as td

from gradpath.models.tables.behaviour import Behaviour
from gradpath.models.tables.distributions import CONSTRUCTOR
from tools.probe.calls import Seen, fresh_copy, kind_of, subsets
from tools.probe.observe import Refused, Trial, observe, sharing
from tools.probe.rows import rows_of
from tools.probe.tensors import real, seed

_METHODS_OF_A_VALUE = ("log_prob", "cdf", "icdf")
_METHODS = ("entropy", "perplexity", "sample", "rsample", "enumerate_support", *_METHODS_OF_A_VALUE)
_MATRICES = ("covariance_matrix", "precision_matrix", "scale_tril")
_PROPERTIES = ("mean", "stddev", "variance", "mode", "probs", "logits", *_MATRICES)


def _samples() -> dict[str, list[dict[str, Any]]]:
    """Constructor arguments. Each tensor is also tried as a number, where the class accepts one."""

    def tensors(*names: str, **fixed: object) -> list[dict[str, Any]]:
        later = [{name: real(4, 3) if name == names[0] else real(3) for name in names}] if len(names) > 1 else []
        return [{**fixed, **each} for each in ({name: real(4, 3) for name in names}, *later)]

    def either(**fixed: object) -> list[dict[str, Any]]:
        return [{**fixed, name: real(*shape)} for name in ("probs", "logits") for shape in ((4, 3), (3,))]

    by_odds = ("Bernoulli", "Categorical", "OneHotCategorical", "OneHotCategoricalStraightThrough", "Geometric")
    by_location = ("Normal", "LogNormal", "Laplace", "Cauchy", "Gumbel", "LogisticNormal")
    matrices = (torch.eye(3) * 0.5, torch.eye(3).repeat(4, 1, 1) * 0.5)
    return {
        **{name: either() for name in (*by_odds, "ContinuousBernoulli")},
        **{name: either(total_count=5) for name in ("Multinomial", "Binomial", "NegativeBinomial")},
        **{name: either(temperature=torch.tensor(0.5)) for name in ("RelaxedBernoulli", "RelaxedOneHotCategorical")},
        **{name: tensors("loc", "scale") for name in by_location},
        **{name: tensors("scale") for name in ("HalfNormal", "HalfCauchy")},
        **{name: tensors("rate") for name in ("Exponential", "Poisson")},
        **{name: tensors("concentration", "rate") for name in ("Gamma", "InverseGamma")},
        **{name: tensors("concentration1", "concentration0") for name in ("Beta", "Kumaraswamy")},
        "Dirichlet": tensors("concentration"),
        "Chi2": tensors("df"),
        "StudentT": tensors("df", "loc", "scale"),
        "FisherSnedecor": tensors("df1", "df2"),
        "Pareto": tensors("scale", "alpha"),
        "Weibull": tensors("scale", "concentration"),
        "VonMises": tensors("loc", "concentration"),
        "Uniform": [{"low": real(4, 3), "high": real(*shape) + 2} for shape in ((4, 3), (3,))],
        "MultivariateNormal": [{"loc": real(4, 3), name: each} for name in _MATRICES for each in matrices],
        "LowRankMultivariateNormal": [{"loc": real(4, 3), "cov_factor": real(4, 3, 2), "cov_diag": real(4, 3)}],
    }


def probe_distributions() -> dict[str, Any]:
    seed()
    return {name: _entry(getattr(td, name), samples) for name, samples in sorted(_samples().items())}


def _entry(cls: type[td.Distribution], samples: list[dict[str, Any]]) -> dict[str, Any]:
    seed()
    arguments = list(inspect.signature(cls).parameters)
    example = cls(**samples[0])
    properties = [
        name for name in dict.fromkeys((*_PROPERTIES, *arguments)) if name != "validate_args" and _has(example, name)
    ]
    members: dict[str, list[Seen]] = defaultdict(list)
    for sample in samples:
        for given in _with_numbers(cls, sample) if sample is samples[0] else [sample]:
            for member, seen in _Instance(cls, arguments, given).observations(properties):
                members[member].append(seen)
    return {
        "arguments": arguments,
        "has_rsample": example.has_rsample,
        "properties": sorted(name for name in properties if name in members),
        "members": {member: rows_of(seen) for member, seen in sorted(members.items())},
    }


def _has(example: td.Distribution, name: str) -> bool:
    try:
        return isinstance(getattr(example, name, None), Tensor)
    except NotImplementedError:
        return False


def _with_numbers(cls: type[td.Distribution], sample: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    choices = [(value, float(value.mean())) if isinstance(value, Tensor) else (value,) for value in sample.values()]
    for values in product(*choices):
        given: dict[str, Any] = dict(zip(sample, values, strict=True))
        try:
            cls(**given)
        except (AttributeError, TypeError, ValueError):
            continue
        yield given


def _stored(owner: object, path: str = "") -> dict[str, tuple[object, str]]:
    """Where a distribution keeps each tensor, including those of the distributions and transforms inside it."""
    places = {}
    for attribute, value in vars(owner).items():
        if isinstance(value, Tensor):
            places[path + attribute] = (owner, attribute)
        for number, inner in enumerate(value if isinstance(value, list) else [value]):
            # A transform and its inverse refer to each other.
            if isinstance(inner, td.Distribution | td.Transform) and attribute != "_inv":
                places.update(_stored(inner, f"{path}{attribute}{number}."))
    return places


class _Instance:
    """One set of constructor arguments."""

    def __init__(self, cls: type[td.Distribution], arguments: list[str], given: Mapping[str, Any]) -> None:
        self._cls = cls
        self._arguments = arguments
        self._given = {arguments.index(name): value for name, value in given.items()}
        self._slots = [slot for slot, value in self._given.items() if isinstance(value, Tensor)]
        self._value_slot = len(arguments)
        self._value = cls(**given).sample()
        # The tensors that are stored for a parameter are those that require grad when only it does.
        self._paths = {
            slot: [path for path, place in _stored(self._build({slot})[0]).items() if getattr(*place).requires_grad]
            for slot in self._slots
        }

    def observations(self, properties: list[str]) -> Iterator[tuple[str, Seen]]:
        for attached in subsets(self._slots):
            kinds = {slot: kind_of(value, slot in attached) for slot, value in self._given.items()}
            yield CONSTRUCTOR, Seen(kinds, self._constructor(attached), frozenset(), False)
            for member in (*_METHODS, *properties):
                for value in "tg" if member in _METHODS_OF_A_VALUE else [""]:
                    with suppress(Refused):
                        behaviour = self._member(member, attached, value)
                        yield member, Seen({**kinds, self._value_slot: value or "n"}, behaviour, frozenset(), False)

    def _build(self, attached: frozenset[int] | set[int]) -> tuple[td.Distribution, Trial]:
        leaves: dict[int, list[Tensor]] = {slot: [] for slot in attached}
        tensors: dict[int, Any] = {slot: fresh_copy(self._given[slot], leaves.get(slot)) for slot in self._slots}
        made = self._cls(**{self._arguments[slot]: value for slot, value in (self._given | tensors).items()})
        return made, Trial(None, {slot: [tensor] for slot, tensor in tensors.items()}, leaves)

    def _tensors(self, made: td.Distribution, slot: int) -> list[Tensor]:
        places = _stored(made)
        return [getattr(*places[path]) for path in self._paths[slot]]

    def _constructor(self, attached: frozenset[int]) -> Behaviour:
        def run() -> Trial:
            made, trial = self._build(attached)
            stored = {slot: self._tensors(made, slot) for slot in self._slots}
            # Sums save nothing, so one backward from here walks exactly the nodes that `__init__` recorded.
            total = sum((tensor.sum() for tensors in stored.values() for tensor in tensors), torch.zeros(()))
            state = {self._arguments[slot]: tensors[0] for slot, tensors in stored.items() if len(tensors) == 1}
            return replace(trial, result=total, state=state)

        made, trial = self._build(attached)
        kept = {each for slot in self._slots for each in sharing(trial.arguments[slot], self._tensors(made, slot))}
        alias = "fresh" if True not in kept else "maybe" if False in kept else "view"
        return replace(observe(run), alias=alias)

    def _member(self, member: str, attached: frozenset[int], value_kind: str) -> Behaviour:
        value = self._value.clamp(0.1, 0.9) if member == "icdf" else self._value
        if value_kind == "g" and not value.is_floating_point():
            raise Refused("the value cannot require grad")

        def run() -> Trial:
            made, _ = self._build(attached)
            leaves = self._cut_from_constructor(made, attached)
            arguments = {slot: self._tensors(made, slot) for slot in self._slots}
            if value_kind == "g":
                leaves[self._value_slot] = []
            if value_kind:
                arguments[self._value_slot] = [fresh_copy(value, leaves.get(self._value_slot))]
            try:
                result = getattr(made, member)
                if member in _METHODS:
                    result = result(*arguments.get(self._value_slot, ()))
            except (AttributeError, TypeError, ValueError, RuntimeError) as error:
                raise Refused(str(error)) from error
            return Trial(result, arguments, leaves)

        seen = observe(run)
        state = tuple(sorted(self._arguments[slot] for slot in seen.saves if slot != self._value_slot))
        return replace(seen, saves_state=state)

    def _cut_from_constructor(self, made: td.Distribution, attached: frozenset[int]) -> dict[int, list[Tensor]]:
        """Put copies in place of the stored tensors, so that a backward walks only the nodes of the member."""
        leaves: dict[int, list[Tensor]] = {slot: [] for slot in attached}
        places = _stored(made)
        originals = {path: getattr(*place) for path, place in places.items()}
        copies: dict[int, Tensor] = {}
        for path, original in originals.items():
            if id(original) not in copies:
                behind: list[Tensor] = []
                copies[id(original)] = fresh_copy(original, behind if original.requires_grad else None)
                for slot in attached:
                    leaves[slot] += behind if path in self._paths[slot] else []
            setattr(*places[path], copies[id(original)])
        return leaves
