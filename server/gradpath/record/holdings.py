"""What values hold, on any path."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.objects import tensor_behind
from gradpath.domain.values import (
    ABSENT,
    Choice,
    Content,
    Deferred,
    Dict,
    Entry,
    Guarded,
    Instance,
    Layered,
    List,
    Segment,
    Value,
)


def alternatives(content: Content | Entry) -> Iterator[Value]:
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
        elif type(content) is not Deferred and type(content) is not Segment and content is not ABSENT:
            yield content


def members(holder: Value) -> Iterator[tuple[str, Value]]:
    """What it holds directly, each with the subscript or attribute that gives it."""
    slots: list[tuple[str, Content | Entry]] = []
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


def contents(holder: Value) -> list[Value]:
    return [value for _, value in members(holder)]


def tensors(values: Iterable[Value]) -> list[Tensor]:
    """The real tensors that some values can be."""
    return [real for value in values if isinstance(value, Tensor) for _, real in value.variants()]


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
        elif tensor := tensor_behind(value):
            found.add(tensor.node)
    return found
