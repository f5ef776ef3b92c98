"""The cost of `gradpath check`: beside other linters, a second time, with fixes, and as the code grows."""

from __future__ import annotations

import ast
import compileall
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import gradpath
from benchmarks.figures import Figure
from benchmarks.peers import PEERS
from benchmarks.processes import Cost, finished, gradpath_check
from benchmarks.releases import RELEASES
from tests.support.caches import empty_cache

_GROWTH = 10
_FORMATS = ("concise", "full", "json")
_BRANCHES = 25
"""In the smaller input: as many as leave the larger one within the work limit."""
_FINDINGS = 50
_COPIES = 14
"""Of the example in the smaller input: as many as leave the larger one within the work limit."""
_PARSE_ALL = """\
import ast, pathlib, time
texts = [path.read_bytes() for path in pathlib.Path().rglob("*.py")]
started = time.process_time()
for text in texts:
    ast.parse(text)
print(time.process_time() - started)
"""
_NETWORK = "net = torch.nn.Linear(4096, 1)\noptimizer = torch.optim.SGD(net.parameters(), lr=0.1)\n"
_PROGRAM = Path(__file__).resolve().parent.parent / "examples" / "ddpg.py"


def _least_cpu(commands: Sequence[Sequence[str | Path]], folder: Path, repeats: int) -> list[float]:
    """The commands take turns, so that a slow spell of the machine does not fall on one of them alone."""
    rounds = [[finished(command, folder).cpu for command in commands] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


@contextmanager
def _copy_of(name: str) -> Iterator[Path]:
    """A release, or `examples`. It is outside this repository, so that no tool reads its settings or its .gitignore."""
    # pip has done this for the peers, and does it for any install of gradpath that is not editable.
    compileall.compile_dir(Path(gradpath.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        yield shutil.copytree(_PROGRAM.parent if name == "examples" else RELEASES[name].sources(), Path(scratch, name))


def beside_peers(names: Sequence[str], repeats: int) -> Iterator[Figure]:
    for name in names:
        with _copy_of(name) as root:
            parse = min(float(finished([sys.executable, "-Wignore", "-c", _PARSE_ALL], root).output) for _ in range(3))
            yield Figure(f"{name}: ast.parse", parse, "s")
            own, *others = _least_cpu([gradpath_check(), *(peer.command() for peer in PEERS)], root, repeats)
            yield Figure(f"{name}: gradpath", own, f"s, {own / parse:.1f} times ast.parse")
            for peer, cpu in zip(PEERS, others, strict=True):
                yield Figure(f"{name}: {peer.name} {peer.version}", cpu, f"s, {cpu / parse:.1f} times ast.parse")
        yield Figure(f"{name}: gradpath over the faster peer", own / min(others), "", limit=0.1)


def _first_and_second(command: Sequence[str], root: Path, repeats: int) -> tuple[float, float]:
    rounds = []
    for _ in range(repeats):
        with empty_cache():
            rounds.append([finished(command, root) for _ in range(2)])
        if rounds[-1][0].output != rounds[-1][1].output:
            sys.exit(f"A second check of {root.name} printed something else.")
    first, second = (min(each.cpu for each in runs) for runs in zip(*rounds, strict=True))
    return first, second


def second_check(names: Sequence[str], repeats: int) -> Iterator[Figure]:
    for name, output in product(names, _FORMATS):
        command = gradpath_check(f"--output-format={output}", cached=True)
        with tempfile.TemporaryDirectory() as empty, _copy_of(name) as root:
            Path(empty, "main.py").touch()
            start = _first_and_second(command, Path(empty), max(repeats, 3))[1]
            first, second = _first_and_second(command, root, repeats)
        times = f"({second:.2f} s, {first:.2f} s, start-up {start:.2f} s)"
        yield Figure(f"{name}, {output}: second over first", (second - start) / (first - start), times, limit=0.2)


def with_fixes(names: Sequence[str], repeats: int) -> Iterator[Figure]:
    for name in names:
        with _copy_of(name) as root:
            concise, *others = _least_cpu([gradpath_check(f"--output-format={e}") for e in _FORMATS], root, repeats)
        for output, cpu in zip(_FORMATS[1:], others, strict=True):
            yield Figure(f"{name}: {output} over concise", cpu / concise, f"({cpu:.2f} s, {concise:.2f} s)", limit=1.3)


def _many_folders(root: Path, size: int) -> None:
    """Copies of a release, each a project whose imports lead to itself."""
    for number in range(size):
        shutil.copytree(RELEASES["rsl-rl-lib"].sources(), root / f"copy{number}")
        (root / f"copy{number}" / "gradpath.toml").touch()


def _long_script(root: Path, size: int) -> None:
    """One script, and so one entry point, that trains one agent after another."""
    (root / "main.py").write_text(_PROGRAM.read_text(encoding="utf-8") * size * _COPIES, encoding="utf-8")


def _long_module(root: Path, size: int) -> None:
    """One module of training functions, each its own entry point."""
    body = textwrap.indent(ast.unparse(ast.parse(_PROGRAM.read_bytes())), "    ")
    body = body.replace("__name__ == '__main__'", "True")
    text = "".join(f"def train{number}():\n{body}\n" for number in range(size * _COPIES))
    (root / "main.py").write_text(text, encoding="utf-8")


def _many_branches(root: Path, size: int) -> None:
    """One training loop, in which each term of the loss is added on a test of its own."""
    terms = (f"    if x[{number}] > 0:\n        loss = loss + net(x).sum()\n" for number in range(size * _BRANCHES))
    loop = f"for x in torch.randn(100, 4096):\n    loss = net(x).sum()\n{''.join(terms)}"
    update = "    optimizer.zero_grad()\n    loss.backward()\n    optimizer.step()\n"
    (root / "main.py").write_text(f"import torch\n{_NETWORK}{loop}{update}", encoding="utf-8")


def _many_findings(root: Path, size: int) -> None:
    """One script that differentiates each of its losses twice."""
    bug = f"{_NETWORK}loss = net(torch.ones(4096)).exp().sum()\nloss.backward()\nloss.backward()\noptimizer.step()\n"
    (root / "main.py").write_text("import torch\n" + bug * size * _FINDINGS, encoding="utf-8")


SHAPES: dict[str, Callable[[Path, int], None]] = {
    "a project": _many_folders,
    "one script": _long_script,
    "one module": _long_module,
    "branches": _many_branches,
    "findings": _many_findings,
}


def _checked(write: Callable[[Path, int], None], size: int) -> Cost:
    with tempfile.TemporaryDirectory() as root:
        write(Path(root), size)
        return finished(gradpath_check("--jobs=1", "--output-format=concise"), Path(root))


def _totals(run: Cost) -> str:
    """Shown, because giving up on the larger input would also look like good scaling."""
    return " ".join(run.output.splitlines()[-2:])


def scaling(repeats: int) -> Iterator[Figure]:
    for label, write in SHAPES.items():
        inputs = ((_long_script, 0), (write, 1), (write, _GROWTH))
        rounds = [[_checked(*each) for each in inputs] for _ in range(repeats)]
        start, small, large = (min(runs, key=lambda run: run.cpu) for runs in zip(*rounds, strict=True))
        growth = (large.cpu - start.cpu) / (small.cpu - start.cpu)
        yield Figure(label, small.cpu, f"s. {_totals(small)}")
        yield Figure(f"{label}, {_GROWTH} times as much", large.cpu, f"s. {_totals(large)}")
        yield Figure(f"{label}: growth, without {start.cpu:.2f} s of start-up", growth, "times", limit=12)
        yield Figure(f"{label}: peak memory", large.mebibytes, "MiB", limit=1024)


def memory(name: str) -> Iterator[Figure]:
    result = finished(gradpath_check(), RELEASES[name].sources())
    yield Figure(f"{name}: CPU time", result.cpu, f"s, in {result.wall:.1f} s of wall time")
    yield Figure(f"{name}: peak of the largest process", result.mebibytes, "MiB", limit=1024)
