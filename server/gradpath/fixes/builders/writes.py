"""Keeps an in-place write away from a tensor that a backward needs."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial

from gradpath.autograd.faults import (
    Fault,
    StaleSave,
)
from gradpath.autograd.graph import Node, Saved, Tensor
from gradpath.domain.integers import SymInt
from gradpath.domain.sites import Site
from gradpath.domain.values import Dict, Instance, List
from gradpath.fixes import expressions, statements
from gradpath.fixes.builders import cuts
from gradpath.fixes.case import Candidate, Case, Comparison, attribute_of, code_at, is_read, is_true
from gradpath.fixes.code import Code, binds, dotted, keyword, method_call
from gradpath.fixes.proofs import changes
from gradpath.fixes.proofs.uses import Relation, Uses
from gradpath.record import holdings
from gradpath.record.operations import operation
from gradpath.record.wording import code as quoted
from gradpath.record.wording import quote
from gradpath.results import Edit

_TIGHTER_THAN_SUMS = (ast.Mult, ast.Div, ast.MatMult, ast.Pow, ast.USub)
_PLAIN_METHODS = frozenset(
    {
        *("abs", "add", "addcdiv", "addcmul", "clamp", "clamp_max", "clamp_min", "clip", "div", "exp", "index_add"),
        *("index_fill", "lerp", "log", "masked_fill", "mul", "neg", "pow", "relu", "scatter", "scatter_add"),
        *("sigmoid", "sqrt", "square", "sub", "tanh"),
    }
)
"""`x.name(...)` gives in new memory what `x.name_(...)` writes."""
_Rewrite = tuple[str, Callable[[], list[Edit]]]


def out_of_place(case: Case[Fault[StaleSave]]) -> Iterator[Candidate]:
    write, saved = case.evidence.cause.write, case.evidence.cause.saved
    site = write.site.user()
    results = case.nodes_at(write.site)
    if _has_other_readers(case, saved, results, write.time):
        return
    statement = code_at(site).statement(site.node)
    separates = partial(changes.separates, {"clone", *map(operation, results)})

    def proof(edit: Comparison) -> bool:
        if isinstance(statement, ast.AugAssign) and _is_expandable(case, statement):
            return changes.keeps_type(statement, edit) and separates(edit)
        return separates(edit)

    for title, edits in rewrites(case, site, results):
        yield Candidate(title, edits, "out of place", proof, keeps_readers_of=results)


def _is_expandable(case: Case[object], statement: ast.AugAssign) -> bool:
    return _is_variable(case, statement.target) and _keeps_type(case, statement)


def _has_other_readers(case: Case[object], saved: Saved, results: tuple[Node, ...], time: int) -> bool:
    """A view, a detached alias, an array or a library's object reads it where the write's result does not show."""
    seen = {each.tensor for alike in case.occurrences.values() for each in alike}
    sharing = {real for tensor in seen for _, real in tensor.variants() if real.storage is saved.storage}
    views = {each for each in sharing if each.base is not None}
    written = {edge.node for node in results for edge in node.inputs if edge.position == 0}
    last = saved.storage.writes[-1].time
    later = {each for each in sharing if each.node.op in ("detach", "data") and each.node.time > last}
    return (
        len(sharing - views - later) > 1
        or any(each.node in written or _outlasts(case, each, time) for each in views)
        or _has_array_alias(case, saved.node)
        or Uses(case.recording, sharing, Relation.IDENTITY).is_kept_by_library
    )


def _outlasts(case: Case[object], view: Tensor, time: int) -> bool:
    """Whether a view is read after this time, or is kept where it could be."""
    is_kept = view.node.escaped or any(store.holder is not None for store in view.node.stores)
    return is_kept or view.node.time > time or case.is_seen_after(view, time)


def _has_array_alias(case: Case[object], node: Node) -> bool:
    is_from_array = node.site.text.rpartition("(")[0].endswith(("from_numpy", "as_tensor"))
    return is_from_array or any(attribute_of(each.site) == "numpy" for each in case.occurrences_of(node))


def rewrites(case: Case[object], site: Site, results: tuple[Node, ...]) -> Iterator[_Rewrite]:
    """The ways to give the write at `site` a tensor of its own."""
    code, node = code_at(site), site.node
    if code.parent(node) is None:
        return
    statement = code.statement(node)
    if isinstance(statement, ast.AugAssign) and node in (statement, statement.target):
        if _is_expandable(case, statement):
            yield f"Replace {quote(Site(statement, site.frame))} with a new tensor", partial(_expanded, code, statement)
            return
        node = statement.target
    names = {each.op for each in results}
    layers = [each for each in case.recording.history.structures if each.cls.name.rpartition(".")[2] in names]
    made = (layer.site for layer in layers if layer.site and layer.attrs.get("inplace") is True)
    flagged = {each.node: each for each in (site, *made) if each.frame.module.is_user_code}
    dropped = [(each, call) for call, each in flagged.items() if isinstance(call, ast.Call) and _has_flag(call)]
    for each, maker in dropped:
        yield f"Make {quote(each)} work out of place", partial(_without_flag, code_at(each), maker)
    if dropped:
        return
    call = method_call(node)
    if call and isinstance(node, ast.Call) and call[1].endswith("_"):
        plain = call[1][:-1]
        is_statement = isinstance(statement, ast.Expr) and statement.value is node
        if plain in _PLAIN_METHODS and (not is_statement or _can_rebind(case, site, call[0])):
            rebound = dotted(call[0]) if is_statement else ""
            yield f"Use `{plain}` in place of `{call[1]}`", partial(_plain_method, code, node, plain, rebound)
            return
        if not is_statement:
            receiver = Site(call[0], site.frame)
            yield f"Change a clone of {quoted(code.text(call[0]))}", partial(cuts.detach, receiver, ".clone()")
            return
    target = call[0] if call else node
    while isinstance(target, ast.Subscript) and (case.is_tensor(target.value) or not case.kinds(target.value)):
        target = target.value
    name = dotted(target)
    if case.kinds(target) <= {Tensor} and _can_rebind(case, site, target):
        clone = [f"{name} = {name}.clone()"]
        yield f"Clone `{name}` before it is changed", lambda: [statements.before(code, statement, clone)]


def _can_rebind(case: Case[object], site: Site, target: ast.AST) -> bool:
    """Whether assigning to it would work. It would make a global a local, and a property or a frozen field refuses."""
    if isinstance(target, ast.Attribute) and dotted(target):
        owners = case.values(target.value)
        classes = [cls.node for each in owners if type(each) is Instance for cls in each.cls.mro if cls.node]
        is_frozen = any(keyword(each, "frozen") for node in classes for each in node.decorator_list)
        is_field = all(type(each) is Instance and target.attr in each.attrs for each in owners)
        return bool(owners) and is_field and not is_frozen
    frame = site.frame
    is_local = dotted(target) in frame.names or dotted(target) in (frame.declared or ())
    return isinstance(target, ast.Name) and (frame.function is None or is_local)


def _is_variable(case: Case[object], target: ast.expr) -> bool:
    """Whether assigning to it writes into no tensor, and only rebinds a name or a container's entry."""
    if isinstance(target, ast.Subscript):
        is_simple = bool(dotted(target.slice)) or isinstance(target.slice, ast.Constant)
        return is_simple and bool(dotted(target.value)) and case.kinds(target.value) in ({Dict}, {List})
    return bool(dotted(target))


