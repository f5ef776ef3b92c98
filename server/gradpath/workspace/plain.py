"""Results as JSON, and back. The reader builds only the types that its caller declares."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gradpath.workspace.disk import Content

_ATOMS = (str, int, bool, float, NoneType)
_Reader = Callable[[Any], Any]


def encode(value: Any) -> object:
    """Equal values give equal data, in any process. The content of a file gives only its digest."""
    kind: Any = type(value)
    if kind in _ATOMS:
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, (tuple, list)):
        return [encode(each) for each in value]
    if kind is Content:
        return value.digest
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (set, frozenset)):
        return sorted(map(encode, value), key=repr)
    if isinstance(value, Mapping):
        return [encode(item) for item in value.items()]
    return [encode(getattr(value, name)) for name in field_names(kind)]


@cache
def field_names(kind: Any) -> tuple[str, ...]:
    """Of a dataclass or a named tuple."""
    return tuple(kind._fields if issubclass(kind, tuple) else (each.name for each in fields(kind)))


def decode(kind: Any, data: object) -> Any:
    """Raises `TypeError` or `ValueError` if the data has another form."""
    return _reader(kind)(data)


@cache
def _reader(kind: Any) -> _Reader:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in _ATOMS:
        return lambda data: data if type(data) is kind else _refuse(kind)
    if kind is Path:
        return lru_cache(maxsize=8_192)(Path)
    if origin is UnionType:
        (only,) = set(arguments) - {NoneType}
        return lambda data: None if data is None else _reader(only)(data)
    if origin in (dict, Mapping):
        return lambda data: dict(_reader(tuple[arguments])(item) for item in data)  # type: ignore[valid-type]
    if origin is tuple and Ellipsis not in arguments:
        return _row(arguments)
    if origin is not None:
        element = _reader(arguments[0])
        return lambda data: origin(map(element, data))
    if issubclass(kind, Enum):
        return kind  # type: ignore[no-any-return]
    hints = get_type_hints(kind)
    row = _row(tuple(hints[name] for name in field_names(kind)))
    return lambda data: kind(*row(data))


def _row(kinds: tuple[Any, ...]) -> _Reader:
    readers = [_reader(each) for each in kinds]
    return lambda data: tuple([read(each) for read, each in zip(readers, data, strict=True)])


def _refuse(kind: type) -> None:
    raise TypeError(f"expected {kind.__name__}")
