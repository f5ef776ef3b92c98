"""Turns observations into table rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from gradpath.models.tables.behaviour import Behaviour, merge
from gradpath.models.tables.patterns import TENSOR_KINDS, pattern_of
from tools.probe.calls import Seen

SHAPE_RULES = ("same", "broadcast", "reduce")
_DEFAULTS = vars(Behaviour())


def rows_of(observations: Iterable[Seen], options: Collection[int] = ()) -> dict[str, dict[str, Any]]:
    """One row for each pattern, holding the fields that differ from `Behaviour`'s defaults."""
    groups: dict[str, list[Seen]] = defaultdict(list)
    lengths: dict[str, set[int]] = defaultdict(set)
    shapes: dict[object, frozenset[str]] = defaultdict(lambda: frozenset(SHAPE_RULES))
    for seen in observations:
        pattern = pattern_of(seen.kinds, options)
        groups[pattern].append(seen)
        shapes[_shape_family(pattern)] &= seen.shapes
        if seen.sequence:
            lengths[_overload(seen)].add(seen.behaviour.outputs)
    rows = {}
    for pattern, group in sorted(groups.items()):
        behaviours = [
            _as_sequence(seen.behaviour) if seen.sequence and len(lengths[_overload(seen)]) > 1 else seen.behaviour
            for seen in group
        ]
        # Where an option's value decides the form of the result, it is taken to be on, as in `return_indices=True`.
        behaviours.sort(key=lambda each: (each.outputs != -1, -each.outputs))
        shape = next((rule for rule in SHAPE_RULES if rule in shapes[_shape_family(pattern)]), "other")
        row = replace(merge(behaviours), shape=shape)
        rows[pattern] = {name: value for name, value in vars(row).items() if value != _DEFAULTS[name]}
    return rows


def _overload(seen: Seen) -> str:
    return pattern_of(seen.kinds).replace("g", "t").replace("G", "T")


def _as_sequence(behaviour: Behaviour) -> Behaviour:
    all_saved = len(behaviour.saves_outputs) == behaviour.outputs
    some_saved = bool(behaviour.saves_outputs or behaviour.may_save_outputs)
    return replace(
        behaviour,
        outputs=-1,
        attached=(any(behaviour.attached),),
        saves_outputs=(0,) * all_saved,
        may_save_outputs=(0,) * (some_saved and not all_saved),
        dtype=behaviour.dtype[:1] if len(set(behaviour.dtype)) == 1 else ("same",),
    )


def _shape_family(pattern: str) -> object:
    """Patterns that share a shape rule. Few samples can fit a rule by chance, so a family's are judged together."""
    tensors = sum(kind in TENSOR_KINDS for kind in pattern)
    return pattern[:1] in TENSOR_KINDS, min(tensors, 2), tuple(slot for slot, kind in enumerate(pattern) if kind == "s")


def without_repeats(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each entry that equals an earlier one by that one's name."""
    first_named: dict[str, str] = {}
    names = {name: first_named.setdefault(repr(entry), name) for name, entry in entries.items()}
    return {name: entries[name] if first == name else first for name, first in names.items()}
