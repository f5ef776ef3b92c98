"""The answers to `workspace/executeCommand`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from gradpath import catalogue
from gradpath.api import Project, draw_map
from gradpath.lsp.locator import Locator
from gradpath.results import GradpathError, MapEdge, MapNode

MAP = "gradpath.map"
RULE = "gradpath.rule"
PROJECT = "gradpath.project"
APPLY = "gradpath.apply"


def rule_page(name: str) -> str:
    if name not in catalogue.RULES:
        raise GradpathError(f"There is no rule `{name}`.")
    return catalogue.page(name)


def gradient_map(project: Project, path: Path, locator: Locator, cancelled: Callable[[], bool]) -> dict[str, object]:
    def shared(part: MapNode | MapEdge) -> dict[str, object]:
        location = locator.location(part.span) if part.span else None
        return {"kind": part.kind, "label": part.label, "hasFinding": part.has_finding, "location": location}

    found = project.check([path], explain=True, cancelled=cancelled).gradient_map(path)
    return {
        "nodes": [{"id": node.id, **shared(node)} for node in found.nodes],
        "edges": [
            {"source": edge.source, "target": edge.target, "isUnused": edge.is_unused, **shared(edge)}
            for edge in found.edges
        ],
        "mermaid": draw_map(found, "mermaid"),
        "dot": draw_map(found, "dot"),
    }
