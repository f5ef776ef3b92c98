"""Inlay hints: what each backward reaches, what each step updates, where a graph enters a buffer, and shapes."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from gradpath.autograd.events import Backward, Event, OptimizerStep
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.domain.sites import Site
from gradpath.explain import positions, reach, training, types
from gradpath.explain.index import Index, indexes
from gradpath.explain.reach import Reach
from gradpath.explain.wording import as_label
from gradpath.record.recording import Recording
from gradpath.results import DEFAULT_HINTS, Hint, HintKind, Span

_Event = TypeVar("_Event", bound=Event)
_MAX_NAMES = 3
_VERBS = {HintKind.BACKWARD: "reaches", HintKind.STEP: "updates", HintKind.BUFFER: "keeps the graph of"}
_Names = dict[str, bool]
"""Whether each holds on every path."""


def hints(recordings: Sequence[Recording], path: Path, kinds: Collection[HintKind] = DEFAULT_HINTS) -> list[Hint]:
    found: dict[tuple[Span, HintKind], tuple[_Names, bool]] = {}
    from_scripts = set()
    for index in indexes(recordings, path):
        for kind in (each for each in kinds if each in _FINDERS):
            for span, reached in _FINDERS[kind](index, path):
                key, names = (span, kind), _names(index, reached)
                if index.recording.is_script:
                    from_scripts.add(key)
                elif key in from_scripts:
                    continue
                earlier, unseen = found.get(key, (names, False))
                joint = {name: earlier.get(name, False) and names.get(name, False) for name in earlier | names}
                found[key] = joint, unseen or bool(reached.unseen)
    labelled = [Hint(span, kind, _label(kind, *facts)) for (span, kind), facts in found.items() if facts[0]]
    if HintKind.SHAPE in kinds:
        labelled += [
            Hint(span, HintKind.SHAPE, label) for span, label in types.assigned(indexes(recordings, path), path)
        ]
    return sorted(labelled, key=lambda hint: hint.span)


def _names(index: Index, reached: Reach) -> _Names:
    sets = ((reached.sometimes, False), (reached.always, not reached.blind))
    return {as_label(name): always for leaves, always in sets for name in index.names.weights(leaves)}


def _label(kind: HintKind, names: _Names, unseen: bool) -> str:
    shown = [name + "?" * (not always) for name, always in sorted(names.items(), key=lambda pair: not pair[1])]
    if len(shown) > _MAX_NAMES:
        shown[_MAX_NAMES - 1 :] = [f"{len(shown) - _MAX_NAMES + 1} more"]
    return f"{_VERBS[kind]} {', '.join(shown)}{', …' * unseen}"


def _calls(index: Index, path: Path, kind: type[_Event]) -> dict[Span, list[_Event]]:
    found: dict[Span, list[_Event]] = {}
    for event in index.events(kind):
        site = event.site.user()
        if site.frame.source.path == path and isinstance(site.node, ast.Call):
            found.setdefault(site.span, []).append(event)
    return found


def _backwards(index: Index, path: Path) -> Iterator[tuple[Span, Reach]]:
    return ((span, reach.of_backwards(index, events)) for span, events in _calls(index, path, Backward).items())


def _steps(index: Index, path: Path) -> Iterator[tuple[Span, Reach]]:
    return ((span, training.updated(index, events)) for span, events in _calls(index, path, OptimizerStep).items())


def _stores(index: Index, path: Path) -> Iterator[tuple[Span, Reach]]:
    sites: dict[ast.AST, Site] = {}
    passes: dict[ast.AST, dict[int, tuple[LeafSet, LeafSet]]] = {}
    for stored in index.buffers.contents.values():
        for node, store in stored:
            site = store.site.user()
            if site.frame.source.path == path and node.leaf is None and index.buffers.keeps(store):
                sites[site.node] = site
                always, ever = passes.setdefault(site.node, {}).get(store.time, (NO_LEAVES, NO_LEAVES))
                if node.reach and index.logic.implies(store.guard, node.guard):
                    always |= reach.certain(index, node)
                passes[site.node][store.time] = always, ever | node.reach
    fold = index.names.fold
    for place, site in sites.items():
        reaches = [Reach(fold(always), fold(ever) - fold(always)) for always, ever in passes[place].values()]
        found = Reach.over(reaches)
        # Which layers of a network a stored graph covers is more than a hint should say.
        always, ever = (_whole(index, leaves) for leaves in (found.always, found.sometimes))
        yield _whole_store(site), Reach(always, ever - always)


def _whole(index: Index, leaves: LeafSet) -> LeafSet:
    return LeafSet.union(family.first.leaf_set for family in index.names.among(leaves))


def _whole_store(site: Site) -> Span:
    """For `buffer[i] = x` the site is the target, and the hint belongs after the value."""
    source = site.frame.source
    if isinstance(site.node, ast.Subscript):
        ancestry = next(
            (each for each in positions.on_line(source.tree, site.node.lineno) if each[-1] is site.node), ()
        )
        statement = next((node for node in reversed(ancestry) if isinstance(node, ast.stmt)), None)
        if isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
            return source.span(statement)
    return site.span


_FINDERS = {HintKind.BACKWARD: _backwards, HintKind.STEP: _steps, HintKind.BUFFER: _stores}
