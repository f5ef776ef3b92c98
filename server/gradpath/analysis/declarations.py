"""Gives an unknown the class that the program declares for it: by an annotation, `cast` or `assert isinstance`."""

from __future__ import annotations

import ast

from gradpath.analysis.arguments import PLAIN_CLASSES, build
from gradpath.autograd.objects import MODULE
from gradpath.domain.values import ABSENT, Arguments, Class, Function, Instance, Unknown, Value, datum
from gradpath.interpreter.evaluation import attributes, calls
from gradpath.interpreter.machine import Machine
from gradpath.models.host import Libraries
from gradpath.models.torch import unseen


class DeclaringHost(Libraries):
    def __init__(self, vm: Machine) -> None:
        super().__init__(vm)
        self._vm = vm
        self._instances: dict[Unknown, Instance] = {}
        self._building: set[Class] = set()
        self.assumption = ""
        """What a crash rests on, once we have made up an object's constructor call."""

    def declared(self, value: Unknown, cls: Value, is_signature: bool) -> Value:
        """A signature often calls a tensor a number or an array, so only a statement about the value makes it data."""
        if value in self._instances:
            return self._instances[value]
        if type(cls) is not Class or value.is_plain or any(source.reach for source in value.sources):
            return value
        if cls.name in PLAIN_CLASSES:
            return value if is_signature else datum(value.sources)
        is_unused = value.hidden_state is None and value.proxy is None and not value.attrs and not value.derived
        if is_unused and cls not in self._building and self._can_be_built(cls):
            return self._built(value, cls)
        if cls.inherits(MODULE) and value.proxy is None:
            unseen.network(self._vm, value)
        return value

    def call_unknown(self, callee: Unknown, arguments: Arguments) -> Value:
        """Other names may still hold the unknown. A call through one of them is a call on the instance."""
        if callee in self._instances:
            return calls.call(self._vm, self._instances[callee], arguments)
        if type(callee.parent) is Unknown and callee.parent in self._instances and callee.name:
            method = attributes.get(self._vm, self._instances[callee.parent], callee.name)
            return calls.call(self._vm, method, arguments)
        return super().call_unknown(callee, arguments)

    def _can_be_built(self, cls: Class) -> bool:
        """It is one definite class that has to do with networks. A base class may stand for any of its subclasses."""
        if cls.node is None or cls.frame is None or cls.opaque or type(cls.find("__init__")) is not Function:
            return False
        if cls.inherits(MODULE):
            is_involved = cls.find("forward") is not ABSENT
        else:
            is_involved = self._vm.imports.workspace.mentions(cls.frame.source.path, self.tracked_packages)
        return is_involved and not _is_abstract(cls.node) and not self._is_extended(cls.node.name)

    def _is_extended(self, name: str) -> bool:
        imports = self._vm.imports
        loaded = [each.source.path for each in imports.modules.values() if each.is_user_code and each.source]
        paths = {*loaded, *(imported for path in loaded for imported in imports.workspace.imports(path))}
        subclass = rf"\bclass \w+\s*\([^)]*\b{name}\b"
        return any(imports.workspace.matches(path, subclass) for path in sorted(paths))

    def _built(self, value: Unknown, cls: Class) -> Value:
        vm = self._vm
        path, node = vm.path_condition, vm.node
        self._building.add(cls)
        instance = build(vm, cls)
        self._building.remove(cls)
        vm.path_condition, vm.node = path, node
        if type(instance) is not Instance:
            return value
        # The code that really made it may have frozen it, but it does not run again.
        super().call_unknown(Unknown(value.label), Arguments([instance]))
        self._instances[value] = instance
        self.assumption = self.assumption or f"what is declared a `{cls.name}` is as its constructor leaves it"
        return instance


def _is_abstract(node: ast.ClassDef) -> bool:
    marks = (each for each in ast.walk(node) if isinstance(each, (ast.Name, ast.Attribute)))
    return any(
        (each.id if isinstance(each, ast.Name) else each.attr) in ("abstractmethod", "Protocol") for each in marks
    )
