"""IPython's additions to Python: magics, shell commands and help."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from gradpath.syntax.text import blank
from gradpath.syntax.unread import UNREAD_NAME

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*(%%(\w+).*)")
# These run the rest of their cell as Python in the notebook's own process.
_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "snakeviz", "wandb"})
_WRITES_MODULE = re.compile(r"""%%(?:writefile|file)\s+((?:-\S+\s+)*)["']?(?:\./)?(.+\.py)\b""")
_RUNS_FILE = re.compile(r"%?run[ \t]+([^\s=(].*)")
_TARGETS = r"[\w.,()\[\] \t]+=[ \t]*"
_PYTHON_LINE_MAGICS = ("time", "prun", "memit")
_RUNS_CODE = re.compile(rf"({_TARGETS})?%(?:{'|'.join(_PYTHON_LINE_MAGICS)})[ \t]+(?=[^-\s])")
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


class WrittenModule(NamedTuple):
    name: str
    code: str
    """The cell without its `%%` line."""
    appends: bool


def written_module(text: str) -> WrittenModule | None:
    """The Python file that a cell is written to instead of being run."""
    magic = _CELL_MAGIC.match(text)
    written = _WRITES_MODULE.match(magic[1]) if magic else None
    if magic is None or written is None:
        return None
    return WrittenModule(written[2], text[: magic.start(1)] + text[magic.end(1) :], appends="-a" in written[1])


def exported_code(statement: ast.stmt) -> str | None:
    """The code in `get_ipython().run_cell_magic("time", "", code)`, as a notebook's export to a script has it."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr=method), [ast.Constant(magic), *_, ast.Constant(str(code))])):
            running = {"run_cell_magic": _PYTHON_CELL_MAGICS, "run_line_magic": _PYTHON_LINE_MAGICS}
            return code if magic in running.get(method, ()) else None
    return None


def as_python(line: str) -> str | None:
    """Python for a logical line that is IPython's, with any code in it left in place. None for other lines."""
    if timed := _RUNS_CODE.match(line):
        lead = timed[1] or "pass;"
        return lead + blank(line[len(lead) : timed.end()]) + line[timed.end() :]
    padding = "\n" * line.count("\n")
    if captured := _CAPTURED.match(line):
        return captured[1] + UNREAD_NAME + padding
    if running := _RUNS_FILE.match(line):
        return f"get_ipython().run_line_magic('run', {running[1]!r})" + padding
    return "pass" + padding if _COMMAND.match(line) else None
