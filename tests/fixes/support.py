"""Reads the cases in `cases/`, and applies fixes to programs."""

import re
from dataclasses import dataclass
from pathlib import Path

from gradpath.results import Severity
from gradpath.syntax import apply_edits
from tests.support.analyse import open_project
from tests.support.programs import MAIN, on_disk, read

CASES = Path(__file__).parent / "cases"
PRELUDE = """\
import copy
import random
from collections import deque, namedtuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical, Normal


def mlp(inputs=4, outputs=2):
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))


def sgd(*networks):
    return torch.optim.SGD([weight for network in networks for weight in network.parameters()], lr=0.1)


"""
_FENCE = re.compile(r"^```diff ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_EXPECTED = re.compile(r"^(safe|unsafe|none|never): ?(.*)", re.MULTILINE)


@dataclass(frozen=True)
class FixCase:
    name: str
    buggy: dict[str, str]
    mended: dict[str, str]
    """The repair that the case's author would make."""
    expected: str
    """The best fix is `safe` or `unsafe`, or there is `none`."""
    title: str
    never: tuple[str, ...]
    """Words that are in the title of no offered fix."""
    prints_alike: bool
    """The case says `same output`."""


def _side(blocks, left_out):
    files = {
        name or MAIN: "".join(
            line[1:] or "\n" if line != "\n" else line for line in text.splitlines(True) if line[0] != left_out
        )
        for name, text in blocks
    }
    return files | {MAIN: PRELUDE + files[MAIN]}


def load_cases() -> list[FixCase]:
    cases = []
    for path in sorted(CASES.glob("*.md")):
        for section in path.read_text(encoding="utf-8").split("\n## ")[1:]:
            blocks, claims = _FENCE.findall(section), _EXPECTED.findall(section)
            name = f"{path.stem}/{section.splitlines()[0]}"
            never = tuple(words for kind, words in claims if kind == "never")
            cases.append(
                FixCase(name, _side(blocks, "+"), _side(blocks, "-"), *claims[0], never, "\nsame output\n" in section)
            )
    return cases


def offers(program):
    """Each error and warning, with its fixes and the program after each."""
    with on_disk(program) as root:
        project, files = open_project(root), read(root)
        found = []
        for finding in project.check(sorted(root.rglob("*.py"))).report.findings:
            if finding.severity is not Severity.INFO:
                found.append((finding, [(fix, files | _applied(fix, root)) for fix in project.fixes(finding)]))
        return found


def _applied(fix, root):
    return {
        path.relative_to(root).as_posix(): apply_edits(text, [edit for edit in fix.edits if edit.span.path == path])
        for path, text in fix.basis.items()
    }


def fix_all(program, *, unsafe):
    """The program's files afterwards, and the titles of the fixes."""
    files = {MAIN: program} if isinstance(program, str) else program
    with on_disk(files) as root:
        fixed = open_project(root).fix_all(sorted(root.rglob("*.py")), unsafe=unsafe)
        return files | {path.relative_to(root).as_posix(): text for path, text in fixed.after.items()}, fixed.applied
