/** What gradpath adds to the Language Server Protocol. Types only, so that the webview can import them too. */

export interface Range {
  start: { line: number; character: number };
  end: { line: number; character: number };
}

export interface Location {
  uri: string;
  range: Range;
}

/** Sent as `initializationOptions`, and as the `gradpath` section of `workspace/didChangeConfiguration`. */
export interface Settings {
  select: string[];
  ignore: string[];
  environment: string;
  inlayHints: { backward: boolean; step: boolean; buffer: boolean };
}

/** The `gradpath/coverage` notification: how many of a document's backward calls were followed. */
export interface Coverage {
  uri: string;
  traced: number;
  total: number;
  blocked: { range: Range; detail: string }[];
}

export interface MapItem {
  label: string;
  hasFinding: boolean;
  location: Location | null;
}

export interface MapNode extends MapItem {
  id: string;
  kind: "network" | "buffer" | "loss" | "optimizer";
}

export interface MapEdge extends MapItem {
  source: string;
  target: string;
  kind: "gradient" | "cut" | "update" | "copy";
}

/** The result of the `gradpath.map` command. */
export interface GradientMap {
  nodes: MapNode[];
  edges: MapEdge[];
  mermaid: string;
  dot: string;
}

export type ToWebview = { type: "map"; map: GradientMap } | { type: "problem"; message: string };

export type FromWebview =
  { type: "ready" } | { type: "reveal"; location: Location } | { type: "copy"; notation: "mermaid" | "dot" };
