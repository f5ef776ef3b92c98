"""Saves a correct program after each line typed, with fix on save. `python -m tests.fixes.typing_along FOLDER...`"""

import sys
from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path

from tests.support.analyse import open_project
from tests.support.programs import Program, on_disk


def stages(text: str, given: int = 0) -> Iterator[str]:
    """The file while it is typed from the top, and while each block is typed with the rest already there."""
    lines = text.splitlines(keepends=True)
    depths = [len(line) - len(line.lstrip()) if line.strip() else None for line in lines]
    for count in range(given + 1, len(lines) + 1):
        if depths[count - 1] is None:
            continue
        yield "".join(lines[:count])
        for depth in sorted({each for each in depths[count:] if each is not None and each < depths[count - 1]}):
            resumes = next(
                index for index in range(count, len(lines)) if depths[index] is not None and depths[index] <= depth
            )
            if resumes > count:
                yield "".join((*lines[:count], *lines[resumes:]))


def edits_on_save(program: Program, skip: str = "") -> Iterator[tuple[str, str, str]]:
    """The name, the text and the fixed text of each stage that fix on save would change."""
    with on_disk(program) as root:
        project = open_project(root)
        for path in sorted(root.rglob("*.py")):
            whole = path.read_text(encoding="utf-8")
            for text in dict.fromkeys(stages(whole, skip.count("\n") * whole.startswith(skip))):
                project.workspace.set_text(path, text)
                for fixed in project.fix_all([path]).after.values():
                    yield path.relative_to(root).as_posix(), text, fixed
            project.workspace.close(path)


def main(folders: list[str]) -> int:
    changed = 0
    for folder in folders:
        for name, text, fixed in edits_on_save(Path(folder)):
            changed += 1
            print(f"{folder}/{name}", *unified_diff(text.splitlines(), fixed.splitlines(), n=0, lineterm=""), sep="\n")
    print(f"{changed} stages of {len(folders)} programs are edited on save")
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
