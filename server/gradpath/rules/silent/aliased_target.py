"""`aliased-target`: a weight copy's source and destination are one object."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from gradpath.autograd.events import WeightCopy, Write
from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance
from gradpath.record import holdings
from gradpath.record.evidence import AliasedTarget
from gradpath.record.networks import Network
from gradpath.record.operations import ancestors
from gradpath.record.recording import Recording
from gradpath.record.training import Training, by_place, sample
from gradpath.record.wording import code, quote
from gradpath.rules.declaration import Builders, Claim, Diagnosis, Rule
from gradpath.rules.trace import Trace


def _check(recording: Recording, _: Claim) -> Iterator[Diagnosis[AliasedTarget]]:
    training, told = recording.view(Training), set()
    for writes in by_place(write for write in training.events(Write) if write.sources or write.op == "load_state_dict"):
        write = writes[0]
        if write.leaf is None or write.leaf not in training.trained:
            continue
        network = training.networks.of_leaf[write.leaf]
        if network in told or not all(_copies_itself(training, each) for each in writes):
            continue
        occurring = filter(training.occurs, sample([each for each in writes if each.leaf is write.leaf]))
        is_shared = _is_shared_part(recording, LeafSet.of(each.leaf for each in writes))
        if not is_shared and (first := next(occurring, None)):
            told.add(network)
            yield _explain(training, first, network)


def _copies_itself(training: Training, write: Write) -> bool:
    """Whether a write gives a parameter values from itself alone, in the belief that they come from another."""
    found = ancestors(write.sources, lambda node, _: node.leaf is None, 24)
    if {node.leaf for node in found if node.leaf or not node.inputs} != {write.leaf}:
        return False
    states = [node for node in found if node.op == "state_dict"]
    if write.op == "load_state_dict" and len(states) == 1:
        # Loading a network's state into itself by one name is a way to set the entries that were changed.
        names_differ = _receiver(write.site) != _receiver(states[0].site)
        return len(found) == 2 and (names_differ or _is_snapshot(training, write, states[0]))
    computed = min((node.time for node in found if node.leaf is None), default=write.time)
    has_two_names = len({node.site.text for node in states}) > 1 or _names_a_leaf_twice(write.site, found)
    has_two_names = has_two_names or _joins_two_collections(write.site)
    return has_two_names and not training.updates_between(computed, write.time)


def _is_snapshot(training: Training, write: Write, state: Node) -> bool:
    return bool(training.updates_between(state.time, write.time))


def _receiver(call: Site) -> str:
    node = call.node
    return ast.dump(node.func.value if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else node)


def _names_a_leaf_twice(site: Site, computed: Iterable[Node]) -> bool:
    """Whether two variables in a write, or in what its function computed for it, hold one and the same parameter."""
    names: dict[Tensor, set[str]] = defaultdict(set)
    parts = [site.node, *(node.site.node for node in computed if node.leaf is None and node.site.frame is site.frame)]
    for name in {node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name)}:
        for tensor in holdings.tensors(holdings.alternatives(site.frame.names.get(name))):
            names[tensor].add(name)
    return any(tensor.node.leaf and len(each) > 1 for tensor, each in names.items())


def _joins_two_collections(site: Site) -> bool:
    """Whether a library writes entry by entry, for a call whose receiver and first argument are named apart."""
    match site.user().node:
        case ast.Call(ast.Attribute(receiver), [given, *_]) if not site.frame.module.is_user_code:
            pairs = ((receiver, given), (given, receiver))
            return not any(ast.dump(one) in map(ast.dump, ast.walk(other)) for one, other in pairs)
    return False


def _is_shared_part(recording: Recording, part: LeafSet) -> bool:
    """Whether the weights are one part of two different modules that also have weights of their own."""
    wholes = {LeafSet.of(recording.parameters_of(module)) for module in recording.members}
    return any(a - b and b - a for a, b in combinations((whole for whole in wholes if part <= whole), 2))


def _second_name(recording: Recording, network: Network, write: Write) -> Site | None:
    """The assignment that binds the network, or a shallow copy, to another name.

    It is in the scope of an earlier name, or else keeps the network in the object that does the copying.
    """
    modules = (each for each in recording.history.structures if network.module and each.cls is network.module.cls)
    same = (each for each in modules if LeafSet.of(recording.parameters_of(each)) == network.leaf_set)
    names = [site for each in same for site in each.names if site.frame.module.is_user_code]
    for kind in (ast.Attribute, ast.Name):
        alike = [site for site in names if isinstance(site.node, kind)]
        for position, site in enumerate(alike):
            if any(other.frame is site.frame and other.text != site.text for other in alike[:position]):
                return site
    copiers = [each.frame.receiver for each in write.site.stack() if type(each.frame.receiver) is Instance]
    kept = (site for site in names[1:] if isinstance(site.node, ast.Attribute) and site.frame.receiver in copiers)
    return next(kept, None)


def _explain(training: Training, write: Write, network: Network) -> Diagnosis[AliasedTarget]:
    alias, born = _second_name(training.recording, network, write), network.leaves[0].node.time
    state = next((node for node in write.sources if node.op == "state_dict"), None)
    snapshot = state if state and _is_snapshot(training, write, state) else None
    trace = Trace()
    trace.add(born, network.site, f"{quote(network.site)} makes the one network")
    if snapshot is not None:
        site = snapshot.site
        trace.tell(snapshot, "gives the live weights, not a copy")
        message = (
            f"{quote(site)} holds the live weights of {code(network.name)}, which go on changing, so "
            f"{quote(write.site)} restores nothing. Keep a `copy.deepcopy` of it."
        )
    else:
        site = alias or write.site
        if alias is not None:
            trace.add(born + 0.5, alias, f"{quote(alias)} is a second name for it, not a copy")
        trace.add_callers(write.time, write.site)
        original = "the trained network" if alias and alias.text == network.name else code(network.name)
        message = (
            f"{quote(alias) if alias else 'The target'} is the same object as {original}. It changes with every step, "
            f"and {quote(write.site)} copies the weights onto themselves. Make the target with `copy.deepcopy`."
        )
    trace.tell(write, "copies its weights onto themselves")
    for copy in training.events(WeightCopy):
        if copy.target is copy.source is network.module:
            trace.tell(copy, "copies its weights onto themselves", 1)
    return Diagnosis(site, message, trace, AliasedTarget(alias, snapshot))


def _fixes() -> Builders[AliasedTarget]:
    from gradpath.fixes.builders import parameters

    return (parameters.own_weights,)


RULE = Rule("aliased-target", _check, _fixes)
