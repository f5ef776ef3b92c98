import re

import pytest

from tests.support.analyse import open_project
from tests.support.programs import MAIN, write


class Explained:
    """One checked program. A position is given by some text, with `^` before the character that is meant."""

    def __init__(self, root, files, opened):
        self.path, self.text = root / opened, files[opened]
        self.result = open_project(root).check([self.path], explain=True)

    def position(self, marked):
        offset = self.text.index(marked.replace("^", "")) + max(0, marked.find("^"))
        return self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset)

    def hover(self, marked):
        return self.result.hover(self.path, *self.position(marked))

    def says(self, marked):
        """The lines of a hover's text, without their places and bullets."""
        answer = self.hover(marked)
        assert answer is not None, f"no hover at {marked}"
        return [line.removeprefix("- ") for line in re.sub(r" \([\w/]+\.py:\d+\)", "", answer.text).split("\n")]

    def hints(self, *kinds):
        """Each label, under the line that it follows."""
        lines = self.text.split("\n")
        found = self.result.hints(self.path, *([kinds] if kinds else []))
        return {lines[hint.span.end_line - 1][: hint.span.end_column - 1].strip(): hint.label for hint in found}

    @property
    def map(self):
        return self.result.gradient_map(self.path)


@pytest.fixture
def explained(tmp_path):
    def check(program, opened=MAIN):
        files = {opened: program} if isinstance(program, str) else program
        write(tmp_path, files)
        return Explained(tmp_path.resolve(), files, opened)

    return check
