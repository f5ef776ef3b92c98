"""A setting has its default, but tests of it go both ways."""

from __future__ import annotations

from gradpath.domain.guards import Basis
from gradpath.domain.values import Option, Truth, Unknown, Value
from gradpath.models.api import Machine


def unseen_setting(label: str) -> Unknown:
    value = Unknown(label, Basis.UNSEEN, is_plain=True)
    value.is_setting = True
    return value


def setting(vm: Machine, name: str, default: Value, is_plain: bool = True) -> Value:
    """The value of a setting that the user may change. Unless `is_plain`, it can be any object."""
    if type(default) is bool:
        return Truth(vm.decide(Basis.SETTING, f"{name} is {not default}", default))
    if default is None:
        given = Unknown(f"{name} has no default", Basis.UNSEEN, is_plain=is_plain)
        given.is_not_none, given.is_setting = True, is_plain
        return vm.select(vm.decide(Basis.SETTING, f"{name} is given"), given, None)
    if type(default) is str:
        option = Option(default)
        option.name, option.tests = name, {}
        return option
    return default
