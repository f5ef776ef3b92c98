"""Looking names up, and assigning to every kind of target."""

from __future__ import annotations

import ast
import builtins

from gradpath.domain.guards import Basis
from gradpath.domain.sites import Frame, Module
from gradpath.domain.values import ABSENT, Choice, Deferred, Layered, Slice, Unknown, Value
from gradpath.interpreter.containers import elements, lists
from gradpath.interpreter.evaluation import attributes, expressions, imports, subscripts
from gradpath.interpreter.loops import iteration
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.memo import per_run


def load(vm: Machine, name: str) -> Value:
    frame: Frame | None = vm.frame
    while frame is not None:
        content = frame.names.get(name, ABSENT)
        if content is not ABSENT:
            if frame.parent is None and type(content) not in imports.FIXED:
                vm.counts.outer_reads += 1
            if type(content) is Layered or type(content) is Choice:
                content = vm.read(content)
                return Unknown(f"`{name}` was deleted") if content is ABSENT else content
            return imports.force(vm, content, frame.names, name) if type(content) is Deferred else content
        frame = frame.parent
    module = vm.frame.module
    value = imports.starred(vm, module, name) if module.stars else ABSENT
    if value is ABSENT:
        value = vm.host.library(f"builtins.{name}")
    return _undefined(vm, module, name) if value is ABSENT else value


@per_run
def _undefined(vm: Machine, module: Module, name: str) -> Unknown:
    if hasattr(builtins, name):
        return Unknown(f"`{name}` is not modelled", Basis.UNSEEN)
    vm.history.undefined.add(name)
    return Unknown(f"`{name}` is not defined", Basis.UNSEEN)


def store(vm: Machine, name: str, value: Value) -> None:
    frame = vm.frame
    if frame.declared is not None:
        frame = frame.declared.get(name, frame)
    older = frame.names.get(name)
    if type(older) is Deferred:
        if older.started or vm.logic.implies(frame.born, vm.path_condition):
            del frame.names[name]
        else:
            imports.force(vm, older, frame.names, name)  # The other paths keep the import.
    vm.write(frame.names, name, value, frame.born)


def declare(vm: Machine, names: list[str], is_global: bool) -> None:
    frame = vm.frame
    if frame.declared is None:
        frame.declared = {}
    for name in names:
        owner = frame
        while owner.parent is not None and (is_global or owner is frame or name not in owner.names):
            owner = owner.parent
        frame.declared[name] = owner


def assign(vm: Machine, target: ast.expr, value: Value) -> None:
    """Assign to a target, or delete it if `value` is ABSENT."""
    if type(target) is ast.Name:
        vm.node = target
        vm.note_store(value, None)
        store(vm, target.id, value)
    elif type(target) is ast.Attribute:
        owner = expressions.evaluate(vm, target.value)
        vm.node = target
        attributes.assign(vm, owner, target.attr, value)
    elif type(target) is ast.Subscript:
        container, key = expressions.evaluate(vm, target.value), expressions.evaluate(vm, target.slice)
        vm.node = target
        subscripts.set_subscript(vm, container, key, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        vm.node = target
        values = [ABSENT] * len(target.elts) if value is ABSENT else _unpack(vm, target.elts, value)
        for element, part in zip(target.elts, values, strict=True):
            assign(vm, element.value if isinstance(element, ast.Starred) else element, part)
    if vm.history.observed is not None and value is not ABSENT:
        vm.observe(target, value)


def _unpack(vm: Machine, targets: list[ast.expr], value: Value) -> list[Value]:
    star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        return iteration.unpack(vm, value, len(targets))
    items = iteration.collect(vm, value)
    after = len(targets) - star - 1
    return [
        *(elements.element(vm, items, index) for index in range(star)),
        lists.section(vm, items, Slice(star, -after or None)),
        *(elements.element(vm, items, index) for index in range(-after, 0)),
    ]
