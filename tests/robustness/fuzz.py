"""Damage programs, configurations, stubs and tracebacks. Keeps the smallest input for each crash or hang."""

import argparse
import asyncio
import re
import shutil
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.robustness.inputs import fuzzed
from tests.robustness.serving import through_server
from tests.robustness.watched import Watched

_FEATURES_EVERY = 8


class Tally:
    def __init__(self, folder):
        self._folder = folder
        self._lock = threading.Lock()
        self._smallest = {}
        self.counts = Counter()
        self.inputs = 0

    def add(self, seed, files, faults):
        size = sum(map(len, files.values()))
        with self._lock:
            self.inputs += 1
            for signature, fault in {fault.signature: fault for fault in faults}.items():
                self.counts[signature] += 1
                if signature not in self._smallest:
                    print(f"seed {seed}: {signature}", flush=True)
                if size < self._smallest.get(signature, size + 1):
                    self._smallest[signature] = size
                    self._save(signature, {**files, "traceback.txt": f"seed {seed}\n{fault.traceback}"})

    def place(self, signature):
        return self._folder / re.sub(r"\W+", "-", signature)

    def _save(self, signature, files):
        folder = self.place(signature)
        shutil.rmtree(folder, ignore_errors=True)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode("utf-8", "surrogatepass"))


def _analyse(options, tally, seeds):
    with Watched(options.patience) as watched:
        for seed in seeds:
            files = fuzzed(seed, options.programs)
            features = not options.check_only and seed % _FEATURES_EVERY == 0
            tally.add(seed, files, watched.check(files, features=features))
        return watched.slowest


async def _serve(options, tally, seeds):
    pending = iter(seeds)
    async for faults in through_server(fuzzed(seed, options.programs) for seed in seeds):
        seed = next(pending)
        tally.add(seed, fuzzed(seed, options.programs), faults)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.robustness.fuzz", description=__doc__)
    add = parser.add_argument
    add("--inputs", type=int, default=20_000)
    add("--seed", type=int, default=0, help="the seed of the first input")
    add("--jobs", type=int, default=1)
    add("--served", type=float, default=0.01, metavar="SHARE", help="of the inputs, typed into the server")
    add("--check-only", action="store_true", help="ask the analyser for no hovers, hints, maps or fixes")
    add("--patience", type=float, default=60, metavar="SECONDS", help="after which an input counts as a hang")
    add("--programs", type=Path, metavar="FOLDER", help="damage these scripts, and not the suite's programs")
    add("--save", type=Path, default=Path(".cache/fuzz"), metavar="FOLDER", help="default: .cache/fuzz")
    options = parser.parse_args()

    tally, seeds = Tally(options.save), range(options.seed, options.seed + options.inputs)
    served = round(options.inputs * options.served)
    with ThreadPoolExecutor(options.jobs) as pool:
        shares = [seeds[served + job :: options.jobs] for job in range(options.jobs)]
        slowest = max(pool.map(lambda share: _analyse(options, tally, share), shares))
    if served:
        asyncio.run(_serve(options, tally, seeds[:served]))
    print(f"{tally.inputs} inputs, {served} of them through the server. The slowest took {slowest:.1f} s.")
    for signature, count in tally.counts.most_common():
        print(f"{count:6}  {signature}: {tally.place(signature)}")
    print(f"Causes of a crash or a hang: {len(tally.counts)}")
    return 1 if tally.counts else 0


if __name__ == "__main__":
    sys.exit(main())
