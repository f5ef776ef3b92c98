"""Changes to how networks are stepped, switched and copied. Each changes what is learned, so none is safe."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import Clear, Clip, Write
from gradpath.autograd.objects import is_module
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, imports, statements
from gradpath.fixes.case import Candidate, Case, code_at, is_editable, one_edit
from gradpath.fixes.naming import name_at
from gradpath.fixes.timeline import user_frames
from gradpath.record.gates import Gate
from gradpath.record.networks import Network
from gradpath.record.slips import IdleStep, Unread, WrongMode


def other_direction(case: Case[Write]) -> Iterator[Candidate]:
    """Swaps two networks: in the copy itself, in the call of the function that copies, or in the loop over both."""
    if case.evidence.leaf not in case.training.trained:
        return
    for site in user_frames(case.evidence.site)[:2]:
        match site.node:
            case ast.Call(ast.Attribute(taker, "load_state_dict"), [ast.Call(ast.Attribute(giver, "state_dict"))]):
                yield _swap("Copy the other way", site, taker, giver)
            case ast.Call(_, given) if (
                len(pair := [each for each in given if any(map(is_module, case.values(each)))]) == 2
            ):
                yield _swap("Copy the other way", site, *pair)
    for site in user_frames(case.evidence.site)[:1]:
        for loop in code_at(site).loops(site.node):
            match loop:
                case ast.For(ast.Tuple([_, _]), ast.Call(ast.Name("zip"), [first, second])):
                    yield _swap("Copy the other way", site, first, second)


def other_weights(case: Case[Write]) -> Iterator[Candidate]:
    """Swaps the two parameters of a blend, and leaves its numbers."""
    site = case.evidence.site
    for node in ast.walk(site.node) if is_editable(site) and case.evidence.leaf not in case.training.trained else ():
        match node:
            case ast.BinOp(ast.BinOp(a, ast.Mult(), b), ast.Add(), ast.BinOp(c, ast.Mult(), d)):
                if len(pair := list(filter(case.is_tensor, (a, b, c, d)))) == 2:
                    yield _swap("Swap the two weights", site, *pair)


def _swap(title: str, site: Site, first: ast.expr, second: ast.expr) -> Candidate:
    code, pairs = code_at(site), ((first, second), (second, first))
    return Candidate(title, lambda: [expressions.replace(code, a, code.text(b)) for a, b in pairs], "swap")


def missing_backward(case: Case[IdleStep | Gate]) -> Iterator[Candidate]:
    """It goes after the gradients are cleared, and before they are clipped."""
    if isinstance(case.evidence, Gate):
        return
    step, loss = case.evidence
    cleared = max((each.time for each in case.events(Clear) if each.time < step.time), default=0)
    first = next(iter(case.training.events(Clip, max(cleared, loss.time), step.time)), step)
    for site in user_frames(first.site):
        names = (each.site for each in loss.stores if each.site.frame is site.frame and each.holder is None)
        if (name := next(names, None)) and not loss.type.axes:
            code, line = code_at(site), f"{name.text}.backward()"
            yield Candidate(
                f"Call `{line}`", one_edit(statements.before, code, code.statement(site.node), [line]), "backward"
            )


def other_mode(case: Case[WrongMode]) -> Iterator[Candidate]:
    """Turns the switch that enables dropout around, or switches back before the pass that is trained on."""
    site, wanted = case.evidence
    match site.node:
        case ast.Call(ast.Attribute(attr="train"), [], []) as call if wanted == "eval" and is_editable(site):
            yield Candidate("Call `eval()`", one_edit(expressions.renamed, code_at(site), call, wanted), "mode")
        case ast.Call(network) if wanted == "train" and is_editable(site) and any(map(is_module, case.values(network))):
            code = code_at(site)
            line = f"{code.text(network)}.train()"
            yield Candidate(
                f"Call `{line}` first", one_edit(statements.before, code, code.statement(network), [line]), "mode"
            )


def lagged_copy(case: Case[Unread | None]) -> Iterator[Candidate]:
    if case.evidence is None:
        return
    site, online, copy = case.evidence
    callee = site.node.func if isinstance(site.node, ast.Call) and is_editable(site) else None
    callee = callee.value if isinstance(callee, ast.Attribute) and callee.attr == "forward" else callee
    if callee and online.module in case.values(callee) and (name := name_at(case, site, copy.module)):
        yield Candidate(f"Use `{name}`", one_edit(expressions.replace, code_at(site), callee, name), "copy")


def own_reference(case: Case[Network | None]) -> Iterator[Candidate]:
    """The one assignment that gives the policy a second name, where it was made, gets a copy."""
    names = case.evidence.module.names if case.evidence and case.evidence.module else []
    aliases = [each for each in names[1:] if each.frame is names[0].frame and is_editable(each)]
    match [code_at(each).statement(each.node) for each in aliases]:
        case [ast.Assign(_, ast.Name() | ast.Attribute() as value)]:
            code = code_at(aliases[0])
            function, added = imports.spell(code, "copy.deepcopy", value)
            title = f"Give `{aliases[0].text}` a `copy.deepcopy` of its own"
            yield Candidate(title, lambda: [expressions.wrapped(code, value, function), *added], "copy")
