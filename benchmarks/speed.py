"""Measure speed and memory beside their targets. Times are CPU times, except those of the server.

The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import os
import platform
import sys
from collections.abc import Callable, Iterator

from benchmarks import batch, limits
from benchmarks.figures import Figure
from tests.robustness.limits import NAMES


def _releases(options: argparse.Namespace) -> list[str]:
    return ["rsl-rl-lib"] if options.quick else ["stable-baselines3", "cleanrl"]


def _typing(options: argparse.Namespace) -> Iterator[Figure]:
    from benchmarks import editing

    return editing.typing(2, 3) if options.quick else editing.typing(None, 5)


def _opening(options: argparse.Namespace) -> Iterator[Figure]:
    from benchmarks import editing

    return editing.opening(1 if options.quick else None)


# A child's peak memory starts from its parent's, so the sections that import the test editor come last.
_SECTIONS: dict[str, Callable[[argparse.Namespace], Iterator[Figure]]] = {
    "peers": lambda given: batch.beside_peers(_releases(given), given.repeats),
    "second": lambda given: batch.second_check([*_releases(given), "examples"], given.repeats),
    "fixes": lambda given: batch.with_fixes([*_releases(given), "examples"], given.repeats),
    "scaling": lambda given: batch.scaling(given.repeats),
    "memory": lambda given: batch.memory("rsl-rl-lib" if given.quick else "torchrl"),
    "limits": lambda given: limits.measure(NAMES[:3] if given.quick else NAMES),
    "typing": _typing,
    "opening": _opening,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: all of {', '.join(_SECTIONS)}")
    parser.add_argument("--repeats", type=int, default=1, help="runs of each command, of which the fastest counts")
    parser.add_argument("--quick", action="store_true", help="use small inputs, to try the benchmark itself")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in _SECTIONS]:
        parser.error(f"there is no section {unknown[0]}; choose from {', '.join(_SECTIONS)}")
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()} on {machine}, load {os.getloadavg()[0]:.1f}")
    missed = False
    for name, section in _SECTIONS.items():
        if name in options.sections or not options.sections:
            print(f"\n{name}", flush=True)
            for figure in section(options):
                print(f"  {figure}", flush=True)
                missed |= figure.misses
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
