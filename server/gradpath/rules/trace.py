"""The steps that lead to a finding."""

from __future__ import annotations

import ast

from gradpath.autograd.events import Event
from gradpath.autograd.graph import Node
from gradpath.domain.sites import Site
from gradpath.record.wording import code, holder_name, outside_networks, quote
from gradpath.results import MAX_TRACE_STEPS, Step

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SHORT_TRACE = 6
_EXPLAINS = 2
"""Steps of a later priority only show the way, and are told while the trace is short."""


class Trace:
    """Collects the steps of a trace. One line is told once, and the least important steps go first."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, float, Site, str]] = []
        self._last: tuple[Step, ...] = ()
        self._context: set[str] = set()

    def end(self, site: Site, message: str) -> Trace:
        """With the step that is told last, whatever else is left out."""
        self._last = (Step(site.user().span, message),)
        return self

    def add(self, time: float, site: Site, message: str, priority: int = 0) -> None:
        self._steps.append((priority, time, site.user(), message))

    def tell(self, happening: Event | Node, what: str, priority: int = 0) -> None:
        """A step whose subject is the code of an event or an operation."""
        self.add(happening.time, happening.site, f"{quote(happening.site)} {what}", priority)

    def add_callers(
        self, time: float, site: Site, seen_from: Site | None = None, most: int = 2, explains: bool = False
    ) -> None:
        """The calls that led to `site`, up to the frame that it shares with `seen_from`."""
        shared = set(seen_from.stack()) if seen_from else set()
        callers = [each for each in site.user().stack() if each.frame.module.is_user_code][1:]
        for depth, caller in enumerate(callers[:most], 1):
            if caller in shared or not hasattr(caller.node, "lineno") or isinstance(caller.node, _DEFINITIONS):
                break
            message = f"{quote(caller)} is called"
            self.add(time - depth / 100, caller, message, depth + 1)
            if not explains:
                self._context.add(message)

    def add_origin(self, node: Node, message: str, seen_from: Site | None = None, priority: int = 0) -> None:
        outer = outside_networks(node.site, seen_from)
        self.add(node.time, outer, f"{quote(outer)} {message}", priority)

    def add_stores(self, node: Node, seen_from: Site | None = None, what: str = "it") -> None:
        for store in [store for store in node.stores if store.holder is not None][:3]:
            self.add(store.time + 0.5, store.site, f"{what} is stored in {code(holder_name(store))}", 1)
            self.add_callers(store.time + 0.5, store.site, seen_from, 1, explains=True)

    def steps(self) -> tuple[Step, ...]:
        """In the order they happen."""
        chosen: dict[tuple[object, ...], tuple[float, Step]] = {}
        told = set()
        for priority, time, site, text in sorted(self._steps, key=lambda step: step[0]):
            line = (site.span.path, site.span.line)
            is_detail = text in self._context or priority > _EXPLAINS
            is_news = priority == 0 or (line not in told and not (is_detail and len(chosen) >= _SHORT_TRACE))
            if is_news and site.frame.module.is_user_code and len(chosen) < MAX_TRACE_STEPS - 1:
                chosen.setdefault((*line, text), (time, Step(site.span, text, text in self._context)))
                told.add(line)
        return (*(step for _, step in sorted(chosen.values(), key=lambda pair: pair[0])), *self._last)
