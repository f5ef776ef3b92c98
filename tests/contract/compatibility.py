"""Descriptions of JSON and of Python objects, and what makes a later one break a user of an earlier one."""

import dataclasses
import inspect
from enum import Enum

_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def json_types(values, path="$"):
    """The types found at each path into some JSON values. A key that only some objects have is also `absent`."""
    found = {path: sorted({type(value).__name__ for value in values})}
    objects = [value for value in values if isinstance(value, dict)]
    for key in sorted({key for value in objects for key in value}):
        found |= json_types([value[key] for value in objects if key in value], f"{path}.{key}")
        if any(key not in value for value in objects):
            found[f"{path}.{key}"].append("absent")
    if items := [item for value in values if isinstance(value, list) for item in value]:
        found |= json_types(items, f"{path}[]")
    return found


def json_breaks(old, new):
    """A new key is harmless. A lost key is not, and nor is a type that a reader has never seen."""
    return [
        f"{path} was {types}, and is {new.get(path, 'gone')}"
        for path, types in old.items()
        if path not in new or not set(new[path]) <= set(types)
    ]


def python_names(name, value):
    """A description of an object and of each public member, by dotted name."""
    if inspect.isfunction(value) or inspect.ismethod(value):
        signature = inspect.signature(value)
        parameters = [_parameter(parameter) for parameter in signature.parameters.values()]
        return {name: {"parameters": parameters, "returns": str(signature.return_annotation)}}
    if isinstance(value, property):
        return {name: {"type": str(inspect.signature(value.fget).return_annotation)}}
    if not inspect.isclass(value):
        return {name: {"value": repr(value.value if isinstance(value, Enum) else value)}}

    traits = [base.__name__ for base in value.__mro__[1:-1]]
    found, members = {}, {member for member in dir(value) if not member.startswith("_")}
    if issubclass(value, Enum):
        members = set(value.__members__)
    elif issubclass(value, Exception):
        members -= set(dir(Exception))
    else:
        members.add("__init__")
    if dataclasses.is_dataclass(value):
        traits += [option for option in ("eq", "order", "frozen") if getattr(value.__dataclass_params__, option)]
        found = {f"{name}.{field.name}": {"type": str(field.type)} for field in dataclasses.fields(value)}
        members -= {field.name for field in dataclasses.fields(value)}
    for member in sorted(members):
        found |= python_names(f"{name}.{member}", getattr(value, member))
    return {name: {"traits": traits}, **found}


def _parameter(parameter):
    # Its annotation is left out, since a wider one breaks nobody.
    default = [] if parameter.default is parameter.empty else [repr(parameter.default)]
    return [parameter.name, parameter.kind.name, *default]


def python_breaks(old, new):
    return [
        f"{name} was {before}, and is {new.get(name, 'gone')}"
        for name, before in old.items()
        if before.keys() != new.get(name, {}).keys() or not all(_keeps(k, before[k], new[name][k]) for k in before)
    ]


def _keeps(aspect, old, new):
    if aspect == "traits":
        return set(old) <= set(new)
    return _takes_the_same_calls(old, new) if aspect == "parameters" else old == new


def _takes_the_same_calls(old, new):
    by_name = {name: (place, kind, default) for place, (name, kind, *default) in enumerate(new)}
    for place, (name, kind, *default) in enumerate(old):
        if name not in by_name:
            return False
        new_place, new_kind, new_default = by_name.pop(name)
        moved = kind in _POSITIONAL and new_place != place
        if moved or new_kind not in (kind, "POSITIONAL_OR_KEYWORD") or (default and default != new_default):
            return False
    return all(default or kind.startswith("VAR_") for _, kind, default in by_name.values())