def _keeps_type(case: Case[object], statement: ast.AugAssign) -> bool:
    """`x += y` keeps the data type of `x`, where `x + y` takes the wider of the two."""
    if isinstance(statement.op, (ast.MatMult, ast.LShift, ast.RShift)):
        return False
    if not case.kinds(statement.target) | case.kinds(statement.value) <= {Tensor, int, float, bool, SymInt}:
        return False
    own, other = case.dtypes(statement.target), case.dtypes(statement.value)
    return (
        own == other
        or not (own | other) & {"float64", "float16", "bfloat16"}
        or Tensor not in case.kinds(statement.value)
    )


def _expanded(code: Code, statement: ast.AugAssign) -> list[Edit]:
    name, value = code.text(statement.target), code.text(statement.value)
    inner = statement.value.op if isinstance(statement.value, (ast.BinOp, ast.UnaryOp)) else None
    binds_tighter = isinstance(statement.op, (ast.Add, ast.Sub)) and isinstance(inner, _TIGHTER_THAN_SUMS)
    symbol = ast.unparse(ast.BinOp(ast.Name("x"), statement.op, ast.Name("y"))).split()[1]
    head, found, written = code.text(statement).partition(f"{symbol}=")
    if not found or head.strip() != name:
        raise statements.Unsuitable
    is_bracketed = written.strip() != value
    right = written.lstrip(" \t") if binds_tighter or is_bracketed else expressions.operand(value)
    if right.startswith("\\"):
        right = expressions.operand(value)
    return [expressions.replace(code, statement, f"{name} = {name} {symbol} {right}")]


