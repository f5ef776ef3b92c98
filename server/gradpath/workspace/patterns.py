"""The path patterns of the settings, in the syntax of `.gitignore`. One that matches a folder matches all in it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from re import error as RegexError
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@dataclass(frozen=True)
class Patterns:
    base: Path
    lines: tuple[str, ...]

    @property
    def invalid(self) -> list[str]:
        return self._compiled[1]

    def match(self, path: Path, *, is_folder: bool = False) -> bool:
        depth = len(self.base.parts)
        if path.parts[:depth] != self.base.parts or len(path.parts) == depth:
            return False
        return self._compiled[0].match_file("/".join(path.parts[depth:]) + "/" * is_folder)

    @cached_property
    def _compiled(self) -> tuple[GitIgnoreSpec, list[str]]:
        # Imported here because checking named files needs no patterns.
        from pathspec import GitIgnoreSpec

        def is_valid(line: str) -> bool:
            try:
                GitIgnoreSpec.from_lines([line])
            except (ValueError, RegexError):
                return False
            return True

        try:
            return GitIgnoreSpec.from_lines(self.lines), []
        except (ValueError, RegexError):
            invalid = [line for line in self.lines if not is_valid(line)]
            return GitIgnoreSpec.from_lines(line for line in self.lines if line not in invalid), invalid
