/** The command that turns on fix-on-save, for Python files and for notebooks. */

import * as vscode from "vscode";

const FIX_ALL = "source.fixAll.gradpath";

type Actions = Record<string, string | boolean> | string[];

/** Add to the user's other actions on save, in whichever of the two forms they are written. */
function withFixAll(actions: Actions = {}): Actions {
  return Array.isArray(actions) ? [...new Set([...actions, FIX_ALL])] : { ...actions, [FIX_ALL]: "explicit" };
}

export async function enableFixOnSave(): Promise<void> {
  const key = "codeActionsOnSave";
  const editor = vscode.workspace.getConfiguration("editor", { languageId: "python" });
  const stored = editor.inspect<Actions>(key);
  // Objects merge across scopes, but one for Python would hide a general list.
  const inherited = Array.isArray(stored?.globalValue) ? stored.globalValue : undefined;
  await editor.update(
    key,
    withFixAll(stored?.globalLanguageValue ?? inherited),
    vscode.ConfigurationTarget.Global,
    true,
  );

  const notebook = vscode.workspace.getConfiguration("notebook");
  await notebook.update(
    key,
    withFixAll(notebook.inspect<Actions>(key)?.globalValue),
    vscode.ConfigurationTarget.Global,
  );

  const savesItself = vscode.workspace.getConfiguration("files").get("autoSave") !== "off";
  void vscode.window.showInformationMessage(
    `gradpath now applies its safe fixes when you save.${savesItself ? " Auto Save does not trigger them." : ""}`,
  );
}