def _has_flag(call: ast.Call) -> bool:
    return bool(keyword(call, "inplace") or (call.args and is_true(call.args[-1])))


def _without_flag(code: Code, call: ast.Call) -> list[Edit]:
    if keyword(call, "inplace"):
        return [expressions.with_keywords(code, call, inplace=None)]
    return [expressions.replace(code, call.args[-1], "False")]


def _plain_method(code: Code, call: ast.Call, name: str, target: str) -> list[Edit]:
    edit = expressions.renamed(code, call, name)
    return [Edit(edit.span, f"{target} = {edit.text}") if target else edit]


def clone_what_is_saved(case: Case[Fault[StaleSave]]) -> Iterator[Candidate]:
    """Give the operation that saves a tensor a copy. Every value in the program stays as it was."""
    node, saved = case.evidence.node, case.evidence.cause.saved
    is_result = case.evidence.cause.is_result_of(node)
    callers = [each.node for each in node.site.stack()]
    found = []
    for occurrence in case.occurrences_of(saved.node):
        site, code = occurrence.site, code_at(occurrence.site)
        parent = code.parent(site.node)
        parent = code.parent(parent) if isinstance(parent, (ast.keyword, ast.Attribute, ast.Tuple)) else parent
        holder = site.node if is_result else parent
        if is_read(site.node) and case.is_tensor(site.node) and holder and holder in callers and is_read(holder):
            found.append((callers.index(holder), site))
    for depth, site in sorted(found, key=lambda pair: pair[0]):
        direct = callers[depth] is node.site.user().node and not node.op.endswith("_") and "inplace" not in site.text
        title = f"Clone the result of {quote(site)}" if is_result else f"Pass a clone of {quote(site)}"
        proof = partial(changes.clones, site.node) if direct and _is_one_value(case) else None
        yield Candidate(title, partial(cuts.detach, site, ".clone()"), "clone", proof)


def _is_one_value(case: Case[Fault[StaleSave]]) -> bool:
    """Whether only the name that is written sees the write. If another does, that may be the bug behind the crash."""
    write, saved = case.evidence.cause.write, case.evidence.cause.saved
    site = write.site.user()
    code = code_at(site)
    statement = code.statement(site.node)
    call = method_call(site.node) if isinstance(statement, ast.Expr) else None
    target = call[0] if call else statement.target if isinstance(statement, ast.AugAssign) else site.node
    while isinstance(target, ast.Subscript):
        target = target.value
    own = binds(statement) | {dotted(target)}
    tensors = [each for each in holdings.tensors(value for _, value in case.sites()) if each.storage is saved.storage]
    for use in Uses(case.recording, tensors, Relation.MEMORY).reads:
        name, is_beside = dotted(use.site.node), code.encloses(statement, use.site.node)
        is_operand = is_beside and (isinstance(statement, ast.AugAssign) or code.encloses(site.node, use.site.node))
        if name and not is_operand and (is_beside or (use.time >= write.time and name not in own)):
            return False
    return True
