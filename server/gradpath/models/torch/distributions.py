"""`torch.distributions`, built from the table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import Distribution, NumpyArray
from gradpath.autograd.types import UNKNOWN_TYPE, TensorType
from gradpath.domain.guards import NEVER
from gradpath.domain.values import ABSENT, Arguments, Descriptor, Instance, List, Unknown, Value
from gradpath.models import api, tables
from gradpath.models.api import Library, Machine, Native, autograd_of
from gradpath.models.operands import detached, operand
from gradpath.models.tables import Behaviour
from gradpath.models.torch import distribution_types, operations
from gradpath.models.torch.call import Call
from gradpath.models.torch.containers import in_sequence
from gradpath.models.torch.modes import EnableGrad, no_grad

PACKAGE = "torch.distributions"
_BASE = f"{PACKAGE}.Distribution"
_METHODS = ("log_prob", "entropy", "sample", "rsample", "cdf", "icdf", "perplexity")
_ALSO_LAZY = frozenset(
    ("LowRankMultivariateNormal", name) for name in ("variance", "scale_tril", "covariance_matrix", "precision_matrix")
) | {("VonMises", "variance")}


@dataclass
class Parameters(Distribution):
    """The state of a distribution: the names that it was given, and what it stores for each."""

    table: tables.Distribution
    given: tuple[str, ...]
    stored: list[Value]
    made: Node

    def copied(self, copy: Callable[[Value], Value]) -> Parameters:
        return replace(self, stored=[copy(value) for value in self.stored])


def _kinds(needs: tuple[bool, ...]) -> tuple[str, ...]:
    return tuple("g" if need else "t" for need in needs)


def _initialise(table: tables.Distribution, vm: Machine, this: Instance, arguments: Arguments) -> None:
    autograd = autograd_of(vm)
    named = {name: arguments.get(i, name) for i, name in enumerate(table.arguments) if name != "validate_args"}
    given = tuple(name for name, value in named.items() if value is not None)
    values = [named[name] for name in given]
    operands = [operand(autograd, value, depth=0) for value in values]
    call = Call(autograd, table.name, operands, lambda needs: table.constructor(given, _kinds(needs)))
    call.node.owner, call.node.arguments = this, Arguments((), {name: named[name] for name in given})
    typed = distribution_types.construct(vm, this, table.name, {name: named[name] for name in given}, arguments)
    typed.noted_on(call.node)
    if call.behaviour.alias != "view":
        derived = autograd.tensor(call.node, typed.result() if len(given) == 1 else UNKNOWN_TYPE)
        # Some arguments may be kept as they are, but which is not known, so all count as derived.
        values = [derived if found else value for value, found in zip(values, operands, strict=True)]
        call.save_output(0, derived)
    this.state = Parameters(table.has_rsample, table, given, values, call.node)
    this.attrs.update(zip(given, values, strict=True))


def _member(name: str, vm: Machine, this: Instance, arguments: Arguments) -> Value:
    autograd, state = autograd_of(vm), this.state
    if not isinstance(state, Parameters):
        return Unknown(f"`{this.cls.name}` was not initialised in a way that we can follow")
    takes_value = name in ("log_prob", "cdf", "icdf")
    values = [*state.stored, *([arguments.get(0, "value")] if takes_value else [])]
    operands = [operand(autograd, value, depth=0) for value in values]
    count = len(state.stored)
    if state.table.member(name, state.given, ("t",) * count, "t" * takes_value) is None:
        distribution_types.member(vm, this, name, arguments)  # PyTorch may refuse it.
        return Unknown(f"`{state.table.name}.{name}` is not modelled")

    def lookup(needs: tuple[bool, ...]) -> Behaviour:
        kinds = _kinds(needs)
        behaviour = state.table.member(name, state.given, kinds[:count], "".join(kinds[count:])) or Behaviour()
        is_index = takes_value and isinstance(values[-1], (Tensor, NumpyArray)) and values[-1].dtype == "int64"
        if "Categorical" in state.table.name and takes_value and not is_index:
            # Any other value is converted to an index first, and that copy is what gets saved.
            return replace(behaviour, saves=tuple(position for position in behaviour.saves if position < count))
        return behaviour

    call = Call(autograd, f"{state.table.name}.{name}", operands, lookup)
    call.node.owner = this
    return call.output(0, distribution_types.member(vm, this, name, arguments).noted_on(call.node).result())


def _property(table: tables.Distribution, name: str) -> Descriptor:
    """The other forms of a parameter are lazy: computed once, and with grad whatever the mode."""
    if name not in table.arguments and (table.name, name) not in _ALSO_LAZY:
        return api.getter(partial(_member, name))
    return api.getter(
        lambda vm, this, given: EnableGrad(vm).run(vm, partial(_member, name, vm, this, given)), cached=True
    )


def _distribution_class(name: str, find: api.Find) -> Value:
    table = tables.distribution(name)
    if table is None:
        return Library(PACKAGE) if name.islower() else ABSENT
    methods: dict[str, api.Method] = {method: partial(_member, method) for method in _METHODS}
    getters = {each: _property(table, each) for each in table.properties}
    methods["__init__"] = partial(_initialise, table)
    return api.make_class(f"{PACKAGE}.{name}", methods, find(_BASE), **getters, has_rsample=table.has_rsample)


def _wrap(vm: Machine, this: Instance, arguments: Arguments) -> None:
    this.attrs["base_dist"] = next(iter(arguments.values()), None)
    this.attrs["transforms"] = arguments.get(1, "transforms")
    this.attrs["reinterpreted_batch_ndims"] = arguments.get(1, "reinterpreted_batch_ndims")


def _of_base(name: str, vm: Machine, this: Instance, arguments: Arguments) -> Value:
    member = api.get_attribute(vm, api.get_attribute(vm, this, "base_dist"), name)
    return api.call(vm, member, arguments) if name in _METHODS else member


def _summed(name: str, vm: Machine, this: Instance, arguments: Arguments) -> Value:
    inner, count = _of_base(name, vm, this, arguments), api.get_attribute(vm, this, "reinterpreted_batch_ndims")
    dims = api.make_tuple(vm, range(-count, 0)) if type(count) is int and count > 0 else Unknown(is_plain=True)
    return operations.apply(vm, "sum", Arguments([inner, dims]))


def _mixed(vm: Machine, op: str, values: list[Value], typed: TensorType = UNKNOWN_TYPE) -> Tensor:
    """Some differentiable function of the values. Which of them it saves is not known, only that it saves."""
    autograd = autograd_of(vm)
    behaviour = Behaviour(
        attached=(True,), flows=tuple(range(len(values))), frees=True, dtype=("float",), single_node=False
    )
    call = Call(autograd, op, [operand(autograd, value) for value in values], lambda _: behaviour)
    return call.output(0, typed)


def _transformed(name: str, vm: Machine, this: Instance, arguments: Arguments) -> Value:
    inner = _of_base(name, vm, this, arguments)
    transforms = api.get_attribute(vm, this, "transforms")
    steps = vm.contents(transforms) if type(transforms) is List else [transforms]
    seen = [each for each in steps if type(each) is Instance and not each.cls.opaque]
    if name != "log_prob" and len(seen) == len(steps) and any(each.cls.node for each in seen):
        chain = partial(in_sequence, vm, List(vm, steps), inner)
        return no_grad(vm).run(vm, chain) if name == "sample" else chain()
    typed = distribution_types.transformed(vm, inner, transforms)
    result = _mixed(vm, "transform", [inner, *_tensors_in(vm, transforms)], typed)
    result.node.frees = NEVER
    return detached(vm, result) if name == "sample" else result


def _tensors_in(vm: Machine, value: Value, depth: int = 3) -> list[Value]:
    """The tensors and unknowns that a distribution or a transform is made of."""
    if isinstance(value, Tensor) or (type(value) is Unknown and not value.is_plain):
        return [value]
    return [found for inner in vm.contents(value) for found in _tensors_in(vm, inner, depth - 1)] if depth else []


def _divergence(vm: Machine, arguments: Arguments) -> Value:
    return _mixed(
        vm,
        "kl_divergence",
        [List(vm, _tensors_in(vm, value)) for value in arguments.values()],
        distribution_types.divergence(vm, arguments),
    )


def _transform(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    return _mixed(vm, "transform", [arguments.get(0), *_tensors_in(vm, this)])


def _hold(vm: Machine, this: Instance, arguments: Arguments) -> None:
    this.attrs["arguments"] = List(vm, arguments.values())


api.define_class(_BASE, {"__init__": api.nothing}, set_default_validate_args=Native(api.nothing))
api.define_class(
    f"{PACKAGE}.Independent",
    {
        "__init__": _wrap,
        **{name: partial(_of_base, name) for name in ("sample", "rsample")},
        **{name: partial(_summed, name) for name in ("log_prob", "entropy")},
    },
    _BASE,
    **{name: api.getter(partial(_of_base, name)) for name in ("mean", "mode", "stddev", "variance")},
)
api.define_class(
    f"{PACKAGE}.TransformedDistribution",
    {"__init__": _wrap, **{name: partial(_transformed, name) for name in ("sample", "rsample", "log_prob")}},
    _BASE,
)
api.define_class(
    f"{PACKAGE}.Transform",
    {"__init__": api.nothing, "__call__": lambda vm, this, given: api.call_method(vm, this, "_call", given.get(0))},
)
for _name in ("Tanh", "Affine", "Exp", "Sigmoid", "Compose", "Softplus"):
    api.define_class(f"{PACKAGE}.{_name}Transform", {"__init__": _hold, "__call__": _transform})
api.define(PACKAGE, "kl_divergence", _divergence)
api.resolve_with(PACKAGE, _distribution_class)
