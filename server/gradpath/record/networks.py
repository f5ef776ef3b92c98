"""Groups a run's leaves into the networks that a user would name."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from gradpath.autograd.events import NewOptimizer
from gradpath.autograd.graph import Leaf, Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module, is_optimizer
from gradpath.domain.sites import Site
from gradpath.domain.values import ABSENT, Holder, Instance, Value

if TYPE_CHECKING:
    from gradpath.record.recording import Recording

_MAX_OWNERS = 3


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
    sites = [site for site in sites if site.frame.module.is_user_code]
    sites = [site for site in sites if not site.frame.is_comprehension] or sites
    first = sites[0] if sites else None
    for site in sites:
        if isinstance(site.node, ast.Attribute):
            return site.text
        if first is not None and site.frame.depth < first.frame.depth:
            first = site
    return _spelling(first) if first else ""


def _spelling(name: Site) -> str:
    """A loop's variable stands for each element in turn, so the collection's name says more."""
    source, line = name.frame.source, getattr(name.node, "lineno", 1)
    may_be_target = any("for " in text for text in source.lines[line - 1 : line])
    for loop in _around(source.tree, line) if may_be_target else ():
        if isinstance(loop, (ast.For, ast.comprehension)) and loop.target is name.node:
            return Site(loop.iter, name.frame).text if isinstance(loop.iter, (ast.Name, ast.Attribute)) else name.text
    return name.text


def _around(node: ast.AST, line: int) -> Iterator[ast.AST]:
    """The nodes that may hold a line, outermost first."""
    for child in ast.iter_child_nodes(node):
        if getattr(child, "lineno", line) <= line <= getattr(child, "end_lineno", line):
            yield child
            yield from _around(child, line)


def _path_to(holder: Value, depth: int = _MAX_OWNERS) -> str:
    """The user's name, or else the way from one: `trainer.optimizer`. An optimizer has the name of its wrapper."""
    names = holder.names if isinstance(holder, Holder) else ()
    if (own := best_name(names)) or not depth:
        return own
    for site in names:
        owner = site.frame.receiver
        if type(owner) is Instance and site.text.startswith("self."):
            outer = _path_to(owner, depth - 1) or ("" if _is_of_library(owner) else "self")
            is_wrapper = is_optimizer(holder) and owner.cls.find("step") is not ABSENT
            if outer:
                return outer if is_wrapper else outer + site.text.removeprefix("self")
    return ""


def name_of(holder: Value, otherwise: str = "") -> str:
    """What the source calls an object or a container."""
    if isinstance(holder, Holder):
        return _path_to(holder) or (holder.site.user().text if holder.site else otherwise)
    stores = holder.node.stores if isinstance(holder, Tensor) else ()
    return best_name([store.site for store in stores]) or otherwise


def _made_at(module: Instance, name: str) -> Site | None:
    """The call that makes a module, in the scope that gives it this name: a factory's caller, not its body."""
    scopes = {site.text: site.frame for site in reversed(module.names)}
    scope = scopes.get(name) or scopes.get(best_name(module.names))
    return module.site and next((site for site in module.site.stack() if site.frame is scope), module.site)


def _is_of_library(instance: Instance) -> bool:
    """Whether a library has defined it or made it."""
    frames = (instance.cls.frame, instance.site and instance.site.frame)
    return any(frame and not frame.module.is_user_code for frame in frames)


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
        self._positions: dict[int, int] = {}
        """By the index of a leaf, where its network is in `all`."""
        self._children = {
            module: [(n, v) for n, v in members if is_module(v)] for module, members in recording.members.items()
        }
        # A network that the user has named stays one when a library's module wraps it.
        nested = {
            child
            for module, children in self._children.items()
            for _, child in children
            if not (_is_of_library(module) and best_name(child.names))
        }
        self._called: dict[Value, str] = {}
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
        held = self._leaves(module, set())
        leaves = [leaf for leaf in held if leaf not in self.of_leaf]
        if module in seen or not leaves:
            return
        seen.add(module)
        self._called[module] = name
        kinds = {(tuple(map(id, self.optimizers[leaf])), leaf.copy_of is None) for leaf in leaves}
        only_gathers = len(leaves) < len(held) and _is_of_library(module)
        if len(kinds) == 1 and not only_gathers:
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
        sites = [store.site for store in leaf.node.stores]
        if type(leaf.owner) is Instance and not best_name([each for each in sites if type(each.node) is not ast.Name]):
            owner = self._called.get(leaf.owner) or name_of(leaf.owner)
            return f"{owner}.{leaf.name}" if leaf.name else owner
        return best_name(sites) or leaf.node.site.user().text

    def _add(self, name: str, site: Site, leaves: list[Leaf], module: Instance | None) -> None:
        network = Network(name, site.user(), leaves, module)
        self._positions.update((leaf.index, len(self.all)) for leaf in leaves)
        self.all.append(network)
        self.of_leaf.update(dict.fromkeys(leaves, network))

    def among(self, leaves: LeafSet) -> list[Network]:
        return [self.all[position] for position in sorted({self._positions[index] for index in leaves.indices()})]
