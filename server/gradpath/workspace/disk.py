"""Reading and writing one file, and listing one folder."""

from __future__ import annotations

import codecs
import contextlib
import glob
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gradpath import syntax
from gradpath.results import GradpathError
from gradpath.syntax import Cell, Decoded, Source, Unreadable

# A character takes up to four bytes, and the limit on characters is applied when the text is parsed.
_MAX_SOURCE_BYTES = 4 * syntax.MAX_SOURCE_SIZE
_MAX_DATA_BYTES = 200_000_000


@dataclass(frozen=True)
class Content:
    """What a file or a buffer holds, before parsing."""

    text: str = ""
    cells: tuple[Cell, ...] | None = None
    unreadable: str | None = None
    """Why there is no text."""

    @classmethod
    def of_cells(cls, cells: Iterable[tuple[int, str]]) -> Content:
        return cls(*syntax.join_cells(cells))

    @cached_property
    def digest(self) -> str:
        places = self.cells and [(cell.index, cell.first_line) for cell in self.cells]
        return digest(f"{places}\0{self.unreadable}\0{self.text}".encode("utf-8", "surrogatepass"))

    def edited(self, text: str) -> Content:
        return Content.of_cells(syntax.split_cells(self.cells, text)) if self.cells else Content(text)

    def parse(self, path: Path) -> Source:
        if self.unreadable is not None:
            return syntax.unreadable(path, Unreadable(self.unreadable))
        if self.cells is not None:
            return syntax.parse_cells(path, [(cell.index, cell.text) for cell in self.cells])
        return syntax.parse(path, self.text)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def absolute(path: Path) -> Path:
    """The name that a file goes by. Links are not resolved, because editors know a file by the path they opened."""
    return path if path.is_absolute() and ".." not in path.parts else Path(os.path.abspath(path))


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def read(path: Path) -> Content:
    try:
        return content_of(path, syntax.decode(_read_bytes(path)).text)
    except Unreadable as error:
        return Content(unreadable=error.cause)
    except OSError as error:
        return Content(unreadable=f"it cannot be read ({reason(error)})")


def encoding(data: bytes) -> str:
    """By the byte order mark or the coding line, which are all that is decoded."""
    head = b"".join(data.splitlines(keepends=True)[:2])
    bom = codecs.BOM_UTF8 if head.startswith(codecs.BOM_UTF8) else b""
    try:
        return syntax.decode(bom + head.decode("ascii", "ignore").encode()).encoding
    except Unreadable:
        return "utf-8"


def content_of(path: Path, document: str) -> Content:
    """The content of a file whose decoded text is `document`."""
    if not is_notebook(path):
        return Content(document)
    try:
        return Content.of_cells(syntax.read_notebook(document))
    except Unreadable as error:
        return Content(unreadable=error.cause)


def _read_bytes(path: Path) -> bytes:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise Unreadable(f"it is a folder that cannot be read ({list_folder(path).error or 'a file was expected'})")
    if not stat.S_ISREG(status.st_mode):
        # Opening a pipe would wait for ever.
        raise Unreadable("it is not a regular file")
    if is_notebook(path):
        if status.st_size > syntax.MAX_NOTEBOOK_BYTES:
            raise Unreadable(syntax.too_large(status.st_size, syntax.MAX_NOTEBOOK_BYTES))
    elif status.st_size > _MAX_SOURCE_BYTES:
        raise Unreadable(syntax.too_large(status.st_size, syntax.MAX_SOURCE_SIZE))
    return path.read_bytes()


def write(path: Path, before: str, after: str) -> None:
    """Replace a file's text, or raise `GradpathError` and leave the file as it was."""
    try:
        data = _read_bytes(path)
        decoded = syntax.decode(data)
        if content_of(path, decoded.text).text != before:
            raise Unreadable("it changed after it was analysed")
        if after != before:
            document = syntax.update_notebook(decoded.text, after) if is_notebook(path) else after
            _replace(Path(os.path.realpath(path)), _encode(document, decoded, data))
    except Unreadable as error:
        raise GradpathError(f"{path} was left as it is: {error.cause}") from None
    except OSError as error:
        raise GradpathError(f"{path} was left as it is: it cannot be written ({reason(error)})") from None


def _encode(document: str, decoded: Decoded, original: bytes) -> bytes:
    try:
        if decoded.encode(decoded.text) != original:
            raise Unreadable(f"writing it as {decoded.encoding} would change bytes outside the edit")
        return decoded.encode(document)
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise Unreadable(f"its encoding, {decoded.encoding}, cannot hold {character!r}") from None


def _replace(target: Path, data: bytes) -> None:
    status = target.stat()
    # A rename would succeed on a read-only file, and the superuser passes `os.access`.
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise Unreadable("it is read-only")
    handle, temporary = tempfile.mkstemp(dir=target.parent, prefix=".gradpath-", suffix=".tmp")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if hasattr(os, "chown"):
            with contextlib.suppress(OSError):
                os.chown(temporary, status.st_uid, status.st_gid)
        os.chmod(temporary, stat.S_IMODE(status.st_mode))
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def read_data(path: Path) -> bytes:
    """A helper file such as git's index, or nothing if it cannot be read."""
    try:
        # Opening a pipe would wait for ever.
        return path.read_bytes() if path.is_file() and path.stat().st_size <= _MAX_DATA_BYTES else b""
    except (OSError, ValueError):
        return b""


def read_small_text(path: Path) -> str:
    """A helper file such as `.gitignore`, or nothing if it cannot be read."""
    try:
        return _read_bytes(path).decode("utf-8-sig", "replace")
    except (OSError, ValueError, Unreadable):
        return ""


@dataclass(frozen=True)
class Listing:
    files: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()
    links: frozenset[str] = frozenset()
    """The files and folders that are symbolic links."""
    error: str | None = None


def list_folder(folder: Path) -> Listing:
    """Regular files and folders only: no pipes, and no links that dangle or loop."""
    files, folders, links = set(), set(), set()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if entry.is_file():
                        files.add(entry.name)
                    elif entry.is_dir():
                        folders.add(entry.name)
                    if entry.is_symlink():
                        links.add(entry.name)
    except OSError as error:
        return Listing(error=reason(error))
    except ValueError as error:
        # A `sys.path` entry in the user's code can be any string.
        return Listing(error=str(error))
    return Listing(frozenset(files), frozenset(folders), frozenset(links))


def matching(pattern: Path) -> list[Path]:
    """The paths that match a shell pattern."""
    return sorted(map(Path, glob.glob(str(pattern), recursive=True)))
