"""Settings from the command line: `argparse`, and the libraries that read a signature or a dataclass."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from gradpath.domain.guards import ALWAYS, NEVER, Guard
from gradpath.domain.values import ABSENT, Arguments, Choice, Class, Content, Function, Layered, List, Unknown, Value
from gradpath.interpreter.evaluation.classes import dataclass_fields
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.config import notation
from gradpath.models.config.settings import setting, unseen_setting
from gradpath.models.config.trees import Unusable
from gradpath.models.launch import Alternative, launch_of
from gradpath.models.python.dataclasses import namespace

_FLAG_DEFAULTS: dict[Value, bool] = {"store_true": False, "store_false": True}
_Given = str | bool | list[str]


@dataclass(frozen=True)
class _Option:
    name: str
    flags: tuple[str, ...] = ()
    """Empty for a positional argument."""
    switch: bool | None = None
    """What it is set to by its flag alone."""
    count: str | int | None = None
    """`nargs`."""
    convert: Value = None
    choices: Value = None

    @property
    def flag(self) -> tuple[str, ...]:
        """What comes before its value."""
        return tuple(sorted(self.flags, key=lambda flag: not flag.startswith("--"))[:1])


class _Matcher(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Unusable(message)


def _matched(vm: Machine, options: Iterable[_Option], words: Sequence[str] | None = None) -> Mapping[str, _Given]:
    """By name, what the words give, or else the script's command line. The rest may be for another parser."""
    launch = launch_of(vm)
    words = launch.arguments if words is None else words
    if not words:
        return {}
    matcher = _Matcher(add_help=False, argument_default=argparse.SUPPRESS, conflict_handler="resolve")
    try:
        for each in options:
            if not each.flags:
                matcher.add_argument(each.name, nargs="*" if each.count not in (None, "?") else "?")
            elif each.switch is not None:
                matcher.add_argument(*each.flags, dest=each.name, action="store_const", const=each.switch)
            elif each.count in (None, "?"):
                matcher.add_argument(*each.flags, dest=each.name, nargs="?", const=True)
            else:
                matcher.add_argument(*each.flags, dest=each.name, nargs="*")
        return vars(matcher.parse_known_args(words)[0])
    except (Unusable, ValueError, argparse.ArgumentError) as error:
        launch.note(f"The script's arguments were not used: {error}.")
        return {}


def _words(vm: Machine, given: Value) -> list[str] | None:
    """The command line that a program passes to its own parser, if it is written out."""
    entries = api.exact(vm, given) if type(given) is List else None
    words = [each for each in entries or () if isinstance(each, str)]
    return words if entries and len(words) == len(entries) else None


def _converted(vm: Machine, option: _Option, given: _Given) -> Value:
    if isinstance(given, list):
        return List(vm, [_converted(vm, option, each) for each in given])
    if isinstance(given, bool) or option.convert is None:
        return given
    value = api.call(vm, option.convert, Arguments([given]))
    return (
        unseen_setting(f"`{option.name}` is converted by code that cannot be seen") if type(value) is Unknown else value
    )


def _announce(vm: Machine, option: _Option, value: Value) -> None:
    """Say how the program could be started with another value."""
    launch = launch_of(vm)
    if value is None or type(value) in (Choice, Unknown):
        launch.open_flags[option.flag] = None
    for each in vm.contents(value) if type(value) is Choice else [value]:
        if type(each) is Unknown:
            launch.open_options[each] = option.flag
        elif isinstance(each, str) and each:
            launch.text_options[option.flag] = str(each)
    for choice in vm.contents(option.choices) if type(option.choices) is List else []:
        if isinstance(choice, str) and choice != value:
            launch.offer(Alternative((*option.flag, choice), is_needed=not isinstance(value, str)))


