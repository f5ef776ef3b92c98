"""The part of the interpreter's `Host` that autograd answers: how much has happened, and which modes are on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from gradpath.autograd.engine import Autograd
from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Edge, Node
from gradpath.autograd.handlers import Expected
from gradpath.autograd.objects import as_nodes
from gradpath.domain.guards import ALWAYS, NEVER
from gradpath.domain.sites import Site
from gradpath.domain.values import Arguments, Value, sources_of
from gradpath.interpreter.machine import Machine


class AutogradHost:
    def __init__(self, autograd: Autograd) -> None:
        self.autograd = autograd
        self._data_nodes = 0

    def computed(self, name: str, operands: Sequence[Value]) -> tuple[Node, ...]:
        sources = as_nodes(sources_of(operands))
        if not sources or any(source.reach for source in sources):
            return sources
        parts = (as_nodes(sources_of([each])) for each in operands)
        edges = [Edge(source, ALWAYS, NEVER, position) for position, part in enumerate(parts) for source in part]
        node = self.autograd.node("unknown", edges)
        node.guard, node.computes, node.arguments = ALWAYS, name, Arguments(operands)
        self._data_nodes += 1
        return (node,)

    @property
    def operations(self) -> int:
        return len(self.autograd.nodes) - self._data_nodes + len(self.autograd.events)

    @property
    def faults(self) -> int:
        return len(self.autograd.faults)

    @property
    def changes(self) -> int:
        return self.autograd.activity + self.autograd.writes + len(self.autograd.faults)

    @property
    def activity(self) -> int:
        return self.autograd.activity

    def reached_back(self, start: int, end: int) -> bool:
        later = takewhile(lambda event: event.time > end, reversed(self.autograd.events))
        walked = (node for event in later if isinstance(event, Backward) for node in event.nodes)
        return any(start < node.time < end and node.leaf is None for node in walked)

    def has_differentiated(self, since: int = 0) -> bool:
        later = takewhile(lambda event: event.time > since, reversed(self.autograd.events))
        return any(isinstance(event, Backward) for event in later)

    def expecting(self, errors: Value, action: Callable[[], None]) -> None:
        self.autograd.handlers.expect(Expected(errors, None), action)

    def did_more(self, start: int, end: int) -> bool:
        recent = list(takewhile(lambda node: node.time > start, reversed(self.autograd.nodes)))
        known = {node.site.node for node in recent if node.time < end}
        return any(node.attached and node.site.node not in known for node in recent)

    def modes(self) -> Callable[[], None]:
        autograd = self.autograd
        kept = autograd.enabled, autograd.inference, autograd.autocast, autograd.wrappers, autograd.mode_site

        def restore() -> None:
            autograd.enabled, autograd.inference, autograd.autocast, autograd.wrappers, autograd.mode_site = kept

        return restore

    def isolated(self, action: Callable[[], None]) -> None:
        autograd, restore = self.autograd, self.modes()
        autograd.enabled, autograd.inference, autograd.autocast, autograd.wrappers = ALWAYS, NEVER, NEVER, ()
        try:
            action()
        finally:
            restore()

    def wrapped(self, wrappers: tuple[Site, ...], action: Callable[[], None]) -> None:
        outside = self.autograd.wrappers
        self.autograd.wrappers += wrappers
        try:
            action()
        finally:
            self.autograd.wrappers = outside


def autograd_of(vm: Machine) -> Autograd:
    """The autograd engine of a run."""
    host = vm.host
    assert isinstance(host, AutogradHost)
    return host.autograd
