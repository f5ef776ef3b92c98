"""Truth tests, arithmetic and comparisons."""

from __future__ import annotations

import operator

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, certainly, is_open, literal, negate
from gradpath.domain.integers import ARITHMETIC, Number, SymInt
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Choice,
    Class,
    Constant,
    Dict,
    Instance,
    List,
    Option,
    Segment,
    Truth,
    Unknown,
    Value,
    boolean,
    datum,
    is_constant,
    scalar_of,
    some,
    sources_of,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import dicts, elements, list_changes, lists
from gradpath.interpreter.evaluation import attributes, calls
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model

MAX_TEXT = 4_096
MAX_BITS = 128
MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
TRUTH = ("truth",)


def truth(vm: Machine, value: Value) -> Guard:
    """Where a value counts as true."""
    if type(value) in CONSTANTS:
        if type(value) is int:
            vm.note_test(value)
        return ALWAYS if value else NEVER
    if type(value) is Truth:
        return vm.restrict(value.guard)
    if type(value) is Unknown:
        if not unknowns.is_counted(value):
            return vm.restrict(_unknown_truth(vm, value))
        value = unknowns.as_number(vm, value)
    if isinstance(value, (int, SymInt)):
        return _order(vm, "ne", value, 0)
    if type(value) is List:
        vm.note_test(bool(value.entries))
        return vm.restrict(lists.occupied(vm, value))
    if type(value) is Dict:
        return _order(vm, "ne", iteration.length(vm, value), 0) if not value.slots else ALWAYS
    if type(value) is Choice:
        return truth(vm, vm.each(value, lambda arm: boolean(truth(vm, arm))))
    if type(value) is Instance:
        if value.cls.find("__bool__") is not ABSENT:
            return truth(vm, calls.call_method(vm, value, "__bool__"))
        if value.payload is not None or value.cls.find("__len__") is not ABSENT:
            return truth(vm, iteration.length(vm, value))
    return truth(vm, value.scalar(vm)) if isinstance(value, Model) else ALWAYS


def _unknown_truth(vm: Machine, value: Unknown) -> Guard:
    """`a | b` and `a & b` are as true as their operands make them."""
    if value.formula and value.formula[0] in ("and", "or") and TRUTH not in value.tests:
        name, *operands = value.formula
        if all(type(each) in (bool, Truth) or (type(each) is Unknown and not each.formula) for each in operands):
            x, y = (_operand_truth(vm, each) for each in operands)
            value.tests[TRUTH] = vm.logic.and_(x, y) if name == "and" else vm.logic.or_(x, y)
    return unknowns.fact(vm, value, TRUTH)


def _operand_truth(vm: Machine, value: Value) -> Guard:
    if type(value) is Unknown:
        return unknowns.fact(vm, value, TRUTH)
    return value.guard if type(value) is Truth else certainly(value is True)


def _fold(name: str, a: Constant, b: Constant | tuple[Constant, ...]) -> Value:
    """Arithmetic on constants, unless the result would be huge."""
    if _is_explosive(name, a, b):
        return datum()
    try:
        result: Constant = getattr(operator, f"__{name}__")(a, b)
    except (ArithmeticError, TypeError, ValueError):
        return datum()
    is_huge = type(result) is int and result.bit_length() > MAX_BITS
    return datum() if is_huge or (isinstance(result, (str, bytes)) and len(result) > MAX_TEXT) else result


def _is_explosive(name: str, a: Constant, b: object) -> bool:
    """Whether even computing the result could exhaust memory."""
    match name, a, b:
        case "pow" | "lshift", int(), int(exponent):
            return exponent > MAX_BITS
        case ("mul", str(text) | bytes(text), int(times)) | ("mul", int(times), str(text) | bytes(text)):
            return len(text) * times > MAX_TEXT
        case "mod", str(template), _:
            return template.count("%") != template.count("%s") + template.count("%d")
    return name == "mod" and isinstance(a, bytes)


