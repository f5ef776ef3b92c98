"""The cost of a cold `gradpath check`: beside other linters, as the code grows, and on the largest release."""

from __future__ import annotations

import ast
import compileall
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import gradpath
from benchmarks.figures import Figure
from benchmarks.peers import PEERS
from benchmarks.processes import finished, gradpath_check
from benchmarks.releases import RELEASES

_GROWTH = 10
_MIN_ROUNDS = 7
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
_PROGRAM = Path(__file__).resolve().parent.parent / "examples" / "ddpg.py"


def _least_cpu(commands: Sequence[Sequence[str | Path]], folder: Path, repeats: int) -> list[float]:
    """The commands take turns, so that a slow spell of the machine does not fall on one of them alone."""
    rounds = [[finished(command, folder).cpu for command in commands] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def beside_peers(names: Sequence[str], repeats: int) -> Iterator[Figure]:
    # pip has done this for the peers, and does it for any install of gradpath that is not editable.
    compileall.compile_dir(Path(gradpath.__file__).parent, quiet=1)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            # Outside this repository, so that no tool reads its settings or its .gitignore.
            root = shutil.copytree(RELEASES[name].sources(), Path(scratch, name))
            parse = min(float(finished([sys.executable, "-Wignore", "-c", _PARSE_ALL], root).output) for _ in range(3))
            yield Figure(f"{name}: ast.parse", parse, "s")
            own, *others = _least_cpu([gradpath_check(), *(peer.command() for peer in PEERS)], root, repeats)
            yield Figure(f"{name}: gradpath", own, f"s, {own / parse:.1f} times ast.parse")
            for peer, cpu in zip(PEERS, others, strict=True):
                yield Figure(f"{name}: {peer.name} {peer.version}", cpu, f"s, {cpu / parse:.1f} times ast.parse")
        yield Figure(f"{name}: gradpath over the faster peer", own / min(others), "", limit=0.2)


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


SHAPES: dict[str, Callable[[Path, int], None]] = {
    "a project": _many_folders,
    "one script": _long_script,
    "one module": _long_module,
}


def _checked(write: Callable[[Path, int], None], size: int) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as root:
        write(Path(root), size)
        run = finished(gradpath_check("--jobs=1", "--stats", "--output-format=concise"), Path(root))
    # Shown, because giving up on the larger input would also look like good scaling.
    return run.cpu, next((line for line in run.output.splitlines() if line.startswith("Traced")), "No backward calls.")


def scaling(repeats: int) -> Iterator[Figure]:
    for label, write in SHAPES.items():
        inputs = ((_long_script, 0), (write, 1), (write, _GROWTH))
        rounds = [[_checked(*each) for each in inputs] for _ in range(max(repeats, _MIN_ROUNDS))]
        (start, _), (small, small_coverage), (large, large_coverage) = map(min, zip(*rounds, strict=True))
        yield Figure(f"{label}: start-up, on an empty file", start, "s")
        yield Figure(label, small, f"s. {small_coverage}")
        yield Figure(f"{label}, {_GROWTH} times the code", large, f"s. {large_coverage}")
        yield Figure(f"{label}: growth, start-up left out", (large - start) / (small - start), "times", limit=12)


def memory(name: str) -> Iterator[Figure]:
    result = finished(gradpath_check(), RELEASES[name].sources())
    yield Figure(f"{name}: CPU time", result.cpu, f"s, in {result.wall:.1f} s of wall time")
    yield Figure(f"{name}: peak of the largest process", result.mebibytes, "MiB", limit=1024)
