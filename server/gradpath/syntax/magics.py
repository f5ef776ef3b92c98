"""IPython's additions to Python: magics, shell commands and help."""

from __future__ import annotations

import re

from gradpath.syntax.text import blank
from gradpath.syntax.unread import UNREAD_NAME

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*(%%(\w+).*)")
# These run the rest of their cell as Python in the notebook's own process.
_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "snakeviz", "wandb"})
_TARGETS = r"[\w.,()\[\] \t]+=[ \t]*"
_RUNS_CODE = re.compile(rf"({_TARGETS})?%(?:time|prun|memit)[ \t]+(?=[^-\s])")
_CAPTURED = re.compile(rf"({_TARGETS})(?:!|%[A-Za-z])")
_AUTOMAGICS = "pip|conda|mamba|uv|cd|ls|ll|cat|cp|mv|rm|mkdir|env|run|load_ext|autoreload|matplotlib|tensorboard"
_COMMAND = re.compile(
    r"[%!?]|[\w.*\[\]]+\?\??\Z"
    rf"|(?:{_AUTOMAGICS})[ \t]+[^\s=(]"
)


def cell_code(text: str) -> str:
    """A cell without its `%%` lines. Empty if they make it anything but Python."""
    while magic := _CELL_MAGIC.match(text):
        if magic[2] not in _PYTHON_CELL_MAGICS:
            return ""
        text = text[: magic.start(1)] + text[magic.end(1) :]
    return text


def as_python(line: str) -> str | None:
    """Python for a logical line that is IPython's, with any code in it left in place. None for other lines."""
    if timed := _RUNS_CODE.match(line):
        lead = timed[1] or "pass;"
        return lead + blank(line[len(lead) : timed.end()]) + line[timed.end() :]
    padding = "\n" * line.count("\n")
    if captured := _CAPTURED.match(line):
        return captured[1] + UNREAD_NAME + padding
    return "pass" + padding if _COMMAND.match(line) else None
