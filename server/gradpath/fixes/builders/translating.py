"""Keeps a computation in torch where it went through NumPy on its way to a loss."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from gradpath.autograd.faults import Fault, NumpyUse
from gradpath.autograd.graph import Tensor
from gradpath.autograd.objects import is_module
from gradpath.domain.sites import Site
from gradpath.domain.values import List
from gradpath.fixes import expressions, imports
from gradpath.fixes.case import Candidate, Case, code_at
from gradpath.fixes.code import Code, called_name, dotted, method_call
from gradpath.fixes.proofs import onward
from gradpath.fixes.statements import Unsuitable
from gradpath.record.wording import quote
from gradpath.results import Edit

_ELEMENTWISE = {
    **{name: name for name in ("abs", "cos", "exp", "log", "log1p", "sign", "sin", "sqrt", "square", "tanh", "clip")},
    "absolute": "abs",
    "power": "pow",
    "copy": "clone",
}
"""The torch function that takes the same arguments and gives the same values."""
_REDUCING = {"sum": "sum", "mean": "mean", "max": "amax", "amax": "amax", "min": "amin", "amin": "amin"}
_JOINING = {"concatenate": "cat", "stack": "stack", "hstack": "hstack", "vstack": "vstack"}
_SHARED_MEMBERS = frozenset({"sum", "mean", "reshape", "squeeze", "flatten", "clip", "shape", "ndim", "float", "to"})
"""They mean for a tensor what they mean for an array, or only a tensor has them."""
_CONSTRUCTORS = frozenset({"from_numpy", "tensor", "as_tensor", "Tensor", "FloatTensor"})


def is_in_forward_pass(case: Case[Fault[NumpyUse]]) -> bool:
    """Whether the converted value goes on into the prediction that it is a part of, and not to an environment."""
    site = case.evidence.site.user()
    if not onward.is_prediction(case.recording, site.node, case.evidence.node):
        return False
    if any(is_module(each.frame.receiver) for each in site.stack()):
        return True
    reads = onward.onward(case.recording, [site.node]).uses.reads
    plain = (use for use in reads if not isinstance(use.value, Tensor))
    return all(use.site.frame.function is site.frame.function for use in plain)


def torch_operations(case: Case[Fault[NumpyUse]]) -> Iterator[Candidate]:
    site = case.evidence.site.user()
    if isinstance(site.node, ast.Call):
        title = f"Use torch in place of NumPy from {quote(site)} on, which keeps the gradient"
        yield Candidate(title, _Translation(case, site).edits, "torch", is_whole=True)


class _Translation:
    """Rewrites each NumPy call on the way from a conversion back to torch. Raises `Unsuitable` at one that it lacks."""

    def __init__(self, case: Case[object], conversion: Site) -> None:
        self._case, self._conversion = case, conversion
        self._calls: dict[ast.AST, Site] = {conversion.node: conversion}
        self._added: list[Edit] = []

    def edits(self) -> list[Edit]:
        uses = onward.onward(self._case.recording, [self._conversion.node]).uses
        if uses.writes:
            raise Unsuitable
        for use in uses.reads:
            if not isinstance(use.value, Tensor):
                self._note(use.site)
        outermost = [
            site
            for node, site in self._calls.items()
            if not any(each in self._calls for each in list(code_at(site).ancestors(node))[1:])
        ]
        edits = [
            expressions.replace(code_at(each), each.node, self._text(code_at(each), each.node)) for each in outermost
        ]
        return [*self._added, *edits]

    def _note(self, use: Site) -> None:
        code = code_at(use)
        parent = code.parent(use.node)
        if isinstance(parent, ast.Attribute) and parent.attr not in _SHARED_MEMBERS:
            if parent.attr != "copy":
                raise Unsuitable
            parent = code.parent(parent)
        elif not isinstance(parent, ast.Call) or not (_is_numpy(code, parent) or called_name(parent) in _CONSTRUCTORS):
            return
        if parent is not None:
            self._calls[parent] = Site(parent, use.frame)

    def _text(self, code: Code, node: ast.AST) -> str:
        if isinstance(node, ast.Call) and node in self._calls:
            return self._call(code, node)
        # The expression stays, around the calls inside it.
        inner = [each for each in ast.walk(node) if each in self._calls]
        top = [each for each in inner if not any(o is not each and code.encloses(o, each) for o in inner)]
        rest, text = code.source.span(node), ""
        for each in sorted(top, key=lambda call: (code.source.span(call).line, code.source.span(call).column)):
            part = code.source.span(each)
            text += code.source.text_at(replace(rest, end_line=part.line, end_column=part.column))
            text += self._text(code, each)
            rest = replace(rest, line=part.end_line, column=part.end_column)
        return text + code.source.text_at(rest)

    def _call(self, code: Code, call: ast.Call) -> str:
        name, method = called_name(call), method_call(call)
        if method and not _is_numpy(code, call) and name in ("numpy", "copy"):
            receiver = method[0]
            while name == "numpy" and (inner := method_call(receiver)) and inner[1] == "cpu":
                receiver = inner[0]
            is_fresh = name == "numpy" or receiver in self._calls
            return expressions.operand(self._text(code, receiver)) + ("" if is_fresh else ".clone()")
        if not call.args:
            raise Unsuitable
        first, rest = self._text(code, call.args[0]), [self._text(code, each) for each in call.args[1:]]
        options = {each.arg: code.text(each.value) for each in call.keywords}
        if name in _CONSTRUCTORS and not rest and options.keys() <= {"dtype", "device"}:
            moves = ", ".join(f"{key}={value}" for key, value in options.items())
            return expressions.operand(first) + (moves and f".to({moves})")
        if name in _JOINING and options.keys() <= {"axis"} and self._is_list(call.args[0]):
            return self._torch(code, call, _JOINING[name], first, *rest, *options.values())
        if self._is_list(call.args[0]):
            first = self._torch(code, call, "stack", first)
        if name in ("array", "asarray") and not rest and not options:
            return expressions.operand(first)
        if name in _ELEMENTWISE and not options and not any(map(self._case.values, call.args[1:])):
            return self._torch(code, call, _ELEMENTWISE[name], first, *rest)
        axis = [*rest, *[options.pop("axis")]] if "axis" in options else rest
        if name == "flip" and len(axis) == 1 and not options:
            return f"{expressions.operand(first)}.flip({axis[0]})"
        if name in _REDUCING and len(axis) <= 1 and options.keys() <= {"keepdims"}:
            kept = [f"keepdim={value}" for value in options.values()]
            return f"{expressions.operand(first)}.{_REDUCING[name]}({', '.join((*axis, *kept))})"
        raise Unsuitable

    def _is_list(self, expression: ast.expr) -> bool:
        return self._case.kinds(expression) == {List}

    def _torch(self, code: Code, at: ast.AST, function: str, *arguments: str) -> str:
        name, added = imports.spell(code, f"torch.{function}", at)
        self._added += added
        return f"{name}({', '.join(arguments)})"


def _is_numpy(code: Code, call: ast.Call) -> bool:
    return imports.meaning(code, dotted(call.func), call).startswith("numpy.")
