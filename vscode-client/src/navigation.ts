/** Names a place that the server sent, in a file or in a notebook's cell, and takes the user there. */

import * as vscode from "vscode";
import type { Location } from "./protocol";

function cellAt(uri: string): vscode.NotebookCell | undefined {
  const wanted = vscode.Uri.parse(uri).toString();
  return vscode.workspace.notebookDocuments
    .flatMap((notebook) => notebook.getCells())
    .find(({ document }) => document.uri.toString() === wanted);
}

/** The file or notebook that holds a document. */
export function containerOf(uri: string): vscode.Uri {
  return cellAt(uri)?.notebook.uri ?? vscode.Uri.parse(uri);
}

export function fileOf({ uri }: Location): string {
  return vscode.workspace.asRelativePath(containerOf(uri));
}

/** The server sees only the code cells of an open notebook, so it numbers a cell only if its notebook is closed. */
export function placeIn({ uri, range }: Location, closedCell: number | null = null): string {
  if (closedCell !== null) {
    return `cell ${String(closedCell)}`;
  }
  const [cell, line] = [cellAt(uri), `line ${String(range.start.line + 1)}`];
  return cell ? `cell ${String(cell.index + 1)}, ${line}` : line;
}

export async function reveal({ uri, range: { start, end } }: Location, viewColumn?: vscode.ViewColumn): Promise<void> {
  const selection = new vscode.Range(start.line, start.character, end.line, end.character);
  // Unlike `showTextDocument`, this opens a closed notebook as a notebook.
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(uri), { selection, viewColumn });
}
