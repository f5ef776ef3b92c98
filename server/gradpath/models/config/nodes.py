"""OmegaConf's `DictConfig`: a dictionary whose entries are also its attributes. Its lists are plain lists.

An entry always holds its resolved value, so that all that a program does to a dictionary works. A write resolves again
the interpolations that read the entry.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from gradpath.domain.values import ABSENT, Arguments, Class, Dict, Instance, List, Unknown, Value
from gradpath.interpreter.evaluation.classes import dataclass_fields
from gradpath.interpreter.evaluation.operators import MAX_TEXT
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.config import notation, trees
from gradpath.models.config.notation import Reference, Resolution
from gradpath.models.config.settings import unseen_setting
from gradpath.models.config.trees import MISSING, Structured, Table, Tree, Unusable
from gradpath.models.launch import launch_of

DICT_CONFIG = "omegaconf.DictConfig"
Scope: TypeAlias = tuple[Instance | List, ...]
"""The containers around a value, outermost first."""
Place: TypeAlias = tuple[Instance, Hashable]
_GIVE_DATA = frozenset({"now", "hydra", "env", "oc.env", "oc.decode", "python_version"})
_MAX_CHAIN = 64


@dataclass(eq=False)
class Node(api.State):
    name: str
    """Its path from the top, with a final dot."""
    outer: Scope
    entries: Dict
    schema: Class | None = None
    sources: Table = field(default_factory=dict)
    """As written, the entries that are `???` or hold interpolations."""
    readers: defaultdict[Hashable, dict[Place, None]] = field(default_factory=lambda: defaultdict(dict))


@api.per_run
def resolvers(vm: Machine) -> dict[str, Value]:
    return {}


def _is_interpolated(tree: Tree) -> bool:
    if isinstance(tree, (dict, list)):
        return any(map(_is_interpolated, tree.values() if isinstance(tree, dict) else tree))
    return isinstance(tree, str) and "${" in tree


def empty(vm: Machine, name: str = "", outer: Scope = ()) -> tuple[Instance, Node]:
    instance = api.instantiate(vm, DICT_CONFIG)
    entries = instance.payload = api.attribute_dict(vm, instance)
    node = instance.state = Node(name, outer, entries)
    return instance, node


class _Builder:
    """Makes values of trees. Tables come first, so that an interpolation can refer to what follows it."""

    def __init__(self, vm: Machine) -> None:
        self._vm, self._walk = vm, Walk()
        self._waiting: dict[Place, None] = {}
        self._resolving: list[Place] = []

    def finished(self, value: Value) -> Value:
        while self._waiting:
            self._settle(next(iter(self._waiting)))
        return value

    def value(self, tree: Tree, name: str, scope: Scope) -> Value:
        self._walk.visit(len(scope))
        if isinstance(tree, dict):
            return self._table(tree, name, scope)
        if isinstance(tree, list):
            items = List(self._vm, [])
            for each in tree:
                items.entries.append(self.value(each, "", (*scope, items)))
            return items
        if trees.is_missing(tree):
            return unseen_setting(f"the configuration leaves `{name}` to be given")
        if isinstance(tree, str) and "${" in tree:
            return self._interpolated(tree, scope)
        return trees.leaf_value(tree)

    def _table(self, table: Table, name: str, scope: Scope) -> Instance:
        instance, node = empty(self._vm, name and f"{name}.", scope)
        node.schema = table.schema if isinstance(table, Structured) else None
        for key, tree in table.items():
            waits = not isinstance(tree, dict) and _is_interpolated(tree)
            if waits or trees.is_missing(tree):
                node.sources[key] = tree
            if waits:
                self._waiting[instance, key] = None
            node.entries.slots[key] = None if waits else self.value(tree, f"{node.name}{key}", (*scope, instance))
        return instance

    def resolved(self, place: Place) -> Value:
        instance, key = place
        node = _node(instance)
        self._resolving.append(place)
        try:
            if len(self._resolving) > _MAX_CHAIN:
                raise Unusable(f"it ends a chain of more than {_MAX_CHAIN} interpolations")
            return self.value(node.sources[key], f"{node.name}{key}", (*node.outer, instance))
        except Unusable as error:
            launch_of(self._vm).note(f"The configuration's `{node.name}{key}` was not resolved: {error}.")
            return Unknown(f"the configuration's `{node.name}{key}` cannot be resolved")
        finally:
            self._resolving.pop()

    def _settle(self, place: Place) -> None:
        del self._waiting[place]
        _node(place[0]).entries.slots[place[1]] = self.resolved(place)

    def _interpolated(self, text: str, scope: Scope) -> Value:
        values = [self._piece(piece, scope) for piece in notation.pieces(text)]
        if len(values) == 1:
            return values[0]
        if not all(value is None or isinstance(value, (str, int, float)) for value in values):
            return unseen_setting("it is interpolated from a value that cannot be seen")
        if sum(len(str(value)) for value in values) > MAX_TEXT:
            raise Unusable(f"it expands to more than {MAX_TEXT:,} characters")
        return "".join(map(str, values))

    def _piece(self, piece: str | Reference | Resolution, scope: Scope) -> Value:
        if isinstance(piece, str):
            return piece
        if isinstance(piece, Resolution):
            return self._resolution(piece.resolver, [self.value(each, "", scope) for each in piece.arguments], scope)
        found = self._selected(self.value(piece.path, "", scope), scope)
        # It may be set later, or be meant for a larger configuration that this one is merged into.
        return unseen_setting(f"the configuration has no `{piece.path}`") if found is ABSENT else found

    def _selected(self, path: Value, scope: Scope) -> Value:
        if not isinstance(path, str):
            return unseen_setting("it is interpolated from a value that cannot be seen")
        levels = len(path) - len(path.lstrip("."))
        value: Value = scope[-levels] if scope and levels <= len(scope) else None
        for key in notation.keys_of(path):
            value = self._entry(value, key)
        return value

    def _entry(self, container: Value, key: str) -> Value:
        if type(container) is List and container.is_exact and key.isdecimal() and int(key) < len(container.entries):
            return container.elements[int(key)]
        if type(container) is not Instance or (node := container.state_as(Node)) is None:
            return api.unknown_attribute(container, key) if type(container) is Unknown else ABSENT
        if (container, key) in self._resolving:
            raise Unusable("its interpolations form a cycle")
        if self._resolving:
            node.readers[key][self._resolving[-1]] = None
        if (container, key) in self._waiting:
            self._settle((container, key))
        return self._vm.read(node.entries.slots.get(key, ABSENT))

    def _resolution(self, name: str, arguments: list[Value], scope: Scope) -> Value:
        """A resolver of the program's is followed as any other call of its is: nothing runs."""
        if name == "oc.select" and arguments:
            found = self._selected(arguments[0], scope)
            return Arguments(arguments).get(1) if found is ABSENT else found
        resolver = resolvers(self._vm).get(name)
        why = f"it comes from the resolver `{name}`"
        if resolver is not None and type(resolver) is not Unknown:
            return api.call(self._vm, resolver, Arguments(arguments))
        # Given only numbers and arithmetic, as `eval` usually is, a resolver has nothing to build an object from.
        is_arithmetic = resolver is not None and all(map(_names_nothing, arguments))
        return unseen_setting(why) if name in _GIVE_DATA or is_arithmetic else Unknown(why)