def binary(vm: Machine, name: str, a: Value, b: Value, inplace: bool = False) -> Value:
    if is_constant(a) and is_constant(b):
        is_masked = name in ("and", "rshift") and type(a) is int
        if is_masked or (name in ("floordiv", "mod") and not isinstance(a, str)):
            vm.note_test(a, b)  # The first passes do not show the pace of a quotient or a remainder.
        return _fold(name, a, b)
    if type(a) is Choice:
        return vm.each(a, lambda arm: binary(vm, name, arm, vm.read(b), inplace))
    if type(b) is Choice:
        return vm.each(b, lambda arm: binary(vm, name, a, arm, inplace))
    result = _overloaded(vm, name, a, b, inplace)
    if result is not ABSENT:
        return result
    if name == "mod" and isinstance(a, str) and type(b) is List:
        fields = [each for each in b.entries if is_constant(each)]
        return (
            _fold(name, a, tuple(fields))
            if b.kind == "tuple" and len(fields) == len(b.entries)
            else datum(sources_of([b]))
        )
    if type(items := a if type(a) is List else b) is List:
        return _list_operation(vm, name, items, a, b, inplace)
    if type(a) is Dict and type(b) is Dict:
        merged = a if inplace else dicts.copy(vm, a)
        dicts.update(vm, merged, b)
        return merged
    if name in ("and", "or", "xor") and {type(a), type(b)} <= {bool, Truth}:
        x, y = truth(vm, a), truth(vm, b)
        logic = vm.logic
        return boolean(
            logic.and_(x, y) if name == "and" else logic.or_(x, y) if name == "or" else logic.select(x, negate(y), y),
            may_be_mask=scalar_of(a, b) is None,
        )
    if isinstance(a, (int, SymInt)) and isinstance(b, (int, SymInt)) and name in ARITHMETIC:
        return vm.numbers.apply(name, a, b)
    known, other = (a, b) if type(a) is Unknown else (b, a)
    if type(known) is Unknown:
        if name == "mod" and isinstance(a, (int, SymInt)):
            return vm.numbers.apply(name, a, unknowns.as_number(vm, b))
        answer = unknowns.derive(known, (name, known is a, unknowns.key_of(other)), other)
        if answer.formula is None:
            answer.sources = vm.host.computed(name, (a, b))
        answer.formula, answer.parent, answer.scalar = (name, a, b), None, unknowns.scalar_result(name, a, b)
        return answer
    if type(a) is Class or type(b) is Class:
        return lists.make_tuple(vm, (a, b))
    result = some(unknowns.scalar_result(name, a, b), sources_of((a, b)))
    result.basis = Basis.UNSEEN if isinstance(a, SymInt) else Basis.DATA
    return result


def _overloaded(vm: Machine, name: str, a: Value, b: Value, inplace: bool) -> Value:
    if isinstance(a, Model):
        result = a.operate(vm, name, b, inplace=inplace)
        if result is not ABSENT:
            return result
    elif type(a) is Instance:
        for method in (f"__i{name}__", f"__{name}__")[not inplace :]:
            if a.cls.find(method) is not ABSENT:
                return calls.call_method(vm, a, method, b)
        if type(a.payload) in (List, Dict) and name not in MIRRORED:
            result = binary(vm, name, a.payload, b, inplace)
            return a if inplace else result
    if isinstance(b, Model) and not (inplace and type(a) is List):
        may_be_changed = inplace and type(a) is Unknown and not a.scalar and not a.is_setting
        return b.operate(vm, name, a, reflected=True, inplace=may_be_changed)
    method = f"__{MIRRORED[name]}__" if name in MIRRORED else f"__r{name}__"
    if type(b) is Instance and b.cls.find(method) is not ABSENT:
        return calls.call_method(vm, b, method, a)
    return ABSENT


def _is_whole_set(value: Value) -> bool:
    return type(value) is List and value.kind == "set" and not any(type(entry) is Segment for entry in value.entries)


