"""The long mode: `python -m tests.differential --programs 10000 --seed N`."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.differential.experiment import COMPARISONS, conduct, judge
from tests.differential.generator import generate
from tests.differential.shrink import shrink
from tests.support.programs import write


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description="Compare gradpath with PyTorch.")
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--extended", action="store_true", help="add long runs and calls of an unseen library")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--compare", nargs="*", choices=COMPARISONS, default=list(COMPARISONS), help="default: all")
    parser.add_argument("--out", type=Path, help="an empty folder for the mismatches (default: a new temporary one)")
    parser.add_argument("--shrink", type=int, default=0, metavar="N", help="cut down the N smallest of each kind")
    options = parser.parse_args()
    if options.programs < 1 or options.jobs < 1:
        parser.error("--programs and --jobs must be at least 1")
    if options.out and options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        parser.error(f"{options.out} is not an empty folder")
    return options


def shrunk(program, verdict, comparisons):
    outcome = judge(program, comparisons)[0]

    def same_mismatch(candidate):
        new_outcome, verdicts = judge(candidate, comparisons)
        return next((v for v in verdicts if v.figure == verdict.figure and new_outcome == outcome), None)

    small = shrink(program, same_mismatch)
    return small, same_mismatch(small) or verdict


def save(mismatches, options):
    folder = options.out or Path(tempfile.mkdtemp(prefix="gradpath-differential-"))
    ranks = Counter()
    for program, verdict in mismatches:
        ranks[verdict.figure] += 1
        if ranks[verdict.figure] <= options.shrink:
            program, verdict = shrunk(program, verdict, options.compare)
        files = program.files | {"mismatch.txt": f"{verdict.mismatch}\n"}
        write(folder / f"{verdict.figure}-{ranks[verdict.figure]:04}", files)
    print(f"{len(mismatches)} mismatches, smallest first, are in {folder}")


def main():
    options = parse_arguments()
    started = time.perf_counter()
    programs = generate(options.programs, options.seed, extended=options.extended)
    tally = conduct(programs, options.compare, options.jobs)
    rate = len(programs) / (time.perf_counter() - started)
    print(f"{len(programs)} programs from seed {options.seed}, {rate:.0f} a second; {tally.crash_share:.0%} crash")
    for title, counts in (("PyTorch", tally.outcomes), ("gradpath", tally.figures)):
        print(title, *(f"{count:8} {name}" for name, count in counts.most_common()), sep="\n")
    for name in options.compare:
        print(COMPARISONS[name].summary(tally.figures))
    if tally.mismatches:
        save(tally.mismatches, options)
    shortfalls = tally.shortfalls(options.compare)
    for shortfall in shortfalls:
        print(f"FAILED: {shortfall}")
    return int(bool(shortfalls))


if __name__ == "__main__":
    sys.exit(main())
