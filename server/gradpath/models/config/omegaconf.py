"""The functions of `OmegaConf`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from gradpath.domain.values import ABSENT, Arguments, Dict, Instance, List, Unknown, Value, boolean
from gradpath.models import api
from gradpath.models.api import Machine
from gradpath.models.config import composition, files, nodes, notation, parsing, trees
from gradpath.models.config.nodes import Node
from gradpath.models.config.settings import unseen_setting
from gradpath.models.config.trees import Structured, Tree
from gradpath.models.launch import launch_of

_OMEGACONF = "omegaconf.OmegaConf"


def _function(names: str) -> Callable[[api.Run], api.Run]:
    def register(run: api.Run) -> api.Run:
        api.define(_OMEGACONF, names, lambda vm, given: nodes.bounded(vm, partial(run, vm, given)))
        return run

    return register


@_function("load")
def _load(vm: Machine, arguments: Arguments) -> Value:
    tree = files.read(vm, api.first(vm, arguments), "omegaconf")
    return nodes.from_tree(vm, {} if tree is None else tree)


@_function("create structured")
def _create(vm: Machine, arguments: Arguments) -> Value:
    given = api.first(vm, arguments)
    tree = parsing.parse(given, "omegaconf") if isinstance(given, str) else nodes.to_tree(vm, given)
    return nodes.from_tree(vm, {} if tree is None else tree)


@_function("merge unsafe_merge")
def _merge(vm: Machine, arguments: Arguments) -> Value:
    layers = [nodes.to_tree(vm, each) for each in arguments.positional]
    if arguments.open or not layers or not all(isinstance(each, (dict, list)) for each in layers):
        return unseen_setting("it is merged with configuration that cannot be seen")
    return nodes.from_tree(vm, reduce(trees.merged, layers))


@_function("from_cli from_dotlist")
def _from_dotlist(vm: Machine, arguments: Arguments) -> Value:
    given = api.first(vm, arguments)
    texts = list(launch_of(vm).arguments) if given is None else api.exact(vm, given) if type(given) is List else None
    if texts is None or not all(isinstance(each, str) for each in texts):
        return unseen_setting("it is read from the command line")
    return nodes.from_tree(vm, composition.from_dotlist([str(each) for each in texts]))


def _container(vm: Machine, tree: Tree, builds_schemas: bool) -> Value:
    if isinstance(tree, list):
        return List(vm, [_container(vm, each, builds_schemas) for each in tree])
    if not isinstance(tree, dict):
        return trees.leaf_value(tree)
    entries = {key: _container(vm, each, builds_schemas) for key, each in tree.items()}
    if builds_schemas and isinstance(tree, Structured):
        return api.call(vm, tree.schema, Arguments((), {str(key): each for key, each in entries.items()}))
    return Dict(vm, entries)


@_function("to_container")
def _to_container(vm: Machine, arguments: Arguments) -> Value:
    tree = nodes.to_tree(vm, api.first(vm, arguments), resolve=arguments.get(None, "resolve", False) is not False)
    return _container(vm, tree, builds_schemas=False)


@_function("to_object")
def _to_object(vm: Machine, arguments: Arguments) -> Value:
    return _container(vm, nodes.to_tree(vm, api.first(vm, arguments), resolve=True), builds_schemas=True)


@_function("resolve")
def _resolve(vm: Machine, arguments: Arguments) -> None:
    """The values are resolved already. From now on they no longer follow what they refer to."""
    pending, seen = [api.first(vm, arguments)], set()
    while pending:
        node = api.state(pending.pop(), Node)
        if node is not None and node not in seen:
            seen.add(node)
            node.sources = {key: tree for key, tree in node.sources.items() if trees.is_missing(tree)}
            pending += vm.contents(node.entries)


@_function("select")
def _select(vm: Machine, arguments: Arguments) -> Value:
    value, path = arguments.get(0, "cfg"), arguments.get(1, "key")
    if not isinstance(path, str):
        return unseen_setting("it is selected by a key that cannot be seen")
    for key in notation.keys_of(path):
        if type(value) is List and key.isdecimal():
            value = api.get_item(vm, value, int(key))
        elif node := api.state(value, Node):
            value = ABSENT if trees.is_missing(node.sources.get(key)) else api.dict_find(vm, node.entries, key)[1]
        else:
            value = api.unknown_attribute(value, key) if type(value) is Unknown else ABSENT
    return arguments.get(None, "default") if value is ABSENT else value


@_function("update")
def _update(vm: Machine, arguments: Arguments) -> None:
    holder, path = arguments.get(0, "cfg"), arguments.get(1, "key")
    keys = notation.keys_of(path) if isinstance(path, str) else []
    if not keys:
        vm.escape(holder)
        return
    for key in keys[:-1]:
        if (node := api.state(holder, Node)) and key not in node.entries.slots:
            api.set_item(vm, holder, key, Dict(vm))
        holder = api.get_item(vm, holder, int(key) if type(holder) is List and key.isdecimal() else key)
    value = arguments.get(2, "value")
    if type(holder) is Instance and type(value) in (Dict, Instance) and arguments.get(None, "merge") is not False:
        old = api.get_item(vm, holder, keys[-1])
        value = _container(vm, trees.merged(nodes.to_tree(vm, old), nodes.to_tree(vm, value)), builds_schemas=False)
    api.set_item(vm, holder, int(keys[-1]) if type(holder) is List and keys[-1].isdecimal() else keys[-1], value)


@_function("register_new_resolver register_resolver")
def _register(vm: Machine, arguments: Arguments) -> None:
    if isinstance(name := arguments.get(0, "name"), str):
        nodes.resolvers(vm)[name] = arguments.get(1, "resolver")


def _is_a(names: tuple[str, ...], vm: Machine, arguments: Arguments) -> Value:
    return boolean(api.is_instance(vm, api.first(vm, arguments), List(vm, [*map(vm.host.library, names)])))


api.define(_OMEGACONF, "is_dict", partial(_is_a, (nodes.DICT_CONFIG,)))
api.define(_OMEGACONF, "is_list", partial(_is_a, ("builtins.list",)))
api.define(_OMEGACONF, "is_config", partial(_is_a, (nodes.DICT_CONFIG, "builtins.list")))
api.define(_OMEGACONF, "to_yaml missing_keys has_resolver is_missing", api.plain_data, whole=True)
api.define(_OMEGACONF, "save set_struct set_readonly", api.nothing, whole=True)
api.define("omegaconf", "SI", api.first)
api.define("omegaconf", "II", lambda vm, given: api.binary(vm, "mod", "${%s}", given.get(0)))