def _names_nothing(value: Value) -> bool:
    if isinstance(value, str):
        return not any(map(str.isalpha, value))
    return isinstance(value, (int, float)) or (type(value) is Unknown and value.is_plain)


def _node(instance: Instance) -> Node:
    node = instance.state_as(Node)
    assert node is not None
    return node


def from_tree(vm: Machine, tree: Tree, name: str = "", scope: Scope = ()) -> Value:
    builder = _Builder(vm)
    return builder.finished(builder.value(tree, name, scope))


class Walk:
    """Bounds a walk over a configuration, which interpolations can make cyclic or exponentially large."""

    def __init__(self) -> None:
        self._visited = 0

    def visit(self, depth: int) -> None:
        self._visited += 1
        if depth > trees.MAX_DEPTH or self._visited > trees.MAX_VALUES:
            raise Unusable(trees.TOO_DEEP if depth > trees.MAX_DEPTH else trees.TOO_MANY)


def bounded(vm: Machine, action: Callable[[], Value]) -> Value:
    try:
        return action()
    except Unusable as error:
        launch_of(vm).note(f"This configuration was not followed: {error}.")
        return Unknown("its configuration could not be followed")


def to_tree(vm: Machine, given: Value, resolve: bool = False) -> Tree:
    """The tree of a node, a dictionary, a list or a dataclass. Raises `Unusable`."""
    walk = Walk()

    def tree(value: Value, depth: int) -> Tree:
        walk.visit(depth)
        if type(value) is List and (elements := api.exact(vm, value)) is not None:
            return [tree(vm.read(each), depth + 1) for each in elements]
        node = api.state(value, Node)
        entries = node.entries if node else value
        if type(entries) is Dict and not entries.open:
            sources = node.sources if node and not resolve else {}
            table: Table = {
                key: sources[key] if key in sources else tree(each, depth + 1)
                for _, key, each in api.dict_items(vm, entries)
            }
            return Structured(table, node.schema) if node and node.schema else table
        cls = value.cls if type(value) is Instance else value
        if type(cls) is Class and cls.is_dataclass and (cls is not value or not depth):
            return Structured({name: tree(each, depth + 1) for name, each in _fields(vm, cls, value).items()}, cls)
        return value

    return tree(given, 0)


