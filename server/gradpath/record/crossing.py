"""Where the graph of a failing backward meets an older one."""

from __future__ import annotations

import ast

from gradpath.autograd.faults import Fault
from gradpath.autograd.graph import Node, Store, Tensor
from gradpath.domain.sites import Site
from gradpath.domain.values import Holder, Instance, List
from gradpath.record.wording import BOOKKEEPING, outside_networks


class Crossing:
    """Where the graph of a failing backward enters the part that was built before the culprit ran."""

    def __init__(self, fault: Fault) -> None:
        assert fault.culprit is not None and fault.node is not None
        self.fault, self.node, self.culprit = fault, fault.node, fault.culprit
        route = fault.route
        split = next((i for i, node in enumerate(route) if node.time < self.culprit.time), len(route) - 1)
        self.fresh = [node for node in route[:split] if node.op not in BOOKKEEPING]
        """The operations made after the culprit, from the loss back."""
        self.old = route[split:]
        self.carrier = next((node for node in self.old if node.stores), self.old[0])
        """The older value that the newer operations use."""
        self.kept: tuple[Node, Store] | None = next(
            (
                (node, store)
                for node in self.old
                for store in reversed(node.stores)
                if store.holder is not None and type(store.holder) is not Instance and _outlives(store, node)
            ),
            None,
        )
        """The value that a container keeps, if there is one on the way."""

    def site_of(self, node: Node) -> Site:
        while node.op in ("pick", "rebase") and node in self.fault.route[:-1]:
            node = self.fault.route[self.fault.route.index(node) + 1]
        return outside_networks(node.site, self.fault.site)


def _outlives(store: Store, node: Node) -> bool:
    """A container made for the value, as by a comprehension or a `return`, is not a place where it is kept."""
    holder = store.holder
    return isinstance(holder, Tensor) or (
        isinstance(holder, Holder) and holder.time < node.time and not _is_literal(store)
    )


def _is_literal(store: Store) -> bool:
    node = store.site.node
    return not isinstance(node, (ast.Subscript, ast.Attribute, ast.AugAssign)) and type(store.holder) is not List
