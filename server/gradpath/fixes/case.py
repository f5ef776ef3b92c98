"""What a fix builder is given, and what it gives back."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar

from gradpath.autograd.events import Event
from gradpath.autograd.graph import Node, Tensor
from gradpath.autograd.leaves import NO_LEAVES, LeafSet
from gradpath.autograd.objects import NumpyArray, is_module
from gradpath.domain.sites import Frame, Site, call_string
from gradpath.domain.values import Choice, Value
from gradpath.fixes.code import Code, code_of
from gradpath.fixes.learning import learning_of
from gradpath.record.recording import Recording
from gradpath.record.training import Training
from gradpath.results import Edit, Finding

_TARGETS = (ast.Name, ast.Attribute, ast.Subscript, ast.Starred, ast.List, ast.Tuple)
_Event = TypeVar("_Event", bound=Event)
_Arguments = ParamSpec("_Arguments")
_Evidence = TypeVar("_Evidence", covariant=True)


class Name(NamedTuple):
    """What code would have to mention to get at a value."""

    text: str
    function: str = ""
    """The function whose local it is. Otherwise it is a global, an attribute or a function."""


class Comparison(NamedTuple):
    """One entry point, before and after an edit."""

    before: Recording
    after: Recording
    is_edited: Callable[[Site], bool]
    """Whether a site of `after` is on a line that the edit wrote."""
    ran_wherever: Callable[[Iterable[Name]], bool]
    """Whether all the code that mentions one of some names has run, in this entry point or another."""


Proof: TypeAlias = Callable[[Comparison], bool]


@dataclass(frozen=True)
class Candidate:
    """A fix that has not been checked."""

    title: str
    edits: Callable[[], Sequence[Edit]]
    """Called only if the candidate is tried. It may raise `Unsuitable`."""
    approach: str
    """One fix of each approach is offered: the first that passes."""
    proof: Proof | None = None
    """Given if this is the one evident repair. The fix is safe only if it holds for every entry point."""
    releases: LeafSet = NO_LEAVES
    """The leaves that a term may lose, provided that it trains others and another term trains these."""
    reorders: bool = False
    """It moves backwards or steps, so it must also be shown that no term starts to feed another network's step."""
    is_whole: bool = False
    """If it uncovers another error it is the wrong repair, and not the first part of a right one."""
    keeps_readers_of: tuple[Node, ...] = ()
    """It is offered only if whatever read the result of these operations still does."""


def one_edit(
    build: Callable[_Arguments, Edit], *arguments: _Arguments.args, **options: _Arguments.kwargs
) -> Callable[[], list[Edit]]:
    """The `edits` of a candidate that makes a single edit."""
    return lambda: [build(*arguments, **options)]


class Occurrence(NamedTuple):
    """An expression of the user's, at a moment when it was a tensor."""

    site: Site
    tensor: Tensor
    node: Node


