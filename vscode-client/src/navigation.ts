/** Takes the user to a place that the server named, in a file or in a notebook's cell. */

import * as vscode from "vscode";
import type { Location } from "./protocol";

export function notebookOf(cell: vscode.Uri): vscode.NotebookDocument | undefined {
  const wanted = cell.toString();
  return vscode.workspace.notebookDocuments.find((notebook) =>
    notebook.getCells().some(({ document }) => document.uri.toString() === wanted),
  );
}

export async function reveal({ uri, range: { start, end } }: Location, viewColumn?: vscode.ViewColumn): Promise<void> {
  const selection = new vscode.Range(start.line, start.character, end.line, end.character);
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), { selection, viewColumn });
}
