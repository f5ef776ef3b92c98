"""Settings from the command line: `argparse`, and the libraries that read a signature or a dataclass."""

from __future__ import annotations

from gradpath.domain.values import ABSENT, Arguments, Class, Function, List, Unknown, Value
from gradpath.interpreter.evaluation.classes import dataclass_fields
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.config.settings import setting, unseen_setting
from gradpath.models.python.dataclasses import namespace

_FLAG_DEFAULTS: dict[Value, bool] = {"store_true": False, "store_false": True}


class _Parser(Model):
    def __init__(self, parents: Value) -> None:
        self._values: dict[str, tuple[str, Value]] = {}
        """By destination: what a message calls the option, and its default."""
        self._parsed: dict[str, Value] = {}
        if type(parents) is List:
            for parent in parents.entries:
                if type(parent) is _Parser:
                    self._values.update(parent._values)

    def attribute(self, vm: Machine, name: str) -> Value:
        actions: dict[str, api.Run] = {
            "add_argument": self._add,
            "set_defaults": self._set_defaults,
            "parse_args": self._parse,
        }
        if name == "parse_known_args":
            return Native(lambda vm, given: api.make_tuple(vm, (self._parse(vm, given), Unknown(is_plain=True))))
        return Native(actions.get(name, lambda vm, _: self), whole=True)

    def _add(self, vm: Machine, arguments: Arguments) -> None:
        flags = [flag for flag in arguments.positional if isinstance(flag, str)]
        if not flags:
            return
        flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
        name = arguments.get(None, "dest", flag.lstrip("-").replace("-", "_"))
        action, kind = arguments.get(None, "action"), arguments.get(None, "type")
        default = arguments.get(None, "default", _FLAG_DEFAULTS.get(action))
        is_converted = kind is not None and not (type(kind) is Class and kind.name == "builtins.str")
        if arguments.get(None, "required") is True or (not flag.startswith("-") and default is None):
            default = unseen_setting(f"`{flag}` has no default")
        elif isinstance(default, str) and is_converted:
            default = api.call(vm, kind, Arguments([default])) if type(kind) is Class else unseen_setting(flag)
        if isinstance(name, str):
            self._values.setdefault(name, (f"`{flag}`", default))

    def _set_defaults(self, vm: Machine, arguments: Arguments) -> None:
        self._values.update((name, (f"`{name}`", value)) for name, value in arguments.keywords.items())

    def _parse(self, vm: Machine, arguments: Arguments) -> Value:
        for name, (label, default) in self._values.items():
            if name not in self._parsed:
                self._parsed[name] = setting(vm, label, default)
        return namespace(vm, self._parsed)


def _from_defaults(vm: Machine, arguments: Arguments) -> Value:
    """Call a dataclass or a function as a command-line library does, with each default as a setting."""
    target = api.first(vm, arguments)
    if type(target) is Class:
        defaults = {name: field.default for name, field in dataclass_fields(target).items() if field.init}
    elif type(target) is Function:
        defaults = target.defaults
    else:
        return unseen_setting("it is read from the command line")
    keywords = {name: setting(vm, f"`{name}`", value) for name, value in defaults.items() if value is not ABSENT}
    return api.call(vm, target, Arguments((), keywords))


api.define("argparse", "ArgumentParser", lambda vm, given: _Parser(given.get(None, "parents")))
api.alias("argparse.Namespace", "types.SimpleNamespace")
api.define("tyro", "cli", _from_defaults)
api.define("fire", "Fire", _from_defaults)
api.define("typer", "run", _from_defaults)
api.define("pyrallis", "parse", _from_defaults)
api.define("draccus", "parse", _from_defaults)
