/** The status bar item: how many of the project's training steps were checked, or what stands in the way. */

import * as vscode from "vscode";
import { PYTHON_DOCUMENTS, type Server } from "./server";
import { summarise } from "./summary";

export class Status implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("gradpath.status", vscode.StatusBarAlignment.Right, 50);
  private readonly subscriptions: vscode.Disposable;

  constructor(private readonly server: Server) {
    this.item.name = "gradpath";
    const draw = () => {
      this.draw();
    };
    this.subscriptions = vscode.Disposable.from(
      this.item,
      server.onDidChangeStatus(draw),
      vscode.window.onDidChangeActiveTextEditor(draw),
    );
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private draw(): void {
    const { state, project } = this.server;
    const trains = Boolean(project?.steps.length);
    void vscode.commands.executeCommand("setContext", "gradpath.trains", trains);

    const document = vscode.window.activeTextEditor?.document;
    const isPython = document && vscode.languages.match(PYTHON_DOCUMENTS, document) > 0;
    if (!isPython && !trains && !project?.mistakes.length) {
      this.item.hide();
      return;
    }
    const { text, sentence, isBroken } = summarise(state, project);
    this.item.text = text;
    this.item.tooltip = sentence;
    this.item.command = state === "running" ? "gradpath.showProject" : "gradpath.showLog";
    this.item.backgroundColor = isBroken ? new vscode.ThemeColor("statusBarItem.errorBackground") : undefined;
    this.item.show();
  }
}
