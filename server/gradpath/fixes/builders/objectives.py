"""Changes of one token in an objective. Each changes what is learned, so none is safe."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.events import Write
from gradpath.autograd.graph import Node
from gradpath.fixes import expressions
from gradpath.fixes.case import Candidate, Case, code_at, is_editable, one_edit

_EXTREMES = {"min": "max", "max": "min", "minimum": "maximum", "maximum": "minimum"}


def other_parameter(case: Case[Node]) -> Iterator[Candidate]:
    """`probs=` for `logits=`, or the reverse."""
    node, call = case.evidence, case.evidence.site.node
    given = set(node.arguments.keywords) if node.arguments and node.owner else set()
    if not isinstance(call, ast.Call) or not is_editable(node.site) or given not in ({"probs"}, {"logits"}):
        return
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    if len(values) == 1 and not isinstance(values[0], ast.Starred) and all(each.arg for each in call.keywords):
        code, other = code_at(node.site), "logits" if given == {"probs"} else "probs"
        text = f"{code.text(call.func)}({other}={code.text(values[0])})"
        yield Candidate(f"Pass it as `{other}`", one_edit(expressions.replace, code, call, text), "parameter")


def other_extreme(case: Case[Node]) -> Iterator[Candidate]:
    site = case.evidence.site
    match site.node:
        case ast.Call(ast.Attribute(attr=name)) as call if name in _EXTREMES and is_editable(site):
            edit = one_edit(expressions.renamed, code_at(site), call, _EXTREMES[name])
            yield Candidate(f"Use `{_EXTREMES[name]}`", edit, "extreme")


def other_sign(case: Case[Node]) -> Iterator[Candidate]:
    """Negates the product that weights a score."""
    site = case.evidence.site
    if not is_editable(site) or not isinstance(site.node, ast.BinOp):
        return
    code, node = code_at(site), site.node
    if isinstance(node.op, ast.Mult):
        text = f"-{expressions.operand(code.text(node))}"
        yield Candidate("Negate the term", one_edit(expressions.replace, code, node, text), "sign")


def other_direction(case: Case[Write]) -> Iterator[Candidate]:
    site = case.evidence.site
    match site.node:
        case ast.Call(ast.Attribute(taker, "load_state_dict"), [ast.Call(ast.Attribute(giver, "state_dict"))]) if (
            is_editable(site) and case.evidence.leaf in case.training.trained
        ):
            code = code_at(site)
            yield Candidate(
                "Copy the other way",
                lambda: [expressions.replace(code, a, code.text(b)) for a, b in ((taker, giver), (giver, taker))],
                "direction",
            )
