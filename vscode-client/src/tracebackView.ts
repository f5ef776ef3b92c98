/** "Explain This Traceback": takes one from wherever the user has it, and lists its causes, the likeliest first. */

import * as vscode from "vscode";
import { fileOf, placeIn, reveal } from "./navigation";
import type { Cause, Location } from "./protocol";
import type { Server } from "./server";
import { errorIn, fromErrorOutput, tidied, upTo } from "./tracebacks";
import { Row, Tree } from "./tree";

const VIEW = "gradpath.traceback";
const ERROR_OUTPUT = "application/vnd.code.notebook.error";
const TITLE = "Explain This Traceback";

class ErrorLink extends vscode.TerminalLink {
  constructor(
    place: { startIndex: number; length: number },
    readonly context: vscode.TerminalLinkContext,
  ) {
    super(place.startIndex, place.length, `gradpath: ${TITLE}`);
  }
}

export class TracebackView implements vscode.Disposable {
  private readonly tree = new Tree(VIEW);
  private readonly subscriptions: vscode.Disposable;

  constructor(private readonly server: Server) {
    const links: vscode.TerminalLinkProvider<ErrorLink> = {
      provideTerminalLinks: (context) => {
        const place = errorIn(context.line);
        return place ? [new ErrorLink(place, context)] : [];
      },
      handleTerminalLink: async ({ context }) => this.explainText(upTo(await textOf(context.terminal), context.line)),
    };
    this.subscriptions = vscode.Disposable.from(
      this.tree,
      vscode.window.registerTerminalLinkProvider(links),
      vscode.notebooks.registerNotebookCellStatusBarItemProvider("jupyter-notebook", {
        provideCellStatusBarItems: (cell) => (failureOf(cell).split("\n").some(errorIn) ? [buttonFor(cell)] : []),
      }),
    );
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  /** Explain a cell's failure, else the selection, else the failure of the active cell, else the clipboard. */
  async explain(target?: unknown): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const notebook = vscode.window.activeNotebookEditor;
    const activeCell = notebook?.notebook.getCells(notebook.selection)[0];
    const selection = editor?.document.getText(editor.selection) ?? "";
    const texts = [
      isCell(target) ? failureOf(target) : "",
      // Any other selection is left over from editing, or from the last answer.
      /Error\b|Traceback/.test(selection) ? selection : "",
      activeCell ? failureOf(activeCell) : "",
    ];
    await this.explainText(texts.find(Boolean) ?? (await vscode.env.clipboard.readText()));
  }

  async explainTerminalSelection(): Promise<void> {
    await this.explainText(await copiedFromTerminal());
  }

  private async explainText(text: string): Promise<void> {
    const progress = { location: vscode.ProgressLocation.Window, title: "gradpath: following the traceback" };
    let causes: Cause[];
    try {
      causes = await vscode.window.withProgress(progress, () => this.server.why(tidied(text)));
    } catch (error) {
      void vscode.window.showWarningMessage(`gradpath: ${(error as Error).message}`);
      return;
    }
    const [likeliest] = causes;
    const heading = causes.length > 1 ? "Possible causes, the likeliest first." : "The likeliest cause.";
    this.tree.show(likeliest ? heading : "gradpath found no cause for this traceback.", causes.map(causeRow));
    await vscode.commands.executeCommand("setContext", "gradpath.hasTraceback", true);
    await vscode.commands.executeCommand(`${VIEW}.focus`);
    if (likeliest) {
      await reveal(likeliest.location);
    }
  }
}

function causeRow({ rule, severity, message, location, related }: Cause): Row {
  const steps = related.map((step) => {
    const row = new Row(step.message, "arrow-small-right").revealing(step.location);
    row.description = nameOf(step.location);
    return row;
  });
  const row = new Row(`${nameOf(location)}: ${message}`, severity, steps).revealing(location);
  row.description = rule;
  return row;
}

function nameOf(location: Location): string {
  return `${fileOf(location)}, ${placeIn(location)}`;
}

function isCell(value: unknown): value is vscode.NotebookCell {
  return typeof value === "object" && value !== null && "outputs" in value;
}

function failureOf(cell: vscode.NotebookCell): string {
  const error = cell.outputs.flatMap(({ items }) => items).find(({ mime }) => mime === ERROR_OUTPUT);
  return error ? fromErrorOutput(new TextDecoder().decode(error.data)) : "";
}

function buttonFor(cell: vscode.NotebookCell): vscode.NotebookCellStatusBarItem {
  const item = new vscode.NotebookCellStatusBarItem(`$(search) ${TITLE}`, vscode.NotebookCellStatusBarAlignment.Left);
  item.command = { command: "gradpath.explainTraceback", title: TITLE, arguments: [cell] };
  return item;
}

async function textOf(terminal: vscode.Terminal): Promise<string> {
  terminal.show();
  await vscode.commands.executeCommand("workbench.action.terminal.selectAll");
  try {
    return await copiedFromTerminal();
  } finally {
    await vscode.commands.executeCommand("workbench.action.terminal.clearSelection");
  }
}

/** An extension can read what a terminal has shown only through the clipboard, whose text is put back. */
async function copiedFromTerminal(): Promise<string> {
  const kept = await vscode.env.clipboard.readText();
  try {
    await vscode.commands.executeCommand("workbench.action.terminal.copySelection");
    return await vscode.env.clipboard.readText();
  } finally {
    await vscode.env.clipboard.writeText(kept);
  }
}
