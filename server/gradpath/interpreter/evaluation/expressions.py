"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from gradpath.domain.guards import ALWAYS, Guard, is_open, literal, negate
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Choice,
    Consumer,
    Dict,
    Entry,
    Instance,
    List,
    ListKind,
    Slice,
    Unknown,
    Value,
    boolean,
    datum,
)
from gradpath.interpreter.containers import dicts
from gradpath.interpreter.evaluation import attributes, calls, classes, operators, scopes, subscripts
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}


def evaluate(vm: Machine, node: ast.expr) -> Value:
    if type(node) is ast.Name:
        value = scopes.load(vm, node.id)
    elif type(node) is ast.Constant:
        return node.value
    else:
        value = _HANDLERS.get(type(node), _unmodelled)(vm, node)
    if vm.history.observed is not None:
        vm.observe(node, value)
    return value


def optional(vm: Machine, node: ast.expr | None) -> Value:
    """An expression that the grammar lets the program leave out."""
    return None if node is None else evaluate(vm, node)


def test(vm: Machine, node: ast.expr) -> Guard:
    """Where an expression is true. Unlike `evaluate`, it never builds the value of `and`, `or` or `not`."""
    if type(node) is ast.BoolOp:
        is_and = isinstance(node.op, ast.And)
        going_on = ALWAYS
        for operand in node.values:
            outcome = vm.under(going_on, partial(test, vm, operand))
            if outcome is ABSENT:
                break
            going_on = vm.logic.and_(going_on, literal(outcome, is_and))
        return vm.restrict(literal(going_on, is_and))
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        return negate(test(vm, node.operand))
    value = evaluate(vm, node)
    vm.node = node
    if isinstance(value, Model):
        value.needs_scalar(vm, bool)
    return vm.manageable(operators.truth(vm, value))


def _unmodelled(vm: Machine, node: ast.expr) -> Value:
    return Unknown("this syntax is not modelled")


def _attribute(vm: Machine, node: ast.Attribute) -> Value:
    value = evaluate(vm, node.value)
    vm.node = node
    return attributes.get(vm, value, node.attr)


def _subscript(vm: Machine, node: ast.Subscript) -> Value:
    container, key = evaluate(vm, node.value), evaluate(vm, node.slice)
    vm.node = node
    return subscripts.subscript(vm, container, key)


def _slice(vm: Machine, node: ast.Slice) -> Value:
    return Slice(*(optional(vm, bound) for bound in (node.lower, node.upper, node.step)))


def _call(vm: Machine, node: ast.Call) -> Value:
    callee = evaluate(vm, node.func)
    arguments = Arguments()
    for argument in node.args:
        if type(argument) is ast.Starred:
            calls.spread(vm, evaluate(vm, argument.value), arguments)
        else:
            arguments.positional.append(evaluate(vm, argument))
            if arguments.entries is not None:
                arguments.entries.append(arguments.positional[-1])
    for keyword in node.keywords:
        value = evaluate(vm, keyword.value)
        if keyword.arg is not None:
            arguments.keywords[keyword.arg] = value
        else:
            mapping = _as_dict(vm, value)
            arguments.keywords.update((k, v) for _, k, v in dicts.entries(vm, mapping) if isinstance(k, str))
            arguments.open = arguments.open or mapping.open
    vm.node = node
    return calls.call(vm, callee, arguments) if vm.path_condition else Unknown()


def _as_dict(vm: Machine, value: Value) -> Dict:
    """The operand of `**`."""
    value = value.payload if type(value) is Instance else value
    if type(value) is Dict:
        return value
    merged = Dict(vm)
    if type(value) is Choice:
        vm.each(value, lambda arm: dicts.update(vm, merged, _as_dict(vm, arm)))
    else:
        merged.open = True
    return merged


def _binary(vm: Machine, node: ast.BinOp) -> Value:
    left, right = evaluate(vm, node.left), evaluate(vm, node.right)
    vm.node = node
    return operators.binary(vm, OPERATORS[type(node.op)], left, right)


def _unary(vm: Machine, node: ast.UnaryOp) -> Value:
    if type(node.op) is ast.Not:
        guard = test(vm, node)
        chosen = vm.host.chosen(guard, True, False) if is_open(guard) else ABSENT
        return boolean(guard) if chosen is ABSENT else chosen
    value = evaluate(vm, node.operand)
    vm.node = node
    return operators.unary(vm, OPERATORS[type(node.op)], value)


def _compare(vm: Machine, node: ast.Compare) -> Value:
    left = evaluate(vm, node.left)
    holds = ALWAYS
    for operator, operand in zip(node.ops, node.comparators, strict=True):
        right = evaluate(vm, operand)
        vm.node = node if len(node.ops) == 1 else operand
        result = operators.compare(vm, OPERATORS[type(operator)], left, right)
        if len(node.ops) == 1:
            return result
        holds, left = vm.logic.and_(holds, operators.truth(vm, result)), right
    return boolean(holds)


def _boolean(vm: Machine, node: ast.BoolOp) -> Value:
    arms: list[tuple[Guard, Value]] = []
    going_on = ALWAYS
    for operand in node.values:
        value = vm.under(going_on, partial(evaluate, vm, operand))
        if value is ABSENT:
            break
        if operand is node.values[-1]:
            arms.append((going_on, value))
            break
        vm.node = operand
        passes = literal(operators.truth(vm, value), isinstance(node.op, ast.And))
        arms.append((vm.logic.and_not(going_on, passes), value))
        going_on = vm.logic.and_(going_on, passes)
    return vm.merge(arms)


