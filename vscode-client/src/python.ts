/** Finds a Python that can run the bundled server, without running anything that lies in the workspace. */

import { execFile } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import * as path from "node:path";
import { promisify } from "node:util";

const NAMES = ["python3", "python", ...[15, 14, 13, 12, 11, 10].map((minor) => `python3.${String(minor)}`), "py"];
const PROBE_TIMEOUT_MS = 30_000;

export interface Search {
  /** The path of launch.py. */
  launcher: string;
  /** The user's own choice, which a workspace cannot set. It is the only one that may lie in the workspace. */
  setting: string;
  /** The Python extension's choice. */
  selected: string;
  searchPath: string;
  workspaceFolders: readonly string[];
}

export interface Found {
  executable?: string;
  /** Why the setting was passed over, if it was. */
  settingProblem?: string;
  passedOver: string[];
}

/** The arguments that run launch.py apart from the working directory, the environment and installed packages. */
export function isolated(launcher: string, ...rest: string[]): string[] {
  return ["-I", "-S", "-X", "utf8", launcher, ...rest];
}

export async function findPython(search: Search): Promise<Found> {
  const found: Found = { passedOver: [] };
  const workspace = search.workspaceFolders.flatMap((folder) => [folder, real(folder)]);
  const inWorkspace = (file: string) => workspace.some((folder) => contains(folder, file));
  const folders = search.searchPath.split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  const onPath = (name: string) =>
    folders.map((folder) => path.join(folder, process.platform === "win32" ? `${name}.exe` : name)).filter(existsSync);
  // A version manager's shim looks for Python on PATH in its turn.
  const safePath = folders.filter((folder) => !inWorkspace(real(folder))).join(path.delimiter);

  if (search.setting) {
    const answer = await probe(search.setting, search.launcher, safePath);
    if (!answer.obstacle) {
      return { ...found, executable: answer.executable };
    }
    found.settingProblem = `${search.setting} ${answer.obstacle}`;
    found.passedOver.push(found.settingProblem);
  }

  const selected = path.isAbsolute(search.selected) ? [search.selected] : [];
  for (const candidate of new Set([...selected, ...NAMES.flatMap(onPath)])) {
    // A project's virtual environment links to a Python elsewhere, which serves as well. Other links are
    // kept, since some shims go by the name that they were called with.
    const isLocal = inWorkspace(candidate) || inWorkspace(real(path.dirname(candidate)));
    const command = isLocal ? real(candidate) : candidate;
    if (inWorkspace(real(candidate))) {
      found.passedOver.push(`${candidate} is inside the workspace, where gradpath runs nothing`);
      continue;
    }
    const answer = await probe(command, search.launcher, safePath);
    if (!answer.obstacle) {
      return { ...found, executable: answer.executable };
    }
    found.passedOver.push(`${candidate} ${answer.obstacle}`);
  }
  return found;
}

async function probe(
  command: string,
  launcher: string,
  searchPath: string,
): Promise<{ executable?: string; obstacle: string }> {
  try {
    const { stdout } = await promisify(execFile)(command, isolated(launcher, "--probe"), {
      cwd: path.dirname(launcher),
      env: { ...process.env, PATH: searchPath },
      timeout: PROBE_TIMEOUT_MS,
      windowsHide: true,
    });
    return JSON.parse(stdout) as { executable: string; obstacle: string };
  } catch (error) {
    const { code, stderr } = error as { code?: unknown; stderr?: string };
    if (code === "ENOENT") {
      return { obstacle: "does not exist" };
    }
    const said = stderr?.trim().split("\n")[0];
    return { obstacle: `did not answer as Python 3.10 or later does${said ? ` (${said})` : ""}` };
  }
}

function real(file: string): string {
  try {
    return realpathSync.native(file);
  } catch {
    return file;
  }
}

function contains(folder: string, file: string): boolean {
  const relative = path.relative(folder, file);
  return relative.split(path.sep)[0] !== ".." && !path.isAbsolute(relative);
}
