"""Gets weights to an optimizer, and gives a target network weights of its own."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial

from gradpath.autograd.events import Clear, Clip, NewOptimizer, Write
from gradpath.autograd.graph import Tensor
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.sites import Site
from gradpath.domain.values import Dict, List, Value
from gradpath.fixes import expressions, imports, statements
from gradpath.fixes.case import Candidate, Case, code_at, is_editable, is_read, one_edit
from gradpath.fixes.code import dotted, keyword
from gradpath.fixes.naming import name_at, weights_at
from gradpath.fixes.timeline import Timeline, user_frames
from gradpath.record import holdings
from gradpath.record.evidence import AliasedTarget, UntrainedParameters
from gradpath.record.operations import JOINS, operation
from gradpath.record.wording import code as quoted
from gradpath.record.wording import quote
from gradpath.results import Edit


def _assigned(target: Site) -> Site | None:
    """The expression that an assignment gives to one of its targets."""
    code = code_at(target)
    parent = code.parent(target.node)
    if isinstance(parent, ast.Tuple):
        statement = code.parent(parent)
        values = statement.value if isinstance(statement, ast.Assign) else None
        if isinstance(values, ast.Tuple) and len(values.elts) == len(parent.elts):
            return Site(values.elts[[each is target.node for each in parent.elts].index(True)], target.frame)
    elif isinstance(parent, ast.AnnAssign) or (isinstance(parent, ast.Assign) and len(parent.targets) == 1):
        return Site(parent.value, target.frame) if parent.value else None
    return None


def _wrapped(site: Site, function: str) -> list[Edit]:
    assert isinstance(site.node, ast.expr)
    code = code_at(site)
    name, added = imports.spell(code, function, site.node)
    if code.text(site.node) in ("[]", "{}", "list()", "dict()"):
        return [*added, expressions.replace(code, site.node, f"{name}()")]
    return [*added, expressions.wrapped(code, site.node, name)]


def plain_container(case: Case[UntrainedParameters]) -> Iterator[Candidate]:
    container = case.evidence.cause
    if not isinstance(container, (List, Dict)):
        return
    contents = holdings.contents(container)
    if type(container) is Dict and not all(isinstance(key, str) and key and "." not in key for key in container.slots):
        return
    if all(is_module(each) for each in contents):
        kind = "Module"
    elif all(isinstance(each, Tensor) and each.structural for each in contents):
        kind = "Parameter"
    else:
        return
    kind += "Dict" if type(container) is Dict else "List"
    for target in (each for each in container.names if isinstance(each.node, ast.Attribute)):
        if value := _assigned(target):
            edits = partial(_registered, case, container, value, kind)
            yield Candidate(f"Make {quote(target)} an `nn.{kind}`", edits, "register")


def _registered(case: Case[object], container: List | Dict, value: Site, kind: str) -> list[Edit]:
    """`torch.stack` and `+` still need a real list."""
    edits = _wrapped(value, f"torch.nn.{kind}")
    joins = {node.site.node for node in case.recording.nodes if operation(node) in JOINS}
    for site in {site.node: site for site, seen in case.sites() if seen is container and is_read(site.node)}.values():
        code = code_at(site)
        parent = code.parent(site.node)
        is_joined = parent in joins or isinstance(parent, ast.BinOp)
        if type(container) is List and site.node is not value.node and is_joined:
            edits.append(expressions.replace(code, site.node, f"list({code.text(site.node)})"))
    return edits


def missing_step(case: Case[UntrainedParameters]) -> Iterator[Candidate]:
    made, backward = case.evidence.cause, case.evidence.backward
    if not isinstance(made, NewOptimizer):
        return
    timeline = Timeline(case)
    is_cleared = any(set(each.leaves) & set(made.leaves) for each in case.events(Clear))
    for site in user_frames(backward.site):
        if name := name_at(case, site, made.optimizer):
            code = code_at(site)
            update = timeline.update_around(code, code.statement(site.node))
            lines = [f"{name}.step()", *[f"{name}.zero_grad()"] * (not is_cleared)]
            edits = one_edit(statements.after, code, update[-1], lines)
            yield Candidate(f"Call `{name}.step()` after the backward", edits, "step")


def rebound_leaf(case: Case[UntrainedParameters]) -> Iterator[Candidate]:
    """A variable that an optimizer holds was given a new tensor. Write the new values into the old one instead."""
    if len(case.evidence.leaves) != 1:
        return
    held = [leaf for leaf in case.recording.leaves if leaf in case.learning.optimized]
    for store in case.evidence.leaves[0].node.stores:
        target = store.site
        name = dotted(target.node).rpartition(".")[2]
        same = (other for leaf in held for other in leaf.node.stores if other.holder is store.holder)
        value = _assigned(target) if name else None
        if value and any(
            dotted(other.site.node).rpartition(".")[2] == name and other.time < store.time for other in same
        ):
            yield Candidate(f"Copy the new values into {quote(target)}", partial(_copied_into, target, value), "copy")


def _copied_into(target: Site, value: Site) -> list[Edit]:
    code, node = code_at(target), value.node
    statement = code.statement(node)
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)) or statement.value is not node:
        raise statements.Unsuitable
    text = code.text(node)
    if isinstance(node, ast.Call) and dotted(node.func).endswith("Parameter") and node.args:
        text = code.text(node.args[0])
    elif keyword(node, "requires_grad"):
        text = expressions.call_with_keywords(text, requires_grad=None)
    else:
        text = f"{expressions.operand(text)}.detach()"
    return [expressions.replace(code, statement, f"{code.text(target.node)}.data.copy_({text})")]


def missing_parameters(case: Case[UntrainedParameters]) -> Iterator[Candidate]:
    _, leaves, cause, made = case.evidence
    if cause is not None or made is None:
        return
    untrained, site = LeafSet.of(leaves), made.site.user()
    code, given = code_at(site), _parameters_given(site.node)
    # A clip of all that the optimizer holds is meant to cover what it is given now.
    whole = (each.site.user() for each in case.events(Clip) if set(each.leaves) == set(made.leaves))
    clips = list({each.node: each for each in whole}.values())
    if given and all(leaf.node.time < made.time for leaf in leaves):
        weights = weights_at(case, site, untrained)
        if weights and not any(map(_has_groups, case.values(given))):
            elsewhere = {leaf for each in case.events(NewOptimizer) if each is not made for leaf in each.leaves}
            # An optimizer that has only another one's weights was given the wrong network.
            parts = weights if elsewhere.issuperset(made.leaves) else [*_unpacked(code.text, given), *weights]
            text = parts[0][1:] if len(parts) == 1 and parts[0].startswith("*") else f"[{', '.join(parts)}]"
            title = f"Give {quoted(weights[0].lstrip('*'))} to the optimizer" + " and to the clip" * bool(clips)
            edits = partial(_with_clips, case, expressions.replace(code, given, text), clips, untrained)
            if (
                clips
                and (shared := _shared_list(case, given, clips))
                and (named := weights_at(case, shared, untrained))
            ):
                yield Candidate(title, one_edit(_extended, shared, named), "optimize")
            yield Candidate(title, edits, "optimize")
    newest = max((leaf.node for leaf in leaves), key=lambda node: node.time)
    for place in user_frames(newest.site if newest.time > made.time else made.site):
        optimizer, weights = name_at(case, place, made.optimizer), weights_at(case, place, untrained)
        if optimizer and weights:
            line = f'{optimizer}.add_param_group({{"params": [{", ".join(weights)}]}})'
            added = statements.after(code_at(place), code_at(place).statement(place.node), [line])
            title = f"Add {quoted(weights[0].lstrip('*'))} to `{optimizer}`" + " and to the clip" * bool(clips)
            yield Candidate(title, partial(_with_clips, case, added, clips, untrained), "optimize")


def _with_clips(case: Case[object], edit: Edit, clips: list[Site], leaves: LeafSet) -> list[Edit]:
    edits = [edit]
    for clip in clips:
        given, weights = _parameters_given(clip.node), weights_at(case, clip, leaves)
        if given is None or not weights:
            raise statements.Unsuitable
        edits.append(_extended(Site(given, clip.frame), weights))
    return edits


def _shared_list(case: Case[object], given: ast.expr, clips: list[Site]) -> Site | None:
    """The expression that makes the one list which both the optimizer and the clips are given."""
    arguments = [given, *(_parameters_given(clip.node) or clip.node for clip in clips)]
    values = [value for each in arguments for value in case.values(each) or [None]]
    first = values[0]
    is_shared = type(first) is List and all(each is first for each in values)
    return _assigned(first.names[0]) if is_shared and type(first) is List and first.names else None


def _extended(site: Site, weights: list[str]) -> Edit:
    code, node = code_at(site), site.node
    assert isinstance(node, ast.expr)
    if isinstance(node, ast.BinOp):
        lists = [f"list({each[1:]})" if each.startswith("*") else f"[{each}]" for each in weights]
        return expressions.replace(code, node, " + ".join((code.text(node), *lists)))
    return expressions.replace(code, node, f"[{', '.join((*_unpacked(code.text, node), *weights))}]")


def _parameters_given(call: ast.AST) -> ast.expr | None:
    if isinstance(call, ast.Call) and call.args:
        return call.args[0]
    named = keyword(call, "params") or keyword(call, "parameters")
    return named.value if named else None


def _has_groups(value: Value) -> bool:
    return type(value) is List and any(type(each) is Dict for each in holdings.contents(value))


def _unpacked(text: Callable[[ast.AST], str], node: ast.expr) -> list[str]:
    if isinstance(node, ast.List) and "#" not in text(node):
        return [text(each) for each in node.elts]
    return [f"*{expressions.operand(text(node))}"]


def own_weights(case: Case[AliasedTarget]) -> Iterator[Candidate]:
    alias, snapshot = case.evidence
    if snapshot is not None:
        site = snapshot.site.user()
        yield Candidate(f"Use a `copy.deepcopy` of {quote(site)}", partial(_wrapped, site, "copy.deepcopy"), "copy")
        return
    for target in [alias] if alias else _overwritten_names(case):
        statement = code_at(target).statement(target.node)
        if value := _assigned(target):
            yield Candidate(
                f"Use a `copy.deepcopy` of {quote(value)}", partial(_wrapped, value, "copy.deepcopy"), "copy"
            )
        elif isinstance(statement, ast.Assign) and any(each is target.node for each in statement.targets):
            title = f"Give {quote(target)} a `copy.deepcopy` of its own"
            yield Candidate(title, partial(_unchained, target, statement), "copy")


def _overwritten_names(case: Case[AliasedTarget]) -> list[Site]:
    """Where the network becomes an attribute of an object whose method then copies it onto itself."""
    writes = [each for each in case.events(Write) if each.site.user().span == case.finding.location and each.leaf]
    owners = [site.frame.receiver for write in writes[:1] for site in write.site.stack()]
    written = LeafSet.of(each.leaf for each in writes)
    modules = [each for each in case.recording.members if LeafSet.of(case.recording.parameters_of(each)) == written]
    names = (site for module in modules for site in module.names if isinstance(site.node, ast.Attribute))
    return [site for site in names if is_editable(site) and any(site.frame.receiver is each for each in owners)]


def _unchained(target: Site, statement: ast.Assign) -> list[Edit]:
    """`online = target = value` as two statements."""
    code = code_at(target)
    others = [code.text(each) for each in statement.targets if each is not target.node]
    name, added = imports.spell(code, "copy.deepcopy", statement)
    kept = expressions.replace(code, statement, " = ".join((*others, code.text(statement.value))))
    return [*added, kept, statements.after(code, statement, [f"{code.text(target.node)} = {name}({others[0]})"])]
