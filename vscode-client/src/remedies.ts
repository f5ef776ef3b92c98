/** The clicks that help with a training step that was not checked. */

import * as vscode from "vscode";
import { containerOf } from "./navigation";
import type { Remedy } from "./protocol";

export async function applyRemedy(remedy: Remedy, stepUri: string): Promise<void> {
  if (remedy.kind === "environment") {
    await chooseEnvironment(vscode.workspace.getWorkspaceFolder(containerOf(stepUri)));
  } else {
    await addToFile(vscode.Uri.parse(remedy.uri), remedy.line, remedy.text);
  }
}

async function chooseEnvironment(folder?: vscode.WorkspaceFolder): Promise<void> {
  const [chosen] =
    (await vscode.window.showOpenDialog({
      title: "The virtual environment that holds your packages",
      defaultUri: folder?.uri,
      canSelectFolders: true,
      canSelectFiles: false,
    })) ?? [];
  if (!chosen) {
    return;
  }
  // Restricted Mode ignores a workspace's choice.
  const isForFolder = folder && vscode.workspace.isTrusted;
  const target = isForFolder ? vscode.ConfigurationTarget.WorkspaceFolder : vscode.ConfigurationTarget.Global;
  const isInside = isForFolder && vscode.workspace.getWorkspaceFolder(chosen) === folder;
  const value = isInside ? vscode.workspace.asRelativePath(chosen, false) : chosen.fsPath;
  await vscode.workspace.getConfiguration("gradpath", folder).update("environment", value, target);
}

/** Open a file, new if need be, and insert a text for the user to complete and save. */
async function addToFile(uri: vscode.Uri, line: number, text: string): Promise<void> {
  const creation = new vscode.WorkspaceEdit();
  creation.createFile(uri, { ignoreIfExists: true });
  await vscode.workspace.applyEdit(creation);
  const place = new vscode.Position(line, 0);
  const editor = await vscode.window.showTextDocument(uri, { selection: new vscode.Range(place, place) });
  // An earlier click may have inserted it, and the server knows only the saved file.
  if (!editor.document.getText().replaceAll("\r\n", "\n").includes(text)) {
    await editor.edit((edit) => {
      edit.insert(place, text);
    });
  }
}
