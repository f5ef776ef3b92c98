"""The type of an expression, over all the passes and calls that ran it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import NumpyArray
from gradpath.autograd.types import Axes, Axis, TensorType
from gradpath.domain.values import Choice, Unknown
from gradpath.explain.index import MAX_OBSERVATIONS, Index
from gradpath.results import Span

_MAX_SHAPES = 3


def types_of(index: Index, expression: ast.AST) -> list[TensorType]:
    """Empty if it was never a tensor or an array."""
    found: list[TensorType] = []
    is_ever_unseen = False
    observations = index.observations(expression)
    for each in observations:
        for value in [arm for _, arm in each.value.arms] if type(each.value) is Choice else [each.value]:
            is_ever_unseen = is_ever_unseen or (type(value) is Unknown and value.scalar is None)
            if isinstance(value, NumpyArray):
                found.append(value.type)
            elif isinstance(value, Tensor):
                found += [real.type for _, real in value.variants()]
    if len(observations) >= MAX_OBSERVATIONS:
        found += _unsampled(index, expression)
    return [*found, TensorType()] if found and is_ever_unseen else found


def _unsampled(index: Index, expression: ast.AST) -> Iterator[TensorType]:
    """Only so many evaluations are kept. In the others, the same operations of the same function made the value."""
    observations = index.observations(expression)
    function = observations[0].site.frame.function
    nodes = {each.value.node for each in observations if isinstance(each.value, Tensor)}
    local = {(node.site.node, node.op, node.owner) for node in nodes if node.site.frame.function is function}
    for place in {place for place, op, _ in local if op != "output"}:
        yield from (node.type for node in index.made_at[place] if (place, node.op, node.owner) in local)


def describe(types: Sequence[TensorType]) -> str:
    """Such as `float32 [batch_size, 1]`. Empty if nothing holds of them all."""
    dtypes = {each.dtype for each in types}
    words = [str(dtypes.pop())] if len(dtypes) == 1 and None not in dtypes else []
    by_rank: dict[int, list[Axes]] = {}
    for each in types:
        by_rank.setdefault(-1 if each.axes is None else len(each.axes), []).append(each.axes or ())
    if by_rank and -1 not in by_rank and len(by_rank) <= _MAX_SHAPES:
        columns = (zip(*shapes, strict=True) for _, shapes in sorted(by_rank.items(), reverse=True))
        words.append(" or ".join(f"[{', '.join(map(_size, each))}]" for each in columns))
    return " ".join(words)


def _size(axes: Sequence[Axis]) -> str:
    """A name is shown only if every pass has it, or has the same number."""
    names = {str(axis) for axis in axes}
    if len(names) == 1:
        return names.pop()
    sizes = {axis.size for axis in axes}
    return next((axis.name for axis in axes if axis.name), axes[0].number) if len(sizes) == 1 else "?"


def assigned(indexes: Sequence[Index], path: Path) -> Iterator[tuple[Span, str]]:
    """The shape of each variable that is assigned in a file. Scripts know more than runs whose calls we chose."""
    found: dict[ast.AST, tuple[Span, list[TensorType]]] = {}
    for is_script in (True, False):
        settled = set(found)
        for index in (each for each in indexes if each.recording.is_script is is_script):
            for node, observations in (index.recording.history.observed or {}).items():
                is_target = isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Store)
                if is_target and node not in settled and observations[0].site.frame.source.path == path:
                    found.setdefault(node, (observations[0].site.span, []))[1].extend(types_of(index, node))
    for span, types in found.values():
        if label := describe([each._replace(dtype=None) for each in types]):
            yield span, label
