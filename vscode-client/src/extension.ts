/** Wires the parts together. All analysis is in the server. */

import * as vscode from "vscode";
import { enableFixOnSave } from "./fixOnSave";
import { MapPanel } from "./mapPanel";
import { RULE_SCHEME, rulePageProvider, showRule } from "./rulePages";
import { Server } from "./server";
import { Status } from "./status";

let stopServer: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("gradpath", { log: true });
  const server = new Server(context, log);
  const status = new Status(server);
  const map = new MapPanel(server, vscode.Uri.joinPath(context.extensionUri, "dist"));
  const pages = rulePageProvider((rule) => server.rulePage(rule));
  const commands = {
    "gradpath.showMap": () => map.show(),
    "gradpath.showRule": showRule,
    "gradpath.showCoverage": () => status.showDetails(),
    "gradpath.enableFixOnSave": enableFixOnSave,
    "gradpath.restart": () => server.restart(),
    "gradpath.showLog": () => {
      log.show();
    },
  };
  context.subscriptions.push(
    log,
    status,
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
