"""What the source calls a loss, and the terms that were added up to make it."""

from __future__ import annotations

import ast
from math import inf

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.domain.sites import Site
from gradpath.explain.wording import Code, quoted

_SUMS = frozenset({"add", "radd", "iadd", "sub", "rsub", "isub"})
_SCALINGS = frozenset({"mul", "rmul", "imul", "truediv", "itruediv", "div", "neg", "scale", "to", "mean", "sum"})
_JOINS = frozenset({"pick", "summary", "rebase"})


def passes_gradient(user: Node, edge: Edge) -> bool:
    """Whether a backward that runs `user` goes on along `edge`, should there be a graph behind it."""
    return bool(edge.flows or (user.opaque and edge.node.opaque and user.op != "unknown"))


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
    if expression is None and len(event.roots) == 1 and event.roots[0].op != "unknown":
        return quoted(event.roots[0].site)
    return quoted(Site(expression or next(iter(given), site.node), site.frame))


class Loss:
    """The loss of one backward."""

    def __init__(self, event: Backward) -> None:
        roots = [root.inputs[0].node if root.op == "scale" and len(root.inputs) == 1 else root for root in event.roots]
        names = [variable(root, event.time) for root in roots]
        self.is_named = bool(names) and None not in names and len(set(names)) == 1
        self.name: Code = names[0] if self.is_named and names[0] else _written(event)
        self._roots = roots
        self._terms: dict[Node, Code] | None = None

    @property
    def terms(self) -> dict[Node, Code]:
        """The summands, each with its name or else the name of the whole."""
        if self._terms is None:
            self._terms = self._split()
        return self._terms

    def _split(self) -> dict[Node, Code]:
        terms: dict[Node, Code] = {}
        pending = [(root, False) for root in self._roots]
        seen = set()
        while pending:
            node, in_sum = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            name, op = variable(node), node.op.removeprefix("Tensor.").strip("_")
            sources = [edge for edge in node.inputs if passes_gradient(node, edge)]
            attached = {edge.position for edge in sources if edge.flows}
            reduces = op in ("mean", "sum")
            if in_sum and name is not None and name != self.name:
                terms[node] = name
            elif sources and (op in _SUMS or op in _JOINS or (op in _SCALINGS and len(attached) <= 1 and not reduces)):
                pending += [(edge.node, in_sum or op in _SUMS) for edge in sources]
            else:
                terms[node] = self.name
        return terms
