"""`aliased-target`: a weight copy's source and destination are one object.

Evidence: `write`, the first `Write` of the copy; `network`, the `Network`; `alias`, the `Site` of the assignment target
that gives it a second name, or None; `snapshot`, the `state_dict` node if the source is an old, uncopied state dict.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import WeightCopy, Write
from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance
from gradpath.record import holdings
from gradpath.record.networks import Network
from gradpath.rules.declaration import Diagnosis
from gradpath.rules.silent import algebra
from gradpath.rules.silent.training import Training, by_place, diagnosis, tell
from gradpath.rules.story import Trace, code, quote


def check(training: Training) -> Iterator[Diagnosis]:
    told = set()
    for writes in by_place(write for write in training.events(Write) if write.sources or write.op == "load_state_dict"):
        write = writes[0]
        if write.leaf is None or not write.leaf.bit & training.trained:
            continue
        network = training.networks.of_leaf[write.leaf]
        if network in told or not all(_copies_itself(training, each) for each in writes):
            continue
        bits = LeafSet.of(each.leaf for each in writes if each.leaf)
        if not _is_shared_part(training, bits) and training.happens(write.guard, write, write):
            told.add(network)
            yield from _explain(training, write, network)


def _copies_itself(training: Training, write: Write) -> bool:
    found = algebra.ancestors(write.sources, lambda node, _: node.leaf is None, 24)
    starts = [node for node in found if node.leaf is not None or not node.inputs]
    if not starts or any(node.leaf is not write.leaf for node in starts):
        return False
    states = [node for node in found if node.op == "state_dict"]
    if write.op == "load_state_dict" and len(states) == 1:
        return len(found) == 2 and (_is_snapshot(training, write, states[0]) or _names_differ(write, states[0]))
    if (
        training.updates_between(min(node.time for node in found if node.leaf is None), write.time)
        if len(found) > 1
        else ()
    ):
        return False
    return len({node.site.text for node in states}) > 1 or len(_weight_names(training, write)) > 1


def _is_snapshot(training: Training, write: Write, state: Node) -> bool:
    return bool(training.updates_between(state.time, write.time))


def _names_differ(write: Write, state: Node) -> bool:
    """Loading a network's state into itself by one name is a way to set the entries that were changed."""
    calls = (write.site, state.site)
    receivers = {ast.dump(getattr(getattr(site.node, "func", None), "value", site.node)) for site in calls}
    return len(receivers) > 1


def _weight_names(training: Training, write: Write) -> set[str]:
    """The variables in the write's own text that hold one and the same parameter."""
    held: dict[Tensor, set[str]] = {}
    for node in ast.walk(write.site.node):
        if isinstance(node, ast.Name):
            values = holdings.alternatives(write.site.frame.names.get(node.id))
            for tensor in (real for value in values if isinstance(value, Tensor) for _, real in value.variants()):
                if tensor.node.leaf is not None:
                    held.setdefault(tensor, set()).add(node.id)
    return max(held.values(), key=len, default=set())


def _bits(training: Training, module: Instance) -> int:
    return LeafSet.of(training.recording.parameters_of(module))


def _is_shared_part(training: Training, bits: int) -> bool:
    """Whether the weights are one part of two different modules that also have weights of their own."""
    wholes = {_bits(training, each) for each in training.recording.members}
    larger = [whole for whole in wholes if whole & bits == bits and whole != bits]
    return any(a & ~b and b & ~a for a in larger for b in larger)


def _second_name(training: Training, network: Network) -> Site | None:
    """The assignment that binds the network, or a shallow copy, to another name in the scope of an earlier one."""
    alike_modules = [
        each
        for each in training.recording.history.structures
        if network.module and each.cls is network.module.cls and _bits(training, each) == network.bits
    ]
    names = [site for each in alike_modules for site in each.names if site.frame.module.is_user_code]
    for kind in (ast.Attribute, ast.Name):
        alike = [site for site in names if isinstance(site.node, kind)]
        for position, site in enumerate(alike):
            if any(other.frame is site.frame and other.text != site.text for other in alike[:position]):
                return site
    return None


def _explain(training: Training, write: Write, network: Network) -> Iterator[Diagnosis]:
    alias = _second_name(training, network)
    state = next((node for node in write.sources if node.op == "state_dict"), None)
    snapshot = state if state and _is_snapshot(training, write, state) else None
    story = Trace()
    born = network.leaves[0].node.time
    story.add(born, network.site, f"{quote(network.site)} makes the one network")
    if snapshot is not None:
        site = snapshot.site
        story.add(snapshot.time, site, f"{quote(site)} gives the live weights, not a copy")
        message = (
            f"{quote(site)} holds the live weights of {code(network.name)}, which go on changing, so "
            f"{quote(write.site)} restores nothing. Keep a `copy.deepcopy` of it."
        )
    else:
        site = alias or write.site
        if alias is not None:
            story.add(born + 0.5, alias, f"{quote(alias)} is a second name for it, not a copy")
        story.add_callers(write.time, write.site)
        subject = f"{quote(alias)} is the same object as" if alias else "The target is the same object as"
        message = (
            f"{subject} {code(network.name)}, so it changes with every step and {quote(write.site)} copies the weights "
            "onto themselves. Make the target with `copy.deepcopy`."
        )
    tell(story, write, "copies its weights onto themselves")
    for copy in training.events(WeightCopy):
        if copy.target is copy.source is network.module:
            tell(story, copy, "copies its weights onto themselves", 1)
    yield from diagnosis(
        "aliased-target", site, message, story, write=write, network=network, alias=alias, snapshot=snapshot
    )
