"""Seeded damage to training programs, their configuration files, their stubs and their tracebacks."""

import random
import re
from functools import cache

from tests.robustness import seeds
from tests.robustness.seeds import LOG
from tests.support.cases import CASES
from tests.support.programs import read
from tests.support.samples import FOLDER
from tests.syntax.test_fuzz import damaged

_WORD = re.compile(r"\b[A-Za-z_]\w*\b|\b\d+(?:\.\d+)?\b")
_ARGUMENTS = re.compile(r"(?<=[\w\])])\(([^()\n]*)\)")
_STRAYS = ("None", "0", "-1", "1.5", "''", "[]", "{}", "()", "...", "self", "torch", "lambda: 0", "*[]", "missing")
_SCALAR = re.compile(r"\$\{[^{}]*\}|[\w.?@+-]+")
_ODD_SCALARS = (
    *(
        "null",
        "true",
        "-1",
        "0",
        "1e999",
        ".nan",
        "9" * 30,
        "9" * 5_000,
        '""',
        '"\\u0000"',
        "2024-13-01",
        "[]",
        "{}",
        "[[1]]",
    ),
    *(
        "{a: 1}",
        "???",
        "*base",
        "&a [*a]",
        "!!set",
        "!!python/name:a.b",
        "<<",
        "..",
        "/",
        "a.b",
        "a/b",
        "_self_",
        "config",
    ),
    *("${}", "${.}", "${..a}", "${net}", "${epochs}", "${${size}}", "${a:b}", "${oc.select:}", "_target_", "override"),
)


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


def misconfigured(text, rng):
    """Another key or value, which mostly still parses."""
    scalars = list(_SCALAR.finditer(text))
    if not scalars:
        return text
    start, end = rng.choice(scalars).span()
    return text[:start] + (rng.choice(_ODD_SCALARS) if rng.random() < 0.7 else rng.choice(scalars)[0]) + text[end:]


def traceback_through(files, rng):
    lines = [
        (name, *line) for name, text in files.items() for line in enumerate(text.splitlines(), 1) if "(" in line[1]
    ]
    frames = [*rng.choices(lines, k=rng.randrange(3)), rng.choice([e for e in lines if "backward" in e[2]] or lines)]
    form = rng.choice(seeds.FRAMES)
    stack = "".join(form.format(name=name, number=number, code=code.strip()) for name, number, code in frames)
    forward = f"UserWarning: Error detected in MulBackward0. Traceback of forward call that caused the error:\n{stack}"
    text = f"{rng.choice(('', forward))}Traceback (most recent call last):\n{stack}{rng.choice(seeds.ERRORS)}\n"
    prefix = rng.choice(("", "", "[rank0]: ", "trainer-1  | "))
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def _intact(rng, folder):
    """A project, and those of its files that may be damaged. Most are small, so that many can be tried."""
    kind = "sample" if folder else rng.choices(("sample", "case", "configuration", "stub", "log"), (1, 3, 3, 1, 2))[0]
    if kind in ("configuration", "stub"):
        files = rng.choice(seeds.CONFIGURED if kind == "configuration" else seeds.STUBBED)
        return files, [name for name in files if name != "main.py"]
    files = rng.choice(programs(folder)) if kind == "sample" else rng.choice(CASES).files
    return ({**files, LOG: traceback_through(files, rng)}, [LOG]) if kind == "log" else (files, list(files))


def fuzzed(seed, folder=None):
    """A project of which one file was cut, scrambled or mistyped."""
    rng = random.Random(seed)
    files, names = _intact(rng, folder)
    name = rng.choices(names, [len(files[name]) + 1 for name in names])[0]
    text = files[name]
    if rng.random() < 0.5:
        text = damaged(seed, text)
    else:
        change, most = (mistyped, 8) if name.endswith(".py") else (misconfigured, 2)
        for _ in range(rng.randint(1, most)):
            text = change(text, rng)
    return {**files, name: text}
