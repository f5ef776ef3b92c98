"""The commands and their options."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from gradpath import __version__

_STATUSES = "exit status: 0 with no error or warning, 1 with any, 2 for a wrong call or a failure of gradpath itself"


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gradpath", description="Find PyTorch autograd crashes and silent training bugs before the run."
    )
    parser.add_argument("--version", action="version", version=f"gradpath {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    check = commands.add_parser("check", help="report bugs in files and folders", epilog=_STATUSES)
    _add_check_options(check)

    explain = commands.add_parser("explain", help="say where the gradients at a position come from and go")
    explain.add_argument("position", metavar="FILE:LINE[:COLUMN]", help="in a notebook, FILE:cell_N:LINE[:COLUMN]")

    draw = commands.add_parser("map", help="draw a program's networks, buffers, losses and optimizers")
    draw.add_argument("file", metavar="FILE")
    draw.add_argument("--format", choices=("mermaid", "dot"), default="mermaid", help="default: mermaid")

    why = commands.add_parser("why", help="find the cause of a traceback in the project in the working directory")
    why.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="a traceback or a log (default: -, for stdin)"
    )
    why.add_argument("--output-format", choices=("full", "json"), default="full", help="default: full")

    for command in (check, explain, draw, why):
        command.add_argument(
            "--environment",
            metavar="PATH",
            help="the virtual environment or interpreter whose libraries are followed (default: detect it)",
        )

    rule = commands.add_parser("rule", help="list the rules, or print one rule's page")
    rule.add_argument("name", nargs="?", metavar="NAME", help="a rule's name, or the text of an error of PyTorch's")

    server = commands.add_parser("server", help="speak the Language Server Protocol on standard input and output")
    # Many clients add this flag to any server's command.
    server.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)

    # argparse takes one run of positionals only, and `check a.py --fix b.py` is an ordinary thing to type.
    options, extra = parser.parse_known_args(arguments)
    if options.command == "check" and not any(word.startswith("-") and word != "-" for word in extra):
        options.paths += extra
    elif extra:
        commands.choices[options.command].error(f"unrecognized arguments: {' '.join(extra)}")
    return options


def _add_check_options(check: argparse.ArgumentParser) -> None:
    add = check.add_argument
    add("paths", nargs="*", metavar="PATH", help="files, notebooks or folders (default: .), or - for standard input")
    add("--output-format", choices=("full", "concise", "json", "sarif", "github"), default="full", help="default: full")
    add("--fix", action="store_true", help="apply the safe fixes, then report what remains")
    add("--unsafe-fixes", action="store_true", help="with --fix or --diff, also use fixes that change what is learnt")
    add("--diff", action="store_true", help="print the fixes as a diff and write nothing")
    add("--stats", action="store_true", help="say how many backward calls were traced, and what blocked the others")
    add("--select", type=_names, action="extend", metavar="RULES", help="report only these rules (comma-separated)")
    add("--ignore", type=_names, action="extend", metavar="RULES", help="do not report these rules")
    add("--jobs", "-j", type=_count, default=_cores(), metavar="N", help="processes to use (default: all cores)")
    add("--no-cache", action="store_true", help="neither read nor write the cache of earlier checks")
    add("--stdin-filename", metavar="PATH", help="the file that standard input stands for")


def _names(text: str) -> list[str]:
    if names := text.replace(",", " ").split():
        return names
    raise argparse.ArgumentTypeError("expected at least one rule")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _cores() -> int:
    # A container often allows fewer cores than the machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
