"""The YAML, JSON and TOML files that a program loads, and the dictionaries that it keeps them in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gradpath.domain.values import Arguments, Dict, Instance, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.config import parsing
from gradpath.models.config.parsing import Format
from gradpath.models.config.settings import unseen_setting
from gradpath.models.config.trees import Tree, Unusable, leaf_value
from gradpath.models.launch import Alternative, launch_of
from gradpath.models.python import paths
from gradpath.models.python.dataclasses import namespace
from gradpath.workspace import Workspace, reads

_NAMES_CONFIGURATION = re.compile("conf|cfg|ya?ml|json|toml|param|setting")
_MAX_LISTED = 64
"""A longer list is data, and no setting."""


def read(vm: Machine, given: Value, kind: Format) -> Tree:
    """The tree in an open file, in the text read from one, or at a path. Failing that, an unknown that says why."""
    launch = launch_of(vm)
    path = paths.path_behind(vm, given)
    text = paths.path_text(path)
    if text is None:
        _offer_any_file(vm, path, kind)
        return unseen_setting("it is read from a configuration file whose name cannot be seen")
    file = None if text in paths.written(vm) else launch.find(text, reads.is_file)
    _offer_files_like(vm, text, kind)
    if file is None:
        return unseen_setting(f"it is read from `{Path(text).name}`, which is not in the project")
    try:
        content = text_of(vm, file)
        if kind == "json" and len(content) > parsing.MAX_CHARACTERS:
            return unseen_setting(f"it is data from `{file.name}`")
        return parsing.parse(content, kind)
    except Unusable as error:
        launch.note(f"The configuration `{launch.shown(file)}` was not read: {error}.")
        return unseen_setting(f"`{file.name}` could not be read")


def text_of(vm: Machine, file: Path) -> str:
    """Raises `Unusable`."""
    launch = launch_of(vm)
    if cause := launch.ask(Workspace.why_unreadable, file):
        raise Unusable(cause)
    return launch.text(file)


def _candidates(vm: Machine, kind: Format) -> Iterator[Path]:
    launch = launch_of(vm)
    found = launch.ask(reads.configurations_under, launch.project)
    return (file for file in found if file.suffix in parsing.SUFFIXES[kind])


def _offer_any_file(vm: Machine, path: Value, kind: Format) -> None:
    """The path may be an option that has no default. If we have lost track of which, the flag's name is a clue."""
    launch = launch_of(vm)
    while type(path) is Unknown and path not in launch.open_options:
        path = path.parent
    likely = (flag for flag in launch.open_flags if _NAMES_CONFIGURATION.search("".join(flag)))
    flag = launch.open_options[path] if type(path) is Unknown else next(likely, None)
    if flag is not None:
        for file in _candidates(vm, kind):
            launch.offer(Alternative((*flag, launch.shown(file)), file, is_needed=True))


def _offer_files_like(vm: Machine, path: str, kind: Format) -> None:
    """The path has an option's default in it. Other values of that option name other files."""
    launch = launch_of(vm)
    for flag, default in launch.text_options.items():
        around = re.fullmatch(rf"(.*[\W_]|){re.escape(default)}(|[\W_].*)", path)
        if around is None:
            continue
        before, after = around.groups()
        for file in _candidates(vm, kind):
            shown = launch.shown(file)
            for spelling in (shown, str(file), launch.shown(file, launch.script.parent)):
                start = before.removeprefix("./")
                value = spelling.removeprefix(start).removesuffix(after)
                if start + value + after == spelling and value != default:
                    launch.offer(Alternative((*flag, value), file))
                    break


def _value(vm: Machine, tree: Tree) -> Value:
    if isinstance(tree, dict):
        return Dict(vm, {key: _value(vm, each) for key, each in tree.items()})
    if not isinstance(tree, list):
        return leaf_value(tree)
    if len(tree) > _MAX_LISTED:
        return unseen_setting("it is data from a file")
    return List(vm, [_value(vm, each) for each in tree])


def _load(kind: Format, takes_path: bool, vm: Machine, arguments: Arguments) -> Value:
    given = api.first(vm, arguments)
    if "object_hook" in arguments.keywords or "cls" in arguments.keywords:
        return unseen_setting("it is built by a decoder of the program's")
    if takes_path or not isinstance(given, str):
        return _value(vm, read(vm, given, kind))
    try:
        return _value(vm, parsing.parse(given, kind))
    except Unusable:
        return unseen_setting("it is parsed from a text that is not valid")


@api.function("easydict", "EasyDict")
@api.function("ml_collections", "ConfigDict FrozenConfigDict")
@api.function("addict", "Dict")
@api.function("attrdict", "AttrDict")
@api.function("box", "Box")
@api.function("dotmap", "DotMap")
@api.function("munch", "munchify Munch")
def _attribute_dict(vm: Machine, arguments: Arguments) -> Value:
    """A dictionary whose entries are also its attributes, as are those of the dictionaries in it."""
    given = arguments.get(0)
    if given is not None and type(given) is not Dict:
        return given
    return _with_attributes(vm, api.make_dict(vm, arguments), depth=8)


def _with_attributes(vm: Machine, table: Dict, depth: int) -> Instance:
    instance = namespace(vm, {})
    mapping = instance.payload = api.attribute_dict(vm, instance)
    for _, key, value in api.dict_items(vm, table):
        mapping.slots[key] = _with_attributes(vm, value, depth - 1) if type(value) is Dict and depth else value
    return instance


api.define("yaml", "load safe_load full_load unsafe_load", partial(_load, "yaml", False))
api.define("json", "load loads", partial(_load, "json", False))
api.define("tomllib", "load loads", partial(_load, "toml", False))
api.define("toml", "load", partial(_load, "toml", True))
api.define("toml", "loads", partial(_load, "toml", False))
api.define("yaml", "dump safe_dump", api.reads, whole=True)
api.constant("attridict", api.Native(_attribute_dict))  # The module is the class.
api.alias("tomli", "tomllib")
api.alias("oyaml", "yaml")
api.alias("ml_collections.config_dict", "ml_collections")
