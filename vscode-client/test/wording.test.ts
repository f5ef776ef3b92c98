import assert from "node:assert/strict";
import { test } from "node:test";
import type { ProjectStatus, TrainingStep } from "../src/protocol";
import { summarise } from "../src/summary";
import { errorIn, fromErrorOutput, upTo } from "../src/tracebacks";

const SECOND_TIME = "RuntimeError: Trying to backward through the graph a second time";

void test("PyTorch's error lines are links, and other lines are not", () => {
  for (const error of [
    SECOND_TIME,
    "RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn",
    "RuntimeError: mat1 and mat2 shapes cannot be multiplied (1x3 and 4x8)",
    "TypeError: unsupported operand type(s) for +: 'numpy.ndarray' and 'Tensor'",
  ]) {
    assert.deepEqual(errorIn(`[rank0]: ${error}  `), { startIndex: 9, length: error.length });
  }
  for (const other of ["KeyError: 'lr'", "    loss.backward()", "ValueError: upgrade pip"]) {
    assert.equal(errorIn(other), undefined);
  }
});

void test("a log is cut after the line that was clicked", () => {
  assert.equal(upTo(`first\n${SECOND_TIME}\nlater\nKeyError: 1\n`, `${SECOND_TIME}  `), `first\n${SECOND_TIME}`);
});

void test("a cell's error loses its colours and always ends with the exception", () => {
  const error = { name: "RuntimeError", message: "no" };
  const stack = "\u001b[0;31mRuntimeError\u001b[0m: no";
  assert.equal(fromErrorOutput(JSON.stringify({ ...error, stack })), "RuntimeError: no");
  assert.equal(fromErrorOutput(JSON.stringify({ ...error, stack: "Cell In[1]" })), "Cell In[1]\nRuntimeError: no");
  assert.equal(fromErrorOutput("{"), "");
});

void test("the summary never looks clean while something is unchecked, unfinished or broken", () => {
  const steps = [true, false].map((isChecked) => ({ isChecked }) as TrainingStep);
  const project: ProjectStatus = { isBusy: false, files: 1, steps, mistakes: [] };
  assert.equal(summarise("running", project).text, "$(warning) gradpath: 1/2 checked");
  assert.equal(summarise("running", project).sentence, "Checked 1 of 2 training steps in 1 file.");
  assert.match(summarise("running", { ...project, isBusy: true }).sentence, /so far/);
  assert.ok(summarise("running", { ...project, mistakes: [{ message: "", uri: null }] }).isBroken);
  assert.ok(summarise("stopped", project).isBroken);
});
