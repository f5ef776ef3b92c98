"""The places where a value can be cut from its graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import IntEnum
from functools import partial

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node, Tensor
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, imports, statements
from gradpath.fixes.case import Candidate, Case, Observation, code_at, is_read, origin
from gradpath.fixes.code import Code, dotted, keyword, method_call
from gradpath.fixes.timeline import user_frames
from gradpath.record.wording import BOOKKEEPING, outside_networks, quote
from gradpath.results import Edit

_PLAIN = frozenset({"detach", "item", "tolist", "size", "dim", "numel", "shape", "data", "device", "dtype", "backward"})


class Place(IntEnum):
    STORED = 0
    MADE = 1
    USED = 2
    PASSED = 3


def places(case: Case, node: Node, users: list[Node] | None = None) -> list[tuple[Place, Observation]]:
    """The expressions that give a value and could take a `.detach()`. `users` should not train through it."""
    stores = {each.node for store in node.stores if store.holder is not None for each in list(store.site.stack())[:3]}
    uses = {each.node for user in users or () for each in user.site.stack()}
    made = {each.node for each in node.site.stack()}
    found = []
    for observation in case.observations_of(node):
        expression, code = observation.site.node, code_at(observation.site)
        parent = code.parent(expression)
        if (
            not is_read(expression)
            or not case.is_tensor(expression)
            or isinstance(parent, (ast.Expr, ast.FormattedValue))
        ):
            continue
        if isinstance(parent, ast.Attribute) and (parent.attr in _PLAIN or not is_read(parent)):
            continue
        if isinstance(parent, ast.Subscript) and not is_read(parent):
            continue
        consumer = _consumer(code, expression)
        targets = [each for target in getattr(consumer, "targets", ()) for each in ast.walk(target)]
        kept = [each for each in (consumer, *targets) if each in stores]
        if kept and not (expression in made and isinstance(consumer, ast.Call) and consumer in made):
            # A container keeps it for good, where an attribute may be read by anyone.
            found.append((Place.STORED, isinstance(kept[0], ast.Attribute), observation))
        elif expression in made:
            found.append((Place.MADE, _is_inside_network(observation.site), observation))
        else:
            found.append((Place.USED if consumer in uses else Place.PASSED, False, observation))
    return [(place, observation) for place, _, observation in sorted(found, key=lambda each: each[:2])]


def _is_inside_network(site: Site) -> bool:
    return outside_networks(site).node is not site.node


def _consumer(code: Code, expression: ast.AST) -> ast.AST | None:
    """What takes the value, past the tuples, records and keywords that it is packed in."""
    packing = (ast.Tuple, ast.List, ast.Dict, ast.keyword, ast.Starred, ast.Attribute)
    parent = code.parent(expression)
    while isinstance(parent, packing):
        parent = code.parent(parent)
    return parent


def detach(site: Site, suffix: str = ".detach()") -> list[Edit]:
    assert isinstance(site.node, ast.expr)
    return [expressions.suffixed(code_at(site), site.node, suffix)]


def detach_title(place: Place, site: Site) -> str:
    where = {Place.STORED: " where it is stored", Place.USED: " where it is used"}.get(place, "")
    return f"Detach {quote(site)}{where}"


def is_number(case: Case, observation: Observation, total: Node | None = None) -> bool:
    """Whether `.item()` can stand for it: it has no axes, and what keeps it is never treated as a tensor.

    It is kept in a container or, if `total` is given, added into that.
    """
    if not all(isinstance(value, Tensor) and value.shape == () for value in case.values(observation.site.node)):
        return False
    nodes = case.recording.nodes
    kept = total or observation.node
    since = {
        node: min((store.time for store in node.stores if store.holder is not None and not total), default=node.time)
        for node in nodes
        if node.site.node is kept.site.node
    }
    users = (node for node in nodes if node.op not in (*BOOKKEEPING, "unknown", "item", "numpy") and node not in since)
    if any(node.time > since.get(edge.node, node.time) for node in users for edge in node.inputs):
        return False
    own = dotted(observation.site.node)
    return not any(
        isinstance(code_at(each.site).parent(each.site.node), ast.Attribute)
        and (
            total
            or not own
            or dotted(each.site.node) != own
            or each.site.frame.function is not observation.site.frame.function
        )
        and not code_at(each.site).encloses(observation.site.node, each.site.node)
        and getattr(code_at(each.site).parent(each.site.node), "attr", "") != "backward"
        for each in case.observations_of(kept)
    )


def shares_statement(first: Node, second: Node) -> bool:
    """Whether `no_grad` around the forward pass of one value would take in the other."""
    sites = [outside_networks(_forward_pass(node).site) for node in (first, second)]
    return len({code_at(site).statement(site.node) for site in sites}) == 1


def without_gradients(case: Case, node: Node, seen_from: Site | None, *, evident: bool) -> Iterator[Candidate]:
    """`no_grad` around the statements that compute a value, from the forward pass on."""
    source = _forward_pass(node)
    site = outside_networks(source.site, seen_from)
    code = code_at(site)
    if not site.frame.module.is_user_code or code.parent(site.node) is None:
        return
    statement = code.statement(site.node)
    if not isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Return, ast.Expr)):
        return
    if isinstance(statement, ast.Expr) and not method_call(statement.value):
        return
    yield Candidate(
        f"Compute {quote(site)} under `torch.no_grad()`",
        partial(under, code, [statement], "no_grad"),
        "no_grad",
        evident and is_unescaped(case, source),
    )


def under(code: Code, body: list[ast.stmt], mode: str) -> list[Edit]:
    name, added = imports.spell(code, f"torch.{mode}", body[0])
    return [*added, statements.within(code, body, f"with {name}():")]


def _forward_pass(node: Node) -> Node:
    """The newest operation behind a value that takes a parameter itself."""
    while True:
        sources = [edge.node for edge in node.inputs if edge.flows]
        if not sources or any(source.leaf is not None for source in sources):
            return node
        node = max(sources, key=lambda source: source.time)


def is_unescaped(case: Case, node: Node) -> bool:
    """No code that we cannot see was given the value, on any pass, or anything that carries its graph."""
    key = origin(node)
    carriers: set[Node] = set()
    # A loss whose backward we saw goes to unseen code to be logged.
    losses = {each for event in case.events(Backward) for each in case.learning.roles.sums(event.roots)}
    for each in case.recording.nodes:
        if (each.site.node is node.site.node and origin(each) == key) or any(
            edge.flows and edge.node in carriers for edge in each.inputs
        ):
            carriers.add(each)
    return not any(each.escaped for each in carriers - losses)


def where_to_pass(site: Site, name: str) -> tuple[Site, str] | None:
    """The call that decides a keyword, and its name there. A helper that passes its own arguments on keeps doing so."""
    for each in user_frames(site):
        if not isinstance(each.node, ast.Call):
            continue
        given = keyword(each.node, name)
        signature = each.frame.function.node.args if each.frame.function else None
        parameters = [arg.arg for arg in (*signature.args, *signature.kwonlyargs)] if signature else []
        spread = [dotted(word.value) for word in each.node.keywords if word.arg is None]
        if given is not None and dotted(given.value) in parameters:
            name = dotted(given.value)
        elif given is not None or not spread:
            return each, name
        elif signature is None or signature.kwarg is None or spread != [signature.kwarg.arg]:
            return None
    return None
