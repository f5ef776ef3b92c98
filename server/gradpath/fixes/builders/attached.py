"""Detaches a target, a weight or an old probability in a loss, and values that only pile up."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, roles
from gradpath.fixes.builders import cuts
from gradpath.fixes.builders.cuts import Place
from gradpath.fixes.builders.reconnecting import resampled
from gradpath.fixes.case import Candidate, Case, code_at
from gradpath.fixes.code import method_call
from gradpath.results import Edit
from gradpath.rules.silent import algebra
from gradpath.rules.story import BOOKKEEPING, outside_networks, quote


def operand_of(case: Case, user: Node, source: Node) -> Site | None:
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
    giving = {each.site.node for each in case.observations_of(source)}
    fitting = [each for each in operands if each in giving]
    found = fitting[0] if len(fitting) == 1 else operands[position] if 0 <= position < len(operands) else None
    is_usable = found is not None and case.is_tensor(found) and found is not getattr(node, "target", None)
    return Site(found, site.frame) if found and is_usable and (found in giving or not giving) else None


def _detached(sites: list[Site]) -> list[Edit]:
    return [edit for site in sites for edit in cuts.detach(site)]


def target(case: Case) -> Iterator[Candidate]:
    regression, whole = case.evidence["regression"], case.evidence["target"]
    found = algebra.ancestors([regression], lambda _, edge: edge.flows)
    parts: list[Node] = [whole] if whole else case.evidence["estimates"]
    sites = [operand_of(case, user, part) for part in parts if (user := _user_of(found, part))]
    if sites and all(sites):
        unique = list({site.node: site for site in sites if site}.values())
        title = f"Detach the target {quote(unique[0])}" if whole else f"Detach {quote(unique[0])} in the target"
        yield Candidate(title, partial(_detached, unique), "detach", releases=parts[0].reach)
    for estimate in case.evidence["estimates"][:1] if not (sites and all(sites)) else ():
        # The target may be a plain number on some paths, so the estimate itself takes the cut.
        for place, observation in cuts.places(case, estimate):
            if place is Place.MADE and observation.site.node not in {n.site.node for n in found if n is not estimate}:
                title = f"Detach {quote(observation.site)} in the target"
                yield Candidate(title, partial(cuts.detach, observation.site), "detach", releases=estimate.reach)
    for estimate in case.evidence["estimates"][:1]:
        # A call that also gives the prediction cannot go under `no_grad`, and the check on learning could miss that.
        calls = {outside_networks(each.site).node for each in algebra.producers(estimate)}
        others = algebra.ancestors([regression], lambda _, edge: edge.flows and edge.node not in parts)
        if not any(outside_networks(each.site).node in calls for each in others if algebra.is_layer(each)):
            for candidate in cuts.without_gradients(case, estimate, regression.site, evident=False):
                if not any(cuts.shares_statement(each, estimate) for each in others if algebra.is_layer(each)):
                    yield candidate


def _user_of(found: dict[Node, Node | None], node: Node) -> Node | None:
    user = found.get(node)
    return None if user is None or user.op in BOOKKEEPING else user


def advantage(case: Case) -> Iterator[Candidate]:
    pairs = zip(case.evidence["products"], case.evidence["positions"], strict=True)
    factors = [(user, next(edge.node for edge in user.inputs if edge.position == at)) for user, at in pairs]
    sites = [site for user, factor in factors if (site := operand_of(case, user, factor))]
    if len(sites) == len(factors):
        title = f"Detach {quote(sites[0])} where it weights the action"
        yield Candidate(title, partial(_detached, sites), "detach", releases=case.evidence["factor"].reach)


def old_policy(case: Case) -> Iterator[Candidate]:
    ratio, old, pick = (case.evidence[name] for name in ("ratio", "old", "pick"))
    new = algebra.ancestors([edge.node for edge in ratio.inputs if edge.position == 0], lambda _, edge: edge.flows)
    if all(node.site.node is not pick.site.node for node in new):
        for place, observation in cuts.places(case, pick)[:2]:
            if place in (Place.STORED, Place.MADE):
                yield Candidate(
                    cuts.detach_title(place, observation.site), partial(cuts.detach, observation.site), "detach"
                )
    if site := operand_of(case, ratio, old):
        yield Candidate(f"Detach {quote(site)} in the ratio", partial(cuts.detach, site), "detach")


def own_sample(case: Case) -> Iterator[Candidate]:
    sample, pick = case.evidence["sample"], case.evidence["log_prob"]
    yield from resampled(sample.site.user(), "rsample", "sample")
    site = pick.site.user()
    actions = getattr(site.node, "args", [])
    if len(actions) == 1 and case.is_tensor(actions[0]):
        action = Site(actions[0], site.frame)
        yield Candidate(f"Detach {quote(action)} in {quote(site)}", partial(cuts.detach, action), "detach")


def leak(case: Case) -> Iterator[Candidate]:
    node, added = case.evidence["node"], case.evidence["added"]
    if case.evidence["kind"] == "chain" and not added:
        yield from cuts.without_gradients(case, node, None, evident=False)
    value = added[0] if added else node
    wanted = (Place.USED, Place.STORED, Place.PASSED, Place.MADE) if added else (Place.STORED, Place.MADE, Place.PASSED)
    found = [pair for pair in cuts.places(case, value, [node] if added else []) if pair[0] in wanted]
    for _, observation in sorted(found, key=lambda pair: wanted.index(pair[0])):
        site = observation.site
        if cuts.is_number(case, observation, node if added else None):
            yield Candidate(
                f"Keep {quote(site)} as a number, with `.item()`", partial(cuts.detach, site, ".item()"), "detach"
            )
        else:
            yield Candidate(f"Keep {quote(site)} detached", partial(cuts.detach, site), "detach")


def needless_graph(case: Case) -> Iterator[Candidate]:
    node, backward = case.evidence["node"], case.evidence["backward"]
    yield from cuts.without_gradients(case, node, backward.site, evident=False)
    users = (user for user in backward.nodes if any(edge.node is node for edge in roles.flowing(user)))
    for site in filter(None, (operand_of(case, user, node) for user in users)):
        yield Candidate(f"Detach {quote(site)}", partial(cuts.detach, site), "no_grad")


def needless_retain_graph(case: Case) -> Iterator[Candidate]:
    site = case.evidence["backward"].site
    edit = partial(expressions.with_keywords, code_at(site), site.node, retain_graph=None)
    yield Candidate("Drop `retain_graph=True`", lambda: [edit()], "drop")
