"""What the editor does not wait for: fixes, the rest of the workspace, and runs that are known already."""

import sys

import pytest
import pytest_lsp

from gradpath.api import Project
from gradpath.workspace import Workspace, disk
from tests.cli.programs import BUGGY
from tests.lsp.editor import Editor, make_client, until

SERVER = [sys.executable, "-m", "tests.lsp.faulty_server"]
COUNTED = f"# counted\n{BUGGY}"


@pytest_lsp.fixture(config=pytest_lsp.ClientServerConfig(server_command=SERVER, client_factory=make_client))
async def client(lsp_client: pytest_lsp.LanguageClient):
    yield
    await lsp_client.shutdown_session()


async def pushed(editor, name):
    """The diagnostics of the present text, with no request made."""
    uri, published = editor.uri(name), editor.client.published
    await until(lambda: uri in published and published[uri].version == editor.versions[uri])
    return [(each.code, each.range.start.line) for each in published[uri].diagnostics]


def runs(editor):
    return len((editor.root / "runs").read_text())


async def test_diagnostics_wait_neither_for_the_workspace_nor_for_fixes(new_editor):
    editor = new_editor
    editor.write("closed.py", "# endless", notify=False)
    await editor.start("visual-studio-code", {"scope": "workspace"})
    await until((editor.root / "started").exists)
    editor.open("train.py", f"# watched fixes\n{BUGGY}")
    assert await pushed(editor, "train.py")
    assert not (editor.root / "fixing").exists()


async def test_a_comment_and_a_new_server_run_nothing_until_a_hover(editor):
    editor.write("train.py", COUNTED)
    editor.open("train.py")
    before = await pushed(editor, "train.py")
    await editor.shown()
    await editor.command("gradpath.map", editor.uri("train.py"))  # This waits for the cache to be written.
    hover = await editor.hover("train.py", "backward")
    count = runs(editor)

    other = Editor(make_client(), editor.root)
    await other.client.start_io(*SERVER)
    try:
        await other.start("visual-studio-code")
        other.open("train.py")
        assert await pushed(other, "train.py") == before
        other.splice("train.py", 0, 0, "# A note.\n")
        assert await pushed(other, "train.py") == [(rule, line + 1) for rule, line in before]
        assert runs(editor) == count
        assert (await other.hover("train.py", "backward")).range.start.line == hover.range.start.line + 1
        assert runs(editor) == count + 1
    finally:
        await other.client.shutdown_session()
        await other.client.stop()


def test_the_first_result_reads_no_other_file(tmp_path, monkeypatch):
    agent = "import torch\nclass Agent:\n    def learn(self):\n        torch.ones(1).sum().backward()\n"
    (tmp_path / "agent.py").write_text(f"{agent}class Net(torch.nn.Module):\n    def forward(self, x):\n        x()\n")
    (tmp_path / "other.py").write_text("import agent\nagent.Agent().learn()\n")
    read = disk.read
    monkeypatch.setattr(disk, "read", lambda path: pytest.fail(str(path)) if path.name == "other.py" else read(path))
    assert Project(Workspace([tmp_path])).check([tmp_path / "agent.py"], alone=True).report.backward_calls
