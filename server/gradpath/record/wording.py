"""Turns nodes and events into the user's own words and places."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from gradpath.autograd.graph import Node, Store
from gradpath.autograd.leaves import LeafSet
from gradpath.autograd.objects import is_module
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance
from gradpath.record.networks import Networks, best_name, name_of


def code(text: str) -> str:
    return f"`{text.replace('`', chr(39))}`"


def quote(site: Site) -> str:
    return code(site.user().text)


def listing(names: Iterable[str], most: int = 3) -> str:
    """`a`, `b` and `c`."""
    quoted = [code(name) for name in dict.fromkeys(names)]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))


def networks_in(networks: Networks, leaves: LeafSet, otherwise: str = "a network") -> str:
    return listing(network.name for network in networks.among(leaves)) or otherwise


def outside_networks(site: Site, seen_from: Site | None = None) -> Site:
    """The call of the outermost network that `site` is inside, leaving out calls that `seen_from` is inside too."""
    shared = {each.frame.caller for each in seen_from.stack()} if seen_from else set()
    found = site
    for each in site.stack():
        frame = each.frame
        if frame.caller is None or frame.caller in shared:
            break
        if frame.function is not None and frame.function.name == "forward" and is_module(frame.receiver):
            found = frame.caller
    return found.user()


def value_name(node: Node) -> str:
    """What the source calls a tensor: its first name, or else the expression."""
    named = next((store.site for store in node.stores if isinstance(store.site.node, (ast.Name, ast.Attribute))), None)
    return named.text if named and named.frame.module.is_user_code else node.site.user().text


def holder_name(store: Store) -> str:
    """What a value was stored in."""
    node = store.site.user().node
    if isinstance(node, ast.Attribute):
        return store.site.user().text
    access = node.func if isinstance(node, ast.Call) else node
    if isinstance(access, (ast.Attribute, ast.Subscript)):
        return Site(access.value, store.site.user().frame).text
    return name_of(store.holder, "a container") if type(store.holder) is not Instance else best_name(store.holder.names)
