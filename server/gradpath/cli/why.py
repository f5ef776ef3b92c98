"""`gradpath why`."""

from __future__ import annotations

import sys
from pathlib import Path

from gradpath.api import Project
from gradpath.cli import formats
from gradpath.cli.addresses import Addresses
from gradpath.cli.drawing import Drawing
from gradpath.cli.opening import open_workspace
from gradpath.cli.terminal import Status, Terminal, write
from gradpath.results import GradpathError

_NO_CAUSE = "No cause was found. `gradpath check` says which training steps it could not follow.\n"


def why(file: str, output_format: str, environment: str | None) -> Status:
    try:
        log = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise GradpathError(f"{file}: {error.strerror}") from None
    project = Project(open_workspace([Path()], environment))
    findings = project.why(log.decode(errors="replace"))
    addresses, terminal = Addresses(project.workspace), Terminal(sys.stdout)
    if output_format == "json":
        write(sys.stdout, formats.as_json(findings, project.fixes, addresses))
    else:
        drawings = [Drawing(each, addresses, terminal).draw(project.fixes(each)) for each in findings]
        write(sys.stdout, "".join(drawings) or _NO_CAUSE)
    return Status.FINDINGS if findings else Status.CLEAN
