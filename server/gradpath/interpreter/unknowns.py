"""What can be asked of an unknown value. The same question always gets the same answer."""

from __future__ import annotations

import ast
import copy
from bisect import bisect_left
from collections.abc import Hashable
from operator import itemgetter

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard
from gradpath.domain.integers import ARITHMETIC, INFINITY, Number, Symbol, SymInt, split
from gradpath.domain.values import (
    CONSTANTS,
    Draw,
    List,
    Option,
    Question,
    ScalarKind,
    Slice,
    Unknown,
    Value,
    scalar_of,
    some,
    sources_of,
)
from gradpath.interpreter.machine import Machine

_MAX_FORMULA_DEPTH = 8
_ASKED_BY: dict[Hashable, tuple[type, type]] = {
    "is": (ast.Is, ast.IsNot),
    "equals": (ast.Eq, ast.NotEq),
    "contains": (ast.In, ast.NotIn),
}


def key_of(value: Value, depth: int = 3) -> Hashable:
    """A hashable key that is equal for values known to be equal."""
    if type(value) is List and value.kind == "tuple" and value.is_exact and depth:
        return tuple(key_of(entry, depth - 1) for entry in value.elements)
    if type(value) is Slice:
        return (Slice, *(key_of(bound, 0) for bound in value))
    return value


def derive(parent: Unknown, question: Question, *others: Value) -> Unknown:
    """The answer to a question about `parent`, which may involve other values."""
    answer = parent.derived.get(question)
    if answer is None:
        basis, is_plain = parent.basis, parent.is_plain
        for other in others:
            if type(other) is Unknown:
                basis = Basis.DATA if other.basis is Basis.DATA else basis
                is_plain = is_plain and other.is_plain
        sources = sources_of([parent, *others]) if others else parent.sources
        answer = Unknown(parent.label, basis, is_plain=is_plain, sources=sources)
        answer.parent = parent
        answer.is_setting = parent.is_setting and all(map(_is_setting, others))
        answer.draw = part_of_draw(parent.draw, question)
        parent.derived[question] = answer
    return answer


def _is_setting(value: Value) -> bool:
    return value.is_setting if type(value) is Unknown else type(value) in CONSTANTS or isinstance(value, SymInt)


def scalar_result(name: str, *operands: Value) -> ScalarKind | None:
    """The kind of number that an operator gives. A setting that meets a number is one."""
    kinds = {scalar_of(each) or ("number" if type(each) is Unknown and each.is_setting else None) for each in operands}
    if None in kinds or not any(map(scalar_of, operands)):
        return None
    if kinds == {"bool"}:
        return "bool" if name in ("and", "or", "xor") else "number"
    if "number" in kinds or (name == "pow" and kinds <= {"int", "bool"}):
        return "number"
    return "float64" if "float64" in kinds else "float" if "float" in kinds or name == "truediv" else "int"


def as_scalar(value: Unknown, kind: ScalarKind) -> Unknown:
    """Plain data as `int` or `float` gives it. A test of the one is a test of the other."""
    if value.scalar == kind:
        return value
    if value.basis not in (Basis.DATA, Basis.FIXED):
        value.scalar = value.scalar or "number"
        return value
    if ("as", kind) not in value.derived:
        converted = value.derived["as", kind] = copy.copy(value)
        converted.scalar, converted.derived = kind, {}
    return value.derived["as", kind]


def part_of_draw(draw: Draw | None, question: Question) -> Draw | None:
    """A part of a random draw may repeat an earlier one. Without replacement, the first part stands for those."""
    if draw is Draw.DISTINCT and question[:1] == ("item",) and question[1] != 0 and type(question[1]) is not tuple:
        return None
    return draw and Draw.WITH_REPLACEMENT


def attribute(parent: Unknown, name: str) -> Unknown:
    answer = derive(parent, ("attribute", name))
    answer.name = name
    return answer


def random_draw(distinct: bool = False, scalar: ScalarKind | None = None) -> Unknown:
    """A number, or numbers, drawn afresh. As an index it can mean any element, also one drawn before."""
    value = some(scalar)
    value.draw = Draw.DISTINCT if distinct else Draw.WITH_REPLACEMENT
    return value


def fact(vm: Machine, value: Unknown, question: Question, basis: Basis | None = None) -> Guard:
    if question not in value.tests:
        basis, about = basis or _basis_of_tests(value), value.sources if value.is_read_out else ()
        outcomes = _outcomes(vm, question[0]) if basis is Basis.UNSEEN else None
        value.tests[question] = vm.decide(basis, about=about, outcomes=outcomes)
    return value.tests[question]


