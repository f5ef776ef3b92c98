"""Calls: running functions and generators, and creating instances."""

from __future__ import annotations

import ast
from functools import partial
from weakref import WeakKeyDictionary

from gradpath.domain import reasons
from gradpath.domain.guards import Basis
from gradpath.domain.sites import Frame, Site
from gradpath.domain.values import (
    ABSENT,
    CONSTANTS,
    Arguments,
    Bound,
    Choice,
    Class,
    Consumer,
    Descriptor,
    Draw,
    Function,
    Instance,
    List,
    Unknown,
    Value,
    sources_of,
)
from gradpath.interpreter import unknowns
from gradpath.interpreter.containers import list_changes, lists
from gradpath.interpreter.evaluation import (
    attributes,
    binding,
    declarations,
    expressions,
    handing,
    installed,
    keeping,
    statements,
    summaries,
    unseen_calls,
)
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Constructor, Model, Native

MAX_DEPTH = 64
MAX_RECURSION = 7
_MAX_SPLIT_ARGUMENTS = 2
_LOOKUPS = frozenset({"get", "items", "keys", "values", "lower", "startswith"})
_YIELDS: WeakKeyDictionary[ast.AST, bool] = WeakKeyDictionary()


def call(vm: Machine, callee: Value, arguments: Arguments) -> Value:
    if type(callee) is Bound:
        arguments = arguments.after(callee.receiver)
        callee = callee.function
    if type(callee) is Native:
        return callee.run(vm, arguments) if callee.whole else _call_split(vm, callee, arguments, _MAX_SPLIT_ARGUMENTS)
    if type(callee) is Function:
        return _call_function(vm, callee, arguments)
    if type(callee) is Class:
        return instantiate(vm, callee, arguments)
    if type(callee) is Instance:
        return call(vm, attributes.get(vm, callee, "__call__"), arguments)
    if type(callee) is Choice:
        return vm.each(callee, lambda arm: ABSENT if arm is None else call(vm, arm, _reread(vm, arguments)))
    if type(callee) is Bound:
        return call(vm, callee, arguments)
    if type(callee) is Descriptor:
        return call(vm, callee.function, arguments)
    if isinstance(callee, Model):
        result = callee.call(vm, arguments)
        if result is not ABSENT:
            return result
    unknown = callee if type(callee) is Unknown else Unknown(sources=sources_of([callee]))
    unseen_calls.callees(vm)[vm.node] = unknown
    return vm.host.call_unknown(unknown, arguments)


def call_method(vm: Machine, receiver: Value, name: str, *values: Value) -> Value:
    return call(vm, attributes.get(vm, receiver, name), Arguments(values))


def call_unseen(vm: Machine, callee: Unknown, arguments: Arguments) -> Unknown:
    """A call into code that we cannot see: its arguments escape, and its result may come from any of them."""
    values = arguments.values()
    for value in values:
        vm.escape(value)
        if type(value) is List and not callee.is_plain:
            list_changes.hand_to_unseen_code(vm, value)
    if type(callee.parent) is Instance and callee.parent.cls.opaque:
        vm.escape(callee.parent)
    plain = callee.is_plain and not any(type(value) is Unknown and not value.is_plain for value in values)
    # A look-up in unseen configuration, such as `config.get("x")`, is as fixed as the configuration.
    if (
        callee.basis is Basis.UNSEEN
        and callee.name in _LOOKUPS
        and all(type(value) in CONSTANTS for value in values[:1])
    ):
        return unknowns.derive(callee, ("call", *values[:1]))
    is_method = bool(callee.name) and type(callee.parent) is not Instance
    label = callee.label if plain else reasons.after_call(callee.label, vm.site(), is_method)
    sources = vm.host.computed(callee.name or "call", [callee, *values]) if plain else sources_of([callee, *values])
    sources += () if plain else keeping.exchange(vm, callee, values)
    result = Unknown(label, is_plain=plain, sources=sources)
    result.is_verdict = unseen_calls.is_imported(callee)
    result.caught = next(filter(_names_errors, values), None)
    handing.hand_over(vm, callee, values)
    if callee.draw is not None:
        result.draw = Draw.WITH_REPLACEMENT
    return result


