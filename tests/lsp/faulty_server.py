"""The server, with an analysis that a comment can make endless or make fail."""

from gradpath.api import Project
from gradpath.lsp import serve
from gradpath.results import Cancelled

real_check, real_fixes = Project.check, Project.fixes


def check(project, files, **options):
    text = project.workspace.text(files[0])
    if "# fail" in text:
        raise KeyError("planted")
    if "# endless" in text or ("# slow importers" in text and not options["alone"]):
        files[0].with_name("started").touch()
        while not options["cancelled"]():
            pass
        raise Cancelled
    return real_check(project, files, **options)


def fixes(project, finding, **options):
    if "# no fixes" in project.workspace.text(finding.location.path):
        raise KeyError("planted")
    return real_fixes(project, finding, **options)


if __name__ == "__main__":
    Project.check, Project.fixes = check, fixes
    serve()
