"""Reads the generated data files. Each is a JSON object with one entry a line, so a lookup parses one line."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(__file__).with_name("data")


@cache
def _lines(table: str) -> dict[str, str]:
    lines = (DATA / f"{table}.json").read_text(encoding="utf-8").splitlines()[1:-1]
    return {name[1:]: text for name, _, text in (line.partition('":') for line in lines)}


def names(table: str) -> tuple[str, ...]:
    return tuple(_lines(table))


def entry(table: str, name: str) -> Any:
    """The parsed entry, or None if the table has none of that name."""
    text = _lines(table).get(name)
    return None if text is None else json.loads(text.rstrip(","))
