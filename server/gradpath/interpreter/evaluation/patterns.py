"""The patterns of a `match` statement."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, negate
from gradpath.domain.values import ABSENT, Choice, Class, Dict, List, Slice, Unknown, Value, boolean
from gradpath.interpreter.containers import elements, lists
from gradpath.interpreter.evaluation import attributes, classes, expressions, methods, operators, scopes, subscripts
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine


def match(vm: Machine, pattern: ast.pattern, subject: Value) -> Guard:
    """Bind the pattern's names, and give the guard under which it matches."""
    vm.node = pattern
    if type(subject) is Choice:
        return operators.truth(vm, vm.each(subject, lambda arm: boolean(match(vm, pattern, arm))))
    match pattern:
        case ast.MatchValue(value):
            return operators.truth(vm, operators.compare(vm, "eq", subject, expressions.evaluate(vm, value)))
        case ast.MatchSingleton(constant):
            return operators.identical(vm, subject, constant)
        case ast.MatchAs(inner, name):
            if name:
                scopes.store(vm, name, subject)
            return ALWAYS if inner is None else match(vm, inner, subject)
        case ast.MatchOr(options):
            guard = NEVER
            for option in options:
                guard = vm.logic.or_(guard, _all(vm, negate(guard), [(option, subject)]))
            return guard
        case ast.MatchSequence(elements):
            return _sequence(vm, elements, subject)
        case ast.MatchMapping():
            return _mapping(vm, pattern, subject)
        case ast.MatchClass():
            return _object(vm, pattern, subject)
    return vm.decide(Basis.UNSEEN)


def _all(vm: Machine, guard: Guard, pairs: Iterable[tuple[ast.pattern, Value]]) -> Guard:
    for pattern, value in pairs:
        outcome = vm.under(guard, partial(match, vm, pattern, value))
        guard = NEVER if outcome is ABSENT else vm.logic.and_(guard, outcome)
    return guard


def _sequence(vm: Machine, patterns: list[ast.pattern], subject: Value) -> Guard:
    if type(subject) not in (List, Unknown):
        return NEVER
    items = iteration.collect(vm, subject)
    star = next((i for i, pattern in enumerate(patterns) if isinstance(pattern, ast.MatchStar)), len(patterns))
    fixed = len(patterns) - (star < len(patterns))
    size = iteration.length(vm, subject)
    guard = operators.truth(vm, operators.compare(vm, "ge" if star < len(patterns) else "eq", size, fixed))
    pairs = []
    for position, pattern in enumerate(patterns):
        if not isinstance(pattern, ast.MatchStar):
            pairs.append(
                (pattern, elements.element(vm, items, position if position < star else position - len(patterns)))
            )
        elif pattern.name:
            scopes.store(vm, pattern.name, lists.section(vm, items, Slice(star, star - fixed or None)))
    return _all(vm, guard, pairs)


def _mapping(vm: Machine, pattern: ast.MatchMapping, subject: Value) -> Guard:
    if type(subject) not in (Dict, Unknown):
        return NEVER
    keys = [expressions.evaluate(vm, key) for key in pattern.keys]
    guard = ALWAYS
    for key in keys:
        guard = vm.logic.and_(guard, operators.contains(vm, subject, key))
    if pattern.rest:
        scopes.store(vm, pattern.rest, Unknown())
    return _all(vm, guard, zip(pattern.patterns, (subscripts.subscript(vm, subject, key) for key in keys), strict=True))


def _object(vm: Machine, pattern: ast.MatchClass, subject: Value) -> Guard:
    cls = expressions.evaluate(vm, pattern.cls)
    guard = methods.is_instance(vm, subject, cls)
    if not guard:
        return NEVER
    fields = (cls.fields or tuple(classes.dataclass_fields(cls))) if type(cls) is Class else ()
    positional = [attributes.get(vm, subject, name) for name in fields] or [subject]
    named = [attributes.get(vm, subject, name) for name in pattern.kwd_attrs]
    pairs = [*zip(pattern.patterns, positional, strict=False), *zip(pattern.kwd_patterns, named, strict=True)]
    return _all(vm, guard, pairs)
