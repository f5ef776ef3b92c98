/** Chooses what to draw. What each loss trains must show at a glance, so the rest is folded in or left for a click. */

import type { GradientMap, MapEdge, MapNode } from "../src/protocol";

/** A node and the optimizers that step it, which are written inside it. */
export interface Card extends MapNode {
  optimizers: { optimizer: MapNode; edge: MapEdge }[];
}

export interface Selection {
  nodes: Card[];
  edges: MapEdge[];
}

/** A cut that a finding blames is always drawn. */
export function isOptional(edge: MapEdge): boolean {
  return edge.kind === "cut" && !edge.hasFinding;
}

export function select(map: GradientMap, withCuts: boolean): Selection {
  const edges = map.edges.filter((edge) => edge.kind !== "update" && (withCuts || !isOptional(edge)));
  const joined = new Set(edges.flatMap(({ source, target }) => [source, target]));
  const updates = map.edges.filter(({ kind }) => kind === "update");
  const folded = new Set(updates.map(({ source }) => source));
  const nodes = map.nodes
    .filter(({ id, kind, hasFinding }) => !folded.has(id) && (kind !== "buffer" || hasFinding || joined.has(id)))
    .map((node) => ({
      ...node,
      optimizers: updates
        .filter(({ target }) => target === node.id)
        .flatMap((edge) => map.nodes.filter(({ id }) => id === edge.source).map((optimizer) => ({ optimizer, edge }))),
    }));
  return { nodes, edges };
}
