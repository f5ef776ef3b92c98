/** The page inside the gradient map's panel. */

import type { FromWebview, ToWebview } from "../src/protocol";
import { drawMap, drawSample, EDGE_MEANINGS, lookOf } from "./drawing";
import { isOptional, select } from "./selection";

/** The padding of `main` in map.css, and a little more so that rounding brings no scroll bar. */
const MARGIN = 20;

const host = acquireVsCodeApi<{ withCuts: boolean }>();
const [header, main, footer, cutsButton] = [element("header"), element("main"), element("footer"), element("#cuts")];
let withCuts = host.getState()?.withCuts ?? false;
let latest: ToWebview | undefined;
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
  const selection = select(map, withCuts);
  const cuts = map.edges.filter(isOptional).length;
  cutsButton.hidden = cuts === 0;
  cutsButton.ariaPressed = String(withCuts);
  cutsButton.textContent = `Show cuts (${String(cuts)})`;

  const looks = new Set(selection.edges.map(lookOf));
  footer.replaceChildren(...[...looks].map((look) => html("span", drawSample(look), EDGE_MEANINGS[look])));
  if (selection.nodes.some(({ optimizers }) => optimizers.length > 0)) {
    footer.append(html("span", "↻ stepped by"));
  }
  if ([...map.nodes, ...map.edges].some(({ hasFinding }) => hasFinding)) {
    footer.append(html("span", drawSample("gradient", true), "has a finding"));
  }

  const room = { width: main.offsetWidth - MARGIN, height: main.offsetHeight - MARGIN };
  const drawing = await drawMap(selection, room, (location) => {
    send({ type: "reveal", location });
  });
  main.replaceChildren(drawing);
}

function redraw(): void {
  drawn = drawn
    .then(async () => {
      // Redrawing an unchanged map would lose the focus, and a click that is under way.
      const next = JSON.stringify([latest, withCuts, innerWidth, innerHeight]);
      if (latest && next !== shown) {
        shown = next;
        await show(latest);
      }
    })
    .catch((error: unknown) => show({ type: "problem", message: `The map could not be drawn: ${String(error)}` }));
}

window.addEventListener("message", ({ data }: MessageEvent<ToWebview>) => {
  latest = data;
  redraw();
});
window.addEventListener("resize", redraw);

for (const notation of ["mermaid", "dot"] as const) {
  element(`#${notation}`).addEventListener("click", () => {
    send({ type: "copy", notation });
  });
}
cutsButton.addEventListener("click", () => {
  withCuts = !withCuts;
  host.setState({ withCuts });
  redraw();
});

send({ type: "ready" });
