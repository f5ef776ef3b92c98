/** The gradient map's panel. It keeps to one file, under any new name, and follows each new analysis. */

import * as path from "node:path";
import * as vscode from "vscode";
import { containerOf, reveal } from "./navigation";
import type { FromWebview, GradientMap, ToWebview } from "./protocol";
import { PYTHON_DOCUMENTS, type Server } from "./server";

/** One analysis reports on many documents. They share one redrawing. */
const REFRESH_DELAY_MS = 150;

export class MapPanel implements vscode.Disposable {
  private panel?: vscode.WebviewPanel;
  private source?: { uri: vscode.Uri; column?: vscode.ViewColumn };
  private map?: GradientMap;
  private latestRequest = 0;
  private timer?: NodeJS.Timeout;
  private readonly subscription: vscode.Disposable;

  constructor(
    private readonly server: Server,
    private readonly assets: vscode.Uri,
  ) {
    this.subscription = vscode.Disposable.from(
      server.onDidChangeStatus(() => {
        clearTimeout(this.timer);
        this.timer = setTimeout(() => void this.refresh(), REFRESH_DELAY_MS);
      }),
      vscode.workspace.onDidRenameFiles(({ files }) => {
        for (const { oldUri, newUri } of files) {
          this.follow(oldUri, newUri);
        }
      }),
    );
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.subscription.dispose();
    this.panel?.dispose();
  }

  async show(): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    if (editor && vscode.languages.match(PYTHON_DOCUMENTS, editor.document)) {
      this.source = {
        uri: containerOf(editor.document.uri.toString()),
        column: vscode.window.tabGroups.activeTabGroup.viewColumn,
      };
    } else if (!this.panel || !this.source) {
      void vscode.window.showInformationMessage("Put the cursor in a Python file or cell to see its gradient map.");
      return;
    }
    this.panel ??= this.createPanel();
    this.panel.title = titleFor(this.source.uri);
    this.panel.reveal(undefined, true);
    await this.refresh();
  }

  /** The file, or a folder above it, may have moved. */
  private follow(from: vscode.Uri, to: vscode.Uri): void {
    if (this.panel && this.source && `${this.source.uri.path}/`.startsWith(`${from.path}/`)) {
      this.source.uri = to.with({ path: to.path + this.source.uri.path.slice(from.path.length) });
      this.panel.title = titleFor(this.source.uri);
    }
  }

  private createPanel(): vscode.WebviewPanel {
    const panel = vscode.window.createWebviewPanel(
      "gradpath.map",
      "Gradient map",
      { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
      { enableScripts: true, localResourceRoots: [this.assets] },
    );
    panel.webview.html = page(panel.webview, this.assets);
    panel.webview.onDidReceiveMessage((message: FromWebview) => this.receive(message));
    panel.onDidDispose(() => {
      this.panel = undefined;
    });
    return panel;
  }

  private async receive(message: FromWebview): Promise<void> {
    if (message.type === "ready") {
      await this.refresh();
    } else if (message.type === "reveal") {
      await reveal(message.location, this.source?.column);
    } else if (this.map) {
      await vscode.env.clipboard.writeText(this.map[message.notation]);
      vscode.window.setStatusBarMessage("Copied the gradient map", 3000);
    }
  }

  /** A hidden webview loses its page, and asks again when it comes back. */
  private async refresh(): Promise<void> {
    if (!this.panel?.visible || !this.source) {
      return;
    }
    const request = ++this.latestRequest;
    const message = await this.server.map(this.source.uri).then(
      (map): ToWebview => ({ type: "map", map }),
      (error: unknown): ToWebview => ({ type: "problem", message: (error as Error).message }),
    );
    if (request === this.latestRequest) {
      await this.post(message);
    }
  }

  private async post(message: ToWebview): Promise<void> {
    this.map = message.type === "map" ? message.map : undefined;
    await this.panel?.webview.postMessage(message);
  }
}

function titleFor(source: vscode.Uri): string {
  return `Gradient map: ${path.posix.basename(source.path)}`;
}

/** The page holds none of the user's text. That arrives in messages, and is only ever set as text nodes. */
function page(webview: vscode.Webview, assets: vscode.Uri): string {
  const asset = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  const policy = `default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}`;
  return `<!DOCTYPE html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta http-equiv="Content-Security-Policy" content="${policy}">
  <link rel="stylesheet" href="${asset("map.css")}">
  <title>Gradient map</title>
</head>
<body>
  <header hidden>
    <button id="cuts" aria-pressed="false"></button>
    <button id="mermaid">Copy as Mermaid</button>
    <button id="dot">Copy as DOT</button>
  </header>
  <main><p>Analysing…</p></main>
  <footer hidden></footer>
  <script src="${asset("map.js")}"></script>
</body>
</html>`;
}
