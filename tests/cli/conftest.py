import io
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from gradpath.cli import main


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def project_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "FORCE_COLOR", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def write():
    def write(name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write


@pytest.fixture
def gradpath(capsys, monkeypatch):
    """Run the command line in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        # A fork of the test process would copy whatever other tests have loaded.
        one_job = ("--jobs", "1") if arguments[:1] == ("check",) else ()
        try:
            status = main([*arguments[:1], *one_job, *arguments[1:]])
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capsys.readouterr())

    return run
