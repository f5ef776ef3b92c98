/** The page inside the gradient map's panel. */

import type { FromWebview, MapEdge, ToWebview } from "../src/protocol";
import { drawMap, drawSample, EDGE_MEANINGS } from "./drawing";

const host = acquireVsCodeApi();
const [header, main, footer] = [element("header"), element("main"), element("footer")];
let shown = "";
let drawn = Promise.resolve();

function element(selector: string): HTMLElement {
  const found = document.querySelector<HTMLElement>(selector);
  if (!found) {
    throw new Error(`The page has no ${selector}`);
  }
  return found;
}

function send(message: FromWebview): void {
  host.postMessage(message);
}

function html(tag: string, ...children: (Node | string)[]): HTMLElement {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

async function show(message: ToWebview): Promise<void> {
  const map = message.type === "map" && message.map.nodes.length > 0 ? message.map : undefined;
  header.hidden = footer.hidden = !map;
  if (!map) {
    const empty = "gradpath found no networks, losses or optimizers that this file uses.";
    main.replaceChildren(html("p", message.type === "problem" ? message.message : empty));
    return;
  }
  const drawing = await drawMap(map, main.getBoundingClientRect(), (location) => {
    send({ type: "reveal", location });
  });
  main.replaceChildren(drawing);
  const kinds = (Object.keys(EDGE_MEANINGS) as MapEdge["kind"][]).filter((kind) =>
    map.edges.some((edge) => edge.kind === kind),
  );
  footer.replaceChildren(...kinds.map((kind) => html("span", drawSample(kind), EDGE_MEANINGS[kind])));
  if ([...map.nodes, ...map.edges].some(({ hasFinding }) => hasFinding)) {
    footer.append(html("span", drawSample("gradient", true), "has a finding"));
  }
}

window.addEventListener("message", ({ data }: MessageEvent<ToWebview>) => {
  // Redrawing an unchanged map would lose the focus, and a click that is under way.
  const next = JSON.stringify(data);
  if (next !== shown) {
    shown = next;
    drawn = drawn
      .then(() => show(data))
      .catch((error: unknown) => show({ type: "problem", message: `The map could not be drawn: ${String(error)}` }));
  }
});

for (const notation of ["mermaid", "dot"] as const) {
  element(`#${notation}`).addEventListener("click", () => {
    send({ type: "copy", notation });
  });
}
element("#zoom").addEventListener("click", () => {
  element("#zoom").ariaPressed = String(main.classList.toggle("actual-size"));
});

send({ type: "ready" });
