"""Detaches a target, a weight or an old probability in a loss, and values that only pile up."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, imports
from gradpath.fixes.builders import cuts
from gradpath.fixes.builders.cuts import Stage
from gradpath.fixes.builders.reconnecting import reconnect, resampled
from gradpath.fixes.case import Candidate, Case, code_at, is_editable
from gradpath.fixes.code import method_call
from gradpath.record.evidence import (
    AttachedOldPolicy,
    AttachedTarget,
    AttachedWeight,
    CutGradient,
    GraphLeak,
    NeedlessGraph,
    OwnSample,
)
from gradpath.record.operations import BOOKKEEPING, SUMS, ancestors, flowing, is_layer, operand, operation, producers
from gradpath.record.wording import outside_networks, quote
from gradpath.results import Edit


def operand_of(case: Case[object], user: Node, source: Node) -> Site | None:
    """The expression that gives `source` to `user`. Both operands may come from one place, so it goes by position."""
    site = user.site.user()
    node = site.node
    position = next((edge.position for edge in user.inputs if edge.node is source), -1)
    if isinstance(node, ast.BinOp):
        operands = [node.right, node.left] if user.op.startswith("__r") else [node.left, node.right]
    elif isinstance(node, ast.AugAssign):
        operands = [node.target, node.value]
    elif isinstance(node, ast.UnaryOp):
        operands = [node.operand]
    elif isinstance(node, ast.Call):
        call = method_call(node)
        receiver = [call[0]] if call and case.is_tensor(call[0]) else []
        operands = [*receiver, *node.args, *(each.value for each in node.keywords)]
    else:
        return None
    giving = {each.site.node for each in case.occurrences_of(source)}
    fitting = [each for each in operands if each in giving]
    found = fitting[0] if len(fitting) == 1 else operands[position] if 0 <= position < len(operands) else None
    is_written = isinstance(node, ast.AugAssign) and found is node.target
    is_usable = found is not None and case.is_tensor(found) and not is_written and (found in giving or not giving)
    return Site(found, site.frame) if found and is_usable else None


def _detached(sites: list[Site]) -> list[Edit]:
    return [edit for site in sites for edit in cuts.detach(site)]


def target(case: Case[AttachedTarget]) -> Iterator[Candidate]:
    regression, whole, estimates = case.evidence
    found, parts, estimate = ancestors([regression]), [whole] if whole else estimates, estimates[0]
    sites = [operand_of(case, user, part) for part in parts if (user := _user_of(found, part))]
    carries = _carries(case, regression)
    if sites and all(sites):
        unique = list({site.node: site for site in sites if site}.values())
        title = f"Detach the target {quote(unique[0])}" if whole else f"Detach {quote(unique[0])} in the target"
        title += ", and what the recursion carries" * bool(carries)
        edits = partial(_target_detached, case, unique, carries)
        yield Candidate(title, edits, "detach", releases=parts[0].reach)
    elif not carries:
        # The target may be a plain number on some paths, so the estimate itself takes the cut.
        elsewhere = {node.site.node for node in found if node is not estimate}
        for point in cuts.places(case, estimate):
            if point.stage is Stage.MADE and point.site.node not in elsewhere:
                title = f"Detach {quote(point.site)} in the target"
                yield Candidate(title, partial(cuts.detach, point.site), "detach", releases=estimate.reach)
    # A call that also gives the prediction cannot go under `no_grad`, and the check on learning could miss that.
    calls = {outside_networks(each.site).node for each in producers(estimate)}
    others = filter(is_layer, ancestors([regression], lambda _, edge: edge.flows and edge.node not in parts))
    is_shared = any(outside_networks(e.site).node in calls or cuts.shares_statement(e, estimate) for e in others)
    if not is_shared and not carries:
        yield from cuts.without_gradients(case, estimate, regression.site, evident=False)


def _carries(case: Case[object], error: Node) -> list[Site]:
    """The operands by which a recursion, such as that of GAE, takes in the next step's error. They are target too."""
    errors = set(case.passes_of(error))
    linear, found = set(errors), {}
    for node in case.recording.nodes:
        kind, written = operation(node), node.site.node
        sources = [edge for edge in flowing(node) if edge.node in linear]
        is_scaled = kind == "mul" and len(flowing(node)) == 1
        if sources and (kind in SUMS or is_scaled or node.op in BOOKKEEPING):
            linear.add(node)
        if kind in SUMS and len(sources) == 2 and isinstance(written, ast.BinOp) and is_editable(node.site):
            newest = max(errors & ancestors([node], lambda _, edge: edge.node in linear).keys(), key=lambda e: e.time)
            for edge in sources:
                if newest not in ancestors([edge.node], lambda _, each: each.node in linear):
                    side = written.right if edge.position else written.left
                    found[side] = Site(side, node.site.frame)
    return list(found.values())


