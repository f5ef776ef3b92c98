"""Fixes that put the call which was meant in the place of one that PyTorch refuses."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradpath.autograd.faults import Fault
from gradpath.autograd.refusals import Refusal
from gradpath.domain.sites import Site
from gradpath.fixes import expressions, imports, operands
from gradpath.fixes.builders.shapes import suffixed
from gradpath.fixes.case import Candidate, Case, code_at, is_editable, one_edit
from gradpath.record.wording import code, quote
from gradpath.results import Edit


def _calling(site: Site, call: ast.Call, name: str) -> Candidate:
    def edits() -> list[Edit]:
        spelled, imported = imports.spell(code_at(site), name, call)
        return [*imported, expressions.replace(code_at(site), call.func, spelled)]

    return Candidate(f"Use {code(name)} in {quote(site)}", edits, "call")


def for_several(case: Case[Fault[Refusal]]) -> Iterator[Candidate]:
    """For a call that takes each tensor for one number."""
    site, refusal = case.evidence.site, case.evidence.cause
    match site.node if is_editable(site) else None:
        case ast.Call(ast.Name("min" | "max" as name), [_, _], []) as call if refusal.operation == "__bool__":
            yield _calling(site, call, f"torch.{name}")
        case ast.Call(_, [_], []) as call if refusal.operation in ("tensor", "as_tensor", "Tensor"):
            yield _calling(site, call, "torch.stack")


def supported(case: Case[Fault[Refusal]]) -> Iterator[Candidate]:
    site, subject = case.evidence.site, case.evidence.cause.operands[0]
    if subject.is_array:
        for source in operands.sources(case, site, subject):
            yield from suffixed(source, ".copy()", "copy")
    match site.node if is_editable(site) else None:
        case ast.Call(ast.Attribute(_, "rsample")) as call:
            edits = one_edit(expressions.renamed, code_at(site), call, "sample")
            yield Candidate(f"Use `sample` in {quote(site)}", edits, "call")
        case ast.Subscript(value, key):
            parts = [ast.unparse(each) for each in (key.elts if isinstance(key, ast.Tuple) else [key])]
            if parts[-1] == "::-1" and set(parts[:-1]) <= {":"}:
                flipped = f"{expressions.operand(code_at(site).text(value))}.flip({len(parts) - 1})"
                edits = one_edit(expressions.replace, code_at(site), site.node, flipped)
                yield Candidate(f"Use `flip` in {quote(site)}", edits, "call")
