"""Groups a run's leaves into the networks that a user would name."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from gradpath.autograd.events import NewOptimizer
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.sites import Site
from gradpath.domain.values import Holder, Instance, Value

if TYPE_CHECKING:
    from gradpath.record.recording import Recording


@dataclass(eq=False)
class Network:
    name: str
    site: Site
    """Where it was made."""
    leaves: list[Leaf]
    module: Instance | None = None

    @cached_property
    def leaf_set(self) -> LeafSet:
        return LeafSet.of(self.leaves)


def best_name(sites: list[Site] | tuple[Site, ...]) -> str:
    """Among the targets that a value was bound to: the first attribute, or else the name in the outermost call."""
    sites = [site for site in sites if isinstance(site.node, (ast.Name, ast.Attribute, ast.Subscript))]
    # The variables of a library are no names for the user, but its attributes are.
    own = [site for site in sites if site.frame.module.is_user_code]
    sites = own or [site for site in sites if not isinstance(site.node, ast.Name)]
    sites = [site for site in sites if not site.frame.is_comprehension] or sites
    first = sites[0] if sites else None
    for site in sites:
        if isinstance(site.node, ast.Attribute):
            return site.text
        if first is not None and site.frame.depth < first.frame.depth:
            first = site
    return first.text if first else ""


def name_of(holder: Value, otherwise: str = "") -> str:
    """What the source calls an object or a container."""
    if isinstance(holder, Holder):
        return best_name(holder.names) or (holder.site.user().text if holder.site else otherwise)
    stores = holder.node.stores if isinstance(holder, Tensor) else ()
    return best_name([store.site for store in stores]) or otherwise


def _made_at(module: Instance, name: str) -> Site | None:
    """The call that makes a module, in the scope that gives it this name: a factory's caller, not its body."""
    scope = next((site.frame for site in module.names if site.text == name), None)
    return module.site and next((site for site in module.site.stack() if site.frame is scope), module.site)


class Networks:
    """A network is the largest module whose parameters all belong to the same optimizers, or else a lone leaf."""

    def __init__(self, recording: Recording) -> None:
        self.optimizers: dict[Leaf, list[Value]] = {leaf: [] for leaf in recording.leaves}
        for event in recording.events:
            if isinstance(event, NewOptimizer):
                for leaf in event.leaves:
                    self.optimizers[leaf].append(event.optimizer)
        self.of_leaf: dict[Leaf, Network] = {}
        self.all: list[Network] = []
        self._children = {
            module: [(n, v) for n, v in members if is_module(v)] for module, members in recording.members.items()
        }
        nested = {child for children in self._children.values() for _, child in children}
        self._owned: dict[Value, list[Leaf]] = {}
        for leaf in recording.leaves:
            if type(leaf.owner) is Instance and leaf.is_parameter:
                self._owned.setdefault(leaf.owner, []).append(leaf)
        for module in recording.members:
            if module not in nested:
                self._divide(module, name_of(module), set())
        for leaf in recording.leaves:
            if leaf not in self.of_leaf:
                self._add(self._lone_name(leaf, recording), leaf.node.site, [leaf], None)

    def _leaves(self, module: Instance, seen: set[Instance]) -> list[Leaf]:
        if module in seen:
            return []
        seen.add(module)
        inner = [leaf for _, child in self._children.get(module, ()) for leaf in self._leaves(child, seen)]
        return [*self._owned.get(module, ()), *inner]

    def _divide(self, module: Instance, name: str, seen: set[Instance]) -> None:
        leaves = [leaf for leaf in self._leaves(module, set()) if leaf not in self.of_leaf]
        if module in seen or not leaves:
            return
        seen.add(module)
        if len({(tuple(map(id, self.optimizers[leaf])), leaf.copy_of is None) for leaf in leaves}) == 1:
            self._add(name, _made_at(module, name) or leaves[0].node.site, leaves, module)
            return
        for member, child in self._children.get(module, ()):
            self._divide(
                child, f"{name}[{member}]" if member.isdigit() else best_name(child.names) or f"{name}.{member}", seen
            )

    def _lone_name(self, leaf: Leaf, recording: Recording) -> str:
        if leaf.presumed:
            calls = (node.site for node in recording.nodes if node.op == "forward" and node.owner is leaf.owner)
            callees = (Site(call.node.func, call.frame) if isinstance(call.node, ast.Call) else call for call in calls)
            called = next((callee.text for callee in callees), "")
            return called.removesuffix(".forward") or leaf.node.site.text.removesuffix(".parameters()")
        if type(leaf.owner) is Instance and not leaf.node.stores:
            return f"{name_of(leaf.owner)}.{leaf.name}"
        return best_name([store.site for store in leaf.node.stores]) or leaf.node.site.user().text

    def _add(self, name: str, site: Site, leaves: list[Leaf], module: Instance | None) -> None:
        network = Network(name, site.user(), leaves, module)
        self.all.append(network)
        self.of_leaf.update(dict.fromkeys(leaves, network))

    def among(self, leaves: LeafSet) -> list[Network]:
        return [network for network in self.all if network.leaf_set & leaves]
