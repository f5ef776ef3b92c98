"""Types damaged programs into the real server."""

import asyncio
import re
import sys
import tempfile
import traceback
from contextlib import suppress
from pathlib import Path

from tests.lsp.editor import SERVER, Editor, make_client
from tests.robustness.watched import Fault
from tests.support.caches import empty_cache

_LOG_TO_FILE = """\
import os, sys
log = open(sys.argv[1], "a")
os.dup2(log.fileno(), 2)
os.execv(sys.argv[2], sys.argv[2:])
"""
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Served:
    """A server whose log is read, because that is where it reports a failure that it survives."""

    async def start(self, root):
        self._client = make_client()
        self._log = root / "server.log"
        await self._client.start_io(sys.executable, "-c", _LOG_TO_FILE, str(self._log), *SERVER)
        self.editor = Editor(self._client, root)
        await self.editor.start("visual-studio-code", {"environment": str(root)})

    async def stop(self):
        with suppress(ProcessLookupError):
            self._client._server.kill()
        await self._client.stop()

    async def faults_in(self, files):
        editor = self.editor
        files = {name: text for name, text in files.items() if name.endswith(".py")}
        for name, text in files.items():
            # The test editor counts columns by encoding its text, which half a character does not allow.
            text = _LONE_SURROGATE.sub("\ufffd", text)
            if editor.uri(name) in editor.texts:
                editor.splice(name, 0, len(editor.texts[editor.uri(name)]), text)
            else:
                editor.open(name, text)
        for uri in editor.texts.keys() - set(map(editor.uri, files)):
            editor.close(uri)
        raised = ""
        try:
            for name, text in files.items():
                await editor.diagnostics(name)
                await editor.hover(name, "backward" if "backward" in text else "")
                await editor.actions(name)
        except asyncio.TimeoutError:
            return [Fault("hang", "The server did not answer.")]
        except Exception:
            raised = traceback.format_exc()
        logged = self._log.read_text(errors="replace") + raised
        self._log.write_text("")
        return [Fault("crash", part) for part in logged.split("Traceback (most recent call last):")[1:]]


async def through_server(programs):
    """Yield the faults for each program in turn. A server that hangs or dies is replaced."""
    with tempfile.TemporaryDirectory(prefix="gradpath-") as root, empty_cache():
        served = Served()
        await served.start(Path(root).resolve())
        try:
            for files in programs:
                faults = await served.faults_in(files)
                if served.editor.client.stopped or any(fault.kind == "hang" for fault in faults):
                    await served.stop()
                    await served.start(Path(root).resolve())
                yield faults
        finally:
            await served.stop()
