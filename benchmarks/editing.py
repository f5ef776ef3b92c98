"""How soon the real server answers an editor. These are wall times, so measure them on an idle machine."""

from __future__ import annotations

import ast
import asyncio
import re
import statistics
import time
import timeit
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.releases import RELEASES, empty_environment
from tests.lsp.editor import SERVER, Editor, make_client
from tests.support.caches import empty_cache

_BACKWARD = re.compile(r"^( +)\w+\.backward\(", re.MULTILINE)
_PATIENCE = 120
# A loss that much of the library imports, the module that nearly all of it imports, and a training script.
_OPENED = ("torchrl/objectives/ppo.py", "torchrl/_utils.py", "sota-implementations/sac/sac.py")


@asynccontextmanager
async def _editor(root: Path) -> AsyncIterator[Editor]:
    with empty_cache():
        client = make_client()
        await client.start_io(*SERVER)
        editor = Editor(client, root)
        await editor.start("visual-studio-code", {"environment": str(empty_environment())})
        try:
            yield editor
        finally:
            await client.shutdown_session()
            await client.stop()


async def _published(editor: Editor, name: str) -> float:
    """The seconds until the diagnostics of the present text arrive."""
    started, uri = time.perf_counter(), editor.uri(name)
    while getattr(editor.client.published.get(uri), "version", None) != editor.versions[uri]:
        arrival = editor.client.protocol.wait_for_notification_async("textDocument/publishDiagnostics")
        await asyncio.wait_for(arrival, _PATIENCE)
    return time.perf_counter() - started


def _type_before_backward(editor: Editor, name: str, line: str) -> None:
    text = editor.texts[editor.uri(name)]
    found = _BACKWARD.search(text)
    assert found is not None
    editor.splice(name, found.start(), found.start(), f"{found[1]}{line}\n")


def _percentile_95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


@dataclass
class _Waits:
    seconds: list[float] = field(default_factory=list)
    parses: list[float] = field(default_factory=list)
    """The same waits, each over the time of `ast.parse` on its file."""
    after_comments: list[float] = field(default_factory=list)
    hovers: list[float] = field(default_factory=list)


async def _type(root: Path, scripts: Sequence[Path], edits: int) -> _Waits:
    waits = _Waits()
    async with _editor(root) as editor:
        for script in scripts:
            name, parsing = script.relative_to(root).as_posix(), partial(ast.parse, script.read_bytes())
            parse = min(timeit.repeat(parsing, timer=time.process_time, number=1, repeat=10))
            editor.open(name)
            await editor.shown()
            for number in range(edits):
                _type_before_backward(editor, name, f"typed = {number}")
                waits.seconds.append(await _published(editor, name))
                waits.parses.append(waits.seconds[-1] / parse)
            _type_before_backward(editor, name, "typed = None")
            await asyncio.sleep(2 * parse)
            asked = time.perf_counter()
            await editor.hover(name, "backward")
            waits.hovers.append(time.perf_counter() - asked)
            await _published(editor, name)
            _type_before_backward(editor, name, "# A note.")
            waits.after_comments.append(await _published(editor, name) / parse)
            editor.close(name)
    return waits


def typing(most_scripts: int | None, edits: int) -> Iterator[Figure]:
    root = RELEASES["cleanrl"].sources()
    scripts = [path for path in sorted(root.glob("cleanrl/*.py")) if _BACKWARD.search(path.read_text("utf-8"))]
    waits = asyncio.run(_type(root, scripts[:most_scripts], edits))
    median, count = statistics.median(waits.parses), f"{len(waits.seconds)} edits of {len(waits.hovers)} scripts"
    yield Figure("edit to diagnostics: median", statistics.median(waits.seconds) * 1000, f"ms, over {count}")
    yield Figure("edit to diagnostics: median over ast.parse", median, "times", limit=15)
    yield Figure("edit to diagnostics: 95th percentile over median", _percentile_95(waits.parses) / median, "", limit=2)
    yield Figure("comment to diagnostics: median over ast.parse", statistics.median(waits.after_comments), "times")
    yield Figure("hover during an analysis: median", statistics.median(waits.hovers) * 1000, "ms")
    yield Figure("hover during an analysis: slowest", max(waits.hovers) * 1000, "ms", limit=50)


async def _open(root: Path, name: str) -> float:
    async with _editor(root) as editor:
        editor.open(name)
        return await _published(editor, name)


def opening(most_files: int | None) -> Iterator[Figure]:
    """Each file is opened in a server that has just started, with an empty cache."""
    for name in _OPENED[:most_files]:
        yield Figure(
            f"first diagnostics: {name}", asyncio.run(_open(RELEASES["torchrl"].sources(), name)), "s", limit=2
        )
