/** Wires the parts together. All analysis is in the server. */

import * as vscode from "vscode";
import { enableFixOnSave } from "./fixOnSave";
import { MapPanel } from "./mapPanel";
import { reveal } from "./navigation";
import { ProjectView } from "./projectView";
import { applyRemedy } from "./remedies";
import { RULE_SCHEME, rulePageProvider, showRule } from "./rulePages";
import { Server } from "./server";
import { Status } from "./status";
import { TracebackView } from "./tracebackView";

let stopServer: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("gradpath", { log: true });
  const server = new Server(context, log);
  const traceback = new TracebackView(server);
  const showProject = () => vscode.commands.executeCommand("gradpath.project.focus");
  const map = new MapPanel(server, vscode.Uri.joinPath(context.extensionUri, "dist"));
  const pages = rulePageProvider((rule) => server.rulePage(rule));
  const commands = {
    "gradpath.showMap": () => map.show(),
    "gradpath.showRule": showRule,
    "gradpath.showProject": showProject,
    // Users may have bound a key to this name.
    "gradpath.showCoverage": showProject,
    "gradpath.explainTraceback": (target?: unknown) => traceback.explain(target),
    "gradpath.explainTerminalSelection": () => traceback.explainTerminalSelection(),
    "gradpath.reveal": reveal,
    "gradpath.remedy": applyRemedy,
    "gradpath.enableFixOnSave": enableFixOnSave,
    "gradpath.restart": () => server.restart(),
    "gradpath.showLog": () => {
      log.show();
    },
  };
  context.subscriptions.push(
    log,
    new Status(server),
    new ProjectView(server),
    traceback,
    map,
    vscode.workspace.registerTextDocumentContentProvider(RULE_SCHEME, pages),
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(name, run)),
  );
  stopServer = () => server.stop();
  void server.restart();
}

export function deactivate(): Promise<void> | undefined {
  return stopServer?.();
}
