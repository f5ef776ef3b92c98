/** The project view: each training step, whether it was checked, and a click that helps with one that was not. */

import * as vscode from "vscode";
import { fileOf, placeIn } from "./navigation";
import type { ProjectStatus, TrainingStep } from "./protocol";
import type { Server } from "./server";
import { summarise } from "./summary";
import { Row, Tree } from "./tree";

export class ProjectView implements vscode.Disposable {
  private readonly tree = new Tree("gradpath.project");
  private readonly subscription: vscode.Disposable;

  constructor(private readonly server: Server) {
    this.subscription = server.onDidChangeStatus(() => {
      this.draw();
    });
    this.draw();
  }

  dispose(): void {
    this.subscription.dispose();
    this.tree.dispose();
  }

  private draw(): void {
    const { state, project } = this.server;
    this.tree.show(summarise(state, project).sentence, project ? rows(project) : []);
  }
}

function rows({ mistakes, steps }: ProjectStatus): Row[] {
  const broken = mistakes.map(({ message, uri }) => {
    const row = new Row(message, "error");
    return uri
      ? row.running("vscode.open", vscode.Uri.parse(uri))
      : row.running("workbench.action.openSettings", "gradpath");
  });
  const byFile = new Map<string, TrainingStep[]>();
  for (const step of steps) {
    const file = fileOf(step.location);
    byFile.set(file, [...(byFile.get(file) ?? []), step]);
  }
  const files = [...byFile].map(([file, own]) => {
    const row = new Row(file, "file-code", own.map(stepRow));
    row.description = `${String(own.filter(({ isChecked }) => isChecked).length)} of ${String(own.length)} checked`;
    return row;
  });
  return [...broken, ...files];
}

function stepRow({ label, location, cell, isChecked, blocker, advice, remedies }: TrainingStep): Row {
  // The advice about an environment names a flag of the command line.
  const isAdviceApt = advice && remedies.every(({ kind }) => kind !== "environment");
  const help = [
    ...(blocker ? [new Row(blocker.message, "circle-slash").revealing(blocker.location)] : []),
    ...(isAdviceApt ? [new Row(advice, "info")] : []),
    ...remedies.map((remedy) => new Row(remedy.title, "lightbulb").running("gradpath.remedy", remedy, location.uri)),
  ];
  const row = new Row(label, isChecked ? "pass" : "warning", help).revealing(location);
  row.description = `${placeIn(location, cell)}, ${isChecked ? "checked" : "not checked"}`;
  return row;
}
