/** The status bar item: how much of the active file was traced, or why the server is not running. */

import * as vscode from "vscode";
import { notebookOf, reveal } from "./navigation";
import type { Coverage } from "./protocol";
import { PYTHON_DOCUMENTS, type Server, type ServerState } from "./server";

const NOT_RUNNING = {
  starting: { text: "$(loading~spin) gradpath", tooltip: "Starting the server" },
  stopped: { text: "$(error) gradpath stopped", tooltip: "The server is not running. Click for the log." },
  "no-python": { text: "$(error) gradpath needs Python", tooltip: "Found no Python 3.10 or later. Click for the log." },
};

export class Status implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("gradpath.status", vscode.StatusBarAlignment.Right, 50);
  private readonly coverage = new Map<string, Coverage>();
  private readonly subscriptions: vscode.Disposable;
  private state: ServerState = "starting";

  constructor(server: Server) {
    this.item.name = "gradpath";
    this.subscriptions = vscode.Disposable.from(
      this.item,
      server.onDidChangeState((state) => {
        if (state !== "running") {
          this.coverage.clear();
        }
        this.state = state;
        this.draw();
      }),
      server.onDidAnalyse((coverage) => {
        this.coverage.set(vscode.Uri.parse(coverage.uri).toString(), coverage);
        this.draw();
      }),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.coverage.delete(uri.toString())),
      vscode.window.onDidChangeActiveTextEditor(() => {
        this.draw();
      }),
    );
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  /** List the backward calls that were not traced, and the commands that a user may want next. */
  async showDetails(): Promise<void> {
    const reports = this.activeCoverage();
    const blocked = reports.flatMap(({ uri, blocked }) =>
      blocked.map(({ range, detail }) => ({
        label: `$(warning) Not traced: line ${String(range.start.line + 1)}`,
        detail,
        run: () => reveal({ uri, range }),
      })),
    );
    const commands = Object.entries({
      "gradpath.showMap": "$(type-hierarchy) Show Gradient Map",
      "gradpath.showLog": "$(output) Show Log",
      "gradpath.restart": "$(debug-restart) Restart Server",
    }).map(([command, label]) => ({ label, run: () => vscode.commands.executeCommand(command) }));
    const choice = await vscode.window.showQuickPick([...blocked, ...commands], { title: summarise(reports).tooltip });
    await choice?.run();
  }

  /** What is known of the active file or, in a notebook, of each of its cells. */
  private activeCoverage(): Coverage[] {
    const uri = vscode.window.activeTextEditor?.document.uri;
    const cells = uri && notebookOf(uri)?.getCells();
    const uris = cells?.map(({ document }) => document.uri) ?? (uri ? [uri] : []);
    return uris.flatMap((each) => this.coverage.get(each.toString()) ?? []);
  }

  private draw(): void {
    const document = vscode.window.activeTextEditor?.document;
    if (!document || !vscode.languages.match(PYTHON_DOCUMENTS, document)) {
      this.item.hide();
      return;
    }
    const reports = this.activeCoverage();
    const hasBackward = reports.some(({ total }) => total > 0);
    void vscode.commands.executeCommand("setContext", "gradpath.hasBackward", hasBackward);

    const { text, tooltip } = this.state === "running" ? summarise(reports) : NOT_RUNNING[this.state];
    const broken = this.state === "stopped" || this.state === "no-python";
    this.item.text = text;
    this.item.tooltip = tooltip;
    this.item.command = this.state === "running" ? "gradpath.showCoverage" : "gradpath.showLog";
    this.item.backgroundColor = broken ? new vscode.ThemeColor("statusBarItem.errorBackground") : undefined;
    this.item.show();
  }
}

function summarise(reports: Coverage[]): { text: string; tooltip: string } {
  if (reports.length === 0) {
    return { text: "gradpath", tooltip: "This file has not been analysed" };
  }
  const traced = reports.reduce((sum, report) => sum + report.traced, 0);
  const total = reports.reduce((sum, report) => sum + report.total, 0);
  if (total === 0) {
    return { text: "gradpath", tooltip: "This file has no backward call" };
  }
  return {
    text: `${traced < total ? "$(warning) " : ""}gradpath: ${String(traced)}/${String(total)} traced`,
    tooltip: `Traced ${String(traced)} of ${String(total)} backward ${total === 1 ? "call" : "calls"} in this file`,
  };
}