def _fields(vm: Machine, cls: Class, value: Value) -> dict[str, Value]:
    fields = dataclass_fields(cls)
    if type(value) is Instance:
        return {name: api.get_attribute(vm, value, name) for name in fields}
    made = {
        name: api.call(vm, each.factory, Arguments()) for name, each in fields.items() if each.factory is not ABSENT
    }
    return {name: made.get(name, MISSING if each.default is ABSENT else each.default) for name, each in fields.items()}


def assign(vm: Machine, instance: Instance, key: Value, value: Value) -> None:
    """As in OmegaConf, a container is copied in."""
    node = _node(instance)

    def write() -> None:
        tree = to_tree(vm, value)
        node.sources.pop(key, None)
        if not isinstance(tree, dict) and (_is_interpolated(tree) or trees.is_missing(tree)):
            node.sources[key] = tree
            builder = _Builder(vm)
            new = builder.finished(builder.resolved((instance, key)))
        elif isinstance(tree, (dict, list)):
            new = from_tree(vm, tree, f"{node.name}{key!s}", (*node.outer, instance))
        else:
            new = value
        api.dict_put(vm, node.entries, key, new)
        _refresh(vm, (instance, key), set())

    bounded(vm, write)


def _refresh(vm: Machine, changed: Place, done: set[Place]) -> None:
    for place in list(_node(changed[0]).readers[changed[1]]):
        instance, key = place
        node = _node(instance)
        if place not in done and key in node.sources:
            builder = _Builder(vm)
            vm.write(node.entries.slots, key, builder.finished(builder.resolved(place)), instance.born)
            done.add(place)
            _refresh(vm, place, done)


def _set(vm: Machine, this: Instance, arguments: Arguments) -> None:
    if this.state_as(Node) is None:
        api.set_own_attribute(vm, this, str(arguments.get(0)), arguments.get(1))
    else:
        vm.each(arguments.get(0), lambda key: assign(vm, this, key, arguments.get(1)))


def _copy(vm: Machine, this: Instance, arguments: Arguments) -> Value:
    node = this.state_as(Node)
    if node is None:
        return Unknown("it is a copy of a configuration")
    return bounded(vm, lambda: from_tree(vm, to_tree(vm, this), node.name.rstrip("."), node.outer))


def _class(find: api.Find) -> Class:
    cls = api.make_class(DICT_CONFIG, {"__setattr__ __setitem__": _set, "copy __copy__ __deepcopy__": _copy})
    cls.make = api.Constructor(lambda vm, _, given: api.call(vm, find("omegaconf.OmegaConf.create"), given))
    return cls


api.provide(DICT_CONFIG, _class)
api.alias("omegaconf.dictconfig", "omegaconf")
api.alias("omegaconf.listconfig", "omegaconf")
api.alias("omegaconf.omegaconf", "omegaconf")
api.alias("omegaconf.ListConfig", "builtins.list")
api.constant("omegaconf.MISSING", MISSING)
