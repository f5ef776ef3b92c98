"""What the source calls a loss, and the terms that were added up to make it."""

from __future__ import annotations

import ast
from functools import cached_property
from math import inf

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.explain.wording import Code, quoted
from gradpath.record.operations import may_flow
from gradpath.record.terms import Term, as_sum


def variable(node: Node, until: float = inf) -> Code | None:
    """The first name that a tensor has in the outermost function that names it."""
    sites = [store.site for store in node.stores if store.time <= until and store.site.frame.module.is_user_code]
    names = [site for site in sites if isinstance(site.node, ast.Name)]
    names = names or [site for site in sites if isinstance(site.node, ast.Attribute)]
    if not names:
        return None
    site = min(names, key=lambda each: each.frame.depth)
    return Code(site.text, site)


def _written(event: Backward) -> Code:
    """The expression that was differentiated."""
    site = event.site.user()
    if not isinstance(site.node, ast.Call):
        return quoted(site)
    receiver = getattr(site.node.func, "value", None)
    made_here = [root.site.node for root in event.roots if root.site.frame is site.frame]
    given = [*site.node.args[:1], *([receiver] if receiver else [])]
    expression = next((each for each in given if each in made_here), None)
    # One call of a library can make several losses, so it names none of them.
    is_own = len(event.roots) == 1 and event.roots[0].site.frame.module.is_user_code
    if expression is None and is_own and event.roots[0].op != "unknown":
        return quoted(event.roots[0].site)
    # A call such as `learn(steps)` runs the backward without being given the loss.
    is_handed_over = event.site.frame.depth <= site.frame.depth + 1
    return quoted(Site(expression or next(iter(given if is_handed_over else ()), site.node), site.frame))


class Loss:
    """The loss of one backward."""

    def __init__(self, event: Backward) -> None:
        roots = [root.inputs[0].node if root.op == "scale" and len(root.inputs) == 1 else root for root in event.roots]
        names = [variable(root, event.time) for root in roots]
        self.is_named = bool(names) and None not in names and len(set(names)) == 1
        self.name: Code = names[0] if self.is_named and names[0] else _written(event)
        self._roots = roots

    @cached_property
    def terms(self) -> dict[Node, Code]:
        """The summands, each with its name or else the name of the whole."""

        def own_name(term: Term) -> Code | None:
            name = variable(term.node) if term.is_added else None
            return None if name == self.name else name

        total = as_sum(self._roots, counts=may_flow, is_whole=lambda term: own_name(term) is not None)
        return {term.node: own_name(term) or self.name for term in total.terms}
