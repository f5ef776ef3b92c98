"""Finds the tracebacks in a log, as Python, IPython, Rich and torchrun print them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_RANK = re.compile(r"\[(?:rank|default)\d+\]")
_LONGEST_LINE = 2_000
"""What follows is a tensor's values or a progress bar, and only slows the patterns down."""
_PYTHON_FRAME = re.compile(r'File "(?P<path>[^"]+)", line (?P<line>\d{1,9})(?:, in (?P<function>\S+))?')
_FUNCTION = r"(?P<function>[\w.<>]+)"
_FRAMES_WITH_CONTEXT = (
    re.compile(rf"(?P<path>(?:Cell|Input) In ?\[\w*\])(?:, line (?P<line>\d{{1,9}}))?(?:, in {_FUNCTION})?"),
    re.compile(rf"File (?P<path>[^\"]+?):(?P<line>\d{{1,9}})(?:, in {_FUNCTION}|$)"),
    re.compile(rf"^\W{{0,3}}?(?P<path>[/~<\w]\S*(?:\.py|>))(?::(?P<line>\d{{1,9}}))? in {_FUNCTION}"),
)
"""These are followed by numbered lines, of which one has an arrow."""
_ARROW = re.compile(r"(?:-+>|❱) *(?P<line>\d{1,9}) (?P<code>.*)")
_ERROR = re.compile(r"(?:^|\s)(?:\w+\.)*\w*(?:Error|Exception|Interrupt)(?:: (?P<message>.*)|$)")
_FORWARD_CALL = "Traceback of forward call that caused the error"
_START = "Traceback (most recent call last)"


@dataclass(frozen=True)
class LoggedCall:
    """One frame, in the words of the machine that ran it."""

    path: str
    line: int
    function: str
    """Without its class. Empty for top-level code."""
    code: str = ""


@dataclass(frozen=True)
class Traceback:
    calls: tuple[LoggedCall, ...]
    """The outermost first."""
    message: str
    forward_calls: tuple[LoggedCall, ...] = ()
    """With anomaly detection: the calls that built the operation whose backward failed."""


def tracebacks_in(log: str) -> list[Traceback]:
    """Ranks write to one log at once, so the lines of each are read apart."""
    by_rank: dict[str, list[str]] = defaultdict(list)
    for line in log.splitlines():
        line = _COLOUR.sub("", line[:_LONGEST_LINE]).rstrip()
        rank = _RANK.search(line)
        by_rank[rank[0] if rank else ""].append(line)
    return [traceback for lines in by_rank.values() for traceback in _read(lines)]


def _read(lines: list[str]) -> Iterator[Traceback]:
    calls: list[LoggedCall] = []
    forward_calls: list[LoggedCall] = []
    code_from: int | None = None
    """After one of Python's frames: the width of what a logger puts before each line."""
    for line in lines:
        margin, code_from = code_from, None
        if _FORWARD_CALL in line:
            calls = forward_calls = []
        elif _START in line:
            calls = []
        elif frame := _PYTHON_FRAME.search(line):
            calls.append(_call(frame))
            code_from = frame.start()
        elif margin is not None and line[margin : margin + 1].isspace():
            calls[-1] = replace(calls[-1], code=line[margin:].strip())
        elif frame := next(filter(None, (pattern.search(line) for pattern in _FRAMES_WITH_CONTEXT)), None):
            calls.append(_call(frame))
        elif calls and (arrow := _ARROW.search(line)):
            calls[-1] = replace(calls[-1], line=int(arrow["line"]), code=arrow["code"].strip("│ "))
        elif calls and not _is_context(line) and (error := _ERROR.search(line)):
            yield Traceback(tuple(calls), error["message"] or "", tuple(forward_calls))
            calls, forward_calls = [], []


def _call(frame: re.Match[str]) -> LoggedCall:
    function = (frame["function"] or "").rpartition(".")[2]
    return LoggedCall(frame["path"], int(frame["line"] or 0), function if function.isidentifier() else "")


def _is_context(line: str) -> bool:
    """A numbered line of source, which may well raise or catch an error."""
    return bool(re.match(r"[\s│]+\d+ ", line))
