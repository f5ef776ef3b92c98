import pytest
import pytest_lsp

from tests.lsp.editor import SERVER, Editor, make_client


@pytest_lsp.fixture(config=pytest_lsp.ClientServerConfig(server_command=SERVER, client_factory=make_client))
async def client(lsp_client: pytest_lsp.LanguageClient):
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def new_editor(client, tmp_path):
    """An editor whose server is not initialised yet."""
    root = tmp_path / "my 项目"
    root.mkdir()
    return Editor(client, root)


@pytest.fixture
async def editor(new_editor):
    await new_editor.start("visual-studio-code")
    return new_editor


@pytest.fixture(params=["visual-studio-code", "neovim"])
async def any_editor(new_editor, request):
    """VS Code counts in UTF-16 and takes versioned edits. Neovim counts in UTF-8, and watches no files."""
    await new_editor.start(request.param)
    return new_editor
