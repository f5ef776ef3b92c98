/** Starts, restarts and talks to the bundled language server. */

import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  ExecuteCommandRequest,
  LanguageClient,
  RevealOutputChannelOn,
  State,
} from "vscode-languageclient/node";
import type { Cause, GradientMap, ProjectStatus, ServerState } from "./protocol";
import { findPython, isolated } from "./python";
import { linkToRulePage } from "./rulePages";
import { interpreterSetting, SelectedPython, serverSettings } from "./settings";
import { followTabs, withoutTabs } from "./tabs";

export const PYTHON_DOCUMENTS = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({
  language: "python",
  scheme,
}));

export class Server {
  state: ServerState = "starting";
  /** The server's last word on the project, while it runs. */
  project?: ProjectStatus;
  private client?: LanguageClient;
  /** Starts, stops and changes of settings take turns, so that there is never more than one process. */
  private turn: Promise<void> = Promise.resolve();
  private readonly selectedPython: SelectedPython;
  private readonly statusChanged = new vscode.EventEmitter<void>();
  /** The state has changed, or an analysis has ended. */
  readonly onDidChangeStatus = this.statusChanged.event;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.selectedPython = new SelectedPython(log);
    const update = () => (this.client ? this.inTurn(() => this.sendSettings()) : this.restart());
    context.subscriptions.push(
      this.selectedPython,
      this.statusChanged,
      followTabs((uri, hasTab) => {
        if (this.client?.isRunning()) {
          void this.client.sendNotification("gradpath/tab", { uri, hasTab });
        }
      }),
      this.selectedPython.onDidChange(update),
      vscode.workspace.onDidGrantWorkspaceTrust(update),
      vscode.workspace.onDidChangeConfiguration(async (change) => {
        if (change.affectsConfiguration("gradpath.interpreter")) {
          await this.restart();
        } else if (change.affectsConfiguration("gradpath")) {
          await this.inTurn(() => this.sendSettings());
        }
      }),
    );
  }

  restart(): Promise<void> {
    void this.stop();
    return this.inTurn(() => this.start());
  }

  stop(): Promise<void> {
    return this.inTurn(async () => {
      const client = this.client;
      this.client = undefined;
      await client?.dispose();
    });
  }

  map(document: vscode.Uri): Promise<GradientMap> {
    return this.execute("gradpath.map", document.toString());
  }

  rulePage(rule: string): Promise<string> {
    return this.execute("gradpath.rule", rule);
  }

  why(traceback: string): Promise<Cause[]> {
    return this.execute("gradpath.why", traceback);
  }

  private enter(state: ServerState): void {
    this.state = state;
    this.project = state === "running" ? this.project : undefined;
    this.statusChanged.fire();
  }

  private async execute<Result>(command: string, argument: string): Promise<Result> {
    await this.turn;
    if (!this.client?.isRunning()) {
      throw new Error('The gradpath server is not running. "gradpath: Show Log" says why.');
    }
    return (await this.client.sendRequest(ExecuteCommandRequest.type, { command, arguments: [argument] })) as Result;
  }

  private inTurn(action: () => Promise<void>): Promise<void> {
    this.turn = this.turn.then(action).catch((error: unknown) => {
      this.log.error(String(error));
      this.enter(this.client?.isRunning() ? "running" : "stopped");
    });
    return this.turn;
  }

  private async sendSettings(): Promise<void> {
    const settings = { gradpath: serverSettings(await this.selectedPython.path()) };
    await this.client?.sendNotification(DidChangeConfigurationNotification.type, { settings });
  }

  private async start(): Promise<void> {
    this.enter("starting");
    const launcher = this.context.asAbsolutePath("launch.py");
    const selected = await this.selectedPython.path();
    const python = await this.choosePython(launcher, selected);
    if (!python) {
      this.enter("no-python");
      return;
    }

    this.log.info(`Starting the server with ${python}`);
    const client = new LanguageClient(
      "gradpath",
      "gradpath",
      { command: python, args: isolated(launcher, "server"), options: { cwd: this.context.extensionPath } },
      {
        documentSelector: PYTHON_DOCUMENTS,
        outputChannel: this.log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        // A function, so that a server which the client restarts after a crash gets the settings of that moment.
        initializationOptions: () => serverSettings(selected),
        middleware: {
          handleDiagnostics(uri, diagnostics, next) {
            diagnostics.forEach(linkToRulePage);
            next(uri, diagnostics);
          },
          // The server needs the settings with their paths resolved, not as they are stored.
          workspace: {
            configuration: ({ items }) =>
              Promise.all(
                items.map(async ({ section, scopeUri }) => {
                  const folder = scopeUri ? vscode.Uri.parse(scopeUri) : undefined;
                  return section === "gradpath" ? serverSettings(await this.selectedPython.path(folder), folder) : null;
                }),
              ),
          },
        },
      },
    );
    client.onNotification("gradpath/project", (project: ProjectStatus) => {
      this.project = project;
      this.statusChanged.fire();
    });
    client.onDidChangeState(({ newState }) => {
      const working = newState === State.Starting ? "starting" : "stopped";
      this.enter(newState === State.Running ? "running" : working);
    });
    this.client = client;
    await client.start();
    for (const uri of withoutTabs()) {
      await client.sendNotification("gradpath/tab", { uri, hasTab: false });
    }
  }

  private async choosePython(launcher: string, selected: string): Promise<string | undefined> {
    const { executable, settingProblem, passedOver } = await findPython({
      launcher,
      selected,
      setting: interpreterSetting(),
      searchPath: process.env.PATH ?? "",
      workspaceFolders: vscode.workspace.workspaceFolders?.map((folder) => folder.uri.fsPath) ?? [],
    });
    for (const reason of passedOver) {
      this.log.info(`Passed over: ${reason}`);
    }
    if (!executable) {
      const message =
        "gradpath needs Python 3.10 or later and found none that it can use. " +
        "Install one and restart the server, or set gradpath.interpreter to its path.";
      this.log.error(message);
      void offerHelp(vscode.window.showErrorMessage, message);
    } else if (settingProblem) {
      const message = `gradpath.interpreter: ${settingProblem}. Using ${executable} instead.`;
      void offerHelp(vscode.window.showWarningMessage, message);
    }
    return executable;
  }
}

async function offerHelp(
  show: (message: string, ...choices: string[]) => Thenable<string | undefined>,
  message: string,
): Promise<void> {
  const choice = await show(message, "Open Setting", "Show Log");
  if (choice === "Open Setting") {
    await vscode.commands.executeCommand("workbench.action.openSettings", "gradpath.interpreter");
  } else if (choice === "Show Log") {
    await vscode.commands.executeCommand("gradpath.showLog");
  }
}