def _conditional(vm: Machine, node: ast.IfExp) -> Value:
    guard = test(vm, node.test)
    if not is_open(guard):
        return evaluate(vm, node.body if guard else node.orelse)
    arms = [
        (arm, vm.under(arm, partial(evaluate, vm, value)))
        for arm, value in ((guard, node.body), (negate(guard), node.orelse))
    ]
    chosen = vm.host.chosen(guard, arms[0][1], arms[1][1])
    return vm.merge([arm for arm in arms if arm[1] is not ABSENT]) if chosen is ABSENT else chosen


def _display(kind: ListKind, vm: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    entries: list[Entry] = []
    has_star = False
    for element in node.elts:
        if type(element) is ast.Starred:
            entries += iteration.collect(vm, evaluate(vm, element.value)).entries
            has_star = True
        else:
            entries.append(evaluate(vm, element))
    if kind == "set":
        return iteration.collect(vm, List(vm, entries), kind)
    return List(vm, entries, kind, None if has_star else True)


def _dict(vm: Machine, node: ast.Dict) -> Value:
    mapping = Dict(vm)
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if key_node is None:
            dicts.update(vm, mapping, _as_dict(vm, evaluate(vm, value_node)))
        else:
            key, value = evaluate(vm, key_node), evaluate(vm, value_node)
            vm.node = value_node
            subscripts.set_subscript(vm, mapping, key, value)
    return mapping


def _producer(vm: Machine, clauses: list[ast.comprehension], element: Callable[[], Value]) -> iteration.Generator:
    """A comprehension as a generator. As in Python, its first iterable is evaluated at once."""
    first = evaluate(vm, clauses[0].iter)
    scope = vm.frame

    def run(depth: int, iterable: Value, consumer: Consumer) -> None:
        def body(value: Value) -> None:
            scopes.assign(vm, clauses[depth].target, value)
            before = vm.path_condition
            for condition in clauses[depth].ifs:
                vm.path_condition = vm.logic.and_(vm.path_condition, test(vm, condition))
            filtered = vm.logic.and_not(before, vm.path_condition)
            if vm.path_condition and depth + 1 < len(clauses):
                run(depth + 1, evaluate(vm, clauses[depth + 1].iter), consumer)
            elif vm.path_condition:
                consumer(element())
            vm.path_condition = vm.logic.and_not(vm.logic.or_(vm.path_condition, filtered), vm.unwinding)

        vm.node = clauses[depth].iter
        iteration.for_each(vm, iterable, body)

    def produce(consumer: Consumer) -> None:
        frame, node = vm.frame, vm.node
        vm.frame = scope.inner(vm.path_condition)
        run(0, first, consumer)
        vm.frame, vm.node = frame, node

    return iteration.Generator(produce)


def _generator(vm: Machine, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> Value:
    generator = _producer(vm, node.generators, partial(evaluate, vm, node.elt))
    if isinstance(node, ast.GeneratorExp):
        return generator
    return iteration.collect(vm, generator, "list" if isinstance(node, ast.ListComp) else "set")


def _dict_comprehension(vm: Machine, node: ast.DictComp) -> Value:
    mapping = Dict(vm)

    def add() -> None:
        key, value = evaluate(vm, node.key), evaluate(vm, node.value)
        vm.node = node.value
        subscripts.set_subscript(vm, mapping, key, value)

    iteration.for_each(vm, _producer(vm, node.generators, add), lambda _: None)
    return mapping


def _text(vm: Machine, node: ast.JoinedStr) -> Value:
    pieces = []
    for part in node.values:
        value = evaluate(vm, part.value if isinstance(part, ast.FormattedValue) else part)
        if isinstance(value, Model) and "os.PathLike" in value.type_names:
            value = value.scalar(vm)
        is_formatted = isinstance(part, ast.FormattedValue) and (part.format_spec or part.conversion >= 0)
        pieces.append(str(value) if not is_formatted and isinstance(value, (str, int)) else None)
    text = "".join(piece or "" for piece in pieces)
    return text if None not in pieces and len(text) <= operators.MAX_TEXT else datum()


def _named(vm: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(vm, node.value)
    frame = vm.frame
    while vm.frame.parent is not None and vm.frame.caller is vm.frame.parent.caller:
        vm.frame = vm.frame.parent
    scopes.assign(vm, node.target, value)
    vm.frame = frame
    return value


def _yield(vm: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = optional(vm, node.value)
    consumer = vm.frame.consumer
    if consumer is not None and isinstance(node, ast.YieldFrom):
        iteration.for_each(vm, value, consumer)
    elif consumer is not None:
        consumer(value)
    return Unknown("it is sent into a generator")


# Each handler takes the kind of node that is its key, which no type can say.
_HANDLERS: dict[type, Callable[[Machine, Any], Value]] = {
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.List: partial(_display, "list"),
    ast.Tuple: partial(_display, "tuple"),
    ast.Set: partial(_display, "set"),
    ast.Dict: _dict,
    ast.GeneratorExp: _generator,
    ast.ListComp: _generator,
    ast.SetComp: _generator,
    ast.DictComp: _dict_comprehension,
    ast.JoinedStr: _text,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Await: lambda vm, node: evaluate(vm, node.value),
    ast.Lambda: lambda vm, node: classes.make_function(vm, node),
}
