"""Cut a mismatching program down to the lines that matter."""

import re
from collections.abc import Callable, Iterator

from tests.differential.generator import Generated


def _indentation(line):
    return len(line) - len(line.lstrip())


def _without(lines: list[str], start: int) -> Iterator[list[str]]:
    """The lines without the statement at `start`, then with only its header gone."""
    end = start + 1
    while end < len(lines) and _indentation(lines[end]) > _indentation(lines[start]):
        end += 1
    yield lines[:start] + lines[end:]
    if end > start + 1 and lines[start].lstrip().startswith(("if ", "for ", "with ")):
        yield lines[:start] + [line[4:] for line in lines[start + 1 : end]] + lines[end:]


def _uncalled(program: Generated) -> set[str]:
    """gradpath calls these itself, and PyTorch never does, so leaving one behind would make a mismatch of its own."""
    text = "\n".join(program.marked.values())
    functions = re.findall(r"^def (\w+)\(.*\n(?:    .*\n)*?    .*backward", text, re.MULTILINE)
    return {name for name in functions if len(re.findall(rf"\b{name}\(", text)) < 2}


def shrink(program: Generated, still_wrong: Callable[[Generated], bool]) -> Generated:
    """Go from the last line to the first, so that uses go before their definitions. Imports stay."""
    for name, text in program.marked.items():
        lines = [line for line in text.split("\n") if line]
        for start in reversed(range(len(lines))):
            # The first line of a `while` loop advances its counter. Without it, the run would never end.
            if lines[start].startswith(("import ", "from ")) or lines[start - 1].lstrip().startswith("while "):
                continue
            for fewer in _without(lines, start):
                candidate = Generated(program.marked | {name: "\n".join([*fewer, ""])})
                if _uncalled(candidate) <= _uncalled(program) and still_wrong(candidate):
                    program, lines = candidate, fewer
                    break
    return program