def _list_operation(vm: Machine, name: str, items: List, a: Value, b: Value, inplace: bool) -> Value:
    """`items` is the first of the operands that is a list."""
    if name == "mul":
        times = b if items is a else a
        entries = lists.live(vm, items)
        if isinstance(times, int) and len(entries) * times <= 16:
            return lists.like(vm, items, entries * times)
        extra = vm.numbers.apply("mul", vm.numbers.subtract(iteration.number(vm, times), 2), len(entries))
        return lists.like(vm, items, [*entries, *entries, Segment(ALWAYS, vm.numbers.apply("max", extra, 0))])
    if name == "sub" and not inplace and _is_whole_set(a) and _is_whole_set(b):
        kept = [(vm.logic.and_not(guard, contains(vm, b, each)), each) for guard, each in lists.present(items.entries)]
        return List(vm, [lists.restrict(vm, each, guard) for guard, each in kept if guard], "set")
    if name not in ("add", "or"):
        vm.escape(a)
        return Unknown(sources=sources_of((a, b)))
    if inplace and type(a) is List and a.kind != "tuple":
        for entry in iteration.collect(vm, b).entries:
            list_changes.append(vm, a, entry)
        return a
    entries = [*iteration.collect(vm, a).entries, *iteration.collect(vm, b).entries]
    if len(entries) > list_changes.MAX_ENTRIES:
        entries = list_changes.shortened(vm, entries)
    return List(vm, entries, items.kind)


def unary(vm: Machine, name: str, value: Value) -> Value:
    if type(value) in (int, float, bool, complex):
        return datum() if name == "invert" and type(value) is not int else getattr(operator, name)(value)
    if type(value) is Choice:
        return vm.each(value, lambda arm: unary(vm, name, arm))
    if type(value) is Unknown:
        answer = unknowns.derive(value, (name,))
        answer.scalar, answer.sources = unknowns.scalar_result(name, value), vm.host.computed(name, (value,))
        return answer
    if type(value) is Instance:
        return calls.call_method(vm, value, f"__{name}__")
    if isinstance(value, SymInt) and name == "neg":
        return vm.numbers.subtract(0, value)
    result = value.operate(vm, name, ABSENT) if isinstance(value, Model) else ABSENT
    return datum() if result is ABSENT else result


def compare(vm: Machine, name: str, a: Value, b: Value) -> Value:
    if type(a) is Choice:
        return vm.each(a, lambda arm: compare(vm, name, arm, vm.read(b)))
    if type(b) is Choice:
        return vm.each(b, lambda arm: compare(vm, name, a, arm))
    if name in ("is", "is not"):
        return boolean(literal(identical(vm, a, b), name == "is"))
    if name in ("in", "not in"):
        return boolean(literal(contains(vm, b, a), name == "in"))
    result = _overloaded(vm, name, a, b, False) if a is not None and b is not None else ABSENT
    may_be_mask = any(type(each) is Unknown and not each.scalar and not each.is_setting for each in (a, b))
    return boolean(_order(vm, name, a, b), may_be_mask) if result is ABSENT else result


def _order(vm: Machine, name: str, a: Value, b: Value) -> Guard:
    if name in ("ne", "ge", "le"):
        return negate(_order(vm, {"ne": "eq", "ge": "lt", "le": "gt"}[name], a, b))
    if name == "gt":
        name, a, b = "lt", b, a
    numeric = (int, float, SymInt)
    if isinstance(a, numeric) and isinstance(b, numeric):
        return _order_numbers(vm, name, a, b)
    if type(known := a if type(a) is Unknown else b) is Unknown:
        return vm.restrict(_order_unknown(vm, name, known, a, b))
    if name == "eq":
        return _equal(vm, a, b)
    if isinstance(a, str) and isinstance(b, str):
        return certainly(a < b)
    return vm.decide(Basis.UNSEEN)


def _order_numbers(vm: Machine, name: str, a: Number | float, b: Number | float) -> Guard:
    if isinstance(a, SymInt) or isinstance(b, SymInt):
        guard = vm.numbers.less(a, b) if name == "lt" else vm.numbers.equal(a, b)
    else:
        guard = certainly(a < b if name == "lt" else a == b)
    vm.note_test(a, b, outcome=guard)
    vm.history.outcomes[vm.node].add(guard)
    if vm.node in vm.budget.closed_tests and not is_open(guard):
        other_way = vm.dead_end()
        guard = vm.logic.select(other_way, negate(guard), guard)
    return vm.restrict(guard)


