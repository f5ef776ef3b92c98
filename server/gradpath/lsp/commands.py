"""The answers to `workspace/executeCommand`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from gradpath import catalogue
from gradpath.api import Project, draw_map
from gradpath.lsp.locator import Locator
from gradpath.lsp.markers import bugs, story
from gradpath.results import GradpathError, MapEdge, MapNode, Span

MAP = "gradpath.map"
RULE = "gradpath.rule"
PROJECT = "gradpath.project"
WHY = "gradpath.why"
APPLY = "gradpath.apply"


def rule_page(name: str) -> str:
    if name not in catalogue.RULES:
        raise GradpathError(f"There is no rule `{name}`.")
    return catalogue.page(name)


def causes(project: Project, log: str, locator: Locator, cancelled: Callable[[], bool]) -> list[dict[str, object]]:
    def told(span: Span, message: str) -> dict[str, object]:
        return {"location": locator.location(span), "message": locator.placed(span, message)}

    return [
        {
            "rule": finding.rule,
            "severity": finding.severity.value,
            **told(finding.location, finding.message),
            "related": [told(step.span, step.message) for step in story(finding)],
        }
        for finding, *_ in bugs(project.why(log, cancelled=cancelled))
    ]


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
