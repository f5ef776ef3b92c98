"""Where to look when a backward is known to raise and the model of it does not."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradpath.analysis.why.clues import Clues
from gradpath.autograd.events import Backward
from gradpath.autograd.graph import Node, Storage
from gradpath.domain.history import Observation
from gradpath.domain.sites import Site
from gradpath.domain.values import Unknown
from gradpath.record import holdings
from gradpath.record.operations import ancestors
from gradpath.record.recording import Recording
from gradpath.record.wording import code, outside_networks, quote, value_name
from gradpath.rules.trace import Trace


class Suspect(NamedTuple):
    rule: str
    site: Site
    message: str
    trace: Trace
    fit: int = 0


def suspects(recording: Recording, backward: Backward, rules: Sequence[str], clues: Clues) -> Iterator[Suspect]:
    """`rules` are those that PyTorch's message belongs to."""
    if "saved-tensor-mutated" in rules:
        yield from _writers(recording, backward, clues)
    if "freed-graph" in rules:
        yield from _unseen_values(backward, "freed-graph", "may hold a graph that an earlier backward has freed")
    if "no-graph" in rules:
        yield from _unseen_values(backward, "no-graph", "may have no graph")


def _writers(recording: Recording, backward: Backward, clues: Clues) -> Iterator[Suspect]:
    """Whatever can change a tensor that the backward needs: a write on any pass, or an unseen call that receives it."""
    handed = _handed_to_unseen_code(recording)
    for saver in backward.nodes:
        for saved in saver.saved:
            is_weight = saved.storage.leaf is not None
            rule, name = "stale-weights" if is_weight else "saved-tensor-mutated", code(value_name(saved.node))
            what, by = "the weights" if is_weight else name, outside_networks(saver.site, backward.site)
            # The run saw no write between the two, or it would have raised. A write elsewhere is the weaker lead.
            calls = [(site, "receives", 1) for time, site in handed.get(saved.storage, ()) if time < backward.time]
            writes = [(each.site, "writes to", -1) for each in saved.storage.writes[saved.version :][:1]]
            for site, verb, odds in (*calls, *writes):
                trace = Trace()
                trace.add(0, by, f"{quote(by)} saves {what} for the backward pass")
                trace.add(1, site, f"{quote(site)} {verb} {what}")
                trace.end(backward.site, f"{quote(backward.site)} needs the old values, and raises")
                advice = (
                    "Its code cannot be seen: if it writes in place, pass it a `clone()`."
                    if verb == "receives"
                    else f"That raises if it ever runs before {quote(backward.site)}."
                )
                message = f"{quote(site)} {verb} {what}, which {quote(by)} saves for the backward pass. {advice}"
                yield Suspect(rule, site, message, trace, clues.fit(saver, saved) + odds)


def _handed_to_unseen_code(recording: Recording) -> dict[Storage, list[tuple[int, Site]]]:
    """For each piece of memory: when and where a call that we could not follow was given it."""
    observed = recording.history.observed or {}
    found: dict[Storage, list[tuple[int, Site]]] = {}
    for call in observed:
        if isinstance(call, ast.Call) and Unknown in recording.history.kinds.get(call.func, ()):
            operands = [*call.args, *(keyword.value for keyword in call.keywords)]
            given: list[Observation] = [seen for each in operands for seen in observed.get(each, ())]
            for seen in given:
                for tensor in holdings.tensors(holdings.within([seen.value])):
                    found.setdefault(tensor.storage, []).append((seen.time, Site(call, seen.site.frame)))
    return found


def _unseen_values(backward: Backward, rule: str, doubt: str) -> Iterator[Suspect]:
    def is_unseen(node: Node) -> bool:
        return node.op == "unknown" and bool(node.opaque)

    for node in filter(is_unseen, ancestors(backward.roots, lambda user, _: not is_unseen(user))):
        trace = Trace()
        trace.tell(node, "uses a value from code that cannot be seen")
        trace.end(backward.site, f"{quote(backward.site)} raises")
        message = f"{quote(node.site)} uses a value that cannot be seen ({node.opaque}). That value {doubt}."
        yield Suspect(rule, node.site, message, trace)
