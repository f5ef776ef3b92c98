"""Runs statements. One that ends a path, such as `return`, sets `vm.path_condition` to NEVER."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gradpath.domain.guards import ALWAYS, NEVER, Basis, Guard, is_open, negate
from gradpath.domain.history import SoundnessGap
from gradpath.domain.sites import Exits
from gradpath.domain.values import ABSENT, Choice, Class, Consumer, Instance, Unknown, Value
from gradpath.interpreter.evaluation import (
    attributes,
    calls,
    classes,
    declarations,
    expressions,
    imports,
    methods,
    operators,
    patterns,
    scopes,
    subscripts,
    unseen_calls,
)
from gradpath.interpreter.loops import iteration, unrolling
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model
from gradpath.interpreter.state import Handler

_DATA = (Basis.DATA, Basis.FIXED)


def run(vm: Machine, body: Sequence[ast.stmt]) -> None:
    for statement in body:
        if not vm.path_condition:
            return
        vm.step()
        vm.history.executed.add(statement)
        handler = _HANDLERS.get(type(statement))
        if handler is not None:
            handler(vm, statement)


def _expression(vm: Machine, node: ast.Expr) -> None:
    if type(node.value) is not ast.Constant:
        vm.history.discarded.add(node.value)
        expressions.evaluate(vm, node.value)
    elif getattr(node, "unread", False):
        # A half-typed statement may be the one that would have prevented a fault.
        vm.node = node
        vm.history.soundness_gaps.append(
            SoundnessGap(vm.tick(), "the statement that could not be read changes nothing")
        )
        for name in getattr(node, "names", ()):
            value = scopes.load(vm, name)
            vm.escape(value)
            if name in vm.frame.names and isinstance(value, Model) and value.provenance():
                scopes.store(vm, name, Unknown("a statement that could not be read may set it"))


def _assign(vm: Machine, node: ast.Assign) -> None:
    value = expressions.evaluate(vm, node.value)
    for target in node.targets:
        scopes.assign(vm, target, value)


def _annotated(vm: Machine, node: ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.evaluate(vm, node.value)
        scopes.assign(vm, node.target, declarations.annotated(vm, value, node.annotation, vm.frame, is_signature=False))


def _augmented(vm: Machine, node: ast.AugAssign) -> None:
    target = node.target
    owner = None if isinstance(target, ast.Name) else expressions.evaluate(vm, target.value)
    key = expressions.evaluate(vm, target.slice) if isinstance(target, ast.Subscript) else None
    vm.node = target
    if isinstance(target, ast.Name):
        old = scopes.load(vm, target.id)
    elif isinstance(target, ast.Attribute):
        old = attributes.get(vm, owner, target.attr)
    else:
        old = subscripts.subscript(vm, owner, key)
    operand = expressions.evaluate(vm, node.value)
    vm.node = node
    new = operators.binary(vm, expressions.OPERATORS[type(node.op)], old, operand, inplace=True)
    if isinstance(target, ast.Name):
        scopes.assign(vm, target, new)
        return
    vm.node = target
    if isinstance(target, ast.Attribute):
        attributes.assign(vm, owner, target.attr, new)
    else:
        subscripts.set_subscript(vm, owner, key, new)
    vm.observe(target, new)


def _delete(vm: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Name):
            scopes.assign(vm, target, ABSENT)


def _if(vm: Machine, node: ast.If) -> None:
    guard = expressions.test(vm, node.test)
    if not is_open(guard):
        run(vm, node.body if guard else node.orelse)
        return
    before = vm.path_condition
    arms = [(guard, node.body), (negate(guard), node.orelse)]
    if node.orelse and isinstance(node.orelse[-1], ast.Raise):
        arms.reverse()
    after = NEVER
    for arm, body in arms:
        entry = vm.path_condition = vm.logic.and_(before, arm)
        known = len(vm.history.aborted)
        run(vm, body)
        if entry and vm.history.aborted[known:] == [entry] and body is arms[0][1]:
            # That arm ends the program and is never reported. Running on as if it were not taken keeps guards small.
            vm.path_condition = before
            run(vm, arms[1][1])
            return
        after = vm.logic.or_(after, vm.path_condition)
    vm.path_condition = after


def _loop_pass(vm: Machine, exits: Exits, body: Sequence[ast.stmt]) -> None:
    frame = vm.frame
    outer, frame.exits = frame.exits, exits
    run(vm, body)
    vm.path_condition, exits.continued = vm.logic.or_(vm.path_condition, exits.continued), NEVER
    frame.exits = outer


def _for(vm: Machine, node: ast.For | ast.AsyncFor) -> None:
    iterable = expressions.evaluate(vm, node.iter)
    exits = Exits()

    def body(element: Value) -> None:
        scopes.assign(vm, node.target, element)
        _loop_pass(vm, exits, node.body)

    vm.node = node.iter
    iteration.for_each(vm, iterable, body)
    run(vm, node.orelse)
    vm.path_condition = vm.logic.or_(vm.path_condition, exits.broken)


def _while(vm: Machine, node: ast.While) -> None:
    exits = Exits()
    finished, not_entered, is_first = NEVER, NEVER, True

    def one_pass() -> None:
        nonlocal finished, not_entered, is_first
        known = len(vm.logic.decisions)
        guard = expressions.test(vm, node.test)
        if is_first and (top := vm.logic.top(guard)) >= known and vm.logic.decisions[top].basis in _DATA:
            # The data that a loop waits for is set up so that the loop starts.
            vm.history.aborted.append(vm.logic.and_not(vm.path_condition, guard))
        finished = vm.logic.or_(finished, vm.logic.and_not(vm.path_condition, guard))
        not_entered, is_first = finished if is_first else not_entered, False
        vm.path_condition = vm.logic.and_(vm.path_condition, guard)
        _loop_pass(vm, exits, node.body)

    vm.node = node.test
    before, returns = vm.path_condition, len(vm.frame.returns)
    unrolling.while_true(vm, one_pass, lambda: _still_running(vm, node.test))
    running = _still_running(vm, node.test)
    # If no path has left, as when the test reads an unseen object, then what ends the loop cannot be seen.
    has_exit = finished != not_entered or running != vm.path_condition or exits.broken or vm.frame.returns[returns:]
    if has_exit and running not in (before, NEVER) and node.test not in vm.history.exhaustions:
        # A real run leaves the loop by its test or by one of its exits, and not because we stop following it.
        # But if the work ran out first, the passes that lead to those were never tried.
        vm.history.unfinished.append((vm.tick(), running))
        if isinstance(node.test, ast.Constant) and len(vm.frame.returns) > returns and not exits.broken:
            vm.path_condition = NEVER
    vm.path_condition = vm.logic.or_(vm.path_condition, finished)
    run(vm, node.orelse)
    vm.path_condition = vm.logic.or_(vm.path_condition, exits.broken)


def _still_running(vm: Machine, test: ast.expr) -> Guard:
    if not vm.path_condition:
        return NEVER
    write_set, vm.passes.write_set = vm.passes.write_set, None
    guard = expressions.test(vm, test)
    vm.passes.write_set = write_set
    return vm.logic.and_(vm.path_condition, guard)


def _leave_pass(vm: Machine, node: ast.Break | ast.Continue) -> None:
    exits = vm.frame.exits
    if exits is not None:
        if isinstance(node, ast.Break):
            exits.broken = vm.logic.or_(exits.broken, vm.path_condition)
        else:
            exits.continued = vm.logic.or_(exits.continued, vm.path_condition)
        vm.path_condition = NEVER


def _return(vm: Machine, node: ast.Return) -> None:
    value, function = expressions.optional(vm, node.value), vm.frame.function
    if type(value) is Unknown and function is not None and not isinstance(function.node, ast.Lambda):
        value = declarations.annotated(vm, value, function.node.returns, function.closure, is_signature=True)
    if vm.path_condition:
        vm.frame.returns.append((vm.path_condition, value))
    vm.path_condition = NEVER


def within(vm: Machine, manager: Value, body: Consumer) -> None:
    """Run `body` inside a context manager. It leaves in `vm.path_condition` the paths that reach its end."""
    entry = vm.path_condition
    end = NEVER

    def enclosed(value: Value) -> None:
        nonlocal end
        start = vm.path_condition
        body(value)
        end = vm.logic.or_(end, vm.path_condition)
        vm.path_condition = start  # The manager exits on the paths that returned or raised too.

    if type(manager) is Choice:
        for guard, arm in manager.arms:
            vm.path_condition = vm.logic.and_(entry, guard)
            if vm.path_condition:
                within(vm, arm, body)
                end = vm.logic.or_(end, vm.path_condition)
    elif isinstance(manager, Model):
        manager.within(vm, enclosed)
    elif type(manager) is Instance and manager.cls.find("__enter__") is not ABSENT:
        enclosed(calls.call_method(vm, manager, "__enter__"))
        calls.call_method(vm, manager, "__exit__", None, None, None)
    else:
        is_inherited = type(manager) is Instance and manager.cls.opaque
        wrappers = (vm.site(),) if is_inherited or unseen_calls.is_unpredictable(vm, manager) else ()
        run_body = partial(enclosed, Unknown(manager.label if type(manager) is Unknown else ""))
        if type(manager) is Unknown and manager.caught is not None:
            run_body = partial(vm.host.expecting, manager.caught, run_body)
        vm.host.wrapped(wrappers, run_body)
    vm.path_condition = end


def _with(vm: Machine, node: ast.With | ast.AsyncWith, position: int = 0) -> None:
    if position == len(node.items):
        run(vm, node.body)
        return
    item = node.items[position]
    manager = expressions.evaluate(vm, item.context_expr)

    def body(value: Value) -> None:
        if item.optional_vars is not None:
            scopes.assign(vm, item.optional_vars, value)
        _with(vm, node, position + 1)

    vm.node = item.context_expr
    within(vm, manager, body)


def catching(vm: Machine, exception: Value) -> tuple[Handler, int] | None:
    """The innermost clause that would catch an exception."""
    for handler in reversed(vm.handlers):
        for index, types in enumerate(handler.types):
            if types is None or methods.is_instance(vm, exception, types) == ALWAYS:
                return handler, index
    return None


def throw(vm: Machine, exception: Value, meant: bool = False) -> None:
    """With `meant`, the function is there to end the program."""
    found = catching(vm, exception)
    if found is not None:
        found[0].caught.append((found[1], vm.path_condition, exception))
        vm.unwinding = vm.logic.or_(vm.unwinding, vm.path_condition)
    elif vm.path_condition != vm.frame.born:
        vm.history.aborted.append(vm.path_condition)
    elif meant:
        vm.unwinding = vm.logic.or_(vm.unwinding, vm.path_condition)
    # A raise that nothing guards may come from our own blind spot, such as an abstract method. The caller goes on.
    vm.path_condition = NEVER


def _raise(vm: Machine, node: ast.Raise) -> None:
    kind = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    exception = expressions.optional(vm, kind)
    vm.node = node
    # A helper such as `fail(message)`, called on some paths only.
    body = vm.frame.function and vm.frame.function.node.body
    is_helper = isinstance(body, list) and body[-1] is node and vm.frame.born != ALWAYS
    meant = is_helper and type(exception) is Class and not exception.inherits("builtins.NotImplementedError")
    throw(vm, Instance(vm, exception) if type(exception) is Class else exception, meant)


def _assert(vm: Machine, node: ast.Assert) -> None:
    declarations.asserted(vm, node.test)
    failing = vm.logic.and_not(vm.path_condition, expressions.test(vm, node.test))
    if failing and failing != vm.frame.born and not vm.handlers:
        vm.history.aborted.append(failing)


def _try(vm: Machine, node: ast.Try) -> None:
    entry, outer = vm.path_condition, vm.handlers
    handler = Handler(node, vm.frame, [expressions.optional(vm, clause.type) for clause in node.handlers])
    vm.handlers = [*outer, handler]
    run(vm, node.body)
    vm.handlers = outer
    run(vm, node.orelse)
    end: Guard = vm.path_condition
    for index, guard, exception in handler.caught:
        vm.path_condition, vm.unwinding = guard, vm.logic.and_not(vm.unwinding, guard)
        clause = node.handlers[index]
        if clause.name:
            scopes.store(vm, clause.name, exception)
        run(vm, clause.body)
        end = vm.logic.or_(end, vm.path_condition)
    if node.finalbody:
        vm.path_condition = entry
        run(vm, node.finalbody)
        end = vm.logic.and_(end, vm.path_condition)
    vm.path_condition = end


def _match(vm: Machine, node: ast.Match) -> None:
    subject = expressions.evaluate(vm, node.subject)
    left, end = vm.path_condition, NEVER
    for case in node.cases:
        vm.path_condition = left
        vm.path_condition = vm.logic.and_(left, patterns.match(vm, case.pattern, vm.read(subject)))
        if vm.path_condition and case.guard is not None:
            vm.path_condition = vm.logic.and_(vm.path_condition, expressions.test(vm, case.guard))
        left = vm.logic.and_not(left, vm.path_condition)
        run(vm, case.body)
        end = vm.logic.or_(end, vm.path_condition)
        if not left:
            break
    vm.path_condition = vm.logic.or_(end, left)


def _function(vm: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    scopes.store(vm, node.name, classes.decorate(vm, classes.make_function(vm, node), node.decorator_list))


def _declare(is_global: bool, vm: Machine, node: ast.Global | ast.Nonlocal) -> None:
    scopes.declare(vm, node.names, is_global)


# Each handler takes the kind of node that is its key, which no type can say.
_HANDLERS: dict[type, Callable[[Machine, Any], None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: _if,
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.Break: _leave_pass,
    ast.Continue: _leave_pass,
    ast.Return: _return,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Try: _try,
    getattr(ast, "TryStar", ast.Try): _try,
    ast.Match: _match,
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _function,
    ast.ClassDef: lambda vm, node: scopes.store(vm, node.name, classes.make_class(vm, node)),
    ast.Import: lambda vm, node: imports.run_import(vm, node),
    ast.ImportFrom: lambda vm, node: imports.run_import_from(vm, node),
    ast.Global: partial(_declare, True),
    ast.Nonlocal: partial(_declare, False),
}