class _Parser(Model):
    def __init__(self, vm: Machine, parents: Value) -> None:
        self._born = vm.path_condition
        self._options: list[_Option] = []
        self._defaults: dict[str, tuple[str, Content]] = {}
        """By destination: what a message calls the option, and its default."""
        self._declared: dict[str, Guard] = {}
        self._parsed: dict[str, Value] = {}
        if type(parents) is List:
            for parent in parents.entries:
                if type(parent) is _Parser:
                    self._options += parent._options
                    self._defaults.update(parent._defaults)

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
        if not isinstance(name, str):
            return
        action, kind, count = (arguments.get(None, key) for key in ("action", "type", "nargs"))
        default = arguments.get(None, "default", _FLAG_DEFAULTS.get(action))
        is_converted = kind is not None and not (type(kind) is Class and kind.name == "builtins.str")
        if arguments.get(None, "required") is True or (not flag.startswith("-") and default is None):
            default = unseen_setting(f"`{flag}` has no default")
        elif isinstance(default, str) and is_converted:
            default = api.call(vm, kind, Arguments([default])) if type(kind) is Class else unseen_setting(flag)
        # Of several options with one destination, the first on each path gives the default.
        earlier = self._declared.get(name, ALWAYS if name in self._defaults else NEVER)
        self._give_default(vm, name, f"`{flag}`", default, vm.logic.and_not(vm.path_condition, earlier))
        self._declared[name] = vm.logic.or_(earlier, vm.path_condition)
        option = _Option(
            name,
            flags=tuple(flags) if flag.startswith("-") else (),
            switch=not _FLAG_DEFAULTS[action] if action in _FLAG_DEFAULTS else None,
            count=count if isinstance(count, (str, int)) else None,
            convert=kind if is_converted else None,
            choices=arguments.get(None, "choices"),
        )
        self._options.append(option)

    def _give_default(self, vm: Machine, name: str, label: str, value: Value, where: Guard) -> None:
        if where:
            is_everywhere = name not in self._defaults or vm.logic.implies(self._born, where)
            self._defaults[name] = label, value if is_everywhere else Layered(where, value, self._defaults[name][1])

    def _set_defaults(self, vm: Machine, arguments: Arguments) -> None:
        for name, value in arguments.keywords.items():
            self._give_default(vm, name, f"`{name}`", value, vm.path_condition)
        self._parsed = {name: value for name, value in self._parsed.items() if name not in arguments.keywords}

    def _parse(self, vm: Machine, arguments: Arguments) -> Value:
        words = _words(vm, arguments.get(0, "args"))
        given = _matched(vm, self._options, words)
        options = {option.name: option for option in self._options}
        for name, (label, default) in self._defaults.items():
            if name in given:
                self._parsed[name] = _converted(vm, options[name], given[name])
            elif name not in self._parsed:
                self._parsed[name] = setting(vm, label, vm.read(default))
                if name in options:
                    _announce(vm, options[name], self._parsed[name])
        parsed = namespace(vm, self._parsed)
        # Another call may be given other words.
        self._parsed = {name: value for name, value in self._parsed.items() if name not in given}
        return parsed


def _options_for(name: str, default: Value) -> list[_Option]:
    spellings = tuple(dict.fromkeys((name, name.replace("_", "-"))))
    negated = [_Option(name, tuple(f"--no-{each}" for each in spellings), switch=False)]
    return [_Option(name, tuple(f"--{each}" for each in spellings)), *negated * (type(default) is bool)]


def _guessed(given: _Given, default: Value) -> Value:
    """These libraries convert by annotation, or as Python would read the text."""
    if isinstance(given, str) and not isinstance(default, str):
        return None if given == "None" else notation.scalar(given)
    return given if not isinstance(given, list) else ABSENT


def _from_defaults(vm: Machine, arguments: Arguments) -> Value:
    """Call a dataclass or a function as a command-line library does, with each default as a setting."""
    target = api.first(vm, arguments)
    if type(target) is Class:
        defaults = {name: field.default for name, field in dataclass_fields(target).items() if field.init}
    elif type(target) is Function:
        defaults = {each.arg: ABSENT for each in target.node.args.args} | target.defaults
    else:
        return unseen_setting("it is read from the command line")
    given = _matched(vm, (option for name, default in defaults.items() for option in _options_for(name, default)))
    keywords = {name: _guessed(each, defaults[name]) for name, each in given.items()}
    for name, default in defaults.items():
        if name not in given and default is not ABSENT:
            keywords[name] = setting(vm, f"`{name}`", default)
            _announce(vm, _options_for(name, default)[0], keywords[name])
    return api.call(vm, target, Arguments((), keywords))


api.define("argparse", "ArgumentParser", lambda vm, given: _Parser(vm, given.get(None, "parents")))
api.alias("argparse.Namespace", "types.SimpleNamespace")
api.define("tyro", "cli", _from_defaults)
api.define("fire", "Fire", _from_defaults)
api.define("typer", "run", _from_defaults)
api.define("pyrallis", "parse", _from_defaults)
api.define("draccus", "parse", _from_defaults)
