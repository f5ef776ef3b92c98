"""Checks one program at a time in another process, which is ended if it hangs."""

import faulthandler
import gc
import multiprocessing
import re
import signal
import tempfile
import time
import traceback
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gradpath.api import Project
from gradpath.results import GradpathError
from gradpath.workspace import SETTINGS_FILES, Workspace
from gradpath.workspace.settings import STUBS_FOLDER
from tests.robustness.seeds import LOG

_FRAME = re.compile(r'File ".*[/\\]gradpath[/\\](.+)", line (\d+),? in (\S+)')
_MAX_HOVERS = 6


@dataclass(frozen=True)
class Fault:
    kind: str
    """crash or hang."""
    traceback: str

    @property
    def signature(self):
        """The innermost frame of gradpath's, which faults with one cause share."""
        frames = _FRAME.findall(self.traceback)
        if not frames:
            return self.kind
        # A dump of a live stack has its innermost frame first.
        file, line, function = frames[0 if self.kind == "hang" else -1]
        return f"{self.kind} at {file}:{line} in {function}"


@cache
def _workspace(root):
    """It keeps the trees of gradpath's own stubs from one input to the next."""
    return Workspace([root], environment=root)


@contextmanager
def _holding(files, root):
    """Settings are read from the disk. The other files are unsaved texts."""
    workspace, settings = _workspace(root), root / SETTINGS_FILES[0]
    if settings.name in files:
        settings.write_bytes(files[settings.name].encode("utf-8", "surrogatepass"))
    try:
        for name, text in files.items():
            workspace.set_text(root / name, text)
        yield workspace
    finally:
        settings.unlink(missing_ok=True)
        for name in files:
            workspace.close(root / name)


def _use_features(project, result, paths):
    for path in paths:
        result.hints(path)
        result.gradient_map(path)
        lines = len(project.workspace.source(path).lines)
        for line in range(1, lines + 1, lines // _MAX_HOVERS + 1):
            result.hover(path, line)
    for finding in result.report.findings[:2]:
        project.fixes(finding)


def faults_in(files, root, *, features=False):
    """With `features`, also ask for what an editor would: hints, the map, hovers and fixes."""
    paths = [root / name for name in files if name.endswith(".py") and not name.startswith(STUBS_FOLDER)]
    try:
        with _holding(files, root) as workspace:
            project = Project(workspace)
            if LOG in files:
                project.why(files[LOG])
                return []
            result = project.check(paths, explain=features)
            if features:
                _use_features(project, result, paths)
    except GradpathError:
        return []  # A refusal in one line is an answer.
    except Exception:
        return [Fault("crash", traceback.format_exc())]
    return [Fault("crash", failure.traceback) for failure in result.report.failures]


def _serve(connection, check, root, dump):
    with open(dump, "w") as stacks:
        faulthandler.enable(stacks)
        if hasattr(faulthandler, "register"):
            faulthandler.register(signal.SIGTERM, stacks, chain=True)
        # A collection would otherwise walk all the modules that are loaded by now.
        gc.freeze()
        connection.send("ready")
        while True:
            files, options = connection.recv()
            connection.send(check(files, root, **options))


class Watched:
    def __init__(self, patience, check=faults_in):
        self._patience, self._check = patience, check
        self._folder = tempfile.TemporaryDirectory(prefix="gradpath-")
        self._root = Path(self._folder.name).resolve()
        self._dump = self._root / "stacks.txt"
        self._process = None
        self.slowest = 0.0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()
        self._folder.cleanup()

    def check(self, files, **options):
        """What the check returns, or the fault that kept it from returning."""
        if self._process is None:
            self._start()
        started = time.perf_counter()
        self._connection.send((files, options))
        if self._connection.poll(self._patience):
            try:
                return self._connection.recv()
            except EOFError:
                self._stop()
                return [Fault("crash", f"The process died.\n{self._dump.read_text()}")]
            finally:
                self.slowest = max(self.slowest, time.perf_counter() - started)
        self._stop()
        return [Fault("hang", f"No answer in {self._patience} s.\n{self._dump.read_text()}")]

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._check, self._root, self._dump), daemon=True)
        self._process.start()
        theirs.close()
        self._connection.recv()

    def _stop(self):
        if self._process is not None:
            self._process.terminate()
            self._process.join()
            self._process = None
