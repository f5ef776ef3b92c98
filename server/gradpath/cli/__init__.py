"""The command line. Each command imports what it needs, so that `check` never pays for the server."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence

from gradpath.cli import terminal
from gradpath.cli.arguments import parse
from gradpath.cli.terminal import Status
from gradpath.results import GradpathError

_MOST_NEW_OBJECTS = 500_000
"""About 100 MiB. Most checks end before that, and collecting their runs would take an eighth of their time."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, the process is the command's own."""
    if arguments is None:
        gc.set_threshold(_MOST_NEW_OBJECTS)
        atexit.register(gc.freeze)  # Python would otherwise collect it all on the way out.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # Python leaves a stream that the caller closed as None.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A terminal may lack the characters of the user's code, and a diff must keep its line ends.
            stream.reconfigure(errors="backslashreplace", newline="\n")
    options = parse(arguments)
    try:
        return int(_run(options))
    except GradpathError as error:
        terminal.complain(str(error))
    except KeyboardInterrupt:
        return int(Status.INTERRUPTED)
    except Exception:
        terminal.report_bug(f"running `{options.command}`", traceback.format_exc())
    return int(Status.TROUBLE)


def _run(options: argparse.Namespace) -> Status:
    if options.command == "server":
        from gradpath.lsp import serve

        serve()
    if options.command == "rule":
        from gradpath.cli.rule import show_rule

        return show_rule(options.name)
    if options.command == "check":
        from gradpath.cli.check import check

        return check(options)
    if options.command == "why":
        from gradpath.cli.why import why

        return why(options.file, options.output_format, options.environment)
    from gradpath.cli import queries

    if options.command == "explain":
        return queries.explain(options.position, options.environment)
    return queries.show_map(options.file, options.format, options.environment)
