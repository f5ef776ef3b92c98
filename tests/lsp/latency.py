"""How long the server takes to answer while someone types.

python -m tests.lsp.latency FOLDER FILE...
"""

import argparse
import ast
import asyncio
import statistics
import time
import timeit
from pathlib import Path

from tests.lsp.editor import SERVER, Editor, make_client, until


async def seconds(awaitable):
    start = time.perf_counter()
    await awaitable
    return time.perf_counter() - start


async def published(editor, name):
    uri = editor.uri(name)
    await until(lambda: getattr(editor.client.published.get(uri), "version", None) == editor.versions[uri])


async def hover_during_analysis(editor, name, waits):
    await asyncio.sleep(0.01)
    waits.append(await seconds(editor.hover(name, "backward" if "backward" in editor.texts[editor.uri(name)] else "")))


async def measure(editor, name, edits):
    """The seconds to the first diagnostics, from each edit to its diagnostics, and for each hover."""
    editor.open(name)
    first, refreshes, hovers = await seconds(published(editor, name)), [], []
    for number in range(edits):
        # A new statement at the top moves every position, so nothing of the last analysis can be kept.
        editor.splice(name, 0, 0, f"typed = {number}\n")
        elapsed, _ = await asyncio.gather(seconds(published(editor, name)), hover_during_analysis(editor, name, hovers))
        refreshes.append(elapsed)
    editor.close(name)
    return first, refreshes, hovers


def spread(values, scale=1):
    return f"median {statistics.median(values) * scale:.0f}, p95 {statistics.quantiles(values, n=20)[-1] * scale:.0f}"


async def main(options):
    client = make_client()
    await client.start_io(*SERVER)
    editor = Editor(client, options.folder.absolute())
    await editor.start("visual-studio-code")
    firsts, refreshes, ratios, hovers = [], [], [], []
    for file in options.files:
        text = file.read_bytes()
        parse = min(timeit.repeat(lambda text=text: ast.parse(text), number=1, repeat=10))
        first, own, waits = await measure(editor, str(file.absolute().relative_to(editor.root)), options.edits)
        firsts.append(first)
        refreshes += own
        ratios += [elapsed / parse for elapsed in own]
        hovers += waits
    await client.shutdown_session()
    await client.stop()
    print(f"first diagnostics of the first file, ms: {firsts[0] * 1000:.0f}")
    print(f"edit to diagnostics, ms: {spread(refreshes, 1000)}")
    print(f"edit to diagnostics, in units of ast.parse: {spread(ratios)}")
    print(f"hover during an analysis, ms: {spread(hovers, 1000)}, max {max(hovers) * 1000:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the workspace folder")
    parser.add_argument("files", type=Path, nargs="+", help="the files in it to type in")
    parser.add_argument("--edits", type=int, default=10, help="for each file")
    asyncio.run(main(parser.parse_args()))
