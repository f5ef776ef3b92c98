"""How soon the real server answers an editor. These are wall times, so measure them on an idle machine."""

from __future__ import annotations

import ast
import asyncio
import statistics
import time
import timeit
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.releases import RELEASES, empty_environment
from tests.lsp.editor import SERVER, Editor, make_client
from tests.lsp.latency import measure

# A loss that much of the library imports, the module that nearly all of it imports, and a training script.
_OPENED = ("torchrl/objectives/ppo.py", "torchrl/_utils.py", "sota-implementations/sac/sac.py")


@asynccontextmanager
async def _editor(root: Path) -> AsyncIterator[Editor]:
    client = make_client()
    await client.start_io(*SERVER)
    editor = Editor(client, root)
    await editor.start("visual-studio-code", {"environment": str(empty_environment())})
    try:
        yield editor
    finally:
        await client.shutdown_session()
        await client.stop()


def _percentile_95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


async def _type(root: Path, scripts: Sequence[Path], edits: int) -> tuple[list[float], list[float], list[float]]:
    waits, multiples, hovers = [], [], []
    async with _editor(root) as editor:
        for script in scripts:
            parse = min(
                timeit.repeat(partial(ast.parse, script.read_bytes()), timer=time.process_time, number=1, repeat=10)
            )
            _, refreshes, answers = await measure(editor, script.relative_to(root).as_posix(), edits)
            waits += refreshes
            multiples += [wait / parse for wait in refreshes]
            hovers += answers
    return waits, multiples, hovers


def typing(most_scripts: int | None, edits: int) -> Iterator[Figure]:
    root = RELEASES["cleanrl"].sources()
    scripts = [path for path in sorted(root.glob("cleanrl/*.py")) if b".backward(" in path.read_bytes()][:most_scripts]
    waits, multiples, hovers = asyncio.run(_type(root, scripts, edits))
    median = statistics.median(waits)
    yield Figure("edit to diagnostics: median", median * 1000, f"ms, over {len(waits)} edits of {len(scripts)} scripts")
    yield Figure("edit to diagnostics: median over ast.parse", statistics.median(multiples), "times", limit=60)
    yield Figure("edit to diagnostics: 95th percentile over median", _percentile_95(waits) / median, "times", limit=3)
    yield Figure("hover during an analysis: median", statistics.median(hovers) * 1000, "ms")
    yield Figure("hover during an analysis: 95th percentile", _percentile_95(hovers) * 1000, "ms")
    yield Figure("hover during an analysis: slowest", max(hovers) * 1000, "ms", limit=50)


async def _open(root: Path, name: str) -> float:
    async with _editor(root) as editor:
        first: float = (await measure(editor, name, 0))[0]
    return first


def opening(most_files: int | None) -> Iterator[Figure]:
    """Each file is opened in a server that has just started."""
    for name in _OPENED[:most_files]:
        yield Figure(
            f"first diagnostics: {name}", asyncio.run(_open(RELEASES["torchrl"].sources(), name)), "s", limit=2
        )
