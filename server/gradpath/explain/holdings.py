"""What values hold, on any path. `Machine.read` would fill the run's caches, so slots are opened here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gradpath.autograd.graph import Node, Tensor
from gradpath.domain.values import Choice, Dict, Guarded, Instance, List, Unknown, Value
from gradpath.interpreter.machine import Layered


def alternatives(content: Value) -> Iterator[Value]:
    """Each value that a slot or a choice can be."""
    pending = [content]
    while pending:
        content = pending.pop()
        if type(content) is Layered:
            pending += (content.older, content.value)
        elif type(content) is Choice:
            pending += (arm for _, arm in reversed(content.arms))
        elif type(content) is Guarded:
            pending.append(content.value)
        else:
            yield content


def members(holder: Value) -> Iterator[tuple[str, Value]]:
    """What it holds directly, each with the subscript or attribute that gives it."""
    slots: list[tuple[str, Value]] = []
    if type(holder) is Instance:
        slots = [(f".{name}", content) for name, content in holder.attrs.items()]
        holder = holder.payload
    if type(holder) is List:
        slots += [(f"[{index}]", entry) for index, entry in enumerate(holder.entries)]
    elif type(holder) is Dict:
        slots += [(f"[{key!r}]" if type(key) in (str, int) else "[...]", each) for key, each in holder.slots.items()]
    for accessor, content in slots:
        for value in alternatives(content):
            yield accessor, value


def within(values: Iterable[Value], depth: int = 3) -> list[Value]:
    """The values and what they hold, each once. Networks and optimizers are listed but not opened."""
    layer = [value for content in values for value in alternatives(content)]
    found: dict[int, Value] = {}
    for _ in range(depth + 1):
        fresh = {id(value): value for value in layer if id(value) not in found}
        found |= fresh
        opened = (value for value in fresh.values() if not (type(value) is Instance and value.structural))
        layer = [inner for value in opened for _, inner in members(value)]
    return list(found.values())


def nodes_within(values: Iterable[Value]) -> set[Node]:
    found: set[Node] = set()
    for value in within(values):
        if isinstance(value, Tensor):
            found.update(value.provenance())
        elif type(value) is Unknown and "tensor" in value.memo:
            found.add(value.memo["tensor"].node)
    return found
