"""A file whose text arrives on standard input."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from gradpath import syntax
from gradpath.results import GradpathError
from gradpath.workspace import is_notebook


class PipedFile:
    def __init__(self, name: str | None) -> None:
        self.path = Path(os.path.abspath(name or "<stdin>"))
        self._data = sys.stdin.buffer.read(syntax.MAX_NOTEBOOK_BYTES + 1)
        if len(self._data) > syntax.MAX_NOTEBOOK_BYTES:
            raise GradpathError(f"standard input was not analysed: it is over {syntax.MAX_NOTEBOOK_BYTES:,} bytes")
        try:
            self._decoded = syntax.decode(self._data)
            if is_notebook(self.path):
                syntax.read_notebook(self.text)
        except syntax.Unreadable as error:
            raise GradpathError(f"standard input was not analysed: {error.cause}") from None

    @property
    def text(self) -> str:
        return self._decoded.text

    def with_code(self, code: str | None) -> bytes:
        """The input with its code replaced, in its own encoding. With None, the input as it came."""
        if code is None:
            return self._data
        return self._decoded.encode(syntax.update_notebook(self.text, code) if is_notebook(self.path) else code)
