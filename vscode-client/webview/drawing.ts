/** Lays out a gradient map and draws it as SVG. Labels become text nodes and never pass through a parser. */

import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel, type Point } from "@dagrejs/dagre";
import type { GradientMap, Location, MapEdge, MapItem, MapNode } from "../src/protocol";

const NODE_HEIGHT = 44;
const NODE_PADDING = 14;
const LONGEST_LABEL = 36;
const CORNER_RADIUS = { network: 4, buffer: 0, loss: NODE_HEIGHT / 2, optimizer: 10 };
export const EDGE_MEANINGS = {
  gradient: "gradient flows",
  cut: "gradient is cut",
  update: "steps",
  copy: "copies weights",
};

type Reveal = (location: Location) => void;

export function drawMap(map: Pick<GradientMap, "nodes" | "edges">, reveal: Reveal): SVGSVGElement {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  graph.setGraph({ rankdir: "TB", nodesep: 24, edgesep: 18, ranksep: 56, marginx: 8, marginy: 8 });
  // The layout keys plain objects by these names, so it gets ours and not the server's.
  const names = new Map(map.nodes.map(({ id }, index) => [id, `n${String(index)}`]));
  const name = (id: string) => names.get(id) ?? id;
  const boxes = map.nodes.map((node) => {
    const width = Math.max(textWidth(node.label, 12), textWidth(node.kind, 10)) + 2 * NODE_PADDING;
    const box: NodeLabel = { width, height: NODE_HEIGHT };
    graph.setNode(name(node.id), box);
    return { node, box };
  });
  const routes = map.edges.map((edge, index) => {
    const route: EdgeLabel = edge.label ? { width: textWidth(edge.label, 11), height: 16, labelpos: "c" } : {};
    graph.setEdge(name(edge.source), name(edge.target), route, String(index));
    return { edge, route };
  });
  layout(graph);

  const labels = new Map(map.nodes.map(({ id, label }) => [id, label]));
  const { width = 0, height = 0 } = graph.graph();
  return svg(
    "svg",
    { width, height, viewBox: [0, 0, width, height].join(" "), role: "group", "aria-label": "Gradient map" },
    ...routes.map(({ edge, route }) => {
      const ends = [edge.source, edge.target].map((id) => labels.get(id)).join(" → ");
      const description = [ends, EDGE_MEANINGS[edge.kind], edge.label].filter(Boolean).join(": ");
      return interactive(drawEdge(edge, route), edge, description, reveal);
    }),
    ...boxes.map(({ node, box }) => interactive(drawNode(node, box), node, `${node.kind} ${node.label}`, reveal)),
  );
}

/** A short stretch of edge, for the legend. */
export function drawSample(kind: MapEdge["kind"], hasFinding = false): SVGSVGElement {
  const edge = drawEdge({ kind, label: "" }, { points: [1, 16, 32].map((x) => ({ x, y: 6 })) });
  edge.classList.toggle("finding", hasFinding);
  return svg("svg", { width: 34, height: 12, "aria-hidden": "true" }, edge);
}

function drawNode({ kind, label }: MapNode, { x = 0, y = 0, width, height }: NodeLabel): SVGGElement {
  return svg(
    "g",
    { class: `node ${kind}` },
    svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: CORNER_RADIUS[kind] }),
    svg("text", { class: "kind", x, y: y - 9 }, kind),
    svg("text", { class: "label", x, y: y + 7 }, shorten(label)),
  );
}

function drawEdge(
  { kind, label }: Pick<MapEdge, "kind" | "label">,
  { points = [], x = 0, y = 0 }: EdgeLabel,
): SVGGElement {
  const [before = { x, y }, tip = before] = points.slice(-2);
  const angle = (Math.atan2(tip.y - before.y, tip.x - before.x) * 180) / Math.PI;
  const d = curve(points);
  return svg(
    "g",
    { class: `edge ${kind}` },
    svg("path", { class: "target", d }),
    svg("path", { class: "line", d }),
    svg("path", { class: "head", d: "M0 0L-8 4L-8 -4Z", transform: `translate(${at(tip)}) rotate(${String(angle)})` }),
    ...(label ? [svg("text", { x, y }, shorten(label))] : []),
  );
}

/** A path from the first point to the last, with each corner between them rounded. */
function curve(points: Point[]): string {
  const steps = points.map((point, index) => {
    const next = points[index + 1];
    if (index === 0 || !next) {
      return `${index === 0 ? "M" : "L"}${at(point)}`;
    }
    return `Q${at(point)} ${at({ x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  });
  return steps.join("");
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
