"""A program under test: a folder, a mapping from relative paths to texts, or the text of a lone `main.py`."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

MAIN = "main.py"
Program = str | Mapping[str, str] | Path


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self):
        return f"{self.file}:{self.line}"


def read(root: Path) -> dict[str, str]:
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in sorted(root.rglob("*.py"))}


def write(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8", newline="")


@contextmanager
def on_disk(program: Program) -> Iterator[Path]:
    """The folder that holds the program. It is temporary, unless the program is a folder already."""
    if isinstance(program, Path):
        yield program.resolve()
        return
    with tempfile.TemporaryDirectory(prefix="gradpath-") as scratch:
        root = Path(scratch).resolve()
        write(root, {MAIN: program} if isinstance(program, str) else program)
        yield root
