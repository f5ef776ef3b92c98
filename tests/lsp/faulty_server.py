"""The server, with an analysis that a comment can make endless, make fail, or have counted."""

from gradpath.analysis import runs
from gradpath.api import Project
from gradpath.lsp import serve
from gradpath.results import Cancelled

real_check, real_fixes, real_run = Project.check, Project.fixes, runs._run_affordably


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
    if "# watched fixes" in project.workspace.text(finding.location.path):
        finding.location.path.with_name("fixing").touch()
    return real_fixes(project, finding, **options)


def run(workspace, entry, *rest):
    if workspace.mentions(entry.path, ("# counted",)):
        with entry.path.with_name("runs").open("a") as tally:
            tally.write(".")
    return real_run(workspace, entry, *rest)


if __name__ == "__main__":
    Project.check, Project.fixes, runs._run_affordably = check, fixes, run
    serve()
