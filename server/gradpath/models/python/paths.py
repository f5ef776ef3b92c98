"""Paths and files, as far as they decide which code runs and which configuration it reads."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gradpath.domain.guards import ALWAYS
from gradpath.domain.values import Arguments, List, Part, Unknown, Value, datum
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native
from gradpath.models.launch import launch_of
from gradpath.workspace import reads

_PARTS: dict[str, Callable[[Path], str]] = {
    "name": lambda path: path.name,
    "stem": lambda path: path.stem,
    "suffix": lambda path: path.suffix,
}


class _PathValue(Model):
    type_names = ("pathlib.Path", "os.PathLike")

    def __init__(self, text: str) -> None:
        self.text = text

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "parent":
            return _PathValue(os.path.dirname(self.text))
        if name == "parents":
            return List(vm, [_PathValue(str(parent)) for parent in Path(self.text).parents])
        if name in _PARTS:
            return _PARTS[name](Path(self.text))
        methods: dict[str, api.Run] = {
            **dict.fromkeys(("resolve", "absolute", "expanduser"), lambda vm, _: self),
            "as_posix": lambda vm, _: self.text,
            "joinpath": lambda vm, given: _path(vm, given.after(self)),
            "with_name": lambda vm, given: _path(vm, given.after(os.path.dirname(self.text))),
            "open": lambda vm, given: _open(vm, given.after(self)),
            "read_text": lambda vm, _: _content(vm, self),
            **dict.fromkeys(("exists", "is_file"), lambda vm, _: _if_configuration(True, vm, Arguments([self]))),
            "is_dir": lambda vm, _: _if_configuration(False, vm, Arguments([self])),
        }
        return Native(methods[name]) if name in methods else datum()

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        return _path(vm, Arguments([other, self] if reflected else [self, other])) if name == "truediv" else datum()

    def scalar(self, vm: Machine) -> Value:
        return self.text


class _File(Model):
    """What it holds is data. Only a loader of configuration asks which file it is."""

    def __init__(self, path: Value) -> None:
        self.path = path

    @property
    def is_data(self) -> bool:
        return True

    def attribute(self, vm: Machine, name: str) -> Value:
        return Native(lambda vm, _: _content(vm, self.path)) if name == "read" else datum()

    def parts(self, vm: Machine) -> list[Part]:
        return [Part(ALWAYS, vm.numbers.symbol(0), lambda _: datum())]


@api.per_run
def _contents(vm: Machine) -> dict[Unknown, Value]:
    """The path that each text was read from."""
    return {}


@api.per_run
def written(vm: Machine) -> set[str]:
    """The paths that the program writes. What the disk holds there now is not what the program will read."""
    return set()


def _content(vm: Machine, path: Value) -> Unknown:
    text = datum()
    _contents(vm)[text] = path
    return text


def path_behind(vm: Machine, value: Value) -> Value:
    """The path of an open file, or of a text that was read from one. Anything else is taken for a path itself."""
    if type(value) is _File:
        return value.path
    return _contents(vm).get(value, value) if type(value) is Unknown else value


def path_text(value: Value) -> str | None:
    return value.text if type(value) is _PathValue else str(value) if isinstance(value, str) else None


@api.function("builtins", "open")
@api.function("io", "open")
@api.function("codecs", "open")
def _open(vm: Machine, arguments: Arguments) -> Value:
    path, mode = arguments.get(0, "file"), arguments.get(1, "mode", "r")
    if isinstance(mode, str) and "r" not in mode and (text := path_text(path)) is not None:
        written(vm).add(text)
    return _File(path)


def _if_configuration(answer: bool, vm: Machine, arguments: Arguments) -> Value:
    """A test of a path. Of all files, only the project's configuration is taken to stay where it is."""
    text = path_text(arguments.get(0))
    is_there = text and text.endswith(reads.CONFIGURATION_SUFFIXES) and launch_of(vm).find(text, reads.is_file)
    return answer if is_there else datum()


def _of_one_path(compute: Callable[[str], str | tuple[str, str]], vm: Machine, arguments: Arguments) -> Value:
    text = path_text(arguments.get(0))
    if text is None or len(arguments.positional) > 1:
        return datum()
    result = compute(text)
    return result if isinstance(result, str) else api.make_tuple(vm, result)


@api.function("os.path", "join")
def _join(vm: Machine, arguments: Arguments) -> Value:
    texts = [text for value in arguments.positional if (text := path_text(value)) is not None]
    return os.path.join(*texts) if texts and len(texts) == len(arguments.positional) else datum()


def _path(vm: Machine, arguments: Arguments) -> Value:
    if isinstance(text := _join(vm, arguments), str):
        return _PathValue(text)
    path = datum()
    path.parent = arguments.get(0) if len(arguments.positional) == 1 and type(arguments.get(0)) is Unknown else None
    return path


def working_folder(vm: Machine, arguments: Arguments | None = None) -> str:
    """The working directory is not known. The script's own folder is the likeliest."""
    return str(launch_of(vm).script.parent)


api.define_type("pathlib.Path", _path, cwd=Native(lambda vm, _: _PathValue(working_folder(vm))))
api.define("os.path", "dirname", partial(_of_one_path, os.path.dirname))
api.define("os.path", "basename", partial(_of_one_path, os.path.basename))
api.define("os.path", "normpath", partial(_of_one_path, os.path.normpath))
api.define("os.path", "split", partial(_of_one_path, os.path.split))
api.define("os.path", "splitext", partial(_of_one_path, os.path.splitext))
api.define("os.path", "exists isfile", partial(_if_configuration, True))
api.define("os.path", "isdir", partial(_if_configuration, False))
api.define("os.path", "abspath realpath expanduser", api.first)
api.define("os", "getcwd", working_folder)
api.constant("os.pardir", "..")
