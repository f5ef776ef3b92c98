"""A finished run, turned around so that questions about one place are quick. Each table is built on first use."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from gradpath.autograd.events import Backward, Event
from gradpath.autograd.graph import Edge, Node, Storage
from gradpath.autograd.leaves import LeafSet
from gradpath.domain.guards import Logic
from gradpath.domain.history import Observation
from gradpath.domain.sites import Frame, Site, call_string
from gradpath.explain.buffers import Buffers
from gradpath.explain.losses import Loss
from gradpath.explain.naming import Names
from gradpath.record.ledger import Ledger
from gradpath.record.recording import Recording
from gradpath.record.training import Training

_Event = TypeVar("_Event", bound=Event)
MAX_OBSERVATIONS = 12


def _own_logic(shared: Logic) -> Logic:
    """The run's guards in a diagram of our own. Combining guards adds to it, and another thread may hold the run."""
    own = Logic()
    vars(own).update({name: copy(part) for name, part in vars(shared).items()})
    return own


class Index:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.logic = _own_logic(recording.logic)
        self.certain_reach: dict[Node, LeafSet] = {}
        """Filled in by `reach.certain`."""
        self._losses: dict[Backward, Loss] = {}

    @cached_property
    def names(self) -> Names:
        return Names(self.recording)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.recording, self.logic)

    @cached_property
    def buffers(self) -> Buffers:
        return Buffers(self.recording)

    def observations(self, expression: ast.AST) -> list[Observation]:
        return (self.recording.history.observed or {}).get(expression, [])

    def loss(self, event: Backward) -> Loss:
        if event not in self._losses:
            self._losses[event] = Loss(event)
        return self._losses[event]

    def events(self, kind: type[_Event]) -> list[_Event]:
        return [event for event in self.recording.events if isinstance(event, kind)]

    def events_at(self, call: ast.AST, kind: type[_Event]) -> list[_Event]:
        return [event for event in self._by_place.get(call, ()) if isinstance(event, kind)]

    @cached_property
    def _by_place(self) -> dict[ast.AST, list[Event]]:
        found: dict[ast.AST, list[Event]] = {}
        for event in self.recording.events:
            site = event.site
            found.setdefault((site if site.frame.module.is_user_code else site.user()).node, []).append(event)
        return found

    @cached_property
    def users(self) -> dict[Node, list[tuple[Node, Edge]]]:
        found: dict[Node, list[tuple[Node, Edge]]] = {}
        for node in self.recording.nodes:
            for edge in node.inputs:
                found.setdefault(edge.node, []).append((node, edge))
        return found

    @cached_property
    def made_at(self) -> dict[ast.AST, list[Node]]:
        found: dict[ast.AST, list[Node]] = {}
        for node in self.recording.nodes:
            found.setdefault(node.site.node, []).append(node)
        return found

    def states(self, node: Node) -> list[Node]:
        """A node and, for a view, those that replace it when its base is written. They inherit its very site."""
        return [node, *(later for later in self._rebased.get(node.site, ()) if later.time > node.time)]

    @cached_property
    def _rebased(self) -> dict[Site, list[Node]]:
        found: dict[Site, list[Node]] = {}
        for node in self.recording.nodes:
            if node.op == "rebase":
                found.setdefault(node.site, []).append(node)
        return found

    def callers(self, frame: Frame) -> set[tuple[ast.AST, ...]]:
        """The chains of calls through which the function of a frame computed with tensors."""
        return self._callers.get(frame.function.node, set()) if frame.function else set()

    @cached_property
    def _callers(self) -> dict[ast.AST, set[tuple[ast.AST, ...]]]:
        found: dict[ast.AST, set[tuple[ast.AST, ...]]] = {}
        pending = {node.site.frame for node in self.recording.nodes}
        seen = set(pending)
        while pending:
            frame = pending.pop()
            if frame.function is not None and frame.caller is not None:
                found.setdefault(frame.function.node, set()).add(call_string(frame.caller))
                if frame.caller.frame not in seen:
                    seen.add(frame.caller.frame)
                    pending.add(frame.caller.frame)
        return found

    @cached_property
    def walkers(self) -> dict[Node, tuple[Backward, ...]]:
        """The backwards that go through each node. Nodes share the tuples, which spares the garbage collector."""
        found: dict[Node, tuple[Backward, ...]] = {}
        for event in self.events(Backward):
            longer: dict[tuple[Backward, ...], tuple[Backward, ...]] = {}
            for node in event.nodes:
                earlier = found.get(node, ())
                found[node] = longer.get(earlier) or longer.setdefault(earlier, (*earlier, event))
        return found

    @cached_property
    def savers(self) -> dict[Storage, list[Node]]:
        found: dict[Storage, list[Node]] = {}
        for node in self.recording.nodes:
            for saved in node.saved:
                found.setdefault(saved.storage, []).append(node)
        return found

    @cached_property
    def feeds(self) -> dict[Node, Backward]:
        """For each node that a loss was computed from, also through cuts, one such backward."""
        found: dict[Node, Backward] = {}
        for event in self.events(Backward):
            pending = list(event.roots)
            while pending:
                node = pending.pop()
                if node not in found:
                    found[node] = event
                    if not (node.op == "unknown" and node.opaque):
                        pending += [edge.node for edge in node.inputs]
        return found

    @cached_property
    def escaped(self) -> LeafSet:
        """The leaves that unseen code may differentiate, step or change."""
        return self.recording.view(Training).unseen.reach

    @property
    def is_whole(self) -> bool:
        """Whether what did not happen in this run does not happen in the program."""
        return self.recording.is_script and self.recording.is_complete


def indexes(recordings: Iterable[Recording], path: Path) -> list[Index]:
    """Of the runs that read a file."""
    return [each.view(Index) for each in recordings if (module := each.modules.get(path)) and module.source]