class Case(Generic[_Evidence]):
    """One diagnosis, with the run that gave it."""

    def __init__(self, finding: Finding, evidence: _Evidence, recording: Recording) -> None:
        self.finding, self.evidence, self.recording = finding, evidence, recording
        self.training, self.learning = recording.view(Training), learning_of(recording)
        self._observed = recording.history.observed or {}

    def events(self, kind: type[_Event]) -> list[_Event]:
        return self.training.events(kind)

    def values(self, expression: ast.AST) -> list[Value]:
        """A sample of what an expression was, without constants."""
        return [arm for seen in self._observed.get(expression, ()) for arm in _arms(seen.value)]

    def tensors(self, expression: ast.AST) -> list[Tensor]:
        return [value for value in self.values(expression) if isinstance(value, Tensor)]

    def dtypes(self, expression: ast.AST) -> set[str | None]:
        return {each.dtype if isinstance(each, (Tensor, NumpyArray)) else None for each in self.values(expression)}

    def nodes_at(self, site: Site) -> tuple[Node, ...]:
        """What the operation at a site gave, on every pass and for every caller."""
        return tuple(node for node in self.recording.nodes if node.site.node is site.node)

    def passes_of(self, node: Node) -> list[Node]:
        """The values that were made in the same way as this one, in order."""
        return [each for each in self.nodes_at(node.site) if origin(each) == origin(node)]

    def kinds(self, expression: ast.AST) -> set[type]:
        """The type of everything that an expression was."""
        kinds = (*self.recording.history.kinds.get(expression, ()), *map(type, self.values(expression)))
        return {next((base for base in (Tensor, NumpyArray) if issubclass(kind, base)), kind) for kind in kinds}

    def is_tensor(self, expression: ast.AST) -> bool:
        return self.kinds(expression) == {Tensor}

    def sites(self) -> Iterator[tuple[Site, Value]]:
        """Each sampled value of each expression and assignment target."""
        return ((each.site, arm) for seen in self._observed.values() for each in seen for arm in _arms(each.value))

    def is_seen_after(self, value: Value, time: int) -> bool:
        return any(each.value is value and each.time >= time for seen in self._observed.values() for each in seen)

    @cached_property
    def occurrences(self) -> dict[tuple[object, ...], list[Occurrence]]:
        """By the `origin` of the value."""
        found: dict[tuple[object, ...], list[Occurrence]] = {}
        for each in chain(*self._observed.values()):
            tensor = next((arm for arm in _arms(each.value) if isinstance(arm, Tensor)), None)
            for node in each.provenance:
                if tensor and isinstance(node, Node):
                    found.setdefault(origin(node), []).append(Occurrence(each.site, tensor, node))
        return found

    def occurrences_of(self, node: Node) -> list[Occurrence]:
        """Where a value was seen, or one that another pass made in the same way. Each expression comes once."""
        found = sorted(self.occurrences.get(origin(node), ()), key=lambda occurrence: occurrence.node is node)
        return list({occurrence.site.node: occurrence for occurrence in found}.values())


Builder: TypeAlias = Callable[[Case[_Evidence]], Iterable[Candidate]]


def origin(node: Node) -> tuple[object, ...]:
    """Equal for the values that one operation, reached by the same calls, gives on different passes."""
    position = node.inputs[0].position if node.op == "output" else 0
    layer = node.owner if is_module(node.owner) else None
    return (node.op, position, layer, *call_string(node.site))


def _arms(value: Value) -> list[Value]:
    return [arm for _, arm in value.arms] if type(value) is Choice else [value]


def attribute_of(site: Site) -> str:
    """The `name` of an expression that stands in `expression.name`. Otherwise empty."""
    parent = code_at(site).parent(site.node)
    return parent.attr if isinstance(parent, ast.Attribute) else ""


def code_at(site: Site) -> Code:
    return code_of(site.frame.source)


def is_editable(site: Site) -> bool:
    """Whether it stands in the text of a file of the user's."""
    return site.frame.module.is_user_code and code_at(site).parent(site.node) is not None


def is_read(node: ast.AST | None) -> bool:
    """Whether it is an expression whose value is used, and not an assignment target or a parameter."""
    return isinstance(node.ctx, ast.Load) if isinstance(node, _TARGETS) else isinstance(node, ast.expr)


def is_true(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is True


def activation(frame: Frame) -> object:
    """Equal for the frame of one call and the frames of the comprehensions in it."""
    return frame.caller or frame.module


def meeting(first: Site, second: Site, *, on_any_pass: bool = False) -> tuple[Site, Site] | None:
    """The two sites, or their callers, in the innermost call of the user's that both were reached from.

    With `on_any_pass`, the calls that one line makes on different passes count as one.
    """

    def call(frame: Frame) -> object:
        return call_string(frame.caller) if on_any_pass and frame.caller else activation(frame)

    others = {call(each.frame): each for each in reversed(list(second.stack()))}
    for each in first.stack():
        other = others.get(call(each.frame))
        if other is not None and each.frame.module.is_user_code:
            is_one_file = each.frame.source is other.frame.source
            return (each, other) if is_one_file and is_editable(each) and is_editable(other) else None
    return None
