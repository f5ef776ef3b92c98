"""`def` and `class` statements, with named tuples, dataclasses and enumerations."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import final

from gradpath.domain.guards import Basis
from gradpath.domain.sites import Site
from gradpath.domain.values import (
    ABSENT,
    Arguments,
    Choice,
    Class,
    Descriptor,
    Dict,
    Foreign,
    Function,
    Instance,
    Layered,
    Unknown,
    Value,
)
from gradpath.interpreter.containers import lists
from gradpath.interpreter.evaluation import attributes, calls, expressions, statements, unseen_calls
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Native


@final
@dataclass(eq=False)
class Field(Foreign):
    """The result of `dataclasses.field`."""

    default: Value
    factory: Value
    init: bool


def make_function(vm: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Function:
    scope = vm.frame
    while scope.is_class and scope.parent is not None:
        scope = scope.parent
    function = Function(node, scope)
    signature = node.args
    if signature.defaults:
        parameters = [*signature.posonlyargs, *signature.args][-len(signature.defaults) :]
        for parameter, default in zip(parameters, signature.defaults, strict=True):
            function.defaults[parameter.arg] = expressions.evaluate(vm, default)
    for parameter, keyword_default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        if keyword_default is not None:
            function.defaults[parameter.arg] = expressions.evaluate(vm, keyword_default)
    if vm.frame.is_class and type(vm.frame.receiver) is Class:
        function.owner = vm.frame.receiver
    elif vm.frame.function is not None:
        function.owner = vm.frame.function.owner
    return function


def decorate(vm: Machine, value: Value, decorators: list[ast.expr]) -> Value:
    for node in reversed(decorators):
        decorator = expressions.evaluate(vm, node)
        vm.node = node
        # A decorator that we cannot see most likely registers or wraps, and leaves the behaviour alone.
        decorated = decorator if type(decorator) is Unknown else calls.call(vm, decorator, Arguments([value]))
        if type(decorated) is not Unknown:
            value = decorated
        elif type(value) is Function and unseen_calls.is_unpredictable(vm, decorated):
            value.wrappers += (Site(node, vm.frame),)
    return value


def make_class(vm: Machine, node: ast.ClassDef) -> Value:
    bases = [expressions.evaluate(vm, base) for base in node.bases]
    bases = [base.arms[0][1] if type(base) is Choice else base for base in bases]
    cls = Class(node.name, [base for base in bases if type(base) is Class])
    cls.opaque = cls.opaque or any(type(base) is not Class for base in bases)
    outer = vm.frame
    cls.node, cls.frame = node, outer
    body = vm.frame = outer.inner(vm.path_condition)
    body.is_class, body.receiver, body.names = True, cls, cls.attrs
    statements.run(vm, node.body)
    vm.frame, vm.path_condition = outer, body.born
    for statement in node.body:
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            cls.annotations[statement.target.id] = statement.annotation
    if any(base.name == "typing.NamedTuple" for base in bases if type(base) is Class):
        cls.fields = tuple(cls.annotations)
    elif cls.inherits("enum.Enum"):
        _make_members(vm, cls)
    return decorate(vm, cls, node.decorator_list)


def _make_members(vm: Machine, cls: Class) -> None:
    for name, value in list(cls.attrs.items()):
        if not name.startswith("_") and type(value) not in (Function, Descriptor):
            member = cls.attrs[name] = Instance(vm, cls)
            member.attrs.update(name=name, value=value)


def make_named_tuple(vm: Machine, cls: Class, arguments: Arguments) -> Value:
    values = []
    for position, name in enumerate(cls.fields):
        value = arguments.get(position, name, vm.read(cls.find(name)))
        values.append(Unknown(f"the field `{name}` is not given") if value is ABSENT else value)
    items = lists.make_tuple(vm, values)
    items.cls = cls
    return items


def dataclass_fields(cls: Class) -> dict[str, Field]:
    fields = {}
    for base in reversed(cls.mro):
        for name, annotation in base.annotations.items():
            if "ClassVar" not in ast.dump(annotation) and "KW_ONLY" not in ast.dump(annotation):
                default = cls.find(name)
                fields[name] = (
                    default
                    if type(default) is Field
                    else Field(default.value if type(default) is Layered else default, ABSENT, True)
                )
    return fields


def make_dataclass(vm: Machine, cls: Class) -> Class:
    def initialise(vm: Machine, arguments: Arguments) -> None:
        instance = arguments.get(0)
        if type(instance) is not Instance:
            return
        position = 0
        for name, field in dataclass_fields(cls).items():
            position += field.init
            value = arguments.get(position if field.init else None, name, field.default)
            if value is ABSENT and field.factory is not ABSENT:
                value = calls.call(vm, field.factory, Arguments())
            if value is ABSENT:
                value = Unknown(f"the field `{name}` is not given", Basis.UNSEEN)
            attributes.set_own(vm, instance, name, vm.read(value))
        if instance.cls.find("__post_init__") is not ABSENT:
            calls.call_method(vm, instance, "__post_init__")

    cls.attrs.setdefault("__init__", Native(initialise, method=True, whole=True))
    cls.attrs["__dataclass_fields__"] = Dict(vm, {name: Unknown() for name in dataclass_fields(cls)})
    return cls
