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

function withTabs(): Set<string> {
  return new Set(urisIn(vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs)));
}

/** A server that starts is sent these as if they were open. */
export function withoutTabs(): string[] {
  const shown = withTabs();
  const documents = [...vscode.workspace.textDocuments, ...vscode.workspace.notebookDocuments];
  return documents
    .filter(({ uri }) => uri.scheme === "file")
    .map(({ uri }) => uri.toString())
    .filter((uri) => !shown.has(uri));
}

export function followTabs(tell: (uri: string, hasTab: boolean) => void): vscode.Disposable {
  return vscode.window.tabGroups.onDidChangeTabs(({ opened, closed }) => {
    const shown = withTabs();
    for (const uri of new Set(urisIn([...opened, ...closed]))) {
      tell(uri, shown.has(uri));
    }
  });
}
