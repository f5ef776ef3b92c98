/** Reads the user's choices: gradpath's settings, and the interpreter selected in the Python extension. */

import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Settings } from "./protocol";

/** The part of the Python extension's API that is used here. */
interface PythonApi {
  environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
    resolveEnvironment(environment: { path: string }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
    onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
  };
}

/** Follows the interpreter selected in the Python extension, which is optional. */
export class SelectedPython implements vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  private subscription?: vscode.Disposable;
  readonly onDidChange = this.changed.event;

  constructor(private readonly log: vscode.LogOutputChannel) {}

  /** The interpreter's path, or "". In Restricted Mode the choice could be the workspace's, so there is none. */
  async path(folder = vscode.workspace.workspaceFolders?.[0]?.uri): Promise<string> {
    const extension = vscode.extensions.getExtension<PythonApi>("ms-python.python");
    if (!extension || !vscode.workspace.isTrusted) {
      return "";
    }
    try {
      const { environments } = await extension.activate();
      this.subscription ??= environments.onDidChangeActiveEnvironmentPath(() => {
        this.changed.fire();
      });
      const active = environments.getActiveEnvironmentPath(folder);
      return (await environments.resolveEnvironment(active))?.executable.uri?.fsPath ?? "";
    } catch (error) {
      this.log.warn(`The Python extension did not name an interpreter: ${String(error)}`);
      return "";
    }
  }

  dispose(): void {
    this.subscription?.dispose();
    this.changed.dispose();
  }
}

/** The settings of one workspace folder, or of the window. */
export function serverSettings(selectedPython: string, folder?: vscode.Uri): Settings {
  const section = vscode.workspace.getConfiguration("gradpath", folder);
  const isFoldersOwn = section.inspect("environment")?.workspaceFolderValue !== undefined;
  const root =
    ((isFoldersOwn ? folder : undefined) ?? vscode.workspace.workspaceFolders?.[0]?.uri)?.fsPath ?? homedir();
  const environment = expandHome(section.get("environment", "")).replace("${workspaceFolder}", () => root);
  return {
    select: section.get("select", []),
    ignore: section.get("ignore", []),
    environment: environment ? path.resolve(root, environment) : selectedPython,
    scope: section.get("scope", "project"),
    inlayHints: {
      backward: section.get("inlayHints.backward", true),
      step: section.get("inlayHints.step", true),
      buffer: section.get("inlayHints.buffer", true),
      shape: section.get("inlayHints.shape", false),
    },
  };
}

export function interpreterSetting(): string {
  return expandHome(vscode.workspace.getConfiguration("gradpath").get("interpreter", ""));
}

function expandHome(file: string): string {
  return file.trim().replace(/^~(?=[\\/])/, homedir);
}
