"""Jupyter notebooks: their code cells as one text, and that text back into the JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from gradpath.syntax.decoding import Unreadable
from gradpath.syntax.text import split_lines

_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")
_BELONGS_ABOVE = re.compile(r"[ \t]|import |from ")


@dataclass(frozen=True)
class Cell:
    index: int
    """Its place among all the notebook's cells, Markdown included, from 0."""
    first_line: int
    """Where it starts in the joined text, from 1."""
    text: str


def join_cells(cells: Iterable[tuple[int, str]]) -> tuple[str, tuple[Cell, ...]]:
    """One text from (index, text) pairs. Each cell is followed by one line end, so an empty cell has a line too."""
    placed: list[Cell] = []
    line = 1
    for index, text in cells:
        placed.append(Cell(index, line, text))
        line += len(split_lines(text))
    return "".join(_terminated(cell.text) for cell in placed), tuple(placed)


def _terminated(text: str) -> str:
    # LF after CR would read as one line end.
    return text + ("\r" if text.endswith("\r") else "\n")


def split_cells(cells: Sequence[Cell], joined: str) -> list[tuple[int, str]]:
    """Share an edited joined text out among the cells that it was made from."""
    if not cells:
        return []
    owners = [number for number, cell in enumerate(cells) for _ in split_lines(cell.text)]
    old = split_lines("".join(_terminated(cell.text) for cell in cells), keep_ends=True)
    new = split_lines(joined, keep_ends=True)
    shares: list[list[str]] = [[] for _ in cells]
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        lines = new[new_start:new_end]
        if start == end:
            # Between two cells, new lines lead the second unless they continue the first or would displace a magic.
            above = start == len(old) or _BELONGS_ABOVE.match(lines[0]) or old[start].startswith("%%")
            shares[owners[max(0, start - 1) if above else start]] += lines
        elif end - start == len(lines) or owners[start] == owners[end - 1]:
            for offset, line in enumerate(lines):
                shares[owners[min(start + offset, end - 1)]].append(line)
        else:
            for line, place in zip(lines, _align(old[start:end], lines), strict=True):
                shares[owners[start + place]].append(line)
    texts = ["".join(share) for share in shares]
    return [
        (cell.index, text[:-1] if text.endswith(("\n", "\r")) else text)
        for cell, text in zip(cells, texts, strict=True)
    ]


def _align(old: Sequence[str], new: Sequence[str]) -> list[int]:
    """For each new line, the old line that it most resembles, never going back."""
    places = []
    place = 0
    for line in new:
        likeness = [SequenceMatcher(None, other.strip(), line.strip()).ratio() for other in old[place : place + 8]]
        if max(likeness) > 0.5:
            place += likeness.index(max(likeness))
        places.append(place)
    # A header stays with its body.
    for index in reversed(range(len(new) - 1)):
        if new[index].rstrip().endswith(":"):
            places[index] = places[index + 1]
    return places


def read_notebook(document: str) -> list[tuple[int, str]]:
    """The index and text of each code cell. A notebook in another language has none. Raises `Unreadable`."""
    if not document.strip():
        return []  # Editors create a new notebook as an empty file.
    notebook = _load(document)
    if not _is_python(notebook.get("metadata")):
        return []
    cells = []
    for index, cell in enumerate(notebook["cells"]):
        if not isinstance(cell, dict) or "cell_type" not in cell:
            raise Unreadable(f"it is a broken notebook: cell {index + 1} has no `cell_type`")
        if cell["cell_type"] != "code":
            continue
        source = cell.get("source")
        if isinstance(source, list) and all(isinstance(line, str) for line in source):
            source = "".join(source)
        if not isinstance(source, str):
            raise Unreadable(f"it is a broken notebook: the `source` of cell {index + 1} is not text")
        cells.append((index, source))
    return cells


def _load(document: str) -> dict[str, Any]:
    try:
        notebook = json.loads(document)
    except json.JSONDecodeError as error:
        if document.startswith("version https://git-lfs"):
            raise Unreadable("it is a Git LFS pointer, not the notebook itself") from None
        if re.search(r"^<{7} ", document, re.MULTILINE):
            raise Unreadable("it is a broken notebook: it has an unresolved merge conflict") from None
        reason = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise Unreadable(f"it is a broken notebook: its JSON is invalid at line {error.lineno} ({reason})") from None
    except (RecursionError, ValueError):
        raise Unreadable("it is a broken notebook: its JSON is nested too deeply or has an endless number") from None
    if isinstance(notebook, dict) and "worksheets" in notebook:
        raise Unreadable("it is a notebook in format 3. Open and save it in Jupyter to convert it")
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise Unreadable("it is a broken notebook: it has no list of `cells`")
    return notebook


def _is_python(metadata: object) -> bool:
    for section, key in (("kernelspec", "language"), ("language_info", "name")):
        table = metadata.get(section) if isinstance(metadata, dict) else None
        language = table.get(key) if isinstance(table, dict) else None
        # An editor records `plaintext` until a kernel is chosen.
        if isinstance(language, str) and language not in ("", "plaintext"):
            return "python" in language.lower()
    return True


def update_notebook(document: str, joined: str) -> str:
    """The notebook with its code replaced by `joined`. Only the `source` of a cell that changed is rewritten."""
    _, cells = join_cells(read_notebook(document))
    changed = {
        index: text for cell, (index, text) in zip(cells, split_cells(cells, joined), strict=True) if text != cell.text
    }
    cell_starts = [start for start, _ in _values(document, _member(document, document.index("{"), "cells")[0])]
    escape = document.isascii() and re.search(r"\\u(?!00[0-7])", document) is not None
    for index in sorted(changed, reverse=True):
        start, end = _member(document, cell_starts[index], "source")
        document = document[:start] + _laid_out_like(document[start:end], changed[index], escape) + document[end:]
    return document


def _values(document: str, opening: int) -> Iterator[tuple[int, int]]:
    """The extent of each item of the JSON array at `opening`, or of each key and value of an object."""
    end = opening + 1
    while True:
        separators = _SEPARATORS.match(document, end)
        start = separators.end() if separators else end
        if document[start] in "]}":
            return
        _, end = _DECODER.raw_decode(document, start)
        yield start, end


def _member(document: str, opening: int, key: str) -> tuple[int, int]:
    extents = list(_values(document, opening))
    keys = [json.loads(document[start:end]) for start, end in extents[::2]]
    return dict(zip(keys, extents[1::2], strict=True))[key]


def _laid_out_like(old: str, text: str, escape: bool) -> str:
    """`text` as a JSON string or list of lines, whichever `old` is, with the same spacing and spelling."""
    if old.startswith('"'):
        return json.dumps(text, ensure_ascii=escape)
    extents = list(_values(old, 0))
    spelling = {json.loads(old[start:end]): old[start:end] for start, end in extents}
    lines = [spelling.get(line) or json.dumps(line, ensure_ascii=escape) for line in split_lines(text, keep_ends=True)]
    if not extents or not lines:
        return f"[{', '.join(lines)}]"
    head, tail = old[: extents[0][0]], old[extents[-1][1] :]
    separator = old[extents[0][1] : extents[1][0]] if len(extents) > 1 else "," + head[1:]
    return head + separator.join(lines) + tail
