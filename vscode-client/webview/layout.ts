/** Places a gradient map's nodes and routes its edges, with the Eclipse Layout Kernel. */

import ELK, { type ElkNode, type ElkPoint, type ElkShape } from "elkjs/lib/elk.bundled.js";
import type { GradientMap, MapEdge, MapNode } from "../src/protocol";

export type Point = ElkPoint;
export interface Size {
  width: number;
  height: number;
}
/** `x` and `y` are the centre. */
export type Box = Point & Size;

export interface Layout extends Size {
  nodes: { node: MapNode; box: Box }[];
  edges: { edge: MapEdge; points: Point[]; labelBox?: Box }[];
}

export interface Measures {
  node(node: MapNode): Size;
  label(text: string): Size;
}

const elk = new ELK();

/** Lay the map out downwards, or sideways if that shows it larger in the room there is. */
export async function layOut(map: GradientMap, measures: Measures, room: Size): Promise<Layout> {
  const scale = ({ width, height }: Size) => Math.min(1, room.width / width, room.height / height);
  const down = await layOutTowards("DOWN", map, measures);
  if (scale(down) === 1) {
    return down;
  }
  const sideways = await layOutTowards("RIGHT", map, measures);
  return scale(sideways) > scale(down) ? sideways : down;
}

async function layOutTowards(direction: string, map: GradientMap, measures: Measures): Promise<Layout> {
  // Routing these backwards puts the optimizers after the networks, and leaves the first row to the losses.
  const backwards = (edge: MapEdge) => edge.kind === "update";
  const graph: ElkNode = await elk.layout<ElkNode>({
    id: "map",
    layoutOptions: {
      "elk.algorithm": "layered",
      "elk.direction": direction,
      "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
      "elk.layered.spacing.nodeNodeBetweenLayers": "34",
      "elk.layered.spacing.edgeNodeBetweenLayers": "18",
      "elk.spacing.edgeNode": "16",
    },
    children: map.nodes.map((node) => ({ id: `node ${node.id}`, ...measures.node(node) })),
    edges: map.edges.map((edge, index) => ({
      id: `edge ${String(index)}`,
      sources: [`node ${backwards(edge) ? edge.target : edge.source}`],
      targets: [`node ${backwards(edge) ? edge.source : edge.target}`],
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
      return { edge, points: backwards(edge) ? points.reverse() : points, labelBox: labels.map(centred)[0] };
    }),
  };
}

function centred({ x = 0, y = 0, width = 0, height = 0 }: ElkShape): Box {
  return { x: x + width / 2, y: y + height / 2, width, height };
}
