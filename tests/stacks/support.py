"""Small projects on disk, and what gradpath says about them."""

from textwrap import dedent

from gradpath.api import Project
from gradpath.workspace import Workspace
from tests.support.programs import write


class Folder:
    def __init__(self, root, files):
        self.root = root
        write(root, {name: dedent(text) for name, text in files.items()})
        self.workspace = Workspace([root])
        self.project = Project(self.workspace)

    def edit(self, name, text):
        write(self.root, {name: dedent(text)})
        self.workspace.refresh(self.root / name)

    def report(self, *names):
        return self.project.check(self.workspace.discover([self.root / name for name in names or ["."]])).report

    def problems(self, *names):
        """The errors and warnings, as `file: severity rule`."""
        return [
            f"{each.location.path.name}: {each.severity.value} {each.rule}"
            for each in self.report(*names).findings
            if each.severity.value != "info"
        ]

    def messages(self, rule):
        return [each.message for each in self.report().findings if each.rule == rule]

    def is_traced(self):
        calls = self.report().backward_calls
        return bool(calls) and all(call.traced for call in calls)
