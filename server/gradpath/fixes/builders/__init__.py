"""The builders of each rule's fixes, in order of preference. A builder proposes; it need not be right."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from gradpath.fixes.builders import arrays, detaching, writes
from gradpath.fixes.case import Candidate, Case

Builder = Callable[[Case], Iterable[Candidate]]

BUILDERS: dict[str, tuple[Builder, ...]] = {
    "freed-graph": (detaching.old_graph,),
    "stale-weights": (detaching.old_graph,),
    "saved-tensor-mutated": (writes.out_of_place, writes.clone_what_is_saved),
    "numpy-on-graph": (arrays.convert_array, arrays.detach_for_numpy),
    "graph-copied": (detaching.copied_graph,),
}