def _names_errors(value: Value) -> bool:
    if type(value) is List:
        return value.kind == "tuple" and any(type(each) is Class and _names_errors(each) for each in value.entries)
    return type(value) is Class and value.inherits("builtins.BaseException")


def spread(vm: Machine, value: Value, arguments: Arguments | None = None) -> Arguments:
    """Add `*value` to the arguments."""
    arguments = arguments or Arguments()
    entries = lists.coalesced(vm, iteration.collect(vm, value).entries)
    values = [vm.read(value) for _, value in lists.present(entries)]
    if arguments.entries is not None or lists.exact(vm, List(vm, entries)) is None:
        arguments.entries = [*(arguments.entries or arguments.positional), *entries]
        arguments.open = True
    arguments.positional += values
    return arguments


def _reread(vm: Machine, arguments: Arguments) -> Arguments:
    return arguments.replace([vm.read(value) for value in arguments.positional], arguments.entries)


def _call_split(vm: Machine, native: Native, arguments: Arguments, budget: int) -> Value:
    for position, value in enumerate(arguments.positional):
        if type(value) is Choice:

            def with_arm(arm: Value, position: int = position) -> Value:
                values = [*arguments.positional[:position], arm, *arguments.positional[position + 1 :]]
                return _call_split(vm, native, _reread(vm, arguments.replace(values, arguments.entries)), budget - 1)

            if budget > 0:
                return vm.each(value, with_arm)
            vm.escape(value)
            return with_arm(Unknown(sources=sources_of([value])))
    return native.run(vm, arguments)


def yields(function: Function) -> bool:
    node = function.node
    known = _YIELDS.get(node)
    if known is None:
        known = False
        lines = function.closure.source.lines[node.lineno - 1 : node.end_lineno]
        is_plain = isinstance(node, ast.Lambda) or not any("yield" in line for line in lines)
        pending: list[ast.AST] = [] if is_plain else list(ast.iter_child_nodes(node))
        while pending and not known:
            current = pending.pop()
            known = isinstance(current, (ast.Yield, ast.YieldFrom))
            if not isinstance(current, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)):
                pending += ast.iter_child_nodes(current)
        _YIELDS[node] = known
    return known


def _call_function(vm: Machine, function: Function, arguments: Arguments) -> Value:
    if refusal := binding.refusal(vm, function, arguments):
        # The caller goes on, since a notebook does and our own view of the callee may be wrong.
        return Unknown(f"`{function.name}` {refusal}, which is a `TypeError`", sources=sources_of(arguments.values()))
    if yields(function):
        site = vm.site()
        return iteration.Generator(partial(_run, vm, function, arguments, site))
    run = partial(_run, vm, function, arguments, Site(vm.node, vm.frame), None)
    follow = partial(summaries.call, vm, function, arguments.values(), run)
    package = installed.unrelated(function.closure.module)
    result = installed.call(vm, package, function, arguments, follow) if package else follow()
    return vm.host.returned(function, arguments, result)


def _too_deep(vm: Machine, function: Function, arguments: Arguments, site: Site) -> bool:
    """A recursion that once went all the way down is followed for one level only."""
    running = vm.history.activations.get(function.node, 0)
    if running > 1 and type(receiver := arguments.get(0)) is Instance and receiver.structural:
        # A method that goes down a tree of networks ends with the tree.
        frames = {each.frame for each in site.stack() if each.frame.receiver is receiver}
        running = sum(frame.function is function for frame in frames)
    if running >= MAX_RECURSION or (running > 1 and any(type(value) is Unknown for value in arguments.values())):
        vm.budget.cut_off.add(function.node)
    return site.frame.depth >= MAX_DEPTH or (running > 1 and function.node in vm.budget.cut_off)


