"""A configuration as nested dictionaries and lists, before a run makes values of it. A tree is never changed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, Union

from gradpath.domain.values import Class, Unknown, Value

Tree: TypeAlias = Union["Table", list["Tree"], "Opaque", Value]
Table: TypeAlias = dict[Hashable, Tree]
MISSING = "???"
"""OmegaConf's mark for a value that has to be given."""
MAX_VALUES = 20_000
MAX_DEPTH = 48
TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
TOO_MANY = f"it expands to more than {MAX_VALUES:,} values"


class Unusable(Exception):
    """A configuration is broken or explosive. The message is a clause that says why."""


@dataclass(frozen=True)
class Opaque:
    """A value that only the program's own loader could build."""

    why: str


class Structured(dict[Hashable, Tree]):
    """A table that a dataclass describes."""

    def __init__(self, table: Table, schema: Class) -> None:
        super().__init__(table)
        self.schema = schema


def leaf_value(leaf: Value | Opaque) -> Value:
    """What a file says is a fact of the run. Another value is another configuration, which gets a run of its own."""
    return Unknown(leaf.why) if isinstance(leaf, Opaque) else leaf


def is_missing(tree: Tree) -> bool:
    return isinstance(tree, str) and tree == MISSING


def merged(below: Tree, above: Tree) -> Tree:
    """As OmegaConf merges: tables key by key, and anything else by replacing it."""
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return below if is_missing(above) else above
    table = {**below, **{key: merged(below[key], tree) if key in below else tree for key, tree in above.items()}}
    schemas = [each.schema for each in (above, below) if isinstance(each, Structured)]
    return Structured(table, schemas[0]) if schemas else table


def nested(keys: Sequence[str], tree: Tree) -> Tree:
    for key in reversed(keys):
        tree = {key: tree}
    return tree


def updated(tree: Tree, keys: Sequence[str], value: Tree) -> Tree:
    """`value` merged in at a path, which may lead through lists."""
    if not keys:
        return merged(tree, value)
    key, rest = keys[0], keys[1:]
    if isinstance(tree, list) and key.isdecimal() and int(key) < len(tree):
        return [updated(each, rest, value) if index == int(key) else each for index, each in enumerate(tree)]
    table = tree if isinstance(tree, dict) else {}
    return merged(table, {key: updated(table.get(key, MISSING), rest, value)})


def without(tree: Tree, keys: Sequence[str]) -> Tree:
    if not isinstance(tree, dict) or keys[0] not in tree:
        return tree
    if len(keys) > 1:
        return {**tree, keys[0]: without(tree[keys[0]], keys[1:])}
    return {key: each for key, each in tree.items() if key != keys[0]}
