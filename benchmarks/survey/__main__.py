"""Check pinned public repositories, and compare the errors and warnings with their labels.

The exit status is 1 if a true finding is lost, if a finding has no label, or if gradpath fails.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from benchmarks.survey import listing, runs, sources
from benchmarks.survey.changes import changes, times
from benchmarks.survey.listing import Repository
from benchmarks.survey.scores import Score, score, totals

_T = TypeVar("_T")


def _checked(convert: Callable[[str], _T]) -> Callable[[str], _T]:
    """Make argparse say what is wrong with a value, before any time is spent."""

    def read(text: str) -> _T:
        try:
            return convert(text)
        except KeyError as error:
            raise argparse.ArgumentTypeError(f"{text}: the key {error} is missing") from None
        except (OSError, ValueError, TypeError, re.error) as error:
            raise argparse.ArgumentTypeError(f"{text}: {error}") from None

    return read


def _command(text: str) -> list[str]:
    program, *arguments = shlex.split(text)
    if (found := shutil.which(program)) is None:
        raise ValueError(f"there is no program {program}")
    return [os.path.abspath(found), *arguments]


def _folder(text: str) -> Path:
    return Path(text).resolve(strict=True)


def _options(arguments: Sequence[str] | None) -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gradpath-survey")
    read_list, read_runs = _checked(lambda text: listing.load(Path(text))), _checked(lambda text: runs.load(Path(text)))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    add = parser.add_argument
    add("clones", nargs="?", type=Path, metavar="CLONES", help="a folder of git clones named OWNER+NAME")
    add("--only", default="", type=_checked(re.compile), metavar="REGEX", help="the repositories or groups to check")
    add("--list", default=str(listing.FILE), type=read_list, metavar="FILE", help="another list of repositories")
    add("--command", type=_checked(_command), help="how to start gradpath (default: the one in this checkout)")
    add("--environment", type=_checked(_folder), metavar="FOLDER", help="the libraries to follow (default: none)")
    add("--jobs", default=1, type=int, metavar="N", help="how many repositories to check at once (default: 1)")
    add("--cache", default=cache, type=Path, metavar="FOLDER", help="where the sources go (default: %(default)s)")
    add("--save", type=Path, metavar="FILE", help="write every finding, count and time")
    add("--against", type=read_runs, metavar="FILE", help="also print the difference from a saved run")
    add("--beside", type=_checked(_command), metavar="COMMAND", help="also time another gradpath, in turns")
    options = parser.parse_args(arguments)
    options.list = [each for each in options.list if options.only.search(each.name) or options.only.search(each.group)]
    if not options.list:
        parser.error("no repository is selected")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.save and (options.save.is_dir() or not options.save.parent.is_dir()):
        parser.error(f"{options.save} cannot be written")
    return options


def _survey(options: argparse.Namespace, others: dict[str, runs.Run]) -> Iterator[Score | str]:
    """For each repository in order, its score or why it was skipped. `others` gets the runs of `--beside`."""

    def visit(repository: Repository) -> Score | str:
        try:
            folder = sources.export(repository, options.clones, options.cache)
        except sources.Unavailable as reason:
            return f"Skipped {repository.name}: {reason}."
        check = partial(runs.check, folder=folder, commit=repository.commit, environment=options.environment)
        if options.beside:
            others[repository.name] = check(options.beside)
        return score(repository, check(options.command or runs.OWN_COMMAND))

    pool = ThreadPoolExecutor(options.jobs)
    try:
        yield from pool.map(visit, options.list)
    finally:
        pool.shutdown(cancel_futures=True)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _options(arguments)
    if not options.clones or not any(sources.clone_of(each, options.clones) for each in options.list):
        where = f"there are no clones in {options.clones}" if options.clones else "no folder of clones was named"
        print(f"The survey is skipped: {where}. docs/survey.md says how to get them.")
        return 0
    print(f"Checking with {shlex.join(options.command) if options.command else runs.SERVER}\n", flush=True)
    scores, skipped = [], []
    others: dict[str, runs.Run] = {}
    for result in _survey(options, others):
        if isinstance(result, str):
            skipped.append(result)
        else:
            scores.append(result)
            print(*result.lines(), sep="\n", flush=True)
    done = {each.repository.name: each.run for each in scores}
    if options.save:
        runs.save(done, options.save)
    print("", *totals(scores), *skipped, sep="\n")
    if options.against is not None:
        print("", *changes(options.against, done), sep="\n")
    if options.beside:
        print("", *times(others, done), sep="\n")
    return 0 if all(each.passes for each in scores) else 1


if __name__ == "__main__":
    sys.exit(main())
