/** Shows a rule's page, which comes from the server and so needs no network. */

import * as vscode from "vscode";
import manifest from "../package.json";

export const RULE_SCHEME = "gradpath-rule";
const RULES = manifest.contributes.configuration.properties["gradpath.select"].items.examples;

/** Turn the rule's name, in the hover and in the Problems view, into a link to its page. */
export function linkToRulePage(diagnostic: vscode.Diagnostic): void {
  const rule = diagnostic.code;
  if (typeof rule === "string") {
    const target = vscode.Uri.from({ scheme: "command", path: "gradpath.showRule", query: JSON.stringify([rule]) });
    diagnostic.code = { value: rule, target };
  }
}

export function rulePageProvider(page: (rule: string) => Promise<string>): vscode.TextDocumentContentProvider {
  return { provideTextDocumentContent: (uri) => page(uri.path.slice("/".length, -".md".length)) };
}

export async function showRule(rule?: string): Promise<void> {
  rule ??= await vscode.window.showQuickPick(RULES, { placeHolder: "Rule to explain" });
  if (rule) {
    const page = vscode.Uri.from({ scheme: RULE_SCHEME, path: `/${rule}.md` });
    // The preview would hide a failure behind "cannot be found".
    await vscode.workspace.openTextDocument(page);
    await vscode.commands.executeCommand("markdown.showPreviewToSide", page);
  }
}
