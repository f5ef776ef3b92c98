"""Writes a gradient map in Mermaid or DOT. Labels are the user's text, and nothing in them is read as syntax."""

from __future__ import annotations

import re

from gradpath.explain.picture import HOLDS
from gradpath.explain.wording import one_line
from gradpath.results import GradientMap, GradpathError, MapEdge, MapNode

_RED = "#d1242f"
_INK = "#1f2328"
_FILLS = {"network": "#dbeafe", "buffer": "#fef3c7", "loss": "#dcfce7", "optimizer": "#ede9fe"}
_STROKES = {"gradient": _INK, "cut": "#6e7781", "update": "#8250df", "copy": "#0969da"}
_CAPTIONS = {"update": "steps", "copy": "weights"}
_DOT_SHAPES = {"network": "box", "buffer": "cylinder", "loss": "ellipse", "optimizer": "hexagon"}
_DOT_LINES = {
    "gradient": "style=solid, penwidth=1.8",
    "cut": "style=dashed, arrowhead=tee",
    "update": "style=solid, dir=back, arrowtail=empty",
    "copy": "style=dotted, penwidth=1.5, dir=back, arrowtail=empty",
}
_MERMAID_SHAPES = {"network": ("[", "]"), "buffer": ("[(", ")]"), "loss": ("([", "])"), "optimizer": ("{{", "}}")}
_MERMAID_LINES = {"gradient": "==>", "cut": "-.-x", "update": "---", "copy": "---"}
# Mermaid cannot point an arrow against the layout, so these edges are read from the network.
_MERMAID_CAPTIONS = {("update", ""): "stepped by", ("update", HOLDS): "held by", ("copy", ""): "takes weights from"}


def draw(gradient_map: GradientMap, notation: str) -> str:
    if notation not in ("mermaid", "dot"):
        raise GradpathError(f"a map is written in `mermaid` or `dot`, not `{notation}`")
    return "\n".join((_dot if notation == "dot" else _mermaid)(gradient_map)) + "\n"


def _ends(edge: MapEdge) -> tuple[str, str]:
    """Gradient runs from left to right. What changes a network's weights stands to the right of it."""
    return (edge.target, edge.source) if edge.kind in ("update", "copy") else (edge.source, edge.target)


def _colour(part: MapNode | MapEdge) -> str:
    return _RED if part.has_finding else _STROKES.get(part.kind, _INK)


def _dot_text(text: str) -> str:
    # Graphviz reads HTML entities and backslash codes even in a quoted label.
    return '"' + one_line(text).replace("&", "&amp;").replace("\\", "\\\\").replace('"', '\\"') + '"'


def _dot(gradient_map: GradientMap) -> list[str]:
    lines = [
        "digraph gradients {",
        "  graph [rankdir=LR, nodesep=0.3, ranksep=0.6];",
        f'  node [fontname="Helvetica", fontsize=12, style=filled, fontcolor="{_INK}"];',
        '  edge [fontname="Helvetica", fontsize=10];',
    ]
    for node in gradient_map.nodes:
        look = f'shape={_DOT_SHAPES[node.kind]}, fillcolor="{_FILLS[node.kind]}", color="{_colour(node)}"'
        lines.append(f"  {node.id} [label={_dot_text(node.label)}, {look}{', penwidth=2.5' * node.has_finding}];")
    copies = {edge.target for edge in gradient_map.edges if edge.kind == "copy"}
    for kind in ("loss", "network", "optimizer"):
        if column := [node.id for node in gradient_map.nodes if node.kind == kind and node.id not in copies]:
            lines.append(f"  {{ rank=same; {'; '.join(column)}; }}")
    for edge in gradient_map.edges:
        label = _dot_text(edge.label or _CAPTIONS.get(edge.kind, ""))
        look = f'{_DOT_LINES[edge.kind]}, color="{_colour(edge)}", fontcolor="{_colour(edge)}"'
        lines.append(f"  {' -> '.join(_ends(edge))} [label={label}, {look}];")
    return [*lines, "}"]


def _mermaid_text(text: str) -> str:
    # Mermaid reads Markdown, HTML, formulas and icon names inside quotes, but not in its own numeric entities.
    return '"' + re.sub(r"[^\w .,]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", one_line(text)) + '"'


def _mermaid(gradient_map: GradientMap) -> list[str]:
    lines = ["flowchart LR"]
    for node in gradient_map.nodes:
        opening, closing = _MERMAID_SHAPES[node.kind]
        lines.append(f"  {node.id}{opening}{_mermaid_text(node.label or node.kind)}{closing}:::{node.kind}")
    for edge in gradient_map.edges:
        label = _MERMAID_CAPTIONS.get((edge.kind, edge.label), edge.label)
        arrow = _MERMAID_LINES[edge.kind] + (f"|{_mermaid_text(label)}|" if label else "")
        lines.append(f"  {f' {arrow} '.join(_ends(edge))}")
    lines += [f"  classDef {kind} fill:{fill},stroke:{_INK},color:{_INK}" for kind, fill in _FILLS.items()]
    lines += [f"  style {node.id} stroke:{_RED},stroke-width:3px" for node in gradient_map.nodes if node.has_finding]
    edges = enumerate(gradient_map.edges)
    return lines + [f"  linkStyle {number} stroke:{_RED}" for number, edge in edges if edge.has_finding]
