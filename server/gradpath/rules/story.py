"""Turns nodes and events into the user's own words and places."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from gradpath.autograd.graph import Node, Store
from gradpath.autograd.objects import is_module
from gradpath.domain.sites import Site
from gradpath.domain.values import Instance
from gradpath.record.networks import Networks, best_name, name_of
from gradpath.results import MAX_TRACE_STEPS, Step

BOOKKEEPING = frozenset({"pick", "output", "rebase", "summary"})
"""Nodes that stand for no operation of the user's."""
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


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


def networks_in(networks: Networks, bits: int, otherwise: str = "a network") -> str:
    return listing(network.name for network in networks.among(bits)) or otherwise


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
    target = node.value if isinstance(node, ast.Subscript) else getattr(getattr(node, "func", None), "value", None)
    if target is not None:
        return Site(target, store.site.user().frame).text
    return name_of(store.holder, "a container") if type(store.holder) is not Instance else best_name(store.holder.names)


class Trace:
    """Collects the steps of a trace. One line is told once, and the least important steps go first."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, float, Site, str]] = []

    def add(self, time: float, site: Site, message: str, priority: int = 0) -> None:
        self._steps.append((priority, time, site.user(), message))

    def add_callers(self, time: float, site: Site, seen_from: Site | None = None, most: int = 2) -> None:
        """The calls that led to `site`, up to the frame that it shares with `seen_from`."""
        shared = set(seen_from.stack()) if seen_from else set()
        callers = [each for each in site.user().stack() if each.frame.module.is_user_code][1:]
        for depth, caller in enumerate(callers[:most], 1):
            if caller in shared or not hasattr(caller.node, "lineno") or isinstance(caller.node, _DEFINITIONS):
                break
            self.add(time - depth / 100, caller, f"{quote(caller)} is called", depth + 1)

    def add_origin(self, node: Node, message: str, seen_from: Site | None = None) -> None:
        outer = outside_networks(node.site, seen_from)
        self.add(node.time, outer, f"{quote(outer)} {message}")

    def add_stores(self, node: Node, seen_from: Site | None = None, what: str = "it") -> None:
        for store in [store for store in node.stores if store.holder is not None][:3]:
            self.add(store.time + 0.5, store.site, f"{what} is stored in {code(holder_name(store))}", 1)
            self.add_callers(store.time + 0.5, store.site, seen_from, 1)

    def steps(self, last: Site | None = None, message: str = "") -> tuple[Step, ...]:
        """In the order they happen, ending with `last` if it is given."""
        chosen: dict[tuple[object, ...], tuple[float, Step]] = {}
        told = set()
        for priority, time, site, text in sorted(self._steps, key=lambda step: step[0]):
            span = site.span
            line = (span.path, span.line)
            if (
                len(chosen) < MAX_TRACE_STEPS - 1
                and (priority == 0 or line not in told)
                and site.frame.module.is_user_code
            ):
                chosen.setdefault((*line, text), (time, Step(span, text)))
                told.add(line)
        steps = [step for _, step in sorted(chosen.values(), key=lambda pair: pair[0])]
        return (*steps, Step(last.user().span, message)) if last else tuple(steps)
