"""`hydra.utils.instantiate`, and the other ways from a dotted name to an object."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from gradpath.domain.values import ABSENT, Arguments, Dict, Instance, List, Unknown, Value
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.config import nodes
from gradpath.models.config.nodes import Node
from gradpath.models.python.modules import locate

_TARGET = "_target_"
_OLD_TARGETS = ("class", "cls", "target")
"""Before Hydra 1.0, one of these named the class, and `params` held its arguments."""
_SPECIAL = frozenset({_TARGET, "_recursive_", "_partial_", "_convert_", "_args_"})
_Entries = dict[Hashable, Value]


class _Instantiation:
    """Every node is copied, as a target may change what it is given."""

    def __init__(self, vm: Machine) -> None:
        self._vm, self._walk, self._call = vm, nodes.Walk(), vm.node

    def entries(self, value: Value) -> _Entries | None:
        node = api.state(value, Node)
        table = node.entries if node else value
        return {key: each for _, key, each in api.dict_items(self._vm, table)} if type(table) is Dict else None

    def value(self, config: Value, builds: bool, depth: int) -> Value:
        vm = self._vm
        self._walk.visit(depth)
        if type(config) is List and (elements := api.exact(vm, config)) is not None:
            return api.list_like(vm, config, [self.value(vm.read(each), builds, depth + 1) for each in elements])
        entries = self.entries(config)
        if entries is None:
            return config
        if builds and _TARGET in entries:
            return self.target(entries, Arguments(), depth)
        copy, node = nodes.empty(vm)
        node.entries.slots.update((key, self.value(each, builds, depth + 1)) for key, each in entries.items())
        node.schema = original.schema if (original := api.state(config, Node)) else None
        return copy

    def target(self, entries: _Entries, given: Arguments, depth: int) -> Value:
        vm = self._vm
        options = entries | given.keywords
        builds = _is_set(vm, options.get("_recursive_", True))
        keywords: dict[str, Value] = {}
        for key, value in options.items():
            if isinstance(key, str) and key not in _SPECIAL:
                if key in given.keywords:
                    value = self._overlaid(entries.get(key), value)
                # What the caller passes is left as it is, unless it is configuration too.
                is_config = (
                    key not in given.keywords or api.state(value, Node) or _TARGET in (self.entries(value) or ())
                )
                keywords[key] = self.value(value, builds, depth + 1) if is_config else value
        listed = self.value(options.get("_args_"), builds, depth + 1)
        arguments = Arguments(given.positional or (listed.elements if type(listed) is List else ()), keywords)
        arguments.open = given.open
        target = vm.each(options[_TARGET], lambda name: locate(vm, name) if isinstance(name, str) else name)
        vm.node = self._call
        if type(target) is Unknown and target.is_plain:
            target = Unknown(target.label)
        if _is_set(vm, options.get("_partial_", False)):
            return api.call(vm, vm.host.library("functools.partial"), arguments.after(target))
        return api.call(vm, target, arguments)

    def _overlaid(self, below: Value, above: Value) -> Value:
        old, new = self.entries(below), self.entries(above)
        if old is None or new is None:
            return above
        both, node = nodes.empty(self._vm)
        node.entries.slots.update({**old, **{key: self._overlaid(old.get(key), each) for key, each in new.items()}})
        return both


def _is_set(vm: Machine, flag: Value) -> bool:
    return bool(api.truth(vm, flag))


def _instantiated(vm: Machine, config: Value, given: Arguments) -> Value:
    work = _Instantiation(vm)
    if type(config) is Instance and config.state_as(Node) is None:
        is_mapping = type(config.payload) is Dict
        config = config.payload if is_mapping else nodes.from_tree(vm, nodes.to_tree(vm, config))
    entries = work.entries(config)
    if entries is None:
        if config is None or type(config) is List:
            return work.value(config, True, 0)
        return api.call(vm, Unknown(config.label if type(config) is Unknown else ""), given)
    old = next((entries[key] for key in _OLD_TARGETS if key in entries), ABSENT)
    if _TARGET not in entries and old is not ABSENT:
        entries = {**(work.entries(entries.get("params")) or {}), _TARGET: old, "_recursive_": False}
    if _TARGET in entries or _TARGET in given.keywords:
        return work.target(entries, given, 0)
    extra = {key: each for key, each in given.keywords.items() if key not in _SPECIAL}
    return work.value(Dict(vm, {**entries, **extra}), _is_set(vm, given.get(None, "_recursive_", True)), 0)


@api.function("hydra.utils", "instantiate call", whole=True)
def _instantiate(vm: Machine, arguments: Arguments) -> Value:
    given = arguments.rest()
    if not arguments.positional:
        given.keywords = {key: each for key, each in given.keywords.items() if key != "config"}
    return vm.each(arguments.get(0, "config"), lambda each: nodes.bounded(vm, partial(_instantiated, vm, each, given)))


@api.function("hydra.utils", "get_class get_method get_static_method get_object")
@api.function("pydoc", "locate")
@api.function("pkgutil", "resolve_name")
def _locate(vm: Machine, arguments: Arguments) -> Value:
    name = api.first(vm, arguments)
    if isinstance(name, str):
        return locate(vm, name.replace(":", "."))
    return Unknown(name.label if type(name) is Unknown else "it is imported by a name that cannot be seen")
