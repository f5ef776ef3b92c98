"""Writing to a terminal or a pipe: colour, widths, messages, the progress bar and the exit status."""

from __future__ import annotations

import os
import platform
import re
import shutil
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, IntEnum
from typing import TextIO

from gradpath import __version__
from gradpath.results import GradpathError

_PROGRESS_DELAY = 0.5
_PROGRESS_INTERVAL = 0.1
_BAR_WIDTH = 30

# Control characters, line separators and direction overrides would let checked code redraw the terminal.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Status(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    TROUBLE = 2
    INTERRUPTED = 130


class Style(str, Enum):
    RED = "1;31"
    GREEN = "1;32"
    YELLOW = "1;33"
    BLUE = "1;34"
    CYAN = "1;36"


class Terminal:
    """What one output stream can show."""

    def __init__(self, stream: TextIO) -> None:
        self._encoding = stream.encoding or "utf-8"
        self._coloured = not os.environ.get("NO_COLOR") and (
            os.environ.get("FORCE_COLOR", "0") not in ("", "0") or _is_interactive(stream)
        )
        self.columns = max(60, min(120, shutil.get_terminal_size().columns)) if stream.isatty() else 120

    def paint(self, text: str, style: Style) -> str:
        return f"\x1b[{style.value}m{text}\x1b[0m" if self._coloured and text else text

    def shown(self, text: str) -> str:
        """The text as it will appear, so that its width can be measured."""
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def width(text: str) -> int:
    """The number of terminal cells that a line of printable text takes."""
    if text.isascii():
        return len(text)
    visible = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def write(stream: TextIO, content: str | bytes) -> None:
    """Write and flush. A reader that has gone, as `head` does, changes neither the run nor its exit status."""
    try:
        if isinstance(content, bytes):
            stream.buffer.write(content)
        else:
            stream.write(content)
        stream.flush()
    except OSError as error:
        # Python flushes the stream again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and stream is sys.stdout:
            raise GradpathError(f"the output cannot be written ({error.strerror})") from None


def complain(message: str) -> None:
    write(sys.stderr, f"gradpath: {printable(message)}\n")


def report_bug(activity: str, trace: str) -> None:
    complain(f"internal failure while {activity}. This is a bug in gradpath; please report it with these lines.")
    write(sys.stderr, f"gradpath {__version__}, Python {platform.python_version()}, {sys.platform}\n{trace.rstrip()}\n")


@contextmanager
def progress_bar(stream: TextIO, clock: Callable[[], float] = time.monotonic) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that draws a bar once a run turns out to be long. The bar is erased at the end."""
    interactive = _is_interactive(stream)
    next_draw = clock() + _PROGRESS_DELAY
    drawn = ""

    def draw(done: int, total: int) -> None:
        nonlocal next_draw, drawn
        if interactive and total and clock() >= next_draw:
            next_draw = clock() + _PROGRESS_INTERVAL
            bar = "=" * (_BAR_WIDTH * done // total)
            drawn = f"Checking [{bar:<{_BAR_WIDTH}}] {done}/{total}".ljust(len(drawn))
            write(stream, "\r" + drawn)

    try:
        yield draw
    finally:
        if drawn:
            write(stream, "\r" + " " * len(drawn) + "\r")


def _is_interactive(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"
