/** Draws a gradient map as SVG. Labels become text nodes and never pass through a parser. */

import type { Location, MapEdge, MapItem } from "../src/protocol";
import { type Box, fit, layOut, type Measures, type Point, type Size } from "./layout";
import type { Card, Selection } from "./selection";

const NODE_HEIGHT = 40;
const NODE_PADDING = 10;
const LINE_HEIGHT = 15;
const BEND_RADIUS = 8;
const LONGEST_LABEL = 36;
/** Labels are 12 px. A map that does not fit with 11 px scrolls. */
const SCALE = { least: 11 / 12, most: 1.4 };
const CORNER_RADIUS = { network: 4, buffer: 0, loss: NODE_HEIGHT / 2, optimizer: 10 };
export const EDGE_MEANINGS = {
  gradient: "gradient flows",
  unused: "no step uses this gradient",
  cut: "gradient is cut",
  update: "steps",
  copy: "copies weights",
};

export type EdgeLook = keyof typeof EDGE_MEANINGS;
type Reveal = (location: Location) => void;

const MEASURES: Measures = {
  node: ({ kind, label, optimizers }) => {
    const small = [kind, ...optimizers.map(caption)].map((text) => textWidth(text, 10));
    return {
      width: Math.max(textWidth(label, 12), ...small) + 2 * NODE_PADDING,
      height: NODE_HEIGHT + LINE_HEIGHT * optimizers.length,
    };
  },
  label: (text) => ({ width: textWidth(text, 11) + 6, height: 16 }),
};

export function lookOf({ kind, isUnused }: MapEdge): EdgeLook {
  return isUnused ? "unused" : kind;
}

export async function drawMap(map: Selection, room: Size, reveal: Reveal): Promise<SVGSVGElement> {
  const { width, height, nodes, edges } = await layOut(map, MEASURES, room);
  const scale = Math.min(SCALE.most, Math.max(SCALE.least, fit({ width, height }, room)));
  const labels = new Map(map.nodes.map(({ id, label }) => [id, label]));
  const size = { width: Math.floor(width * scale), height: Math.floor(height * scale) };
  return svg(
    "svg",
    { ...size, viewBox: [0, 0, width, height].join(" "), role: "group", "aria-label": "Gradient map" },
    ...edges.map(({ edge, points, labelBox }) => {
      const ends = [edge.source, edge.target].map((id) => labels.get(id)).join(" → ");
      const description = [ends, EDGE_MEANINGS[lookOf(edge)], edge.label].filter(Boolean).join(": ");
      return interactive(drawEdge(lookOf(edge), points, edge.label, labelBox), edge, description, reveal);
    }),
    ...nodes.flatMap(({ node, box }) => drawCard(node, box, reveal)),
  );
}

/** A short stretch of edge, for the legend. */
export function drawSample(look: EdgeLook, hasFinding = false): SVGSVGElement {
  const edge = drawEdge(
    look,
    [1, 32].map((x) => ({ x, y: 6 })),
  );
  edge.classList.toggle("finding", hasFinding);
  return svg("svg", { width: 34, height: 12, "aria-hidden": "true" }, edge);
}

function caption({ optimizer, edge }: Card["optimizers"][number]): string {
  // An edge has a label if the optimizer only holds the network, and was not seen to step.
  return `${edge.label ? "held by" : "↻"} ${optimizer.label}`;
}

function drawCard(card: Card, box: Box, reveal: Reveal): SVGGElement[] {
  const { kind, label, optimizers } = card;
  const [x, top] = [box.x, box.y - box.height / 2];
  const node = svg(
    "g",
    { class: `node ${kind}` },
    rectangle(box, CORNER_RADIUS[kind]),
    svg("text", { class: "kind", x, y: top + 11 }, kind),
    svg("text", { class: "label", x, y: top + 27 }, shorten(label)),
  );
  const captions = optimizers.map((each, index) => {
    const { optimizer, edge } = each;
    const text = svg("text", { x, y: top + NODE_HEIGHT + 3 + index * LINE_HEIGHT }, shorten(caption(each)));
    const item = { ...optimizer, hasFinding: optimizer.hasFinding || edge.hasFinding };
    const description = `optimizer ${optimizer.label} ${edge.label || EDGE_MEANINGS.update} ${label}`;
    return interactive(svg("g", { class: "caption optimizer" }, text), item, description, reveal);
  });
  return [interactive(node, card, `${kind} ${label}`, reveal), ...captions];
}

function drawEdge(look: EdgeLook, points: Point[], label = "", labelBox?: Box): SVGGElement {
  const [before = { x: 0, y: 0 }, tip = before] = points.slice(-2);
  const angle = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  const d = curve(points);
  return svg(
    "g",
    { class: `edge ${look}` },
    svg("path", { class: "target", d }),
    svg("path", { class: "line", d }),
    svg("path", { class: "head", d: "M0 0L-8 4L-8 -4Z", transform: `translate(${at(tip)}) rotate(${String(angle)})` }),
    ...(labelBox ? [rectangle(labelBox, 3), svg("text", { x: labelBox.x, y: labelBox.y }, shorten(label))] : []),
  );
}

function rectangle({ x, y, width, height }: Box, rx: number): SVGRectElement {
  return svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx });
}

/** A path from the first point to the last, with each corner between them rounded. */
function curve(points: Point[]): string {
  const steps = points.map((point, index) => {
    const [previous, next] = [points[index - 1], points[index + 1]];
    if (!previous || !next) {
      return `${previous ? "L" : "M"}${at(point)}`;
    }
    return `L${at(bendEnd(point, previous))}Q${at(point)} ${at(bendEnd(point, next))}`;
  });
  return steps.join("");
}

function bendEnd(corner: Point, towards: Point): Point {
  const [dx, dy] = [towards.x - corner.x, towards.y - corner.y];
  const part = Math.min(0.5, BEND_RADIUS / Math.hypot(dx, dy));
  return { x: corner.x + dx * part, y: corner.y + dy * part };
}

function interactive(group: SVGGElement, item: MapItem, description: string, reveal: Reveal): SVGGElement {
  const { location, hasFinding } = item;
  group.classList.toggle("finding", hasFinding);
  group.prepend(svg("title", {}, hasFinding ? `${description} (has a finding)` : description));
  if (location) {
    group.setAttribute("role", "link");
    group.setAttribute("tabindex", "0");
    group.addEventListener("click", () => {
      reveal(location);
    });
    group.addEventListener("keydown", ({ key }) => {
      if (key === "Enter") {
        reveal(location);
      }
    });
  }
  return group;
}

function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string | number>,
  ...children: (Node | string)[]
): SVGElementTagNameMap[Tag] {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(value));
  }
  element.append(...children);
  return element;
}

function at({ x, y }: Point): string {
  return `${x.toFixed(1)} ${y.toFixed(1)}`;
}

function shorten(label: string): string {
  const characters = Array.from(label);
  return characters.length > LONGEST_LABEL ? `${characters.slice(0, LONGEST_LABEL - 1).join("")}…` : label;
}

const ruler = document.createElement("canvas").getContext("2d");

/** The sizes passed here are those in map.css. */
function textWidth(label: string, size: number): number {
  if (!ruler) {
    return shorten(label).length * size;
  }
  ruler.font = `${String(size)}px ${getComputedStyle(document.body).getPropertyValue("--vscode-editor-font-family")}`;
  return ruler.measureText(shorten(label)).width;
}
