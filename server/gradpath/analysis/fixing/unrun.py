"""The names that are mentioned where no run went. Code there may do anything with what it names."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gradpath.analysis.fixing.trial import Trial
from gradpath.domain.values import Bound, Class, Function, Unknown
from gradpath.fixes.case import Name
from gradpath.fixes.code import FUNCTIONS, Code, called_name, code_of, dotted
from gradpath.fixes.imports import meaning
from gradpath.record.recording import Recording

_ANY_NAME = "*"
_READING_VARIABLES = frozenset({"globals", "locals", "eval", "exec", "f_locals", "f_globals", "get_objects"})
"""A run does not follow these to what they give."""
_READING_ATTRIBUTES = frozenset({"vars", "__dict__", "attrgetter", "methodcaller", "getmembers"})


class UnrunCode:
    """Covers the files that the runs read, and those that import an edited one."""

    def __init__(self, edit: Trial, recordings: Sequence[Recording]) -> None:
        self._edit, self._recordings = edit, recordings

    def mentions_none(self, names: Iterable[Name]) -> bool:
        return _ANY_NAME not in self._mentions and not any(
            not name.function or name.function in functions
            for name in names
            for functions in self._mentions.get(name.text, ())
        )

    @cached_property
    def _mentions(self) -> dict[str, list[set[str]]]:
        """For each name, the functions around each mention."""
        workspace = self._edit.analyser.workspace
        paths: set[Path] = {each for path in self._edit.texts for each in workspace.importers(path)}
        paths |= {path for each in self._recordings for path, module in each.modules.items() if module.is_user_code}
        kinds: defaultdict[ast.AST, set[type]] = defaultdict(set)
        for node, seen in (pair for each in self._recordings for pair in each.history.kinds.items()):
            kinds[node] |= seen
        sources = {path: module.source for each in self._recordings for path, module in each.modules.items()}
        found = defaultdict(list)
        for path in paths:
            if not path.is_dir():
                code = code_of(sources.get(path) or workspace.source(path))
                for text, node in _mentions(code):
                    if node not in kinds or _reads_variables(code, node) or _is_given_away(code, node, kinds):
                        found[text].append({each.name for each in code.ancestors(node) if isinstance(each, FUNCTIONS)})
        return found


def _is_given_away(code: Code, node: ast.AST, kinds: Mapping[ast.AST, set[type]]) -> bool:
    """Whether it is a function or a class that is passed to code which we cannot see."""
    calls = (each for each in code.ancestors(node) if isinstance(each, ast.Call) and each.func is not node)
    parent = code.parent(node)
    is_called = isinstance(parent, ast.Call) and parent.func is node
    call = next(calls, None) if kinds[node] & {Function, Bound, Class} and not is_called else None
    # A scheduler or a loader keeps the function that it is made with, and calls it when it likes.
    keeping = {Unknown} if Class in kinds[node] else {Unknown, Class}
    return call is not None and not keeping.isdisjoint(kinds.get(call.func, ()))


def _reads_variables(code: Code, node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in _READING_VARIABLES - {"eval"}
    call = code.parent(node)
    if not isinstance(call, ast.Call) or call.func is not node:
        return False
    return dotted(node) in _READING_VARIABLES or (dotted(node) == "vars" and not call.args)


def _mentions(code: Code) -> Iterator[tuple[str, ast.AST]]:
    nodes = list(ast.walk(code.source.tree))
    renamed = {each.asname: each.name for each in nodes if isinstance(each, ast.alias) and each.asname}
    annotations = [each.annotation for each in nodes if isinstance(each, (ast.arg, ast.AnnAssign))]
    annotations += [each.returns for each in nodes if isinstance(each, FUNCTIONS)]
    types = {inner for each in annotations if each for inner in ast.walk(each)}
    for node in nodes:
        is_updated = isinstance(code.parent(node), ast.AugAssign)
        if isinstance(node, (ast.Name, ast.Attribute)) and (isinstance(node.ctx, ast.Load) or is_updated):
            text = node.attr if isinstance(node, ast.Attribute) else node.id
            if text in _READING_ATTRIBUTES or _reads_variables(code, node):
                yield _ANY_NAME, node
            elif node not in types:
                yield from ((each, node) for each in {text, renamed.get(text, text)})
        elif isinstance(node, ast.Call) and called_name(node) == "getattr" and len(node.args) > 1:
            owner, name = node.args[:2]
            if isinstance(name, ast.Constant):
                yield str(name.value), node
            elif not meaning(code, dotted(owner), node).startswith(("torch", "numpy")):
                yield _ANY_NAME, node
