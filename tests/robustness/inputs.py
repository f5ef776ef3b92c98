"""Seeded damage to whole training programs."""

import random
import re
from functools import cache

from tests.support.programs import read
from tests.support.samples import FOLDER
from tests.syntax.test_fuzz import damaged

_WORD = re.compile(r"\b[A-Za-z_]\w*\b|\b\d+(?:\.\d+)?\b")
_ARGUMENTS = re.compile(r"(?<=[\w\])])\(([^()\n]*)\)")
_STRAYS = ("None", "0", "-1", "1.5", "''", "[]", "{}", "()", "...", "self", "torch", "lambda: 0", "*[]", "missing")


@cache
def programs(folder=None):
    """The cases of the test suite or, given a folder, each of its scripts that calls `backward`."""
    if folder is None:
        return [read(side) for side in sorted(FOLDER.glob("*/*")) if side.is_dir()]
    return [{"main.py": text} for text in read(folder).values() if "backward(" in text]


def mistyped(text, rng):
    """Damage that still parses, so that wrong values reach the interpreter and the library models."""
    words, calls = list(_WORD.finditer(text)), list(_ARGUMENTS.finditer(text))
    if not words or not calls:
        return text
    if rng.random() < 0.5:
        start, end = rng.choice(words).span()
        new = rng.choice(words)[0]
    else:
        call = rng.choice(calls)
        start, end = call.span(1)
        given = call[1].split(",")
        position = rng.randrange(len(given))
        given[position : position + rng.randrange(2)] = rng.choice(([], [rng.choice(_STRAYS)], [rng.choice(words)[0]]))
        new = ",".join(given)
    return text[:start] + new + text[end:]


def fuzzed(seed, folder=None):
    """A program of which one file was cut, scrambled or mistyped."""
    rng = random.Random(seed)
    files = dict(rng.choice(programs(folder)))
    name = rng.choices(list(files), [len(text) + 1 for text in files.values()])[0]
    if rng.random() < 0.5:
        files[name] = damaged(seed, files[name])
    else:
        for _ in range(rng.randint(1, 8)):
            files[name] = mistyped(files[name], rng)
    return files
