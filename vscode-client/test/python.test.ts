import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { afterEach, beforeEach, test } from "node:test";
import { findPython, type Search } from "../src/python";

let root: string;
beforeEach(() => {
  root = realpathSync(mkdtempSync(path.join(tmpdir(), "gradpath-")));
  mkdirSync(path.join(root, "project"));
});
afterEach(() => {
  rmSync(root, { recursive: true });
});

/** A program that answers as launch.py does, and leaves a mark when it is run. */
function python(name: string, obstacle = ""): string {
  const executable = path.join(root, name);
  mkdirSync(path.dirname(executable), { recursive: true });
  const script = `#!/bin/sh\n: > '${executable}.ran'\necho '${JSON.stringify({ executable, obstacle })}'\n`;
  writeFileSync(executable, script, { mode: 0o755 });
  return executable;
}

function link(name: string, target: string): string {
  const file = path.join(root, name);
  mkdirSync(path.dirname(file), { recursive: true });
  symlinkSync(target, file);
  return file;
}

function find(onPath: string[], choices: Partial<Search> = {}) {
  return findPython({
    launcher: path.join(root, "launch.py"),
    setting: "",
    selected: "",
    searchPath: onPath.map((file) => path.dirname(file)).join(path.delimiter),
    workspaceFolders: [path.join(root, "project")],
    ...choices,
  });
}

void test("the setting comes first, then the Python extension, then PATH", async () => {
  const [setting, selected, last] = [python("a/python"), python("b/python"), python("c/python3")];
  assert.equal((await find([last], { setting, selected })).executable, setting);
  assert.equal((await find([last], { selected })).executable, selected);
  assert.equal((await find([last])).executable, last);
});

void test("an old Python is passed over for a newer one further along PATH", async () => {
  const [old, recent] = [python("a/python3", "is too old"), python("b/python3.12")];
  assert.deepEqual(await find([old, recent]), { executable: recent, passedOver: [`${old} is too old`] });
});

void test("a setting that names nothing is reported, and the search goes on", async () => {
  const [setting, other] = [path.join(root, "missing"), python("a/python3")];
  const found = await find([other], { setting });
  assert.equal(found.settingProblem, `${setting} does not exist`);
  assert.equal(found.executable, other);
});

void test("a program that fails is passed over with its own words", async () => {
  const broken = python("a/python");
  writeFileSync(broken, "#!/bin/sh\necho 'Unknown option: -I' >&2\nexit 2\n");
  const found = await find([broken]);
  assert.equal(found.executable, undefined);
  assert.match(found.passedOver.join(), /Unknown option: -I/);
});

void test("a program in the workspace is not run, however it is reached", async () => {
  const local = python("project/bin/python3");
  const onPath = [local, link("a/python3", local), path.relative(".", local)];
  assert.equal((await find(onPath, { selected: local })).executable, undefined);
  assert.equal(existsSync(`${local}.ran`), false);
});

void test("a virtual environment in the workspace gives the Python that it links to", async () => {
  const base = python("project-tools/python3.12");
  assert.equal((await find([], { selected: link("project/.venv/bin/python", base) })).executable, base);
});

void test("the user's own setting may name a Python in the workspace", async () => {
  const setting = python("project/conda/bin/python");
  assert.equal((await find([], { setting })).executable, setting);
});
