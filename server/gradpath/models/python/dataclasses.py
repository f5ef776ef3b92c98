"""Records: `dataclasses` and `types.SimpleNamespace`."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from gradpath.domain.values import ABSENT, Arguments, Class, Dict, Instance, Unknown, Value
from gradpath.interpreter.evaluation.classes import Field, dataclass_fields, make_dataclass
from gradpath.models import api
from gradpath.models.api import Machine, Native


def namespace(vm: Machine, attrs: Mapping[str, Value]) -> Instance:
    instance = api.instantiate(vm, "types.SimpleNamespace")
    instance.attrs.update(attrs)
    return instance


def _keywords_as_attributes(vm: Machine, this: Instance, arguments: Arguments) -> None:
    for name, value in arguments.keywords.items():
        api.set_attribute(vm, this, name, value)


@api.function("dataclasses", "dataclass")
def _dataclass(vm: Machine, arguments: Arguments) -> Value:
    cls = arguments.get(0)
    return make_dataclass(vm, cls) if type(cls) is Class else Native(_dataclass)


@api.function("dataclasses", "field", whole=True)
def _field(vm: Machine, arguments: Arguments) -> Value:
    get = arguments.keywords.get
    return Field(get("default", ABSENT), get("default_factory", ABSENT), get("init", True) is not False)


@api.function("dataclasses", "make_dataclass")
def _make_dataclass(vm: Machine, arguments: Arguments) -> Value:
    name, rows = arguments.get(0, "cls_name"), api.exact(vm, api.collect(vm, arguments.get(1, "fields")))
    cls = Class(name if isinstance(name, str) else "dataclass")
    for row in rows or [None]:
        field, *rest = vm.contents(row) or [row]
        if not isinstance(field, str) or "bases" in arguments.keywords or "namespace" in arguments.keywords:
            return Unknown("its fields cannot be seen")
        cls.annotations[field] = ast.Constant(None)
        cls.attrs.update((field, default) for default in rest[1:])
    return make_dataclass(vm, cls)


def _field_values(vm: Machine, instance: Value) -> dict[str, Value]:
    names = dataclass_fields(instance.cls) if type(instance) is Instance else {}
    return {name: api.get_attribute(vm, instance, name) for name in names}


@api.function("dataclasses", "replace")
def _replace(vm: Machine, arguments: Arguments) -> Value:
    instance = arguments.get(0)
    if type(instance) is not Instance:
        return instance
    return api.call(vm, instance.cls, Arguments((), {**_field_values(vm, instance), **arguments.keywords}))


@api.function("dataclasses", "fields")
def _fields(vm: Machine, arguments: Arguments) -> Value:
    given = arguments.get(0)
    cls = given.cls if type(given) is Instance else given
    if type(cls) is not Class:
        return Unknown()
    return api.make_tuple(vm, [namespace(vm, {"name": name}) for name in dataclass_fields(cls)])


@api.function("dataclasses", "is_dataclass")
def _is_dataclass(vm: Machine, arguments: Arguments) -> Value:
    given = arguments.get(0, "obj")
    cls = given.cls if type(given) is Instance else given
    if type(cls) is Class and cls.is_dataclass:
        return True
    return Unknown() if type(cls) is Unknown or (type(cls) is Class and cls.opaque) else False


@api.function("dataclasses", "asdict")
def _as_dict(vm: Machine, arguments: Arguments) -> Value:
    return Dict(vm, _field_values(vm, arguments.get(0))) if type(arguments.get(0)) is Instance else Unknown()


api.define("dataclasses", "astuple", lambda vm, given: api.make_tuple(vm, [*_field_values(vm, given.get(0)).values()]))
api.define_class("types.SimpleNamespace", {"__init__": _keywords_as_attributes})
