"""Argument parsers and configuration objects. A setting has its default, but tests of it go both ways."""

from __future__ import annotations

from gradpath.domain.guards import Basis
from gradpath.domain.values import ABSENT, Arguments, Class, Dict, Function, Option, Truth, Unknown, Value
from gradpath.interpreter.containers import dicts, lists
from gradpath.interpreter.evaluation import calls, classes
from gradpath.interpreter.machine import Machine
from gradpath.interpreter.protocol import Model, Native
from gradpath.models.python import standard
from gradpath.models.registry import alias, define, first, function


def unseen_setting(label: str) -> Unknown:
    return Unknown(label, Basis.UNSEEN, is_plain=True)


def setting(vm: Machine, name: str, default: Value, is_plain: bool = True) -> Value:
    """The value of a setting that the user may change. Unless `is_plain`, it can be any object."""
    if type(default) is bool:
        return Truth(vm.decide(Basis.SETTING, f"{name} is {not default}", default))
    if default is None:
        given = Unknown(f"{name} has no default", Basis.UNSEEN, is_plain=is_plain)
        given.is_not_none = True
        return vm.select(vm.decide(Basis.SETTING, f"{name} is given"), given, None)
    if type(default) is str:
        option = Option(default)
        option.name, option.tests = name, {}
        return option
    return default


class _Parser(Model):
    def __init__(self) -> None:
        self._values: dict[str, tuple[str, Value]] = {}
        self._parsed: dict[str, Value] = {}

    def attribute(self, vm: Machine, name: str) -> Value:
        actions = {"add_argument": self._add, "set_defaults": self._set_defaults, "parse_args": self._parse}
        if name == "parse_known_args":
            return Native(lambda vm, given: lists.make_tuple(vm, (self._parse(vm, given), Unknown(is_plain=True))))
        return Native(actions.get(name, lambda vm, _: self), whole=True)

    def _add(self, vm: Machine, arguments: Arguments) -> None:
        flags = [flag for flag in arguments.positional if isinstance(flag, str)]
        if not flags:
            return
        flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
        name = arguments.get(None, "dest", flag.lstrip("-").replace("-", "_"))
        action, kind = arguments.get(None, "action"), arguments.get(None, "type")
        default = arguments.get(None, "default", {"store_true": False, "store_false": True}.get(action))
        if arguments.get(None, "required") is True or (not flag.startswith("-") and default is None):
            default = unseen_setting(f"`{flag}` has no default")
        elif isinstance(default, str) and kind is not None and getattr(kind, "name", "") != "builtins.str":
            default = calls.call(vm, kind, Arguments([default])) if type(kind) is Class else unseen_setting(flag)
        if isinstance(name, str):
            self._values.setdefault(name, (f"`{flag}`", default))

    def _set_defaults(self, vm: Machine, arguments: Arguments) -> None:
        self._values.update((name, (f"`{name}`", value)) for name, value in arguments.keywords.items())

    def _parse(self, vm: Machine, arguments: Arguments) -> Value:
        for name, (label, default) in self._values.items():
            if name not in self._parsed:
                self._parsed[name] = setting(vm, label, default)
        return standard.namespace(vm, self._parsed)

    def inherit(self, parents: Value) -> _Parser:
        for parent in getattr(parents, "entries", ()):
            if type(parent) is _Parser:
                self._values.update(parent._values)
        return self


def from_defaults(vm: Machine, target: Value) -> Value:
    """Call a dataclass or a function as a command-line library does, with each default as a setting."""
    if type(target) is Class:
        defaults = {name: field.default for name, field in classes.dataclass_fields(target).items() if field.init}
    elif type(target) is Function:
        defaults = target.defaults
    else:
        return unseen_setting("it is read from the command line")
    keywords = {name: setting(vm, f"`{name}`", value) for name, value in defaults.items() if value is not ABSENT}
    return calls.call(vm, target, Arguments((), keywords))


@function("hydra", "main")
def _hydra_main(vm: Machine, arguments: Arguments) -> Value:
    def decorate(vm: Machine, decorated: Arguments) -> Value:
        configuration = unseen_setting("it is Hydra configuration")
        return Native(
            lambda vm, given: calls.call(vm, decorated.get(0), Arguments(given.positional or [configuration]))
        )

    return Native(decorate)


def _loaded(vm: Machine, arguments: Arguments) -> Value:
    return unseen_setting("it is read from a configuration file")


def _attribute_dict(vm: Machine, arguments: Arguments) -> Value:
    given = arguments.get(0)
    if given is not None and type(given) is not Dict:
        return given
    rows = {key: value for _, key, value in dicts.entries(vm, given)} if given else {}
    instance = standard.namespace(vm, {**rows, **arguments.keywords})
    instance.payload = Dict(vm)
    instance.payload.slots = instance.attrs
    return instance


define("argparse", "ArgumentParser", lambda vm, given: _Parser().inherit(given.get(None, "parents")))
alias("argparse.Namespace", "types.SimpleNamespace")
for _module, _name in (
    ("tyro", "cli"),
    ("fire", "Fire"),
    ("typer", "run"),
    ("pyrallis", "parse"),
    ("draccus", "parse"),
):
    define(_module, _name, lambda vm, given: from_defaults(vm, first(vm, given)))
define("yaml", "load safe_load full_load", _loaded)
define("json", "load loads", _loaded)
define("tomllib", "load loads", _loaded)
define("omegaconf.OmegaConf", "load merge from_cli", _loaded)
define("omegaconf.OmegaConf", "to_container to_object structured", first)
for _module, _name in (("omegaconf.OmegaConf", "create"), ("easydict", "EasyDict"), ("ml_collections", "ConfigDict")):
    define(_module, _name, _attribute_dict)