def _basis_of_tests(value: Unknown) -> Basis:
    return Basis.UNSEEN if value.is_verdict else value.basis


def _outcomes(vm: Machine, question: Hashable) -> tuple[str, str] | None:
    """The words for a fact's two answers, if the expression being evaluated asks just that question."""
    match question, vm.node:
        case "truth", ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call(ast.Name("bool")):
            is_negated = False
        case "has", ast.Call(ast.Name("hasattr")):
            is_negated = False
        case ("is" | "equals" | "contains", ast.Compare(ops=[operator])) if type(operator) in _ASKED_BY[question]:
            is_negated = isinstance(operator, (ast.IsNot, ast.NotEq, ast.NotIn))
        case _:
            return None
    text = vm.site().text_as_test
    return f"`{text}` is {str(is_negated).lower()}", f"`{text}` is {str(not is_negated).lower()}"


def as_number(vm: Machine, value: Value, depth: int = _MAX_FORMULA_DEPTH) -> Number:
    """A value that the program uses as a whole number."""
    if isinstance(value, int):
        return int(value)
    if isinstance(value, SymInt):
        return value
    if type(value) is not Unknown:
        return vm.numbers.symbol()
    if value.number is None:
        if value.formula and value.formula[0] in ARITHMETIC and depth:
            name, left, right = value.formula
            operands = as_number(vm, left, depth - 1), as_number(vm, right, depth - 1)
            value.number = vm.numbers.apply(name, *operands)
        else:
            value.number = vm.numbers.symbol()
    return value.number


def is_counted(value: Value, depth: int = _MAX_FORMULA_DEPTH) -> bool:
    """Whether a value is tied to a counter or to the length of a loop."""
    if type(value) is not Unknown:
        return isinstance(value, SymInt)
    if value.number is not None:
        return True
    return bool(depth and value.formula and any(is_counted(operand, depth - 1) for operand in value.formula[1:]))


def length(vm: Machine, value: Unknown) -> Number:
    if value.length is None:
        value.length = vm.numbers.symbol(0)
    return value.length


def is_unseen(count: Number) -> bool:
    """Whether a count is a length or a setting that we cannot see, give or take a constant."""
    base, _ = split(count)
    return isinstance(base, Symbol) and not base.counts_passes and base.high == INFINITY


def assume_repeats(count: Number, least: int = 2) -> bool:
    """Take a loop whose length we cannot see to have the passes that we run. False for any other length."""
    base, offset = split(count)
    if base is None or not is_unseen(count):
        return False
    base.low = max(base.low, least - offset)
    return True


def below(vm: Machine, value: Unknown, bound: float, inclusive: bool) -> Guard:
    """`value < bound`, or `<=`, in keeping with the other bounds that it has been compared to."""
    known = value.bounds = value.bounds or []
    key = (bound, inclusive)
    position = bisect_left(known, key, key=itemgetter(0))
    if position == len(known) or known[position][0] != key:
        lower = known[position - 1][1] if position else NEVER
        upper = known[position][1] if position < len(known) else ALWAYS
        between = vm.decide(value.basis, about=value.sources)
        known.insert(position, (key, vm.logic.and_(upper, vm.logic.or_(lower, between))))
    return known[position][1]


def equals(vm: Machine, value: Unknown | Option, other: Value) -> Guard:
    """Equality with another value. It cannot equal two different constants."""
    if isinstance(value, Unknown):
        if type(other) is int or type(other) is float:
            return vm.logic.and_not(below(vm, value, other, True), below(vm, value, other, False))
        if type(other) not in CONSTANTS:
            return fact(vm, value, ("equals", key_of(other)))
        tests = value.constants = value.constants or {}
    else:
        tests = value.tests
    if other not in tests:
        if isinstance(value, Option):
            default = str(value) == other
            note = f"{value.name} is not {other!r}" if default else f"{value.name} is {other!r}"
            guard = vm.decide(Basis.SETTING, note, default)
        else:
            basis = _basis_of_tests(value)
            guard = vm.decide(basis, outcomes=_outcomes(vm, "equals") if basis is Basis.UNSEEN else None)
        for earlier in tests.values():
            guard = vm.logic.and_not(guard, earlier)
        tests[other] = guard
    return tests[other]
