/** VS Code can keep a document open for minutes after its last tab has gone, so tabs are what the server must follow. */

import * as vscode from "vscode";

function urisIn(tabs: readonly vscode.Tab[]): string[] {
  return tabs.flatMap(({ input }) => {
    if (input instanceof vscode.TabInputText || input instanceof vscode.TabInputNotebook) {
      return [input.uri.toString()];
    }
    const isDiff = input instanceof vscode.TabInputTextDiff || input instanceof vscode.TabInputNotebookDiff;
    return isDiff ? [input.modified.toString()] : [];
  });
}

export function followTabs(tell: (uri: string, hasTab: boolean) => void): vscode.Disposable {
  return vscode.window.tabGroups.onDidChangeTabs(({ opened, closed }) => {
    const shown = new Set(urisIn(vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs)));
    for (const uri of new Set(urisIn([...opened, ...closed]))) {
      tell(uri, shown.has(uri));
    }
  });
}
