"""Whether a fix is proved to change nothing but the crash, in every program that reads an edited file."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gradpath.analysis import Entry
from gradpath.analysis.fixing.trial import Step, Trial
from gradpath.analysis.planning import MAX_IMPORTING_SCRIPTS
from gradpath.domain.sites import Site, call_string
from gradpath.domain.values import Bound, Function, Instance, Unknown
from gradpath.fixes.case import Comparison, Name
from gradpath.fixes.code import FUNCTIONS, Code, called_name, code_of, dotted
from gradpath.fixes.learning import learning_of
from gradpath.fixes.proofs.uses import function_names
from gradpath.record.recording import Recording
from gradpath.results import Severity
from gradpath.rules import RULES

_ANY_NAME = "*"


def is_safe(trial: Trial, steps: Sequence[Step], entries: Sequence[Entry]) -> bool:
    if not all(step.candidate.proof and step.case.finding.severity is Severity.ERROR for step in steps):
        return False
    # At the limit, more scripts may import the file than were followed.
    if sum(not entry.definition for entry in entries) >= MAX_IMPORTING_SCRIPTS:
        return False
    return all(_keeps_gradients(trial, entry) for entry in entries) and all(_is_proved(each, entries) for each in steps)


def _keeps_gradients(trial: Trial, entry: Entry) -> bool:
    before, after = trial.recordings(entry) or (None, None)
    if before is None or after is None or not (before.is_complete and after.is_complete) or before.defaults_only:
        return False
    # If a loss lacks its gradient because of the edited line, that line needs more than this repair.
    lost = [each.location for each, _ in trial.runs(entry)[0].diagnoses if RULES[each.rule].loses_gradient]
    edited = {(path, line) for path, each in trial.differences.items() for line in each.changed_lines()}
    is_lost = any((span.path, span.line) in edited for span in lost)
    return not is_lost and learning_of(before).is_unchanged_in(learning_of(after))


def _is_proved(step: Step, entries: Sequence[Entry]) -> bool:
    edit, proof = step.edit, step.candidate.proof
    pairs = [pair for entry in entries if (pair := edit.recordings(entry))]
    if proof is None or len(pairs) < len(entries):
        return False
    unrun = _UnrunCode(edit, [after for _, after in pairs])

    def is_edited(site: Site) -> bool:
        span = site.user().span
        difference = edit.differences.get(span.path)
        return difference is not None and not difference.new_lines().isdisjoint(range(span.line, span.end_line + 1))

    for before, after in pairs:
        observed = (seen for seen in (after.history.observed or {}).values() if is_edited(seen[0].site))
        sites = [each.site for seen in observed for each in seen]
        # The record keeps a sample of each expression's values. It must have one from every caller.
        sampled = {call_string(site)[1:] for site in sites}
        if any(is_edited(node.site) and call_string(node.site.user())[1:] not in sampled for node in after.nodes):
            return False
        # A caller that was not followed may pass the edited code anything, and expect anything back.
        frames = {each.frame for site in sites for each in site.stack()}
        if any(type(frame.receiver) is Instance and frame.receiver.escaped for frame in frames):
            return False
        callers = {name for frame in frames for name in function_names(frame)}
        if not unrun.mentions_none(callers) or not proof(Comparison(before, after, is_edited, unrun.mentions_none)):
            return False
    return True


class _UnrunCode:
    """The names that are mentioned where no run went, in the files that were read and those that import an edit."""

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
                    if text == _ANY_NAME or node not in kinds or _is_given_away(code, node, kinds):
                        found[text].append({each.name for each in code.ancestors(node) if isinstance(each, FUNCTIONS)})
        return found


def _is_given_away(code: Code, node: ast.AST, kinds: Mapping[ast.AST, set[type]]) -> bool:
    """Whether it is a function that is passed to code which we cannot see."""
    calls = (each for each in code.ancestors(node) if isinstance(each, ast.Call))
    call = next(calls, None) if kinds[node] & {Function, Bound} else None
    return call is not None and call.func is not node and Unknown in kinds.get(call.func, ())


def _reads_any_name(call: ast.Call) -> bool:
    name = dotted(call.func)
    return name in ("globals", "locals", "eval", "exec") or (name == "vars" and not call.args)


def _mentions(code: Code) -> Iterator[tuple[str, ast.AST]]:
    nodes = list(ast.walk(code.source.tree))
    renamed = {each.asname: each.name for each in nodes if isinstance(each, ast.alias) and each.asname}
    annotations = [each.annotation for each in nodes if isinstance(each, (ast.arg, ast.AnnAssign))]
    annotations += [each.returns for each in nodes if isinstance(each, FUNCTIONS)]
    types = {inner for each in annotations if each for inner in ast.walk(each)}
    for node in nodes:
        parent = code.parent(node)
        is_updated = isinstance(parent, ast.AugAssign)
        if isinstance(node, (ast.Name, ast.Attribute)) and (isinstance(node.ctx, ast.Load) or is_updated):
            text = node.attr if isinstance(node, ast.Attribute) else node.id
            if node not in types:
                yield from ((each, node) for each in {text, renamed.get(text, text)})
        elif isinstance(node, ast.Call) and _reads_any_name(node):
            yield _ANY_NAME, node
        elif isinstance(node, ast.Constant) and parent and called_name(parent) == "getattr":
            yield str(node.value), parent