def _target_detached(case: Case[object], parts: list[Site], carries: list[Site]) -> list[Edit]:
    edits = _detached(parts)
    for site in carries:
        code = code_at(site)
        if case.is_tensor(site.node):
            edits += cuts.detach(site)
        else:  # The recursion starts from a plain number.
            name, added = imports.spell(code, "torch.as_tensor", site.node)
            edits += [*added, expressions.replace(code, site.node, f"{name}({code.text(site.node)}).detach()")]
    return edits


def _user_of(found: dict[Node, Node | None], node: Node) -> Node | None:
    user = found.get(node)
    return None if user is None or user.op in BOOKKEEPING else user


def advantage(case: Case[list[AttachedWeight]]) -> Iterator[Candidate]:
    sites = [site for product, factor, _ in case.evidence if (site := operand_of(case, product, factor))]
    if len(sites) == len(case.evidence):
        title = f"Detach {quote(sites[0])} where it weights the action"
        yield Candidate(title, partial(_detached, sites), "detach", releases=case.evidence[0].factor.reach)


def old_policy(case: Case[AttachedOldPolicy]) -> Iterator[Candidate]:
    ratio, old, pick = case.evidence
    if all(node.site.node is not pick.site.node for node in ancestors(operand(ratio, 0))):
        yield from (point.candidate() for point in cuts.places(case, pick)[:2] if point.stage <= Stage.MADE)
    if site := operand_of(case, ratio, old):
        yield Candidate(f"Detach {quote(site)} in the ratio", partial(cuts.detach, site), "detach")


def own_sample(case: Case[OwnSample]) -> Iterator[Candidate]:
    sample, pick = case.evidence
    yield from resampled(sample.site.user(), "rsample", "sample")
    site = pick.site.user()
    actions = site.node.args if isinstance(site.node, ast.Call) else []
    if len(actions) == 1 and case.is_tensor(actions[0]):
        action = Site(actions[0], site.frame)
        yield Candidate(f"Detach {quote(action)} in {quote(site)}", partial(cuts.detach, action), "detach")


def leak(case: Case[GraphLeak]) -> Iterator[Candidate]:
    node, is_chain, added = case.evidence
    if is_chain and not added:
        yield from cuts.without_gradients(case, node, None, evident=False)
    wanted = (Stage.USED, Stage.STORED, Stage.PASSED, Stage.MADE) if added else (Stage.STORED, Stage.MADE, Stage.PASSED)
    found = [point for point in cuts.places(case, added or node, [node] if added else []) if point.stage in wanted]
    for point in sorted(found, key=lambda point: wanted.index(point.stage)):
        site = point.site
        if cuts.is_number(case, point.occurrence, node if added else None):
            title = f"Keep {quote(site)} as a number, with `.item()`"
            yield Candidate(title, partial(cuts.detach, site, ".item()"), "detach")
        else:
            yield Candidate(f"Keep {quote(site)} detached", partial(cuts.detach, site), "detach")


def needless_graph(case: Case[NeedlessGraph]) -> Iterator[Candidate]:
    backward, node = case.evidence
    yield from cuts.without_gradients(case, node, backward.site, evident=False)
    users = (user for user in backward.nodes if any(edge.node is node for edge in flowing(user)))
    for site in filter(None, (operand_of(case, user, node) for user in users)):
        yield Candidate(f"Detach {quote(site)}", partial(cuts.detach, site), "no_grad")


def needless_retain_graph(case: Case[Backward]) -> Iterator[Candidate]:
    site = case.evidence.site
    if isinstance(site.node, ast.Call):
        edit = partial(expressions.with_keywords, code_at(site), site.node, retain_graph=None)
        yield Candidate("Drop `retain_graph=True`", lambda: [edit()], "drop")


def cut_term(case: Case[CutGradient]) -> Iterator[Candidate]:
    backward, cut = case.evidence
    yield from reconnect(case, cut, backward.roots[0], backward.site)
