"""Drives a function or a class that no script reaches, or that only unseen code calls."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from gradpath.analysis.arguments import build, evaluate_in, invent_arguments
from gradpath.analysis.call_sites import Usage
from gradpath.analysis.outline import is_backward_call
from gradpath.autograd.events import OptimizerStep
from gradpath.autograd.host import autograd_of
from gradpath.domain.guards import ALWAYS, MAX_PRODUCTS, NEVER, Basis, OutOfBudget
from gradpath.domain.history import SoundnessGap
from gradpath.domain.sites import Frame
from gradpath.domain.values import Arguments, Class, Descriptor, Function, Instance, Value
from gradpath.interpreter.evaluation import attributes, calls, scopes
from gradpath.interpreter.loops import iteration, unrolling
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.state import MAX_WORK
from gradpath.syntax import Source

_ROUNDS = 2
_LONG_CALL = 4_000
_GUESSED_ORDER = "the methods are called in this order, which no script in sight shows"
_AS_ITS_FRAMEWORK = "__drive__"
"""The method by which the stub of a base class trains an instance as its library would."""
_Method = ast.FunctionDef | ast.AsyncFunctionDef


class _Text(NamedTuple):
    """What the text of a function does with one of its parameters."""

    reads: set[str]
    writes: set[str]
    differentiates: bool
    handovers: list[tuple[ast.expr, int | str]]
    """Each callee that it is given to, with the position or the keyword."""


_READ_METHODS: WeakKeyDictionary[_Method, dict[str, _Text]] = WeakKeyDictionary()
"""Many classes share a base."""


def drive(vm: Machine, frame: Frame, name: str, usage: Usage) -> None:
    definitions = (each for each in reversed(frame.source.tree.body) if getattr(each, "name", "") == name)
    vm.frame, vm.node = frame, next(definitions, frame.source.tree)
    value, node = scopes.load(vm, name), vm.node
    if type(value) is Class:
        _drive_class(vm, value, usage)
    elif isinstance(node, _Method):
        if vm.host.has_differentiated():
            vm.path_condition = vm.decide(Basis.ASSUMED, f"`{name}` is called once the rest of the file has run")
        _call(vm, value, invent_arguments(vm, node, frame, skip=0))


def _outside_definitions(frame: Frame) -> Iterator[ast.AST]:
    for statement in frame.source.tree.body:
        if not isinstance(statement, (_Method, ast.ClassDef)):
            yield from ast.walk(statement)


def launch(vm: Machine, frame: Frame) -> None:
    """Call the main function of a script that leaves that to a library, as with `@click.command` or `app.run(main)`."""
    if vm.host.has_differentiated() or not vm.imports.workspace.mentions(frame.source.path, ("__main__",)):
        return
    calls_made = (node for node in _outside_definitions(frame) if isinstance(node, ast.Call))
    given = {argument.id for call in calls_made for argument in call.args if isinstance(argument, ast.Name)}
    waiting = [
        each
        for each in frame.source.tree.body
        if isinstance(each, _Method)
        and each not in vm.history.activations
        and (each.decorator_list or each.name in given)
    ]
    if len(waiting) == 1:
        vm.path_condition = ALWAYS
        drive(vm, frame, waiting[0].name, Usage())


def _call(vm: Machine, callee: Value, arguments: Arguments, has_grad: bool = True) -> None:
    frame, node = vm.frame, vm.node

    def run() -> None:
        if not has_grad:
            autograd_of(vm).enabled = NEVER
        result = calls.call(vm, callee, arguments)
        if type(result) is iteration.Generator:
            iteration.collect(vm, result)

    vm.host.isolated(run)
    vm.frame, vm.node, vm.path_condition, vm.unwinding = frame, node, ALWAYS, NEVER


class _Uses:
    """What a method does with `self`, in its own text and in the functions that it gives `self` to."""

    def __init__(self, vm: Machine, node: _Method, owner: Class) -> None:
        assert owner.frame is not None
        self.node, self.frame = node, owner.frame
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        self.differentiates = False
        texts = [(node, owner.frame, _parameter(node, 0))]
        for function, scope, this in texts:
            known = _READ_METHODS.setdefault(function, {})
            if this not in known:
                known[this] = _read_method(function, scope.source, this)
            self.reads |= known[this].reads
            self.writes |= known[this].writes
            self.differentiates |= known[this].differentiates
            for callee, place in known[this].handovers:
                helper = evaluate_in(vm, callee, scope)
                if type(helper) is Function and isinstance(helper.node, _Method):
                    text = helper.node, helper.closure, _parameter(helper.node, place)
                    texts += [] if text in texts else [text]


def _parameter(node: _Method, place: int | str) -> str:
    """The name of the parameter that takes the argument at a position, or with a keyword."""
    if isinstance(place, str):
        return place
    return next((each.arg for each in (*node.args.posonlyargs, *node.args.args)[place:]), "")


def _read_method(node: _Method, source: Source, this: str) -> _Text:
    reads: set[str] = set()
    writes: set[str] = set()
    handovers: list[tuple[ast.expr, int | str]] = []
    differentiates = False
    for each in ast.walk(node):
        if type(each) is ast.Call:
            differentiates = differentiates or is_backward_call(each, source)
            if type(each.func) is ast.Name or type(getattr(each.func, "value", None)) is ast.Name:
                given: list[tuple[int | str, ast.expr]] = [*enumerate(each.args)]
                given += [(keyword.arg or "", keyword.value) for keyword in each.keywords]
                handovers += [(each.func, place) for place, value in given if getattr(value, "id", None) == this]
        elif type(each) is ast.Attribute:
            if getattr(each.value, "id", None) == this:
                (reads if isinstance(each.ctx, ast.Load) else writes).add(each.attr)
            elif getattr(getattr(each.value, "func", None), "id", "") == "super":
                reads.add(each.attr)
    return _Text(reads, writes, differentiates, handovers)


def _methods(vm: Machine, cls: Class) -> dict[str, list[_Uses]]:
    """The definitions of each method, the most derived first."""
    found: dict[str, list[_Uses]] = {}
    for base in cls.mro:
        if base.node is not None and base.frame is not None:
            for node in reversed(base.node.body):
                member = base.attrs.get(getattr(node, "name", ""))
                if isinstance(node, _Method) and not (type(member) is Descriptor and "property" in member.kind):
                    found.setdefault(node.name, []).append(_Uses(vm, node, base))
    return found


def _closure(methods: dict[str, list[_Uses]], name: str) -> Iterator[_Uses]:
    seen, pending = {name}, [name]
    while pending:
        for uses in methods[pending.pop()]:
            yield uses
            called = [other for other in uses.reads if other in methods and other not in seen]
            seen.update(called)
            pending += called


def _plan(methods: dict[str, list[_Uses]]) -> list[str]:
    """The public methods that no other one calls: writers of an attribute before its readers, and updates last."""
    called = {other for name, each in methods.items() for uses in each for other in uses.reads if other != name}
    reach = {name: list(_closure(methods, name)) for name in methods if not name.startswith("_") and name not in called}
    updates = {name for name, uses in reach.items() if any(each.differentiates for each in uses)}
    reads = {name: set().union(*(each.reads for each in uses)) for name, uses in reach.items()}
    writes = {name: set().union(*(each.writes for each in uses)) for name, uses in reach.items()}
    needed = set().union(*(reads[name] for name in updates))
    waiting = [name for name in reach if not updates or name in updates or (reads[name] | writes[name]) & needed]
    waiting.sort(key=lambda name: (name in updates, methods[name][0].node.lineno))
    order = []
    while waiting:
        ready = (
            name
            for name in waiting
            if not any(writes[other] & reads[name] - writes[name] for other in waiting if other not in updates)
        )
        order.append(next(ready, waiting[0]))
        waiting.remove(order[-1])
    return order


def _as_the_project_calls(plan: list[str], usage: Usage) -> list[str]:
    """The methods whose order a caller shows trade places among themselves."""
    shown = (name for name in usage.order if name in plan)
    return [next(shown) if name in usage.order else name for name in plan]


def _orphans(methods: dict[str, list[_Uses]], cls: Class) -> set[str]:
    """The inherited methods whose callers are all overridden, so that nothing calls them on this class."""
    called = {other for name, each in methods.items() for uses in each for other in uses.reads if other != name}
    own = cls.node.body if cls.node is not None else []
    live = {name for name, each in methods.items() if name not in called or each[0].node in own}
    pending = list(live)
    while pending:
        name = pending.pop()
        for uses in methods[name]:
            pending += (uses.reads & methods.keys()) - live
            live |= uses.reads
            # Only a definition that names itself, as through `super()`, runs the one that it overrides.
            if name not in uses.reads:
                break
    return methods.keys() - live


def _drive_class(vm: Machine, cls: Class, usage: Usage) -> None:
    instance = build(vm, cls)
    if type(instance) is not Instance:
        return
    if type(cls.find(_AS_ITS_FRAMEWORK)) is Function:
        before = vm.host.operations
        _call(vm, attributes.get(vm, instance, _AS_ITS_FRAMEWORK), Arguments())
        if vm.host.operations != before:
            return
    methods = _methods(vm, cls)

    def call(name: str) -> bool:
        """Whether the call did anything that autograd sees."""
        uses = methods[name][0]
        static = getattr(cls.find(name), "kind", "") == "staticmethod"
        vm.history.soundness_gaps.append(SoundnessGap(vm.tick(), _GUESSED_ORDER))
        before = vm.host.operations, vm.counts.effects
        arguments = invent_arguments(vm, uses.node, uses.frame, skip=not static)
        has_grad = name not in usage.without_grad or any(each.differentiates for each in _closure(methods, name))
        _call(vm, attributes.get(vm, instance, name), arguments, has_grad)
        return before != (vm.host.operations, vm.counts.effects)

    order = plan = _as_the_project_calls(_plan(methods), usage)
    orphans = _orphans(methods, cls)
    for _ in range(_ROUNDS):
        repeat = []
        for name in order:
            work, events = vm.work, _steps(vm)
            if vm.work < MAX_WORK // 3 and _within_share(vm, partial(call, name)) and _is_short(vm, work, events):
                repeat.append(name)
        for name, (uses, *_) in methods.items():
            if (
                uses.differentiates
                and name not in orphans
                and uses.node not in vm.history.activations
                and _within_share(vm, partial(call, name))
            ):
                repeat.append(name)
        order = repeat

    def one_round() -> None:
        for name in plan:
            call(name)

    def many_rounds() -> bool:
        unrolling.while_true(vm, one_round, lambda: ALWAYS)
        return True

    updates = (each.differentiates for name in plan for each in _closure(methods, name))
    if not vm.host.has_differentiated() and any(updates):
        # The update waits for something, such as a buffer that holds a whole batch.
        _within_share(vm, many_rounds)


def _steps(vm: Machine) -> list[OptimizerStep]:
    return [event for event in autograd_of(vm).events if isinstance(event, OptimizerStep)]


def _is_short(vm: Machine, work: int, earlier: list[OptimizerStep]) -> bool:
    """A long call that has stepped again and again is a training loop, and a second call would show nothing new."""
    places = Counter(step.site.node for step in _steps(vm)[len(earlier) :])
    return vm.work - work < _LONG_CALL or max(places.values(), default=0) < 2


def _within_share(vm: Machine, action: Callable[[], bool]) -> bool:
    """Run one call on a share of the budget, so that a costly method does not keep us from the others."""
    position, limits = vm.position(), (vm.budget.limit, vm.logic.limit)
    if vm.work > vm.budget.limit:
        raise OutOfBudget
    vm.budget.limit, vm.logic.limit = vm.work + MAX_WORK // 3, vm.logic.work + MAX_PRODUCTS // 6
    try:
        return action()
    except OutOfBudget:
        vm.note_exhaustion("the work limit for one call was reached here, and the rest of it was not followed")
        vm.resume(position)
        return False
    finally:
        vm.budget.limit, vm.logic.limit = limits
