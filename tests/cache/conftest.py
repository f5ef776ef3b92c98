import pytest

from gradpath.analysis import runs
from tests.cli.conftest import gradpath, project_folder, write  # noqa: F401


@pytest.fixture
def ran(monkeypatch):
    """The name of the file of each run so far."""
    names, run = [], runs._run_affordably

    def counted(workspace, entry, *rest):
        names.append(entry.path.name)
        return run(workspace, entry, *rest)

    monkeypatch.setattr(runs, "_run_affordably", counted)
    return names
