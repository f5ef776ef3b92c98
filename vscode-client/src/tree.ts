/** A tree view that is redrawn whole. */

import * as vscode from "vscode";
import type { Location } from "./protocol";

const COLOURS: Partial<Record<string, string>> = {
  pass: "testing.iconPassed",
  info: "problemsInfoIcon.foreground",
  warning: "problemsWarningIcon.foreground",
  error: "problemsErrorIcon.foreground",
  lightbulb: "editorLightBulb.foreground",
};

export class Row extends vscode.TreeItem {
  constructor(
    label: string,
    icon: string,
    readonly children: Row[] = [],
  ) {
    super(label, children.length > 0 ? vscode.TreeItemCollapsibleState.Expanded : vscode.TreeItemCollapsibleState.None);
    const colour = COLOURS[icon];
    this.iconPath = new vscode.ThemeIcon(icon, colour ? new vscode.ThemeColor(colour) : undefined);
    this.tooltip = label;
  }

  running(command: string, ...parameters: unknown[]): this {
    this.command = { command, title: "", arguments: parameters };
    return this;
  }

  revealing(location: Location): this {
    return this.running("gradpath.reveal", location);
  }
}

export class Tree implements vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  private readonly view: vscode.TreeView<Row>;
  private rows: Row[] = [];

  constructor(id: string) {
    this.view = vscode.window.createTreeView<Row>(id, {
      treeDataProvider: {
        onDidChangeTreeData: this.changed.event,
        getTreeItem: (row) => row,
        getChildren: (row) => row?.children ?? this.rows,
      },
    });
  }

  dispose(): void {
    this.view.dispose();
    this.changed.dispose();
  }

  show(message: string, rows: Row[]): void {
    this.view.message = message;
    // Redrawing unchanged rows would lose a click that is under way.
    if (JSON.stringify(rows) !== JSON.stringify(this.rows)) {
      this.rows = rows;
      this.changed.fire();
    }
  }
}
