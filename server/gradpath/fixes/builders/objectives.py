"""Changes of one token in an objective. Each changes what is learned, so none is safe."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from gradpath.autograd.graph import Node, Signal, Tensor
from gradpath.domain.sites import Site
from gradpath.fixes import expressions
from gradpath.fixes.case import Candidate, Case, code_at, is_editable, one_edit
from gradpath.fixes.code import Code
from gradpath.fixes.timeline import user_frames
from gradpath.record.calls import call_of, is_same_data
from gradpath.record.formulas import meaning, operands, sources
from gradpath.record.horizons import carries
from gradpath.record.operations import ancestors, flowing, is_layer
from gradpath.record.signals import Signals
from gradpath.record.slips import Misdirected
from gradpath.results import Edit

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
    return _other_extreme(case.evidence.site)


def _other_extreme(site: Site) -> Iterator[Candidate]:
    match site.node:
        case ast.Call(ast.Attribute(attr=name), [_, *_]) as call if name in _EXTREMES and is_editable(site):
            edit = one_edit(expressions.renamed, code_at(site), call, _EXTREMES[name])
            yield Candidate(f"Use `{_EXTREMES[name]}`", edit, "extreme")


def other_sign(case: Case[Misdirected]) -> Iterator[Candidate]:
    """Negates the smallest term of the loss that has all of the misdirected values in it."""
    loss, place, pushed = case.evidence
    if not pushed:
        yield from _other_extreme(place.site)
        return
    node, addition, term = loss, None, loss
    while node not in pushed and not is_layer(node):
        ways = [edge for edge in flowing(node) if not set(pushed).isdisjoint(ancestors([edge.node]))]
        if len(ways) != 1:
            break
        if meaning(node) in ("add", "sub") and len(flowing(node)) > 1:
            addition, term = node, ways[0].node
        node = ways[0].node
    site = (addition or loss).site
    if is_editable(site) and isinstance(site.node, (ast.expr, ast.AugAssign)):
        is_second = addition is not None and term in operands(addition)[1].nodes
        if addition is None or isinstance(site.node, (ast.BinOp, ast.AugAssign)):
            yield Candidate("Negate the term", partial(_negated, code_at(site), site.node, addition, is_second), "sign")


def _negated(code: Code, node: ast.expr | ast.AugAssign, addition: Node | None, is_second: bool) -> list[Edit]:
    other = "-" if addition and meaning(addition) == "add" else "+"
    match node:
        case ast.AugAssign(target, _, value):
            return [expressions.replace(code, node, f"{code.text(target)} {other}= {code.text(value)}")]
        case ast.BinOp(left, _, right) if is_second:
            term = code.text(right) if _is_product(right) else expressions.operand(code.text(right))
            return [expressions.replace(code, node, f"{code.text(left)} {other} {term}")]
        case ast.BinOp(left) if addition:
            node = left
    first = node.left if isinstance(node, ast.BinOp) and _is_product(node) else node
    if isinstance(first, ast.UnaryOp) and isinstance(first.op, ast.USub):
        return [expressions.replace(code, first, expressions.operand(code.text(first.operand)))]
    text = f"-{code.text(node) if _is_product(node) else expressions.operand(code.text(node))}"
    return [expressions.replace(code, node, f"({text})" if isinstance(code.parent(node), ast.Attribute) else text)]


def _is_product(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and node.lineno == node.end_lineno


def other_mask(case: Case[Node]) -> Iterator[Candidate]:
    """The complement of the factor that keeps the future only at the end."""
    inverted = {
        flag for carry in carries([case.evidence], Signals()) for flag, mask in carry.masks.items() if mask.at_end
    }
    for node in ancestors([case.evidence], lambda each, _: meaning(each) in ("add", "mul"), 12):
        product = node.site.node
        if meaning(node) == "mul" and isinstance(product, ast.BinOp) and is_editable(node.site):
            for factor, written in zip(operands(node), (product.left, product.right), strict=True):
                if not inverted.isdisjoint(factor.nodes):
                    text = _complement(code_at(node.site), written, "bool" in case.dtypes(written))
                    yield Candidate(
                        f"Use `{text}`", one_edit(expressions.replace, code_at(node.site), written, text), "mask"
                    )
                    return


def _complement(code: Code, mask: ast.expr, is_boolean: bool) -> str:
    match mask:
        case ast.BinOp(ast.Constant(1), ast.Sub(), inner) | ast.UnaryOp(ast.Invert(), inner):
            return expressions.operand(code.text(inner))
    text = expressions.operand(code.text(mask))
    return f"~{text}" if is_boolean else f"(1 - {text})"


def next_observation(case: Case[Node]) -> Iterator[Candidate]:
    """The one other tensor in reach that is like the current state, and comes from the same kind of source."""
    inputs = call_of(case.evidence, case.recording.networks).inputs if is_layer(case.evidence) else []
    call = next((each for each in user_frames(case.evidence.site) if each.span == case.finding.location), None)
    if not inputs or call is None or not isinstance(call.node, ast.Call):
        return
    state = inputs[0]

    def first_source(tensor: Tensor) -> Node:
        found = ancestors([tensor.node], lambda node, edge: edge.position == 0 and not is_layer(node), 12)
        return next((each for each in found if is_same_data(each, state)), tensor.node)

    def origin(node: Node) -> set[Signal | str]:
        return {each.signal or each.op for each in sources([node])} or {node.op}

    names = [each for each in ast.walk(call.node) if isinstance(each, ast.Name)]
    current = {each: value for each in names for value in case.tensors(each) if first_source(value) is state}
    if len(current) != 1:
        return
    (written, like), code = *current.items(), code_at(call)
    others = {
        site.text
        for site, value in case.sites()
        if isinstance(site.node, ast.Name) and isinstance(value, Tensor) and site.text != written.id
        if code.scope(site.node) is code.scope(written) and site.frame.source is call.frame.source
        if site.node.lineno < written.lineno and not value.node.attached and first_source(value) is not state
        if (value.shape, value.dtype) == (like.shape, like.dtype) and origin(value.node) == origin(like.node)
    }
    if len(others) == 1:
        name = others.pop()
        yield Candidate(f"Give it `{name}`", one_edit(expressions.replace, code, written, name), "state")
