// Bundles the extension and the map's page into dist/, with the licences of the packages that went in.

import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });
const shared = { bundle: true, minify: true, metafile: true, outdir: "dist", target: "es2022" };
const results = await Promise.all([
  build({ ...shared, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"] }),
  build({ ...shared, entryPoints: ["webview/map.ts", "webview/map.css"] }),
]);

const inputs = results.flatMap(({ metafile }) => Object.keys(metafile.inputs));
const packages = new Set(inputs.flatMap((input) => input.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
const notices = [...packages].sort().map((folder) => {
  const licence = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  if (!licence) {
    throw new Error(`${folder} is bundled and has no licence file`);
  }
  return `== ${folder.split("node_modules/").at(-1)} ==\n\n${readFileSync(`${folder}/${licence}`, "utf8")}`;
});
writeFileSync("dist/third-party-licences.txt", notices.join("\n\n"));
