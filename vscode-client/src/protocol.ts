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
  scope: string;
  inlayHints: { backward: boolean; step: boolean; buffer: boolean; shape: boolean };
}

export type ServerState = "starting" | "running" | "stopped" | "no-python";

export type Remedy = { title: string } & (
  { kind: "environment" } | { kind: "file"; uri: string; line: number; text: string }
);

export interface TrainingStep {
  label: string;
  location: Location;
  /** Counted from 1, in a notebook that is not open. */
  cell: number | null;
  isChecked: boolean;
  blocker: { message: string; location: Location } | null;
  advice: string;
  remedies: Remedy[];
}

/** The `gradpath/project` notification. */
export interface ProjectStatus {
  isBusy: boolean;
  files: number;
  steps: TrainingStep[];
  /** Mistakes in a settings file or, without a URI, in the editor's settings. */
  mistakes: { message: string; uri: string | null }[];
}

/** One of the results of the `gradpath.why` command. */
export interface Cause {
  rule: string;
  severity: "error" | "warning" | "info";
  message: string;
  location: Location;
  related: { location: Location; message: string }[];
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
  /** A gradient that reaches a network, and that no optimizer step uses. */
  isUnused: boolean;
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
