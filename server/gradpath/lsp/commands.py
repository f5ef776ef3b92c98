"""The answers to `workspace/executeCommand`."""

from __future__ import annotations

from pathlib import Path

from gradpath import catalogue
from gradpath.api import Result, draw_map
from gradpath.lsp.locator import Locator
from gradpath.results import GradpathError, MapEdge, MapNode

MAP = "gradpath.map"
RULE = "gradpath.rule"


def rule_page(name: str) -> str:
    if name not in catalogue.RULES:
        raise GradpathError(f"There is no rule `{name}`.")
    return catalogue.page(name)


def gradient_map(result: Result, path: Path, locator: Locator) -> dict[str, object]:
    def shared(part: MapNode | MapEdge) -> dict[str, object]:
        location = locator.location(part.span) if part.span else None
        return {"kind": part.kind, "label": part.label, "hasFinding": part.has_finding, "location": location}

    found = result.gradient_map(path)
    return {
        "nodes": [{"id": node.id, **shared(node)} for node in found.nodes],
        "edges": [{"source": edge.source, "target": edge.target, **shared(edge)} for edge in found.edges],
        "mermaid": draw_map(found, "mermaid"),
        "dot": draw_map(found, "dot"),
    }
