/** The state of things in a few words and in a sentence. The status item and the project view both show this. */

import type { ProjectStatus, ServerState } from "./protocol";

export interface Summary {
  text: string;
  sentence: string;
  isBroken: boolean;
}

const NOT_RUNNING = {
  starting: { text: "$(loading~spin) gradpath", sentence: "Starting the server…", isBroken: false },
  stopped: { text: "$(error) gradpath stopped", sentence: "The server is not running.", isBroken: true },
  "no-python": { text: "$(error) gradpath needs Python", sentence: "Found no Python 3.10 or later.", isBroken: true },
};

export function summarise(state: ServerState, project?: ProjectStatus): Summary {
  if (state !== "running") {
    return NOT_RUNNING[state];
  }
  if (!project) {
    return { text: "$(loading~spin) gradpath", sentence: "Checking…", isBroken: false };
  }
  const { text, sentence } = count(project);
  if (project.mistakes.length > 0) {
    const mistake = "The settings have a mistake.";
    const rest = project.steps.length > 0 ? ` ${sentence}` : "";
    return { text: "$(error) gradpath: check the settings", sentence: mistake + rest, isBroken: true };
  }
  return { text, sentence, isBroken: false };
}

function count({ steps, files, isBusy }: ProjectStatus): { text: string; sentence: string } {
  const checked = steps.filter(({ isChecked }) => isChecked).length;
  const fraction = steps.length > 0 ? `: ${String(checked)}/${String(steps.length)} checked` : "";
  const icon = isBusy ? "$(loading~spin) " : checked < steps.length ? "$(warning) " : "";
  const text = `${icon}gradpath${fraction}`;
  if (steps.length > 0) {
    const sentence = `Checked ${String(checked)} of ${counted(steps.length, "training step")} in ${counted(files, "file")}`;
    return { text, sentence: isBusy ? `${sentence} so far…` : `${sentence}.` };
  }
  const idle = files > 0 ? `Found no training step in ${counted(files, "file")}.` : "Open a Python file or a notebook.";
  return { text, sentence: isBusy ? "Checking…" : idle };
}

function counted(number: number, noun: string): string {
  return `${String(number)} ${noun}${number === 1 ? "" : "s"}`;
}
