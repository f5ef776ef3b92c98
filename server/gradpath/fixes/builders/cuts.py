"""The places where a value can be cut from its graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from itertools import chain
from typing import NamedTuple

from gradpath.autograd.graph import Node, Tensor
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, imports, statements
from gradpath.fixes.case import Candidate, Case, Occurrence, attribute_of, code_at, is_editable, is_read
from gradpath.fixes.code import Code, dotted, keyword, method_call
from gradpath.fixes.proofs import changes
from gradpath.fixes.timeline import user_frames
from gradpath.record.operations import BOOKKEEPING
from gradpath.record.wording import outside_networks, quote
from gradpath.results import Edit

_PLAIN = frozenset({"detach", "item", "tolist", "size", "dim", "numel", "shape", "data", "device", "dtype", "backward"})


class Stage(IntEnum):
    """Where a value is on its way. A cut is best made at the first of these."""

    STORED = 0
    MADE = 1
    USED = 2
    PASSED = 3


class CutPoint(NamedTuple):
    """An expression that gives a value and could take a `.detach()`."""

    stage: Stage
    occurrence: Occurrence

    @property
    def site(self) -> Site:
        return self.occurrence.site

    def candidate(self, approach: str = "detach", evident: bool = False) -> Candidate:
        where = {Stage.STORED: " where it is stored", Stage.USED: " where it is used"}.get(self.stage, "")
        proof = partial(changes.detaches, self.site.node) if evident else None
        return Candidate(f"Detach {quote(self.site)}{where}", partial(detach, self.site), approach, proof)


def places(case: Case[object], node: Node, users: list[Node] | None = None) -> list[CutPoint]:
    """Where a value can be cut, best first. `users` should not train through it."""
    stores = {each.node for store in node.stores if store.holder is not None for each in list(store.site.stack())[:3]}
    uses = {each.node for user in users or () for each in user.site.stack()}
    made = {each.node for each in node.site.stack()}
    found = []
    for occurrence in case.occurrences_of(node):
        expression, code = occurrence.site.node, code_at(occurrence.site)
        parent = code.parent(expression)
        is_written = isinstance(parent, (ast.Attribute, ast.Subscript)) and not is_read(parent)
        ends_here = isinstance(parent, (ast.Expr, ast.FormattedValue)) or attribute_of(occurrence.site) in _PLAIN
        if is_written or ends_here or not is_read(expression) or not case.is_tensor(expression):
            continue
        consumer = _consumer(code, expression)
        targets = chain(*map(ast.walk, consumer.targets)) if isinstance(consumer, ast.Assign) else ()
        kept = [each for each in (consumer, *targets) if each in stores]
        if kept and not (expression in made and isinstance(consumer, ast.Call) and consumer in made):
            # A container keeps it for good, where an attribute may be read by anyone.
            found.append((Stage.STORED, isinstance(kept[0], ast.Attribute), occurrence))
        elif expression in made:
            found.append((Stage.MADE, _is_inside_network(occurrence.site), occurrence))
        else:
            found.append((Stage.USED if consumer in uses else Stage.PASSED, False, occurrence))
    return [CutPoint(stage, occurrence) for stage, _, occurrence in sorted(found, key=lambda each: each[:2])]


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


def is_number(case: Case[object], occurrence: Occurrence, total: Node | None = None) -> bool:
    """Whether `.item()` can stand for it: it has no axes, and what keeps it is never treated as a tensor.

    It is kept in a container or, if `total` is given, added into that.
    """
    if not all(isinstance(value, Tensor) and value.shape == () for value in case.values(occurrence.site.node)):
        return False
    nodes = case.recording.nodes
    kept = total or occurrence.node
    since = {
        node: min((store.time for store in node.stores if store.holder is not None and not total), default=node.time)
        for node in case.nodes_at(kept.site)
    }
    users = (node for node in nodes if node.op not in (*BOOKKEEPING, "unknown", "item", "numpy") and node not in since)
    if any(node.time > since.get(edge.node, node.time) for node in users for edge in node.inputs):
        return False
    # In its own function, its own name still means the tensor.
    own = "" if total else dotted(occurrence.site.node)
    return not any(
        attribute_of(site) not in ("", "backward") and not code_at(site).encloses(occurrence.site.node, site.node)
        for site, _, _ in case.occurrences_of(kept)
        if not (own and dotted(site.node) == own and site.frame.function is occurrence.site.frame.function)
    )


def shares_statement(first: Node, second: Node) -> bool:
    """Whether `no_grad` around the forward pass of one value would take in the other."""
    sites = [outside_networks(_forward_pass(node).site) for node in (first, second)]
    return len({code_at(site).statement(site.node) for site in sites}) == 1


def without_gradients(case: Case[object], node: Node, seen_from: Site | None, *, evident: bool) -> Iterator[Candidate]:
    """`no_grad` around the statements that compute a value, from the forward pass on."""
    source = _forward_pass(node)
    site = outside_networks(source.site, seen_from)
    code = code_at(site)
    statement = code.statement(site.node) if is_editable(site) else None
    is_method_call = isinstance(statement, ast.Expr) and method_call(statement.value)
    # While a generator or a coroutine waits, its grad mode would hold for the code that it waits for.
    if statement and any(isinstance(each, (ast.Yield, ast.YieldFrom, ast.Await)) for each in ast.walk(statement)):
        return
    if statement and (is_method_call or isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Return))):
        title, edits = f"Compute {quote(site)} under `torch.no_grad()`", partial(under, code, [statement], "no_grad")
        yield Candidate(title, edits, "no_grad", partial(changes.detaches, None) if evident else None)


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


def where_to_pass(site: Site, name: str) -> tuple[Site, ast.Call, str] | None:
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
            return each, each.node, name
        elif signature is None or signature.kwarg is None or spread != [signature.kwarg.arg]:
            return None
    return None
