"""Names for sets of weights, and for optimizers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from gradpath.autograd.graph import Leaf
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.sites import Site, call_string
from gradpath.domain.values import Holder, Instance, Value
from gradpath.explain.wording import Code, Line, say
from gradpath.record import holdings
from gradpath.record.networks import Network, name_of
from gradpath.record.recording import Recording

_MAX_PARTS = 3


def _qualified(name: str, holder: Value) -> str:
    """`self.net` as `critic.net`, to tell it from another object's."""
    binding = next((site for site in holder.names if site.text == name), None) if isinstance(holder, Holder) else None
    owner = binding.frame.receiver if binding else None
    if type(owner) is not Instance or not owner.names or "." not in name:
        return name
    return f"{name_of(owner)}.{name.partition('.')[2]}"


@dataclass(eq=False)
class Family:
    """The networks that one line made, such as the actor of each agent. The first stands for all."""

    name: str
    networks: list[Network] = field(default_factory=list)
    leaves: LeafSet = NO_LEAVES
    """The leaves of all of them."""

    @property
    def first(self) -> Network:
        return self.networks[0]


class Names:
    def __init__(self, recording: Recording) -> None:
        self._owned: dict[Value, list[Leaf]] = {}
        for leaf in recording.leaves:
            if type(leaf.owner) is Instance and leaf.is_parameter:
                self._owned.setdefault(leaf.owner, []).append(leaf)
        self._module_leaves: dict[Instance, LeafSet] = {}
        self._counterparts: dict[Leaf, Leaf] = {}
        self._folded: dict[LeafSet, LeafSet] = {}
        self._described: dict[LeafSet, list[Line]] = {}
        families: dict[tuple[object, ...], Family] = {}
        for network in recording.networks.all:
            family = families.setdefault(
                (network.name, call_string(network.site), len(network.leaves)), Family(network.name)
            )
            family.networks.append(network)
            family.leaves |= network.leaf_set
            self._counterparts.update(zip(network.leaves, family.first.leaves, strict=True))
        self.families = list(families.values())
        uses = Counter(family.name for family in self.families)
        for family in self.families:
            if uses[family.name] > 1:
                family.name = _qualified(family.name, family.first.module)
        self._optimizers = {id(each): each for held in recording.networks.optimizers.values() for each in held}

    def fold(self, leaves: LeafSet) -> LeafSet:
        """The same weights in the first network of each family, so that passes over different agents compare."""
        if leaves not in self._folded:
            self._folded[leaves] = LeafSet.of(first for leaf, first in self._counterparts.items() if leaf in leaves)
        return self._folded[leaves]

    def among(self, leaves: LeafSet) -> list[Family]:
        return [family for family in self.families if family.leaves & leaves]

    def module_leaves(self, module: Instance) -> LeafSet:
        if module not in self._module_leaves:
            leaves = self._module_leaves[module] = LeafSet.of(self._owned.get(module, ()))
            for _, child in self._children(module):
                leaves |= self.module_leaves(child)
            self._module_leaves[module] = leaves
        return self._module_leaves[module]

    def _children(self, module: Instance) -> Iterator[tuple[str, Instance]]:
        return ((accessor, value) for accessor, value in holdings.members(module) if is_module(value))

    def weights(self, leaves: LeafSet) -> list[Line]:
        """The fewest names that cover these weights and no others."""
        leaves = self.fold(leaves)
        if leaves not in self._described:
            self._described[leaves] = [
                name for family in self.among(leaves) for name in self._weights_of(family, leaves)
            ]
        return self._described[leaves]

    def _weights_of(self, family: Family, leaves: LeafSet) -> list[Line]:
        network = family.first
        whole = Code(family.name, network.site)
        if network.leaf_set <= leaves:
            return [say(whole)]
        parts = (
            dict(self._parts(network.module, family.name, leaves & network.leaf_set, set())) if network.module else {}
        )
        if not parts or len(parts) > _MAX_PARTS or LeafSet.union(parts.values()) != leaves & network.leaf_set:
            return [say("part of ", whole)]
        return [say(part) for part in parts]

    def _parts(
        self, module: Instance, name: str, leaves: LeafSet, seen: set[Instance]
    ) -> Iterator[tuple[Code, LeafSet]]:
        own = self.module_leaves(module)
        if module in seen or not own & leaves:
            return
        seen.add(module)
        if own <= leaves:
            yield Code(name, module.site and module.site.user()), own
            return
        for accessor, child in self._children(module):
            yield from self._parts(child, name + accessor, leaves, seen)
        for leaf in self._owned.get(module, ()):
            if leaf in leaves and leaf.name:
                yield Code(f"{name}.{leaf.name}", leaf.node.site.user()), LeafSet.of([leaf])

    def optimizer(self, optimizer: Value, used_at: Site) -> Code:
        if not isinstance(optimizer, Holder) or optimizer.site is None:
            receiver = getattr(getattr(used_at.node, "func", None), "value", used_at.node)
            return Code(Site(receiver, used_at.frame).text, used_at.user())
        name, made = name_of(optimizer), call_string(optimizer.site)
        others = (each for each in self._optimizers.values() if isinstance(each, Holder) and each.site)
        if any(each.site and call_string(each.site) != made and name_of(each) == name for each in others):
            name = _qualified(name, optimizer)
        return Code(name, optimizer.site.user())
