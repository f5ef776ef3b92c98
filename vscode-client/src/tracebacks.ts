/** Finds tracebacks in the text of a terminal or a notebook's output. The server reads them. */

import { stripVTControlCharacters } from "node:util";

/** Words that only PyTorch's errors have. torchrun and loggers put their own before the exception's name. */
const PYTORCH_ERROR = new RegExp(
  String.raw`\b\w*Error: .*(?:${[
    String.raw`[Tt]ensor|\bgrad(?:ient)?s?\b|grad_fn|backward|autograd|in-?place operation|leaf Variable|\btorch\b`,
    String.raw`\bmat[12]\b|\bdtype\b|scalar type|Dimension out of range|is invalid for input of size|same device`,
  ].join("|")}).*`,
);
const MAX_CHARACTERS = 500_000;

/** Where a line holds one of PyTorch's errors. */
export function errorIn(line: string): { startIndex: number; length: number } | undefined {
  const match = line.includes("Error: ") ? PYTORCH_ERROR.exec(line.slice(0, 2000).trimEnd()) : null;
  return match ? { startIndex: match.index, length: match[0].length } : undefined;
}

/** A log up to the last appearance of a line, so that a later traceback is not taken for the one that was meant. */
export function upTo(log: string, line: string): string {
  const start = log.lastIndexOf(line.trim());
  return start < 0 ? log : log.slice(0, start + line.trim().length);
}

/** Without colours, and only the end of a very long log. */
export function tidied(log: string): string {
  return stripVTControlCharacters(log.slice(-MAX_CHARACTERS));
}

/** The traceback in a notebook's error output. */
export function fromErrorOutput(json: string): string {
  try {
    const { name = "", message = "", stack = "" } = JSON.parse(json) as Partial<Record<string, string>>;
    const [trace, last] = [tidied(stack), `${name}: ${message}`];
    return trace.includes(last) ? trace : `${trace}\n${last}`;
  } catch {
    return "";
  }
}
