"""What programs declare their types with: `typing`, `abc` and `enum`."""

from __future__ import annotations

import ast
from functools import partial

from gradpath.domain.guards import Basis
from gradpath.domain.values import Arguments, Class, Instance, Unknown, Value
from gradpath.interpreter.evaluation import declarations
from gradpath.interpreter.evaluation.methods import ABSTRACT_TYPES
from gradpath.models import api
from gradpath.models.api import Constructor, Machine


def _abstract_class(name: str, find: api.Find) -> Class:
    cls = Class(name)
    cls.opaque = name.endswith(("Mapping", "MutableSequence", "Set"))  # These supply methods, which are not modelled.
    return cls


def _member(vm: Machine, cls: Class, arguments: Arguments) -> Value:
    members = [value for value in cls.attrs.values() if type(value) is Instance]
    matching = (found for found in members if arguments.get(0) in (found, found.attrs.get("value")))
    return next(matching, Unknown(basis=Basis.UNSEEN))


def _enumeration(find: api.Find) -> Class:
    cls = Class("enum.Enum")
    cls.make = Constructor(_member)
    return cls


@api.function("typing", "cast", whole=True)
def _cast(vm: Machine, arguments: Arguments) -> Value:
    value = arguments.get(1, "val")
    if type(value) is not Unknown or not vm.frame.module.is_user_code:
        return value
    cls = arguments.get(0, "typ")
    if isinstance(cls, str) and isinstance(vm.node, ast.Call) and vm.node.args:
        return declarations.annotated(vm, value, vm.node.args[0], vm.frame, is_signature=False)
    return vm.host.declared(value, cls, is_signature=False)


api.provide("enum.Enum", _enumeration)
for _name in ("IntEnum", "StrEnum", "Flag"):
    api.alias(f"enum.{_name}", "enum.Enum")
for _name in ABSTRACT_TYPES:
    api.provide(_name, partial(_abstract_class, _name))
    if _name.startswith("collections.abc."):
        for _module in ("typing", "collections"):
            api.alias(f"{_module}.{_name.rpartition('.')[2]}", _name)
for _name in ("List", "Dict", "Tuple"):
    api.alias(f"typing.{_name}", f"builtins.{_name.lower()}")
for _name in ("abc.ABC", "abc.ABCMeta", "typing.Generic", "typing.Protocol"):
    api.define_class(_name, {})
api.alias("typing_extensions", "typing")
api.alias("typing.TypedDict", "builtins.dict")
api.constant("typing.TYPE_CHECKING", False)
api.define("typing", "overload final override no_type_check", api.first, whole=True)
api.define("abc", "abstractmethod", api.first, whole=True)
