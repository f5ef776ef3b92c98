"""`os`, `pathlib`, `importlib` and `sys`, as far as they decide which code runs."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gradpath.domain.guards import Basis
from gradpath.domain.values import ABSENT, Arguments, List, Unknown, Value, datum
from gradpath.interpreter.evaluation import builtins, imports
from gradpath.models import api
from gradpath.models.api import Machine, Model, Native

_MAX_SEARCH_PATH = 32


class _PathValue(Model):
    """A `pathlib.Path`, followed far enough to understand edits of `sys.path`."""

    def __init__(self, text: str) -> None:
        self.text = text

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "parent":
            return _PathValue(os.path.dirname(self.text))
        if name == "parents":
            return List(vm, [_PathValue(str(parent)) for parent in Path(self.text).parents])
        if name in ("resolve", "absolute", "as_posix"):
            return Native(lambda vm, _: self.text if name == "as_posix" else self)
        return datum()

    def operate(self, vm: Machine, name: str, other: Value, reflected: bool = False, inplace: bool = False) -> Value:
        return _PathValue(os.path.join(self.text, other)) if name == "truediv" and isinstance(other, str) else datum()

    def scalar(self, vm: Machine) -> Value:
        return self.text


def _path_text(value: Value) -> str | None:
    return value.text if type(value) is _PathValue else value if isinstance(value, str) else None


def _of_one_path(compute: Callable[[str], str | tuple[str, str]], vm: Machine, arguments: Arguments) -> Value:
    text = _path_text(arguments.get(0))
    if text is None or len(arguments.positional) > 1:
        return datum()
    result = compute(text)
    return result if isinstance(result, str) else api.make_tuple(vm, result)


@api.function("os.path", "join")
def _join(vm: Machine, arguments: Arguments) -> Value:
    texts = [text for value in arguments.positional if (text := _path_text(value)) is not None]
    return os.path.join(*texts) if texts and len(texts) == len(arguments.positional) else datum()


@api.function("pathlib", "Path")
def _path(vm: Machine, arguments: Arguments) -> Value:
    text = _path_text(arguments.get(0))
    return _PathValue(text) if text and len(arguments.positional) == 1 else datum()


def _script_folder(vm: Machine, arguments: Arguments | None = None) -> str:
    """The working directory is not known. The script's own folder is the likeliest."""
    return str(vm.imports.search[0]) if vm.imports.search else "."


class _SearchPath(Model):
    def attribute(self, vm: Machine, name: str) -> Value:
        def add(vm: Machine, arguments: Arguments) -> None:
            given = arguments.positional[-1] if arguments.positional else None
            for text in map(_path_text, vm.contents(given) if type(given) is List else [given]):
                if text is not None and "\0" not in text and len(vm.imports.search) < _MAX_SEARCH_PATH:
                    folder = Path(os.path.normpath(os.path.join(_script_folder(vm), text)))
                    if folder not in vm.imports.search:
                        vm.imports.search.append(folder)

        return Native(add) if name in ("append", "insert", "extend") else ABSENT

    def item(self, vm: Machine, key: Value) -> Value:
        return _script_folder(vm)


@api.function("importlib", "import_module")
def _import_module(vm: Machine, arguments: Arguments) -> Value:
    name = arguments.get(0, "name")
    if not isinstance(name, str) or not all(part.isidentifier() for part in name.split(".")):
        return Unknown("it is imported by a name that cannot be seen", Basis.UNSEEN)
    return imports.find(vm, name, vm.frame.source.path)


api.define("os.path", "dirname", partial(_of_one_path, os.path.dirname))
api.define("os.path", "basename", partial(_of_one_path, os.path.basename))
api.define("os.path", "normpath", partial(_of_one_path, os.path.normpath))
api.define("os.path", "split", partial(_of_one_path, os.path.split))
api.define("os.path", "abspath realpath expanduser", api.first)
api.define("os", "getcwd", _script_folder)
api.constant("os.pardir", "..")
api.constant("sys.path", _SearchPath())
api.define("sys", "exit", builtins.leave)