def _order_unknown(vm: Machine, name: str, known: Unknown, a: Value, b: Value) -> Guard:
    other = b if known is a else a
    if isinstance(other, (int, SymInt, Unknown)) and (unknowns.is_counted(a) or unknowns.is_counted(b)):
        return _order_numbers(vm, name, unknowns.as_number(vm, a), unknowns.as_number(vm, b))
    if a is b:
        return certainly(name == "eq")
    if name == "eq":
        if type(other) is bool:
            return literal(truth(vm, known), other)
        return identical(vm, a, b) if other is None else unknowns.equals(vm, known, other)
    if type(other) is int or type(other) is float:
        return unknowns.below(vm, known, other, False) if known is a else negate(unknowns.below(vm, known, other, True))
    return unknowns.fact(vm, known, ("less", known is a, unknowns.key_of(other)))


def _equal(vm: Machine, a: Value, b: Value) -> Guard:
    for option, text in ((a, b), (b, a)):
        if type(option) is Option and type(text) is str:
            return vm.restrict(unknowns.equals(vm, option, text))
    if type(a) in CONSTANTS and type(b) in CONSTANTS:
        return certainly(a == b)
    if Truth in (type(a), type(b)) and {type(a), type(b)} <= {Truth, bool, int}:
        other = truth(vm, b)
        return vm.logic.select(truth(vm, a), other, negate(other))
    if type(a) is List and type(b) is List and a is not b:
        left, right = lists.exact(vm, a), lists.exact(vm, b)
        if left == [] or right == []:
            return negate(lists.occupied(vm, b if left == [] else a))
        if left is None or right is None or any(type(entry) is List for entry in left):
            return vm.decide(Basis.UNSEEN)
        guard = certainly(len(left) == len(right))
        for x, y in zip(left, right, strict=False):
            guard = vm.logic.and_(guard, truth(vm, compare(vm, "eq", vm.read(x), vm.read(y))))
        return guard
    if (
        a is not b
        and a is not None
        and b is not None
        and (isinstance(a, Model) or isinstance(b, Model) or type(a) is Dict)
    ):
        return vm.decide(Basis.UNSEEN)
    return certainly(a is b)


def identical(vm: Machine, a: Value, b: Value) -> Guard:
    if a is b:
        return ALWAYS
    known, other = (a, b) if type(a) in (Unknown, Truth) else (b, a)
    if type(known) in (Unknown, Truth) and type(other) is bool:
        return literal(truth(vm, known), other)
    if type(known) is not Unknown:
        return certainly(type(a) is type(b) and type(a) in CONSTANTS and a == b)
    if other is None and (known.is_plain or known.formula or known.sources):
        return NEVER
    is_refuted = other is None and known.is_not_none
    guard = NEVER if is_refuted else unknowns.fact(vm, known, ("is", unknowns.key_of(other)), Basis.UNSEEN)
    return vm.restrict(vm.logic.and_not(guard, unknowns.fact(vm, known, TRUTH)) if other is None else guard)


def _is_found(vm: Machine, item: Value, element: Value) -> Guard:
    if isinstance(element, Model):
        return certainly(element is item)
    return truth(vm, compare(vm, "eq", item, vm.read(element)))


def contains(vm: Machine, container: Value, item: Value) -> Guard:
    if type(container) is Instance:
        if container.cls.find("__contains__") is not ABSENT:
            return truth(vm, calls.call_method(vm, container, "__contains__", item))
        container = container.payload or attributes.missing(vm, container, "__contains__")
    if type(container) is Dict:
        return vm.restrict(dicts.find(vm, container, item)[0])
    if isinstance(container, str) and isinstance(item, str):
        return certainly(item in container)
    if type(container) is List and not any(type(entry) is Segment for entry in container.entries):
        held = lists.present(lists.live(vm, container))
        return vm.restrict(vm.loosely_any(vm.logic.and_(guard, _is_found(vm, item, value)) for guard, value in held))
    if type(container) is Unknown:
        return vm.restrict(unknowns.fact(vm, container, ("contains", unknowns.key_of(item)), Basis.UNSEEN))
    if type(container) is not List:
        return vm.decide(Basis.UNSEEN)
    return elements.may_contain(vm, container, unknowns.key_of(item))
