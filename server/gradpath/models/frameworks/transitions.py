"""Marks the results of an environment's step, so that they keep their meaning wherever they are stored."""

from __future__ import annotations

from collections.abc import Iterable

from gradpath.autograd.graph import Edge, Node, Signal
from gradpath.domain.guards import ALWAYS, NEVER, Guard, literal, negate
from gradpath.domain.values import ABSENT, Dict, Instance, List, Origin, Truth, Unknown, Value, scalar_of, some
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.frameworks import gym_versions
from gradpath.models.numpy import arrays
from gradpath.models.operands import nodes_of

_RESULTS = (Signal.OBSERVATION, Signal.REWARD, Signal.TERMINATION, Signal.TRUNCATION)
_ENDS = _RESULTS[2:]


def signal(vm: Machine, kind: Signal, sources: Iterable[Node] = ()) -> Node:
    node = api.autograd_of(vm).node("unknown", [Edge(source, ALWAYS, NEVER, 0) for source in sources])
    node.signal = kind
    return node


def follows_gym(receiver: Value, result: Value) -> bool:
    """Whether the program's own class has Gym's interface: it resets, and a step gives a reward and then an end."""
    if type(receiver) is not Instance or receiver.cls.find("reset") is ABSENT or type(result) is not List:
        return False
    if not (result.kind == "tuple" and result.is_exact and result.cls is None and 3 <= len(result.entries) <= 5):
        return False
    _, reward, end, *rest = result.elements
    is_flag = type(end) is Truth or scalar_of(end) == "bool"
    return (bool(rest) and type(rest[-1]) is Dict) or (is_flag and scalar_of(reward) not in (None, "bool"))


def is_step(vm: Machine, method: Unknown) -> bool:
    """Whether an unseen object is used as an environment: it was reset, and this result is unpacked as Gym's are."""
    was_reset = type(method.parent) is Unknown and ("attribute", "reset") in method.parent.derived
    return was_reset and gym_versions.is_unpacked(vm.frame.source.tree, vm.node)


def marked(vm: Machine, result: Value) -> Value:
    """What a step returned. Both of Gym's versions agree on the first three results."""
    if type(result) is Unknown:
        for position, kind in enumerate(_RESULTS):
            _as(vm, kind, api.derive(result, ("item", position)))
    if type(result) is not List:
        return result
    values = result.elements
    signals = [_as(vm, kind, each) for kind, each in zip(_RESULTS[: max(3, len(values) - 1)], values, strict=False)]
    return api.make_tuple(vm, [*signals, *values[len(signals) :]])


def _as(vm: Machine, kind: Signal, value: Value) -> Value:
    sources = nodes_of(value)
    if any(source.reach for source in sources):
        return value  # A differentiable simulator's results stay in the graph.
    if type(value) is arrays.Array or (type(value) is Unknown and value.is_plain):
        value.sources = (signal(vm, kind, sources),)
        if type(value) is Unknown and kind in _ENDS:
            value.is_read_out = True
    elif kind is Signal.REWARD and scalar_of(value):
        return some(scalar_of(value), (signal(vm, kind, sources),))
    elif kind in _ENDS and type(value) in (bool, Truth):
        node = signal(vm, kind)
        node.has_constant = type(value) is bool
        return _flag(api.truth(vm, value), (node,))
    return value


def _flag(holds: Guard, sources: tuple[Origin, ...]) -> Unknown:
    """A Boolean that has a provenance, and answers each test as it did without."""
    flag = some("bool", sources)
    flag.tests["truth",], flag.constants = holds, {True: holds, False: negate(holds)}
    flag.bounds = [((0, False), NEVER), ((0, True), negate(holds)), ((1, False), negate(holds)), ((1, True), ALWAYS)]
    return flag


def mask(vm: Machine, guard: Guard, then: Value, otherwise: Value) -> Value:
    """`0.0 if done else 1.0` or `not done`, as the arithmetic on the episode's end that it is."""
    if not isinstance(then, (int, float)) or not isinstance(otherwise, (int, float)) or {then, otherwise} != {0, 1}:
        return ABSENT
    tests = vm.logic.support(guard)
    about = [vm.logic.decisions[index].about for index in tests]
    ends = [node for each in about for node in each if isinstance(node, Node) and node.signal in _ENDS]
    at_end, before = (vm.logic.cofactor(guard, dict.fromkeys(tests, outcome)) for outcome in (True, False))
    if len(ends) != len(tests) or at_end == before:
        return ABSENT
    flag = some("bool", tuple(ends))
    is_flag = (then if at_end else otherwise) == 1
    sources = flag.sources if is_flag else vm.host.computed("sub", (1, flag))
    if bool in (type(then), type(otherwise)):
        return _flag(literal(guard, bool(then)), sources)
    result = some(scalar_of(then, otherwise), sources)
    result.number = vm.numbers.pick(guard, int(then), int(otherwise))
    return result
