"""One session with the server, as the JSON on the wire. A client library would hide the spelling of the keys."""

import json
import subprocess
import sys
import threading

from tests.cli.programs import BUGGY, UNTRACED

_TIMEOUT_SECONDS = 120
_EVERYTHING = {"start": {"line": 0, "character": 0}, "end": {"line": 1000, "character": 0}}


class _Client:
    def __init__(self, process):
        self._process = process
        self._requests = 0
        self.notifications = {}

    def send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def ask(self, method, params):
        """The result or the error. Notifications that come first are kept, the last for each method and URI."""
        self._requests += 1
        self.send(method, params, id=self._requests)
        while "method" in (message := self._receive()):
            self.notifications[message["method"], (message.get("params") or {}).get("uri")] = message.get("params")
        return message.get("error") or message["result"]

    def _receive(self):
        headers = dict(line.strip().split(b": ") for line in iter(self._process.stdout.readline, b"\r\n"))
        return json.loads(self._process.stdout.read(int(headers[b"Content-Length"])))


def converse(root):
    """What the server says of a program with a crash and of one that it cannot follow, by a name for each message."""
    command = [sys.executable, "-m", "gradpath", "server"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=root) as process:
        watchdog = threading.Timer(_TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            return {**_session(_Client(process), root), "exit status": process.wait()}
        finally:
            watchdog.cancel()
            process.kill()


def _session(client, root):
    buggy, untraced = (root / "buggy.py").as_uri(), (root / "untraced.py").as_uri()
    options = {"select": ["crash"], "ignore": [], "environment": "", "inlayHints": {"step": False}}
    start = {"processId": None, "rootUri": root.as_uri(), "capabilities": {}, "initializationOptions": options}
    said = {"capabilities": client.ask("initialize", start)["capabilities"]}
    client.send("initialized", {})
    for uri, text in ((untraced, UNTRACED), (buggy, BUGGY)):
        item = {"uri": uri, "languageId": "python", "version": 7, "text": text}
        client.send("textDocument/didOpen", {"textDocument": item})
        # Hints wait for the analysis.
        whole = {"textDocument": {"uri": uri}, "range": _EVERYTHING}
        said["hints"] = client.ask("textDocument/inlayHint", whole)
    for kind in ("quickfix", "source.fixAll.gradpath", "notebook.source.fixAll.gradpath"):
        said[kind] = client.ask("textDocument/codeAction", {**whole, "context": {"diagnostics": [], "only": [kind]}})
    for name, command, argument in (
        ("gradpath.rule", "gradpath.rule", "freed-graph"),
        ("gradpath.map", "gradpath.map", buggy),
        ("wrong argument", "gradpath.rule", "no-such-rule"),
    ):
        said[name] = client.ask("workspace/executeCommand", {"command": command, "arguments": [argument]})
    said["diagnostics"] = client.notifications["textDocument/publishDiagnostics", buggy]
    said["gradpath/coverage"] = [client.notifications["gradpath/coverage", uri] for uri in (buggy, untraced)]
    position = said["diagnostics"]["diagnostics"][0]["range"]["start"]
    said["hover"] = client.ask("textDocument/hover", {"textDocument": {"uri": buggy}, "position": position})

    client.send("workspace/didChangeConfiguration", {"settings": {"gradpath": {"ignore": ["all"]}}})
    said["all hints"] = client.ask("textDocument/inlayHint", whole)
    client.ask("shutdown", None)
    said["diagnostics when ignored"] = client.notifications["textDocument/publishDiagnostics", buggy]
    client.send("exit", None)
    return said