def _leave_out(vm: Machine, function: Function, arguments: Arguments, consumer: Consumer | None) -> Value:
    """The function counts as unseen code."""
    unseen = vm.budget.left_out[function.node] or vm.note_exhaustion(f"`{function.name}` takes too long to follow")
    vm.budget.left_out[function.node] = unseen
    result = call(vm, Unknown(unseen.label, Basis.UNSEEN), arguments)
    if consumer is not None:
        iteration.for_each(vm, result, consumer)
    return result


def _run(vm: Machine, function: Function, arguments: Arguments, site: Site, consumer: Consumer | None) -> Value:
    vm.step()
    if function.node in vm.budget.left_out:
        return _leave_out(vm, function, arguments, consumer)
    if _too_deep(vm, function, arguments, site):
        for value in arguments.values():
            vm.escape(value)
        return Unknown("the calls nest too deeply", sources=sources_of(arguments.values()))
    closure = function.closure
    if closure.module.is_user_code:
        installed.lead_out(vm)
    frame = Frame(closure.module, closure.source, closure, site, vm.path_condition)
    frame.function, frame.consumer = function, consumer
    frame.receiver = arguments.positional[0] if arguments.positional else None
    frame.names.update(bound := binding.bind(vm, function, arguments))
    caller, node, entry, unwinding = vm.frame, vm.node, vm.path_condition, vm.unwinding
    vm.frame = frame
    vm.history.activations[function.node] = vm.history.activations.get(function.node, 0) + 1
    if isinstance(function.node, ast.Lambda):
        frame.returns.append((vm.path_condition, expressions.evaluate(vm, function.node.body)))
    else:
        declarations.heed_parameters(vm, function)
        if vm.history.observed is not None:
            for parameter in (*function.node.args.args, *function.node.args.kwonlyargs):
                vm.observe(parameter, bound[parameter.arg])
        if function.wrappers:
            vm.host.wrapped(function.wrappers, partial(statements.run, vm, function.node.body))
        else:
            statements.run(vm, function.node.body)
        if vm.path_condition:
            frame.returns.append((vm.path_condition, None))
    vm.history.activations[function.node] -= 1
    vm.frame, vm.node = caller, node
    vm.path_condition = entry if vm.unwinding == unwinding else vm.logic.and_not(entry, vm.unwinding)
    returns = frame.returns
    return returns[0][1] if len(returns) == 1 else vm.merge(returns)


def instantiate(vm: Machine, cls: Class, arguments: Arguments) -> Value:
    if type(make := cls.make) is Constructor:
        return call(
            vm, Native(lambda vm, given: make.run(vm, cls, given), whole=make.whole or bool(cls.fields)), arguments
        )
    initialiser = cls.find("__init__")
    base = next((base for base in cls.mro if base.make is not None), cls)
    inherited = base.make if type(base.make) is Constructor else None
    if inherited and (cls.fields or base.name == "enum.Enum"):
        return inherited.run(vm, cls, arguments)
    instance = Instance(vm, cls)
    if inherited:
        instance.payload = inherited.run(vm, base, arguments if initialiser is ABSENT else Arguments())
    if initialiser is not ABSENT:
        call(vm, attributes.bind(vm, initialiser, instance, cls, "__init__"), arguments)
        return instance
    # Some decorator or base makes the constructor, as those of attrs and pydantic do.
    for name in cls.annotations if arguments.open or arguments.positional else ():
        instance.attrs[name] = Unknown(f"the constructor of `{cls.name}` cannot be seen", Basis.UNSEEN)
    instance.attrs.update((name, value) for name, value in arguments.keywords.items() if cls.find(name) is not ABSENT)
    for value in arguments.values() if cls.opaque else ():
        vm.escape(value)
    return instance
