/** Places a gradient map's nodes and routes its edges, with the Eclipse Layout Kernel. */

import ELK, { type ElkNode, type ElkPoint, type ElkShape } from "elkjs/lib/elk.bundled.js";
import type { MapEdge } from "../src/protocol";
import type { Card, Selection } from "./selection";

export type Point = ElkPoint;
export interface Size {
  width: number;
  height: number;
}
/** `x` and `y` are the centre. */
export type Box = Point & Size;

export interface Layout extends Size {
  nodes: { node: Card; box: Box }[];
  edges: { edge: MapEdge; points: Point[]; labelBox?: Box }[];
}

export interface Measures {
  node(node: Card): Size;
  label(text: string): Size;
}

const elk = new ELK();

/** How much a layout must shrink, or can grow, to fill the room. */
export function fit({ width, height }: Size, room: Size): number {
  return Math.min(room.width / width, room.height / height);
}

/** Lay the map out from left to right, or downwards if that shows it larger in the room there is. */
export async function layOut(map: Selection, measures: Measures, room: Size): Promise<Layout> {
  const sideways = await layOutTowards("RIGHT", map, measures);
  if (fit(sideways, room) >= 1) {
    return sideways;
  }
  const down = await layOutTowards("DOWN", map, measures);
  return fit(down, room) > fit(sideways, room) ? down : sideways;
}

async function layOutTowards(direction: string, map: Selection, measures: Measures): Promise<Layout> {
  const graph: ElkNode = await elk.layout<ElkNode>({
    id: "map",
    layoutOptions: {
      "elk.algorithm": "layered",
      "elk.direction": direction,
      "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
      "elk.layered.spacing.nodeNodeBetweenLayers": "26",
      "elk.layered.spacing.edgeNodeBetweenLayers": "14",
      "elk.padding": "[top=4,left=4,bottom=4,right=4]",
      "elk.spacing.edgeNode": "16",
    },
    children: map.nodes.map((node) => ({ id: `node ${node.id}`, ...measures.node(node) })),
    edges: map.edges.map((edge, index) => ({
      id: `edge ${String(index)}`,
      sources: [`node ${edge.source}`],
      targets: [`node ${edge.target}`],
      labels: edge.label
        ? [{ text: edge.label, ...measures.label(edge.label), layoutOptions: { "elk.edgeLabels.inline": "true" } }]
        : [],
    })),
  });
  return {
    width: graph.width ?? 0,
    height: graph.height ?? 0,
    nodes: map.nodes.map((node, index) => ({ node, box: centred(graph.children?.[index] ?? {}) })),
    edges: map.edges.map((edge, index) => {
      const { sections = [], labels = [] } = graph.edges?.[index] ?? {};
      const points = sections.flatMap(({ startPoint, bendPoints = [], endPoint }) => [
        startPoint,
        ...bendPoints,
        endPoint,
      ]);
      return { edge, points, labelBox: labels.map(centred)[0] };
    }),
  };
}

function centred({ x = 0, y = 0, width = 0, height = 0 }: ElkShape): Box {
  return { x: x + width / 2, y: y + height / 2, width, height };
}
